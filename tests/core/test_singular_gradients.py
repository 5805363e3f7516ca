"""Zeros in the data put rows on a pole. Wherever the log density is finite, its gradient must be right."""

import numpy as np
import pytest

from mixwell.compiler import ops
from mixwell.compiler.evaluate import value_of
from mixwell.compiler.gradient import gradients
from mixwell.compiler.graph import constant, placeholder, walk
from mixwell.compiler.native import NativeDensity
from mixwell.distributions import DISTRIBUTIONS
from mixwell.distributions.terms import censored, log_terms, mixture
from mixwell.numerics.density import log_density

POSITION = placeholder("position", 5)
POINT = np.array([0.7, 0.4, 0.3, 0.9, 1.6])
A, B, S = (ops.part(POSITION, k) for k in range(3))
DOSE = constant([0, 0.5, 0, 0.9, 0.2])
COUNTS = constant([0, 2, 0, 1, 0])

# Ways to be 0 in rows 0 and 2 whatever the parameters, and between 0 and 1 elsewhere.
ZEROS = {
    "product": A * DOSE,
    "quotient": DOSE / (A + DOSE),
    "matvec": ops.matvec([DOSE, DOSE * DOSE], ops.part(POSITION, 0, 2)),
    "matvec with a constant": ops.matvec([0.5 * DOSE, DOSE * DOSE], ops.concat([1, B])),
    "gather": ops.gather(ops.concat([0, A, B]), [0, 1, 0, 2, 1]),
    "gathered product": ops.gather(POSITION, [0, 1, 1, 3, 0]) * DOSE,
    "distance to itself": abs(ops.gather(POSITION, [0, 1, 2, 3, 4]) - ops.gather(POSITION, [0, 0, 2, 1, 3])),
    "cancellation": ops.exp(-A * DOSE) * B - ops.exp(-4 * A * DOSE) * B,
    "empty group": ops.scatter(ops.part(POSITION, 0, 3), [1, 3, 4], 5),
    "where": ops.where(DOSE, A * B, 0),
    "hinge": ops.maximum(DOSE - 0.1 * A, 0),
    "power": DOSE**A,
}
# Each is finite at 0, though a step on the way is not, or has no finite slope.
CURVES = {
    "sqrt": ops.sqrt,
    "root of a root": lambda x: ops.sqrt(x**S),
    "base": lambda x: x**S,
    "base and exponent": lambda x: x**x,
    "exponent": lambda x: DOSE**x,
    "norm": lambda x: ops.sqrt(x * x),
    "root of abs": lambda x: abs(-x) ** 0.5,
    "scalar root": lambda x: ops.sqrt(ops.part(x, 0)) + ops.sqrt(ops.total(ops.gather(x, [0, 2]))) + x,
    "exp of log": lambda x: ops.exp(S * ops.log(x)),
    "log-logistic": lambda x: ops.inv_logit(B + S * ops.log(x)),
    "log-logistic by hand": lambda x: 1 / (1 + ops.exp(-S * (ops.log(x) - B))),
    "probit": lambda x: ops.exp(ops.log_ndtr(S * ops.log(x))),
    "Hill": lambda x: 1 / (1 + (B / x) ** S),
    "Arrhenius": lambda x: ops.exp(-B / x),
    "infinite exponent": lambda x: S ** (1 / x),
    "angle": lambda x: ops.atan(B / x) + ops.tanh(B / x),
    "log1p": lambda x: ops.expm1(S * ops.log1p(x - 1)),
    "reciprocal gamma": lambda x: ops.exp(-ops.lgamma(x)),
    "x log x": lambda x: ops.times(x, ops.log(x)),
    "x log x by where": lambda x: ops.where(x > 0, x * ops.log(x), 0),
    "capped": lambda x: ops.minimum(B / x, 50),
    "log_sum_exp": lambda x: ops.log_sum_exp(S * ops.log(x)),
}


