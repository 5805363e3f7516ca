"""Distributions on the whole real line."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from mixwell.compiler import ops
from mixwell.compiler.graph import Node, Operand
from mixwell.distributions.base import POSITIVE, REAL, Distribution
from mixwell.distributions.special import (
    LOG_2,
    LOG_ROOT_2_PI,
    log_of,
    log_rising_excess,
    standardise,
)
from mixwell.numerics.arrays import Floats


def normal(x: Node, location: Operand, scale: Node) -> Node:
    # The compiler finds this form of the square, and replaces its rows by sufficient statistics.
    return -0.5 * ops.square(standardise(x, location, scale)) + (-log_of(scale) - LOG_ROOT_2_PI)


def cauchy(x: Node, location: Operand, scale: Node) -> Node:
    return -ops.log1p(ops.square(standardise(x, location, scale))) + (-log_of(scale) - math.log(math.pi))


def _student_t(x: Node, nu: Node, location: Node, scale: Node) -> Node:
    kernel = ops.log1p(ops.square(standardise(x, location, scale)) * (1 / nu)) * (-0.5 * (nu + 1))
    return kernel + (log_rising_excess(0.5 * nu, 0.5) - LOG_ROOT_2_PI - log_of(scale))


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
    has_mean: bool = True,
) -> Distribution:
    return Distribution(
        name,
        {"location": REAL, "scale": POSITIVE},
        REAL,
        log_density,
        draw=lambda rng, shape, location, scale: location + scale * standard_draw(rng, size=shape),
        mean=lambda location, scale: np.where(has_mean, location, np.nan),
        log_cdf=lambda x, location, scale: standard_log_cdf(standardise(x, location, scale)),
        log_ccdf=lambda x, location, scale: standard_log_cdf(-standardise(x, location, scale)),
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
    ),
    Distribution(
        "student_t",
        {"nu": POSITIVE, "location": REAL, "scale": POSITIVE},
        REAL,
        _student_t,
        draw=lambda rng, shape, nu, location, scale: location + scale * rng.standard_t(nu, shape),
        mean=lambda nu, location, scale: np.where(nu > 1, location, np.nan),
        in_scipy=lambda stats, nu, location, scale: stats.t(nu, location, scale),
        location_scale=True,
        summary="Heavy tails, with nu degrees of freedom. Tends to the normal as nu grows.",
    ),
    _symmetric(
        "cauchy",
        cauchy,
        _cauchy_log_cdf,
        np.random.Generator.standard_cauchy,
        "Tails so heavy that there is no mean.",
        has_mean=False,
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
        in_scipy=lambda stats, location, scale, alpha: stats.skewnorm(alpha, location, scale),
        summary="A longer right tail for positive alpha. The location is not the mean.",
    ),
    _symmetric(
        "logistic",
        _logistic,
        lambda z: -ops.softplus(-z),
        np.random.Generator.logistic,
        "The standard deviation is scale × π / √3.",
    ),
    _symmetric(
        "double_exponential",
        _double_exponential,
        _double_exponential_log_cdf,
        np.random.Generator.laplace,
        "Laplace's distribution. The standard deviation is scale × √2.",
    ),
)
