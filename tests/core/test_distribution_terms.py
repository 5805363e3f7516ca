"""Guards, checks of data, mixtures, censoring and truncation."""

import subprocess
import sys

import mpmath
import numpy as np
import pytest
from scipy import special, stats

from mixwell.compiler import ops
from mixwell.compiler.evaluate import value_of
from mixwell.compiler.graph import Node, as_node, constant, placeholder, walk
from mixwell.compiler.native import NativeDensity
from mixwell.distributions import DISTRIBUTIONS
from mixwell.distributions.terms import (
    censored,
    draw_truncated,
    log_mass,
    log_terms,
    mixture,
    shape_problem,
    violation,
)
from mixwell.numerics.density import log_density

INF, NAN = np.inf, np.nan
IDENTITY = ([1, 0], [0, 1])


def value(written):
    """A tuple is columns."""
    if isinstance(written, tuple):
        return tuple(map(value, written))
    return written if isinstance(written, Node) else constant(written)


def named(distribution):
    return DISTRIBUTIONS[distribution] if isinstance(distribution, str) else distribution


def terms(distribution, x, *args, trusted=()):
    return log_terms(named(distribution), value(x), list(map(value, args)), trusted)


def mix(*names):
    return mixture([DISTRIBUTIONS[name] for name in names])


def compiled(build, size=1):
    """From a function of scalar nodes, one from numbers to its total and gradient."""
    position = placeholder("position", size)
    node = build(*(ops.part(position, k) for k in range(size)))
    density = NativeDensity([(node, None)], position, gradient=True).bind({})
    return lambda *at: log_density(density, np.array(at))


def assert_matches(build, reference, *at):
    found, slopes = compiled(build, len(at))(*at)
    assert found == pytest.approx(np.sum(reference(*at)), rel=1e-10, abs=1e-10)
    differences = [np.sum(reference(*(at + h)) - reference(*(at - h))) / 2e-6 for h in 1e-6 * np.eye(len(at))]
    assert slopes == pytest.approx(differences, rel=1e-6, abs=1e-6)


@pytest.mark.parametrize(
    ("build", "at", "expected", "slope"),
    [
        (
            lambda x: DISTRIBUTIONS["normal"].log_cdf(x, 0, constant(1)),
            -40,
            -804.60844201375,
            40.024968847207,
        ),
        (lambda x: DISTRIBUTIONS["normal"].log_ccdf(x, 0, constant(1)), 9, -43.628149113332, None),
        (lambda x: terms("skew_normal", x, 0, 1, 5), -10, -1305.0571524921, None),
        (lambda x: terms("binomial_logit", 3, 10, x), 800, -5595.2125082572, -7),
        (lambda x: terms("bernoulli_logit", 1, x), 25, -1.3887943864868e-11, 1.3887943864771e-11),
        (lambda x: terms("binomial_logit", 2, 2, x), 25, -2.7775887729736e-11, 2.7775887729542e-11),
        (lambda x: terms("ordered_logistic", 1, x, [0, 1]), -50, -50.458675145387, 1),
        (lambda x: terms("neg_binomial_2", 20, 5, x), 1e5, -15.145833314727, None),
        (lambda x: terms("neg_binomial_2", 20, 5, x), 1e10, -15.146858201821, None),
        (lambda x: terms("neg_binomial_2", 20, 5, x), 1e16, -15.146858212071, None),
        (lambda x: terms("poisson", 0, x), 0, 0, -1),
        (lambda x: terms("poisson_log", 0, x), -INF, 0, None),
        (lambda x: terms("neg_binomial_2", 0, x, 2), 0, 0, -1),
        (lambda x: terms("binomial", 0, 4, x), 0, 0, -4),
        (lambda x: terms("binomial", 4, 4, x), 1, 0, 4),
        (lambda x: terms("bernoulli", 1, x), 1, 0, 1),
        (lambda x: terms("exponential", x, 1), 0, 0, -1),
        (lambda x: terms("beta", 2e-9, 2, x), 1e9, np.log(2e9) - 2 + 1e-9, None),
    ],
)
def test_known_values(build, at, expected, slope):
    found, slopes = compiled(build)(at)
    assert found == pytest.approx(expected, rel=1e-13, abs=1e-13)
    assert slope is None or slopes[0] == pytest.approx(slope, rel=1e-11, abs=0)


