"""Whole numbers that are summed out, against sums by brute force over the model that has them."""

import itertools

import numpy as np
import pytest
from scipy.special import logsumexp

import mixwell
from mixwell.data import from_python
from mixwell.errors import InputError
from mixwell.frontends.text.text_model import TextModel
from mixwell.model.summed_model import summed
from mixwell.numerics.density import log_density

RNG = np.random.default_rng(0)
DATA = {
    "t": np.array([3, 0, 1, 2, 4, 4, 5, 6.5, 8, 9]),
    "y": RNG.poisson(2, 10),
    "g": np.array([0, 1, 2, 3, 0, 1, 2, 3, 3, 3]),
    "seen": np.array([0, 2, 0, 1]),
    "Y": RNG.integers(2, size=(4, 3)) * np.array([[0], [1], [1], [0]]),
    "w": np.array([1.0, 2, 0, 4]),
    "X": RNG.normal(size=(10, 4)),
}
RATES = "param r[4] ~ gamma(2, 1)\n"
NESTED = "y ~ poisson(where(t < a, r[0], where(t < b, r[1], r[2])))"
# The text, and the least and greatest value of any whole number.
CASES = {
    "a change point": (RATES + "param k: integer(1, 8); y ~ poisson(where(t < k, r[0], r[1]))", 1, 8),
    "a change point with a prior": (
        RATES + "param k ~ binomial(7, 0.3); y ~ poisson(r[0] + r[1] * (t - 1 >= k) * t)",
        0,
        7,
    ),
    "two in any order": (RATES + "param a: integer(1, 6); param b: integer(3, 9);" + NESTED, 1, 9),
    "two in order": (RATES + "param a: integer(0, 8); param b: integer(a + 1, 9);" + NESTED, 0, 9),
    "two far apart": (RATES + "param a: integer(0, 6); param b: integer(a + 3, 9);" + NESTED, 0, 9),
    "three, ordered by a term": (
        RATES
        + """param k[3]: integer(1, 6); target += where(k[0] < k[1] and k[1] <= k[2], 0, -inf)
        target += -0.3 * k[1]; y ~ poisson(r[(t >= k[0]) + (t >= k[1]) + (t >= k[2])])""",
        1,
        6,
    ),
    "a hinge": (RATES + "param k: integer(1, 8); y ~ poisson(r[0] + r[1] * maximum(t - k, 0))", 1, 8),
    "a change point in a prior": (
        "param k: integer(1, 8); param s ~ gamma(2, 1); param a[10] ~ normal(t < k, s); y ~ poisson_log(a)",
        1,
        8,
    ),
    "occupancy": (
        "param q ~ beta(1, 1); param z[4] ~ bernoulli(q); param p ~ beta(1, 1); seen ~ binomial(3, z * p)",
        0,
        1,
    ),
    "occupancy by visit": (
        "param z[4] ~ bernoulli(0.4); param p ~ beta(1, 1); transpose(Y) ~ bernoulli(z * p)",
        0,
        1,
    ),
    "classes of groups": (
        RATES + "param p[3]: simplex; param z[g] ~ categorical(p); y ~ poisson(r[z[g]])",
        0,
        2,
    ),
    "classes in a sum": (
        RATES + "param z[4]: integer(0, 2); target += -2 * sum(r[z] * w) + sum(poisson_lpmf(seen, r[z]))",
        0,
        2,
    ),
    "two for each row, of ranges that differ": (
        """param z[4] ~ bernoulli(0.7); param n[4]: integer(seen, [1, 2, 2, 2]); param p ~ beta(2, 2)
        seen ~ binomial(z * n, p)""",
        0,
        2,
    ),
    "a bound on a real": ("param j: integer(0, 2); param a: lower(j) ~ normal(j, 1); y ~ normal(a, 2)", 0, 2),
    "beside a hierarchy": (
        """param s ~ gamma(2, 1); param z: integer(0, 9); param a[g] ~ normal(0, s)
        y ~ poisson_log(a[g] + z * t / 81)""",
        0,
        9,
    ),
    "only whole numbers": ("param z[4] ~ bernoulli(0.3); y ~ normal(X @ z, 3)", 0, 1),
}


def build(text, data=DATA):
    return TextModel(text, from_python(data))


def brute_force(full, position, low, high):
    """Every choice of the whole numbers, with its log density."""
    whole = np.repeat([s.is_whole for s in full.checked.sites], [s.coordinates for s in full.checked.sites])
    positions = np.zeros(((high - low + 1) ** whole.sum(), len(whole)))
    positions[:, whole] = list(itertools.product(range(low, high + 1), repeat=whole.sum()))
    positions[:, ~whole] = position[: (~whole).sum()]
    density = full.density(full.first_centring, gradient=False)
    return positions, np.fmax([log_density(density, each)[0] for each in positions], -np.inf)


def check_gradient(density, position):
    steps = 1e-6 * np.eye(len(position))
    slopes = [log_density(density, position + h)[0] - log_density(density, position - h)[0] for h in steps]
    np.testing.assert_allclose(log_density(density, position)[1], np.divide(slopes, 2e-6), 1e-5, 1e-6)


