"""Every constant counts: a model without data has an evidence of 1, and others have their closed forms."""

import numpy as np
import pytest
from scipy import integrate, special, stats

import mixwell
from mixwell.analysis.evidence import evidence
from mixwell.distributions import DISTRIBUTIONS
from mixwell.errors import InputError

PRIORS = {
    "normal": "a ~ normal(1, 2)",
    "student_t": "a ~ student_t(5, 1, 2)",
    "cauchy": "a: interval(-9, 30) ~ cauchy(1, 2)",
    "skew_normal": "a ~ skew_normal(1, 2, 3)",
    "logistic": "a ~ logistic(1, 2)",
    "double_exponential": "a ~ double_exponential(1, 2)",
    "half_normal": "a ~ half_normal(2)",
    "half_cauchy": "a: upper(30) ~ half_cauchy(2)",
    "lognormal": "a ~ lognormal(1, 0.5)",
    "exponential": "a ~ exponential(2)",
    "gamma": "a ~ gamma(3, 2)",
    "inv_gamma": "a ~ inv_gamma(6, 2)",
    "weibull": "a ~ weibull(2, 3)",
    "beta": "a ~ beta(2, 3)",
    "uniform": "a ~ uniform(-1, 4)",
    "bernoulli": "a ~ bernoulli(0.3)",
    "bernoulli_logit": "a ~ bernoulli_logit(0.3)",
    "binomial": "a ~ binomial(20, 0.3)",
    "binomial_logit": "a ~ binomial_logit(5, 0.3)",
    "poisson": "a ~ poisson(3)",
    "poisson_log": "a ~ poisson_log(4)",
    "neg_binomial_2": "a ~ neg_binomial_2(5, 3)",
    "neg_binomial_2_log": "a ~ neg_binomial_2_log(1, 3)",
    "categorical": "a ~ categorical([0.2, 0.3, 0.5])",
    "categorical_logit": "a ~ categorical_logit([0.2, 0.3, 1])",
    "ordered_logistic": "a ~ ordered_logistic(0.3, [-1, 1])",
    "ordered_probit": "a ~ ordered_probit(0.3, [-1, 1])",
    "ordered_cloglog": "a ~ ordered_cloglog(0.3, [-1, 1])",
    "asym_laplace": "a ~ asym_laplace(1, 2, 0.3)",
    "beta_binomial": "a ~ beta_binomial(9, 2, 3)",
    "von_mises": "a[2] ~ von_mises(3, 1.5)",
    "dirichlet": "a[2, 4] ~ dirichlet([1, 2, 3, 4])",
    "lkj_corr_cholesky": "a[4, 4] ~ lkj_corr_cholesky(2)",
    "multi_normal_cholesky": "a[2] ~ multi_normal_cholesky([1, 2], [[2, 0], [1, 3]])",
}
CONSTRAINED = [
    "a[3]: positive ~ student_t(4, 0, 1)",
    "a[2, 3]: lower(1) ~ student_t(4, 0, 1)",
    "a[2]: interval([0, 1], 3) ~ normal([1, -1], 2)",
    "a: upper(0.3) ~ beta(2, 3)",
    "a[2]: upper(2) ~ truncated(student_t(4, 1, 2), lower=0)",
    "a[2]: positive ~ mixture([0.3, 0.7], normal(0, 1), student_t(5, 1, 1))",
    "a[2]: positive ~ multi_normal_cholesky([0, 1], [[2, 0], [1, 3]])",
    "a[2, 4]: ordered ~ normal(0, 1)",
    "a[3]: ordered ~ exponential(1)",
    "a[6]: ordered ~ normal([1, 0, 1, 0, 1, 0], 1)",
    "a[2]: ordered ~ multi_normal_cholesky([1, 0], [[2, 0], [1, 3]])",
    "a[2, 3]: interval(-1, [2, 3, 4])",
    "a[2, 4]: simplex",
    "a[2, 3]: simplex ~ beta(2, 3)",
    "a[4, 4]: cholesky_corr",
    "a[2]: integer(0.5, 6)",
    "a[2]: integer(2, 5) ~ poisson(3)",
    "a: lower(2) ~ poisson(3)",
    "a[2]: integer(0, 6) ~ normal([1, 3], 2)",
    "s ~ lognormal(0, 0.3); param a[3]: lower(1) ~ normal(0, s); param b ~ uniform(0, s)",
    "m ~ normal(0, 1); param a[3]: ordered ~ normal(m, 1); param b: lower(m) ~ normal(0, 1)",
    "s ~ gamma(5, 5); param a[2]: integer(1, 4) ~ poisson(s)",
    "m ~ normal(0, 1); param s: positive ~ normal(0, 1); param a[5] ~ student_t(9, m, s)",
    "s[2] ~ half_normal(1); param L[2, 2] ~ lkj_corr_cholesky(2); "
    "param u[3, 2] ~ multi_normal_cholesky(0, diag_pre_multiply(s, L))",
]