@pytest.mark.parametrize("spread", [lambda x: x, lambda x: x * constant([1, 1]), "grouped"])
@pytest.mark.parametrize(
    ("link", "log_failure"),
    [(ops.inv_logit, -40), (lambda x: ops.exp(ops.log_ndtr(x)), special.log_ndtr(-40))],
)
def test_a_probability_that_rounds_to_one_keeps_its_tail(spread, link, log_failure):
    x = placeholder("x", 1)
    p = link(ops.gather(x * constant([1, 1]), [0, 1, 0]) if spread == "grouped" else spread(x))
    for node in (terms("bernoulli", 0, p), terms("binomial", 0, 1, p)):
        assert value_of(node, {x: np.array([40.0])}) == pytest.approx(log_failure)


@pytest.mark.parametrize(
    ("name", "x", "args", "expected"),
    [
        ("gamma", [-1, 0, NAN], (2, 1), [-INF, -INF, NAN]),
        ("lognormal", [-1, 0], (0, 1), [-INF, -INF]),
        ("half_normal", -1e-9, (1,), -INF),
        ("beta", [-1, 0, 1, 2], (0.5, 0.5), [-INF] * 4),
        ("uniform", [-1, 0, 1, 2, NAN], (0, 1), [-INF, 0, 0, -INF, NAN]),
        ("uniform", 1, (2, [0, 2]), [NAN, NAN]),
        ("normal", 0, (0, [-1, 0]), [NAN, NAN]),
        ("exponential", -1, (-1,), NAN),
        ("gamma", 1, (-0.5, 1), NAN),
        ("poisson", [-1, 0.5], (1,), [-INF, -INF]),
        ("poisson", 0, (-1,), NAN),
        ("bernoulli", [1, 0], ([1.5, -0.5],), [NAN, NAN]),
        ("bernoulli_logit", [2, 0.5], (0,), [-INF, -INF]),
        ("binomial", 3, ([2, 3.5], 0.5), [-INF, NAN]),
        ("categorical", [-1, 2, 0.5], ([0.5, 0.5],), [-INF] * 3),
        ("categorical", 0, (([1, 0.5, 2], [0, 0.6, -1]),), [0, NAN, NAN]),
        ("ordered_logistic", [0, 2], (0, [1, 0]), [NAN, NAN]),
        ("ordered_logistic", 3, (0, [0, 1]), -INF),
        ("dirichlet", ([0.5, 0.5, -1], [0.5, 0.6, 2]), ([1, 1],), [0, -INF, -INF]),
        ("dirichlet", [0.5, 0.5], ([1, -0.5],), NAN),
        ("lkj_corr_cholesky", ([1, 0.5], [0, 0.5]), (1,), -INF),
        ("multi_normal_cholesky", [0, 0], ([0, 0], ([1, 0.5], [0.5, 1])), NAN),
        ("multi_normal_cholesky", [0, 0], ([0, 0], ([1, 0.5], [0, 0])), NAN),
    ],
)
def test_outside_the_support_and_the_domains(name, x, args, expected):
    given = {}

    def varying(written):
        if isinstance(written, tuple):
            return tuple(map(varying, written))
        node = placeholder("value", np.size(written))
        given[node] = np.ravel(written).astype(float)
        return node

    for node in (terms(name, x, *args), terms(name, varying(x), *map(varying, args))):
        np.testing.assert_allclose(value_of(node, given), np.ravel(expected), atol=1e-15)


def test_guards_are_left_out_only_where_they_cannot_fail():
    def guarded(node):
        return any(n.op == "where" for n in walk([node]))

    u, v = placeholder("u", 3), placeholder("v", 1)
    data = constant([1, 2, 3])
    for safe in (ops.exp(u), 2 * ops.softplus(u) + 0.1, 1 - ops.inv_logit(u), data / ops.exp(v), data):
        assert not guarded(terms("gamma", data, 2, safe))
    for unsafe in (u, ops.exp(u) - 1, -ops.exp(u), ops.exp(u) * v, (data - 2) * ops.exp(v)):
        assert guarded(terms("gamma", data, 2, unsafe))
        assert not guarded(terms("gamma", data, 2, unsafe, trusted=[unsafe]))
    assert guarded(terms("uniform", data, 0, ops.exp(v), trusted=[data]))
    assert not guarded(terms("uniform", u, 0, 1, trusted=[u]))


