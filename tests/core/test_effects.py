import numpy as np
import pytest
from scipy.special import expit

import mixwell
from mixwell.errors import InputError

RNG = np.random.default_rng(0)
DOSE, AGE, ARM = (
    RNG.uniform(0, 10, 200),
    RNG.normal(size=200).round(),
    RNG.choice(["a", "b"], 200, p=[0.3, 0.7]),
)
DATA = {
    "dose": DOSE,
    "age": AGE,
    "arm": ARM,
    "y": RNG.random(200) < expit(0.4 * DOSE - 2 + AGE),
    "spare": AGE,
}
MODEL = """
param a ~ normal(0, 3); param b[arm] ~ normal(0, 1); param c ~ normal(0, 1)
y ~ bernoulli_logit(a + b[arm] * (dose - mean(dose)) + c * age)
"""


@pytest.fixture(scope="module")
def fit():
    return mixwell.sample(MODEL, DATA, seed=1, draws=100)


def chances(fit, dose=DOSE, age=AGE, arm=ARM):
    """Draws × rows, and the slope in `dose`."""
    slope = fit["b"].reshape(-1, 2)[:, (np.atleast_1d(arm) == "b").astype(int)]
    p = expit(fit["a"].reshape(-1, 1) + slope * (dose - DOSE.mean()) + fit["c"].reshape(-1, 1) * age)
    return p, slope * p * (1 - p)


def test_predictions_contrasts_and_slopes_are_averages_within_each_draw(fit):
    answer = fit.effects("dose", values=[2, 8], by="arm", draws=400, hdi=0.9)
    for k, arm in enumerate("ab"):
        low, high = (chances(fit, dose)[0][:, arm == ARM].mean(axis=1) for dose in (2, 8))
        first, second = answer.predictions[2 * k : 2 * k + 2]
        assert (first.value, second.value, second.by) == (2, 8, {"arm": arm})
        assert first.draws == pytest.approx(low) and second.sd == pytest.approx(high.std(ddof=1))
        contrast = answer.contrasts[k]
        assert (contrast.value, contrast.reference, len(contrast.hdi)) == (8, 2, 2)
        assert contrast.draws == pytest.approx(high - low)
        assert answer.slopes[k].draws == pytest.approx(chances(fit)[1][:, arm == ARM].mean(axis=1))
    assert answer.slope.draws == pytest.approx(chances(fit)[1].mean(axis=1))


def test_labels_are_contrasted_and_have_no_slope(fit):
    answer = fit.effects("arm")
    difference = (chances(fit, arm="b")[0] - chances(fit, arm="a")[0]).mean(axis=1)
    (contrast,) = answer.contrasts
    assert (answer.values, answer.slope) == (["a", "b"], None)
    assert (contrast.mean, contrast.probability_positive) == pytest.approx(
        (difference.mean(), (difference > 0).mean())
    )


@pytest.mark.parametrize("weights", [[1, 3, 0], "n"])
def test_given_rows_and_weights_poststratify(fit, weights):
    cells = {"age": [0, 1, 2], "arm": "b", "n": [1, 3, 0]}
    answer = fit.effects("dose", cells, values=[5], weights=weights)
    p, slope = chances(fit, 5, np.array([0, 1]), "b")
    assert answer.predictions[0].mean == pytest.approx((p @ [0.25, 0.75]).mean())
    assert answer.slope.mean == pytest.approx((slope @ [0.25, 0.75]).mean())


def test_a_column_of_the_groups_is_not_taken_for_rows_that_merge_to_as_many():
    data = {"g": [0, 1, 2] * 4, "x": np.arange(12.0), "u": [3.0, 1.0, 2.0], "y": np.arange(12.0) % 5}
    model = "param a[3] ~ normal(u, 1); param b ~ normal(0, 1); y ~ normal(a[g] + b * x, 1)"
    fit, rows = mixwell.sample(model, data, seed=1), {"g": [2, 0, 1, 2], "x": [1, 1, 1, 1]}
    assert fit.effects("x", rows | {"u": data["u"]}) == fit.effects("x", rows)
    rows = {"g": [2, 0, 1]}
    assert fit.effects("x", rows | {"u": data["u"]}) == fit.effects("x", rows)


def test_default_values_span_the_fitted_range(fit):
    doses = fit.effects("dose").values
    assert (len(doses), doses[0], doses[-1]) == (11, DOSE.min(), DOSE.max())
    assert fit.effects("age").values == np.unique(AGE).tolist()


