import json
from pathlib import Path

import numpy as np
import pytest

import mixwell
from benchmarks.agreement import disagreements, load_case
from benchmarks.bagging import REGRESSION, widening_noise

SKEW_LINEAR = Path(__file__).parents[2] / "examples/skew_linear"


def bagged(fit):
    return {row.name: row for row in fit.result.bagging.summary}


def test_it_agrees_with_the_reference_and_repairs_no_bias():
    case = load_case(SKEW_LINEAR)
    fit = mixwell.sample(case.model, case.data, bagging={"bags": 150}, seed=1)
    assert fit.converged and all(bag.converged for bag in fit.result.bagging.diagnostics)
    assert not disagreements(
        fit.result.bagging.summary, json.loads((SKEW_LINEAR / "bagged.json").read_bytes())
    )
    assert abs(bagged(fit)["gamma"].mismatch) < 0.25
    assert fit.draws.array("bagged").shape == (150, 250, 9)


@pytest.mark.parametrize("method", ["auto", "nuts", "spectral_rwm"])
def test_noise_that_grows_with_x_shows_as_mismatch(method):
    data = widening_noise(np.random.default_rng(1), 400)
    fit = mixwell.sample(REGRESSION, data, method=method, bagging={}, seed=1)
    assert fit.converged and bagged(fit)["slope"].mismatch > 0.3
    assert "model_mismatch" in [warning.code for warning in fit.result.diagnostics.warnings]


@pytest.mark.parametrize("size", [None, 100])
def test_a_right_model_doubles_the_variance_and_shows_no_mismatch(size):
    y = np.random.default_rng(1).normal(size=400)
    fit = mixwell.sample(
        "param mu; y ~ normal(mu, 1)", {"y": y}, bagging={"bags": 200, "sample_size": size}, seed=1
    )
    row = bagged(fit)["mu"]
    assert row.sd**2 == pytest.approx((1 + y.var()) / (size or 400), rel=0.15)
    assert row.mcse_mean == pytest.approx(np.sqrt(y.var() / (size or 400) / 200), rel=0.15)
    assert abs(row.mismatch) < 0.2


def test_bagging_by_group_keeps_the_between_group_sd():
    rng = np.random.default_rng(1)
    g = np.repeat(np.arange(200), 3)
    data = {"g": g, "y": rng.normal(0, 0.5, 200)[g] + rng.normal(size=600)}
    model = """
    param tau ~ half_normal(1)
    param s ~ half_normal(1)
    param a[g] ~ normal(0, tau)
    y ~ normal(a[g], s)
    """
    fit = mixwell.sample(model, data, bagging={"bags": 20, "by": "g"}, seed=1)
    assert fit.converged and set(bagged(fit)) == {"tau", "s"}
    assert bagged(fit)["tau"].mean == pytest.approx(fit["tau"].mean(), abs=0.06)


def test_a_bag_that_cannot_converge_keeps_the_job_from_converging():
    """One row alone bounds the slope, and a third of the bags lack it."""
    data = {"x": [1] + [0] * 19, "y": np.random.default_rng(1).normal(size=20)}
    model = "param slope; y ~ normal(slope * x, 1)"
    assert mixwell.sample(model, data, seed=1).converged
    fit = mixwell.sample(model, data, bagging={"bags": 20}, seed=1)
    assert not fit.converged and fit.result.diagnostics.warnings[-1].code == "bags_unconverged"
    assert len(fit.result.bagging.diagnostics) == 20


def test_a_mode_too_light_for_the_fit_is_not_lost_to_its_bags():
    """In one bag in ten the smaller cluster is the larger, and the pool's sd is then 3, not 0.07."""
    rng = np.random.default_rng(1)
    data = {"y": np.append(rng.normal(-5, 0.3, 44), rng.normal(5, 0.3, 56))}
    fit = mixwell.sample("param m ~ normal(0, 10); y ~ cauchy(m, 0.5)", data, bagging={"bags": 60}, seed=1)
    assert 2 < bagged(fit)["m"].sd < 4
