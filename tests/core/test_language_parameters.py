"""Constraints, truncation, centring and starting values."""

import numpy as np
import pytest
from scipy import integrate, stats

from mixwell.errors import InputError
from tests.core.text_models import (
    build,
    compiled,
    differences,
    log_density,
    named_values,
    placed,
    row_of_values,
)

HIERARCHY = """param mu ~ normal(0, 5); param tau ~ half_normal(2)
param theta[4] ~ normal(mu, tau); y ~ normal(theta, s)"""
SCHOOLS = {"y": np.array([1.0, -2, 4, 0.5]), "s": np.array([0.1, 1, 2, 30])}


def log_volume(model, position, free=slice(None), centring=None):
    """The log Jacobian of the map from positions to the `free` values, by differences."""
    return np.linalg.slogdet(differences(lambda p: row_of_values(model, p, centring)[free], position))[1]


@pytest.mark.parametrize(
    ("text", "free"),
    [
        ("param x[2]: positive", slice(None)),
        ("param x[2, 2]: lower([-1, 3])", slice(None)),
        ("param x: upper(2)", slice(None)),
        ("param x[3]: interval(-1, [0, 1, 5])", slice(None)),
        ("param x: interval(-inf, 1)", slice(None)),
        ("param a; param b: lower(a); param x[2]: interval(a, b)", slice(None)),
        ("param x[4]: ordered", slice(None)),
        ("param x[2, 3]: ordered", slice(None)),
        ("param x[4]: simplex", slice(3)),
        ("param x[2, 3]: simplex", [0, 1, 3, 4]),
        ("param x[2, 2]: cholesky_corr", [2]),
        ("param x[4, 4]: cholesky_corr", [4, 8, 9, 12, 13, 14]),
    ],
)
def test_a_flat_parameter_has_the_density_of_its_jacobian_and_maps_back(text, free):
    model = build(text)
    position = np.random.default_rng(2).normal(size=model.dimension)
    assert log_density(model, position) == pytest.approx(log_volume(model, position, free), abs=1e-6)
    init = {name: value.tolist() for name, value in named_values(model, position).items()}
    assert placed(model, **init) == pytest.approx(position)


def test_structures_hold():
    model = build(
        "param o[2, 3]: ordered ~ beta(2, 2); param p[2, 3] ~ dirichlet(1)\n"
        "param L[3, 3] ~ lkj_corr_cholesky(2)"
    )
    position = np.random.default_rng(3).normal(size=model.dimension)
    values = named_values(model, position)
    assert (np.diff(values["o"], prepend=0, append=1) > 0).all()
    assert values["p"].sum(axis=1) == pytest.approx(1)
    assert np.diag(values["L"] @ values["L"].T) == pytest.approx(1)
    assert (np.triu(values["L"], 1) == 0).all()
    value, slope = compiled(model, position)
    assert value == pytest.approx(log_density(model, position))
    assert slope == pytest.approx(differences(lambda p: log_density(model, p), position), abs=1e-6)


@pytest.mark.parametrize(
    "declaration",
    [
        "x: positive ~ normal(a, 1)",
        "x: positive ~ student_t(3, 0, exp(a))",
        "x: lower(a) ~ normal(0, 1)",
        "x: interval(-1, 2) ~ gamma(2, exp(a))",
        "x: upper(a + 3) ~ exponential(1)",
        "x ~ uniform(a, 2 * a + 4)",
        "x: lower(0) ~ mixture([0.3, 0.7], normal(a, 1), logistic(1, 2))",
    ],
)
def test_a_truncated_prior_has_mass_one_whatever_its_arguments(declaration):
    model = build(f"param a; param {declaration}")
    grid = np.linspace(-30, 30, 1201)
    nodes = [node for term in model.space.terms for node in term.nodes]
    for a in (-1.0, 0.7):
        terms = model.space.evaluate(nodes, np.column_stack([np.full_like(grid, a), grid]), np.zeros(0))
        assert integrate.trapezoid(np.exp(sum(terms))[:, 0], grid) == pytest.approx(1, abs=1e-6)


def test_a_truncated_count_has_mass_one():
    model = build("param a; param k: integer(2, 6) ~ poisson(exp(a))")
    assert sum(np.exp(log_density(model, [0.4, k])) for k in range(-2, 10)) == pytest.approx(1)


