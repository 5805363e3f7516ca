"""Exponentials, logarithms and the logistic family.

Vectors are expanded into range reduction and a polynomial (Cody and Waite 1980, "Software manual for the
elementary functions"). Each is good to about 1e-14, and right at infinities, NaN and subnormals.
"""

import math
from functools import cache

import numpy as np

from mixwell.compiler.graph import Node, Operand, make
from mixwell.compiler.operation import CALL_COST
from mixwell.compiler.ops.elementwise import Elementwise, intrinsic, scipy_special
from mixwell.compiler.ops.logic import equal, round_to_even, where
from mixwell.compiler.ops.polynomials import economised, exponent, mantissa, polynomial, power_of_two

# log 2 in two parts; the first has enough zero bits that its product with any exponent is exact.
_LOG_2_HIGH = math.floor(math.log(2) * 2**32) / 2**32
_LOG_2_LOW = 1.9082149292705877e-10
# Beyond these, exp is 0 or infinite.
_EXP_UNDERFLOW, _EXP_OVERFLOW = -746, 710
# Scaling by 2 to this power takes any subnormal number to a normal one.
_EXP_SHIFT, _LOG_SHIFT = 60, 54
_SMALLEST_NORMAL = 2.0**-1022
_EXPM1_SERIES_BELOW = 0.34
# Only this near to 1 does the rounding of an argument cost its logarithm digits.
NEAR_ONE = 0.01


@cache
def _expm1_coefficients() -> list[float]:
    return economised([1 / math.factorial(power) for power in range(2, 20)], -0.347, 0.347, 9)


@cache
def _atanh_coefficients(largest_square: float, terms: int) -> list[float]:
    """log((1 + s) / (1 - s)) / s, by powers of s²."""
    return economised([2 / (2 * k + 1) for k in range(24)], 0, largest_square, terms)


def _expm1_near_zero(r: Node) -> Node:
    """For |r| up to half of log 2."""
    return r + r * r * polynomial(r, _expm1_coefficients())


def _exp_times(x: Node, shift: Operand) -> Node:
    """exp(x) × 2^shift, where the shift keeps the power of two from being subnormal or infinite."""
    k = round_to_even(x * math.log2(math.e))
    return (1 + _expm1_near_zero(x - k * _LOG_2_HIGH - k * _LOG_2_LOW)) * power_of_two(k + shift)


def expanded_exp_of_negative(x: Node) -> Node:
    if x.size == 1:
        return exp(x)
    return _exp_times(where(x < _EXP_UNDERFLOW, _EXP_UNDERFLOW, x), _EXP_SHIFT) * 2.0**-_EXP_SHIFT


def _expanded_exp(x: Node) -> Node:
    if x.size == 1:
        return exp(x)
    bounded = where(x < _EXP_UNDERFLOW, _EXP_UNDERFLOW, where(x > _EXP_OVERFLOW, _EXP_OVERFLOW, x))
    shifted = _exp_times(bounded, where(x < 0, _EXP_SHIFT, -_EXP_SHIFT))
    return shifted * where(x < 0, 2.0**-_EXP_SHIFT, 2.0**_EXP_SHIFT)


def _expanded_expm1(x: Node) -> Node:
    return where(abs(x) < _EXPM1_SERIES_BELOW, _expm1_near_zero(x), _expanded_exp(x) - 1)


exp: Elementwise = Elementwise(
    "exp",
    np.exp,
    lambda y, x: (y,),
    code=intrinsic("exp"),
    expansion=_expanded_exp,
    interval=lambda x: (0, 1 if x[1] <= 0 else math.inf),
    work=CALL_COST,
)
expm1 = Elementwise("expm1", np.expm1, lambda y, x: (exp(x),), expansion=_expanded_expm1)


def expanded_log_of_normal(x: Node) -> Node:
    """For x that is finite, positive and not subnormal."""
    if x.size == 1:
        return log(x)
    s = (mantissa(x) - 1) / (mantissa(x) + 1)
    return exponent(x) * math.log(2) + s * polynomial(s * s, _atanh_coefficients(0.0295, 7))


def expanded_log(x: Node) -> Node:
    if x.size == 1:
        return log(x)
    subnormal = x < _SMALLEST_NORMAL
    scaled = expanded_log_of_normal(where(subnormal, x * 2.0**_LOG_SHIFT, x))
    usual = scaled - where(subnormal, _LOG_SHIFT * math.log(2), 0)
    return where(x > 0, where(x < np.inf, usual, x), where(equal(x, 0), -np.inf, np.nan))


def _simplify_log(x: Node) -> Node | None:
    if x.op == "mul" and any(arg.op == "exp" for arg in x.args):
        power, factor = sorted(x.args, key=lambda arg: arg.op != "exp")
        # A product inside is left as it is, so that a long chain of them does not recurse.
        return power.args[0] + (make("log", [factor], factor.size) if factor.op == "mul" else log(factor))
    if x.op == "inv_logit":
        return -softplus(-x.args[0])
    return x.args[0] if x.op == "exp" else None


def _expanded_log1p(x: Node) -> Node:
    rounded = 1 + x
    return expanded_log(rounded) + where(abs(x) < NEAR_ONE, x - (rounded - 1), 0)


log: Elementwise = Elementwise(
    "log",
    np.log,
    lambda y, x: (1 / x,),
    code=intrinsic("log"),
    expansion=expanded_log,
    simplify=_simplify_log,
    work=CALL_COST,
    absorbs=False,
)
log1p = Elementwise(
    "log1p",
    np.log1p,
    lambda y, x: (1 / (1 + x),),
    expansion=_expanded_log1p,
    absorbs=False,
    simplify=lambda x: (
        -softplus(x.args[0].args[0]) if x.op == "neg" and x.args[0].op == "inv_logit" else None
    ),
)


def _expanded_softplus(x: Node) -> Node:
    small = expanded_exp_of_negative(-abs(x))
    s = small / (2 + small)
    return where(x > 0, x, 0) + s * polynomial(s * s, _atanh_coefficients(1 / 9, 9))


def _expanded_inv_logit(x: Node) -> Node:
    small = expanded_exp_of_negative(-abs(x))
    return where(x > 0, 1, small) * (1 / (1 + small))


def _expanded_tanh(x: Node) -> Node:
    less_one = _expanded_expm1(-2 * abs(x))
    return where(x < 0, less_one, -less_one) / (2 + less_one)


softplus: Elementwise = Elementwise(
    "softplus",
    lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))),
    lambda y, x: (inv_logit(x),),
    expansion=_expanded_softplus,
    stays_finite=True,
    interval=(0, math.inf),
)
inv_logit: Elementwise = Elementwise(
    "inv_logit",
    scipy_special("expit"),
    lambda y, x: (y * inv_logit(-x),),
    expansion=_expanded_inv_logit,
    stays_finite=True,
    interval=(0, 1),
)
tanh = Elementwise(
    "tanh",
    np.tanh,
    lambda y, x: (4 * inv_logit(2 * x) * inv_logit(-(2 * x)),),
    expansion=_expanded_tanh,
    stays_finite=True,
    interval=(-1, 1),
)


def log_add_exp(a: Node, b: Node) -> Node:
    """log(exp(a) + exp(b)), with one exponential and one logarithm."""
    first = a > b
    larger, smaller = where(first, a, b), where(first, b, a)
    return larger + softplus(where(smaller <= -np.inf, -np.inf, smaller - larger))
