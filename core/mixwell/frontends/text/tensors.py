"""Scalars, vectors and matrices over the graph's flat nodes, with axes that know their labels and rows."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from mixwell.compiler import ops
from mixwell.compiler.graph import Node, as_node, constant, fill
from mixwell.frontends.text.syntax import Expression, Misuse
from mixwell.numerics.arrays import Floats

_FEW_LINES = 64


@dataclass(frozen=True, eq=False)
class Levels:
    """The labels of a dimension that a column declares."""

    name: str
    source: Expression
    labels: tuple[str, ...]
    baseline: str | None = None
    """A further label, which has no element and stands for 0."""

    @cached_property
    def positions(self) -> dict[str, int]:
        return {label: position for position, label in enumerate(self.labels)}


@dataclass(eq=False, slots=True)
class Extent:
    """An axis. Those that have met element by element are *aligned*: that is how rows are told."""

    size: int
    levels: Levels | None = None
    _parent: "Extent | None" = None
    _age: int = field(default_factory=itertools.count().__next__)

    @property
    def labels(self) -> set[str]:
        """All that may index it, a contrast's baseline too."""
        assert self.levels
        return {label for label in (*self.levels.labels, self.levels.baseline) if label is not None}

    @property
    def root(self) -> "Extent":
        """The oldest of the aligned axes, so that a later model never changes an earlier one's."""
        root = self
        while root._parent is not None:
            root = root._parent
        if root is not self:
            self._parent = root
        return root

    def align(self, other: "Extent") -> "Extent":
        """The one that has labels, if either has."""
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


Axes = tuple[Extent, ...]


@dataclass(eq=False, slots=True)
class Tensor:
    """A scalar or a vector is one line. A matrix is its columns, or its rows if `by_rows`.

    Transposing only flips that flag, so the number of nodes never follows the number of data rows.
    """

    lines: tuple[Node, ...]
    axes: Axes = ()
    by_rows: bool = False

    @property
    def node(self) -> Node:
        return self.lines[0]

    @property
    def shape(self) -> tuple[int, ...]:
        return shape_of(self.axes)

    @property
    def rank(self) -> int:
        return len(self.axes)

    @property
    def varies(self) -> bool:
        return any(line.varies for line in self.lines)

    @property
    def transposed(self) -> "Tensor":
        return Tensor(self.lines, self.axes[::-1], not self.by_rows) if self.rank == 2 else self

    @property
    def columns(self) -> tuple[Node, ...]:
        return self.laid(by_rows=False)

    def laid(self, by_rows: bool) -> tuple[Node, ...]:
        if self.rank < 2 or by_rows == self.by_rows:
            return self.lines
        length, count = self.node.size, len(self.lines)
        if length > MOST_LINES:
            raise Misuse(
                f"This needs a matrix of shape {self.shape} cut into more than {MOST_LINES:,} pieces."
            )
        whole = ops.concat(self.lines)
        return tuple(ops.gather(whole, np.arange(count) * length + i) for i in range(length))

    def assemble(self, lines: Sequence[Floats]) -> Floats:
        """The array of this shape, after any axis of draws, from the values of its lines."""
        if self.rank < 2:
            return lines[0] if self.rank else lines[0][..., 0]
        return np.stack(np.broadcast_arrays(*lines), axis=-2 if self.by_rows else -1)


MOST_LINES = 50_000


def shape_of(axes: Axes) -> tuple[int, ...]:
    return tuple([axis.size for axis in axes])


def scalar(value: Node | float) -> Tensor:
    return Tensor((as_node(value),))


def of_array(array: Floats, axes: Axes) -> Tensor:
    """Its lines are views, not copies."""
    if array.ndim < 2:
        return Tensor((constant(array),), axes)
    by_rows = array.shape[1] > max(array.shape[0], _FEW_LINES)
    return Tensor(tuple(map(constant, array if by_rows else array.T)), axes, by_rows)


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
            common = kept + tuple(map(Extent.align, shared, axes))
    return common


def stretched(tensor: Tensor, axes: Axes, by_rows: bool = False) -> Sequence[Node]:
    """What goes with each line of a tensor that has these axes. A scalar stands for a line of equals."""
    if len(axes) < 2 or tensor.rank == 2:
        return tensor.laid(by_rows)
    count = axes[0 if by_rows else 1].size
    if tensor.rank == 1 and not by_rows:
        return [ops.part(tensor.node, j) for j in range(count)]
    return tensor.lines * count


def elementwise(function: Callable[..., Node], *tensors: Tensor) -> Tensor:
    axes = common_axes(*[tensor.axes for tensor in tensors])
    if len(axes) < 2:
        return Tensor((fill(function(*[t.node for t in tensors]), axes[0].size if axes else 1),), axes)
    by_rows = min((t for t in tensors if t.rank == 2), key=lambda matrix: len(matrix.lines)).by_rows
    length = axes[1 if by_rows else 0].size
    lines = zip(*(stretched(tensor, axes, by_rows) for tensor in tensors), strict=True)
    return Tensor(tuple(fill(function(*line), length) for line in lines), axes, by_rows)


def joined(nodes: Sequence[Node]) -> Node:
    """`ops.concat`, with a list of numbers as one constant."""
    numbers = [node.number for node in nodes]
    return ops.concat(nodes) if None in numbers else constant(np.array(numbers))
