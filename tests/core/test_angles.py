"""An angle's posterior lies across the ends of its range here, and is judged against the conjugate one."""

import numpy as np
import pytest
from scipy import special, stats

import mixwell
from mixwell.numerics.angles import wrapped
from tests.core.text_models import build, refused

Y = stats.vonmises(2).rvs(30, random_state=np.random.default_rng(0))
Y = wrapped(Y - np.angle(np.exp(1j * Y).sum()) + 3.1)
LIKELIHOOD = "\ny ~ von_mises(mu, 2)"
RESULTANT = 2 * np.abs(np.exp(1j * Y).sum())
POSTERIOR = stats.vonmises(RESULTANT, 3.1)


def assert_is_the_posterior(row):
    turn = round((row.mean - 3.1) / (2 * np.pi)) * 2 * np.pi
    assert abs(row.mean - turn - 3.1) < 4 * row.mcse_mean
    assert row.sd == pytest.approx(RESULTANT**-0.5, rel=0.1)
    np.testing.assert_allclose(np.array([row.q5, row.q95]) - turn, POSTERIOR.ppf([0.05, 0.95]), atol=0.04)


@pytest.mark.parametrize(
    "declaration",
    ["mu: circular", "mu ~ von_mises(0, 0)", "mu ~ uniform(-pi, pi)", "mu: interval(-3.14, 3.14)"],
)
def test_the_summary_is_right_across_the_wrap(declaration):
    text = f"param {declaration}{LIKELIHOOD}\nreport same = atan2(sin(mu), cos(mu))"
    fit = mixwell.sample(text, {"y": Y}, seed=1)
    assert fit.converged and len(fit.result.modes) == 1
    assert np.abs(fit["mu"]).max() <= np.pi and (fit["mu"] < 0).mean() > 0.2
    for row in fit.result.summary:
        assert_is_the_posterior(row)


def test_the_analyses_go_round_the_circle():
    fit = mixwell.sample(
        f"param mu: circular{LIKELIHOOD}", {"y": Y}, seed=1, bagging={"bags": 10}, init={"mu": -3}
    )
    (bagged,) = fit.result.bagging.summary
    assert abs(wrapped(bagged.mean - 3.1)) < 0.3 and bagged.sd < 0.4
    (row,) = fit.predict({"y": [0]}, seed=1).predictions
    assert row.expected.mean == pytest.approx(3.1, abs=0.03) and row.expected.sd < 0.2 < row.sd < 1.1
    (row,) = fit.summary(hdi=0.9)
    np.testing.assert_allclose(wrapped(np.array(row.hdi) - POSTERIOR.ppf([0.05, 0.95])), 0, atol=0.06)
    exact = np.log(special.i0(RESULTANT)) - len(Y) * np.log(2 * np.pi * special.i0(2))
    assert fit.evidence().log_evidence == pytest.approx(exact, abs=0.05)


def test_an_evaluated_angle_is_summarised_across_the_wrap():
    fit = mixwell.sample(
        "param mu[2]: circular; y ~ von_mises(mu[0], 2); y ~ von_mises(mu[1], 2)", {"y": Y}, seed=1
    )
    angles = {"all": "mu", "one": "mu[1]", "again": "one", "same": "atan2(sin(mu[0]), cos(mu[0]))"}
    rows = fit.evaluate(angles).summary
    assert len(rows) == 5
    for row in rows:
        assert_is_the_posterior(row)


def test_effects_on_an_angle_go_round_the_circle():
    rng = np.random.default_rng(0)
    x, z = rng.uniform(-1, 1, (2, 400))
    data = {"x": x, "z": z, "y": wrapped(rng.vonmises(3.1 + 0.3 * x + 0.2 * z, 50))}
    model = "param a: circular; param b[2] ~ normal(0, 0.5); y ~ von_mises(a + b[0] * x + b[1] * z, 50)"
    fit = mixwell.sample(model, data, seed=1)
    answer, slope = fit.effects("x", values=[-0.5, 0.1, 0.5]), fit.summary("b")[0]
    directions = [row.mean for row in answer.predictions]
    assert wrapped(np.array(directions) - [2.95, 3.13, 3.25]) == pytest.approx(0, abs=0.03)
    assert max(row.sd for row in answer.predictions) < 0.02
    assert [row.mean for row in answer.contrasts] == pytest.approx([0.6 * slope.mean, slope.mean], rel=0.01)
    assert (answer.slope.mean, answer.slope.sd) == pytest.approx((slope.mean, slope.sd), rel=0.01)
    assert fit.plot("effect", of="x")


def test_an_angle_that_the_data_says_little_of_is_sampled():
    fit = mixwell.sample("param mu[2] ~ von_mises([3, 0], [0.5, 0])", seed=1)
    assert fit.converged
    lengths = np.exp(1j * (fit["mu"] - [3, 0])).mean(axis=(0, 1))
    np.testing.assert_allclose(lengths, [special.i1(0.5) / special.i0(0.5), 0], atol=0.12)


def test_a_range_that_is_not_a_turn_or_not_a_direction_stays_a_line():
    text = "param mu ~ uniform(-3, 3); param k ~ uniform(0, 2 * pi); y ~ von_mises(mu, k)"
    assert [variable.circular for variable in build(text, {"y": Y}).variables] == [False, False]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("param mu: circular ~ normal(0, 1)", "von_mises"),
        ("param mu: positive ~ von_mises(0, 1)", "whole circle"),
        ("param mu: circular; 57 * y ~ von_mises(mu, 1)", "radians"),
    ],
)
def test_refusals(text, message):
    assert message in refused(text, {"y": Y}).detail
