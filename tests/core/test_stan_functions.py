"""The functions that stanli lacks, against values from NumPy and SciPy."""

import itertools
import re
from pathlib import Path

import numpy as np
import pytest
from scipy import linalg, special, stats

from mixwell.frontends.stan import check_program
from mixwell.frontends.stan.language import unavailable
from mixwell.frontends.stan.rewrite.library import _definitions
from mixwell.schema.limits import Limits
from tests.core.stan_programs import build, draws, evaluate, refusal

RNG = np.random.default_rng(0)
A, B, V = RNG.normal(size=(3, 3)), RNG.normal(size=(3, 2)), np.array([0.2, 0.5, 0.3])
S, GAMMA = A @ A.T + np.eye(3), RNG.dirichlet(np.ones(3), 3)
DATA = {"A": A, "B": B, "v": V, "S": S, "Gamma": GAMMA}
HEAD = "data { matrix[3, 3] A; matrix[3, 2] B; vector[3] v; matrix[3, 3] S; matrix[3, 3] Gamma; }"


def paths(log_omegas):
    """The probability of each sequence of states, together with the observations."""
    states = np.array(list(itertools.product(range(3), repeat=log_omegas.shape[1])))
    prior = V[states[:, 0]] * GAMMA[states[:, :-1], states[:, 1:]].prod(axis=1)
    return states, prior * np.exp(log_omegas[states, np.arange(states.shape[1])].sum(axis=1))


def state_probabilities(log_omegas):
    states, weights = paths(log_omegas)
    return np.array([np.bincount(column, weights) for column in states.T]).T / weights.sum()


def dlm(y, f, g, v, w, m0, c0):
    """As one multivariate normal."""
    steps = range(1, y.shape[1] + 1)
    power = [np.linalg.matrix_power(g, t) for t in range(len(steps) + 1)]
    loadings = np.block([[f.T @ power[t - s] * (s <= t) for s in (0, *steps)] for t in steps])
    covariance = loadings @ linalg.block_diag(c0, *[w] * len(steps)) @ loadings.T + np.kron(
        np.eye(len(steps)), v
    )
    return stats.multivariate_normal(loadings[:, : len(m0)] @ m0, covariance).logpdf(y.T.ravel())


def qr(x):
    q, r = np.linalg.qr(x)
    return q * np.sign(np.diag(r)), r * np.sign(np.diag(r))[:, None]


def gap(a, scales=1):
    return np.linalg.norm((A.T[:2, None] - A[None]) / scales, axis=2) / a


