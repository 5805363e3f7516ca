import mpmath as mp
import numpy as np
import pytest
from scipy import special, stats

import mixwell
from benchmarks.agreement import disagreements
from tests.core.stan_programs import build, draws, evaluate

NODES, WEIGHTS = special.roots_legendre(120)


def gamma(a, x):
    return mp.gammainc(a, 0, x, regularized=True), mp.gammainc(a, x, mp.inf, regularized=True)


def beta(a, b, x):
    return mp.betainc(a, b, 0, x, regularized=True), mp.betainc(b, a, 0, 1 - x, regularized=True)


def hazard(total):
    return -mp.expm1(-total), mp.exp(-total)


def symmetric(below, z):
    return below(z), below(-z)


def student(y, nu, mu, sigma):
    outer = beta(nu / 2, 0.5, nu / (nu + ((y - mu) / sigma) ** 2))[0] / 2
    return (outer, 1 - outer) if y < mu else (1 - outer, outer)


def exp_mod_normal(y, mu, sigma, rate):
    z, v = (y - mu) / sigma, rate * sigma
    shifted = mp.exp(v * v / 2 - v * z) * mp.ncdf(z - v)
    return mp.ncdf(z) - shifted, mp.ncdf(-z) + shifted


def integrated(log_density, start, end, is_lower):
    """By Gauss-Legendre quadrature in doubles."""
    x = float(start) + float(end - start) * (NODES + 1) / 2
    logs = log_density(x)
    mass = mp.exp(logs.max()) * (np.exp(logs - logs.max()) @ WEIGHTS) * abs(end - start) / 2
    return (mass, 1 - mass) if is_lower else (1 - mass, mass)


def skew_normal(y, *shape):
    xi, omega, alpha = map(float, shape)
    reach = 50 / (abs(y - xi) / omega**2 * (1 + alpha**2 * (alpha * (y - xi) < 0)) + 4)
    end = y - reach if y < xi else y + reach
    return integrated(lambda x: stats.skewnorm.logpdf(x, alpha, xi, omega), y, end, y < xi)


def von_mises(y, mu, kappa):
    end = mu - mp.pi if y < mu else mu + mp.pi
    return integrated(lambda x: stats.vonmises.logpdf(x, float(kappa), float(mu)), y, end, y < mu)


def beta_binomial(k, n, a, b):
    terms = [mp.binomial(n, j) * mp.beta(j + a, n - j + b) / mp.beta(a, b) for j in range(n + 1)]
    return sum(terms[: k + 1]), sum(terms[k + 1 :])


def beta_neg_binomial(k, r, a, b):
    below = sum(mp.binomial(j + r - 1, j) * mp.beta(r + a, j + b) / mp.beta(a, b) for j in range(k + 1))
    return below, 1 - below


