"""What `auto` does about each finding, by table."""

import math
from dataclasses import replace

import pytest

import mixwell
from mixwell.engine import policy
from mixwell.engine.findings import Findings
from mixwell.engine.policy import Accept, Extend, GiveUp, Progress, Restart, Situation, Survey, Switch
from mixwell.inference.methods import GIBBS, NUTS, ROTATION_HMC, SPECTRAL_RWM, TEMPERING

X = ("x",)
GOOD = Findings(draws=1000, steps=4000, ess=2000, bulk_ess=2000, r_hat=1.001)
SHORT = {"ess": 260, "bulk_ess": 260, "low_ess": X}
SLOW = {"ess": 60, "bulk_ess": 60, "low_ess": X}
FEW_DIVERGENT = {"divergences": 10, "too_divergent": True}
MANY_DIVERGENT = {"divergences": 100, "too_divergent": True}
REFUSED = {"unweighed_modes": X, "jumps_refused": True}
STALLED = (Progress(1000, 250), Progress(2000, 252), Progress(4000, 255))

# The method, the rest of the situation, what was found, and the action without its reason.
TABLE = {
    "all is well": (NUTS, {}, {}, Accept("")),
    "slowness alone is no fault": (NUTS, {}, {"often_at_max_depth": 0.5, "low_e_bfmi": 0.1}, Accept("")),
    "improper": (NUTS, {}, {"improper": X, **MANY_DIVERGENT}, GiveUp("")),
    "not finite": (NUTS, {}, {"not_finite": X}, GiveUp("")),
    "a little short": (NUTS, {}, SHORT, Extend("", 2000)),
    "far short": (SPECTRAL_RWM, {}, SLOW, Extend("", 4000)),
    "short, near the cap": (NUTS, {"most_draws": 1500}, SHORT, Extend("", 1500)),
    "short, with draws given": (NUTS, {"most_draws": 1000}, SHORT, GiveUp("")),
    "short, at the cap": (SPECTRAL_RWM, {}, {**SHORT, "draws": 128_000}, GiveUp("")),
    "stalled twice": (NUTS, {"earlier": STALLED[1:]}, {**SHORT, "draws": 8000}, Extend("", 16_000)),
    "stalled three times": (NUTS, {"earlier": STALLED}, {**SHORT, "draws": 8000}, GiveUp("")),
    "rotation is slow": (ROTATION_HMC, {}, SLOW, Restart("", NUTS)),
    "nuts is slow": (NUTS, {}, SLOW, Restart("", NUTS, 3, 1)),
    "slow, but named": (ROTATION_HMC, {"automatic": False}, SLOW, Extend("", 4000)),
    "slow, and restarted twice": (NUTS, {"restarts": 2}, SLOW, Extend("", 4000)),
    "apart after two restarts": (NUTS, {"restarts": 2}, {**SLOW, "r_hat": math.inf}, GiveUp("")),
    "a walk that is apart": (SPECTRAL_RWM, {}, {**SLOW, "r_hat": 2.0}, Extend("", 4000)),
    "rotation diverges": (ROTATION_HMC, {}, FEW_DIVERGENT, Restart("", NUTS, 1, 0)),
    "nuts diverges": (NUTS, {}, FEW_DIVERGENT, Restart("", NUTS, 2, 1)),
    "nuts diverges often": (NUTS, {}, MANY_DIVERGENT, Restart("", NUTS, 3, 2)),
    "no caution is left": (NUTS, {"caution": 2}, FEW_DIVERGENT, GiveUp("")),
    "no restart is left": (NUTS, {"restarts": 4}, FEW_DIVERGENT, GiveUp("")),
    "a chain in a poor mode": (
        NUTS,
        {"survey": Survey(at_modes=False)},
        {**SLOW, "density_gap": 50},
        Restart("", NUTS, 3, 1, "at_modes"),
    ),
    "a hierarchy diverges": (
        NUTS,
        {"survey": Survey(can_recentre=True)},
        FEW_DIVERGENT,
        Restart("", NUTS, 2, 1, "recentred"),
    ),
    "jumps are refused": (NUTS, {}, REFUSED, Restart("", TEMPERING)),
    "refused, in many dimensions": (NUTS, {"survey": Survey(500)}, {**REFUSED, "r_hat": 2.0}, GiveUp("")),
    "a light mode": (NUTS, {}, {"unweighed_modes": X, "draws_for_far_mass": 9000}, Extend("", 9000)),
    "too light a mode": (NUTS, {}, {"unweighed_modes": X, "draws_for_far_mass": 1e7}, GiveUp("")),
    "an unfinished search": (NUTS, {}, {"unfinished_search": True}, GiveUp("")),
    "few round trips": (TEMPERING, {}, {"few_round_trips": 50}, Extend("", 2000)),
    "a thin region": (NUTS, {}, {"thin_regions": X, "draws_for_far_mass": 9000}, Extend("", 9000)),
    "a thin region, by rotations": (ROTATION_HMC, {}, {"thin_regions": X}, Restart("", NUTS)),
    "rare draws": (NUTS, {}, {"rests_on_rare_draws": True}, Extend("", 4000)),
    "rare, near the cap": (NUTS, {}, {"rests_on_rare_draws": True, "draws": 9000}, Extend("", 32_000)),
    "rare, at the cap": (NUTS, {}, {"rests_on_rare_draws": True, "draws": 32_000}, Accept("")),
    "rare, but costly": (NUTS, {}, {"rests_on_rare_draws": True, "operations": 1e10}, Accept("")),
    "a wall": (NUTS, {}, {**MANY_DIVERGENT, "blocked": 95}, Restart("", SPECTRAL_RWM)),
    "stuck for long": (SPECTRAL_RWM, {}, {"stuck": X, "draws": 16_000}, GiveUp("")),
}


@pytest.mark.parametrize("name", TABLE)
def test_after_draws(name):
    method, situation, found, expected = TABLE[name]
    action = policy.after_draws(Situation(method, **situation), replace(GOOD, **found))
    assert action.reason and replace(action, reason="") == expected


@pytest.mark.parametrize(
    ("method", "automatic", "unsuited", "step_size", "expected"),
    [
        (ROTATION_HMC, True, False, 0.5, None),
        (ROTATION_HMC, True, True, None, Switch("", NUTS)),
        (ROTATION_HMC, False, True, 0.01, None),
        (ROTATION_HMC, True, True, 0.01, Restart("", NUTS, 2)),
    ],
)
def test_after_window(method, automatic, unsuited, step_size, expected):
    action = policy.after_window(Situation(method, automatic), unsuited=unsuited, step_size_at_mode=step_size)
    assert (action and replace(action, reason="")) == expected


@pytest.mark.parametrize(
    ("survey", "method"),
    [
        (Survey(), ROTATION_HMC),
        (Survey(has_heavy_tail=True), NUTS),
        (Survey(at_modes=False), NUTS),
        (Survey(too_many_modes=True), TEMPERING),
        (Survey(3, suits_gradients=False), TEMPERING),
        (Survey(30, suits_gradients=False), SPECTRAL_RWM),
        (Survey(suits_gradients=False, moves_whole_numbers=True), GIBBS),
        (Survey(keeps_proposals=True), SPECTRAL_RWM),
    ],
)
def test_first_method(survey, method):
    assert policy.first_method(survey).method is method


def test_the_result_says_what_was_decided_and_why():
    decisions = mixwell.sample("param x; target += 0.1 * log(x) - x", seed=1).result.tuning.decisions
    assert decisions[-1].action == "accept"
    assert any(each.action == "restart" and "bound" in each.reason for each in decisions)
