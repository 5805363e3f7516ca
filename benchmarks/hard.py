"""Posteriors that must not converge, and hard ones that must."""

from typing import Any

import numpy as np

_rng = np.random.default_rng(0)
_x = _rng.normal(size=300)
_counts = {"x": _x, "y": _rng.poisson(np.exp(0.5 * _x))}
_measurements = {"x": _x, "y": 1 + _x + _rng.normal(size=300)}
_predictors = _rng.normal(size=(300, 5))
_responses = _predictors.sum(axis=1) * 0.22 + _rng.normal(size=300)

UNTRUSTWORTHY: dict[str, tuple[str, dict[str, Any] | None, str]] = {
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
    "only a product is known": (
        "param a; param b; y ~ normal(a * b + x, 1)",
        _measurements,
        "improper_posterior",
    ),
    "separation": ("param b; y ~ bernoulli_logit(b * x)", {"x": _x, "y": _x > 0}, "improper_posterior"),
    "one row, flat priors": (
        "param m; param s: positive; y ~ normal(m, s)",
        {"y": [1.0]},
        "improper_posterior",
    ),
}
"""By name: the model, its data, and a warning that it must get."""

_grid = np.linspace(-2, 2, 40_001)
_log_sign = -0.5 * (_grid - 0.5) ** 2 - 150 * (_grid**2 - (_measurements["y"] - _x).mean()) ** 2
_sign = np.exp(_log_sign - _log_sign.max())
_precision, _pull = _predictors.T @ _predictors + np.eye(5) / 50**2, _predictors.T @ _responses
_slopes = np.linalg.solve(_precision, _pull)
_log_odds = (_pull @ _slopes - np.linalg.slogdet(50**2 * _precision)[1]) / 2


def _moments(weights: Any, means: Any, variances: Any) -> dict[str, float]:
    mean = np.average(means, weights=weights)
    variance = np.average(variances + (np.asarray(means) - mean) ** 2, weights=weights)
    return {"mean": mean, "sd": np.sqrt(variance), "mcse": 0}


SEPARATE_MODES: dict[str, tuple[str, dict[str, Any] | None, dict[str, dict[str, float]]]] = {
    "two modes": (
        "param x ~ mixture([0.8, 0.2], normal(-10, 1), normal(10, 1))",
        None,
        {"x": _moments([0.8, 0.2], [-10, 10], 1)},
    ),
    "a far mode": (
        "param x; target += log(0.9 * exp(normal_lpdf(x, 0, 1)) + 0.1 * exp(normal_lpdf(x, 40, 1)))",
        None,
        {"x": _moments([0.9, 0.1], [0, 40], 1)},
    ),
    "two modes in six dimensions": (
        "param x[6]; target += log_sum_exp([sum(normal_lpdf(x, -4, 1)), sum(normal_lpdf(x, 4, 1)) - 2])",
        None,
        {"x[0]": _moments([1, np.exp(-2)], [-4, 4], 1)},
    ),
    "two modes with steps": (
        "param x; target += where(abs(x - 10) < 1, 0, where(abs(x + 10) < 1, -1, -abs(x) - 40))",
        None,
        {"x": _moments([1, np.exp(-1)], [10, -10], 1 / 3)},
    ),
    "a sign that nothing fixes": (
        "param a ~ normal(0.5, 1); y ~ normal(a^2 + x, 1)",
        _measurements,
        {"a": _moments(_sign, _grid, 0)},
    ),
    "a spike in a slab": (
        "param x ~ mixture([0.5, 0.5], normal(0, 0.0001), normal(0, 10))",
        None,
        {"x": _moments([0.5, 0.5], [0, 0], np.array([1e-8, 100]))},
    ),
    "an indicator that cannot switch": (
        "param z: integer(0, 1); param b[5] ~ normal(0, 50); y ~ normal(z * (X @ b), 1)",
        {"X": _predictors, "y": _responses},
        {"b[0]": _moments([1, np.exp(_log_odds)], [0, _slopes[0]], np.array([50**2, 1 / 300]))},
    ),
}
"""By name: the model, its data, and its exact posterior."""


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
