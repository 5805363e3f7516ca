"""Operations on whole tensors: reductions, scans, products and joins."""

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce

from mixwell.compiler import ops
from mixwell.compiler.graph import Node, constant, fill
from mixwell.model.places import Misuse
from mixwell.model.tensors.axes import TensorAxis, common_axes
from mixwell.model.tensors.tensor import Tensor, elementwise, joined, scalar


def _reduction(
    of_line: Callable[[Node], Node], of_lines: Callable[[Sequence[Node]], Node]
) -> Callable[..., Tensor]:
    """From how it reduces the elements of one line, and several lines element by element."""

    def apply(x: Tensor, axis: int | None = None) -> Tensor:
        if axis is None or x.rank < 2:
            return scalar(of_line(joined([of_line(line) for line in x.lines])))
        along_lines = axis == x.by_rows
        node = joined([of_line(line) for line in x.lines]) if along_lines else of_lines(x.lines)
        return Tensor((node,), (x.axes[1 - axis],))

    return apply


total = _reduction(ops.total, partial(reduce, operator.add))
log_sum_exp = _reduction(ops.log_sum_exp, partial(reduce, ops.log_add_exp))
largest = _reduction(ops.largest, partial(reduce, ops.maximum))


def smallest(x: Tensor, axis: int | None = None) -> Tensor:
    return elementwise(operator.neg, largest(elementwise(operator.neg, x), axis))


def _argmax_of_lines(lines: Sequence[Node]) -> Node:
    top = reduce(ops.maximum, lines)
    position = constant(math.nan)
    for place in reversed(range(len(lines))):
        position = ops.where(lines[place] >= top, place, position)
    return fill(position, lines[0].size)


def argmax(x: Tensor, axis: int | None = None) -> Tensor:
    if x.rank == 2 and axis is None:
        raise Misuse("The position in a matrix needs `axis=0` or `axis=1`.")
    if x.rank < 2:
        return scalar(ops.argmax(x.node))
    return _reduction(ops.argmax, _argmax_of_lines)(x, axis)


def argmin(x: Tensor, axis: int | None = None) -> Tensor:
    return argmax(elementwise(operator.neg, x), axis)


def _count(x: Tensor, axis: int | None) -> int:
    return math.prod(x.shape) if axis is None else x.shape[axis]


def _less(x: Tensor, reduced: Tensor, axis: int | None) -> Tensor:
    """`x` less what a reduction over `axis` made of it."""
    if axis == 1:
        return elementwise(operator.sub, x.transposed, reduced).transposed
    return elementwise(operator.sub, x, reduced)


def mean(x: Tensor, axis: int | None = None) -> Tensor:
    return elementwise(lambda sum_: sum_ / _count(x, axis), total(x, axis))


def sd(x: Tensor, axis: int | None = None) -> Tensor:
    if _count(x, axis) < 2:
        raise Misuse("`sd` needs at least two values.")
    squares = total(elementwise(ops.square, _less(x, mean(x, axis), axis)), axis)
    return elementwise(lambda sum_: ops.sqrt(sum_ / (_count(x, axis) - 1)), squares)


def cumsum(x: Tensor, axis: int | None = None) -> Tensor:
    if x.rank == 2 and axis is None:
        raise Misuse("`cumsum` of a matrix needs `axis=0` or `axis=1`.")
    along_lines = x.rank < 2 or axis == x.by_rows
    return Tensor(
        tuple(map(ops.cumsum, x.lines) if along_lines else itertools.accumulate(x.lines)), x.axes, x.by_rows
    )


def log_softmax(x: Tensor, axis: int | None = None) -> Tensor:
    axis = x.rank - 1 if axis is None else axis
    return _less(x, log_sum_exp(x, axis), axis)


def softmax(x: Tensor, axis: int | None = None) -> Tensor:
    return elementwise(ops.exp, log_softmax(x, axis))


def matmul(a: Tensor, b: Tensor) -> Tensor:
    if not a.rank or not b.rank or a.shape[-1] != b.shape[0]:
        advice = "its last axis must match the other's first" if a.rank and b.rank else "use `*` for a scalar"
        raise Misuse(f"The shapes {a.shape} and {b.shape} do not suit `@`: {advice}.")
    a.axes[-1].align(b.axes[0])
    if a.rank == b.rank == 1:
        return scalar(ops.total(a.node * b.node))
    if a.rank == 1 or (b.rank == 2 and b.shape[1] > a.shape[0]):
        return matmul(b.transposed, a.transposed).transposed
    lines = (
        ops.vecmat(column, a.lines) if a.by_rows else ops.matvec(a.lines, column) for column in b.columns
    )
    return Tensor(tuple(fill(line, a.shape[0]) for line in lines), (a.axes[0], *b.axes[1:]))


def side_by_side(*parts: Tensor) -> Tensor:
    lengths = [part.axes[:1] for part in parts]
    rows = common_axes(*lengths)[0] if any(lengths) else TensorAxis(1)
    lines = tuple(fill(line, rows.size) for part in parts for line in part.columns)
    return Tensor(lines, (rows, TensorAxis(len(lines))))


def end_to_end(*parts: Tensor) -> Tensor:
    if any(part.rank == 2 for part in parts):
        raise Misuse("`concat` joins scalars and vectors. For matrices, use `columns`.")
    node = joined([part.node for part in parts])
    return Tensor((node,), (TensorAxis(node.size),))


def listed(*items: Tensor) -> Tensor:
    """`[a, b]`: a vector of scalars, or the matrix whose rows are these vectors."""
    ranks = {item.rank for item in items}
    if ranks == {0}:
        return end_to_end(*items)
    if ranks != {1}:
        raise Misuse(
            "A list holds scalars, or vectors of one length. Use `concat(a, b)` to join scalars and vectors "
            "end to end, or `columns(a, b)` to set them side by side."
        )
    return side_by_side(*items).transposed


def diag_pre_multiply(scales: Tensor, matrix: Tensor) -> Tensor:
    if scales.rank != 1 or matrix.rank != 2 or scales.shape[0] != matrix.shape[0]:
        raise Misuse(
            "`diag_pre_multiply` takes a vector with one element for each row of a matrix, "
            f"not the shapes {scales.shape} and {matrix.shape}."
        )
    return elementwise(operator.mul, matrix.transposed, scales).transposed
