"""The normal's log cdf and the gamma functions, with expansions that are good to about 1e-14."""

import math
from functools import cache
from typing import Any

import numpy as np

from mixwell.compiler.graph import Node, constant
from mixwell.compiler.ops.arithmetic import square
from mixwell.compiler.ops.elementwise import Elementwise, scipy_special
from mixwell.compiler.ops.exponentials import (
    NEAR_ONE,
    expanded_exp_of_negative,
    expanded_log,
    expanded_log_of_normal,
)
from mixwell.compiler.ops.logic import where
from mixwell.compiler.ops.polynomials import polynomial

_TAIL_CENTRE = 5.0
_TAIL_DEGREE = 19
_STIRLING_FROM = 8
_BERNOULLI_NUMBERS = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)

_erfcx = scipy_special("erfcx")


@cache
def _scaled_tail() -> list[float]:
    """Φ(-x) exp(x²/2) / u by powers of 2u - 1, for u = c / (x + c): it is smooth from x = 0 to infinity.

    After Shepherd and Laframboise 1981, "Chebyshev approximation of (1 + 2x) exp(x²) erfc x in 0 ≤ x < ∞".
    """
    from numpy.polynomial import Chebyshev, Polynomial

    def exact(y: Any) -> Any:
        return _erfcx(_TAIL_CENTRE * (1 - y) / (1 + y) / math.sqrt(2)) / (1 + y)

    return [float(c) for c in Chebyshev.interpolate(exact, _TAIL_DEGREE).convert(kind=Polynomial).coef]


def _normal_tail(x: Node) -> tuple[Node, Node, Node]:
    """Φ(x), but without its factor exp(-x²/2) where x < 0; the tail Φ(-|x|); and exp(-x²/2)."""
    u = _TAIL_CENTRE / (abs(x) + _TAIL_CENTRE)
    scaled_tail = u * polynomial(2 * u - 1, _scaled_tail())
    bell = expanded_exp_of_negative(-0.5 * (x * x))
    tail = scaled_tail * bell
    return where(x < 0, scaled_tail, 1 - tail), tail, bell


def _expanded_log_ndtr(x: Node) -> Node:
    cdf, tail, _ = _normal_tail(x)
    lost_to_rounding = where(tail > NEAR_ONE, 0, (1 - cdf) - tail)
    return expanded_log_of_normal(cdf) + where(x < 0, -0.5 * (x * x), lost_to_rounding)


def _expanded_log_ndtr_slope(x: Node) -> Node:
    cdf, _, bell = _normal_tail(x)
    return where(x < 0, 1, bell) / (math.sqrt(2 * math.pi) * cdf)


log_ndtr_slope = Elementwise(
    "log_ndtr_slope",
    lambda x: math.sqrt(2 / math.pi) / _erfcx(-x / math.sqrt(2)),
    None,
    expansion=_expanded_log_ndtr_slope,
    stays_finite=True,
)
log_ndtr = Elementwise(
    "log_ndtr",
    scipy_special("log_ndtr"),
    lambda y, x: (log_ndtr_slope(x),),
    expansion=_expanded_log_ndtr,
    stays_finite=True,
    interval=(-math.inf, 0),
)
"""The standard normal's log cdf."""


def _recurrence(x: Node) -> tuple[Node, Node, Node]:
    """x, raised by whole steps to where Stirling's series holds; the steps' product, and its derivative."""
    product, slope = x, constant(1)
    for step in range(1, _STIRLING_FROM):
        product, slope = product * (x + step), slope * (x + step) + product
    small = x < _STIRLING_FROM
    return where(small, x + _STIRLING_FROM, x), where(small, product, 1), where(small, slope, 0)


def _expanded_lgamma(x: Node) -> Node:
    z, product, _ = _recurrence(x)
    series = [b / (2 * k * (2 * k - 1)) for k, b in enumerate(_BERNOULLI_NUMBERS, start=1)]
    stirling = (z - 0.5) * (expanded_log_of_normal(z) - 1) + (1 / z) * polynomial(square(1 / z), series)
    return where(x < 0, np.nan, stirling + 0.5 * (math.log(2 * math.pi) - 1) - expanded_log(product))


def _expanded_digamma(x: Node) -> Node:
    z, product, slope = _recurrence(x)
    series = [b / (2 * k) for k, b in enumerate(_BERNOULLI_NUMBERS, start=1)]
    small_terms = 0.5 * (1 / z) + square(1 / z) * polynomial(square(1 / z), series)
    finite = expanded_log_of_normal(z) - small_terms - slope / product
    return where(x < 0, np.nan, where(x < np.inf, finite, x))


digamma = Elementwise(
    "digamma",
    lambda x: np.where(x < 0, np.nan, scipy_special("digamma")(x)),
    None,
    expansion=_expanded_digamma,
)
lgamma = Elementwise(
    "lgamma",
    lambda x: np.where(x < 0, np.nan, scipy_special("gammaln")(x)),
    lambda y, x: (digamma(x),),
    expansion=_expanded_lgamma,
    absorbs=False,
)
"""NaN below zero."""
