import numpy as np
import pytest
from scipy import stats

import mixwell
from mixwell.analysis.loo import loo
from tests.core.stan_programs import build, draws

HEAD = "parameters { real a; }\ntransformed parameters { real twice = 2 * a; }\ngenerated quantities {\n"
OVERFLOW = """data { int N; array[N] int y; } parameters { real a; }
model { a ~ normal(0, 2); y ~ poisson_log(a); } generated quantities {
  vector[N] log_lik;
  for (n in 1:N) log_lik[n] = poisson_log_lpmf(y[n] | a);
  int far = poisson_log_rng(a * 14);
}"""


@pytest.mark.parametrize(
    ("body", "lost"),
    [
        ("real x = a; int<lower=0> k = poisson_log_rng(a); real z = normal_rng(0, 1);", "k"),
        ("int k = poisson_log_rng(a); int big = k > 5; real z = big + 1; real x = a;", "k big z"),
        ("vector[3] x; array[3] int k; for (n in 1:3) { k[n] = poisson_log_rng(a * n); x[n] = a; }", "k"),
        (
            "array[2] int k = neg_binomial_2_log_rng([0, a], 50); real x = a; real z = normal_rng(0, 9 - a);",
            "k z",
        ),
        ("real x = 1; real z = 1; if (poisson_log_rng(a) > 3) x = 2; else x = 3;", "x"),
        (
            "int k = poisson_log_rng(a); real x; real z = a; { vector[k] v = rep_vector(1, k); x = sum(v); }",
            "k x",
        ),
        ("int k = 0; real x = a; while (k < 3) k += poisson_log_rng(a);", "k"),
        (
            "int k; int n = 0; real x = a; while (1) { k = poisson_log_rng(a); if (k > 0) break; n += 1; }",
            "k n",
        ),
        ("vector[2] v = multi_normal_rng([0, 0]', [[1, a / 9], [a / 9, 1]]); real x = a;", "v"),
        ("real x = normal_lpdf(0 | 0, 9 - a); real z = normal_rng(0, 1);", "x"),
        ("int k = neg_binomial_rng(exp(a), 1); real x = a;", "k"),
    ],
)
def test_a_failed_call_loses_only_what_depends_on_it(body, lost):
    model = build(HEAD + body + "}")
    values = draws(model, [1, 50])
    assert all(np.isfinite(value[0]).all() for value in values.values())
    assert {name for name, value in values.items() if np.isnan(value[1]).all()} == set(lost.split())
    assert all(np.isfinite(value[1]).all() for name, value in values.items() if name not in lost.split())
    assert values["twice"][1] == 100
    assert model.value_warnings()
    assert all("on line 4" in warning.message for warning in model.value_warnings())
    draws(model, [1])
    assert not model.value_warnings()


def test_what_is_kept_is_not_biased_by_the_failure():
    body = """vector[2] u; array[2] int k; array[2] real z;
        for (n in 1:2) { u[n] = std_normal_rng(); k[n] = poisson_log_rng(40 * u[n]);
        z[n] = normal_rng(k[n], 1); }}"""
    model = build(HEAD + body)
    values = draws(model, np.zeros(1500))
    assert (np.isnan(values["k"][:, 0]) == (40 * values["u"].max(axis=1) > 30 * np.log(2))).all()
    assert all(stats.kstest(column, "norm").pvalue > 1e-3 for column in values["u"].T)
    assert (draws(build(HEAD + body), np.zeros(20), first_draw=700)["u"] == values["u"][700:720]).all()


def test_a_call_may_fail_wherever_stanli_tries_it():
    body = "real x = a; int k = poisson_log_rng(100 - a); real total; { vector[k] v; total = rows(v); } }"
    values = draws(build(HEAD + body), [0, 99])
    assert values["x"].tolist() == [0, 99]
    assert np.isnan(values["k"][0])
    assert values["total"][1] == values["k"][1]


