from xml.etree import ElementTree

import numpy as np
import pytest
from scipy import stats

import mixwell
from mixwell.errors import InputError
from mixwell.frontends.stan import prior_program, read_source
from mixwell.schema.limits import Limits

Y = np.random.default_rng(0).normal(50, 1, 30)
TEXT = "param mu ~ normal(1, 2); param s ~ exponential(1); y ~ normal(mu, s)"
HEAD = "data { int N; vector[N] y; } parameters { real mu; real<lower=0> s; } "
PRIORS = "mu ~ normal(1, 2); s ~ exponential(1); "
STAN = (
    HEAD + "model { " + PRIORS + "for (n in 1:N) target += normal_lpdf(y[n] | mu, s); }"
    "generated quantities { array[N] real y_rep = normal_rng(rep_vector(mu, N), s); }"
)


def texts(kind, fit, **options):
    svg = ElementTree.fromstring(fit.plot(kind, format="svg", **options))
    return [text.text for text in svg.iter("{http://www.w3.org/2000/svg}text")]


@pytest.mark.parametrize("model", [TEXT, TEXT.replace("mu ~", "mu; mu ~"), {"stan": STAN}])
def test_a_prior_only_job_samples_the_prior_and_has_a_predictive_plot(model):
    fit = mixwell.sample(model, {"N": 30, "y": Y}, prior_only=True, seed=1)
    assert fit.converged and fit.result.prior_only
    for row, mean, sd in zip(fit.result.summary, (1, 1), (2, 1), strict=False):
        assert abs(row.mean - mean) < 5 * row.mcse_mean and row.sd == pytest.approx(sd, rel=0.25)
    assert "Prior predictive check" in texts("predictive", fit)
    for needs_posterior in (fit.evidence, fit.loo):
        with pytest.raises(InputError, match="prior_only"):
            needs_posterior()
    assert "Prior and posterior" in texts("prior", mixwell.sample(model, {"N": 30, "y": Y}, seed=1))


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("param a; param b: positive; y ~ normal(a, b)", {}, "`a` has an improper.*`b` has an improper"),
        ("param a; param b; a ~ normal(b, 1); y ~ normal(a, 1)", {}, "^Line 1: `b` has an improper"),
        ("param a ~ normal(0, 1)\ntarget += normal_lpdf(y, a, 1)", {}, "Line 2: The prior cannot be told"),
        ("param a ~ normal(0, 1)\ny - a ~ normal(0, 1)", {}, "Line 2: The prior cannot be told"),
        (TEXT, {"bagging": {"bags": 2}}, "Bagging"),
    ],
)
def test_what_has_no_prior_to_sample_is_refused(model, options, message):
    with pytest.raises(InputError, match=message):
        mixwell.sample(model, {"y": Y}, prior_only=True, **options)


@pytest.mark.parametrize(
    ("statements", "message"),
    [
        ("s ~ exponential(1); y ~ normal(mu, s);", "`mu` has an improper prior"),
        (PRIORS + "y - mu ~ normal(0, s);", "cannot be told"),
        (PRIORS + "vector[N] e = y - mu; e ~ normal(0, s);", "cannot be told"),
        (PRIORS + "target += -N * log(s);", "cannot be told"),
        ("s ~ exponential(1); target += normal_lpdf(mu | 0, 1) + normal_lpdf(y | mu, s);", "cannot be told"),
    ],
)
def test_a_stan_program_whose_prior_is_improper_or_unclear_is_refused(statements, message):
    with pytest.raises(InputError, match=message):
        prior_program(read_source(HEAD + f"model {{ {statements} }}", Limits()))


def test_stan_keeps_priors_as_brms_writes_them_and_loses_mixtures_and_censored_rows():
    priors = (
        "real lprior = 0; lprior += normal_lpdf(mu | 0, 1);"
        "lprior += normal_lpdf(s | 0, 1) - 1 * normal_lccdf(0 | 0, 1); target += lprior;"
    )
    likelihood = (
        "for (n in 1:N) if (y[n] > 0) target += normal_lccdf(y[n] | mu, s);"
        "else target += log_mix(0.5, normal_lpdf(y[n] | mu, s), normal_lpdf(y[n] | 0, s));"
    )
    left = prior_program(read_source(HEAD + f"model {{ {priors} {likelihood} }}", Limits()))
    assert priors in left and left.replace(" ", "").endswith("if(y[n]>0){}else{}}")


def test_direct_draws_follow_truncation_order_and_hierarchy_and_mark_what_is_improper():
    model = """param flat; param child ~ normal(flat, 1); param t: lower(1) ~ normal(0, 1)
        param c[2]: ordered ~ normal(0, 1); param u ~ normal(0, t); report z = u / t; report up = flat > 0
        y ~ normal(flat + child + u + c[0], 1)"""
    fit = mixwell.sample(model, {"y": Y}, seed=1, draws=20, warmup=20)
    flat, child, t, low, _, _, z, up = fit.model.prior_values(np.random.default_rng(0), 5000).T
    assert np.isnan([flat, child, up]).all()
    cdfs = (stats.truncnorm(1, np.inf).cdf, lambda x: 1 - stats.norm.sf(x) ** 2, stats.norm.cdf)
    assert all(stats.kstest(draws, cdf).pvalue > 1e-5 for draws, cdf in zip((t, low, z), cdfs, strict=True))
    assert texts("prior", fit).count("improper prior") == 3
    unequal = mixwell.sample("param c[2]: ordered ~ normal([0, 3], 1)", seed=1, draws=20)
    assert unequal.model.prior_values(np.random.default_rng(0), 10) is None


def test_each_of_several_outcomes_has_a_predictive_check():
    data = {"y": Y, "x": Y**2, "wins": 7}
    fit = mixwell.sample(TEXT + "; param p ~ beta(1, 1); wins ~ binomial(20, p)", data, seed=1, draws=200)
    shown = texts("predictive", fit, against="x")
    assert {"y", "wins", "x"} <= set(shown) and shown.count("Data and replicates") == 2
    assert "y" not in texts("predictive", fit, variables=["wins"])
    with pytest.raises(InputError, match="no outcome 'mu'"):
        texts("predictive", fit, variables=["mu"])