POINTS = "{A[:, 1], A[:, 2]}, {A[1]', A[2]', A[3]'}"
REALS, APART = "{0.1, 0.9}, to_array_1d(v)", np.abs(np.subtract.outer([0.1, 0.9], V))
VALUES = {
    "log_mix(v, a * A[1])": lambda a: special.logsumexp(a * A[0], b=V),
    "log_mix(to_array_1d(v), {a * A[1]', A[2]'})": lambda a: special.logsumexp([a * A[0], A[1]], 1, V).sum(),
    "log_mix(0.3, a, 2)": lambda a: np.log(0.3 * np.exp(a) + 0.7 * np.exp(2)),
    "a * (int_step(v[1]) + 2 * int_step(0) + 4 * int_step(-1) + modulus(7, 4))": lambda a: 4 * a,
    "a * (to_int(-7.9 + v[1]) + sum(to_int({1e6 + 0.5, 2.0})))": lambda a: 999995 * a,
    "hmm_marginal(a * A, Gamma, v)": lambda a: np.log(paths(a * A)[1].sum()),
    "a * hmm_hidden_state_prob(A, Gamma, v)": lambda a: a * state_probabilities(A),
    "gaussian_dlm_obs_lpdf(B' | B, a * A, S[1:2, 1:2], S, v, S)": lambda a: dlm(
        B.T, B, a * A, S[:2, :2], S, V, S
    ),
    "gaussian_dlm_obs_lpdf(B' | B, A, a * v[1:2], S, v, S)": lambda a: dlm(
        B.T, B, A, np.diag(a * V[:2]), S, V, S
    ),
    f"gp_exp_quad_cov({REALS}, 2, a)": lambda a: 4 * np.exp(-((APART / a) ** 2) / 2),
    f"gp_exp_quad_cov({POINTS}, 2, {{a, 2 * a, 3 * a}})": lambda a: 4 * np.exp(-(gap(a, [1, 2, 3]) ** 2) / 2),
    f"gp_exponential_cov({POINTS}, 2, a)": lambda a: 4 * np.exp(-gap(a)),
    f"gp_matern32_cov({POINTS}, 2, a)": lambda a: 4 * (1 + (r := 3**0.5 * gap(a))) * np.exp(-r),
    f"gp_matern52_cov({POINTS}, 2, a)": lambda a: 4 * (1 + (r := 5**0.5 * gap(a)) + r**2 / 3) * np.exp(-r),
    "gp_periodic_cov(to_array_1d(v), 2, 3, a)": lambda a: (
        4 * np.exp(-2 * np.sin(np.pi * (V - V[:, None]) / a) ** 2 / 9)
    ),
    f"gp_dot_prod_cov({POINTS}, a)": lambda a: a**2 + A.T[:2] @ A.T,
    "inc_beta(a, 2, 0.3)": lambda a: special.betainc(a, 2, 0.3),
    "a * discrete_range_cdf(2 | 1, 8)": lambda a: a / 4,
    "a * to_vector(quantile(v, {0, 0.3, 1}))": lambda a: a * np.quantile(V, [0, 0.3, 1]),
    "prod(a * B) + prod({a, 2})": lambda a: np.prod(a * B) + 2 * a,
    "[norm1(a * A[1]), norm2(a * v), distance(a * v, A[1])]": lambda a: [
        a * abs(A[0]).sum(),
        a * linalg.norm(V),
        linalg.norm(a * V - A[0]),
    ],
    "sub_row(a * A, 2, 2, 2)": lambda a: a * A[1, 1:],
    "to_matrix(to_array_2d(a * B))": lambda a: a * B,
    "diagonal(a * B)": lambda a: a * np.diag(B),
    "symmetrize_from_lower_tri(a * A)": lambda a: a * (np.tril(A) + np.tril(A, -1).T),
    "csr_to_dense_matrix(2, 2, a * v, {2, 1, 2}, {1, 2, 4})": lambda a: a * np.array([[0, 0.2], [0.5, 0.3]]),
    "[trace(a * A), trace_dot(A, S)]": lambda a: [a * np.trace(A), np.trace(A @ S)],
    "a * [trace_quad_form(A, B), trace_gen_quad_form(A, S, Gamma)]": lambda a: (
        a * np.array([np.trace(B.T @ A @ B), np.trace(A @ GAMMA.T @ S @ GAMMA)])
    ),
    "[determinant(a * A), determinant([[0, a], [2, 0]]), log_determinant_spd(a * S)]": lambda a: [
        linalg.det(a * A),
        -2 * a,
        np.log(linalg.det(a * S)),
    ],
    "chol2inv(cholesky_decompose(a * S))": lambda a: linalg.inv(a * S),
    "matrix_exp_multiply(a * A, B) + scale_matrix_exp_multiply(a, A, B)": lambda a: (
        2 * linalg.expm(a * A) @ B
    ),
    "matrix_exp(a * A) * B": lambda a: linalg.expm(a * A) @ B,
    "matrix_power(a * A, 5)": lambda a: np.linalg.matrix_power(a * A, 5),
    "append_row(qr_thin_Q(B + a), qr_thin_R(B + a))": lambda a: np.vstack(qr(B + a)),
}


