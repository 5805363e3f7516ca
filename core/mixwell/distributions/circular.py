"""Distributions of angles, in radians."""

import math

import numpy as np

from mixwell.compiler import ops
from mixwell.compiler.graph import Node
from mixwell.compiler.ops.polynomials import polynomial
from mixwell.distributions.base import NON_NEGATIVE, REAL, Distribution, Domain
from mixwell.numerics.angles import TURN, wrapped

# Data may run from -π or from 0, and be rounded. Anything much larger is in degrees.
_LARGEST_ANGLE = TURN + 0.02
ANGLE = Domain("an angle in radians, from −2π to 2π", -_LARGEST_ANGLE, _LARGEST_ANGLE, circular=True)

# Bessel's I₀ by its power series below this, and by its asymptotic one above (DLMF 10.25.2 and 10.40.1).
_ASYMPTOTIC_FROM = 20
_POWER_SERIES = [math.factorial(k) ** -2.0 for k in range(1, 38)]
_ASYMPTOTIC_SERIES = [math.comb(2 * k, k) ** 2 * math.factorial(k) / 32**k for k in range(1, 21)]


def _log_scaled_i0(x: Node) -> Node:
    """log I₀(x) − x."""
    small, large = ops.minimum(x, _ASYMPTOTIC_FROM), ops.maximum(x, _ASYMPTOTIC_FROM)
    quarter, inverse = small * small / 4, 1 / large
    below = ops.log1p(quarter * polynomial(quarter, _POWER_SERIES)) - small
    above = ops.log1p(inverse * polynomial(inverse, _ASYMPTOTIC_SERIES)) - 0.5 * ops.log(TURN * large)
    return ops.where(x < _ASYMPTOTIC_FROM, below, above)


def _von_mises(x: Node, mu: Node, kappa: Node) -> Node:
    """cos d − 1 is written as −2 sin²(d / 2), which keeps its digits under a large kappa."""
    return -2 * kappa * ops.square(ops.sin((x - mu) / 2)) - _log_scaled_i0(kappa) - math.log(TURN)


DEFINITIONS = (
    Distribution(
        "von_mises",
        {"mu": REAL, "kappa": NON_NEGATIVE},
        ANGLE,
        _von_mises,
        draw=lambda rng, shape, mu, kappa: wrapped(mu + rng.vonmises(0, np.abs(kappa), shape)),
        mean=lambda mu, kappa: wrapped(mu),
        summary="The mean direction and the concentration. See [angles](language.md#angles).",
    ),
)
