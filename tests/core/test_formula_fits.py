"""Formulas recover the parameters that their data was simulated from."""

from typing import get_args

import numpy as np
import pytest
from scipy.special import expit

import mixwell
from benchmarks.family_calibration import cases, simulated
from mixwell.schema.families import Family

CASES = dict(cases())


def assert_recovers(fit, truth):
    assert fit.converged
    rows = {row.name: row for row in fit.result.summary}
    for name, value in truth.items():
        assert abs(rows[name].mean - value) < 4 * rows[name].sd, name
        assert rows[name].sd < 0.4 * max(abs(value), 1), f"{name} is hardly estimated"


@pytest.mark.parametrize("family", get_args(Family))
def test_each_family(family):
    """With default priors. `benchmarks.family_calibration` checks the same cases more closely."""
    truth, data = simulated(CASES[family], 1000, np.random.default_rng(0))
    fit = mixwell.sample(CASES[family].model, data, seed=1)
    assert_recovers(fit, truth)
    (row,) = fit.predict({"x": [0.5]}).predictions
    if family != "categorical":
        assert abs(row.mean - row.expected.mean) < 0.15 * row.sd


def test_ratings_are_predicted_on_their_own_scale():
    ratings = np.repeat([1, 2.5, 5], [100, 200, 700])
    fit = mixwell.sample({"formula": "stars ~ 1", "family": "ordinal"}, {"stars": ratings}, seed=1)
    predictions = fit.predict({"stars": [1]}, seed=1)
    (row,) = predictions.predictions
    assert (predictions.outcome, row.q5, row.q50) == ("stars", 1, 5)
    assert row.expected.mean == pytest.approx(ratings.mean(), abs=0.02)


def test_correlated_slopes():
    rng = np.random.default_rng(0)
    subject, days = np.divmod(np.arange(600), 10)
    effects = rng.multivariate_normal([0, 0], [[25**2, 0.6 * 25 * 6], [0.6 * 25 * 6, 6**2]], 60)[subject]
    y = rng.normal(250 + effects[:, 0] + (10 + effects[:, 1]) * days, 20)
    fit = mixwell.sample({"formula": "y ~ days + (days | s)"}, {"y": y, "days": days, "s": subject}, seed=1)
    truth = {"Intercept": 250, "days": 10, "sigma": 20, "1|s_sigma": 25, "days|s_sigma": 6}
    assert_recovers(fit, truth | {"s_corr[1, days]": 0.6})


def test_crossed_logistic():
    rng = np.random.default_rng(0)
    person, item = np.divmod(np.arange(1000), 25)
    x = rng.normal(size=1000)
    y = rng.random(1000) < expit(0.3 + 0.8 * x + rng.normal(0, 1, 40)[person] + rng.normal(0, 0.6, 25)[item])
    model = {"formula": "y ~ x + (1 | person) + (1 | item)", "family": "bernoulli"}
    fit = mixwell.sample(model, {"y": y, "x": x, "person": person, "item": item}, seed=1)
    assert_recovers(fit, {"Intercept": 0.3, "x": 0.8, "1|person_sigma": 1, "1|item_sigma": 0.6})


def test_default_priors_do_not_bend_a_quadratic_in_years():
    rng = np.random.default_rng(0)
    year = rng.uniform(1990, 2020, 200)
    y = rng.normal(0.05 * (year - 2005) ** 2, 1)
    fit = mixwell.sample({"formula": "y ~ year + I(year^2)"}, {"y": y, "year": year}, seed=1)
    assert_recovers(fit, {"I(year^2)": 0.05, "year": -200.5, "sigma": 1})


@pytest.mark.parametrize("levels", [3, 30])
@pytest.mark.parametrize("right", ["0 + g + year", "g * year"])
def test_default_priors_do_not_bend_intercepts_far_from_the_data(right, levels):
    rng = np.random.default_rng(0)
    year, level = rng.uniform(1990, 2020, 600), np.arange(600) % levels
    steeper = 0.5 * (level == 1) * ("*" in right)
    data = {"y": rng.normal((1 + steeper) * (year - 2005), 1), "year": year, "g": [f"g{k}" for k in level]}
    truth = {"g[g1]": -1002.5, "g:year[g1]": 0.5} if "*" in right else {"g[g1]": -2005}
    assert_recovers(
        mixwell.sample({"formula": f"y ~ {right}"}, data, seed=1), truth | {"year": 1, "sigma": 1}
    )


def test_the_model_text_gives_the_same_draws():
    data = {"y": [1.2, 0.3, 2.5, 3.1, 2.2, 4.0], "g": list("ababab"), "x": [1, 2, 3, 4, 5, 6]}
    fit = mixwell.sample({"formula": "y ~ x + g"}, data, seed=1, draws=100)
    again = mixwell.sample(fit.result.model_text, data, seed=1, draws=100)
    np.testing.assert_array_equal(fit["g[b]"], again["g[b]"])