@pytest.mark.parametrize("call", VALUES)
def test_values_and_gradients_in_every_block(call):
    exact = np.array(VALUES[call](0.7))
    # Unequal weights, so that the order of the elements counts.
    weights = np.arange(1.0, exact.size + 1)
    total = f"dot_product(to_vector({call}), {weights.tolist()})" if exact.ndim else call
    program = f"""{HEAD} transformed data {{ real early; {{ real a = 0.7; early = {total}; }} }}
        parameters {{ real p; }} model {{ real a = p; target += {total}; }}
        generated quantities {{ vector[2] t; {{ real a = p; t = [early, {total}]'; }} }}"""
    model = build(program, DATA)
    value, slope = evaluate(model, [0.7])
    at = [np.ravel(VALUES[call](a), order="F") @ weights for a in (0.7, 0.70001, 0.69999)]
    assert [value, *draws(model, [0.7])["t"][0]] == pytest.approx([at[0]] * 3)
    assert slope[0] == pytest.approx((at[1] - at[2]) / 2e-5, rel=1e-5, abs=1e-7)


def finite(probabilities, first=1):
    return stats.rv_discrete(values=(np.arange(len(probabilities)) + first, probabilities))


GENERATORS = {
    "beta_proportion_rng(0.3, 10)": stats.beta(3, 7),
    "exp_mod_normal_rng(1, 2, 0.25)": stats.exponnorm(2, 1, 2),
    "frechet_rng(3, 2)": stats.invweibull(3, scale=2),
    "inv_chi_square_rng(5)": stats.invgamma(2.5, scale=0.5),
    "scaled_inv_chi_square_rng(5, 2)": stats.invgamma(2.5, scale=10),
    "loglogistic_rng(2, 3)": stats.fisk(3, scale=2),
    "pareto_rng(2, 3)": stats.pareto(3, scale=2),
    "pareto_type_2_rng(1, 2, 3)": stats.lomax(3, 1, 2),
    "rayleigh_rng(v)[2]": stats.rayleigh(0, 0.5),
    "skew_double_exponential_rng(1, 2, 0.2)": stats.laplace_asymmetric(0.5, 1, 2.5),
    "skew_normal_rng(v', 2, -3)[1]": stats.skewnorm(-3, 0.2, 2),
    "von_mises_rng(1, 2)": stats.vonmises(2, 1),
    "neg_binomial_rng({3, 4}, 0.5)[1]": stats.nbinom(3, 1 / 3),
    "beta_neg_binomial_rng(3, 5, 4)": stats.betanbinom(3, 5, 4),
    "yule_simon_rng(2)": stats.yulesimon(2),
    "discrete_range_rng(-2, 4)": stats.randint(-2, 5),
    "hypergeometric_rng(6, 5, 9)": stats.hypergeom(14, 5, 6),
    "ordered_logistic_rng(0.5, [0, 1]')": finite(np.diff(special.expit([-np.inf, -0.5, 0.5, np.inf]))),
    "ordered_probit_rng(0.2, [0, 1]')": finite(np.diff(special.ndtr([-np.inf, -0.2, 0.8, np.inf]))),
    "multinomial_rng(v, 9)[2]": stats.binom(9, 0.5),
    "multinomial_logit_rng(log(v), 9)[3]": stats.binom(9, 0.3),
    "dirichlet_multinomial_rng(v, 9)[1]": stats.betabinom(9, 0.2, 0.8),
    "bernoulli_logit_glm_rng(A, v, v)[1]": stats.bernoulli(special.expit(0.2 + A[0] @ V)),
    "sum(multi_student_t_rng(3, v, S))": stats.t(3, 1, S.sum() ** 0.5),
    "sum(wishart_rng(4, S))": stats.chi2(4, scale=S.sum()),
    "sum(tcrossprod(inv_wishart_cholesky_rng(5, cholesky_decompose(S))))": stats.invgamma(
        1.5, scale=S.sum() / 2
    ),
    "lkj_corr_rng(4, 2)[4, 3]": stats.beta(3, 3, -1, 2),
    "categorical_rng(softmax(log([0.4, 0, 0.6]')))": finite([0.4, 0, 0.6]),
    "hmm_latent_rng(A, Gamma, v)[1]": finite(state_probabilities(A)[:, 0]),
}