@pytest.mark.parametrize("name", ["normal", "lognormal"])
def test_rows_of_a_linear_normal_cost_nothing(name):
    def cost(rows):
        position, data = placeholder("position", 2), constant(np.arange(1, rows))
        node = terms(name, data, ops.part(position, 0) * data, ops.part(position, 1))
        return NativeDensity([(node, None)], position, gradient=True).bind({}).cost

    assert cost(10_000) == cost(100)


@pytest.mark.parametrize(
    ("name", "argument", "written", "args", "expected"),
    [
        ("poisson", None, [1, 2.0, 0], (1,), None),
        ("poisson", None, [1, 2.7, -1], (1,), 1),
        ("bernoulli", None, [1, 2], (0.5,), 1),
        ("binomial", None, 3, ([5, 3, 2], 0.5), 2),
        ("normal", None, [0, INF], (0, 1), 1),
        ("normal", "location", NAN, (0, 1), 0),
        ("normal", "scale", [1, 0], (0, 1), 1),
        ("uniform", None, [5, -1], (0, placeholder("upper", 1)), 1),
        ("uniform", "upper", [2, 1], (1, [2, 1]), 1),
        ("categorical", None, [0, 1, 2], (placeholder("p", 2),), 2),
        ("categorical", "p", [0.1, 0.2, 0.7], (), None),
        ("categorical", "p", [0.3, 0.3, 0.3], (), 0),
        ("categorical", "p", ([0.5, 0.5], [0.5, 0.4]), (), 1),
        ("ordered_logistic", "cutpoints", [0, 1, 1], (), 2),
        ("ordered_logistic", "cutpoints", ([0, 1], [1, 0]), (), 1),
        ("multi_normal_cholesky", "L", ([1, 0.5], [0, -1]), (), 1),
        ("lkj_corr_cholesky", None, ([1, 0.6], [0, 0.8]), (1,), None),
        ("lkj_corr_cholesky", None, ([1, 0.6], [0, 0.9]), (1,), 1),
        (mix("lognormal", "exponential"), None, [0, -1], ([0.5, 0.5], 0, 1, 1), 1),
        (mix("lognormal", "gamma"), None, [1, 0], ([0.5, 0.5], 0, 1, 1, 1), 1),
        (mix("binomial", "binomial"), None, [5, 6], ([0.5, 0.5], 2, 0.5, 5, 0.5), 1),
        (censored(DISTRIBUTIONS["exponential"]), "right", [1, 1], (1, [0, 1], [1, 1]), 1),
    ],
)
def test_first_violation(name, argument, written, args, expected):
    domain = named(name).arguments[argument] if argument else named(name).support
    assert violation(domain, value(written), list(map(value, args))) == expected


@pytest.mark.parametrize(
    ("name", "x", "args", "words"),
    [
        (mix("poisson", "poisson"), 0, ([0.2, 0.3, 0.5], 1, 2), "weights to have size 2, but it has size 3"),
        ("dirichlet", [0.5, 0.5], ([1, 1, 1],), "alpha to have size 2"),
        ("multi_normal_cholesky", [0, 0, 0], ([0, 0, 0], IDENTITY), "L to have size 3"),
        ("multi_normal_cholesky", [0, 0], ([0, 0], ([1, 0, 0], [0, 1, 0])), "square, but it is 3 × 2"),
        ("lkj_corr_cholesky", IDENTITY, ([1, 2],), "single number"),
    ],
)
def test_lengths_that_do_not_fit(name, x, args, words):
    assert words in shape_problem(named(name), value(x), list(map(value, args)))
    with pytest.raises(ValueError, match=words):
        terms(name, x, *args)


@pytest.mark.parametrize(
    ("second", "reference"),
    [
        (lambda eta, phi: (1 - ops.inv_logit(eta)) * phi, lambda eta, phi: special.expit(-eta) * phi),
        (lambda eta, phi: phi * ops.inv_logit(-eta), lambda eta, phi: special.expit(-eta) * phi),
        (lambda eta, phi: ops.inv_logit(-eta) * 3, lambda eta, phi: special.expit(-eta) * 3),
    ],
)
def test_beta_regression(second, reference):
    y, x = np.array([0.1, 0.5, 0.8]), np.array([-1, 0.5, 2])
    assert_matches(
        lambda b, phi: terms("beta", y, phi * ops.inv_logit(b * constant(x)), second(b * constant(x), phi)),
        lambda b, phi: stats.beta.logpdf(y, phi * special.expit(b * x), reference(b * x, phi)),
        0.7,
        5.0,
    )


