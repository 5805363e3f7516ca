"""Sums, products, powers and trigonometry. Most are built through the operators of `Node`."""

import math

import numpy as np

from mixwell.compiler.codegen.ir import literal, type_of
from mixwell.compiler.codegen.lanes import Lanes
from mixwell.compiler.graph import Node, apply, constant
from mixwell.compiler.operation import CALL_COST, UNBOUNDED
from mixwell.compiler.ops.elementwise import Elementwise, instruction, intrinsic
from mixwell.compiler.ops.logic import finite_or_zero, where

_NON_NEGATIVE = (0, math.inf)


def _simplify_add(a: Node, b: Node) -> Node | None:
    """Here and in a product, a literal goes second, so that patterns need look only there."""
    if a.number is not None:
        return b + a
    return a if b.number == 0 else None


def _simplify_by_sign(a: Node, b: Node) -> Node | None:
    return a if b.number == 1 else -a if b.number == -1 else None


def _simplify_mul(a: Node, b: Node) -> Node | None:
    if a.number is not None:
        return b * a
    return square(a) if a is b else _simplify_by_sign(a, b)


def _product_shortcut(a: Node, b: Node) -> Node:
    return where(a, where(b, a * b, 0), 0)


add = Elementwise(
    "add",
    np.add,
    lambda y, a, b: (1, 1),
    code=instruction("fadd"),
    simplify=_simplify_add,
    shortcut=lambda a, b: where(abs(a) >= math.inf, a, where(abs(b) >= math.inf, b, a + b)),
    stays_finite=True,
    absorbs=False,
    interval=lambda a, b: (a[0] + b[0], a[1] + b[1]),
)
neg = Elementwise(
    "neg",
    np.negative,
    lambda y, x: (-1,),
    code=lambda lanes, node, x: lanes.function.value(f"fneg contract {type_of(lanes.count)} {x}"),
    simplify=lambda x: x.args[0] if x.op == "neg" else None,
    interval=lambda x: (-x[1], -x[0]),
    stays_finite=True,
    absorbs=False,
)
mul = Elementwise(
    "mul",
    np.multiply,
    lambda y, a, b: (b, a),
    code=instruction("fmul"),
    simplify=_simplify_mul,
    shortcut=_product_shortcut,
    stays_finite=True,
    absorbs=False,
    interval=lambda a, b: (0, a[1] * b[1]) if a[0] >= 0 and b[0] >= 0 else UNBOUNDED,
)
div = Elementwise(
    "div",
    np.divide,
    lambda y, a, b: (1 / b, -y * (1 / b)),
    code=instruction("fdiv"),
    simplify=_simplify_by_sign,
    shortcut=lambda a, b: where(a, a / b, 0),
    interval=lambda a, b: _NON_NEGATIVE if a[0] >= 0 and b[0] >= 0 else UNBOUNDED,
)


def _simplify_times(a: Node, b: Node) -> Node | None:
    if a.number is not None:
        return constant(0) if a.number == 0 else a * b
    return _simplify_by_sign(a, b)


def _times_code(lanes: Lanes, node: Node, a: str, b: str) -> str:
    f, count, nonzero = lanes.function, lanes.count, lanes.is_nonzero(node.args[0])
    return f.select(count, nonzero, f.arithmetic("fmul", count, a, b), literal(0, count))


times = Elementwise(
    "times",
    lambda a, b: np.where(a == 0, 0.0, a * b),
    lambda y, a, b: (finite_or_zero(b), a),
    code=_times_code,
    simplify=_simplify_times,
    shortcut=_product_shortcut,
    stays_finite=True,
)
"""a × b, but 0 wherever a is 0, even if b is infinite or NaN."""

absolute = Elementwise(
    "abs",
    np.abs,
    lambda y, x: (where(x < 0, -1, 1),),
    code=intrinsic("fabs"),
    simplify=lambda x: abs(x.args[0]) if x.op == "neg" else None,
    interval=_NON_NEGATIVE,
    stays_finite=True,
    absorbs=False,
)
square: Elementwise = Elementwise(
    "square",
    np.square,
    lambda y, x: (2 * x,),
    code=lambda lanes, node, x: lanes.function.arithmetic("fmul", lanes.count, x, x),
    simplify=lambda x: square(x.args[0]) if x.op == "neg" else None,
    interval=_NON_NEGATIVE,
    stays_finite=True,
    absorbs=False,
)
sqrt = Elementwise(
    "sqrt",
    np.sqrt,
    lambda y, x: (where(y, 0.5 / y, 0),),
    code=intrinsic("sqrt"),
    interval=_NON_NEGATIVE,
    absorbs=False,
)


def _simplify_power(a: Node, b: Node) -> Node | None:
    match b.number:
        case 1:
            return a
        case 2:
            return square(a)
        case 3:
            return square(a) * a
        case 4:
            return square(square(a))
    return None


power = Elementwise(
    "pow",
    np.power,
    lambda y, a, b: (finite_or_zero(b * a ** (b - 1)), finite_or_zero(y * apply("log", a))),
    code=intrinsic("pow"),
    simplify=_simplify_power,
    work=CALL_COST,
)

sin: Elementwise = Elementwise(
    "sin",
    np.sin,
    lambda y, x: (cos(x),),
    code=intrinsic("sin"),
    interval=(-1, 1),
    work=CALL_COST,
    stays_finite=True,
    absorbs=False,
)
cos: Elementwise = Elementwise(
    "cos",
    np.cos,
    lambda y, x: (-sin(x),),
    code=intrinsic("cos"),
    interval=(-1, 1),
    work=CALL_COST,
    stays_finite=True,
    absorbs=False,
)
atan = Elementwise(
    "atan",
    np.arctan,
    lambda y, x: (1 / (1 + x * x),),
    code=intrinsic("atan"),
    work=CALL_COST,
    stays_finite=True,
)
atan2 = Elementwise(
    "atan2",
    np.arctan2,
    lambda z, y, x: (finite_or_zero(x / (x * x + y * y)), finite_or_zero(-y / (x * x + y * y))),
    code=intrinsic("atan2"),
    interval=(-math.pi, math.pi),
    work=CALL_COST,
    stays_finite=True,
)
"""The angle of the point (x, y), from its arguments y and x."""
