"""A Stan program that becomes model text keeps its posterior and outputs. Any other stays with stanli."""

import numpy as np
import pytest

import mixwell
from mixwell.errors import InputError
from mixwell.frontends.stan import model as stan_model
from mixwell.frontends.stan.translation import functions, text
from mixwell.model.form import Shape
from mixwell.numerics.density import log_density
from mixwell.schema.limits import Limits
from tests.core.stan_programs import build

RNG = np.random.default_rng(0)
N, J, K = 120, 20, 3
GROUP, X = RNG.integers(1, J + 1, N), RNG.normal(size=(N, K))
Y = RNG.normal(1, 0.7, J)[GROUP - 1] + X @ [0.5, -0.3, 0] + RNG.normal(0, 0.6, N)
DATA = {
    **{"N": N, "J": J, "K": K, "g": GROUP, "X": X, "x": X[:, 0], "y": Y, "t": np.exp(Y / 2)},
    **{"n": RNG.poisson(3, N), "b": RNG.integers(2, size=N), "c": RNG.integers(1, 4, N), "U": X[:J, :2]},
}
DATA["v"] = (X * RNG.normal(size=(J, K))[GROUP - 1]).sum(axis=1) + RNG.normal(0, 0.3, N)
DECLARED = (
    """data { int N, J, K; array[N] int g, n, b, c; matrix[N, K] X; vector[N] x, y, t, v; matrix[J, 2] U; }"""
)


def program(parameters, model, transformed="", data="", functions="", generated=""):
    return f"""functions {{ {functions} }} {DECLARED} transformed data {{ {data} }}
        parameters {{ {parameters} }} transformed parameters {{ {transformed} }}
        model {{ {model} }} generated quantities {{ {generated} }}"""


def translation(source):
    """It raises unless stanli's density of the program is the text's."""
    return text.translate(build(source, DATA)._bound, Limits())


def regression(mean, **blocks):
    return program("real a; vector[K] w; real<lower=0> s;", f"y ~ normal({mean}, s);", **blocks)