def assert_right_gradient(terms, compile=True):
    total = ops.total(terms)
    steps = 1e-6 * np.eye(len(POINT))
    above, below = (value_of(total, {POSITION: POINT + step}) for step in (steps, -steps))
    expected = (above - below).ravel() / 2e-6
    assert np.isfinite(expected).all()
    if compile:
        value, gradient = log_density(NativeDensity([(terms, None)], POSITION, True).bind({}), POINT)
        assert value == pytest.approx(value_of(total, {POSITION: POINT})[0])
    else:
        gradient = value_of(gradients(total, [POSITION])[0], {POSITION: POINT})
    np.testing.assert_allclose(gradient, expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("curve", CURVES)
def test_a_curve_through_every_kind_of_zero(curve):
    for kind, x in ZEROS.items():
        assert_right_gradient(ops.square(CURVES[curve](x) - 0.3), compile=kind == "matvec with a constant")


def test_columns_that_are_not_finite():
    logit = ops.matvec([constant(np.ones(5)), ops.log(DOSE)], ops.part(POSITION, 0, 2))
    assert_right_gradient(ops.inv_logit(logit))
    undefined = ops.matvec([DOSE, ops.sqrt(DOSE - 0.1)], ops.part(POSITION, 0, 2))
    assert_right_gradient(ops.where(DOSE, undefined, 0))


def test_an_exponential_that_overflows():
    assert_right_gradient(1 / (1 + ops.exp(A * constant([-1, 1, 5000]))))


def law(name, y, *args):
    distribution = DISTRIBUTIONS[name] if isinstance(name, str) else name
    return log_terms(distribution, y, [constant(arg) if isinstance(arg, int) else arg for arg in args])


def survival(name, time, *args):
    return law(censored(DISTRIBUTIONS[name]), time, *args, 0, 1)


LAWS = {
    "poisson": lambda x: law("poisson", COUNTS, x**S),
    "poisson_log": lambda x: law("poisson_log", COUNTS, B + S * ops.log(x)),
    "large poisson": lambda x: 1e-6 * law("poisson", 1e5 * COUNTS, 1e5 * x**S),
    "neg_binomial_2": lambda x: law("neg_binomial_2", COUNTS, ops.sqrt(x), B),
    "neg_binomial_2_log": lambda x: law("neg_binomial_2_log", COUNTS, S * ops.log(x), B),
    "bernoulli": lambda x: law("bernoulli", COUNTS > 0, x**S) + law("bernoulli", COUNTS < 1, 1 - x**S),
    "bernoulli_logit": lambda x: law("bernoulli", COUNTS > 0, ops.inv_logit(B + S * ops.log(x))),
    "binomial": lambda x: law("binomial", COUNTS, 3, x**S),
    "binomial_logit": lambda x: law("binomial", COUNTS, 3, ops.inv_logit(B + S * ops.log(x))),
    "no trials": lambda x: law("binomial", COUNTS, COUNTS, ops.inv_logit(B + S * ops.log(x))),
    "probit": lambda x: law("binomial", COUNTS, 3, ops.exp(ops.log_ndtr(S * ops.log(x)))),
    "categorical": lambda x: law("categorical", COUNTS, (1 - x**S, B * x**S, (1 - B) * x**S)),
    "categorical_logit": lambda x: law("categorical_logit", COUNTS, (A, ops.log(x), S * ops.log(x))),
    "double_exponential": lambda x: law("double_exponential", DOSE, ops.sqrt(x), B),
    "mixture": lambda x: law(mixture([DISTRIBUTIONS["normal"]] * 2), DOSE, (x**S, 1 - x**S), A, B, 0, 1),
    "exponential": lambda x: survival("exponential", ops.sqrt(x), B),
    "half_normal": lambda x: survival("half_normal", ops.sqrt(x), B),
    "half_cauchy": lambda x: survival("half_cauchy", x, B),
}


@pytest.mark.parametrize("name", LAWS)
def test_a_distribution_on_the_edge_of_its_domain(name):
    for kind in "product", "matvec", "gather", "distance to itself":
        assert_right_gradient(LAWS[name](ZEROS[kind]), compile=kind == "matvec")


def test_a_logistic_regression_pays_for_no_guard():
    terms = law("bernoulli_logit", COUNTS > 0, A * DOSE + ZEROS["matvec"] + ZEROS["gathered product"])
    assert not any(node.op == "times" for node in walk(gradients(ops.total(terms), [POSITION])))
