"""A comparison ranks only scores of one kind."""

import functools

import pytest

import mixwell
from mixwell.analysis.loo import compare, loo
from mixwell.errors import InputError
from mixwell.frontends.stan.language.source import Source
from mixwell.frontends.stan.scoring import scoring_of
from mixwell.schema.outputs import Loo

DATA = {"y": [2, 0, 1, 0, 3, 1], "late": [0, 0, 0, 0, 1, 0], "other": [1, 0, 0, 0, 0, 0], "z": [0.5] * 6}
ZEROS = "mixture([0.3, 0.7], %s, %s)"


@functools.cache
def loo_of(likelihood):
    text = likelihood if "~" in likelihood else f"y ~ {likelihood}"
    fit = mixwell.sample(f"param m ~ gamma(2, 1); {text}", DATA, draws=30, warmup=30, seed=1)
    return loo(fit.model, fit.draws)


@functools.cache
def stan_loo(expression):
    program = f"""data {{ array[6] int y; }} parameters {{ real<lower=0> m; }} model {{ y ~ poisson(m); }}
    generated quantities {{ vector[6] log_lik; for (n in 1:6) log_lik[n] = {expression}; }}"""
    fit = mixwell.sample({"stan": program}, {"y": DATA["y"]}, draws=30, warmup=30, seed=1)
    return loo(fit.model, fit.draws)


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        ("poisson(m)", "normal(m, 1)", "row 0 .*`probability` in job a and `density`"),
        ("normal(m, 1)", "censored(normal(m, 1), right=late)", "row 4 .*`right-censored`"),
        ("censored(normal(m, 1), right=other)", "censored(normal(m, 1), right=late)", "row 0"),
        (
            "censored(normal(m, 1), left=late)",
            "censored(normal(m, 1), right=late)",
            "row 4 .*`left-censored`",
        ),
        ("normal(m, 1)", ZEROS % ("poisson(0)", "normal(m, 1)"), "row 1 .*`probability`"),
        ("y ~ poisson(m); z ~ normal(m, 1)", "y ~ normal(m, 1); z ~ normal(m, 1)", "row 0"),
    ],
)
def test_rows_that_are_scored_differently_are_refused(first, second, cause):
    with pytest.raises(InputError, match=cause) as caught:
        compare({"a": loo_of(first), "b": loo_of(second)})
    assert caught.value.problems[0].pointer == "/jobs/1"


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("poisson(m)", ZEROS % ("poisson(0)", "poisson(m)")),
        ("normal(m, 1)", "censored(normal(m, 1), right=0 * late)"),
        ("y ~ poisson(m); z ~ normal(m, 1)", "z ~ normal(m, 2); y ~ poisson(m)"),
    ],
)
def test_rows_that_are_scored_alike_are_ranked(first, second):
    comparison = compare({"a": loo_of(first), "b": loo_of(second)})
    assert "scoring_unknown" not in [warning.code for warning in comparison.warnings]


def test_a_stan_program_is_checked_as_far_as_its_text_shows():
    assert compare({"a": loo_of("poisson(m)"), "b": stan_loo("poisson_lpmf(y[n] | m)")}).ranking
    with pytest.raises(InputError, match="`density` in job a"):
        compare({"a": loo_of("normal(m, 1)"), "b": stan_loo("poisson_lpmf(y[n] | m)")})
    with pytest.raises(InputError, match="`right-censored` in b"):
        compare(
            {
                "a": loo_of("poisson(m)"),
                "b": stan_loo("n == 5 ? poisson_lccdf(y[n] | m) : poisson_lpmf(y[n] | m)"),
            }
        )


@pytest.mark.parametrize(
    ("statements", "kinds"),
    [
        ("log_lik[i[n]] = normal_lpdf(y[n] | a - b, 1); s = sum(log_lik);", ["density"]),
        ("log_lik[n] = normal_lpdf(y[n] | m, 1) - normal_lccdf(0 | m, 1);", ["density"]),
        ("log_lik[n] = log_mix(p, poisson_lpmf(y[n] | a), poisson_lpmf(y[n] | b));", ["probability"]),
        (
            "if (c[n]) log_lik[n] = normal_lcdf(y[n] | m, 1); else log_lik[n] = normal_lpdf(y[n] | m, 1);",
            ["density", "left-censored"],
        ),
        ("log_lik[n] = log_diff_exp(normal_lcdf(y[n] + 1 | m, 1), normal_lcdf(y[n] | m, 1));", []),
        ("log_lik[n] = y[n] * log(m) - m;", []),
        ("log_lik[n] = own_lpdf(y[n] | m);", []),
    ],
)
def test_what_the_text_of_a_stan_program_shows(statements, kinds):
    functions = "functions { real own_lpdf(real y, real m) { return normal_lpdf(y | m, 1); } }"
    source = Source(f"{functions} generated quantities {{ vector[N] log_lik; {statements} }}")
    assert scoring_of(source, "log_lik", 3).kinds == kinds


def test_a_loo_from_the_first_release_opens_and_is_ranked_with_a_warning():
    current = loo_of("poisson(m)")
    old = Loo.model_validate_json(
        current.model_dump_json(exclude={"scored_by": True, "pointwise": {"scored_by"}})
    )
    (warning,) = (w for w in compare({"a": current, "old": old}).warnings if w.code == "scoring_unknown")
    assert "old" in warning.message
