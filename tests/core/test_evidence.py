"""The bridge and its proposal on exact draws of hard posteriors, and what is refused or compared."""

import math

import numpy as np
import pytest

import mixwell
from mixwell.analysis.evidence import compare, evidence
from mixwell.errors import InputError
from mixwell.frontends.text.text_model import TextModel
from mixwell.storage.draws import Draws, Group, Layout

Y = {"y": [1.2, 0.4, 2.2, 1.7], "x": [1, 0, 2, 1]}
GRID = "mixture([0.05, 0.15, 0.2, 0.2, 0.4], " + ", ".join(f"normal({9 * k}, 0.1)" for k in range(5)) + ")"
SPIKE = "mixture([0.5, 0.5], normal(0, 0.001), normal(0, 10))"
SHAPES = {
    "25 modes": f"param a[2] ~ {GRID}",
    "a spike in a slab, among many": f"param a ~ {SPIKE}; param b[60] ~ normal(0, 1)",
    "a curved ridge": "param a ~ normal(0, 1); param b ~ normal(3 * a^2, 0.1)",
    "many skewed coordinates": "param a[120] ~ exponential(1)",
    "indicators": "param p ~ beta(30, 30); param z[100] ~ bernoulli(p); param n ~ poisson(90 * p)",
}


def stored(model, values):
    group = Group(variables=model.variables, chains=len(values), draws=values.shape[1])
    return Draws(Layout(groups={"posterior": group}), lambda name: [values[int(name[-1])].tobytes()])


def prior_draws(model, seed, count=4000):
    rng, given, columns = np.random.default_rng(seed), {}, []
    for site in model.checked.sites:
        values = site.draw(rng, count, given)
        given |= site.given(values)
        columns.append(values.reshape(count, -1))
    return np.hstack(columns).reshape(4, count // 4, -1)


@pytest.mark.parametrize("name", SHAPES)
def test_the_proposal_follows_a_hard_shape(name):
    model = TextModel(SHAPES[name], {})
    found = evidence(model, stored(model, prior_draws(model, 1)), converged=True)
    assert abs(found.log_evidence) < 4 * found.se < 0.25


def test_the_error_allows_for_autocorrelation():
    model = TextModel("param a[3] ~ double_exponential(0, 1)", {})
    # Each draw is held for 10 steps, as by a random walk.
    found = [
        evidence(model, stored(model, prior_draws(model, k, 400).repeat(10, axis=1)), converged=True)
        for k in range(40)
    ]
    assert 0.7 < math.sqrt(np.mean([(each.log_evidence / each.se) ** 2 for each in found])) < 1.4


def test_a_proposal_that_misses_is_refused():
    model = TextModel(f"param a[40] ~ {GRID}", {})
    with pytest.raises(InputError, match="too unlike any proposal"):
        evidence(model, stored(model, prior_draws(model, 1)), converged=True)


def test_chains_that_are_unconverged_or_short_are_refused():
    model = TextModel("param a ~ normal(0, 1)", {})
    with pytest.raises(InputError, match="at least 200 draws"):
        evidence(model, stored(model, prior_draws(model, 1, 100)), converged=True)
    with pytest.raises(InputError, match="not converged"):
        mixwell.sample("param a ~ normal(0, 1)", seed=1, draws=200, target_ess=10**6).evidence()


def of(model, data=Y):
    return mixwell.sample(model, data, seed=1).evidence()


def test_a_comparison_gives_bayes_factors():
    narrow, wide = (of(f"param m ~ normal(0, {sd}); y ~ normal(m, 1)") for sd in (1000, 2000))
    comparison = compare({"wide": wide, "narrow": narrow})
    assert [row.job for row in comparison.ranking] == ["narrow", "wide"]
    assert [row.log_bayes_factor for row in comparison.ranking] == pytest.approx([0, -math.log(2)], abs=0.02)
    assert [row.probability for row in comparison.ranking] == pytest.approx([2 / 3, 1 / 3], abs=0.01)
    assert [warning.code for warning in comparison.warnings] == ["no_clear_winner"]
    for other in ("log(y) ~ normal(m, 1)", "target += normal_lpdf(y, m, 1)"):
        with pytest.raises(InputError, match="same observations"):
            compare({"a": narrow, "b": of(f"param m ~ normal(0, 1); {other}")})


def test_a_density_is_not_ranked_against_a_probability():
    counts = {"y": [0, 2, 1, 0], "late": [0, 1, 0, 0]}
    density = of("param m ~ gamma(2, 1); y ~ normal(m, 1)", counts)
    for other in ("poisson(m)", "censored(normal(m, 1), right=late)"):
        with pytest.raises(InputError, match="score their observations differently"):
            compare({"a": density, "b": of(f"param m ~ gamma(2, 1); y ~ {other}", counts)})


def test_models_without_observations_need_the_same_data():
    text = "param m ~ normal(0, 1); target += normal_lpdf(y, m * {}, 1)"
    level, slope = of(text.format(1)), of(text.format("x"))
    assert "no_observations" in [warning.code for warning in compare({"a": level, "b": slope}).warnings]
    with pytest.raises(InputError, match="very same data"):
        compare({"a": level, "b": of(text.format(1), Y | {"y": [0, 0, 0, 1]})})


def test_a_formula_warns_of_its_default_priors():
    priors = {"Intercept": "normal(0, 2)", "x": "normal(0, 1)"}
    (warning,) = of({"formula": "y ~ x", "priors": priors}).warnings
    assert (warning.code, warning.message[:34]) == ("default_priors", "Default priors stand for `sigma`. ")
    assert of({"formula": "y ~ x", "priors": priors | {"sigma": "lognormal(0, 0.5)"}}).warnings == []
