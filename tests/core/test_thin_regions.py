"""Far mass that the chains seldom see is found and weighed, or the fit does not converge."""

import numpy as np
import pytest

import mixwell
from benchmarks.agreement import disagreements
from benchmarks.generated_cases import KINDS
from mixwell.engine import policy
from mixwell.engine.stages import thin_regions
from mixwell.engine.stages.stays import Stays
from mixwell.inference.mixture import Mixture
from mixwell.inference.preconditioner import Preconditioner


def codes(fit):
    return {warning.code for warning in fit.result.diagnostics.warnings}


def on_a_plateau(share):
    """A step down from a narrow top, so no optimiser and no tail probe of a mode is involved."""
    top, rest = np.log(1 - share), np.log(share / 999)
    return f"param x ~ uniform(0, 1000); param b ~ normal(0, 1); target += where(x < 1, {top}, {rest})"


def test_a_plateau_that_holds_the_variance_gets_the_draws_that_it_needs():
    fit = mixwell.sample(on_a_plateau(5e-4), seed=1)
    assert fit.converged and fit["x"].std() == pytest.approx(np.sqrt(5e-4 * 1000**2 / 3), rel=0.25)


def test_a_plateau_too_thin_to_visit_is_not_excused_if_it_dominates_the_sd():
    fit = mixwell.sample(on_a_plateau(1e-6), seed=1)
    assert not fit.converged and "thin_region" in codes(fit)


def test_a_plateau_that_holds_nothing_costs_no_draws():
    assert mixwell.sample(on_a_plateau(1e-10), seed=1, draws=2000).converged


@pytest.mark.parametrize("density", ["-log(1 + x^2)", "-2 * log(1 + x^2 / 3)"], ids=["Cauchy", "t(3)"])
def test_a_heavy_tail_is_no_thin_region(density):
    assert "thin_region" not in codes(mixwell.sample(f"param x; target += {density}", seed=1, draws=5000))


def generated(seed):
    model, data, reference = KINDS["change_point"](np.random.default_rng([seed, *b"change_point"]))
    fit = mixwell.sample(model, data, seed=seed)
    return fit, disagreements(fit.result.summary, reference)


@pytest.mark.parametrize("seed", [5043, 5188, 5234])
def test_a_certain_change_point_passes_beside_a_mode_of_no_weight(seed):
    fit, faults = generated(seed)
    assert fit.converged and not faults and len(fit.result.modes) == 1


@pytest.mark.parametrize("seed", [40_018, 40_063, 120_050])
def test_a_change_point_that_may_lie_far_off_is_right_or_not_trusted(seed):
    fit, faults = generated(seed)
    assert "thin_region" in codes(fit) or not faults


def test_a_light_mode_that_was_weighed_is_no_thin_region():
    model, data, reference = KINDS["mixture"](np.random.default_rng([40_159, *b"mixture"]))
    fit = mixwell.sample(model, data, seed=40_159)
    assert fit.converged and not disagreements(fit.result.summary, reference)


def test_stays_are_the_same_however_the_draws_are_cut():
    modes = Mixture(tuple(Preconditioner.diagonal(np.array([x])) for x in (0.0, 10.0, 20.0)), np.zeros(3))
    path = 10.0 * np.array([0, 1, 2, 1, 1, 0, 0, 2, 0])[:, None]
    for cut in range(1, len(path)):
        stays = Stays.none(modes).adding(path[:cut]).adding(path[cut:])
        assert (stays.draws.tolist(), stays.arrivals.tolist()) == ([4, 3, 2], [2, 2, 2])
        # The middle mode was entered twice, but on one tour.
        assert stays.effective_arrivals.tolist() == [2, 1, 2]


@pytest.mark.parametrize(
    ("kind", "seed"),
    [
        pytest.param("far_data", 90127, id="a regression's shoulder"),
        pytest.param("peak", 90055, id="one lucky scout is no heavy tail"),
        pytest.param("peak", 121114, id="a plateau beside a far mode"),
    ],
)
def test_far_mass_that_is_easily_overlooked_is_not(kind, seed):
    model, data, reference = KINDS[kind](np.random.default_rng([seed, *kind.encode()]))
    for fit in (mixwell.sample(model, data, seed=each) for each in (seed, 1)):
        assert not (fit.converged and disagreements(fit.result.summary, reference))


def test_rare_draws_are_not_followed_where_each_draw_has_many_values(monkeypatch):
    def draws(values):
        program = f"""parameters {{ real x; }} model {{ x ~ std_normal(); }}
            generated quantities {{ vector[{values}] y = rep_vector(x, {values}); }}"""
        return mixwell.sample({"stan": program}, seed=1).result.draws

    monkeypatch.setattr(thin_regions, "rests_on_rare_draws", lambda *_: True)
    monkeypatch.setattr(policy, "RARE_OPERATIONS", 1e9)
    assert draws(500) < draws(1)