HIERARCHY = program(
    "vector[J] a; real mu, w; real<lower=0> tau, sigma;",
    "mu ~ normal(0, 5); tau ~ normal(0, 2); a ~ normal(mu, tau); y ~ normal(fitted, sigma);",
    "vector[N] fitted; for (i in 1:N) fitted[i] = a[g[i]] + w * x[i];",
    generated="""real ratio = tau / sigma; vector[N] log_lik;
    for (i in 1:N) log_lik[i] = normal_lpdf(y[i] | fitted[i], sigma);""",
)
CORRELATED = program(
    "corr_matrix[K] R; vector<lower=0>[K] s; matrix[2, K] G; array[J] vector[K] u; real<lower=0> sigma;",
    """s ~ exponential(2); R ~ lkj_corr(3); to_vector(G) ~ normal(0, 2);
    for (j in 1:J) u[j] ~ multi_normal(U[j] * G, quad_form_diag(R, s));
    for (i in 1:N) v[i] ~ normal(X[i] * u[g[i]], sigma);""",
)
# In the style of brms.
ACCUMULATED = program(
    "real a; vector<lower=0>[2] s; matrix[2, J] z; cholesky_factor_corr[2] L;",
    """if (!prior_only) { vector[N] mu = rep_vector(0.0, N); mu += a;
    for (i in 1:N) mu[i] += r1[g[i]] + r2[g[i]] * x[i]; target += poisson_log_lpmf(n | mu); }
    target += lprior; target += std_normal_lpdf(to_vector(z));""",
    """matrix[J, 2] r = scaled(z, s, L); vector[J] r1 = r[, 1], r2 = r[, 2]; real lprior = 0;
    lprior += student_t_lpdf(a | 3, 0, 2.5);
    lprior += student_t_lpdf(s | 3, 0, 2.5) - 2 * student_t_lccdf(0 | 3, 0, 2.5);
    lprior += lkj_corr_cholesky_lpdf(L | 1);""",
    "int prior_only = 0;",
    "matrix scaled(matrix z, vector s, matrix L) { return transpose(diag_pre_multiply(s, L) * z); }",
)
BOUNDED = program(
    """real<lower=0, upper=1> p; real<lower=0, upper=1 - p> q; real<upper=2> h; real<lower=0> s;
    vector<offset=h, multiplier=s>[J] a; real<lower=0> half;""",
    """a ~ normal(h, s); s ~ lognormal(0, 0.3); half ~ normal(h, s); p ~ beta(2, 2);
    y ~ normal(a[g], 0.5 + p + q);""",
)
STRUCTURED = program(
    "simplex[3] p; ordered[2] cuts; array[2] simplex[3] by_b; real w;",
    """p ~ dirichlet(rep_vector(2, 3)); cuts ~ normal(0, 3); c ~ categorical(p);
    c ~ ordered_logistic(w * x, cuts); for (i in 1:N) c[i] ~ categorical(by_b[b[i] + 1]);""",
)
SAMPLED = {
    "hierarchy": HIERARCHY,
    "correlated": CORRELATED,
    "accumulated": ACCUMULATED,
    "bounded": BOUNDED,
    "structured": STRUCTURED,
}
TRANSLATED = {
    "a product": regression("a + X * w"),
    "a product from the left": regression("a + w' * X'"),
    "slices": regression("a + X[, 2:] * w[2:3] + X[:, 1] * w[1] + append_row(0, tail(x, N - 1))"),
    "transformed data": regression(
        "a + Z[2] * w + m", data="array[2] matrix[N, K] Z = {X, exp(X)}; real m = normal_rng(0, 1);"
    ),
    "whole numbers": regression("a + sum(w) * (-7 / 2 + N %/% 7 + -N % 7 + max(n) + 2^-1)"),
    "a function": regression(
        "f(a, X, w)",
        functions="vector f(real a, matrix X, vector w) { if (rows(X) < 0) return w; return a + X * w; }",
    ),
    "a density of its own": program(
        "real a;", "y ~ own(a);", functions="real own_lpdf(vector y, real a) { return -dot_self(y - a); }"
    ),
    "a condition on data": program(
        "real a, w;", "for (i in 1:N) if (b[i] && x[i] > 0) y[i] ~ normal(a, 1); else n[i] ~ poisson_log(w);"
    ),
    "a choice by data": program("real a, w;", "for (i in 1:N) y[i] ~ normal(b[i] ? a : w * x[i], 1);"),
    "an inner sum": program(
        "vector[K] w;",
        "for (i in 1:N) { real m = 0; for (k in 1:K) m += X[i, k] * w[k]; y[i] ~ normal(m, 1); }",
    ),
    "ragged loops": program("vector[J] a;", "for (i in 1:N) for (k in 1:n[i]) y[i] ~ normal(a[k], 1);"),
    "a ragged recurrence": program(
        "real a;", "for (i in 1:N) { real m = 1; for (k in 1:c[i]) m = m * a + k; y[i] ~ normal(m, 1); }"
    ),
    "a short recurrence": program(
        "vector[J] e;", "vector[J] m = e; for (j in 2:J) m[j] += m[j - 1]; y ~ normal(m[g], 1);"
    ),
    "a random walk": program("vector[N] a;", "for (i in 2:N) a[i] ~ normal(a[i - 1], 1); y ~ normal(a, 1);"),
    "a statement that repeats": program(
        "real a;", "for (i in 1:N) { a ~ normal(0, 9); 2 ~ normal(a, 9); target += -a^2 / 99; }"
    ),
    "priors in parts": program(
        "vector[K] w;", "w[1] ~ normal(0, 1); w[2:] ~ cauchy(1, 2); w[1] ~ normal(1, 1);"
    ),
    "priors in a circle": program("real a, w;", "a ~ normal(w, 1); w ~ normal(a / 2, 1);"),
    "priors by column": program(
        "matrix[J, K] u; vector[K] m;",
        "for (k in 1:K) u[, k] ~ normal(m[k], k);"
        "for (i in 1:N) y[i] ~ normal(dot_product(u[g[i]], X[i]), 1);",
    ),
    "a prior in another order": program("vector[K] w;", "w[{3, 1, 2}] ~ normal([1, 2, 3], 1);"),
    "a narrower prior": program("real<lower=0> s;", "s ~ uniform(0, 3); y ~ normal(0, s);"),
    "truncation": program(
        "real a;", "for (i in 1:N) { t[i] ~ normal(a, 1) T[0, ]; n[i] ~ poisson(exp(a)) T[, 30]; }"
    ),
    "censoring": program(
        "real a;",
        "for (i in 1:N) if (b[i]) target += weibull_lccdf(t[i] | 2, exp(a));"
        "else target += poisson_lcdf(n[i] | exp(a));",
    ),
    "a mixture": program(
        "real<lower=0, upper=1> p; real a;",
        "for (i in 1:N) target += log_mix(p, normal_lpdf(y[i] | a, 1), normal_lpdf(y[i] | 0, 2));",
    ),
    "glms": program(
        "real a; vector[K] w;",
        "y ~ normal_id_glm(X, a, w, 2); b ~ bernoulli_logit_glm(X, a, w);"
        "n ~ neg_binomial_2_log_glm(X, a, w, 3);",
    ),
    "other forms": program(
        "real<lower=0> a, w;",
        "n ~ neg_binomial(a, w); t ~ chi_square(a); c ~ categorical(softmax([a, w, 0]'));",
    ),
    "a covariance by hand": program(
        "real<lower=-1, upper=1> r;",
        "for (j in 1:J) U[j] ~ multi_normal([0, 0], [[1, r], [r, 1]] + diag_matrix([r^2, 1]'));",
    ),
    "an absolute whole number": regression("a + sum(w) * (abs(-K) / 2)"),
    "priors on parts of structures": program(
        "ordered[3] o; simplex[3] p; cholesky_factor_corr[2] L;",
        "o[1] ~ normal(0, 1); o[2:] ~ normal(1, 1); p[1] ~ beta(2, 2); L[2, 1] ~ normal(0, 1);",
    ),
    "a large outcome": program("real a, w; real<lower=0> s;", "1e6 * y ~ normal(a + w * x, s);"),
    "a large predictor": program("real a, w;", "n ~ poisson_log(a + w * (200 + 50 * x));"),
    "empty variables": program(
        "real a; vector[0] none;", "y ~ normal(a + X[, 1:0] * none, 1); none ~ std_normal();"
    ),
}
LEFT = {
    "a long recurrence": program(
        "real a;", "real m = 0; for (i in 1:N) { y[i] ~ normal(m, 1); m = a * m + y[i]; }"
    ),
    "a condition on a parameter": program("real a;", "if (a > 0) y ~ normal(a, 1); else y ~ normal(a, 2);"),
    "printing": program("real a;", 'print("here"); y ~ normal(a, 1);'),
    "a rejection": program("real a;", 'if (a > 9) reject("far"); y ~ normal(a, 1);'),
    "a loop that breaks": program("real a;", "for (i in 1:N) { if (b[i]) break; y[i] ~ normal(a, 1); }"),
    "another distribution": program("real a;", "y ~ gumbel(a, 1);"),
    "a flat correlation matrix": program(
        "corr_matrix[3] R;", "for (i in 1:N) X[i] ~ multi_normal([0, 0, 0], R);"
    ),
    "a dropped constant that counts": program(
        "real a;",
        "for (i in 1:N) target += log_mix(0.5, normal_lupdf(y[i] | a, 1), cauchy_lupdf(y[i] | 0, 3));",
    ),
    "a flat correlation matrix beside a large outcome": program(
        "corr_matrix[3] R; real a; real<lower=0> s;", "1e6 * y ~ normal(a, s);"
    ),
    "a flat correlation matrix beside a large predictor": program(
        "corr_matrix[3] R; real w;", "n ~ poisson_log(w * (50 + 10 * x));"
    ),
    "a NaN that Stan ignores": program("real a;", "y ~ normal(fmax(log(a + 9), -1), 1);"),
    "a negative argument of lgamma": program("real a;", "y ~ normal(lgamma(a + 9), 1);"),
    "a component that can leave its support": program(
        "real a;", "target += log_mix(0.5, exponential_lpdf(a + 9 | 1), normal_lpdf(a | -9, 1));"
    ),
    "a bound on a NaN": program("real a;", "a ~ std_normal();", "real<lower=0> s = sqrt(a + 1);"),
    "a rejection that no term reads": program(
        "real a;", "a ~ std_normal();", "real unread = normal_lpdf(1 | 0, a + 1);"
    ),
    "a simplex that is not declared": program("vector[3] p;", "p ~ dirichlet([2, 2, 2]');"),
    "a cdf beyond its bounds": program("real a;", "target += uniform_lcdf(0 | -99, 9 + a);"),
    "a single threshold": program("ordered[1] o;", "o ~ std_normal(); 2 ~ ordered_logistic(0, o);"),
    "a sum that doubles": program("real a;", "real m = -a^2; for (k in 1:30) m += m; target += m;"),
}


