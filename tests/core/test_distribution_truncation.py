"""Truncated outcomes, weights, mixtures whose weights vary by row, and far tails in model text."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import gammaln, logsumexp

from mixwell.data import from_python
from mixwell.distributions import DISTRIBUTIONS
from mixwell.distributions.terms import mixture, truncated
from tests.core.distribution_table import TABLE
from tests.core.text_models import build, compiled, refused

INFLATED = mixture([DISTRIBUTIONS["poisson"], DISTRIBUTIONS["gamma"]])
CASES = {name: (each, TABLE[name].points[0][1:]) for name, each in DISTRIBUTIONS.items() if each.excess}
CASES["mixture"] = (INFLATED, ([0.3, 0.7], 0, 2, 1))
HURDLE = mixture([DISTRIBUTIONS["poisson"], truncated(DISTRIBUTIONS["poisson"], ["lower"])])
CASES["hurdle"] = (HURDLE, ([0.3, 0.7], 0, 3, 1))
CASES["truncated"] = (truncated(DISTRIBUTIONS["normal"], ["lower", "upper"]), (0, 1, -0.5, 2))


@pytest.mark.parametrize("name", CASES)
def test_draws_and_mean_are_those_of_the_draws_that_fall_inside(name):
    (distribution, args), rng = CASES[name], np.random.default_rng(0)
    arrays = [np.array(arg, float) for arg in args]
    whole = distribution.draw(rng, (40_000,), *arrays)
    low, high = np.quantile(whole, [0.2, 0.7], method="lower")
    for bounds in ({"lower": high}, {"upper": high}, {"lower": low, "upper": high}):
        inside = whole[(whole >= bounds.get("lower", -np.inf)) & (whole <= bounds.get("upper", np.inf))]
        cut = truncated(distribution, list(bounds))
        assert abs(cut.mean(*arrays, *bounds.values()) - inside.mean()) < 5 * stats.sem(inside)
        assert (
            stats.ks_2samp(cut.draw(rng, (2000,), *arrays, *bounds.values()), inside, method="asymp").pvalue
            > 1e-5
        )


def test_draws_far_in_a_tail():
    rng, law = np.random.default_rng(0), stats.truncnorm(-31, -30)
    normal = truncated(DISTRIBUTIONS["normal"], ["lower", "upper"])
    assert stats.kstest(normal.draw(rng, (500,), 0.0, 1.0, -31.0, -30.0), law.cdf).pvalue > 1e-5
    assert normal.mean(0.0, 1.0, -31.0, -30.0) == pytest.approx(law.mean())
    counts = truncated(DISTRIBUTIONS["poisson"], ["lower"])
    drawn = counts.draw(rng, (2000,), 10.0, 39.5)
    assert drawn.min() == 40 and abs(drawn.mean() - counts.mean(10.0, 39.5)) < 5 * stats.sem(drawn)
    assert np.isnan(normal.draw(rng, (3,), 0.0, 1.0, 2.0, 1.0)).all()


@pytest.mark.parametrize("rows", [2, 3])
def test_mixture_weights_vary_by_row(rows):
    x, y = np.array([0.2, 0.9, 0.5])[:rows], np.array([0, 3, 0])[:rows]
    text = "param a ~ beta(1, 1); zi = a * x; y ~ mixture([zi, 1 - zi], poisson(0), poisson(2))"
    model, values = build(text, {"x": x, "y": y}), np.array([[0.5]])
    found, rng = model.pointwise().log_likelihood(values, 0, rows), np.random.default_rng(0)
    expected = model.predictor(values, from_python({"x": [0.4, 1]}), rng).draw(0, 2, rng)[1]
    assert expected[0] == pytest.approx([1.6, 1])
    assert np.exp(found[0]) == pytest.approx(x / 2 * (y == 0) + (1 - x / 2) * stats.poisson.pmf(y, 2))


@pytest.mark.parametrize("counts", ["poisson_log(a * x)", "neg_binomial_2_log(a * x, 2)"])
def test_a_positive_count_is_one_where_its_rate_underflows(counts):
    model = build(f"param a; y ~ truncated({counts}, lower=1)", {"x": [1, 2], "y": [1, 2]})
    value, slope = compiled(model, [-1000.0])
    assert value == pytest.approx(-2000, abs=1) and slope == pytest.approx(2)


@pytest.mark.parametrize(
    "statement",
    [
        "y ~ truncated(poisson_log(a * x), upper=30)",
        "y ~ truncated(poisson_log(a), upper=30)",
        "y ~ censored(truncated(poisson_log(a * x), upper=30), left=1)",
        "y ~ truncated(normal(exp(a) * x, 1), upper=30)",
        "y ~ truncated(normal(-exp(a) * x, 1), lower=0)",
        "y ~ truncated(lognormal(exp(a) * x, 1), lower=0.5, upper=30)",
    ],
)
def test_rounding_makes_no_mode_far_in_a_tail(statement):
    model = build(f"param a; {statement}", {"x": [1, 1], "y": [1, 1]})
    assert all(compiled(model, [a])[0] < -2000 for a in (45.0, 60.0))


def test_nor_does_it_in_a_truncated_prior():
    model = build("param a; param b: positive ~ normal(-exp(a), 1)", {})
    assert compiled(model, [45.0, 0.0])[0] < -2000


def test_a_count_far_below_its_rate():
    model = build("param a; y ~ truncated(poisson_log(a * x), upper=30)", {"x": [1], "y": [1]})
    counts = np.arange(31)
    assert compiled(model, [25.0])[0] == pytest.approx(25 - logsumexp(25 * counts - gammaln(counts + 1)))


def test_draws_are_at_the_bound_where_the_cdf_has_no_digits():
    rng, normal = np.random.default_rng(0), truncated(DISTRIBUTIONS["normal"], ["lower", "upper"])
    assert truncated(DISTRIBUTIONS["poisson"], ["upper"]).draw(rng, (), 1e15, 30.5) == 30
    assert normal.draw(rng, (2,), np.array([-1e9, 1e9]), 1.0, 2.0, 3.0) == pytest.approx([2, 3])


def test_the_mean_of_a_truncated_hurdle():
    counts = np.arange(1, 5)
    chances = 0.7 * stats.poisson.pmf(counts, 3) / stats.poisson.sf(0, 3)
    found = truncated(HURDLE, ["upper"]).mean(np.array([0.3, 0.7]), 0.0, 3.0, 1.0, 4.0)
    assert found == pytest.approx(counts @ chances / (0.3 + chances.sum()))


def test_a_bound_that_moves_is_a_step():
    text = "param top ~ normal(5, 1); y ~ truncated(normal(0, 1), {})"
    assert build(text.format("upper=top"), {"y": [1, 2]}).checked.has_steps
    assert not build(text.format("lower=0, upper=inf"), {"y": [1, 2]}).checked.has_steps


@pytest.mark.parametrize(
    ("right", "words"),
    [
        ("censored(weighted(normal(a, 1), y), right=0)", "Nest them"),
        ("weighted(normal(0, 1), a)", "must be data"),
        ("weighted(normal(a, 1), -y)", "must be 0 or more"),
        ("censored(normal(a, 1), interval=1)", "Give both"),
        ("truncated(categorical([a, 1 - a]), lower=1)", "cannot be truncated"),
    ],
)
def test_refusals(right, words):
    assert words in refused(f"param a ~ beta(1, 1); y ~ {right}", {"y": [1, 1]}).detail


@pytest.mark.parametrize(
    "statement",
    [
        "y ~ bernoulli(Phi(a * x))",
        "p = Phi(a * [1, -1]); y ~ bernoulli(p[1 - (x > 0)])",
        "y ~ bernoulli(1 - Phi(-a * x))",
        "y ~ binomial(1, Phi(a * x))",
        "y ~ ordered_probit(a * x, [0])",
    ],
)
def test_a_probit_likelihood_has_no_wall(statement):
    model = build(f"param a; {statement}", {"x": [1, -1, 1, -1], "y": [0, 1, 1, 0]})
    value, slope = compiled(model, [60.0])
    assert value == pytest.approx(2 * stats.norm.logcdf(-60)) and slope == pytest.approx(-120, rel=1e-3)
