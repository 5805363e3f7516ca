"""The standard skew normal's log cdf.

The usual Φ(z) - 2 T(z, alpha) cancels in the short tail. For z below 0 it is the rest of Owen's integral,
exp(-z² (1 + t²) / 2) / (1 + t²) / π from t = alpha on, whose terms are all positive: Owen 1956, "Tables for
computing bivariate normal probabilities".
"""

import math
from typing import Any

import numpy as np

from mixwell.compiler import ops
from mixwell.compiler.graph import Node
from mixwell.distributions.special import LOG_2, LOG_ROOT_2_PI, log1m_exp
from mixwell.distributions.tails.loops import log_of_loop

# The trapezoid rule in u, where t - alpha is a multiple of exp(u - exp(-u)).
_STEP = 0.19
_U = np.arange(-3.2, 33, _STEP)
_NODES = np.exp(_U - np.exp(-_U))
_WEIGHTS = _STEP * _NODES * (1 + np.exp(-_U))
_NEGLIGIBLE = 1e-13


def log_skew_normal_cdf(z: Node, alpha: Node) -> Node:
    # Above 0 it is the complement of the mirror image's.
    is_above = z > 0
    depth, skew = ops.where(is_above, z, -z), ops.where(is_above, -alpha, alpha)
    size = ops.where(skew < 0, -skew, skew)
    short = _log_integral(1, 1, depth, size) - 0.5 * ops.square(depth) * (1 + size * size) - math.log(math.pi)
    # The cdfs at alpha and -alpha add up to twice the normal's.
    both = ops.log_ndtr(-depth) + LOG_2
    tail = ops.where(skew < 0, both + log1m_exp(short - both), short)
    return ops.where(is_above, log1m_exp(tail), tail)


def _integral(a: Any, b: Any, depth: Any, alpha: Any) -> Any:
    """Of exp(-depth² (t² - alpha²) / 2) / (1 + t²) from alpha on."""
    scale = 1 / (depth * (depth * alpha + 1) + 1 / (1 + alpha))
    total = 0 * a
    for k in range(len(_NODES)):
        past = scale * _NODES[k]
        fall = np.exp(-(depth**2) * past * (alpha + 0.5 * past))
        term = scale * _WEIGHTS[k] * fall / (1 + (alpha + past) ** 2)
        total = total + term
        if not np.any(term > _NEGLIGIBLE * total.real):
            break
    return total


def _slopes(log_integral: Node, a: Node, b: Node, depth: Node, alpha: Node) -> tuple[Node, Node]:
    square, reach = 1 + alpha * alpha, depth * alpha
    beyond = ops.exp(ops.log_ndtr(-reach) + 0.5 * ops.square(reach) + LOG_ROOT_2_PI - log_integral)
    return depth * square - beyond, depth * reach - ops.exp(-log_integral) / square


_log_integral = log_of_loop(_integral, _slopes)
