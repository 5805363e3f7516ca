"""The logs of the regularised incomplete gamma functions P and Q, with derivatives by both arguments.

One of the two is x^a exp(-x) / Γ(a) times a factor: a series for P at small x, and a continued fraction for
Q beyond. Only that factor needs a loop. The rest is graph, and the other tail is the complement.
See DLMF 8.7.1 and 8.9.2, and for the derivative by the shape, Moore 1982, "Derivatives of the incomplete
gamma integral".
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from mixwell.compiler import ops
from mixwell.compiler.graph import Node, constant
from mixwell.distributions.special import log1m_exp
from mixwell.numerics.arrays import Floats

# Near x = a both loops take about 8 √a steps, so this serves shapes up to some millions.
_MAX_STEPS = 20_000
_TOLERANCE = 1e-15
# Below this, SciPy's tail is about to underflow.
_LEAST_SCIPY_TAIL = 1e-290


def log_gamma_tail(a: Node, x: Node, log_x: Node, *, upper: bool) -> Node:
    """log Q(a, x) if `upper`, else log P(a, x)."""
    # The series is the cheaper loop, so it goes on for as long as its complement keeps enough digits.
    series = x < a + 1 + 4 * ops.minimum(a, 1)
    direct = a * log_x - x - ops.lgamma(a) + ops.call(_LOG_FACTOR, a, x, series, 0)
    complement = log1m_exp(direct)
    return ops.where(series, complement, direct) if upper else ops.where(series, direct, complement)


def _log_factor(a: float, x: float, series: float, slope: float) -> float:
    """The factor's log or, if `slope`, that log's derivative by a."""
    if not (0 < a < math.inf and 0 <= x < math.inf):
        return math.nan
    if series:
        term = total = harmonic = 1 / a
        total_slope = -term * harmonic
        for n in range(1, _MAX_STEPS):
            inverse = 1 / (a + n)
            term *= x * inverse
            harmonic += inverse
            total += term
            total_slope -= term * harmonic
            if term < 0.1 * _TOLERANCE * total:
                return total_slope / total if slope else math.log(total)
        return math.nan
    # Lentz's method (1976), with c and d as reciprocals. Each rate is the derivative of a log by a.
    b = x + 1 - a
    c, c_rate = 0.0, 0.0
    d = d_rate = fraction = rate = 1 / b
    for n in range(1, _MAX_STEPS):
        numerator = n * (a - n)
        b += 2
        next_c, next_d = 1 / (b + numerator * c), 1 / (b + numerator * d)
        c_rate = next_c * (1 - c * (n + numerator * c_rate))
        d_rate = next_d * (1 - d * (n + numerator * d_rate))
        c, d = next_c, next_d
        fraction *= d / c
        rate += d_rate - c_rate
        if abs(d - c) <= _TOLERANCE * abs(c) and abs(d_rate - c_rate) <= _TOLERANCE * abs(rate):
            return rate if slope else math.log(fraction)
    return math.nan


def _evaluate(*arrays: Floats) -> Floats:
    """From SciPy, which needs no compiling. It has no slope, and its tails underflow."""
    from scipy import special

    a, x, series, slope = columns = np.broadcast_arrays(*arrays)
    tail = np.where(series, special.gammainc(a, x), special.gammaincc(a, x))
    result: Floats = np.log(tail) - (a * np.log(x) - x - special.gammaln(a))
    beyond = (slope != 0) | (tail < _LEAST_SCIPY_TAIL)
    result[beyond] = list(map(_log_factor, *(column[beyond].tolist() for column in columns)))
    return result


@cache
def _compiled() -> Any:
    import numba

    from mixwell.numerics.jit import jit_leaf

    as_c_function = numba.cfunc("float64(float64, float64, float64, float64)")
    loop = jit_leaf(_log_factor)
    if loop is _log_factor:  # The JIT is switched off, but machine code can only call machine code.
        return as_c_function(loop)
    return as_c_function(lambda a, x, series, slope: loop(a, x, series, slope))


def _partials(log_factor: Node, a: Node, x: Node, series: Node, slope: Node) -> Sequence[Node]:
    by_x = (ops.where(series, 1, -1) * ops.exp(-log_factor) - a) / x + 1
    return ops.call(_LOG_FACTOR, a, x, series, 1), by_x, constant(0), constant(0)


_LOG_FACTOR = ops.Routine(_evaluate, lambda: int(_compiled().address), _partials)
