"""One statistical harness for every method, on targets with exact answers."""

from typing import get_args

import numpy as np
import pytest
from scipy import stats

import mixwell
from mixwell.analysis.diagnostics import summarise
from mixwell.errors import InputError
from mixwell.inference import methods
from mixwell.schema.spec import MethodName

METHODS = {
    "metropolis": {"draws": 60_000, "step_size": 0.9},
    "adaptive_rwm": {"draws": 60_000},
    "spectral_rwm": {"draws": 30_000},
    "rotation_hmc": {"draws": 15_000},
    "nuts": {"draws": 10_000},
    "tempering": {"draws": 10_000},
    "gibbs": {"draws": 10_000},
}
# Skewed, bounded and correlated, with marginals that are known.
MODEL = """
param g ~ gamma(3, 2)
param a
param b
target += normal_lpdf(a, 1, 1) + normal_lpdf(b, 0.8 * a, 0.6)
"""
MARGINALS = {"g": stats.gamma(3, scale=0.5), "a": stats.norm(1, 1), "b": stats.norm(0.8, 1)}


def model_for(method):
    """A method that is for whole numbers gets one, which leaves the other marginals as they are."""
    needs_one = method != "auto" and methods.METHODS[method].kernel.moves_whole_numbers
    return MODEL + "param k ~ bernoulli_logit(a - b)" * needs_one


def test_every_method_has_a_name_in_the_schema_and_a_row_here():
    assert {*get_args(MethodName)} - {"auto"} == methods.METHODS.keys() == METHODS.keys()


def errors_in_mcse(draws, exact):
    """Of the mean, the variance and a tail probability."""
    series = np.stack([draws, (draws - exact.mean()) ** 2, draws > exact.ppf(0.95)], axis=-1)
    found = summarise(series)
    return np.abs(found.mean - [exact.mean(), exact.var(), 0.05]) / found.mcse_mean


@pytest.mark.parametrize("method", METHODS)
def test_every_method_is_exact(method):
    fit = mixwell.sample(model_for(method), method=method, seed=1, **METHODS[method])
    assert fit.result.method == method
    for name, exact in MARGINALS.items():
        assert errors_in_mcse(fit[name], exact).max() < 4, name


def test_the_harness_fails_a_biased_kernel():
    """Langevin steps without the Metropolis test make a variance 6% too large."""
    rng, step = np.random.default_rng(1), 0.5
    draws = np.zeros((4, 60_000))
    for t in range(1, draws.shape[1]):
        draws[:, t] = draws[:, t - 1] * (1 - step**2 / 2) + step * rng.standard_normal(4)
    assert errors_in_mcse(draws, stats.norm()).max() > 4


def test_a_very_long_nuts_run_has_the_right_variance():
    squares = (
        mixwell.sample("param x[10] ~ normal(0, 1)", method="nuts", draws=75_000, seed=1)["x"] ** 2
    ).mean(-1)
    found = summarise(squares[..., None])
    assert found.mcse_mean[0] < 0.0015
    assert abs(found.mean[0] - 1) < 3 * found.mcse_mean[0]


def test_cut_steps_keep_nuts_exact():
    """The funnel is hidden in `target`, so that nothing recentres it, and a large step is often cut."""
    funnel = "param v ~ normal(0, 1.5); param x; target += normal_lpdf(x, 0, exp(v))"
    fit = mixwell.sample(funnel, method="nuts", target_accept=0.5, draws=40_000, seed=1)
    assert errors_in_mcse(fit["v"], stats.norm(0, 1.5)).max() < 4
    assert errors_in_mcse(-fit["v"], stats.norm(0, 1.5)).max() < 4


@pytest.mark.parametrize(
    "model", ["param x: interval(-1, 1)", "param x; target += where(abs(x) < 1, 0, -inf)"]
)
def test_a_flat_target(model):
    fit = mixwell.sample(model, seed=1)
    assert fit.converged
    assert errors_in_mcse(fit["x"], stats.uniform(-1, 2)).max() < 4