@pytest.mark.parametrize("name", [*TRANSLATED, *SAMPLED])
def test_the_text_has_the_programs_density(name):
    assert translation((TRANSLATED | SAMPLED)[name]).model.dimension


@pytest.mark.parametrize(("name", "count"), functions._TEMPLATES)
def test_each_elementwise_function_is_stans(name, count):
    arguments = ", ".join(["p", "q / 3", "2"][:count]) if name != "lchoose" else "7, 2"
    source = program("real<lower=0, upper=1> p, q;", f"y ~ normal(q * {name}({arguments}), 1);")
    assert translation(source).model.dimension == 2


@pytest.mark.parametrize("name", LEFT)
def test_what_cannot_be_translated_is_left_to_stanli(name):
    assert text.translation_of(build(LEFT[name], DATA)._bound, Limits()) is None


def test_a_wrong_translation_is_not_used(monkeypatch):
    source = regression("a + exp(X * w)")
    assert build(source, DATA).translation
    monkeypatch.setitem(functions._TEMPLATES, ("exp", 1), "exp(1.000001 * {0})")
    assert build(source, DATA).translation is None


@pytest.mark.parametrize("source", [HIERARCHY, CORRELATED, ACCUMULATED], ids=list(SAMPLED)[:3])
def test_a_hierarchy_has_its_priors_on_its_sites(source):
    checked = translation(source).model.checked
    assert not checked.potentials and translation(source).model.form.shape is Shape.REGRESSION


