"""Distributions of scales and lifetimes."""

import math
from functools import partial
from typing import Any

import numpy as np

from mixwell.compiler import ops
from mixwell.compiler.graph import Node
from mixwell.distributions.base import NON_NEGATIVE, POSITIVE, REAL, Distribution
from mixwell.distributions.real import cauchy, normal
from mixwell.distributions.special import (
    LOG_2,
    LOG_ROOT_2_PI,
    log1m_exp,
    log_inv_cloglog,
    log_of,
    standardise,
)
from mixwell.distributions.tails.incomplete_gamma import log_gamma_tail
from mixwell.numerics.arrays import Floats

# Below this many scales, the half-normal's cdf comes from its Taylor series.
_HALF_NORMAL_SERIES_BELOW = 1e-3


def _half_normal_log_ccdf(x: Node, scale: Node) -> Node:
    return ops.log_ndtr(-standardise(x, 0, scale)) + LOG_2


def _half_normal_log_cdf(x: Node, scale: Node) -> Node:
    z = standardise(x, 0, scale)
    series = ops.log(z) + (LOG_2 - LOG_ROOT_2_PI) - ops.square(z) * (1 / 6)
    return ops.where(z < _HALF_NORMAL_SERIES_BELOW, series, log1m_exp(_half_normal_log_ccdf(x, scale)))


def _gamma(x: Node, shape: Node, rate: Node) -> Node:
    return (shape - 1) * log_of(x) - rate * x + (shape * log_of(rate) - ops.lgamma(shape))


def _gamma_tail(x: Node, shape: Node, rate: Node, *, upper: bool) -> Node:
    return log_gamma_tail(shape, rate * x, log_of(rate) + log_of(x), upper=upper)


def _inv_gamma(x: Node, shape: Node, scale: Node) -> Node:
    return -(shape + 1) * log_of(x) - scale * (1 / x) + (shape * log_of(scale) - ops.lgamma(shape))


def _inv_gamma_tail(x: Node, shape: Node, scale: Node, *, upper: bool) -> Node:
    return log_gamma_tail(shape, scale * (1 / x), log_of(scale) - log_of(x), upper=not upper)


def _log_cumulative_hazard(x: Node, shape: Node, scale: Node) -> Node:
    return shape * (log_of(x) - log_of(scale))


def _weibull(x: Node, shape: Node, scale: Node) -> Node:
    log_hazard = _log_cumulative_hazard(x, shape, scale)
    return log_hazard - ops.exp(log_hazard) + log_of(shape) - log_of(x)


def _weibull_mean(shape: Floats, scale: Floats) -> Any:
    from scipy.special import gamma

    return scale * gamma(1 + 1 / shape)


def _weibull_excess(x: Floats, _: Floats, above: Floats, shape: Floats, scale: Floats) -> Any:
    from scipy.special import gammaincc

    return _weibull_mean(shape, scale) * (gammaincc(1 + 1 / shape, (x / scale) ** shape) - above)


def _lognormal_excess(x: Floats, _: Floats, above: Floats, location: Floats, scale: Floats) -> Any:
    from scipy.special import ndtr

    z = (np.log(x) - location) / scale
    return np.exp(location + 0.5 * scale**2) * np.where(
        z > 0, ndtr(scale - z) - above, ndtr(z) - ndtr(z - scale)
    )


DEFINITIONS = (
    Distribution(
        "half_normal",
        {"scale": POSITIVE},
        NON_NEGATIVE,
        lambda x, scale: normal(x, 0, scale) + LOG_2,
        draw=lambda rng, size, scale: scale * np.abs(rng.standard_normal(size)),
        mean=lambda scale: scale * math.sqrt(2 / math.pi),
        log_cdf=_half_normal_log_cdf,
        log_ccdf=_half_normal_log_ccdf,
        excess=lambda x, density, above, scale: scale * (scale * density - math.sqrt(2 / math.pi) * above),
        summary="The absolute value of normal(0, scale).",
    ),
    Distribution(
        "half_cauchy",
        {"scale": POSITIVE},
        NON_NEGATIVE,
        lambda x, scale: cauchy(x, 0, scale) + LOG_2,
        draw=lambda rng, size, scale: scale * np.abs(rng.standard_cauchy(size)),
        mean=lambda scale: scale * np.nan,
        log_cdf=lambda x, scale: ops.log(ops.atan(x / scale) * (2 / math.pi)),
        log_ccdf=lambda x, scale: ops.log(ops.atan(scale / x) * (2 / math.pi)),
        summary="The absolute value of cauchy(0, scale).",
    ),
    Distribution(
        "lognormal",
        {"location": REAL, "scale": POSITIVE},
        POSITIVE,
        lambda x, location, scale: normal(log_of(x), location, scale) - log_of(x),
        draw=lambda rng, size, location, scale: np.exp(location + scale * rng.standard_normal(size)),
        mean=lambda location, scale: np.exp(location + 0.5 * scale**2),
        log_cdf=lambda x, location, scale: ops.log_ndtr(standardise(log_of(x), location, scale)),
        log_ccdf=lambda x, location, scale: ops.log_ndtr(-standardise(log_of(x), location, scale)),
        excess=_lognormal_excess,
        summary="The value's log is normal(location, scale).",
    ),
    Distribution(
        "exponential",
        {"rate": POSITIVE},
        NON_NEGATIVE,
        lambda x, rate: log_of(rate) - rate * x,
        draw=lambda rng, size, rate: rng.standard_exponential(size) / rate,
        mean=lambda rate: 1 / rate,
        log_cdf=lambda x, rate: log1m_exp(-(rate * x)),
        log_ccdf=lambda x, rate: -(rate * x),
        excess=lambda x, density, _, rate: density * x / rate,
        summary="The mean is 1 / rate.",
    ),
    Distribution(
        "gamma",
        {"shape": POSITIVE, "rate": POSITIVE},
        POSITIVE,
        _gamma,
        draw=lambda rng, size, shape, rate: rng.standard_gamma(shape, size) / rate,
        mean=lambda shape, rate: shape / rate,
        log_cdf=partial(_gamma_tail, upper=False),
        log_ccdf=partial(_gamma_tail, upper=True),
        excess=lambda x, density, _, shape, rate: density * x / rate,
        summary="The mean is shape / rate.",
    ),
    Distribution(
        "inv_gamma",
        {"shape": POSITIVE, "scale": POSITIVE},
        POSITIVE,
        _inv_gamma,
        draw=lambda rng, size, shape, scale: scale / rng.standard_gamma(shape, size),
        mean=lambda shape, scale: scale / np.where(shape > 1, shape - 1, np.nan),
        log_cdf=partial(_inv_gamma_tail, upper=False),
        log_ccdf=partial(_inv_gamma_tail, upper=True),
        excess=lambda x, density, _, shape, scale: density * x**2 / (shape - 1),
        summary="The value's reciprocal is gamma(shape, scale).",
    ),
    Distribution(
        "weibull",
        {"shape": POSITIVE, "scale": POSITIVE},
        POSITIVE,
        _weibull,
        draw=lambda rng, size, shape, scale: scale * rng.weibull(shape, size),
        mean=_weibull_mean,
        log_cdf=lambda x, shape, scale: log_inv_cloglog(_log_cumulative_hazard(x, shape, scale)),
        log_ccdf=lambda x, shape, scale: -ops.exp(_log_cumulative_hazard(x, shape, scale)),
        excess=_weibull_excess,
        summary="The chance of outlasting t is exp(−(t / scale)^shape).",
    ),
)