def test_an_integer_is_a_rounded_position_with_no_density_outside_its_range():
    model = build("param k: integer(0, 2); target += log(w[k])", {"w": [1, 2, 4]})
    positions = [-0.51, -0.49, 0.49, 0.51, 2.49, 2.51, 1e300]
    densities = [np.exp(compiled(model, [u], gradient=False)[0]) for u in positions]
    assert densities == pytest.approx([0, 1, 1, 2, 4, 0, 0])
    assert placed(model, k=2).tolist() == [2.0]
    assert [named_values(model, [u])["k"] for u in (1.2, -0.7)] == [1, -1]
    assert model.variables[0].dtype == "integer"
    assert set(model.prior_positions(np.random.default_rng(0), 100).ravel()) == {0, 1, 2}


def test_an_integer_indexes_either_axis_of_a_matrix():
    matrix = np.arange(6.0).reshape(2, 3)
    text = """param i: integer(0, 1); param j: integer(0, 3)
    report r = M[i]; report c = M[:, j]; report e = M[i, j]"""
    model = build(text, {"M": matrix})
    values = named_values(model, [1, 2])
    assert (values["r"].tolist(), values["c"].tolist(), values["e"]) == ([3, 4, 5], [2, 5], 5)
    assert np.isnan(named_values(model, [0, 3])["e"])


def test_prior_positions_follow_the_prior_and_are_nan_where_it_is_flat():
    model = build(
        """param flat; param m ~ normal(1e5, 2.5e4); param s: positive ~ cauchy(0, 2)
        param t[2] ~ normal(m, s); param p[3] ~ dirichlet([1, 2, 5]); param w: interval(2, 4)
        param child ~ normal(flat + t[0], 1)"""
    )
    positions = model.prior_positions(np.random.default_rng(4), 2000)
    assert np.isnan(positions).any(axis=0).tolist() == [True] + [False] * 7 + [True]
    _, m, s, t, _, p, _, _, w, _ = model.values(np.nan_to_num(positions), model.first_centring, 0, 0).T
    for sample, law in [
        (m, stats.norm(1e5, 2.5e4)),
        (s, stats.halfcauchy(0, 2)),
        ((t - m) / s, stats.norm()),
        (p, stats.beta(1, 7)),
        (w, stats.uniform(2, 2)),
    ]:
        assert stats.kstest(sample, law.cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    ("init", "words"),
    [
        ({"sigma": -1}, "above 0"),
        ({"sigma": 0}, "above 0"),
        ({"sigam": 1}, "Did you mean `sigma`"),
        ({"sigma": "wide"}, "finite number"),
        ({"sigma": None}, "finite number"),
        ({"p": [0.5, 0.5]}, "shape (3,)"),
        ({"p": [0.5, 0.5, 0.5]}, "sum to 1"),
        ({"o": [2, 1]}, "increasing"),
        ({"k": 6}, "at most 5"),
        ({"k": 1.5}, "whole"),
    ],
)
def test_a_wrong_start_is_refused(init, words):
    model = build(
        "param sigma ~ exponential(1); param p[3]: simplex; param o[2]: ordered; param k: integer(0, 5)"
    )
    with pytest.raises(InputError) as caught:
        placed(model, **init)
    (problem,) = caught.value.problems
    assert problem.pointer == f"/sampler/init/{next(iter(init))}"
    assert words in problem.detail


def _hierarchy(v):
    prior = stats.norm.logpdf(v[0], 0, 5) + stats.halfnorm.logpdf(v[1], 0, 2)
    return (
        prior
        + (stats.norm.logpdf(v[2:], *v[:2]) + stats.norm.logpdf(SCHOOLS["y"], v[2:], SCHOOLS["s"])).sum()
    )


def _correlated(v):
    factor = np.array([[v[0], 0], [v[2], v[1]]])
    return stats.multivariate_normal([1, v[2]], factor @ factor.T).logpdf(v[3:].reshape(-1, 2)).sum()


CORRELATED = (
    "param s[2]: positive; param r; param u[{}] ~ multi_normal_cholesky([1, r], [[s[0], 0], [r, s[1]]])"
)