@pytest.mark.parametrize("name", SAMPLED)
def test_the_posterior_is_the_one_that_stanli_gives(name, monkeypatch, request):
    monkeypatch.setattr(stan_model, "_CHEAP_GRADIENT", 0)
    assert build(SAMPLED[name], DATA).translation
    ours = mixwell.sample({"stan": SAMPLED[name]}, DATA, seed=1).result
    request.getfixturevalue("untranslated")
    theirs = mixwell.sample({"stan": SAMPLED[name]}, DATA, seed=2).result
    assert ours.diagnostics.converged and theirs.diagnostics.converged
    for a, b in zip(ours.summary, theirs.summary, strict=True):
        assert a.name == b.name and a.sd == pytest.approx(b.sd, rel=0.2, abs=1e-12)
        assert abs(a.mean - b.mean) <= 4.5 * np.hypot(a.mcse_mean or 0, b.mcse_mean or 0) + 1e-12


def test_outputs_are_computed_from_the_same_draw():
    fit = mixwell.sample({"stan": HIERARCHY}, DATA, seed=1)
    assert "a" not in fit.result.tuning.centring  # It is integrated out.
    np.testing.assert_allclose(fit["ratio"], fit["tau"] / fit["sigma"])
    np.testing.assert_allclose(
        fit["fitted"], fit["a"][..., GROUP - 1] + fit["w"][..., None] * X[:, 0], atol=1e-12
    )
    assert fit.loo().p_loo == pytest.approx(19, abs=4)


