"""Every distribution against its row of the table, through NumPy and through machine code."""

from functools import cache

import mpmath
import numpy as np
import pytest
from scipy import stats
from scipy.integrate import cumulative_trapezoid

from mixwell.compiler import ops
from mixwell.compiler.evaluate import evaluate, value_of
from mixwell.compiler.gradient import gradients
from mixwell.compiler.graph import Level, constant, placeholder
from mixwell.compiler.native import NativeDensity
from mixwell.distributions import DISTRIBUTIONS
from mixwell.distributions.terms import log_terms
from mixwell.numerics.density import log_density
from tests.core.distribution_table import DIGITS, LARGE_COUNTS, TABLE

FUNCTIONS = [(name, "density") for name in TABLE]
FUNCTIONS += [(name, side) for name, row in TABLE.items() if row.tails for side in ("cdf", "ccdf")]
DRAWN = [name for name in TABLE if DISTRIBUTIONS[name].draw]
BY_ROW = [(name, kind) for name, kind in FUNCTIONS if DISTRIBUTIONS[name].support.rank < 2]


def domains(name):
    return [DISTRIBUTIONS[name].support, *DISTRIBUTIONS[name].arguments.values()]


def points_of(name, kind):
    return (kind != "density" and TABLE[name].tail_points) or TABLE[name].points


def flatten(values):
    return np.concatenate([np.ravel(value) for value in values]).astype(float)


def shaped_like(flat, values):
    """The flat numbers, or nodes, nested as `values` are."""
    numbers = iter(flat)

    def nest(value):
        return [nest(item) for item in value] if isinstance(value, list | tuple) else next(numbers)

    return nest(values)


def build(name, kind, values):
    distribution = DISTRIBUTIONS[name]
    if kind == "density":
        return log_terms(distribution, values[0], values[1:])
    return getattr(distribution, f"log_{kind}")(*values)


def as_value(nested, rank, by_row=False):
    """Nested nodes in the form that a distribution takes."""
    if rank == 2:
        return tuple(ops.concat(column) for column in zip(*nested, strict=True))
    return nested if rank == 0 else tuple(nested) if by_row else ops.concat(nested)


def graph(name, kind, nodes, by_row=False):
    nested = shaped_like(nodes, TABLE[name].points[0])
    return build(
        name, kind, [as_value(v, d.rank, by_row) for v, d in zip(nested, domains(name), strict=True)]
    )


def is_discrete(domain):
    """Whole numbers, a choice among given values, or those values."""
    return bool(domain.whole or domain.among or callable(domain.length))


def flags(name, test):
    """For each number in a point, whether its domain passes the test."""
    pairs = zip(TABLE[name].points[0], domains(name), strict=True)
    return flatten([np.full(np.shape(value), test(domain)) for value, domain in pairs]).astype(bool)


@cache
def exact(name, kind, flat, first_slope=0):
    """The value and its derivatives by each number that is not whole, from `first_slope` on."""
    row = TABLE[name]

    def function(numbers):
        values = shaped_like(numbers, row.points[0])
        return (
            row.log_density(*values) if kind == "density" else mpmath.log(row.tails(*values)[kind == "ccdf"])
        )

    slopes = np.zeros(len(flat))
    with mpmath.workdps(DIGITS + 3 * int(np.log10(max(1, *map(abs, flat))))):
        numbers = list(map(mpmath.mpf, flat))
        value = function(numbers)
        for k in np.flatnonzero(~flags(name, is_discrete)):
            if k >= first_slope:
                step = mpmath.mpf(abs(flat[k]) or 1) * 1e-35
                slopes[k] = (function([*numbers[:k], numbers[k] + step, *numbers[k + 1 :]]) - value) / step
    return float(value), slopes


def check(found, expected, at):
    """Slopes by relative error. One that nearly cancels is judged as a slope by its variable's log."""
    (value, slopes), (true_value, true_slopes) = found, expected
    assert abs(value - true_value) <= 1e-10 * max(1, abs(true_value)), (at, value, true_value)
    allowed = 1e-8 * np.abs(true_slopes) + 1e-11 / np.maximum(1, np.abs(at))
    assert (np.abs(slopes - true_slopes) <= allowed).all(), (at, slopes, true_slopes)


def both_ways(terms, position, weights=None):
    """Functions from a position, and settings, to the total and its gradient."""
    total = ops.total(terms if weights is None else ops.times(weights, terms))
    nodes = [total, *gradients(total, [position])]
    native = NativeDensity([(terms, weights)], position, gradient=True)

    def with_numpy(at, settings):
        value, slopes = evaluate(nodes, {position: at, **settings})
        return value[0], slopes

    return with_numpy, lambda at, settings: log_density(native.bind(settings), at)


def test_every_distribution_has_a_row():
    assert list(TABLE) == list(DISTRIBUTIONS)
    for name, distribution in DISTRIBUTIONS.items():
        assert bool(TABLE[name].tails) == bool(distribution.log_cdf) == bool(distribution.log_ccdf), name


@pytest.mark.parametrize(("name", "kind"), FUNCTIONS)
def test_one_point_at_a_time_with_everything_varying(name, kind):
    smooth = ~flags(name, is_discrete)
    position = placeholder("position", smooth.size)
    terms = graph(name, kind, [ops.part(position, k) for k in range(smooth.size)])
    for run in both_ways(terms, position):
        for at in map(flatten, points_of(name, kind)):
            value, slopes = run(at, {})
            check((value, np.where(smooth, slopes, 0)), exact(name, kind, tuple(at)), at)