@pytest.mark.parametrize("body", ["real<upper=9> x = a;", 'real x = exp(a); if (a > 9) reject("no");'])
def test_a_rejected_draw_has_no_generated_quantities_and_a_warning(body):
    model = build(HEAD + "real z = a;" + body + "}")
    values = draws(model, [1, 50])
    np.testing.assert_array_equal([values["twice"], values["z"]], [[2, 100], [1, np.nan]])
    assert "rejected the generated quantities" in model.value_warnings()[0].message


def test_loo_works_and_a_warning_names_the_call():
    data = {"N": 8, "y": [2, 3, 1, 4, 2, 5, 3, 2]}
    fit = mixwell.sample({"stan": OVERFLOW}, data, seed=1)
    (warning,) = fit.result.diagnostics.warnings
    assert fit.converged
    assert warning.code == "undefined_generated"
    assert "`poisson_log_rng` on line 5 failed, so `far`" in warning.message
    assert "poisson_log_rng: Log rate parameter" in fit.result.output
    assert (np.isnan(fit["far"]) == (14 * fit["a"] > 30 * np.log(2))).all()
    assert fit["log_lik"] == pytest.approx(stats.poisson.logpmf(data["y"], np.exp(fit["a"])[..., None]))
    assert np.isfinite(loo(fit.model, fit.draws).elpd)


@pytest.mark.parametrize("parameters", ["", "parameters { vector[0] none; }"])
def test_a_program_without_parameters_is_simulated(parameters):
    program = (
        f"data {{ real mu; }} {parameters} generated quantities {{ real y = normal_rng(mu, 2); int c = 7; }}"
    )
    fit = mixwell.sample({"stan": program}, {"mu": 3}, seed=1)
    assert fit.converged
    assert not fit.result.diagnostics.warnings
    assert [row.name for row in fit.result.summary] == ["y", "c"]
    assert stats.kstest(fit["y"].ravel(), "norm", (3, 2)).pvalue > 1e-3


def test_random_numbers_are_uniform_and_independent_within_and_between_draws():
    # More than the generator holds at once, so that it has to step on from the state that it was given.
    model = build(HEAD + "array[40] real u = uniform_rng(rep_array(0, 40), 1); }")
    u = draws(model, np.zeros(5000))["u"]
    assert len(np.unique(u)) == u.size
    assert min(stats.kstest(column, "uniform").pvalue for column in u.T) > 1e-4
    correlations = np.corrcoef(np.hstack([u[:-1], u[1:]]).T) - np.eye(80)
    assert np.abs(correlations).max() < 5 / np.sqrt(len(u))


def test_reductions_of_generated_integers_and_generated_indices_are_not_interpreted():
    program = """data { array[3] int sizes; } parameters { vector[5] a; } generated quantities {
        array[5] int k = poisson_log_rng(a); array[5] int place; vector[sum(sizes)] ones = rep_vector(1, 6);
        int total = sum(k); int least = min(k); int most = max(k[2:]);
        { array[5] int order = sort_indices_asc(a); for (n in 1:5) place[order[n]] = n; } }"""
    model, a = build(program, {"sizes": [1, 2, 3]}), np.random.default_rng(0).normal(2, 1, (50, 5))
    values = draws(model, a)
    assert not model._bound.column_program.interprets_columns
    assert (values["total"] == values["k"].sum(axis=1)).all()
    assert (values["least"] == values["k"].min(axis=1)).all()
    assert (values["most"] == values["k"][:, 1:].max(axis=1)).all()
    assert (values["place"] == stats.rankdata(a, axis=1)).all()
    # A failure is still traced to its statement.
    values = draws(model, [50, 4, 3, 2, 1])
    assert np.isnan(values["total"]).all() and values["place"].tolist() == [[5, 4, 3, 2, 1]]


def test_a_generated_index_out_of_range_is_an_error():
    body = "vector[3] v = rep_vector(0, 3); int k = 2 + 5 * (a > 9) + bernoulli_rng(0.5); v[k] = 1; }"
    model = build(HEAD + body)
    values = draws(model, [1, 50])["v"]
    assert not model._bound.column_program.interprets_columns
    assert values[0].sum() == 1 and np.isnan(values[1]).all()
