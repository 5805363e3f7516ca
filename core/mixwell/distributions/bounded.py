"""Distributions on an interval."""

from functools import partial

import numpy as np

from mixwell.compiler import ops
from mixwell.compiler.graph import Node
from mixwell.distributions.base import POSITIVE, REAL, Distribution, Domain
from mixwell.distributions.special import log_beta, log_complement, log_of, logit_of
from mixwell.distributions.tails.incomplete_beta import log_beta_tail


def _beta_tail(x: Node, a: Node, b: Node, *, upper: bool) -> Node:
    return log_beta_tail(a, b, logit_of(x), upper=upper)


DEFINITIONS = (
    Distribution(
        "beta",
        {"a": POSITIVE, "b": POSITIVE},
        Domain("strictly between 0 and 1", lower=0, upper=1, open_lower=True, open_upper=True),
        lambda x, a, b: (a - 1) * log_of(x) + (b - 1) * log_complement(x) - log_beta(a, b),
        draw=lambda rng, shape, a, b: rng.beta(a, b, shape),
        mean=lambda a, b: a / (a + b),
        log_cdf=partial(_beta_tail, upper=False),
        log_ccdf=partial(_beta_tail, upper=True),
        excess=lambda x, density, _, a, b: density * x * (1 - x) / (a + b),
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
        excess=lambda x, density, _, a, b: density * (x - a) * (b - x) / 2,
        summary="Flat between its bounds.",
    ),
)