# Both tails by mpmath, and points from far below to far above. Whole numbers are data; the rest, parameters.
FAMILIES = {
    "gamma": (
        lambda y, a, b: gamma(a, b * y),
        [(y, a, 2.0) for a in (0.05, 3.0, 400.0) for y in (1e-4, 1.0, 4.0, 201.0, 2e3)],
    ),
    "chi_square": (lambda y, nu: gamma(nu / 2, y / 2), [(1e-9, 90.0), (5.0, 4.0), (4000.0, 4.0)]),
    "inv_gamma": (
        lambda y, a, b: gamma(a, b / y)[::-1],
        [(1e-3, 3.0, 2.0), (1.0, 3.0, 2.0), (1e5, 90.0, 2.0)],
    ),
    "inv_chi_square": (lambda y, nu: gamma(nu / 2, 0.5 / y)[::-1], [(1e-4, 3.0), (0.4, 3.0), (1e9, 90.0)]),
    "scaled_inv_chi_square": (
        lambda y, nu, s: gamma(nu / 2, nu * s * s / 2 / y)[::-1],
        [(1e-3, 3.0, 2.0), (4.0, 3.0, 2.0), (1e9, 90.0, 2.0)],
    ),
    "poisson": (
        lambda k, rate: gamma(k + 1, rate)[::-1],
        [(0, 1e3), (3, 2.5), (3, 900.0), (200, 1.5), (1000, 990.0)],
    ),
    "beta": (
        lambda y, a, b: beta(a, b, y),
        [
            (y, a, b)
            for a, b in ((2.0, 22.0), (0.1, 0.2), (300.0, 200.0))
            for y in (1e-3, 0.1, 0.59, 0.9, 0.999)
        ],
    ),
    "beta_proportion": (
        lambda y, mu, k: beta(mu * k, (1 - mu) * k, y),
        [(0.001, 0.4, 400.0), (0.5, 0.4, 9.0), (0.9, 0.4, 400.0)],
    ),
    "binomial": (
        lambda k, n, p: beta(k + 1, n - k, p)[::-1],
        [(0, 2000, 0.5), (3, 9, 0.3), (8, 9, 0.01), (990, 2000, 0.5), (1900, 2000, 0.5)],
    ),
    "neg_binomial": (
        lambda k, a, b: beta(a, k + 1, b / (1 + b)),
        [(0, 900.0, 0.5), (3, 2.0, 0.5), (900, 2.0, 0.5)],
    ),
    "neg_binomial_2": (
        lambda k, mu, phi: beta(phi, k + 1, phi / (mu + phi)),
        [(1, 2e3, 900.0), (3, 2.5, 4.0), (80, 2.5, 4.0), (3, 2.5, 1e4), (4, 1e-5, 0.1)],
    ),
    "student_t": (
        student,
        [(y, nu, 1.0, 2.0) for nu in (0.7, 4.0, 90.0, 500.0) for y in (-2e3, -19.0, 1.5, 7.0, 1e9)],
    ),
    "cauchy": (
        lambda y, m, s: symmetric(lambda z: mp.atan2(1, -z) / mp.pi, (y - m) / s),
        [(y, 1.0, 2.0) for y in (-1e20, 0.5, 1e20)],
    ),
    "logistic": (
        lambda y, m, s: symmetric(lambda z: 1 / (1 + mp.exp(-z)), (y - m) / s),
        [(y, 1.0, 2.0) for y in (-2e3, 0.5, 90.0)],
    ),
    "normal": (
        lambda y, m, s: symmetric(mp.ncdf, (y - m) / s),
        [(y, 1.0, 2.0) for y in (-200.0, 0.5, 200.0)],
    ),
    "lognormal": (
        lambda y, m, s: symmetric(mp.ncdf, (mp.log(y) - m) / s),
        [(y, 1.0, 0.1) for y in (1e-3, 2.5, 1e3)],
    ),
    "exponential": (lambda y, rate: hazard(rate * y), [(y, 2.0) for y in (1e-20, 0.5, 900.0)]),
    "weibull": (
        lambda y, a, s: hazard((y / s) ** a),
        [(1e-3, 200.0, 2.0), (0.5, 1.5, 2.0), (900.0, 1.5, 2.0)],
    ),
    "frechet": (
        lambda y, a, s: hazard((s / y) ** a)[::-1],
        [(0.01, 1.5, 2.0), (3.0, 1.5, 2.0), (1e3, 200.0, 2.0)],
    ),
    "gumbel": (
        lambda y, m, s: hazard(mp.exp((m - y) / s))[::-1],
        [(y, 1.0, 2.0) for y in (-15.0, 0.5, 90.0, 2e3)],
    ),
    "rayleigh": (lambda y, s: hazard((y / s) ** 2 / 2), [(y, 2.0) for y in (1e-10, 0.5, 90.0)]),
    "pareto": (lambda y, least, a: hazard(a * mp.log(y / least)), [(3.0, 2.0, a) for a in (1e-20, 1.5, 9e3)]),
    "pareto_type_2": (
        lambda y, m, s, a: hazard(a * mp.log1p((y - m) / s)),
        [(3.0, 1.0, 2.0, a) for a in (1e-20, 1.5, 9e3)],
    ),
    "exp_mod_normal": (exp_mod_normal, [(y, 1.0, 2.0, 0.7) for y in (-99.0, -17.0, 2.0, 2e3)]),
    "skew_normal": (
        skew_normal,
        [(y, 1.0, 2.0, a) for a in (3.0, -0.3) for y in (-99.0, -6.5, -1.0, 3.0, 99.0)],
    ),
    "von_mises": (von_mises, [(y, 0.1, 40.0) for y in (-2.9, -1.0, 0.2, 3.0)]),
    "beta_binomial": (beta_binomial, [(k, 60, 200.0, 150.0) for k in (0, 33, 59)]),
    "beta_neg_binomial": (beta_neg_binomial, [(k, 50.0, 200.0, 200.0) for k in (0, 45, 130)]),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_both_tails_and_their_gradients_are_right_far_out(family):
    tails, points = FAMILIES[family]
    models = {}
    for point in points:
        free = [place for place, value in enumerate(point) if isinstance(value, float)]
        first, *rest = (f"p[{free.index(i) + 1}]" if i in free else str(x) for i, x in enumerate(point))

        def logs(place=0, factor=1, point=point):
            given = [
                mp.mpf(x) * (factor if i == place else 1) if isinstance(x, float) else x
                for i, x in enumerate(point)
            ]
            return np.array([mp.log(tail) for tail in tails(*given)])

        with mp.workdps(50):
            step = mp.mpf(1e-6)
            exact = logs()
            # By the logs of the arguments, which puts all on one scale.
            slopes = np.array([(logs(i, 1 + step) - logs(i, 1 - step)) / (2 * step) for i in free], float)
        for side, suffix in enumerate(("lcdf", "lccdf")):
            call = f"{family}_{suffix}({first} | {', '.join(rest)})"
            if call not in models:
                models[call] = build(f"parameters {{ vector[{len(free)}] p; }} model {{ target += {call}; }}")
            position = np.array(point, float)[free]
            value, slope = evaluate(models[call], position)
            assert value == pytest.approx(float(exact[side]), rel=1e-8, abs=1e-10), (call, point)
            assert slope * position == pytest.approx(slopes[:, side], rel=1e-3, abs=1e-5), (call, point)


@pytest.mark.parametrize(
    ("call", "y", "exact"),
    [
        ("poisson_lccdf(y | a)", [-1, 2, 3, 90], stats.poisson(0.4).logsf),
        ("bernoulli_lccdf(y | a)", [-1, 0, 0], stats.bernoulli(0.4).logsf),
        ("binomial_lccdf(y | 9, a)", [2, -1, 8], stats.binom(9, 0.4).logsf),
        ("binomial_lcdf(y | {9, 9, 9}, a)", [2, 9, 12], stats.binom(9, 0.4).logcdf),
        ("neg_binomial_2_lccdf(y | [a, a, a], 2)", [2, -1, 70], stats.nbinom(2, 2 / 2.4).logsf),
        ("beta_binomial_lccdf(y | 9, a, 2)", [2, -1, 8], stats.betabinom(9, 0.4, 2).logsf),
        ("yule_simon_lccdf(y | a)", [2, 0, 8], stats.yulesimon(0.4).logsf),
        ("discrete_range_lccdf(y | 1, 6)", [2, -4, 5], stats.randint(1, 7).logsf),
        ("lognormal_lccdf(y | a, 2)", [0.0, 2, 3], stats.lognorm(2, scale=np.exp(0.4)).logsf),
        ("lognormal_lccdf(y | a, 2)", [0.5, 2, 3], stats.lognorm(2, scale=np.exp(0.4)).logsf),
        ("gamma_lccdf(y | a, 1)", [0.0, 2, 300], stats.gamma(0.4).logsf),
        ("gamma_lcdf(y | a, 1)", [np.inf, 2, 3], stats.gamma(0.4).logcdf),
        ("chi_square_lccdf(y | a)", [0.0, 2, 3], stats.chi2(0.4).logsf),
        ("inv_gamma_lccdf(y | a, 1)", [0.0, 2, 3], stats.invgamma(0.4).logsf),
        ("beta_lccdf(y | a, 2)", [0.0, 0.2, 0.9], stats.beta(0.4, 2).logsf),
        ("pareto_lccdf(y | 1, a)", [0.5, 2, 3], stats.pareto(0.4).logsf),
        ("uniform_lccdf(y | a, 2)", [0.0, 0.5, 1], stats.uniform(0.4, 1.6).logsf),
        ("uniform_lcdf(y | a, 2)", [3.0, 0.5, 1], stats.uniform(0.4, 1.6).logcdf),
        ("logistic_lccdf(y | a, 1)", [-np.inf, 0.5, 90], stats.logistic(0.4).logsf),
        ("student_t_lcdf(y | 3, a, 1)", [np.inf, 0.5, -90], stats.t(3, 0.4).logcdf),
        ("weibull_lcdf(y | a, {2, 2, 2})", [1e-9, 0.5, 90], stats.weibull_min(0.4, scale=2).logcdf),
        ("weibull_lcdf(y | a, 2)", [], stats.weibull_min(0.4, scale=2).logcdf),
        ("weibull_lcdf(to_vector(y) * a | 2, 1)", [0.5, 2], stats.weibull_min(2, scale=2.5).logcdf),
        ("poisson_lcdf(y | a)", [0, 2], stats.poisson(0.4).logcdf),
        ("binomial_lccdf(y | 9, a)", [0, 0], stats.binom(9, 0.4).logsf),
        ("log1m(Phi(y[1] - a))", [50.0], stats.norm(0.4).logsf),
        ("log(1 - gamma_cdf(y[1] | a, 1))", [50.0], stats.gamma(0.4).logsf),
        ("log(normal_cdf(y | a, 1))", [-50.0, 1], stats.norm(0.4).logcdf),
        ("sum(log(1 - Phi(to_vector(y) - a)))", [0.5, 1], stats.norm(0.4).logsf),
    ],
)
def test_every_element_of_a_vector_counts(call, y, exact):
    kind = "int" if y and isinstance(y[0], int) else "real"
    program = f"data {{ array[{len(y)}] {kind} y; }} parameters {{ real a; }}"
    model = build(
        f"{program} model {{ target += {call}; }} generated quantities {{ real t = {call}; }}", {"y": y}
    )
    value, slope = evaluate(model, [0.4])
    assert [value, draws(model, [0.4])["t"][0]] == pytest.approx([exact(y).sum()] * 2)
    assert slope == pytest.approx((evaluate(model, [0.400001])[0] - value) / 1e-6, rel=1e-3)


@pytest.mark.parametrize(
    "call", ["logistic_lccdf(1 | 0, a)", "weibull_lcdf(1 | a, 1)", "gamma_lcdf(1 | 200, a)"]
)
def test_an_invalid_argument_still_rejects_the_point(call):
    assert np.isnan(evaluate(build(f"parameters {{ real a; }} model {{ target += {call}; }}"), [-1])[0])


def truncated(distribution, y, lower, upper):
    """In the upper tail."""
    density = distribution.logpmf if hasattr(distribution.dist, "logpmf") else distribution.logpdf
    low, high = distribution.logsf(lower), distribution.logsf(upper)
    return np.sum(density(y) - low - np.log1p(-np.exp(high - low)))


@pytest.mark.parametrize(
    ("statement", "exact"),
    [
        ("61 ~ normal(a, 1) T[60, 62]", lambda a: truncated(stats.norm(a), 61, 60, 62)),
        ("-61 ~ normal(a, 1) T[-62, -60]", lambda a: truncated(stats.norm(-a), 61, 60, 62)),
        (
            "[1, 2] ~ normal(0, a) T[0.5, positive_infinity()]",
            lambda a: truncated(stats.norm(0, a), [1, 2], 0.5, np.inf),
        ),
        ("[1, 2] ~ normal([a, -a], 1) T[0, 3]", lambda a: truncated(stats.norm([a, -a]), [1, 2], 0, 3)),
        (
            "[1, 2] ~ normal([a, -a], 1) T[, 3]",
            lambda a: truncated(stats.norm([-a, a]), [-1, -2], -3, np.inf),
        ),
        ("{91, 92} ~ poisson(a) T[90, ]", lambda a: truncated(stats.poisson(a), [91, 92], 89, np.inf)),
        ("3 ~ poisson(a) T[1, 5]", lambda a: truncated(stats.poisson(a), 3, 0, 5)),
        ("51 ~ poisson(a) T[50, 52]", lambda a: truncated(stats.poisson(a), 51, 49, 52)),
        ("901 ~ exponential(a) T[900, 902]", lambda a: truncated(stats.expon(0, 1 / a), 901, 900, 902)),
        ("1 ~ exponential(a) T[0, 2]", lambda a: truncated(stats.expon(0, 1 / a), 1, 0, 2)),
        ("[1, 2] ~ gamma(2, [a, a]) T[0, 3]", lambda a: truncated(stats.gamma(2, 0, 1 / a), [1, 2], 0, 3)),
        ("91 ~ logistic(a, 1) T[90, ]", lambda a: truncated(stats.logistic(a), 91, 90, np.inf)),
    ],
)
def test_truncation(statement, exact):
    model = build(f"parameters {{ real a; }} model {{ {statement}; }}")
    (first, slope), (second, _) = evaluate(model, [1.3]), evaluate(model, [2.1])
    assert first - second == pytest.approx(exact(1.3) - exact(2.1), rel=1e-6)
    assert slope[0] == pytest.approx((exact(1.30001) - exact(1.29999)) / 2e-5, rel=1e-3, abs=1e-3)


def test_a_value_outside_its_truncation_has_no_density():
    model = build("parameters { real a; } model { [0, a] ~ normal(0, 1) T[-1, 1]; }")
    assert [np.isfinite(evaluate(model, [a])[0]) for a in (-2, 0, 2)] == [False, True, False]


@pytest.mark.parametrize(
    ("model", "log_density"),
    [
        (
            "m ~ gamma(390, 400); target += poisson_lccdf(200 | m);",
            lambda m: 389 * mp.log(m) - 400 * m + mp.log(gamma(201, m)[0]),
        ),
        (
            "m ~ gamma(200, 7); target += beta_lccdf(0.9 | 2, m);",
            lambda m: 199 * mp.log(m) - 7 * m + m * mp.log(0.1) + mp.log(1 + 0.9 * m),
        ),
    ],
)
def test_a_fit_has_no_false_wall(model, log_density):
    fit = mixwell.sample({"stan": f"parameters {{ real<lower=0> m; }} model {{ {model} }}"}, seed=1)
    grid = np.geomspace(0.8, 40, 400)
    logs = np.array([float(log_density(mp.mpf(m))) for m in grid])
    weights = np.exp(logs - logs.max()) * grid
    mean = np.average(grid, weights=weights)
    reference = {"mean": mean, "sd": np.average((grid - mean) ** 2, weights=weights) ** 0.5, "mcse": 0}
    assert fit.converged
    assert disagreements(fit.result.summary, {"m": reference}) == []


def ordered_probit(k, eta):
    below, above = np.array([-np.inf, -1, 0.5, np.inf])[[k - 1, k]] - eta
    near = np.minimum(above, -below)
    return special.log_ndtr(near) + np.log1p(
        -np.exp(special.log_ndtr(np.minimum(below, -above)) - special.log_ndtr(near))
    )


def probit(y, n, z):
    return np.log(special.comb(n, y)) + y * special.log_ndtr(z) + (n - y) * special.log_ndtr(-z)


X, Y, K = np.array([1, -1, 0.4, -0.8, 0.01]), np.array([0, 1, 1, 0, 1]), np.array([2, 2, 1, 3, 3])


@pytest.mark.parametrize(
    ("statement", "exact"),
    [
        ("y ~ bernoulli(Phi(a * x));", lambda a: probit(Y, 1, a * X)),
        ("for (i in 1:5) target += bernoulli_lpmf(y[i] | Phi(a * x[i]));", lambda a: probit(Y, 1, a * X)),
        ("y ~ bernoulli(Phi(a));", lambda a: probit(Y, 1, a)),
        ("k ~ binomial(4, Phi(a * x));", lambda a: probit(K, 4, a * X)),
        ("2 ~ binomial(4, Phi(a * x'));", lambda a: probit(2, 4, a * X)),
        ("for (i in 1:5) y[i] ~ binomial(k[i], Phi(a * x[i]));", lambda a: probit(Y, K, a * X)),
        ("k ~ ordered_probit(a * x, [-1, 0.5]');", lambda a: ordered_probit(K, a * X)),
        ("k ~ ordered_probit(a, [-1, 0.5]');", lambda a: ordered_probit(K, a)),
        ("k ~ ordered_probit(a * x, rep_array([-1, 0.5]', 5));", lambda a: ordered_probit(K, a * X)),
        ("for (i in 1:5) k[i] ~ ordered_probit(a * x[i], [-1, 0.5]');", lambda a: ordered_probit(K, a * X)),
    ],
)
def test_a_probit_likelihood_has_no_wall(statement, exact):
    declared = "data { vector[5] x; array[5] int y; array[5] int k; } parameters { real a; }"
    model = build(f"{declared} model {{ {statement} }}", {"x": X, "y": Y, "k": K})
    for a in (0.3, 12, -60):
        value, slope = evaluate(model, [a])
        assert value == pytest.approx(exact(a).sum(), rel=1e-8)
        assert slope == pytest.approx((exact(a + 1e-5) - exact(a - 1e-5)).sum() / 2e-5, rel=1e-3)


@pytest.mark.parametrize(
    "likelihood",
    [
        "for (n in 1:3) y[n] ~ poisson(exp(a)) T[, 8];",
        "for (n in 1:3) y[n] ~ poisson(exp(a)) T[1, 8];",
        "target += poisson_lpmf(y | exp(a)) - poisson_lcdf({8, 8, 8} | exp(a));",
    ],
)
def test_truncation_makes_no_mode_out_of_rounding(likelihood):
    model = build(
        f"data {{ array[3] int y; }} parameters {{ real a; }} model {{ {likelihood} }}", {"y": [2, 5, 3]}
    )
    near, far, *rounded = (evaluate(model, np.array([a]))[0] for a in (1.2, 20.0, 45.0, 200.0))
    assert near - far == pytest.approx(14 * 20 - 30, abs=10)
    assert not np.isfinite(rounded).any()