@pytest.mark.parametrize(
    ("text", "on_own_scale"),
    [
        (HIERARCHY, _hierarchy),
        (
            "param t: positive; param a[2] ~ normal(0, t); param b; target += -exp(a + b)",
            lambda v: (stats.norm.logpdf(v[1:3], 0, v[0]) - np.exp(v[1:3] + v[3])).sum(),
        ),
        (
            "param v; param a ~ student_t(4, 1, exp(v)); param b[2, 2] ~ logistic(a, exp(v) * [1, 2])",
            lambda v: (
                stats.t.logpdf(v[1], 4, 1, np.exp(v[0]))
                + stats.logistic.logpdf(v[2:], v[1], np.exp(v[0]) * np.array([1, 2, 1, 2])).sum()
            ),
        ),
        (CORRELATED.format("3, 2"), _correlated),
        (CORRELATED.format("2"), _correlated),
        (
            "param z[2] ~ normal(0, 1); param t: positive; param m; target += -(m + t * z)^2",
            lambda v: (stats.norm.logpdf(v[:2]) - (v[3] + v[2] * v[:2]) ** 2).sum(),
        ),
    ],
)
def test_any_centring_gives_the_same_posterior(text, on_own_scale):
    model, rng = build(text, SCHOOLS), np.random.default_rng(5)
    assert len(model.first_centring)
    for centring in (model.first_centring, rng.normal(0, 2, len(model.first_centring))):
        position = rng.normal(size=model.dimension)
        expected = on_own_scale(row_of_values(model, position, centring))
        expected += log_volume(model, position, centring=centring)
        assert compiled(model, position, centring)[0] == pytest.approx(expected, abs=1e-6)
        init = {name: value.tolist() for name, value in named_values(model, position).items()}
        start = model.place(init, np.zeros(model.dimension), centring)
        assert row_of_values(model, start, centring) == pytest.approx(row_of_values(model, position))
        moved, new = model.recentre(position[None], centring)
        assert row_of_values(model, moved[0], new) == pytest.approx(row_of_values(model, position, centring))


def test_a_scale_that_is_not_positive_has_no_density_however_centred():
    assert np.isnan(log_density(build("param s; param x[2] ~ normal(0, s)"), [-1, 0, 0]))


def test_recentring_finds_each_groups_precision_and_whitens_it():
    model, rng = build(HIERARCHY, SCHOOLS), np.random.default_rng(6)
    positions = rng.normal(size=(20, 6))
    _, centring = model.recentre(positions, model.first_centring)
    precision = SCHOOLS["s"] ** -2
    for position in positions[:3]:
        assert compiled(model, position, centring)[1][2:] == pytest.approx(-position[2:], abs=1e-6)
    assert model.centredness(np.zeros(6), centring) == {
        "theta": pytest.approx(np.mean(precision / (1 + precision)))
    }
    start = model.place({"tau": 3, "theta": [1, 2, 3, 4]}, positions[0], centring)
    assert row_of_values(model, start, centring)[1:] == pytest.approx([3, 1, 2, 3, 4])


@pytest.mark.parametrize("log_scale", [-25, -30])
def test_rounding_under_a_tiny_scale_is_not_taken_for_precision(log_scale):
    model = build("param m; param t: positive; param a[4] ~ student_t(4, m, t); y ~ normal(a, s)", SCHOOLS)
    rng = np.random.default_rng(6)
    _, centring = model.recentre(np.r_[1, log_scale, rng.normal(size=4)][None], model.first_centring)
    assert not centring.any()


@pytest.mark.parametrize("rows", [1, 200])
def test_elements_that_are_coupled_get_their_marginal_spread_and_mean(rows):
    rng = np.random.default_rng(7)
    design, y = rng.normal(size=(rows, 4)) + 3 * rng.normal(size=(rows, 1)), rng.normal(size=rows)
    model = build("param s: positive; param b[4] ~ normal(1, s); y ~ normal(X @ b, 1)", {"X": design, "y": y})
    _, centring = model.recentre(np.array([[np.log(2), 1, -1, 0, 2]]), model.first_centring)
    centre, shifted = (row_of_values(model, [np.log(2), *[u] * 4], centring)[1:] for u in (0, 1))
    covariance = np.linalg.inv(design.T @ design + np.eye(4) / 4)
    assert centre == pytest.approx(covariance @ (design.T @ y + 1 / 4))
    assert shifted - centre == pytest.approx(np.sqrt(np.diag(covariance)))


