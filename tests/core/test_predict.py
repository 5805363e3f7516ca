import io
import json

import arviz as az
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import mixwell
from mixwell.errors import InputError, LimitError

RNG = np.random.default_rng(0)
X = RNG.normal(5, 2, 120)
G = np.repeat(list("abcdef"), 20)
DATA = {"x": X, "g": G, "y": 1 + 2 * X + np.repeat([-3, -2, 0, 0, 2, 3], 20) + RNG.normal(0, 0.5, 120)}


def predictions(fit, data, seed=1):
    return fit.predict(data, seed=seed).predictions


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


def test_many_new_groups_are_drawn_in_parts_that_keep_each_group_whole(monkeypatch):
    fit = mixwell.sample(
        {"formula": "y ~ x + (1 | g) + (1 | h)"}, DATA | {"h": np.arange(120) % 5}, seed=1, draws=50
    )
    monkeypatch.setattr("mixwell.analysis.predict._NEW_GROUP_VALUES", 1000)
    fit.model.checked.limits.max_array_elements = 4000  # All 40 groups at once would be refused.
    g = np.arange(120) % 40
    rows = {"x": X, "g": [f"new{k}" for k in g], "h": np.where(g < 2, 99, 0)}
    draws = np.array(fit.predict(rows, draws=200).expected_draws) - fit["x"].reshape(-1, 1) * X
    assert draws[:, :40] == pytest.approx(draws[:, 80:]) and len(np.unique(draws[0, :40])) == 40
    with pytest.raises(InputError, match="row 119"):
        fit.predict(rows | {"x": [*X[:119], None]})


def test_a_binary_outcome_is_drawn_and_its_expectation_is_a_probability():
    fit = mixwell.sample(
        "param p ~ beta(1, 1); y ~ bernoulli_logit(logit(p) + o)", {"y": [1, 1, 1, 0], "o": [0] * 4}, seed=1
    )
    (row,) = predictions(fit, {"o": [0]})
    assert (row.q5, row.q95) == (0, 1)
    assert (row.mean, row.expected.mean) == pytest.approx((2 / 3, 2 / 3), abs=0.03)


def test_an_outcome_with_no_mean_has_null_expectations():
    fit = mixwell.sample("param b ~ normal(0, 5); y ~ cauchy(b * x, 1)", DATA, seed=1)
    row = json.loads(fit.predict({"x": [1]}, seed=1).model_dump_json())["predictions"][0]
    assert set(row["expected"].values()) == {None}
    assert row["q95"] - row["q5"] == pytest.approx(2 * stats.cauchy.ppf(0.95), rel=0.2)


@pytest.mark.parametrize(
    "likelihood",
    ["categorical(p)", "categorical_logit(log(p))", "mixture([0.5, 0.5], categorical(p), categorical(p))"],
)
def test_the_codes_of_unordered_categories_are_not_summarised(likelihood):
    fit = mixwell.sample(f"param p[3]: simplex; y ~ {likelihood}", {"y": [0, 2, 2, 1, 0]}, draws=20, seed=1)
    (row,) = json.loads(fit.predict([{}], seed=1).model_dump_json())["predictions"]
    means = fit["p"].mean(axis=(0, 1))
    assert row.pop("probabilities") == pytest.approx(dict(zip("012", means, strict=True)))
    assert row.pop("row") == 0
    assert set(row.pop("expected").values()) == set(row.values()) == {None}


def test_two_categories_keep_the_probability_of_the_second():
    fit = mixwell.sample("param p[2]: simplex; y ~ categorical(p)", {"y": [1] * 7 + [0]}, seed=1)
    assert predictions(fit, [{}])[0].expected.mean == pytest.approx(0.8, abs=0.02)


def test_draws_are_joint_across_rows_and_give_the_intervals(line):
    answer = line.predict({"x": [0, 30]}, draws=8000, quantiles=[0.025, "0.50"], hdi=0.8)
    means = line["a"].reshape(-1, 1) + line["b"].reshape(-1, 1) * (np.array([0, 30]) - X.mean())
    assert np.array(answer.expected_draws) == pytest.approx(means)
    outcomes, row = np.array(answer.draws), answer.predictions[1]
    assert (outcomes - means).std(axis=0) == pytest.approx(2, rel=0.05)
    low, middle = np.quantile(outcomes[:, 1], [0.025, 0.5])
    assert row.quantiles == pytest.approx({"0.025": low, "0.50": middle})
    assert row.hdi == pytest.approx(az.hdi(outcomes[:, 1], 0.8))
    assert row.expected.hdi == pytest.approx(az.hdi(means[:, 1], 0.8))


def test_one_draw_for_each_seed_is_a_draw_from_the_posterior(line):
    firsts = {line.predict({"x": [0]}, draws=1, seed=seed).expected_draws[0][0] for seed in range(10)}
    assert len(firsts) > 7
    assert line.predict({"x": [0]}, draws=3).predictions == line.predict({"x": [0]}).predictions


def test_what_cannot_be_given_is_refused(line):
    with pytest.raises(InputError, match="kept 8,000 draws"):
        line.predict({"x": [0]}, draws=8001)
    with pytest.raises(LimitError, match="max_output_values"):
        line.predict({"x": np.zeros(100_000)}, draws=1000)
    with pytest.raises(InputError, match="no `x`"):
        line.predict([])
    with pytest.raises(InputError, match="Did you mean `quantiles`"):
        line.predict(quantile=[0.1])