@pytest.mark.parametrize(("dimension", "target"), [(1, 0.44), (2, 0.35), (6, 0.234)])
@pytest.mark.parametrize("method", ["adaptive_rwm", "spectral_rwm"])
def test_the_walks_tune_to_their_target(method, dimension, target):
    fit = mixwell.sample(f"param x[{dimension}] ~ normal(0, 30)", method=method, draws=10_000, seed=1)
    assert np.mean([c.acceptance_rate for c in fit.result.diagnostics.chains]) == pytest.approx(
        target, abs=0.03
    )


def test_metropolis_keeps_its_step_size_and_stays_isotropic():
    result = mixwell.sample(MODEL, method="metropolis", step_size=0.3, draws=100, seed=1).result
    assert [chain.step_size for chain in result.diagnostics.chains] == pytest.approx([0.3] * 4)
    assert result.tuning.metric == "isotropic"


def test_the_spectrum_is_the_covariances():
    model = "param a; param b; target += normal_lpdf(a + b, 0, 10) + normal_lpdf(a - b, 0, 0.1)"
    spectrum = mixwell.sample(model, method="spectral_rwm", warmup=20_000, seed=1).result.diagnostics.spectrum
    assert spectrum.eigenvalues == pytest.approx([50, 0.005], rel=0.15)
    assert spectrum.condition_number == pytest.approx(1e4, rel=0.2)


def test_kept_proposals_tell_each_step():
    model = "param k: integer(0, 5); target += log(w[k])"
    fit = mixwell.sample(
        model, {"w": [1, 2, 3, 4, 5, 6]}, method="metropolis", step_size=1, init={"k": 3},
        warmup=0, draws=500, chains=1, keep_proposals=True, seed=1,
    )  # fmt: skip
    current, proposal, accepted, lp = fit.draws.array("proposals")[0].T
    assert current[0] == 3
    np.testing.assert_array_equal(np.where(accepted, proposal, current), fit["k"][0])
    np.testing.assert_array_equal(current[1:], fit["k"][0, :-1])
    outside = (proposal < 0) | (proposal > 5)
    assert outside.any() and not accepted[outside].any() and (lp[outside] == -np.inf).all()


def test_a_nan_density_rejects_and_is_counted():
    fit = mixwell.sample("param x; target += log(x) - x", method="adaptive_rwm", draws=20_000, seed=1)
    assert fit.converged and fit["x"].min() > 0
    assert all(chain.undefined_proposals for chain in fit.result.diagnostics.chains)
    assert errors_in_mcse(fit["x"], stats.gamma(2)).max() < 4


def test_thinning_keeps_every_nth_step():
    settings = {"method": "spectral_rwm", "seed": 1}
    thinned = mixwell.sample(MODEL, draws=100, thin=7, **settings)
    np.testing.assert_allclose(thinned["a"], mixwell.sample(MODEL, draws=700, **settings)["a"][:, 6::7])


@pytest.mark.parametrize("method", ["auto", *METHODS])
@pytest.mark.parametrize(("warmup", "draws", "chains"), [(0, 1, 1), (3, 5, 2), (25, 30, 1), (200, 30, 5)])
def test_given_counts_are_kept_exactly(method, warmup, draws, chains):
    fit = mixwell.sample(model_for(method), method=method, warmup=warmup, draws=draws, chains=chains, seed=1)
    assert fit["a"].shape == (chains, draws) and not fit.converged
    assert fit.result.tuning.warmup == warmup * (1 + fit.result.tuning.restarts)


@pytest.mark.parametrize(
    ("model", "settings", "pointer"),
    [
        ("param k[30]: integer(0, 3); target += sum(k)^2", {"method": "nuts"}, "/sampler/method"),
        (MODEL, {"method": "nuts", "keep_proposals": True}, "/sampler/keep_proposals"),
        (MODEL, {"method": "metropolis", "target_accept": 0.5}, "/sampler/target_accept"),
        (MODEL, {"draws": 10**9}, "/sampler/draws"),
        (MODEL, {"chains": 0}, "/sampler/chains"),
        (MODEL, {"chians": 2}, "/sampler/chians"),
        ({"formula": "y ~ x", "family": "gausian"}, {}, "/model/family"),
        (MODEL, {"init": {"g": -1}}, "/sampler/init/g"),
    ],
)
def test_settings_that_do_not_fit_are_refused(model, settings, pointer):
    with pytest.raises(InputError) as refusal:
        mixwell.sample(model, **settings)
    assert refusal.value.problems[0].pointer == pointer