@pytest.mark.parametrize(("name", "kind"), BY_ROW)
def test_all_points_as_rows(name, kind):
    """Counts are data, matrices are shared, and the rest varies by row. Weights pick out one row."""
    check_rows(name, kind, points_of(name, kind))


@pytest.mark.parametrize("name", LARGE_COUNTS)
def test_large_counts_among_small_ones(name):
    check_rows(name, "density", TABLE[name].points + LARGE_COUNTS[name])


def check_rows(name, kind, points):
    table = np.array([flatten(point) for point in points])
    rows = len(table)
    position, weights = placeholder("position", table.size), placeholder("weights", rows, Level.SETTING)
    whole, shared = flags(name, is_discrete), flags(name, lambda domain: domain.rank == 2)
    nodes = [
        constant(column) if whole[k] else ops.part(position, k * rows, 1 if shared[k] else rows)
        for k, column in enumerate(table.T)
    ]
    for run in both_ways(graph(name, kind, nodes, by_row=True), position, weights):
        for at, chosen in zip(table, np.eye(rows), strict=True):
            value, slopes = run(table.T.ravel(), {weights: chosen})
            check((value, slopes.reshape(-1, rows).sum(axis=1)), exact(name, kind, tuple(at)), at)


def draws(name, count):
    arrays = [np.array(arg, dtype=float) for arg in TABLE[name].points[0][1:]]
    return DISTRIBUTIONS[name].draw(np.random.default_rng(1), (count,), *arrays)


def at_values(name, values, args=None):
    """The log density of rows of data, with the arguments of the first point."""
    first = TABLE[name].points[0]
    nested = shaped_like(args or map(constant, flatten(first[1:])), first[1:])
    x = constant(values) if values.ndim == 1 else tuple(map(constant, values.T))
    return build(name, "density", [x, *map(as_value, nested, (d.rank for d in domains(name)[1:]))])


@pytest.mark.parametrize("name", DRAWN)
def test_data_with_shared_arguments(name):
    data, at = draws(name, 27), flatten(TABLE[name].points[0][1:])
    position = placeholder("position", at.size)
    skip = data[0].size
    whole = flags(name, is_discrete)[skip:]
    args = [constant(at[k]) if whole[k] else ops.part(position, k) for k in range(at.size)]
    values, slopes = zip(*(exact(name, "density", tuple(flatten([x, at])), skip) for x in data), strict=True)
    for run in both_ways(at_values(name, data, args), position):
        check(run(at, {}), (sum(values), sum(slopes)[skip:]), at)


@pytest.mark.parametrize("name", DRAWN)
def test_draws_follow_the_density(name):
    sample, support = draws(name, 20_000), DISTRIBUTIONS[name].support
    if support.rank:
        # Under the density, the mean of density(other) / density is 1 for any other density.
        other = stats.dirichlet([4, 6, 3]) if name == "dirichlet" else None
        other = other or stats.multivariate_normal(sample.mean(axis=0), 0.7 * np.cov(sample.T))
        log_other = other.logpdf(sample.T if name == "dirichlet" else sample)
        ratios = np.exp(log_other - value_of(at_values(name, sample)))
        assert abs(ratios.mean() - 1) < 4 * stats.sem(ratios) < 0.05
        return
    if is_discrete(support):
        grid = np.arange(sample.max() + 1)
        cdf = np.cumsum(np.exp(value_of(at_values(name, grid))))
    else:
        grid = np.sort(sample)[20:-20]
        cdf = 21 / sample.size + cumulative_trapezoid(
            np.exp(value_of(at_values(name, grid))), grid, initial=0
        )
    observed = np.searchsorted(np.sort(sample), grid, side="right") / sample.size
    assert np.abs(observed - cdf).max() < stats.kstwobign.isf(1e-4) / np.sqrt(sample.size)


@pytest.mark.parametrize("name", DRAWN)
def test_mean_is_that_of_the_draws(name):
    mean = DISTRIBUTIONS[name].mean(*(np.array(arg, dtype=float) for arg in TABLE[name].points[0][1:]))
    sample = draws(name, 20_000)
    if TABLE[name].has_mean:
        assert (np.abs(sample.mean(axis=0) - mean) < 4 * stats.sem(sample)).all()
    else:
        assert np.isnan(mean)


@pytest.mark.parametrize("name", DRAWN)
def test_draws_broadcast_and_are_nan_for_a_bad_argument(name):
    good = [np.array([[arg]] * 2, dtype=float) for arg in TABLE[name].points[0][1:]]
    for k, domain in enumerate(domains(name)[1:]):
        for bad in [np.nan] + [-1.0] * (domain.lower == 0):
            arrays = [array.copy() for array in good]
            arrays[k][1] = bad
            drawn = DISTRIBUTIONS[name].draw(np.random.default_rng(1), (2, 5), *arrays)
            assert drawn.shape == (2, 5, *np.shape(TABLE[name].points[0][0]))
            assert np.isfinite(drawn[0]).all() and np.isnan(drawn[1]).all()


@pytest.mark.parametrize(("trials", "p"), [(1e19, 0.5), (1e19, 0.9), (1e300, 3e-300)])
def test_binomial_draws_past_the_largest_integer(trials, p):
    draw = DISTRIBUTIONS["binomial"].draw
    small, large = draw(np.random.default_rng(0), (4000, 2), np.array([5, trials]), np.array([0.5, p])).T
    standard = (large - trials * p) / np.sqrt(trials * p * (1 - p))
    assert set(small) == set(range(6))
    assert (standard.mean(), standard.std()) == pytest.approx((0, 1), abs=0.06)
