"""Five non-Gaussian models on simulated data. Nothing is tuned on them, so they show what carries over."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import expit

from benchmarks.agreement import Case
from benchmarks.suites import SpeedCase, regression
from mixwell.numerics.arrays import Floats

Simulation = tuple[str, str, dict[str, Any], dict[str, Any]]
"""Model text, its variables, the data, and where the peers' data differs from that."""


def _predictors(rng: np.random.Generator, rows: int, columns: int, correlation: float) -> Floats:
    shared, own = rng.normal(size=(rows, 1)), rng.normal(size=(rows, columns))
    return np.asarray(np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * own)


def _hierarchical(rng: np.random.Generator) -> Simulation:
    model = """
        param mu_a ~ normal(0, 2)
        param mu_b ~ normal(0, 2)
        param tau_a ~ half_normal(1)
        param tau_b ~ half_normal(1)
        param a[group] ~ normal(mu_a, tau_a)
        param b[group] ~ normal(mu_b, tau_b)
        y ~ bernoulli_logit(a[group] + b[group] * x)"""
    groups = 80
    sizes = 2 + rng.negative_binomial(2, 0.08, groups)
    group = rng.permutation(np.repeat(np.arange(groups), sizes))
    x = rng.normal(size=len(group))
    a, b = rng.normal(-0.4, 0.8, groups), rng.normal(0.7, 0.5, groups)
    y = rng.binomial(1, expit(a[group] + b[group] * x))
    data = {"N": len(y), "J": groups, "group": group + 1, "x": x, "y": y}
    return model, "mu_a mu_b tau_a tau_b a b", data, {}


def _count(rng: np.random.Generator) -> Simulation:
    model = """
        param alpha ~ normal(0, 2)
        param beta[K] ~ normal(0, 1)
        param phi ~ gamma(2, 0.1)
        y ~ neg_binomial_2_log(alpha + log_exposure + X @ beta, phi)"""
    x, log_exposure = _predictors(rng, 1500, 8, 0.4), rng.normal(0, 0.5, 1500)
    mean = np.exp(1 + log_exposure + x @ rng.normal(0, 0.25, 8))
    y = rng.negative_binomial(3, 3 / (3 + mean))
    return model, "alpha beta phi", regression(x, y, log_exposure=log_exposure), {}


def _ordinal(rng: np.random.Generator) -> Simulation:
    model = """
        param beta[K] ~ normal(0, 1)
        param cuts[4]: ordered ~ normal(0, 3)
        y ~ ordered_logistic(X @ beta, cuts)"""
    x = _predictors(rng, 1500, 6, 0.3)
    y = np.searchsorted([-2, -0.6, 0.5, 2.3], x @ rng.normal(0, 0.6, 6) + rng.logistic(size=1500))
    return model, "beta cuts", regression(x, y), {"y": y + 1}


def _heavy_tailed(rng: np.random.Generator) -> Simulation:
    model = """
        param alpha ~ normal(0, 5)
        param beta[K] ~ normal(0, 2)
        param sigma ~ half_normal(2)
        param nu ~ gamma(2, 0.1)
        y ~ student_t(nu, alpha + X @ beta, sigma)"""
    x = _predictors(rng, 1000, 10, 0.6)
    y = 2 + x @ rng.normal(size=10) + 1.5 * rng.standard_t(3, 1000)
    return model, "alpha beta sigma nu", regression(x, y), {}


def _wide(rng: np.random.Generator) -> Simulation:
    model = """
        param alpha ~ normal(0, 2)
        param beta[K] ~ normal(0, 0.3)
        y ~ bernoulli_logit(alpha + X @ beta)"""
    x = _predictors(rng, 1500, 200, 0.02)
    y = rng.binomial(1, expit(-0.3 + x @ rng.normal(0, 0.12, 200)))
    return model, "alpha beta", regression(x, y), {}


HELD_OUT_CASES: dict[str, Callable[[np.random.Generator], Simulation]] = {
    "hierarchical": _hierarchical,
    "count": _count,
    "ordinal": _ordinal,
    "heavy_tailed": _heavy_tailed,
    "wide": _wide,
}


def held_out_case(name: str) -> SpeedCase:
    model, variables, data, differences = HELD_OUT_CASES[name](np.random.default_rng(0))
    return SpeedCase(Case(name, model, data, reference={}), variables.split(), data | differences)
