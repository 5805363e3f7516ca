"""Posteriors that must not converge, and a large one that must."""

from typing import Any

import numpy as np

_rng = np.random.default_rng(0)
_x = _rng.normal(size=300)
_counts = {"x": _x, "y": _rng.poisson(np.exp(0.5 * _x))}
_measurements = {"x": _x, "y": 1 + _x + _rng.normal(size=300)}
_predictors = _rng.normal(size=(300, 5))

UNTRUSTWORTHY: dict[str, tuple[str, dict[str, Any] | None, str]] = {
    "two modes": ("param x ~ mixture([0.8, 0.2], normal(-10, 1), normal(10, 1))", None, "multiple_modes"),
    "a far mode": (
        "param x; target += log(0.9 * exp(normal_lpdf(x, 0, 1)) + 0.1 * exp(normal_lpdf(x, 40, 1)))",
        None,
        "multiple_modes",
    ),
    "two modes in six dimensions": (
        "param x[6]; target += log_sum_exp([sum(normal_lpdf(x, -4, 1)), sum(normal_lpdf(x, 4, 1)) - 2])",
        None,
        "multiple_modes",
    ),
    "two modes with jumps": (
        "param x; target += where(abs(x - 10) < 1, 0, where(abs(x + 10) < 1, -1, -abs(x) - 40))",
        None,
        "high_r_hat",
    ),
    "a sign that nothing fixes": (
        "param a ~ normal(0.5, 1); y ~ normal(a^2 + x, 1)",
        _measurements,
        "multiple_modes",
    ),
    "a spike in a slab": (
        "param x ~ mixture([0.5, 0.5], normal(0, 0.0001), normal(0, 10))",
        None,
        "multiple_modes",
    ),
    "an indicator that cannot switch": (
        "param z: integer(0, 1); param b[5] ~ normal(0, 50); y ~ normal(z * (X @ b), 1)",
        {"X": _predictors, "y": _predictors.sum(axis=1) * 0.22 + _rng.normal(size=300)},
        "stuck_parameter",
    ),
    "a flat prior on a dispersion": (
        "param phi: positive; y ~ neg_binomial_2(5, phi)",
        {"y": [0, 1, 2, 3, 5, 8, 13, 0, 1, 12, 15, 2]},
        "improper_posterior",
    ),
    "nothing but a flat prior": ("param x", None, "improper_posterior"),
    "a flat prior on a scale": ("param s: positive", None, "improper_posterior"),
    "a tail like 1/x": ("param x; target += -0.5 * log(1 + x^2)", None, "improper_posterior"),
    "an unused parameter": ("param a; param b; y ~ poisson_log(a * x)", _counts, "improper_posterior"),
    "only a sum is known": ("param a; param b; y ~ poisson_log(a + b + x)", _counts, "improper_posterior"),
    "a repeated column": (
        "param b[3]; param s: positive; y ~ normal(columns(1, x, 2 * x) @ b, s)",
        _measurements,
        "improper_posterior",
    ),
    "only a product is known": ("param a; param b; y ~ normal(a * b + x, 1)", _measurements, "high_r_hat"),
    "separation": ("param b; y ~ bernoulli_logit(b * x)", {"x": _x, "y": _x > 0}, "improper_posterior"),
    "one row, flat priors": (
        "param m; param s: positive; y ~ normal(m, s)",
        {"y": [1.0]},
        "improper_posterior",
    ),
}
"""By name: the model, its data, and a warning that it must get."""


def hierarchical_logistic(groups: int, rows_each: int) -> tuple[str, dict[str, Any], dict[str, float]]:
    """A model of `groups` + 3 parameters, simulated data, and the true population values."""
    rng = np.random.default_rng(1)
    g, x = rng.integers(groups, size=groups * rows_each), rng.normal(size=groups * rows_each)
    g[:groups] = np.arange(groups)
    y = rng.logistic(size=len(g)) < rng.normal(-0.5, 0.8, groups)[g] + 0.7 * x
    model = """
    param mu ~ normal(0, 2)
    param tau ~ half_normal(1)
    param slope ~ normal(0, 2)
    param a[g] ~ normal(mu, tau)
    y ~ bernoulli_logit(a[g] + slope * x)
    """
    return model, {"g": g, "x": x, "y": y}, {"mu": -0.5, "tau": 0.8, "slope": 0.7}
