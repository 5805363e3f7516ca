"""Truncated outcomes, weights, mixtures whose weights vary by row, and far tails in model text."""

import numpy as np
import pytest
from scipy import stats

from mixwell.data import from_python
from mixwell.distributions import DISTRIBUTIONS
from mixwell.distributions.terms import mixture, truncated
from tests.core.distribution_table import TABLE
from tests.core.text_models import build, compiled, refused

INFLATED = mixture([DISTRIBUTIONS["poisson"], DISTRIBUTIONS["gamma"]])
CASES = {name: (each, TABLE[name].points[0][1:]) for name, each in DISTRIBUTIONS.items() if each.excess}
CASES["mixture"] = (INFLATED, ([0.3, 0.7], 0, 2, 1))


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
