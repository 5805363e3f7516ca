import json

import numpy as np
import pytest
from scipy import stats

import mixwell
from mixwell.analysis.predict import predict
from mixwell.data import from_python
from mixwell.errors import InputError

RNG = np.random.default_rng(0)
X = RNG.normal(5, 2, 120)
G = np.repeat(list("abcdef"), 20)
DATA = {"x": X, "g": G, "y": 1 + 2 * X + np.repeat([-3, -2, 0, 0, 2, 3], 20) + RNG.normal(0, 0.5, 120)}


def predictions(fit, data, seed=1):
    return predict(fit.model, fit.draws, from_python(data), seed).predictions


@pytest.fixture(scope="module")
def line():
    model = "param a ~ normal(0, 20); param b ~ normal(0, 5); y ~ normal(a + b * (x - mean(x)), 2)"
    return mixwell.sample(model, DATA, seed=1, draws=2000)


def test_predictions_are_the_posterior_predictive_under_the_training_centre(line):
    new = [0.0, 30.0]
    for x, row in zip(new, predictions(line, {"x": new}), strict=True):
        means = (line["a"] + line["b"] * (x - X.mean())).ravel()
        exact = [means.mean(), means.std(ddof=1), *np.quantile(means, (0.05, 0.5, 0.95))]
        assert list(row.expected.model_dump().values()) == pytest.approx(exact)
        outcome = stats.norm(means.mean(), np.hypot(means.std(), 2))
        figures = [outcome.mean(), outcome.std(), *outcome.ppf((0.05, 0.5, 0.95))]
        assert [row.mean, row.sd, row.q5, row.q50, row.q95] == pytest.approx(figures, abs=0.1 * outcome.std())


def test_one_row_is_a_list_of_one_and_many_rows_keep_their_order(line):
    many = predictions(line, {"x": np.arange(100.0)})
    assert (np.diff([row.expected.mean for row in many]) > 0).all()
    (one,) = predictions(line, [{"x": 57}])
    assert one.expected.mean == pytest.approx(many[57].expected.mean)


def test_a_seed_fixes_the_answer(line):
    assert predictions(line, {"x": [1]}) == predictions(line, {"x": [1]}) != predictions(line, {"x": [1]}, 2)


@pytest.mark.parametrize("data", [{"z": [1.0]}, {"x": [1.0, None]}, {"x": ["one"]}])
def test_bad_rows_are_refused_by_name(line, data):
    with pytest.raises(InputError, match="x"):
        predictions(line, data)


def test_a_formula_keeps_the_training_scale_and_coding():
    fit = mixwell.sample({"formula": "y ~ scale(x) + g"}, DATA, seed=1)
    fitted = predictions(fit, DATA)
    (alone,) = predictions(fit, {"x": [X[-1]], "g": ["f"]})
    assert alone.expected.mean == pytest.approx(fitted[-1].expected.mean)
    assert alone.expected.mean == pytest.approx(4 + 2 * X[-1], abs=0.4)
    with pytest.raises(InputError, match="unseen"):
        predictions(fit, {"x": [1.0], "g": ["unseen"]})


def test_an_unseen_group_gets_one_population_draw_shared_by_its_rows():
    fit = mixwell.sample({"formula": "y ~ x + (1 | g)"}, DATA, seed=1)
    rows = [{"x": 5, "g": g} for g in ["a", *["new"] * 200, "other"]]
    seen, *new, other = (row.expected for row in predictions(fit, rows))
    assert all(row == new[0] for row in new)
    assert other != new[0]
    assert seen.sd < 0.2 < 2 < new[0].sd


def test_a_binary_outcome_is_drawn_and_its_expectation_is_a_probability():
    fit = mixwell.sample(
        "param p ~ beta(1, 1); y ~ bernoulli_logit(logit(p) + o)", {"y": [1, 1, 1, 0], "o": [0] * 4}, seed=1
    )
    (row,) = predictions(fit, {"o": [0]})
    assert (row.q5, row.q95) == (0, 1)
    assert (row.mean, row.expected.mean) == pytest.approx((2 / 3, 2 / 3), abs=0.03)


def test_an_outcome_with_no_mean_has_null_expectations():
    fit = mixwell.sample("param b ~ normal(0, 5); y ~ cauchy(b * x, 1)", DATA, seed=1)
    row = json.loads(predict(fit.model, fit.draws, from_python({"x": [1]}), 1).model_dump_json())[
        "predictions"
    ][0]
    assert set(row["expected"].values()) == {None}
    assert row["q95"] - row["q5"] == pytest.approx(2 * stats.cauchy.ppf(0.95), rel=0.2)


@pytest.mark.parametrize(
    "likelihood",
    ["categorical(p)", "categorical_logit(log(p))", "mixture([0.5, 0.5], categorical(p), categorical(p))"],
)
def test_the_codes_of_unordered_categories_are_not_summarised(likelihood):
    fit = mixwell.sample(f"param p[3]: simplex; y ~ {likelihood}", {"y": [0, 2, 2, 1, 0]}, draws=20, seed=1)
    (row,) = json.loads(predict(fit.model, fit.draws, from_python([{}]), 1).model_dump_json())["predictions"]
    assert set(row.pop("expected").values()) == set(row.values()) == {None}


def test_two_categories_keep_the_probability_of_the_second():
    fit = mixwell.sample("param p[2]: simplex; y ~ categorical(p)", {"y": [1] * 7 + [0]}, seed=1)
    assert predictions(fit, [{}])[0].expected.mean == pytest.approx(0.8, abs=0.02)
