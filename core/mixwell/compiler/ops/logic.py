"""Comparisons, rounding and choices. True is 1 and false is 0, so that every value is a double."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from mixwell.compiler.codegen.ir import literal, type_of
from mixwell.compiler.codegen.lanes import Lanes
from mixwell.compiler.graph import Node
from mixwell.compiler.operation import Flow, Guard
from mixwell.compiler.ops.elementwise import Elementwise, intrinsic, piecewise_constant, unbroadcast


def _comparison(name: str, function: Callable[..., Any], predicate: str) -> Elementwise:
    def code(lanes: Lanes, node: Node, a: str, b: str) -> str:
        f, count = lanes.function, lanes.count
        lanes.truths[node] = f.value(f"fcmp {predicate} {type_of(count)} {a}, {b}")
        return f.select(count, lanes.truths[node], literal(1, count), literal(0, count))

    def as_doubles(a: Any, b: Any) -> Any:
        return function(a, b).astype(float)

    return Elementwise(
        name, as_doubles, piecewise_constant, code=code, interval=(0, 1), whole_valued=True, stays_finite=True
    )


less = _comparison("less", np.less, "olt")
at_most = _comparison("at_most", np.less_equal, "ole")
equal = _comparison("equal", np.equal, "oeq")
floor = Elementwise(
    "floor", np.floor, piecewise_constant, code=intrinsic("floor"), whole_valued=True, stays_finite=True
)
round_to_even = Elementwise(
    "round", np.rint, piecewise_constant, code=intrinsic("rint"), whole_valued=True, stays_finite=True
)


@dataclass(eq=False, kw_only=True)
class _Choice(Elementwise):
    """One of its last two arguments. Value and gradient come from the chosen side only."""

    takes_first: Callable[..., Node]
    stays_finite: bool = True

    def gradient(self, node: Node, adjoint: Node, needs_guard: Guard) -> Iterable[Flow]:
        first = self.takes_first(*node.args)
        a, b = node.args[-2:]
        flows = (a, where(first, adjoint, 0)), (b, where(first, 0, adjoint))
        return [unbroadcast(arg, flow) for arg, flow in flows if arg.varies]


where: Elementwise = _Choice(
    "where",
    lambda condition, a, b: np.where(condition != 0, a, b),
    None,
    takes_first=lambda condition, a, b: condition,
    code=lambda lanes, node, _, a, b: lanes.function.select(
        lanes.count, lanes.is_nonzero(node.args[0]), a, b
    ),
    simplify=lambda condition, a, b: None if condition.number is None else a if condition.number else b,
    shortcut=lambda condition, a, b: where(
        equal(condition, condition), where(condition, a, b), where(equal(a, b), a, math.nan)
    ),
)


def finite_or_zero(x: Node) -> Node:
    return where(abs(x) < math.inf, x, 0)


minimum = _Choice(
    "minimum",
    np.minimum,
    None,
    takes_first=lambda a, b: a <= b,
    expansion=lambda a, b: where(a <= b, a, where(b < a, b, math.nan)),
)
maximum = _Choice(
    "maximum",
    np.maximum,
    None,
    takes_first=lambda a, b: a >= b,
    expansion=lambda a, b: where(a >= b, a, where(b > a, b, math.nan)),
)
