"""The evidence of Stan programs: right where the text shows every constant, and refused elsewhere."""

import numpy as np
import pytest
from scipy import stats

import mixwell
from mixwell.analysis.evidence import compare
from mixwell.errors import InputError
from mixwell.frontends.stan import StanModel
from mixwell.schema.limits import Limits

PROPER = [
    "parameters { vector<lower=0>[2] s; real m; "
    "} model { s ~ student_t(9, 0, [1, 2]'); m ~ normal(1, s[1] + 1); }",
    "parameters { real<lower=-1, upper=2> a; array[3] real<lower=0, upper=5> b; "
    "} model { a ~ cauchy(0, 1); }",
    "parameters { real<lower=1> a; real<lower=0> b; } model { a ~ normal(0, 2) T[0, ]; b ~ gamma(3, 2); }",
    "parameters { ordered[3] c; positive_ordered[2] d; } model { c ~ normal(0, 2); d ~ normal(1, 1); }",
    "parameters { simplex[4] p; array[2] simplex[3] q; } model { p ~ dirichlet([1, 2, 3, 4]'); }",
    "parameters { cholesky_factor_corr[3] L; corr_matrix[3] R; } "
    "model { L ~ lkj_corr_cholesky(1); R ~ lkj_corr(2); }",
    "parameters { cov_matrix[2] S; vector[2] m; } "
    "model { S ~ wishart(9, [[1, 0], [0, 1]]); m ~ multi_normal([0, 1]', S); }",
    "parameters { matrix<lower=0>[2, 3] m; vector[3] b; } "
    "model { for (i in 1:2) for (j in 1:3) m[i, j] ~ normal(i, j); "
    "b[1] ~ normal(0, 9); b[2:3] ~ std_normal(); }",
    "parameters { real<lower=0> s; real<lower=0> t; } "
    "model { target += normal_lupdf(s | 0, 1); t ~ normal(0, s + 1); }",
    "parameters { real<lower=0> s; real b; } transformed parameters { real lprior = 0; "
    "lprior += student_t_lpdf(s | 9, 0, 2) - 1 * student_t_lccdf(0 | 9, 0, 2); "
    "lprior += normal_lpdf(b | 0, 1); } "
    "model { target += lprior; }",
]
REFUSED = [
    ("parameters { real wide; } model { 1 ~ normal(wide, 1); }", "`wide` has no prior"),
    ("parameters { vector[3] b; } model { b[1:2] ~ normal(0, 1); }", "`b`.*each element"),
    ("parameters { real b; } model { b ~ normal(0, 1); b ~ normal(0, 2); }", "`b`.*each element"),
    ("parameters { real b; } model { for (i in 1:2) b ~ normal(0, 1); }", "`b`.*each element"),
    ("parameters { real<lower=0> s; } model { log(s) ~ normal(0, 1); }", "`s`.*expression"),
    ("parameters { real a; real b; } model { real c = a; a ~ normal(b, 1); b ~ normal(c, 1); }", "itself"),
    ("parameters { real m; real<lower=0> s; } model { m ~ normal(0, 1); s ~ normal(m, 1); }", "not constant"),
    ("parameters { real<lower=0, upper=1> a; real<lower=0, upper=a> b; } model { }", "not constant.*`b`"),
    ("parameters { ordered[2] c; } model { c ~ normal([0, 1]', 1); }", "`c`.*single numbers"),
    ("parameters { real<lower=0> s; } model { target += normal_lpdf(s | 0, 1) + log(2); }", "`s`.*may be"),
    ("parameters { unit_vector[2] u; } model { u ~ normal(0, 1); }", "`u`.*not known"),
]


@pytest.mark.parametrize("program", PROPER)
def test_a_prior_integrates_to_one(program):
    found = mixwell.sample({"stan": program}, seed=1).evidence()
    assert abs(found.log_evidence) < 4 * found.se < 0.1


@pytest.mark.parametrize(("program", "reason"), REFUSED)
def test_constants_that_cannot_be_had_are_refused(program, reason):
    model = StanModel(program, {}, Limits(), 1)
    positions = np.random.default_rng(0).normal(size=(8, model.dimension))
    with pytest.raises(InputError, match=reason):
        model.joint(model.values(positions, model.first_centring, 0, 0))


def test_a_program_compares_with_model_text_on_the_same_observations():
    data = {"N": 3, "y": [1.2, 0.4, 2.2]}
    program = "data { int N; vector[N] y; } parameters { real m; } model { m ~ normal(0, 2); %s }"
    text = mixwell.sample("param m ~ normal(0, 2); y ~ normal(m, 1)", data, seed=1).evidence()
    truth = stats.multivariate_normal.logpdf(data["y"], cov=np.eye(3) + 4)
    for likelihood in ("y ~ normal(m, 1);", "for (n in 1:N) target += normal_lupdf(y[n] | m, 1);"):
        found = mixwell.sample({"stan": program % likelihood}, data, seed=1).evidence()
        assert abs(found.log_evidence - truth) < 4 * found.se
        assert [warning.code for warning in compare({"a": found, "b": text}).warnings] == ["no_clear_winner"]
    fewer = mixwell.sample({"stan": program % "y[2:N] ~ normal(m, 1);"}, data, seed=1).evidence()
    with pytest.raises(InputError, match="same observations"):
        compare({"a": fewer, "b": text})


def test_counts_keep_their_factorials():
    program = "data { int y; } parameters { real<lower=0> r; } model { r ~ gamma(2, 3); y ~ poisson(r); }"
    found = mixwell.sample({"stan": program}, {"y": 7}, seed=1).evidence()
    assert abs(found.log_evidence - stats.nbinom.logpmf(7, 2, 3 / 4)) < 4 * found.se
    counted, measured = (
        mixwell.sample(f"param r ~ gamma(2, 3); y ~ {family}(r)", {"y": 7}, seed=1).evidence()
        for family in ("poisson", "exponential")
    )
    assert len(compare({"a": found, "b": counted}).ranking) == 2
    with pytest.raises(InputError, match="differently"):
        compare({"a": found, "b": measured})


def test_censoring_is_not_taken_for_the_truncation_of_a_prior():
    program = "parameters { real<lower=0> s; } model { s ~ normal(0, 1); target += normal_lccdf(0 | 0, s); }"
    found = mixwell.sample({"stan": program}, seed=1).evidence()
    assert abs(found.log_evidence - np.log(0.5)) < 4 * found.se
    assert [warning.code for warning in found.warnings] == ["counted_as_written"]
