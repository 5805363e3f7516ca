"""Summaries with intervals, and expressions over a fit."""

import arviz as az
import numpy as np
import pytest
from scipy import integrate, stats

import mixwell
from mixwell.analysis import evaluations
from mixwell.errors import InputError, LimitError

RNG = np.random.default_rng(0)
X, G = RNG.normal(5, 2, 30), np.tile(list("abc"), 10)
MODEL = """
param a[g] ~ normal(0, 5); param b ~ normal(0, 5); param .s ~ half_normal(2); param M[2, 3] ~ normal(0, 1)
mu = a[g] + b * (x - mean(x)) + 0.1 * (g == "b")
report revenue = price * b
y ~ normal(mu, .s)
"""


@pytest.fixture(scope="module")
def fit():
    return mixwell.sample(
        MODEL, {"x": X, "g": G, "y": X + RNG.normal(size=30), "price": 3}, seed=1, draws=100
    )


def draws_of(fit, text, data=None):
    return np.array(fit.evaluate({"it": text}, data, draws=400).draws["it"])


def flat(fit, name):
    return fit[name].reshape(400, *fit[name].shape[2:])


def test_intervals_agree_with_arviz_and_are_keyed_as_written(fit):
    rows = fit.summary(["a[b]", ".s"], quantiles=[0, 0.025, "0.50"], hdi=0.95)
    assert [row.name for row in rows] == ["a[b]", ".s"]
    for row, draws in zip(rows, (fit["a"][..., 1], fit[".s"]), strict=True):
        exact = np.quantile(draws, [0, 0.025, 0.5])
        assert row.quantiles == pytest.approx(dict(zip(["0", "0.025", "0.50"], exact, strict=True)))
        assert row.hdi == az.hdi(draws.ravel(), 0.95).tolist()
        assert row.ess_bulk == pytest.approx(az.ess(draws), rel=0.01)
    assert [row.model_dump() for row in fit.summary()] == [row.model_dump() for row in fit.result.summary]


@pytest.mark.parametrize(
    "options", [{"quantiles": [95]}, {"quantiles": ["nan"]}, {"hdi": 1}, {"variables": "c"}]
)
def test_a_bad_summary_is_refused_at_its_field(fit, options):
    with pytest.raises(InputError) as caught:
        fit.summary(**options)
    assert caught.value.problems[0].pointer.startswith(f"/{next(iter(options))}")


def test_an_ab_test_agrees_with_its_closed_form():
    model = "param a ~ beta(1, 1); param b ~ beta(1, 1); ya ~ binomial(200, a); yb ~ binomial(200, b)"
    fit = mixwell.sample(model, {"ya": 20, "yb": 28}, seed=1)
    lift, wins, again = fit.evaluate({"lift": "b / a - 1", "wins": "b > a", "again": "lift > 0"}).summary
    a, b = stats.beta(21, 181), stats.beta(29, 173)
    assert abs(wins.mean - integrate.quad(lambda p: b.pdf(p) * a.cdf(p), 0, 1)[0]) < 5 * wins.mcse_mean
    assert abs(lift.mean - (b.mean() * 201 / 20 - 1)) < 5 * lift.mcse_mean
    assert lift.mcse_mean == pytest.approx(az.mcse(fit["b"] / fit["a"]), rel=0.01)
    assert again.mean == wins.mean


def test_expressions_read_variables_names_and_data(fit, monkeypatch):
    a, b, m = flat(fit, "a"), flat(fit, "b"), flat(fit, "M")
    mu = np.tile(a, 10) + b[:, None] * (X - X.mean()) + 0.1 * (G == "b")
    monkeypatch.setattr(evaluations, "HELD_VALUES", 2800)  # So that a long vector takes several blocks.
    assert draws_of(fit, "mu") == pytest.approx(mu)
    assert draws_of(fit, "mean(mu * x)") == pytest.approx((mu * X).mean(axis=1))
    assert draws_of(fit, 'a["c"] - a["a"] + revenue') == pytest.approx(a[:, 2] - a[:, 0] + 3 * b)
    assert draws_of(fit, "M") == pytest.approx(m)
    assert draws_of(fit, "transpose(M)") == pytest.approx(m.transpose(0, 2, 1))
    assert draws_of(fit, "`a[b]` + `M[1,2]`") == pytest.approx(a[:, 1] + m[:, 1, 2])
    rows = fit.evaluate({"e": "exp(a)", "n": "sum(x > 0)"}).summary
    assert [row.name for row in rows] == ["e[a]", "e[b]", "e[c]", "n"]
    assert (rows[-1].mean, rows[-1].sd) == ((X > 0).sum(), 0)


