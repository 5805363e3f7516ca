"""Special functions as plain arithmetic, since LLVM has no portable vector maths library.

They are expanded after differentiation. Nodes are interned, so a function and its derivative then share
whatever they have in common. Each is good to about 1e-14, and right at infinities, NaN and subnormals.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from mixwell.compiler import ops
from mixwell.compiler.graph import Node, Operand, apply, constant, walk
from mixwell.compiler.ops import where
from mixwell.numerics.arrays import Floats

# log 2 in two parts; the first has enough zero bits that its product with any exponent is exact.
_LOG_2_HIGH = math.floor(math.log(2) * 2**32) / 2**32
_LOG_2_LOW = 1.9082149292705877e-10
_TAIL_CENTRE = 5.0
_STIRLING_FROM = 8
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)


def expand(nodes: Sequence[Node]) -> list[Node]:
    """The same values from operations that the emitter knows. What does not vary is left to NumPy."""
    new: dict[Node, Node] = {}
    for node in walk(nodes, lambda node: node.args if node.varies else ()):
        if not node.varies:
            new[node] = node
            continue
        args = [new[arg] for arg in node.args]
        new[node] = _EXPANSIONS[node.op](*args) if node.op in _EXPANSIONS else ops.with_args(node, args)
    return [new[node] for node in nodes]


def _polynomial(x: Node, coefficients: Sequence[float]) -> Node:
    """Lowest power first. Even and odd powers go in two chains, which the CPU runs side by side."""

    def horner(chain: Sequence[float]) -> Node:
        result = constant(chain[-1])
        for coefficient in reversed(chain[:-1]):
            result = result * (x * x) + coefficient
        return result

    return horner(coefficients[0::2]) + x * horner(coefficients[1::2])


def _economised(series: Sequence[float], low: float, high: float, terms: int) -> list[float]:
    """Fewer terms that are as good as a long power series between `low` and `high`."""
    shorter = Polynomial(series).convert(kind=Chebyshev, domain=(low, high)).truncate(terms)
    return [float(c) for c in shorter.convert(kind=Polynomial).coef]


_EXPM1 = _economised([1 / math.factorial(power) for power in range(2, 20)], -0.347, 0.347, 9)
# log((1 + s) / (1 - s)) / s, by powers of s², for the s that a logarithm and a softplus need.
_TWICE_ATANH = [2 / (2 * k + 1) for k in range(24)]
_LOG = _economised(_TWICE_ATANH, 0, 0.0295, 7)
_SOFTPLUS = _economised(_TWICE_ATANH, 0, 1 / 9, 9)


def _expm1_near_zero(r: Node) -> Node:
    """For |r| up to half of log 2."""
    return r + r * r * _polynomial(r, _EXPM1)


def _exp_times(x: Node, shift: Operand) -> Node:
    """exp(x) × 2^shift, where the shift keeps the power of two from being subnormal or infinite."""
    k = ops.round_to_even(x * math.log2(math.e))
    return (1 + _expm1_near_zero(x - k * _LOG_2_HIGH - k * _LOG_2_LOW)) * apply("power_of_two", k + shift)


def _exp_of_negative(x: Node) -> Node:
    return ops.exp(x) if x.size == 1 else _exp_times(where(x < -746, -746, x), 60) * 2.0**-60


def _exp(x: Node) -> Node:
    if x.size == 1:
        return ops.exp(x)
    bounded = where(x < -746, -746, where(x > 710, 710, x))
    return _exp_times(bounded, where(x < 0, 60, -60)) * where(x < 0, 2.0**-60, 2.0**60)


def _expm1(x: Node) -> Node:
    return where(abs(x) < 0.34, _expm1_near_zero(x), _exp(x) - 1)


def _log_of_normal(x: Node) -> Node:
    """For x that is finite, positive and not subnormal."""
    if x.size == 1:
        return ops.log(x)
    mantissa = apply("mantissa", x)  # Between √½ and √2.
    s = (mantissa - 1) / (mantissa + 1)
    return apply("exponent", x) * math.log(2) + s * _polynomial(s * s, _LOG)


def _log(x: Node) -> Node:
    if x.size == 1:
        return ops.log(x)
    subnormal = x < 2.0**-1022
    usual = _log_of_normal(where(subnormal, x * 2.0**54, x)) - where(subnormal, 54 * math.log(2), 0)
    return where(x > 0, where(x < np.inf, usual, x), where(ops.equal(x, 0), -np.inf, np.nan))


def _log1p(x: Node) -> Node:
    rounded = 1 + x
    # What rounding lost matters only near 1, where the slope is 1.
    return _log(rounded) + where(abs(x) < 0.01, x - (rounded - 1), 0)


def _softplus(x: Node) -> Node:
    small = _exp_of_negative(-abs(x))
    s = small / (2 + small)
    return where(x > 0, x, 0) + s * _polynomial(s * s, _SOFTPLUS)


def _inv_logit(x: Node) -> Node:
    small = _exp_of_negative(-abs(x))
    return where(x > 0, 1, small) * (1 / (1 + small))


def _tanh(x: Node) -> Node:
    less_one = _expm1(-2 * abs(x))
    return where(x < 0, less_one, -less_one) / (2 + less_one)


@cache
def _scaled_tail() -> list[float]:
    """Φ(-x) exp(x²/2) / u by powers of 2u - 1, for u = c / (x + c): it is smooth from x = 0 to infinity."""
    from scipy.special import erfcx

    def exact(y: Floats) -> Floats:
        return np.asarray(erfcx(_TAIL_CENTRE * (1 - y) / (1 + y) / math.sqrt(2)) / (1 + y))

    return [float(c) for c in Chebyshev.interpolate(exact, 19).convert(kind=Polynomial).coef]


def _normal_tail(x: Node) -> tuple[Node, Node, Node]:
    """Φ(x), but without its factor exp(-x²/2) where x < 0; the tail Φ(-|x|); and exp(-x²/2)."""
    u = _TAIL_CENTRE / (abs(x) + _TAIL_CENTRE)
    scaled_tail = u * _polynomial(2 * u - 1, _scaled_tail())
    bell = _exp_of_negative(-0.5 * (x * x))
    tail = scaled_tail * bell
    return where(x < 0, scaled_tail, 1 - tail), tail, bell


def _log_ndtr(x: Node) -> Node:
    cdf, tail, _ = _normal_tail(x)
    return _log_of_normal(cdf) + where(x < 0, -0.5 * (x * x), where(tail > 0.01, 0, (1 - cdf) - tail))


def _log_ndtr_slope(x: Node) -> Node:
    cdf, _, bell = _normal_tail(x)
    return where(x < 0, 1, bell) / (math.sqrt(2 * math.pi) * cdf)


def _raised(x: Node) -> tuple[Node, Node, Node]:
    """x raised to where Stirling's series holds; the product of the steps on the way, and its slope."""
    product, slope = x, constant(1)
    for step in range(1, _STIRLING_FROM):
        product, slope = product * (x + step), slope * (x + step) + product
    small = x < _STIRLING_FROM
    return where(small, x + _STIRLING_FROM, x), where(small, product, 1), where(small, slope, 0)


