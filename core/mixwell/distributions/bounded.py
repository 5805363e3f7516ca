"""Distributions on an interval."""

import numpy as np

from mixwell.compiler import ops
from mixwell.distributions.base import POSITIVE, REAL, Distribution, Domain
from mixwell.distributions.special import log_beta, log_complement, log_of

DEFINITIONS = (
    Distribution(
        "beta",
        {"a": POSITIVE, "b": POSITIVE},
        Domain("strictly between 0 and 1", lower=0, upper=1, open_lower=True, open_upper=True),
        lambda x, a, b: (a - 1) * log_of(x) + (b - 1) * log_complement(x) - log_beta(a, b),
        draw=lambda rng, shape, a, b: rng.beta(a, b, shape),
        mean=lambda a, b: a / (a + b),
        in_scipy=lambda stats, a, b: stats.beta(a, b),
        summary="The mean is a / (a + b).",
    ),
    Distribution(
        "uniform",
        {"lower": REAL, "upper": Domain("finite and above lower", lower=lambda a, b: a, open_lower=True)},
        Domain("from lower to upper", lower=lambda a, b: a, upper=lambda a, b: b),
        lambda x, a, b: -ops.log(b - a),
        draw=lambda rng, shape, a, b: a + np.where(a < b, b - a, np.nan) * rng.random(shape),
        mean=lambda a, b: (a + b) / 2,
        log_cdf=lambda x, a, b: ops.log((x - a) / (b - a)),
        log_ccdf=lambda x, a, b: ops.log((b - x) / (b - a)),
        summary="Flat between its bounds.",
    ),
)
