"""Warps: maps under which a scale that the data hardly bounds, and what follows it, are about normal."""

import numpy as np
import pytest
from scipy import stats

import mixwell
from benchmarks.large import MODELS, stores
from mixwell.analysis.diagnostics import summarise
from mixwell.inference.kernels import statistics as stat
from mixwell.inference.modes.laplace import laplace_mode
from mixwell.inference.modes.profiles import Profile
from mixwell.inference.preconditioner import Preconditioner
from mixwell.inference.warp import KNOTS, Warp, layer_of
from mixwell.numerics.density import log_density
from tests.core.text_models import build, differences


def density_of(text):
    model = build(text)
    return model.density(model.first_centring, gradient=True)


@pytest.mark.parametrize("spread", [1, 10])
def test_any_warp_keeps_the_posterior(spread):
    """The wider points lie beyond the knots."""
    rng, density = np.random.default_rng(0), density_of("param a[4] ~ student_t(3, 1, 2)")
    tables = rng.normal(0, 0.2, (2, 2, 3, len(KNOTS)))
    rows = np.array([[2, 0, 3], [1, 3, 2]])
    warp = Warp(
        tuple(
            layer_of(*each, rng.normal(size=3), 0.7, *table)
            for *each, table in zip(rows, tables, strict=True)
        )
    )
    warped = warp.density(density)
    for point in rng.normal(0, spread, (10, 4)):
        position, (value, gradient) = warp.position(point), log_density(warped, point)
        assert warp.point(position) == pytest.approx(point)
        volume = np.linalg.slogdet(differences(warp.position, point))[1]
        assert value == pytest.approx(log_density(density, position)[0] + volume, abs=1e-6)
        assert gradient == pytest.approx(differences(lambda at: log_density(warped, at)[0], point), abs=1e-5)


def test_a_profile_finds_the_marginal_and_the_spread_of_a_follower():
    """`s` is half-normal, and `a` is normal given it."""
    density = density_of("param s ~ half_normal(1); param a; param b ~ normal(0, 1)\na ~ normal(s, 0.3 + s)")
    mode = laplace_mode(density, Preconditioner.identity(3), np.random.default_rng(0))
    layer = Profile(density, mode, 0).layer(np.arange(3))
    assert layer[:, 0].tolist() == [0, 1]
    normal, sd = np.linspace(-3, 3, 13), np.sqrt(mode.preconditioner.variances()[0])
    points = mode.preconditioner.centre + np.outer(normal, [sd, 0, 0])
    positions, above = (Warp((layer,)).apply(points + np.array([0, step, 0]))[0] for step in (0, 1))
    s = np.exp(positions[:, 0])
    assert stats.norm.ppf(stats.halfnorm.cdf(s)) == pytest.approx(normal, abs=0.1)
    assert positions[:, 1] == pytest.approx(s, abs=0.03)
    assert np.ptp(np.log((above - positions)[:, 1] / (0.3 + s))) < 0.05


def test_slopes_that_do_not_differ_need_no_nuts_and_agree_with_it():
    model, data = {"formula": MODELS["stores"].formula, "family": "negative_binomial"}, stores(0.1, 0)
    fast, slow = (
        mixwell.sample(model, data, seed=1),
        mixwell.sample(model, data, seed=1, method="nuts", draws=3000),
    )
    assert fast.converged and fast.result.method == "rotation_hmc"
    for name in ("x|store_sigma", "store_corr[1, x]", "x"):
        one, other = (summarise(np.stack([fit[name], fit[name] ** 2], axis=-1)) for fit in (fast, slow))
        assert (np.abs(one.mean - other.mean) < 4 * np.hypot(one.mcse_mean, other.mcse_mean)).all()


def test_lp_is_the_density_of_the_position_and_not_of_the_warped_point():
    fit = mixwell.sample("param s ~ half_normal(1)", seed=1)
    lp, s = fit.draws.array("sample_stats")[..., 0], fit["s"]
    assert fit.result.method == "rotation_hmc"
    energy = fit.draws.array("sample_stats")[..., stat.ENERGY]
    assert (energy + lp > -1e-9).all()
    assert lp == pytest.approx(stats.halfnorm.logpdf(s) + np.log(s))