def test_a_what_if_replaces_inputs_but_keeps_the_fits_centre(fit):
    a, b = flat(fit, "a"), flat(fit, "b")
    assert draws_of(fit, "revenue - cost", {"price": 5, "cost": 1}) == pytest.approx(5 * b - 1)
    assert draws_of(fit, "mean(mu)", {"x": 9, "g": "c"}) == pytest.approx(a[:, 2] + b * (9 - X.mean()))
    assert draws_of(fit, "mu + mean(x)", {"x": [1], "g": ["a"]})[:, 0] == pytest.approx(
        a[:, 0] + b * (1 - X.mean()) + 1
    )


@pytest.mark.parametrize(
    ("text", "data", "pointer", "words"),
    [
        ("revenu", None, "/expressions/it", "Did you mean `revenue`"),
        ("a[b] +", None, "/expressions/it", "Unexpected end"),
        ("b; param c", None, "/expressions/it", "one formula"),
        ("a[zz]", None, "/expressions/it", "in quotes"),
        ('mean(g == "z")', None, "/expressions/it", "No row of `g`"),
        ("a + x", None, "/expressions/it", "do not match"),
        ("revenue", {"prise": 1}, "/data/prise", "Did you mean `price`"),
        ("mean(mu)", {"g": "z"}, "/data/g", "not in the training data"),
        ("mean(mu)", {"x": [None] * 30}, "/data/x", "lacks a value"),
    ],
)
def test_a_fault_points_at_its_cause(fit, text, data, pointer, words):
    with pytest.raises(InputError, match=words) as caught:
        fit.evaluate({"it": text}, data)
    assert caught.value.problems[0].pointer == pointer


def test_an_answer_past_the_limit_is_refused(fit):
    with pytest.raises(LimitError, match="max_output_values"):
        fit.evaluate({"it": "b * w"}, {"w": np.ones(100_000)}, draws=400)


def test_an_expression_leaves_the_model_as_it_was():
    model = "param a[g] ~ normal(0, 1); y ~ normal(a[g], 1)"
    fit = mixwell.sample(model, {"g": list("abc"), "y": [1, 2, 3]}, seed=1, draws=50)
    before = fit.predict({"g": ["a"]})
    fit.evaluate({"joins_two_axes": "a - y"})
    assert fit.predict({"g": ["a"]}) == before


def test_stan_variables_are_indexed_from_one_as_in_its_summary():
    program = """data { int n; } parameters { matrix[2, 3] m; vector[n] v; }
    model { to_vector(m) ~ std_normal(); v ~ std_normal(); } generated quantities { real t = 2 * v[1]; }"""
    fit = mixwell.sample({"stan": program}, {"n": 3}, seed=1, draws=100)
    v, m = flat(fit, "v"), flat(fit, "m")
    assert draws_of(fit, "t + v[3] + m[2, 1] + n") == pytest.approx(2 * v[:, 0] + v[:, 2] + m[:, 1, 0] + 3)
    assert draws_of(fit, "v[2:3]") == pytest.approx(v[:, 1:])
    assert [row.name for row in fit.evaluate({"w": "v"}).summary] == ["w[1]", "w[2]", "w[3]"]
    with pytest.raises(InputError, match="from 1 to 3"):
        fit.evaluate({"it": "v[0]"})
    with pytest.raises(InputError, match="not run again"):
        fit.evaluate({"it": "t"}, {"n": 4})