@pytest.mark.parametrize(
    ("model", "typical"),
    [
        ({"formula": "y ~ x + (1 + x | g)"}, lambda fit: fit["Intercept"] + 2 * fit["x"]),
        ("param a[g] ~ normal(m, t); y ~ normal(a[g] + b * x, 1)", lambda fit: fit["m"] + 2 * fit["b"]),
        (
            "param z[g] ~ normal(0, 1); a = m + t * z; y ~ normal(a[g] + b * x, 1)",
            lambda fit: fit["m"] + 2 * fit["b"],
        ),
        ("param a[6] ~ normal(m, t); y ~ normal(a[j - 1] + b * x, 1)", lambda fit: fit["m"] + 2 * fit["b"]),
        (
            "param a[g] ~ lognormal(m, t); y ~ normal(log(a[g]) + b * x, 1)",
            lambda fit: fit["m"] + 2 * fit["b"],
        ),
    ],
)
def test_the_typical_group_needs_no_group_column(model, typical):
    shared = "param m ~ normal(0, 3); param b ~ normal(0, 3); param t ~ half_normal(2); "
    data = DATA | {"j": np.repeat(np.arange(1, 7), 20)}
    fit = mixwell.sample(shared + model if isinstance(model, str) else model, data, seed=1, draws=50)
    for rows in ({"x": [2]}, {"x": [2, 2], "g": ["a", "new"]}):
        answer = fit.predict(rows, group_effects=False, draws=200)
        assert np.array(answer.expected_draws)[:, -1] == pytest.approx(typical(fit).ravel())
    fitted = fit.predict(group_effects=False).predictions
    assert fitted[0].expected == fit.predict({"x": X}, group_effects=False).predictions[0].expected


def test_the_typical_group_keeps_fixed_effects_and_group_level_predictors():
    data = DATA | {"h": np.tile(list("uv"), 60), "u": np.arange(6.0)}
    fit = mixwell.sample({"formula": "y ~ h + (1 | g:h)"}, data, seed=1, draws=50)
    (row,) = fit.predict({"h": ["v"]}, group_effects=False).predictions
    assert row.expected.mean == pytest.approx(fit["Intercept"].mean() + fit["h[v]"].mean())
    text = (
        "param c ~ normal(0, 1); param t ~ half_normal(2); param a[g] ~ normal(c * u, t); y ~ normal(a[g], 5)"
    )
    fit = mixwell.sample(text, data, seed=1, draws=50)
    (row,) = fit.predict({"g": ["c"]}, group_effects=False).predictions
    assert row.expected.mean == pytest.approx(2 * fit["c"].mean())
    with pytest.raises(InputError, match="no `g`"):
        fit.predict([{}], group_effects=False)


@pytest.mark.parametrize("levels", [["low", "mid", "high"], [1, 2, 5]])
def test_an_ordinal_outcome_gives_each_levels_probability_under_its_own_label(levels):
    data = {"x": X, "y": np.array(levels)[np.digitize(X + RNG.logistic(size=120), [4, 6])]}
    fit = mixwell.sample({"formula": "y ~ x", "family": "ordinal", "levels": levels}, data, seed=1, draws=50)
    answer = fit.predict({"x": [3, 6]})
    below = special.expit(fit["threshold"] - 6 * fit["x"][..., None]).mean(axis=(0, 1))
    exact = dict(zip(map(str, levels), np.diff([0, *below, 1]), strict=True))
    assert answer.predictions[1].probabilities == pytest.approx(exact)
    assert (answer.outcome, list(answer.levels)) == ("y", list(exact))


@pytest.mark.parametrize(("format", "read"), [("csv", pd.read_csv), ("parquet", pd.read_parquet)])
def test_a_table_holds_the_same_figures_and_the_rows_numbers(format, read):
    fit = mixwell.sample({"formula": "y ~ x"}, DATA | {"x": [None, *X[1:]]}, missing="drop", seed=1, draws=50)
    options = {"quantiles": [0.1], "hdi": 0.9, "draws": 2}
    table, answer = read(io.BytesIO(fit.predict(format=format, **options))), fit.predict(**options)
    assert table["row"].tolist() == list(range(1, 120))
    assert table["quantile_0.1"].tolist() == pytest.approx([r.quantiles["0.1"] for r in answer.predictions])
    assert table["expected_hdi_high"].tolist() == pytest.approx(
        [r.expected.hdi[1] for r in answer.predictions]
    )
    assert table["expected_draw_1"].tolist() == pytest.approx(answer.expected_draws[1])


@pytest.mark.cases
def test_the_typical_patient_of_epilepsy_is_that_of_brms(cases):
    """The figures are those that the README of brms prints for `re_formula = NA`, from 4,000 draws."""
    model = {"formula": "count ~ zAge + zBase * Trt + (1 | patient)", "family": "poisson"}
    fit = mixwell.sample(model, pd.read_csv(cases.parent / "data" / "epilepsy.csv"), seed=1)
    answer = fit.predict(
        {"Trt": [0, 1], "zAge": 0, "zBase": 0}, group_effects=False, quantiles=[0.025, 0.975]
    )
    for row, brms in zip(
        answer.predictions, [(5.95, 0.74, 4.64, 7.54), (4.54, 0.53, 3.59, 5.64)], strict=True
    ):
        expected = row.expected
        assert [expected.mean, expected.sd, *expected.quantiles.values()] == pytest.approx(
            brms, abs=0.3 * brms[1]
        )
    assert [row.sd for row in answer.predictions] == pytest.approx([2.57, 2.13], abs=0.2)


def test_predictions_of_the_fitted_rows_show_which_were_dropped():
    data = {"x": [1, None, 3, 4], "y": [1, 2, 3, 5]}
    fit = mixwell.sample("param b ~ normal(0, 5); y ~ normal(b * x, 1)", data, missing="drop", seed=1)
    assert [each.row for each in fit.predict().predictions] == [0, 2, 3]
