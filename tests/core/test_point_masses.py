"""Mixtures of discrete and continuous components: a probability is never added to a density."""

import numpy as np
import pytest
from scipy import stats

import mixwell
from mixwell.compiler import ops
from mixwell.compiler.evaluate import value_of
from mixwell.compiler.graph import Node, constant, fill, placeholder
from mixwell.data import from_python
from mixwell.distributions import DISTRIBUTIONS
from mixwell.distributions.terms import censored, log_terms, mixture, scored_by_mass
from mixwell.engine.prepare import load_model
from mixwell.errors import InputError
from mixwell.schema.limits import Limits
from mixwell.schema.spec import FitSpec

POSITION = placeholder("position", 3)
GIVEN = {POSITION: np.array([0.3, 1.5, 0.0])}
P, RATE, SWITCH = (ops.part(POSITION, k) for k in range(3))
WEIGHTS = ops.concat([P, 1 - P])
Y = np.array([0, 1, 2, 0.5, -1])
DENSITY = stats.norm(1.5, 0.3).pdf(Y)
FLAGS = np.array([0, 1, 0, 1, 0])

NORMAL, POISSON = DISTRIBUTIONS["normal"], DISTRIBUTIONS["poisson"]
COUNT_OR_NORMAL = mixture([POISSON, NORMAL])

# The distribution, its arguments, the likelihood of Y, and where that is a probability.
CASES = {
    "zero": (COUNT_OR_NORMAL, [WEIGHTS, 0, RATE, P], [0.3, *0.7 * DENSITY[1:]], [1, 0, 0, 0, 0]),
    "counts": (
        COUNT_OR_NORMAL,
        [WEIGHTS, RATE, RATE, P],
        [*0.3 * stats.poisson(1.5).pmf(Y[:3]), *0.7 * DENSITY[3:]],
        [1, 1, 1, 0, 0],
    ),
    "no exposure": (
        COUNT_OR_NORMAL,
        [WEIGHTS, ops.exp(SWITCH) * constant([0, 0, 2, 1, 1]), RATE, P],
        [0.3, 0.7 * DENSITY[1], 0.3 * stats.poisson(2).pmf(2), *0.7 * DENSITY[3:]],
        [1, 0, 1, 0, 0],
    ),
    "no weight in some rows": (
        COUNT_OR_NORMAL,
        [(P * constant(FLAGS), 1 - P * constant(FLAGS)), RATE, RATE, P],
        [DENSITY[0], 0.3 * stats.poisson(1.5).pmf(1), DENSITY[2], 0.7 * DENSITY[3], DENSITY[4]],
        [0, 1, 0, 0, 0],
    ),
    "no weight at this position": (
        COUNT_OR_NORMAL,
        [ops.concat([SWITCH, 1 - SWITCH]), 0, RATE, P],
        [0, *DENSITY[1:]],
        [1, 0, 0, 0, 0],
    ),
    "listed values": (
        mixture([DISTRIBUTIONS["ordered_logistic_of"], NORMAL]),
        [WEIGHTS, SWITCH, ops.concat([SWITCH]), constant([0.5, 2]), RATE, P],
        np.where([0, 0, 1, 1, 0], 0.15, 0.7 * DENSITY),
        [0, 0, 1, 1, 0],
    ),
    "nested": (
        mixture([COUNT_OR_NORMAL, mixture([DISTRIBUTIONS["bernoulli"], NORMAL])]),
        [WEIGHTS, WEIGHTS, 0, RATE, P, WEIGHTS, P, RATE, P],
        [0.3 * 0.3 + 0.7 * 0.3 * 0.7, 0.7 * 0.3 * 0.3, *0.7 * DENSITY[2:]],
        [1, 1, 0, 0, 0],
    ),
    "censored": (
        censored(NORMAL),
        [RATE, P, 0, constant(FLAGS)],
        np.where(FLAGS, stats.norm(1.5, 0.3).sf(Y), DENSITY),
        FLAGS,
    ),
    "one component censored": (
        mixture([censored(NORMAL), NORMAL]),
        [WEIGHTS, RATE, P, constant(FLAGS), 0, RATE, P],
        np.where(FLAGS, 0.3 * stats.norm(1.5, 0.3).cdf(Y), DENSITY),
        FLAGS,
    ),
    "all continuous": (mixture([NORMAL, NORMAL]), [WEIGHTS, RATE, P, RATE, P], DENSITY, [0] * 5),
    "all discrete": (
        mixture([POISSON, POISSON]),
        [WEIGHTS, 0, RATE],
        0.3 * (Y == 0) + 0.7 * stats.poisson(1.5).pmf(Y),
        [1] * 5,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_each_outcome_is_scored_by_a_mass_or_by_a_density(name):
    distribution, args, likelihood, by_mass = CASES[name]
    args = [arg if isinstance(arg, Node | tuple) else constant(arg) for arg in args]
    terms = value_of(log_terms(distribution, constant(Y), args), GIVEN)
    np.testing.assert_allclose(np.exp(terms), likelihood, rtol=1e-12)
    # No position is given: the choice is free of parameters.
    assert list(value_of(fill(scored_by_mass(distribution, constant(Y), args), len(Y)))) == list(by_mass)


def test_exact_zeros_inside_a_normal_have_their_own_share():
    y = np.append(np.zeros(65), np.random.default_rng(0).normal(0.2, 0.3, 135))
    fit = mixwell.sample(
        "param p ~ beta(1, 1); param mu ~ normal(0, 5); param s ~ half_normal(2)\n"
        "y ~ mixture([p, 1 - p], poisson(0), normal(mu, s))",
        {"y": y},
        seed=1,
    )
    assert fit.converged and fit.result.language_version == 2
    assert fit["p"].mean() == pytest.approx(stats.beta(66, 136).mean(), abs=0.004)
    assert fit["mu"].mean() == pytest.approx(y[65:].mean(), abs=0.004)
    assert fit["s"].mean() == pytest.approx(y[65:].std(), rel=0.03)


@pytest.mark.parametrize(
    "model",
    [
        "param b ~ mixture([0.5, 0.5], poisson(0), normal(0, 1))",
        "param b; b ~ mixture([0.5, 0.5], normal(0, 9), mixture([0.5, 0.5], poisson(0), normal(0, 1)))",
    ],
)
def test_a_parameter_cannot_have_a_point_mass(model):
    with pytest.raises(InputError, match="can describe only data"):
        mixwell.sample(model, {})
    assert load_model(FitSpec(model=model), {}, Limits(), language_version=1).dimension == 1


@pytest.mark.parametrize(("version", "at_zero"), [(1, 0.3 + 0.7 * stats.norm.pdf(0)), (2, 0.3)])
def test_rows_of_a_stored_job_are_scored_as_they_were_fitted(version, at_zero):
    spec = FitSpec(model="param p ~ beta(1, 1); y ~ mixture([p, 1 - p], poisson(0), normal(0, 1))")
    model = load_model(spec, from_python({"y": [1, 0, 2]}), Limits(), version)
    terms = model.pointwise().log_likelihood(np.array([[0.3]]), 1, 3)
    np.testing.assert_allclose(np.exp(terms), [[at_zero, 0.7 * stats.norm.pdf(2)]])
    assert model.predictor(np.array([[0.3]]), None, None).rows == 3