def test_one_normal_vector_with_a_constant_factor():
    factor = np.tril(np.random.default_rng(1).normal(size=(5, 5)), -1) + 2 * np.eye(5)
    assert_matches(
        lambda m: terms("multi_normal_cholesky", np.arange(5), m * constant(np.ones(5)), tuple(factor.T)),
        lambda m: stats.multivariate_normal(np.full(5, m), factor @ factor.T).logpdf(np.arange(5)),
        0.3,
    )


def test_mixture_of_components_whose_supports_differ():
    y = np.array([-2, 0.5, 1.5, 4, 60])

    def reference(w, a, b):
        parts = [stats.norm.logpdf(y, a), stats.gamma.logpdf(y, a, 0, 1 / b), stats.uniform.logpdf(y, 0, b)]
        return special.logsumexp(parts, axis=0, b=np.array([[w], [0.8 - w], [0.2]]))

    three = mix("normal", "gamma", "uniform")
    assert_matches(
        lambda w, a, b: terms(three, y, ops.concat([w, 0.8 - w, 0.2]), a, 1, a, b, 0, b),
        reference,
        0.3,
        2.5,
        1.2,
    )


def test_zero_inflation_with_weights_by_row():
    y, x = np.array([0, 0, 3, 7]), np.array([-1, 0.5, 1, 2])

    def build(a, rate):
        p = ops.inv_logit(a * constant(x))
        return terms(mix("poisson", "poisson"), y, (p, 1 - p), 0, rate)

    def reference(a, rate):
        return np.log(special.expit(a * x) * (y == 0) + special.expit(-a * x) * stats.poisson.pmf(y, rate))

    assert_matches(build, reference, 0.7, 3.0)


def test_mixture_at_the_edges():
    run = compiled(lambda x, w: terms(mix("uniform", "uniform"), x, ops.concat([w, 1 - w]), 0, 1, 2, 3), 2)
    assert run(1.5, 0.5)[0] == -INF
    assert run(2.5, 0) == (0, pytest.approx([0, -1]))
    assert np.isnan(run(0.5, 1.5)[0])


def test_mixture_draws_and_mean():
    rng, arrays = np.random.default_rng(1), [np.array(a) for a in ([[0.2, 0.8], [1, 0]], -10.0, 1.0, 0.5)]
    both = mix("normal", "exponential")
    drawn = both.draw(rng, (4000, 2), *arrays)
    assert (drawn < 0).mean(axis=0) == pytest.approx([0.2, 1], abs=0.025)
    assert both.mean(*arrays) == pytest.approx([-0.4, -10])
    vectors = mix("dirichlet", "dirichlet")
    arrays = [np.array(a) for a in ([0.25, 0.75], [1, 1, 8], [8, 1, 1])]
    assert vectors.draw(rng, (4000,), *arrays).mean(axis=0) == pytest.approx([0.625, 0.1, 0.275], abs=0.025)
    assert vectors.mean(*arrays) == pytest.approx([0.625, 0.1, 0.275])
    with pytest.raises(ValueError, match="all describe numbers"):
        mix("normal", "dirichlet")


@pytest.mark.parametrize(
    ("name", "frozen"),
    [
        ("normal", stats.norm),
        ("lognormal", lambda a, b: stats.lognorm(b, 0, np.exp(a))),
        ("weibull", lambda a, b: stats.weibull_min(a, 0, b)),
        ("gamma", lambda a, b: stats.gamma(a, 0, 1 / b)),
    ],
)
def test_censoring(name, frozen):
    y, kind = np.linspace(0.2, 15, 11), np.arange(11) % 3

    def reference(a, b):
        return np.choose(kind, [frozen(a, b).logpdf(y), frozen(a, b).logcdf(y), frozen(a, b).logsf(y)])

    distribution = censored(DISTRIBUTIONS[name])
    assert_matches(lambda a, b: terms(distribution, y, a, b, kind == 1, kind == 2), reference, 1.7, 1.3)
    assert value_of(terms(distribution, y, 1.7, 1.3, kind == 1, kind == 2)) == pytest.approx(
        reference(1.7, 1.3)
    )


def test_censoring_needs_a_cdf():
    with pytest.raises(ValueError, match="categorical cannot be censored"):
        censored(DISTRIBUTIONS["categorical"])


def mass(name, lower, upper, *args):
    return log_mass(named(name), lower, upper, list(map(value, args)))