def _lgamma(x: Node) -> Node:
    z, product, _ = _raised(x)
    series = [b / (2 * k * (2 * k - 1)) for k, b in enumerate(_BERNOULLI, start=1)]
    stirling = (z - 0.5) * (_log_of_normal(z) - 1) + (1 / z) * _polynomial(ops.square(1 / z), series)
    return where(x < 0, np.nan, stirling + 0.5 * (math.log(2 * math.pi) - 1) - _log(product))


def _digamma(x: Node) -> Node:
    z, product, slope = _raised(x)
    series = [b / (2 * k) for k, b in enumerate(_BERNOULLI, start=1)]
    small_terms = 0.5 * (1 / z) + ops.square(1 / z) * _polynomial(ops.square(1 / z), series)
    return where(x < 0, np.nan, where(x < np.inf, _log_of_normal(z) - small_terms - slope / product, x))


_EXPANSIONS: dict[str, Callable[..., Node]] = {
    "minimum": lambda a, b: where(a <= b, a, where(b < a, b, np.nan)),
    "maximum": lambda a, b: where(a >= b, a, where(b > a, b, np.nan)),
    "exp": _exp,
    "expm1": _expm1,
    "log": _log,
    "log1p": _log1p,
    "softplus": _softplus,
    "inv_logit": _inv_logit,
    "tanh": _tanh,
    "lgamma": _lgamma,
    "digamma": _digamma,
    "log_ndtr": _log_ndtr,
    "log_ndtr_slope": _log_ndtr_slope,
}
