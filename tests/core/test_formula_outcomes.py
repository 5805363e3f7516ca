"""Additions to the outcome, links and spellings: each row's likelihood against SciPy's."""

import numpy as np
import pytest
from pydantic import ValidationError
from scipy import stats
from scipy.special import expit, gamma, log_softmax

import mixwell
from mixwell.errors import InputError
from mixwell.schema.spec import Formula
from tests.core.test_formula_parameters import model_of
from tests.core.text_models import build, compiled, differences, log_density, named_values, row_of_values

X = np.array([0.1, 0.9, 0.4, 0.7, 0.2, 0.5])
Y, COUNT = np.array([1.5, 0.4, 2.5, 3.0, 0.8, 1.1]), np.array([1, 3, 0, 2, 6, 4])
CODE, W = np.array([0, 1, -1, 2, 1, 0]), np.array([2, 0.5, 1, 0, 3, 1])
DATA = {
    "x": X,
    "y": Y,
    "count": COUNT,
    "code": CODE,
    "word": ["none", "right", "left", "interval", "right", "none"],
    "status": [2, 1, 2, 2, 1, 2],
    "end": Y + 2,
    "entry": Y / 2,
    "w": W,
    "answer": ["Yes", "No", "No", "Yes", "Yes", "No"],
    "party": ["b", "a", "c c", "a", "b", "a"],
}
YES = np.array([1, 0, 0, 1, 1, 0])


def censored(law, y, code, end=Y + 2):
    exact = law.logpmf(y) if hasattr(law, "logpmf") and hasattr(law.dist, "pmf") else law.logpdf(y)
    with np.errstate(all="ignore"):
        return np.choose(code + 1, [law.logcdf(y), exact, law.logsf(y), np.log(law.cdf(end) - law.cdf(y))])


def weibull(mu, shape):
    return stats.weibull_min(shape, scale=np.exp(mu) / gamma(1 + 1 / shape))


def late_entry(mu, p):
    law = weibull(mu, p["shape"])
    return W * (censored(law, Y, 1 * (CODE == 1)) - law.logsf(Y / 2))


def bounded_counts(mu, p):
    law = stats.betabinom(9, p["kappa"] * expit(mu), p["kappa"] * expit(-mu))
    above = np.log(law.cdf(7) - law.cdf(COUNT))
    return np.where(CODE == 1, above, law.logpmf(COUNT)) - law.logcdf(7)


def hurdle(mu, p):
    zero, law = expit(p["hu_Intercept"] + p["hu_x"] * X), stats.poisson(np.exp(mu))
    return np.where(COUNT == 0, np.log(zero), np.log1p(-zero) + law.logpmf(COUNT) - law.logsf(0))


def inflated(mu, p):
    psi, law = expit(p["psi_Intercept"]), stats.nbinom(p["shape"], 1 / (1 + np.exp(mu) / p["shape"]))
    return np.log((1 - psi) * (COUNT == 0) + psi * law.pmf(COUNT))


def votes(_, p):
    logits = [0 * X, p["mub_Intercept"] + p["mub_x"] * X, p["muc c_Intercept"] + p["muc c_x"] * X]
    return log_softmax(logits, axis=0)[[1, 0, 2, 0, 1, 0], range(6)]


@pytest.mark.parametrize(
    ("formula", "fields", "expected"),
    [
        ("y | cens(code, end) ~ x", {}, lambda mu, p: censored(stats.norm(mu, p["sigma"]), Y, CODE)),
        (
            "censored(y, end, word) ~ x",
            {"family": "t"},
            lambda mu, p: censored(stats.t(p["nu"], mu, p["sigma"]), Y, CODE),
        ),
        (
            "count | resp_cens(word, y2 = count + 2) ~ x",
            {"family": "poisson()"},
            lambda mu, p: censored(stats.poisson(np.exp(mu)), COUNT, CODE, COUNT + 2),
        ),
        (
            "Surv(y, status) ~ x",
            {"family": "exponential"},
            lambda mu, p: censored(stats.expon(0, np.exp(mu)), Y, 1 * (CODE == 1)),
        ),
        ("y | weights(w) + cens(status == 1) + trunc(entry, Inf) ~ x", {"family": "weibull"}, late_entry),
        (
            "count | trials(9) + trunc(ub = 7) + cens(code == 1) ~ x",
            {"family": "beta_binomial"},
            bounded_counts,
        ),
        (
            "y | trunc(lb = -1, ub = 3) + se(end) ~ x",
            {},
            lambda mu, p: stats.truncnorm.logpdf(Y, (-1 - mu) / (Y + 2), (3 - mu) / (Y + 2), mu, Y + 2),
        ),
        (
            ["y | se(w, sigma = TRUE) + weights(end, scale = TRUE) ~ x", "nu = 4"],
            {"family": "student"},
            lambda mu, p: (Y + 2) / np.mean(Y + 2) * stats.t.logpdf(Y, 4, mu, np.hypot(W, p["sigma"])),
        ),
        (
            ["y ~ x", "quantile = 0.8"],
            {"family": "asymmetriclaplace"},
            lambda mu, p: stats.laplace_asymmetric.logpdf(Y, 2, mu, p["sigma"] / 0.4),
        ),
        ("y ~ x", {"link": "log"}, lambda mu, p: stats.norm.logpdf(Y, np.exp(mu), p["sigma"])),
        (
            ["y ~ x", "shape = 2"],
            {"family": 'Gamma(link = "inverse")'},
            lambda mu, p: stats.gamma.logpdf(Y, 2, scale=1 / mu / 2),
        ),
        (
            "count ~ x",
            {"family": "poisson", "link": "sqrt"},
            lambda mu, p: stats.poisson.logpmf(COUNT, mu**2),
        ),
        ("answer ~ x", {"family": "bernoulli(probit)"}, lambda mu, p: stats.norm.logcdf((2 * YES - 1) * mu)),
        (
            "p(count, 9) ~ x",
            {"family": "binomial", "link": "cloglog"},
            lambda mu, p: stats.binom.logpmf(COUNT, 9, stats.gumbel_l.cdf(mu)),
        ),
        (["count ~ x", "hu ~ x"], {"family": "hurdle_poisson"}, hurdle),
        (
            ["count ~ x", "psi ~ 1"],
            {"family": "zero_inflated_negbinomial", "priors": {"shape": "gamma(2, 1)"}},
            inflated,
        ),
        ("answer['No'] ~ x", {"family": "bernoulli"}, lambda mu, p: np.log(expit((1 - 2 * YES) * mu))),
        ("factor(party) ~ x", {"family": "categorical", "priors": {"x": "normal(0, 1)"}}, votes),
    ],
)
def test_likelihood_of_each_row(formula, fields, expected):
    model = model_of(formula, DATA, **fields)
    position = np.linspace(0.3, 0.6, model.dimension)
    p, values = named_values(model, position), row_of_values(model, position)[None]
    mu = p.get("Intercept", 0) + p.get("x", 0) * X
    assert model.pointwise().log_likelihood(values, 0, 6)[0] == pytest.approx(expected(mu, p))
    value, slopes = compiled(model, position)
    assert value == pytest.approx(log_density(build(model.text, DATA), position))
    assert slopes == pytest.approx(
        differences(lambda at: log_density(model, at), position), rel=1e-5, abs=1e-7
    )
    assert np.isfinite(
        model.predictor(values, None, np.random.default_rng(0)).draw(0, 6, np.random.default_rng(0))[0]
    ).all()