@pytest.mark.parametrize("name", CASES)
def test_the_sum_its_gradient_and_its_draws(name):
    text, low, high = CASES[name]
    full = build(text)
    model, centring = summed(full), full.first_centring
    assert not model.has_steps
    position = np.random.default_rng(1).normal(size=model.dimension)
    positions, logs = brute_force(full, position, low, high)
    density = model.density(centring, gradient=True)
    stand_in = -(position[0] ** 2 + np.log(2 * np.pi)) / 2 if name == "only whole numbers" else 0
    assert log_density(density, position)[0] == pytest.approx(logsumexp(logs) + stand_in, abs=1e-9)
    check_gradient(density, position)

    chances, values = np.exp(logs - logsumexp(logs)), full.values(positions, centring, 0, 0)
    draws = model.values(np.tile(position, (4000, 1)), centring, 7, 0)
    mean = chances @ values
    error = np.sqrt(chances @ (values - mean) ** 2 / len(draws))
    assert (np.abs(draws.mean(axis=0) - mean) <= 4 * error + 1e-9).all()
    assert set(map(tuple, draws.round(6))) <= set(map(tuple, values[chances > 0].round(6)))
    np.testing.assert_allclose(model.values(np.tile(position, (5, 1)), centring, 7, 30), draws[30:35])


@pytest.mark.parametrize("name", ["a change point", "two in order", "a hinge", "classes of groups"])
def test_a_bag_weights_the_rows_inside_the_sum(name):
    text, low, high = CASES[name]
    full = build(text.replace("p[3]: simplex;", "q ~ beta(1, 1);").replace("(p)", "([0.2, 0.3, 0.5])"))
    full_bag, bag = (each.resampler(None).bag(np.random.default_rng(2), 10) for each in (full, summed(full)))
    position = np.random.default_rng(1).normal(size=bag.dimension)
    density = bag.density(bag.first_centring, gradient=True)
    expected = logsumexp(brute_force(full_bag, position, low, high)[1])
    assert log_density(density, position)[0] == pytest.approx(expected, abs=1e-9)
    check_gradient(density, position)


@pytest.mark.parametrize("seed", [None, 1, 2])
def test_a_count_with_no_bound_keeps_its_distribution_and_its_constant(seed):
    full = build("param n ~ poisson(4); y ~ binomial(n, 0.5)")
    model = summed(full)
    if seed:  # A bag may leave out the largest count, which allows smaller n.
        full, model = (each.resampler(None).bag(np.random.default_rng(seed), 2) for each in (full, model))
    density, grid = model.density(np.empty(0), gradient=True), np.arange(-12, 4, 0.001)
    masses = np.exp([log_density(density, np.array([x]))[0] for x in grid]) * 0.001
    positions, logs = brute_force(full, np.empty(0), 0, 50)
    assert np.log(masses.sum()) == pytest.approx(logsumexp(logs), abs=1e-6)
    mean = masses @ model.values(grid[:, None], np.empty(0), 1, 0)[:, 0] / masses.sum()
    assert mean == pytest.approx(np.exp(logs - logsumexp(logs)) @ positions[:, 0], abs=0.05)
    check_gradient(density, np.array([1.2]))


def test_a_long_series_costs_in_proportion_to_its_length():
    def cost(rows):
        text = RATES + f"param a: integer(1, {rows}); param b: integer(a + 1, {rows});" + NESTED
        model = summed(build(text, {"t": np.arange(rows), "y": np.ones(rows)}))
        assert model.dimension == 4
        return model.density(np.empty(0), gradient=True).cost

    assert cost(10_000) < 11 * cost(1000)


@pytest.mark.parametrize(
    ("text", "sites", "has_steps"),
    [
        ("param z[4] ~ bernoulli(0.5); param b[4] ~ normal(0, 1); y ~ normal(X @ (z * b), 1)", [], True),
        ("param z[4] ~ bernoulli(0.5); param b[4] ~ normal(0, 0.1 + z); y ~ normal(X @ b, 1)", [], True),
        ("param z: integer(0, 1); param c ~ normal(0, 1); y ~ normal(z * (t < c), 1)", ["z"], True),
        ("param c ~ gamma(2, 1); param z: integer(0, minimum(c, 3)); y ~ normal(z, 1)", ["z"], True),
        (
            """param z[4] ~ bernoulli(0.5); param o[10] ~ bernoulli(0.1); param s ~ gamma(2, 1)
            y ~ normal(X @ z, s); t ~ normal(o, s)""",
            ["o"],
            True,
        ),
        ("param n[g] ~ poisson(3); param p ~ beta(1, 1); y ~ binomial(n[g], p)", ["n"], False),
    ],
)
def test_what_is_summed(text, sites, has_steps):
    model = summed(build(text))
    assert (list(model.whole_numbers.summed), model.has_steps) == (sites, has_steps)


def test_a_certain_change_point_succeeds_with_any_gradient_method():
    data = {"t": np.arange(60), "y": np.repeat([1, 40], 30)}
    text = "param k: integer(1, 59); param r[2] ~ gamma(2, 0.1); y ~ poisson(r[t >= k])"
    for method in ("auto", "nuts"):
        fit = mixwell.sample(text, data, seed=1, method=method, init={"k": 3})
        assert fit.converged and (fit["k"] == 30).all()
        assert fit["r"][..., 1].mean() == pytest.approx(1202 / 30.1, abs=0.15)


def test_a_start_below_the_counts_is_refused():
    with pytest.raises(InputError, match="at least the counts"):
        mixwell.sample("param n ~ poisson(9); y ~ binomial(n, 0.5)", {"y": [7, 8]}, init={"n": 2})


def test_a_row_that_no_whole_number_explains_is_named():
    with pytest.raises(Exception, match="row 2"):
        mixwell.sample(
            "param n[4]: integer(0, 3); param p ~ beta(1, 1); y ~ binomial(n, p)", {"y": [0, 1, 9, 2]}
        )