def assert_evidence(model, data, truth, largest_se=0.05):
    found = mixwell.sample(model, data, seed=1).evidence()
    assert abs(found.log_evidence - truth) <= 4 * found.se + 1e-9
    assert found.se < largest_se
    return found


def test_every_distribution_has_a_row():
    # The values of the others need not be whole, so they can describe only observations.
    assert PRIORS.keys() == {name for name, each in DISTRIBUTIONS.items() if not each.support.among}


@pytest.mark.parametrize("declaration", [*PRIORS.values(), *CONSTRAINED])
def test_a_prior_integrates_to_one(declaration):
    assert_evidence(f"param {declaration}", {}, 0)


def test_counts_keep_their_factorials():
    y = np.array([3, 0, 7, 2])
    truth = special.gammaln(2 + y.sum()) - (2 + y.sum()) * np.log(3 + 4) + 2 * np.log(3)
    truth -= special.gammaln(y + 1).sum()
    assert assert_evidence("param r ~ gamma(2, 3); y ~ poisson(r)", {"y": y}, truth).warnings == []


def test_draws_that_underflow_do_not_bias_it():
    fit = mixwell.sample("param a ~ gamma(0.004, 1)", {}, seed=1, draws=5000, method="nuts")
    assert (fit["a"] == 0).mean() > 0.01
    found = evidence(fit.model, fit.draws, converged=True)
    assert abs(found.log_evidence) < 4 * found.se < 0.1


def test_target_counts_as_written():
    model = "param m ~ normal(0, 1); y ~ normal(m, 1); target += 3"
    found = assert_evidence(model, {"y": [0.5]}, 3 + stats.norm.logpdf(0.5, 0, 2**0.5))
    assert [warning.code for warning in found.warnings] == ["counted_as_written"]


@pytest.mark.parametrize(
    "effects",
    ["param a[g] ~ normal(mu, tau); m = a[g]", "param z[g] ~ normal(0, 1); m = mu + tau * z[g]"],
)
def test_a_hierarchy_of_hundreds(effects):
    rng = np.random.default_rng(0)
    sizes = rng.integers(1, 12, 300)
    g = np.repeat(np.arange(300), sizes)
    y = rng.normal(rng.normal(1, 0.5, 300)[g])
    means = np.bincount(g, y) / sizes
    within = -((y - means[g]) ** 2).sum() / 2 - ((sizes - 1) * np.log(2 * np.pi) + np.log(sizes)).sum() / 2
    mu, tau = np.linspace(0.5, 1.5, 101), np.linspace(0.2, 0.9, 101)
    between = stats.norm.logpdf(means, mu[:, None, None], np.sqrt(tau[:, None] ** 2 + 1 / sizes)).sum(axis=2)
    joint = between + stats.norm.logpdf(mu, 0, 3)[:, None] + stats.halfnorm.logpdf(tau)
    truth = np.log(integrate.trapezoid(integrate.trapezoid(np.exp(joint - joint.max()), tau), mu))
    model = f"param mu ~ normal(0, 3); param tau: positive ~ normal(0, 1); {effects}; y ~ normal(m, 1)"
    assert_evidence(model, {"g": g, "y": y}, truth + joint.max() + within)


@pytest.mark.parametrize(
    ("declaration", "reason"),
    [
        ("wide", "improper"),
        ("wide: positive", "improper"),
        ("wide[2]: ordered", "improper"),
        ("wide: interval(0, s)", "uniform"),
    ],
)
def test_a_prior_without_a_known_constant_is_refused_by_name(declaration, reason):
    fit = mixwell.sample(
        f"param s ~ gamma(9, 3)\nparam {declaration}\ny ~ normal(wide, 1)", {"y": [1, 2]}, seed=1
    )
    with pytest.raises(InputError, match=f"Line 2: `wide` .*{reason}"):
        fit.evidence()
