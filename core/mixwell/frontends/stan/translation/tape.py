"""The record of what a program computes from its parameters, as steps on whole vectors.

Every number that a step gives is a *cell*, with a serial number. A value is an array of those, so NumPy does
all the indexing, slicing and reshaping, and none of that is recorded.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mixwell.frontends.stan.language.syntax import INT, REAL, Type
from mixwell.numerics.arrays import Flags, Floats, Ints
from mixwell.numerics.distinct import distinct

# More steps take longer to compile than they save.
_MOST_STEPS = 600
_MOST_CELLS = 2**24


class Untranslatable(ValueError):
    """The program is left to stanli. A `ValueError`, as NumPy's are about sizes that do not match."""


def check_size(*shape: int) -> None:
    if math.prod(shape) > _MOST_CELLS:
        raise Untranslatable("A value is too large.")


@dataclass(frozen=True, eq=False)
class Value:
    array: NDArray[Any]
    """Its first axis has a *lane* for each pass of the loops around it, or one that stands for all."""
    type: Type
    is_known: bool = True
    """Whether the array holds numbers, and not cells."""

    @classmethod
    def of(cls, number: float) -> "Value":
        return cls(np.array([number]), INT if isinstance(number, int) else REAL)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape[1:]

    @property
    def numbers(self) -> NDArray[Any]:
        if not self.is_known:
            raise Untranslatable("A condition or an index is not plain data.")
        return self.array

    @property
    def size_given(self) -> int:
        """As a size, which must be the same in every lane."""
        if np.ptp(self.numbers):
            raise Untranslatable("A size differs between the passes of a loop.")
        return int(self.array[0])

    def holding(self, array: NDArray[Any], kind: Type | None = None) -> "Value":
        return Value(array, kind or self.type, self.is_known)


@dataclass(frozen=True, eq=False)
class Step:
    kind: Literal["constant", "parameter", "elementwise", "reduction", "linear", "density"]
    text: str
    """In model text: a template for the operands, or the name of a function or a distribution."""
    operands: tuple[NDArray[Any], ...] = ()
    """Cells, with a row for each cell of the step. But numbers for a constant and a linear step's matrix."""
    parameters: frozenset[str] = frozenset()
    """Those that it depends on."""
    keywords: tuple[str, ...] = ()
    """Of a density that is truncated or censored: the names of its last operands."""
    is_term: bool = False
    """Of a density: whether it stands for Stan's only as a term of the target, and not in an expression."""


class Piece(NamedTuple):
    """Those of some cells that one step gave."""

    step: Step
    rows: Ints
    among: Flags


class Tape:
    def __init__(self) -> None:
        self._steps: list[Step] = []
        self._starts = [0]
        self.factors: dict[bytes, Value] = {}
        """By a matrix's cells, the Cholesky factor that it was made from."""
        self.positive = np.empty(0, np.int64)
        """The cells of parameters that are declared so."""

    def record(self, step: Step, shape: Sequence[int]) -> Ints:
        check_size(*shape)
        if len(self._steps) >= _MOST_STEPS:
            raise Untranslatable("There are too many steps.")
        start = self._starts[-1]
        self._steps.append(step)
        self._starts.append(start + math.prod(shape))
        return np.arange(start, self._starts[-1]).reshape(shape)

    def cells(self, value: Value) -> Ints:
        return self.constant(value.array) if value.is_known else value.array

    def constant(self, numbers: NDArray[Any]) -> Ints:
        return self.record(Step("constant", "", (numbers.ravel(),)), numbers.shape)

    def numbers(self, cells: Ints) -> Floats | None:
        """Of flat cells, if all are constants."""
        numbers = np.empty(len(cells))
        for step, rows, among in self.pieces(cells):
            if step.kind != "constant":
                return None
            numbers[among] = step.operands[0][rows]
        return numbers

    def alike(self, values: Sequence[Value]) -> list[Value]:
        """All known, or all cells."""
        if all(value.is_known for value in values):
            return list(values)
        return [Value(self.cells(value), value.type, False) for value in values]

    def pieces(self, cells: Ints) -> Iterator[Piece]:
        """`cells` is flat."""
        numbers, places = distinct(np.searchsorted(self._starts, cells, "right") - 1)
        for place, number in enumerate(numbers):
            among = places == place
            yield Piece(self._steps[number], cells[among] - self._starts[number], among)

    def parameters_of(self, *cells: Ints) -> frozenset[str]:
        return frozenset().union(
            *(piece.step.parameters for each in cells for piece in self.pieces(each.ravel()))
        )

    def apply(
        self,
        kind: Literal["elementwise", "reduction", "density"],
        text: str,
        operands: Sequence[Ints],
        ranks: Sequence[int] = (),
        keywords: tuple[str, ...] = (),
        is_term: bool = False,
    ) -> Ints:
        """Each new cell takes so many last axes of each operand. The others broadcast from the left."""
        ranks = [*ranks, *[0] * len(operands)][: len(operands)]
        leads = [each.shape[: each.ndim - rank] for each, rank in zip(operands, ranks, strict=True)]
        depth = max(map(len, leads))
        padded = [lead + (1,) * (depth - len(lead)) for lead in leads]
        shape, flat = np.broadcast_shapes(*padded), []
        for each, lead, own in zip(operands, leads, padded, strict=True):
            last = each.shape[len(lead) :]
            check_size(*shape, *last)
            stretched = np.broadcast_to(each.reshape(own + last), shape + last)
            flat.append(stretched.reshape(math.prod(shape), *last))
        step = Step(kind, text, tuple(flat), self.parameters_of(*operands), keywords, is_term)
        return self.record(step, shape)

    def elementwise(self, template: str, *values: Value) -> Value:
        return Value(
            self.apply("elementwise", template, list(map(self.cells, values))), common_type(values), False
        )


def common_type(values: Sequence[Value]) -> Type:
    """Of a real result, element by element. Only a scalar stretches."""
    if len({value.shape for value in values} - {()}) > 1:
        raise Untranslatable("Sizes do not match.")
    widest = max((value.type for value in values), key=lambda kind: kind.axes)
    return widest._replace(element="real") if widest.element == "int" else widest
