"""Default priors yield to informative data, and keep a posterior finite where there is none."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

import mixwell
from benchmarks.regressions import generate, maximum_likelihood

DOSES = [0, 1, 3, 10, 30, 100, 300]


def summary(formula, family, data):
    fit = mixwell.sample({"formula": formula, "family": family}, data, seed=1)
    assert fit.converged
    return {row.name: row for row in fit.result.summary}


def test_a_skewed_dose_gives_the_slope_of_a_flat_prior():
    rows = summary("dead | trials(20) ~ dose", "binomial", {"dose": DOSES, "dead": [1, 2, 5, 17, 20, 20, 20]})
    assert rows["dose"].mean == pytest.approx(0.466, abs=0.03)
    assert rows["dose"].sd == pytest.approx(0.094, rel=0.15)


def test_a_steep_ordinal_slope_is_within_a_standard_error_of_maximum_likelihood():
    y = [int(digit) for digit in "0010012212333343444345566677678788897899"]
    assert summary("y ~ x", "ordinal", {"y": y, "x": np.linspace(0, 10, 40)})["x"].mean == pytest.approx(
        3.34, abs=0.61
    )


@pytest.mark.parametrize(
    ("family", "shape"),
    [
        ("bernoulli", "outlying"),
        ("binomial", "steep"),
        ("binomial", "rare"),
        ("poisson", "skewed"),
        ("negative_binomial", "steep"),
        ("ordinal", "outlying"),
        ("gamma", "steep"),
        ("beta", "skewed"),
        ("zero_inflated_binomial", "steep"),
        ("hurdle_poisson", "outlying"),
    ],
)
def test_coefficients_are_within_a_standard_error_of_maximum_likelihood(family, shape):
    cases = (generate(family, shape, seed) for seed in range(10))
    case, estimates = next((case, found) for case in cases if (found := maximum_likelihood(case)))
    rows = summary(case.model["formula"], family, case.data)
    for name in case.coefficients:
        assert rows[name].mean == pytest.approx(estimates[name][0], abs=estimates[name][1]), name


def test_a_mistyped_predictor_does_not_flatten_a_robust_fit():
    rng = np.random.default_rng(0)
    x = rng.normal(size=100)
    data = {"y": 2 * x + rng.standard_t(3, 100), "x": np.concatenate([[1e5], x[1:]])}
    assert summary("y ~ x", "student_t", data)["x"].mean == pytest.approx(2, abs=0.4)


def test_a_strong_skew_is_not_held_back():
    y = stats.skewnorm(25).rvs(3000, random_state=np.random.default_rng(0))
    estimate = stats.skewnorm.fit(y, 25)[0]
    row = summary("y ~ 1", "skew_normal", {"y": y})["alpha"]
    assert row.mean == pytest.approx(estimate, abs=row.sd)


@pytest.mark.parametrize("term", ["(1 | g)", "C(g)"])
def test_a_steep_slope_is_found_within_groups_that_hide_it(term):
    rng = np.random.default_rng(0)
    g, x = np.repeat(np.arange(30), 100), rng.normal(size=3000)
    y = rng.random(3000) < expit(20 * x + rng.normal(0, 10, 30)[g])
    row = summary(f"y ~ x + {term}", "bernoulli", {"y": y, "x": x, "g": g})["x"]
    assert row.mean == pytest.approx(20, abs=2.5 * row.sd)


@pytest.mark.parametrize("family", ["bernoulli", "ordinal"])
@pytest.mark.parametrize("rows", [6, 2000])
def test_complete_separation_gives_a_finite_slope(family, rows):
    x = np.linspace(-2, 2, rows)
    y = np.searchsorted([0] if family == "bernoulli" else [-0.5, 0.5], x)
    assert 2 < summary("y ~ x", family, {"y": y, "x": x})["x"].mean < 60


def test_a_separated_level_leaves_the_other_slopes_to_the_data():
    data = {"dose": DOSES * 2, "dead": [1, 2, 5, 17, 20, 20, 20] + [20] * 7, "arm": ["a"] * 7 + ["b"] * 7}
    rows = summary("dead | trials(20) ~ dose + arm", "binomial", data)
    assert rows["dose"].mean == pytest.approx(0.466, abs=0.03)
    assert 4 < rows["arm[b]"].mean < 25


@pytest.mark.parametrize("family", ["bernoulli", "poisson", "negative_binomial"])
@pytest.mark.parametrize("y", [[0, 0, 0], [0, 1, 1]])
def test_three_rows_give_a_finite_posterior(family, y):
    assert summary("y ~ x", family, {"y": y, "x": [-1, 0, 1]})["x"].sd < 5
