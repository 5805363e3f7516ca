"""Axes that know their labels, and which other axes they have met element by element."""

import itertools
from dataclasses import dataclass, field
from functools import cached_property

from mixwell.model.places import Misuse
from mixwell.schema.variables import Axis


@dataclass(frozen=True, eq=False)
class Levels:
    """The labels of a dimension that a column declares."""

    name: str
    columns: tuple[str, ...]
    """One, or those of an interaction."""
    labels: tuple[str, ...]
    baseline: str | None = None
    """A further label, which has no element and stands for 0."""

    @cached_property
    def positions(self) -> dict[str, int]:
        return {label: position for position, label in enumerate(self.labels)}


@dataclass(eq=False, slots=True)
class TensorAxis:
    """Axes that have met element by element are *aligned*, and share a `root` (a union-find forest).

    A value runs along the rows if one of its axes is aligned with the first axis of the observations.
    """

    size: int
    levels: Levels | None = None
    _parent: "TensorAxis | None" = None
    _age: int = field(default_factory=itertools.count().__next__)

    @property
    def labels(self) -> set[str]:
        """All that may index it, a contrast's baseline too."""
        assert self.levels
        return {label for label in (*self.levels.labels, self.levels.baseline) if label is not None}

    @property
    def root(self) -> "TensorAxis":
        """The oldest of the aligned axes, so that binding other data changes no root of an earlier model."""
        root = self
        while root._parent is not None:
            root = root._parent
        if root is not self:
            self._parent = root
        return root

    def align(self, other: "TensorAxis") -> "TensorAxis":
        """Joins the two, and gives the one that has labels, if either has."""
        if self is other:
            return self
        mine, theirs = self.levels, other.levels
        if mine and theirs and mine is not theirs and mine.labels != theirs.labels:
            raise Misuse(
                f"One side runs along the labels of `{mine.name}` and the other along those of "
                f"`{theirs.name}`. Index each by its column."
            )
        older, newer = self.root, other.root
        if older._age > newer._age:
            older, newer = newer, older
        if older is not newer:
            newer._parent = older
        return other if theirs and not mine else self


Axes = tuple[TensorAxis, ...]


def shape_of(axes: Axes) -> tuple[int, ...]:
    return tuple([axis.size for axis in axes])


def common_axes(*each: Axes) -> Axes:
    """Aligns them. A scalar stretches to any shape, a vector over the rows of a matrix, and nothing else."""
    common = max(each, key=len)
    for axes in each:
        if axes and axes is not common:
            kept, shared = common[: -len(axes)], common[-len(axes) :]
            if shape_of(shared) != shape_of(axes):
                advice = " A vector stretches only over the rows of a matrix; take a column with `[:, 0]`."
                shapes = f"{shape_of(common)} and {shape_of(axes)}"
                raise Misuse(f"The shapes {shapes} do not match.{advice if kept else ''}")
            common = kept + tuple(map(TensorAxis.align, shared, axes))
    return common


def described(axes: Axes) -> tuple[Axis, ...]:
    """As a result shows them."""
    return tuple(
        Axis(size=axis.size, name=axis.levels.name, labels=axis.levels.labels)
        if axis.levels
        else Axis(size=axis.size)
        for axis in axes
    )