def test_the_bounds_of_a_transformed_parameter_still_cut_the_posterior():
    source = program(
        "real a; vector[J] z;", "a ~ std_normal(); z ~ std_normal();", "real<lower=0> m = a + 1;"
    )
    model = build(source, DATA).translation.model
    assert len(model.checked.potentials) == 1
    assert mixwell.sample({"stan": source}, DATA, seed=1, draws=300)["m"].min() >= 0


def test_a_multiplier_must_be_positive():
    source = program("real a; vector<multiplier=a + 1>[J] z;", "a ~ std_normal(); z ~ std_normal();")
    assert build(source, DATA).translation
    assert mixwell.sample({"stan": source}, DATA, seed=1, draws=300)["a"].min() > -1


def test_a_draw_at_the_edge_of_a_structure_is_finite():
    source = program(
        "cholesky_factor_corr[3] L; simplex[5] p; vector[J] z;",
        "L ~ lkj_corr_cholesky(1); p ~ dirichlet(rep_vector(1, 5)); z ~ std_normal();",
    )
    model = build(source, DATA)
    text_model, positions = model.translation.model, model.translation.positions
    far = np.random.default_rng(0).normal(0, 400, (50, text_model.dimension))
    with np.errstate(all="ignore"):
        own = positions(text_model.values(far, text_model.first_centring, 0, 0))
    assert np.isfinite([model._program.constrain(position) for position in own]).all()


def test_a_covariance_may_come_from_a_factor_with_a_negative_diagonal():
    covariance = "multiply_lower_tri_self_transpose([[9 + a, 0], [a, 1]])"
    model = translation(program("real a;", f"U[1] ~ multi_normal([0, 0], {covariance});")).model
    value, _ = log_density(model.density(model.first_centring, gradient=False), np.array([-11.0]))
    assert np.isfinite(value)


def test_a_bound_that_always_holds_costs_nothing():
    source = program(
        "vector<lower=0, upper=9>[J] q;", "y ~ normal(0, s);", "vector<lower=0, upper=9>[N] s = q[g];"
    )
    assert not translation(source).model.checked.potentials


def test_chains_start_at_init_and_a_bad_one_is_refused_by_its_name():
    source = program(
        "vector[J] a; real<lower=0> s;", "s ~ uniform(0, 3); a[1] ~ cauchy(0, 1); a[2:] ~ logistic(0, 1);"
    )
    start = np.linspace(-40, 40, J)
    settings = {"seed": 1, "method": "nuts", "warmup": 0, "draws": 1, "step_size": 1e-9}
    fit = mixwell.sample({"stan": source}, DATA, init={"a": start.tolist(), "s": 2}, **settings)
    assert fit["a"][0, 0] == pytest.approx(start, abs=1e-3) and fit["s"][0, 0] == pytest.approx(2, abs=1e-3)
    for init, words in [({"s": 5}, "`s` must be"), ({"s": -1}, "bounds"), ({"aa": 1}, "no parameter `aa`")]:
        with pytest.raises(InputError, match=words):
            mixwell.sample({"stan": source}, DATA, init=init, seed=1)


def test_starts_may_depend_on_each_other_and_a_correlation_matrix_is_given_whole():
    source = program(
        "corr_matrix[2] R; real low; real<lower=low> high; vector[J] z;",
        "R ~ lkj_corr(2); low ~ normal(0, 5); high ~ normal(0, 5); z ~ std_normal();",
    )
    assert build(source, DATA).translation
    init = {"R": [[1, 0.3], [0.3, 1]], "low": -5, "high": -4}
    settings = {"seed": 1, "method": "nuts", "warmup": 0, "draws": 1, "step_size": 1e-9}
    fit = mixwell.sample({"stan": source}, DATA, init=init, **settings)
    for name, start in init.items():
        np.testing.assert_allclose(fit[name][0, 0], start, atol=1e-3)