@pytest.mark.parametrize(
    ("of", "options", "pointer"),
    [
        ("doze", {}, "/of"),
        ("spare", {}, "/of"),
        ("y", {}, "/of"),
        ("arm", {"values": ["a", "z"]}, "/values/1"),
        ("dose", {"values": [1, "high"]}, "/values/1"),
        ("dose", {"by": "dose"}, "/by"),
        ("dose", {"by": "arms"}, "/by"),
        ("dose", {"weights": [1, 2]}, "/weights"),
        ("dose", {"weights": "age"}, "/weights"),
        ("dose", {"data": {"arm": ["a"]}}, "/data/age"),
        ("dose", {"data": {"arm": ["a"], "age": [1, 2]}}, "/data/age"),
    ],
)
def test_a_fault_points_at_its_field(fit, of, options, pointer):
    with pytest.raises(InputError) as caught:
        fit.effects(of, **options)
    assert caught.value.problems[0].pointer == pointer


def test_a_slope_holds_at_the_edge_of_a_domain_and_is_null_at_a_step():
    x = np.append(0, np.geomspace(0.01, 100, 49))
    data = {"x": x, "w": x + 0.001, "k": np.arange(50) % 3, "y": RNG.normal(size=50)}
    model = "param b ~ normal(1, 0.1); y ~ normal(b * (x^1.5 + log(w) + (k == 1)), 500)"
    fit = mixwell.sample(model, data, seed=1, draws=50)
    assert fit.effects("x").slope.mean == pytest.approx(fit["b"].mean() * 1.5 * np.sqrt(x).mean(), rel=1e-3)
    assert fit.effects("w").slope.mean == pytest.approx(fit["b"].mean() * (1 / data["w"]).mean(), rel=1e-3)
    assert fit.effects("k").slope is None


def test_a_new_group_is_the_same_at_every_value_and_the_typical_one_needs_no_column():
    data = {"x": DOSE, "g": np.arange(200) % 8, "y": DOSE + RNG.normal(size=200) + np.arange(200) % 8}
    fit = mixwell.sample({"formula": "y ~ x + (1 | g)"}, data, seed=1, draws=50)
    new = fit.effects("x", {"g": [99]}, values=[0, 1])
    assert new.contrasts[0].sd == pytest.approx(fit["x"].std(ddof=1))
    typical = fit.effects("x", [{}], values=[0], group_effects=False)
    assert typical.predictions[0].mean == pytest.approx(fit["Intercept"].mean())


def test_unordered_categories_have_an_effect_on_each_level():
    model = "param b[3] ~ normal(0, 1); y ~ categorical_logit(columns(b[0] * x, b[1] * x, b[2] * x))"
    fit = mixwell.sample(model, {"x": AGE, "y": RNG.integers(0, 3, 200)}, seed=1, draws=50)
    answer, odds = fit.effects("x", values=[0, 1]), np.exp(fit["b"])
    exact = (odds / odds.sum(axis=-1, keepdims=True)).mean(axis=(0, 1))
    assert list(answer.predictions[1].probabilities.values()) == pytest.approx(exact)
    assert [each.mean for each in answer.contrasts[0].levels.values()] == pytest.approx(exact - 1 / 3)
    assert answer.contrasts[0].mean is answer.slope.mean is None
    assert sum(each.mean for each in answer.slope.levels.values()) == pytest.approx(0, abs=1e-8)


def test_one_of_several_outcomes_is_named():
    model = "param a ~ normal(0, 1); y ~ normal(a * x, 1); w ~ normal(2 * a * x, 1)"
    fit = mixwell.sample(model, {"x": AGE, "y": AGE, "w": AGE}, seed=1, draws=50)
    assert fit.effects("x", outcome="w").slope.mean == pytest.approx(2 * fit["a"].mean())


def test_rows_count_as_often_as_they_did_in_the_fit():
    data = {"x": [0, 1, 0, 1], "z": [0, 0, 1, 1], "y": [1, 2, 4, 6], "n": [9, 9, 1, 1]}
    fit = mixwell.sample({"formula": "y | weights(n) ~ x + z"}, data, seed=1, draws=50)
    (row,) = fit.effects("x", values=[0]).predictions
    assert row.mean == pytest.approx(fit["Intercept"].mean() + 0.1 * fit["z"].mean())
