"""The language's operators and functions. One record says all that the rest of Mixwell knows of each."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from mixwell.compiler import ops
from mixwell.compiler.graph import Node
from mixwell.frontends.text import splines
from mixwell.model.tensors import algebra
from mixwell.model.tensors.axes import Axes
from mixwell.model.tensors.tensor import Tensor, elementwise


@dataclass(frozen=True)
class Function:
    """`apply` and `couples` take the operands' tensors, and then the axis if it `takes_axis`.

    With the defaults, dropping rows, LOO, prediction and bagging refuse a model that applies the function
    to its rows. To add a function, give it an entry in `FUNCTIONS` and a place in docs/language.md.
    """

    apply: Callable[..., Tensor]
    arity: int | None = 1
    """None for any number but 0."""
    takes_axis: bool = False
    couples: Callable[..., Axes] | None = None
    """The axes along which an element of the result depends on other positions. None for every axis."""
    reduces: bool = False
    """Whether it sums the coupled axes away, as `mean` does. Such a summary keeps its value for new rows."""
    steps: bool = False
    """Whether its value jumps as an operand moves, so that gradients would mislead."""
    linear_in: tuple[int, ...] = ()
    """The operands of which the result is a plain multiple or a rearrangement."""
    cost: Callable[..., int] | None = None
    """Operations to count against the limit before it is applied, beyond one for each line of the result."""
    elements: Callable[..., int] | None = None
    """The size of its result, if that is computed at once and so must be checked before."""


def _no_axes(*_: Tensor) -> Axes:
    return ()


def _chosen_or_all(x: Tensor, axis: int | None) -> Axes:
    return x.axes if axis is None else (x.axes[axis],)


def _chosen_or_last(x: Tensor, axis: int | None) -> Axes:
    return x.axes[-1:] if axis is None else (x.axes[axis],)


def _axes_from(first: int, *parts: Tensor) -> Axes:
    return tuple(axis for part in parts for axis in part.axes[first:])


def _lines(x: Tensor, axis: int | None) -> int:
    return len(x.lines)


def _pieces(*parts: Tensor) -> int:
    """Joining copies the operands' pieces, so a few lines could otherwise double them again and again."""
    return sum(len(x.node.args if x.node.op == "concat" else x.lines) for x in parts)


def _products(a: Tensor, b: Tensor) -> int:
    return (min(a.shape[0], b.shape[1]) if a.rank == b.rank == 2 else 1) * max(len(a.lines), len(b.lines))


def _each(function: Callable[..., Node], arity: int = 1, linear_in: tuple[int, ...] = ()) -> Function:
    return Function(partial(elementwise, function), arity, couples=_no_axes, linear_in=linear_in)


def _step(function: Callable[..., Node], arity: int = 1) -> Function:
    return replace(_each(function, arity), steps=True)


def _reduction(apply: Callable[..., Tensor]) -> Function:
    return Function(apply, takes_axis=True, couples=_chosen_or_all, reduces=True, cost=_lines)


def _basis(
    apply: Callable[..., Tensor], arity: int, elements: Callable[..., int] = splines.elements
) -> Function:
    return Function(
        apply, arity, couples=lambda x, knots, *_: knots.axes, cost=splines.knot_count, elements=elements
    )


def _truth(x: Node) -> Node:
    return x if x.op in ("less", "at_most", "equal") else 1 - ops.equal(x, 0)


UNARY = {
    "-": _each(operator.neg, linear_in=(0,)),
    "+": _each(lambda x: x, linear_in=(0,)),
    "not": _step(lambda x: ops.equal(x, 0)),
}
BINARY = {
    "+": _each(operator.add, 2),
    "-": _each(operator.sub, 2),
    "*": _each(operator.mul, 2, linear_in=(0, 1)),
    "/": _each(operator.truediv, 2, linear_in=(0,)),
    "^": _each(operator.pow, 2),
    "@": Function(
        algebra.matmul, 2, couples=lambda a, b: a.axes[-1:], reduces=True, linear_in=(0, 1), cost=_products
    ),
    "<": _step(operator.lt, 2),
    "<=": _step(operator.le, 2),
    ">": _step(operator.gt, 2),
    ">=": _step(operator.ge, 2),
    "==": _step(ops.equal, 2),
    "!=": _step(lambda a, b: 1 - ops.equal(a, b), 2),
    "and": _step(lambda a, b: _truth(a) * _truth(b), 2),
    "or": _step(lambda a, b: ops.maximum(_truth(a), _truth(b)), 2),
}
OF_TWO = {"max": "maximum", "min": "minimum"}
"""What these mean with a second argument that has no name, which nobody intends as an axis."""
LIST = Function(algebra.listed, None, couples=_no_axes)
"""`[a, b]`."""
_PRIMITIVES = "exp log log1p expm1 sqrt sin cos atan tanh inv_logit softplus lgamma"
FUNCTIONS = {name: _each(getattr(ops, name)) for name in _PRIMITIVES.split()} | {
    "abs": _each(abs),
    "log2": _each(lambda x: ops.log(x) / math.log(2)),
    "log10": _each(lambda x: ops.log(x) / math.log(10)),
    "atan2": _each(ops.atan2, 2),
    "floor": _step(ops.floor),
    "round": _step(ops.round_to_even),
    "logit": _each(lambda p: ops.log(p) - ops.log1p(-p)),
    "Phi": _each(lambda x: ops.exp(ops.log_ndtr(x))),
    "minimum": _each(ops.minimum, 2),
    "maximum": _each(ops.maximum, 2),
    "where": _each(ops.where, 3),
    "sum": _reduction(algebra.total),
    "mean": _reduction(algebra.mean),
    "sd": _reduction(algebra.sd),
    "log_sum_exp": _reduction(algebra.log_sum_exp),
    "max": _reduction(algebra.largest),
    "min": _reduction(algebra.smallest),
    "argmax": replace(_reduction(algebra.argmax), steps=True),
    "argmin": replace(_reduction(algebra.argmin), steps=True),
    "bspline": _basis(splines.bspline, 3),
    "natural_spline": _basis(splines.natural_spline, 2),
    "thin_plate": _basis(splines.thin_plate, 3, splines.thin_plate_elements),
    "cumsum": Function(algebra.cumsum, takes_axis=True, couples=_chosen_or_all, cost=_lines),
    "softmax": Function(algebra.softmax, takes_axis=True, couples=_chosen_or_last, cost=_lines),
    "transpose": Function(lambda x: x.transposed, couples=_no_axes, linear_in=(0,)),
    "columns": Function(algebra.side_by_side, None, couples=partial(_axes_from, 1), cost=_pieces),
    "concat": Function(algebra.end_to_end, None, couples=partial(_axes_from, 0), cost=_pieces),
    "diag_pre_multiply": Function(algebra.diag_pre_multiply, 2, couples=_no_axes, linear_in=(0, 1)),
}