@pytest.mark.parametrize("call", GENERATORS)
def test_random_numbers_have_the_right_distribution(call):
    model, exact = build(f"{HEAD} generated quantities {{ real x = {call}; }}", DATA), GENERATORS[call]
    x = draws(model, np.zeros(2000))["x"]
    # Spread over each jump of the cdf, a whole number's probability is uniform too.
    jumps = exact.pmf(x) if hasattr(exact, "pmf") else 0
    assert stats.kstest(exact.cdf(x) - jumps * np.random.default_rng(1).random(2000), "uniform").pvalue > 1e-3


def test_a_supplied_density_can_follow_a_tilde_and_leaves_the_programs_names_alone():
    program = f"""functions {{ real total(real x) {{ return x; }} real trace(real x) {{ return x; }} }} {HEAD}
        parameters {{ real a; }}
        model {{ B' ~ gaussian_dlm_obs(B, total(a) * A, v[1:2], S, v, S); target += trace(a); }}"""
    exact = dlm(B.T, B, 0.7 * A, np.diag(V[:2]), S, V, S) + 0.7
    assert evaluate(build(program, DATA), [0.7])[0] == pytest.approx(exact)


def test_a_transition_matrix_must_be_stochastic():
    program = HEAD + "parameters { real a; } model { target += hmm_marginal(A, a * Gamma, v); }"
    assert np.isnan(evaluate(build(program, DATA), [0.7])[0])


@pytest.mark.parametrize(
    ("statement", "counts"),
    [
        ("target += fewer(y[1, 1:n, 2], a);", [2, 1, 0]),
        ("for (i in 1:2) for (t in (i + 1):n) y[i, 1, t] ~ poisson(a);", [2]),
    ],
)
def test_slices_of_integers(statement, counts):
    program = f"""functions {{ real fewer(array[] int k, real a) {{
        real t = 0; for (u in 0:min(k)) t += poisson_lpmf(k[1] - u | a); return t; }} }}
        data {{ int n; array[2, 2, 2] int y; }} parameters {{ real a; }} model {{ {statement} }}"""
    model = build(program, {"n": 2, "y": [[[1, 2], [3, 4]]] * 2})
    assert evaluate(model, [0.5])[1][0] == pytest.approx(sum(counts) / 0.5 - len(counts))


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("model { target += sum(svd_U([[a]])); }", "the function `svd_U`"),
        ("model { for (i in 1:2) target += lacking(a); }", "the function `qr_Q`"),
        ("model { target += eigendecompose_sym([[a]]).2; }", "tuples"),
        ("model { tuple(real, real) t = (a, a); }", "tuples"),
        ("model { array[2] complex z; }", "complex numbers"),
        ("model { target += sum(get_real(eigenvalues([[a]]))); }", "the function `get_real`"),
        ("transformed parameters { jacobian += a; }", "`jacobian +=`"),
    ],
)
def test_what_cannot_run_is_refused_by_name_at_once(statement, words):
    program = (
        "functions { real lacking(real a) { return sum(qr_Q([[a]])); } } parameters { real a; } " + statement
    )
    for problem in (refusal(check_program, program, Limits()), refusal(build, program)):
        assert words in problem.detail
        assert problem.line == 1


def test_what_the_data_turns_off_may_be_missing():
    program = """functions { complex unused(complex z) { return z; } }
        data { int on; } parameters { real a; } model { if (on) target += sum(svd_U([[a]])); }"""
    check_program(program, Limits())
    assert build(program, {"on": 0}).dimension == 1
    assert "svd_U" in refusal(build, program, {"on": 1}).detail


def test_the_manual_lists_what_is_missing_and_what_is_supplied():
    listed = set(re.findall(r"`(\w+)`", (Path(__file__).parents[2] / "docs/stan.md").read_text()))
    tested = set(re.findall(r"\w+", " ".join([*VALUES, *GENERATORS])))
    assert listed >= unavailable.FUNCTIONS | (tested & _definitions().keys())
