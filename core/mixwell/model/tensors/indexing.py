"""Takes elements from a tensor, once it is known which."""

from dataclasses import dataclass

import numpy as np

from mixwell.compiler import ops
from mixwell.compiler.graph import Node, constant, fill
from mixwell.model.tensors.axes import Axes, TensorAxis, common_axes
from mixwell.model.tensors.tensor import Tensor, joined
from mixwell.numerics.arrays import Ints


@dataclass(frozen=True)
class Selection:
    """What is taken along one axis. Constant positions are in range."""

    positions: range | Ints | Node
    axes: Axes
    """Empty for a single position."""
    reaches_baseline: bool = False
    """Whether a position is one past the end, which stands for the 0 of a contrast's first level."""

    @classmethod
    def everything(cls, axis: TensorAxis) -> "Selection":
        return cls(range(axis.size), (axis,))

    @property
    def size(self) -> int:
        return self.axes[0].size if self.axes else 1

    @property
    def varies(self) -> bool:
        return isinstance(self.positions, Node)

    def of(self, line: Node) -> Node:
        positions = self.positions
        if isinstance(positions, Node):
            return fill(ops.pick(line, positions), self.size)
        if isinstance(positions, range) and positions.step == 1:
            return ops.part(line, positions.start, len(positions))
        return ops.gather(line, np.asarray(positions))

    def checked(self, size: int) -> Node:
        """The positions as a node that is NaN where they are out of range."""
        return self.of(constant(np.arange(size)))


def with_zero(tensor: Tensor, axis: int) -> Tensor:
    """With one more element along `axis`, which is 0."""
    axes = (*tensor.axes[:axis], TensorAxis(tensor.shape[axis] + 1), *tensor.axes[axis + 1 :])
    if axis == tensor.by_rows:
        return Tensor(tuple(ops.concat([line, 0]) for line in tensor.lines), axes, tensor.by_rows)
    return Tensor((*tensor.lines, fill(0, tensor.node.size)), axes, tensor.by_rows)


def select(tensor: Tensor, first: Selection, second: Selection | None = None) -> Tensor:
    if tensor.rank == 1:
        return Tensor((first.of(tensor.node),), first.axes)
    second = second or Selection.everything(tensor.axes[1])
    if tensor.by_rows:
        return select(tensor.transposed, second, first).transposed
    # The second selection chooses whole lines, so it must be constant and must not be as long as the data.
    if isinstance(first.positions, range):
        if second.varies or second.size > max(len(tensor.lines), first.size):
            return _from_lines(tensor.laid(by_rows=True), second, first).transposed
    elif not isinstance(second.positions, range) and (second.varies or second.axes):
        return _pairs(tensor, first, second)
    return _from_lines(tensor.lines, first, second)


def _from_lines(lines: tuple[Node, ...], within: Selection, which: Selection) -> Tensor:
    assert not isinstance(which.positions, Node)
    taken = [within.of(lines[position]) for position in which.positions]
    if within.axes:
        return Tensor(tuple(taken), within.axes + which.axes)
    return Tensor((joined(taken),), which.axes)


def _pairs(matrix: Tensor, first: Selection, second: Selection) -> Tensor:
    """One element for each pair of positions, as in NumPy."""
    axes = common_axes(first.axes, second.axes)
    rows, columns = matrix.shape
    flat: Ints | Node
    if isinstance(first.positions, Node) or isinstance(second.positions, Node):
        flat = second.checked(columns) * rows + first.checked(rows)
    else:
        flat = np.asarray(second.positions) * rows + np.asarray(first.positions)
    return Tensor((Selection(flat, axes).of(ops.concat(matrix.lines)),), axes)