GROUPED = {"g": np.repeat(np.arange(3), 5), "x": np.arange(15.0) % 7, "y": np.sin(np.arange(15))}
SCALES = "param m; param s[2]: positive; param L[2, 2]: cholesky_corr; F = diag_pre_multiply(s, L)"


@pytest.mark.parametrize(
    ("prior", "mean"),
    [
        ("[g] ~ normal(0, s[0])", "z[g] + m * x"),
        ("[g, 2] ~ multi_normal_cholesky(0, F)", "z[g, 0] + z[g, 1] * x + m * (1 + x^2)"),
        ("[g] ~ normal(0, 1)", "m + s[0] * z[g]"),
        ("[g] ~ normal(0, 1)", "(m + z * s[0] * s[1])[g]"),
        ("[g] ~ normal(0, 1)", "s[0] * x * z[g]"),
        ("[g] ~ normal(0, 1)", "z[g] * x * s[0]"),
        ("[g, 2] ~ multi_normal_cholesky([m, 0], F)", "z[g, 0] + z[g, 1] * x"),
        ("[g, 2] ~ normal(0, 1)", "sum((z @ transpose(F))[g] * columns(1, x), axis=1)"),
        ("[g, 2] ~ normal(0, 1)", "sum(transpose(F @ transpose(z))[g] * columns(1, x), axis=1)"),
    ],
)
def test_gaussian_effects_become_standard_normal_at_any_scale_however_they_are_written(prior, mean):
    model, rng = (
        build(f"{SCALES}; param z{prior}; y ~ normal({mean}, 0.1)", GROUPED),
        np.random.default_rng(8),
    )
    start = np.concatenate([[0.5, -4, 0.3, 0.8], rng.normal(size=model.dimension - 4)])
    _, centring = model.recentre(*model.recentre(start[None], model.first_centring))
    position = rng.normal(size=model.dimension)
    assert compiled(model, position, centring)[1][4:] == pytest.approx(-position[4:], abs=1e-4)


@pytest.mark.parametrize(
    "statements",
    [
        "y ~ normal(m * z[g], 1); x ~ normal(z[g], 1)",
        "y ~ normal(m * z[g], 1); x ~ normal(exp(m) * z[g], 1)",
        "y ~ normal(z[g] * sum(z), 1)",
        "param t: lower(sum(z)); y ~ normal(t * z[g], 1)",
    ],
)
def test_a_standard_parameter_without_one_scale_of_other_parameters_is_left_as_written(statements):
    assert not len(build(f"param m; param z[g] ~ normal(0, 1); {statements}", GROUPED).first_centring)


def test_a_scale_that_is_discarded_where_it_is_undefined_does_no_harm():
    model = build("param s; param z[2] ~ normal(0, 1); target += where(s > 0, sqrt(s) * z, 0)")
    value, slope = compiled(model, [-1, 1, 2], np.ones(4))
    assert value == pytest.approx(stats.norm.logpdf([1, 2]).sum())
    assert slope.tolist() == [0, -1, -2]


@pytest.mark.parametrize("prior", ["student_t(nu, 0, s)", "logistic(0, s)", "cauchy(0, s)"])
def test_the_precision_that_is_found_leaves_out_the_priors_own_shape(prior):
    model = build(f"param nu: positive; param s: positive; param a[4] ~ {prior}; y ~ normal(a, 0.5)", SCHOOLS)
    _, centring = model.recentre(np.random.default_rng(9).normal(size=(3, 6)), model.first_centring)
    assert model.centredness(np.zeros(6), centring) == {"a": pytest.approx(4 / 5)}


def test_rows_too_wide_to_adapt_are_non_centred():
    model = build("param s: positive; param u[2, 9] ~ multi_normal_cholesky(0, s * I)", {"I": np.eye(9)})
    position = placed(model, s=2, u=3)
    assert position == pytest.approx([np.log(2), *[1.5] * 18])
    assert model.centredness(position, model.first_centring) == {"u": 0}