@pytest.mark.parametrize(
    ("formula", "fields", "words"),
    [
        ("y | cens(status) ~ x", {}, r"2 \(interval\) in row 0.*cens\(status == 0\)"),
        ("y | cens(count) ~ x", {}, "is 3 in row 1"),
        ("y | cens(party) ~ x", {}, 'is "b" in row 0'),
        ("y | cens(code, entry) ~ x", {}, "below the upper end of its interval, but it is 3"),
        ("y | cens(code, gaps) ~ x", {}, "put any number"),
        ("y | trunc(lb = 1) ~ x", {}, "within its bounds, but it is 0.4"),
        ("y | trunc(lower = 1) ~ x", {}, "takes `lb`, `ub`"),
        ("y | weights(code) ~ x", {}, "is -1 in row 2"),
        ("y | weights(w) + weights(w) ~ x", {}, "twice"),
        ("y | se(w, sigma = 2) ~ x", {}, "TRUE or FALSE"),
        ("y | se(w) ~ x", {"family": "gamma"}, "gaussian and student_t"),
        ("y | rate(end) ~ x", {}, r"`rate\(end\)` is not supported.*offset"),
        ("mvbind(y, end) ~ x", {}, "several outcomes, is not supported"),
        ("answer | cens(code) ~ x", {"family": "bernoulli"}, "not for the classes"),
        ("party ~ x", {"family": "bernoulli"}, "Give its order"),
        ("y ~ x", {"link": "probit"}, "takes the links identity"),
        ("y ~ x", {"quantile": 0.1}, "for the family asym_laplace"),
        (["count ~ x", "zi ~ x", "psi ~ x"], {"family": "zero_inflated_poisson"}, "name one parameter"),
    ],
)
def test_refusals(formula, fields, words):
    with pytest.raises(InputError, match=words):
        model_of(formula, DATA | {"gaps": [None, None, None, 9, None, None]}, "drop", **fields)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"family": "sratio()"}, "sratio.* is not supported. Use ordinal"),
        ({"family": "inverse.gaussian"}, "model text"),
        ({"family": "bernoulli(cauchit)"}, "the link cauchit is not supported"),
        ({"family": "bernoulli(probit)", "link": "logit"}, "different links"),
        ({"family": "gaussian(link_sigma = 'identity')"}, "only argument is its link"),
    ],
)
def test_what_is_unsupported_says_so_by_name(fields, words):
    with pytest.raises(ValidationError, match=words):
        Formula(formula="y ~ x", **fields)


def test_an_interval_of_lifetimes_may_start_at_zero():
    data = {"y": [0, 1, 2.5], "c": [2, 2, 0], "end": [1, 4, 0]}
    model = model_of("y | cens(c, end) ~ 1", data, family="weibull")
    as_left = model_of("y | cens(c, end) ~ 1", data | {"y": [1, 1, 2.5], "c": [-1, 2, 0]}, family="weibull")
    ours, theirs = (
        each.pointwise().log_likelihood(np.array([[0.3, 1.4]]), 0, 3) for each in (model, as_left)
    )
    assert ours == pytest.approx(theirs) and np.isfinite(compiled(model, [0.3, 0.4])[1]).all()


def test_new_rows_need_bounds_but_neither_censoring_nor_weights():
    model = {"formula": "y | cens(status == 1) + trunc(lb = entry) + weights(w) ~ x", "family": "lognormal"}
    fit = mixwell.sample(model | {"priors": {"sigma": "lognormal(0, 0.2)"}}, DATA, seed=1)
    (row,) = fit.predict({"x": [0.3], "entry": [50]}).predictions
    assert row.q5 > 50 and row.mean == pytest.approx(row.expected.mean, rel=0.1)
    assert fit.loo().pointwise is not None


def test_weights_make_other_observations():
    plain, ones, other = (
        model_of(f"y {addition} ~ x", DATA).pointwise().fingerprint
        for addition in ("", "| weights(1)", "| weights(w)")
    )
    assert plain == ones != other