@pytest.mark.parametrize(
    ("name", "lower", "upper", "args", "expected"),
    [
        ("normal", 40, 41, (0, 1), mpmath.ncdf(-40) - mpmath.ncdf(-41)),
        ("normal", -41, -40, (0, 1), mpmath.ncdf(-40) - mpmath.ncdf(-41)),
        ("normal", 0, 1, (0, 1e20), mpmath.npdf(0, 0, 1e20)),
        ("normal", None, 1, (2, 3), stats.norm.cdf(1, 2, 3)),
        ("gamma", 1, INF, (2, 0.1), stats.gamma.sf(0.1, 2)),
        ("gamma", -1, 2, (2, 1), stats.gamma.cdf(2, 2)),
        ("gamma", 1000, 1001, (2, 1), mpmath.gammainc(2, 1000, 1001)),
        ("uniform", 0, INF, (-3, 1), 0.25),
        ("student_t", 0, INF, (3, 8, 10), stats.t.cdf(0.8, 3)),
        ("student_t", 1e6, 2e6, (3, 0, 1), stats.t.cdf(-1e6, 3) - stats.t.cdf(-2e6, 3)),
        ("beta", 0.5, 1, (2, 1), 0.75),
        ("skew_normal", 0, INF, (0, 1, 1), 0.75),
        ("poisson", 1, 2, (3,), np.exp(-3) * 7.5),
        ("poisson_log", 1, 1e9, (0,), 1 - np.exp(-1)),
        ("categorical", 1, 5, ([0.2, 0.3, 0.5],), 0.8),
        (mix("normal", "exponential"), -1, 0, ([0.5, 0.5], 0, 1, 1), 0.5 * (0.5 - stats.norm.cdf(-1))),
    ],
)
def test_mass_of_constants(name, lower, upper, args, expected):
    assert value_of(mass(name, lower, upper, *args)) == pytest.approx(float(mpmath.log(expected)), rel=1e-11)


@pytest.mark.parametrize(
    ("build", "probability"),
    [
        (lambda a, b: mass("normal", 0, INF, a, b), lambda a, b: stats.norm.sf(0, a, b)),
        (lambda a, b: mass("cauchy", -b, b, a, 2), lambda a, b: np.diff(stats.cauchy.cdf([-b, b], a, 2))),
        (lambda a, b: mass("gamma", -b, 3, a, b), lambda a, b: stats.gamma.cdf(3 * b, a)),
        (lambda a, b: mass("weibull", b, 3, a, 1), lambda a, b: np.exp(-(b**a)) - np.exp(-(3**a))),
        (lambda a, b: mass("uniform", 0, 1, -a, b), lambda a, b: 1 / (a + b)),
        (lambda a, b: mass("poisson", 1, 3, a * b), lambda a, b: stats.poisson.pmf([1, 2, 3], a * b).sum()),
        (
            lambda a, b: mass("poisson", 0, constant([1, 4]), ops.concat([a, b])),
            lambda a, b: stats.poisson.cdf([1, 4], [a, b]),
        ),
    ],
)
def test_mass_that_varies(build, probability):
    assert_matches(build, lambda a, b: np.log(probability(a, b)), 1.7, 1.3)


def test_mass_that_needs_no_cdf_or_cannot_be_had():
    a, b = placeholder("a", 1), placeholder("b", 1)
    assert mass("student_t", 0, INF, a, 0, b) is as_node(-np.log(2))
    assert mass("student_t", -INF, a, 3, a, b) is as_node(-np.log(2))
    assert mass("beta", 0, INF, a, b) is mass("uniform", a, b, a, b) is as_node(0)
    assert mass("categorical", a, INF, [0.5, 0.5]) is None


def test_truncated_draws():
    lower = np.array([0.0, 50.0])
    drawn = draw_truncated(DISTRIBUTIONS["normal"], np.random.default_rng(1), (2000, 2), lower, INF, 0.0, 1.0)
    assert stats.kstest(drawn[:, 0], stats.halfnorm.cdf).pvalue > 1e-3
    assert np.isnan(drawn[:, 1]).all()


def test_the_gamma_cdf_is_checked_without_compiling():
    program = """
import sys
from mixwell.compiler.evaluate import value_of
from mixwell.compiler.graph import constant
from mixwell.distributions import DISTRIBUTIONS, terms
assert value_of(terms.log_mass(DISTRIBUTIONS["gamma"], 1000, None, [constant(2), constant(1)])) < -900
assert "numba" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
