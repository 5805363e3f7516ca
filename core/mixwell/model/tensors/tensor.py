"""A scalar, a vector or a matrix, as nodes of the graph."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from mixwell.compiler import ops
from mixwell.compiler.evaluate import evaluate
from mixwell.compiler.graph import Node, as_node, constant, fill
from mixwell.model.places import Misuse
from mixwell.model.tensors.axes import Axes, common_axes, shape_of
from mixwell.numerics.arrays import Floats

# A matrix of data is held by columns, unless it has more than this many and fewer rows.
_FEW_LINES = 64
# Each line is a node, so turning a matrix with more would make too large a graph.
MOST_LINES = 50_000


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

    def array(self) -> Floats:
        """Its value, if it does not vary."""
        return self.assemble(evaluate(self.lines))

    def assemble(self, lines: Sequence[Floats]) -> Floats:
        """The array of this shape, after any axis of draws, from the values of its lines."""
        if self.rank < 2:
            return lines[0] if self.rank else lines[0][..., 0]
        return np.stack(np.broadcast_arrays(*lines), axis=-2 if self.by_rows else -1)


def scalar(value: Node | float) -> Tensor:
    return Tensor((as_node(value),))


def of_array(array: Floats, axes: Axes) -> Tensor:
    """Its lines are views, not copies."""
    if array.ndim < 2:
        return Tensor((constant(array),), axes)
    by_rows = array.shape[1] > max(array.shape[0], _FEW_LINES)
    return Tensor(tuple(map(constant, array if by_rows else array.T)), axes, by_rows)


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
