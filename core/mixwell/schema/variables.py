"""Named values, and where their elements lie in a row of draws."""

import itertools
import math
from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel, Field


class Axis(BaseModel, frozen=True):
    size: int
    name: str | None = None
    """The column that declared it, if one did."""
    labels: tuple[str, ...] | None = None


class MatrixColumn(BaseModel, frozen=True):
    variable: str
    index: int
    """Counted from 0."""


class Variable(BaseModel, frozen=True):
    """A scalar or an array. In a row of draws its elements are adjacent, last index fastest."""

    name: str
    axes: tuple[Axis, ...] = ()
    kind: Literal["parameter", "reported", "generated", "statistic"] = "parameter"
    """Parameters and reported values must converge; Stan's generated quantities need not."""
    dtype: Literal["float", "integer", "boolean"] = "float"
    first_index: int = 0
    """1 for Stan."""
    circular: bool = False
    """Whether it is an angle, whose summary is of its draws within half a turn of their mean direction."""
    copy_of: MatrixColumn | None = Field(None, exclude_if=lambda column: column is None)
    """The column of an earlier variable that it repeats. Their draws are stored and summarised once."""

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(axis.size for axis in self.axes)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def hidden(self) -> bool:
        """A name that starts with a dot is stored and checked, but shown only on request."""
        return self.name.startswith(".")

    def element_names(self) -> list[str]:
        if not self.axes:
            return [self.name]
        indices = [axis.labels or [str(self.first_index + i) for i in range(axis.size)] for axis in self.axes]
        return [f"{self.name}[{','.join(index)}]" for index in itertools.product(*indices)]


def column_names(variables: Sequence[Variable]) -> list[str]:
    """The element that each column of a row of draws holds."""
    return [name for variable in variables for name in variable.element_names()]


def spans(variables: Sequence[Variable]) -> dict[str, slice]:
    """Each variable's columns in a row of draws."""
    ends = itertools.accumulate(variable.size for variable in variables)
    return {v.name: slice(end - v.size, end) for v, end in zip(variables, ends, strict=True)}
