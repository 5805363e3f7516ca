"""The language's operators and functions, on tensors."""

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce

from mixwell.compiler import ops
from mixwell.compiler.graph import Node, fill
from mixwell.frontends.text.syntax import Misuse
from mixwell.frontends.text.tensors import Extent, Tensor, common_axes, elementwise, joined, scalar


@dataclass(frozen=True)
class Function:
    apply: Callable[..., Tensor]
    arity: int | None = 1
    """None for any number but 0."""
    takes_axis: bool = False


def _each(function: Callable[..., Node], arity: int = 1) -> Function:
    return Function(partial(elementwise, function), arity)


def _truth(x: Node) -> Node:
    return x if x.op in ("less", "at_most", "equal") else 1 - ops.equal(x, 0)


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


def _count(x: Tensor, axis: int | None) -> int:
    return math.prod(x.shape) if axis is None else x.shape[axis]


def _less(x: Tensor, reduced: Tensor, axis: int | None) -> Tensor:
    """`x` less what a reduction over `axis` made of it."""
    if axis == 1:
        return elementwise(operator.sub, x.transposed, reduced).transposed
    return elementwise(operator.sub, x, reduced)


def _mean(x: Tensor, axis: int | None = None) -> Tensor:
    return elementwise(lambda sum_: sum_ / _count(x, axis), total(x, axis))


def _sd(x: Tensor, axis: int | None = None) -> Tensor:
    if _count(x, axis) < 2:
        raise Misuse("`sd` needs at least two values.")
    squares = total(elementwise(ops.square, _less(x, _mean(x, axis), axis)), axis)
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


def _softmax(x: Tensor, axis: int | None = None) -> Tensor:
    return elementwise(ops.exp, log_softmax(x, axis))


def _matmul(a: Tensor, b: Tensor) -> Tensor:
    if not a.rank or not b.rank or a.shape[-1] != b.shape[0]:
        advice = "its last axis must match the other's first" if a.rank and b.rank else "use `*` for a scalar"
        raise Misuse(f"The shapes {a.shape} and {b.shape} do not suit `@`: {advice}.")
    a.axes[-1].align(b.axes[0])
    if a.rank == b.rank == 1:
        return scalar(ops.total(a.node * b.node))
    if a.rank == 1 or (b.rank == 2 and b.shape[1] > a.shape[0]):
        return _matmul(b.transposed, a.transposed).transposed
    lines = (
        ops.vecmat(column, a.lines) if a.by_rows else ops.matvec(a.lines, column) for column in b.columns
    )
    return Tensor(tuple(fill(line, a.shape[0]) for line in lines), (a.axes[0], *b.axes[1:]))


def _columns(*parts: Tensor) -> Tensor:
    lengths = [part.axes[:1] for part in parts]
    rows = common_axes(*lengths)[0] if any(lengths) else Extent(1)
    lines = tuple(fill(line, rows.size) for part in parts for line in part.columns)
    return Tensor(lines, (rows, Extent(len(lines))))


def _concat(*parts: Tensor) -> Tensor:
    if any(part.rank == 2 for part in parts):
        raise Misuse("`concat` joins scalars and vectors. For matrices, use `columns`.")
    node = joined([part.node for part in parts])
    return Tensor((node,), (Extent(node.size),))


def listed(*items: Tensor) -> Tensor:
    """`[a, b]`: a vector of scalars, or the matrix whose rows are these vectors."""
    ranks = {item.rank for item in items}
    if ranks == {0}:
        return _concat(*items)
    if ranks != {1}:
        raise Misuse(
            "A list holds scalars, or vectors of one length. Use `concat(a, b)` to join scalars and vectors "
            "end to end, or `columns(a, b)` to set them side by side."
        )
    return _columns(*items).transposed


def _diag_pre_multiply(scales: Tensor, matrix: Tensor) -> Tensor:
    if scales.rank != 1 or matrix.rank != 2 or scales.shape[0] != matrix.shape[0]:
        raise Misuse(
            "`diag_pre_multiply` takes a vector with one element for each row of a matrix, "
            f"not the shapes {scales.shape} and {matrix.shape}."
        )
    return elementwise(operator.mul, matrix.transposed, scales).transposed


UNARY = {"-": _each(operator.neg), "+": _each(lambda x: x), "not": _each(lambda x: ops.equal(x, 0))}
BINARY = {
    "+": _each(operator.add, 2),
    "-": _each(operator.sub, 2),
    "*": _each(operator.mul, 2),
    "/": _each(operator.truediv, 2),
    "^": _each(operator.pow, 2),
    "@": Function(_matmul, 2),
    "<": _each(operator.lt, 2),
    "<=": _each(operator.le, 2),
    ">": _each(operator.gt, 2),
    ">=": _each(operator.ge, 2),
    "==": _each(ops.equal, 2),
    "!=": _each(lambda a, b: 1 - ops.equal(a, b), 2),
    "and": _each(lambda a, b: _truth(a) * _truth(b), 2),
    "or": _each(lambda a, b: ops.maximum(_truth(a), _truth(b)), 2),
}
_PRIMITIVES = "exp log log1p expm1 sqrt sin cos tanh floor inv_logit softplus lgamma"
FUNCTIONS = {name: _each(getattr(ops, name)) for name in _PRIMITIVES.split()} | {
    "abs": _each(abs),
    "round": _each(ops.round_to_even),
    "logit": _each(lambda p: ops.log(p) - ops.log1p(-p)),
    "Phi": _each(lambda x: ops.exp(ops.log_ndtr(x))),
    "minimum": _each(ops.minimum, 2),
    "maximum": _each(ops.maximum, 2),
    "where": _each(ops.where, 3),
    "sum": Function(total, takes_axis=True),
    "mean": Function(_mean, takes_axis=True),
    "sd": Function(_sd, takes_axis=True),
    "log_sum_exp": Function(log_sum_exp, takes_axis=True),
    "cumsum": Function(cumsum, takes_axis=True),
    "softmax": Function(_softmax, takes_axis=True),
    "transpose": Function(lambda x: x.transposed),
    "columns": Function(_columns, None),
    "concat": Function(_concat, None),
    "diag_pre_multiply": Function(_diag_pre_multiply, 2),
}
REDUCTIONS = ("sum", "mean", "sd", "log_sum_exp")
STEPS = frozenset(("<", "<=", ">", ">=", "==", "!=", "and", "or", "not", "floor", "round"))
"""Their values jump."""
