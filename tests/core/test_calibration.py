"""Simulation-based calibration: for data drawn from the prior, the truth has a uniform rank in the draws."""

import numpy as np
import pytest
from scipy import stats

import mixwell

GROUPS = np.repeat(np.arange(5), 4)
MODEL = """
param mu ~ normal(0, 1)
param tau ~ half_normal(1)
param a[g] ~ normal(mu, tau)
y ~ poisson_log(a[g])
"""


@pytest.fixture(scope="module")
def simulations():
    rng, runs = np.random.default_rng(1), []
    for seed in range(120):
        mu, tau = rng.normal(), abs(rng.normal())
        a = rng.normal(mu, tau, 5)
        fit = mixwell.sample(
            MODEL, {"g": GROUPS, "y": rng.poisson(np.exp(a[GROUPS]))}, chains=2, draws=500, seed=seed
        )
        runs.append(([mu, tau, a[0]], fit.draws.array("posterior", slice(3)).reshape(-1, 3)))
    return runs


def least_p_value(simulations):
    """Of the ranks, which show a shift, and of their distances from the middle, which show a wrong width."""
    ranks = np.array([(draws < truth).mean(axis=0) for truth, draws in simulations])
    return stats.kstest(np.hstack([ranks, np.abs(2 * ranks - 1)]), "uniform").pvalue.min()


def test_the_sampler_is_calibrated(simulations):
    assert least_p_value(simulations) > 0.001


def test_a_sampler_that_stays_too_near_the_mean_is_not(simulations):
    narrow = [
        (truth, draws.mean(axis=0) + 0.6 * (draws - draws.mean(axis=0))) for truth, draws in simulations
    ]
    assert least_p_value(narrow) < 0.001
