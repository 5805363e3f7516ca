"""Distributions on the whole real line."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from mixwell.compiler import ops
from mixwell.compiler.graph import Node, Operand
from mixwell.distributions.base import POSITIVE, REAL, Distribution, Domain
from mixwell.distributions.special import (
    LOG_2,
    LOG_ROOT_2_PI,
    log1m_exp,
    log_of,
    log_rising_excess,
    standardise,
)
from mixwell.distributions.tails.incomplete_beta import log_beta_tail
from mixwell.distributions.tails.skew_normal import log_skew_normal_cdf
from mixwell.numerics.arrays import Floats

# This near its centre, the cdf of Student's t is a straight line.
_STRAIGHT_BELOW = 1e-6


def normal(x: Node, location: Operand, scale: Node) -> Node:
    # The compiler finds this form of the square, and replaces its rows by sufficient statistics.
    return -0.5 * ops.square(standardise(x, location, scale)) + (-log_of(scale) - LOG_ROOT_2_PI)


def cauchy(x: Node, location: Operand, scale: Node) -> Node:
    return -ops.log1p(ops.square(standardise(x, location, scale))) + (-log_of(scale) - math.log(math.pi))


def _student_t(x: Node, nu: Node, location: Node, scale: Node) -> Node:
    kernel = ops.log1p(ops.square(standardise(x, location, scale)) * (1 / nu)) * (-0.5 * (nu + 1))
    return kernel + (log_rising_excess(0.5 * nu, 0.5) - LOG_ROOT_2_PI - log_of(scale))


def _student_t_log_cdf(nu: Node, z: Node) -> Node:
    far = log_beta_tail(0.5 * nu, 0.5, ops.log(nu) - 2 * ops.log(abs(z)), upper=False) - LOG_2
    near = ops.log(0.5 + z * ops.exp(log_rising_excess(0.5 * nu, 0.5) - LOG_ROOT_2_PI))
    return ops.where(abs(z) < _STRAIGHT_BELOW, near, ops.where(z < 0, far, log1m_exp(far)))


def _asym_laplace(x: Node, location: Node, scale: Node, quantile: Node) -> Node:
    z = standardise(x, location, scale)
    return z * ops.where(z < 0, 1 - quantile, -quantile) + (
        ops.log(quantile * (1 - quantile)) - log_of(scale)
    )


def _asym_laplace_log_cdf(z: Node, below: Node, above: Node) -> Node:
    """`below` and `above` are the probabilities on either side of 0."""
    return ops.where(z < 0, ops.log(below) + above * z, log1m_exp(ops.log(above) - below * z))


def _asym_laplace_excess(
    x: Floats, density: Floats, _: Floats, location: Floats, scale: Floats, q: Floats
) -> Any:
    z = (x - location) / scale
    return density * scale**2 * (np.abs(z) / np.where(z < 0, 1 - q, q) + 1 / (q * (1 - q)))


def _logistic_excess(z: Floats, density: Floats) -> Any:
    return np.log1p(np.exp(-np.abs(z))) + np.abs(z) / (1 + np.exp(np.abs(z)))


def _skew_normal_excess(
    x: Floats, density: Floats, above: Floats, location: Floats, scale: Floats, alpha: Floats
) -> Any:
    from scipy.special import ndtr

    root = np.hypot(1, alpha)
    mean = math.sqrt(2 / math.pi) * alpha / root
    return scale * (scale * density + mean * (ndtr(root * (location - x) / scale) - above))


def _logistic(x: Node, location: Node, scale: Node) -> Node:
    falling = -abs(standardise(x, location, scale))
    return falling - 2 * ops.softplus(falling) - log_of(scale)


def _double_exponential(x: Node, location: Node, scale: Node) -> Node:
    return -abs(standardise(x, location, scale)) + (-log_of(scale) - LOG_2)


def _skew_normal(x: Node, location: Node, scale: Node, alpha: Node) -> Node:
    return normal(x, location, scale) + ops.log_ndtr(alpha * standardise(x, location, scale)) + LOG_2


def _draw_skew_normal(
    rng: np.random.Generator, shape: tuple[int, ...], location: Floats, scale: Floats, alpha: Floats
) -> Any:
    folded, plain = np.abs(rng.standard_normal(shape)), rng.standard_normal(shape)
    return location + scale * (alpha * folded + plain) / np.hypot(1, alpha)


def _cauchy_log_cdf(z: Node) -> Node:
    far = z < -1
    angle = ops.atan(ops.where(far, -1 / z, z)) * (1 / math.pi)
    return ops.log(ops.where(far, angle, 0.5 + angle))


def _double_exponential_log_cdf(z: Node) -> Node:
    return ops.where(z < 0, z - LOG_2, ops.log1p(-0.5 * ops.exp(-z)))


def _symmetric(
    name: str,
    log_density: Callable[..., Node],
    standard_log_cdf: Callable[[Node], Node],
    standard_draw: Callable[..., Floats],
    summary: str,
    standard_excess: Callable[[Floats, Floats], Floats] | None,
) -> Distribution:
    """`standard_excess` takes a point and the density there. It is None if there is no mean."""
    has_mean = standard_excess is not None

    def excess(x: Floats, density: Floats, _: Floats, location: Floats, scale: Floats) -> Any:
        assert standard_excess
        return scale * standard_excess((x - location) / scale, scale * density)

    return Distribution(
        name,
        {"location": REAL, "scale": POSITIVE},
        REAL,
        log_density,
        draw=lambda rng, shape, location, scale: location + scale * standard_draw(rng, size=shape),
        mean=lambda location, scale: np.where(has_mean, location, np.nan),
        log_cdf=lambda x, location, scale: standard_log_cdf(standardise(x, location, scale)),
        log_ccdf=lambda x, location, scale: standard_log_cdf(-standardise(x, location, scale)),
        excess=excess if has_mean else None,
        location_scale=True,
        # Of these, only the Cauchy has no mean, and only it is not log-concave.
        log_concave_in=("x", "location") if has_mean else (),
        summary=summary,
    )


DEFINITIONS = (
    _symmetric(
        "normal",
        normal,
        ops.log_ndtr,
        np.random.Generator.standard_normal,
        "The scale is the standard deviation.",
        lambda z, density: density,
    ),
    Distribution(
        "student_t",
        {"nu": POSITIVE, "location": REAL, "scale": POSITIVE},
        REAL,
        _student_t,
        draw=lambda rng, shape, nu, location, scale: location + scale * rng.standard_t(nu, shape),
        mean=lambda nu, location, scale: np.where(nu > 1, location, np.nan),
        log_cdf=lambda x, nu, location, scale: _student_t_log_cdf(nu, standardise(x, location, scale)),
        log_ccdf=lambda x, nu, location, scale: _student_t_log_cdf(nu, -standardise(x, location, scale)),
        excess=lambda x, density, _, nu, location, scale: (
            density * (nu * scale**2 + (x - location) ** 2) / (nu - 1)
        ),
        location_scale=True,
        summary="Heavy tails, with nu degrees of freedom. Tends to the normal as nu grows.",
    ),
    _symmetric(
        "cauchy",
        cauchy,
        _cauchy_log_cdf,
        np.random.Generator.standard_cauchy,
        "Tails so heavy that there is no mean.",
        None,
    ),
    Distribution(
        "skew_normal",
        {"location": REAL, "scale": POSITIVE, "alpha": REAL},
        REAL,
        _skew_normal,
        draw=_draw_skew_normal,
        mean=lambda location, scale, alpha: (
            location + scale * math.sqrt(2 / math.pi) * alpha / np.hypot(1, alpha)
        ),
        log_cdf=lambda x, location, scale, alpha: log_skew_normal_cdf(standardise(x, location, scale), alpha),
        log_ccdf=lambda x, location, scale, alpha: log_skew_normal_cdf(
            -standardise(x, location, scale), -alpha
        ),
        excess=_skew_normal_excess,
        summary="A longer right tail for positive alpha. The location is not the mean.",
    ),
    _symmetric(
        "logistic",
        _logistic,
        lambda z: -ops.softplus(-z),
        np.random.Generator.logistic,
        "The standard deviation is scale × π / √3.",
        _logistic_excess,
    ),
    _symmetric(
        "double_exponential",
        _double_exponential,
        _double_exponential_log_cdf,
        np.random.Generator.laplace,
        "Laplace's distribution. The standard deviation is scale × √2.",
        lambda z, density: density * (1 + np.abs(z)),
    ),
    Distribution(
        "asym_laplace",
        {
            "location": REAL,
            "scale": POSITIVE,
            "quantile": Domain(
                "strictly between 0 and 1", lower=0, upper=1, open_lower=True, open_upper=True
            ),
        },
        REAL,
        _asym_laplace,
        draw=lambda rng, shape, location, scale, q: (
            location
            + scale * (rng.standard_exponential(shape) / q - rng.standard_exponential(shape) / (1 - q))
        ),
        mean=lambda location, scale, q: location + scale * (1 - 2 * q) / (q * (1 - q)),
        log_cdf=lambda x, location, scale, q: _asym_laplace_log_cdf(
            standardise(x, location, scale), q, 1 - q
        ),
        log_ccdf=lambda x, location, scale, q: _asym_laplace_log_cdf(
            -standardise(x, location, scale), 1 - q, q
        ),
        excess=_asym_laplace_excess,
        log_concave_in=("x", "location"),
        summary="The location is that quantile. For quantile regression.",
    ),
)
