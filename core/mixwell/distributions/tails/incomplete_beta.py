"""The log of the regularised incomplete beta function, and of the beta-binomial's tails.

One tail is x^a (1 - x)^b / B(a, b) over a continued fraction, and the other is its complement. The fraction
keeps its digits for a huge a or b, as near the normal and the Poisson: DiDonato and Morris 1992,
"Algorithm 708: significant digit computation of the incomplete beta function ratios".
"""

from typing import Any

import numpy as np

from mixwell.compiler import ops
from mixwell.compiler.graph import Node, Operand, as_node
from mixwell.distributions.special import log1m_exp, precise_log_beta
from mixwell.distributions.tails.loops import STEP, log_of_loop

# Near the mean the fraction takes at most a few √min(a, b) steps.
_MAX_STEPS = 20_000
_TOLERANCE = 1e-14
# The beta-binomial's tail is summed term by term.
_MAX_TERMS = 1_000_000


def log_beta_tail(a: Operand, b: Operand, logit: Node, *, upper: bool) -> Node:
    """Of beta(a, b) at inv_logit(logit), above that point if `upper`."""
    a, b = as_node(a), as_node(b)
    swap = logit > ops.log((a + 1) / (b + 1))
    factor = _log_fraction(a, b, logit, swap)
    direct = -a * ops.softplus(-logit) - b * ops.softplus(logit) - precise_log_beta(a, b) - factor
    direct = ops.where(abs(logit) >= np.inf, -np.inf, direct)
    complement = log1m_exp(direct)
    return ops.where(swap, direct, complement) if upper else ops.where(swap, complement, direct)


def _fraction(a: Any, b: Any, logit: Any, swap: Any) -> Any:
    """By Wallis's recurrence, which needs no complex division. With `swap`, that of the mirror image."""
    a, b, logit = a * (1 - swap) + b * swap, b * (1 - swap) + a * swap, logit * (1 - 2 * swap)
    x, y = 1 / (1 + np.exp(-logit)), 1 / (1 + np.exp(logit))
    gap, inverse = a * y - b * x + 1, 1 / (a + 1)
    top, bottom = gap * (a * inverse), 0 * a + 1
    last_top, last_bottom, change = bottom, 0 * a, bottom
    for m in range(1, _MAX_STEPS):
        # Whole numbers are added up first, so that a tiny `a` keeps its digits.
        shared = m * (b - m) * x * inverse
        numerator = shared * ((a + (m - 1)) * inverse) * (a + b + (m - 1)) * x
        size = 1 / (a.real + (2 * m + 1))
        inverse = (a + (2 * m + 1)).conjugate() * size * size
        denominator = m + shared + (a + m) * inverse * (gap + m * (1 + y))
        new_top, new_bottom = (
            denominator * top + numerator * last_top,
            denominator * bottom + numerator * last_bottom,
        )
        scale = 1 / new_bottom.real
        top, bottom, last_top, last_bottom = new_top * scale, new_bottom * scale, top * scale, bottom * scale
        # The step from the last value to this one, times both of their bottoms.
        change = change * numerator * (scale * scale)
        error = np.abs(change.real) + np.abs(change.imag) / STEP
        is_moving = error > _TOLERANCE * np.abs(top.real * last_bottom.real)
        if not np.any(is_moving):
            break
    return top / bottom + 0 * x / (1.0 - is_moving)  # NaN where it has not settled.


def _slope_by_logit(log_fraction: Node, a: Node, b: Node, logit: Node, swap: Node) -> tuple[Node, None]:
    balance = a * ops.inv_logit(-logit) - b * ops.inv_logit(logit)
    return balance - (1 - 2 * swap) * ops.exp(log_fraction), None


def _terms_below(a: Any, b: Any, trials: Any, count: Any) -> Any:
    """The beta-binomial's probability of at most `count`, over that of `count` itself."""
    total = 0 * a + 1
    for back in range(int(np.max(count * (count <= _MAX_TERMS))), 0, -1):
        k = np.maximum(count - back + 1, 0)
        ratio = k * (trials - k + b) / ((trials - k + 1) * (np.maximum(k - 1, 0) + a))
        total = 1 + total * ratio
    return total + 0.0 * count / (1.0 * (count <= _MAX_TERMS))  # NaN where there are too many.


_log_fraction = log_of_loop(_fraction, _slope_by_logit)
log_terms_below = log_of_loop(_terms_below)
