"""A row for each distribution: its textbook formulas in mpmath, and points at which to compare.

A point is the value and then the arguments. The first is ordinary, and the others go far into the tails.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

from mpmath import (
    atan,
    besseli,
    betainc,
    binomial,
    cos,
    erf,
    exp,
    gammainc,
    inf,
    log,
    loggamma,
    matrix,
    mp,
    ncdf,
    npdf,
    pi,
    sqrt,
)

DIGITS = 80


@dataclass(frozen=True)
class Row:
    log_density: Callable
    points: list[tuple]
    tails: Callable | None = None
    """The probabilities below and above the value."""
    tail_points: list[tuple] | None = None
    """If they are not the same."""
    has_mean: bool = True


def expit(x):
    return 1 / (1 + exp(-x))


def log_beta(a, b):
    return loggamma(a) + loggamma(b) - loggamma(a + b)


def symmetric(density, cdf, points, has_mean=True):
    return Row(
        lambda x, m, s: log(density((x - m) / s) / s),
        [(0.3, 1.2, 2.5), (4.0, -1.0, 0.7), (1e5 + 1, 1e5, 3.0), (1e-20, 3e-20, 1e-20), *points],
        lambda x, m, s: (cdf((x - m) / s), cdf((m - x) / s)),
        has_mean=has_mean,
    )


def student_t(x, nu, m, s):
    return -log_beta(nu / 2, 0.5) - log(s * sqrt(nu)) - (nu + 1) / 2 * log(1 + ((x - m) / s) ** 2 / nu)


def beta_tails(a, b, x, rest):
    """`rest` is 1 - x."""
    return betainc(a, b, 0, x, regularized=True), betainc(b, a, 0, rest, regularized=True)


def student_t_tails(x, nu, m, s):
    z = (x - m) / s
    within = betainc(0.5, nu / 2, 0, z**2 / (nu + z**2), regularized=True)
    return (1 + mp.sign(z) * within) / 2, (1 - mp.sign(z) * within) / 2


def skew_normal_tails(x, m, s, a):
    """Owen's T by its Taylor series, with digits to spare for what cancels."""
    with mp.extradps(20 + int((x - m) ** 2 / s**2 * (1 + a**2) / 4)):
        z = (x - m) / s
        below = ncdf(z) - 2 * owens_t(abs(z), a)
        return below, 1 - below


def owens_t(h, a):
    if abs(a) > 1:
        return mp.sign(a) * (
            (ncdf(h) + ncdf(abs(a) * h)) / 2 - ncdf(h) * ncdf(abs(a) * h) - owens_t(abs(a) * h, 1 / abs(a))
        )
    total, chance = atan(a), exp(-(h**2) / 2)
    rest, j = 1 - chance, 0
    while j < h**2 or chance > mp.eps:
        total -= (-1) ** j * a ** (2 * j + 1) / (2 * j + 1) * rest
        j += 1
        chance *= h**2 / 2 / j
        rest -= chance
    return total / (2 * pi)


def asym_laplace_tails(x, m, s, q):
    z = (x - m) / s
    below, above = q * exp((1 - q) * z), (1 - q) * exp(-q * z)
    return (below, 1 - below) if z < 0 else (1 - above, above)


def binomial_tails(y, n, p, q):
    return beta_tails(n - y, y + 1, q, p)


def beta_binomial(y, n, a, b):
    return log(binomial(n, y)) + log_beta(y + a, n - y + b) - log_beta(a, b)


def beta_binomial_tails(y, n, a, b):
    chances = [exp(beta_binomial(k, n, a, b)) for k in range(int(n) + 1)]
    return sum(chances[: int(y) + 1]), sum(chances[int(y) + 1 :])


def neg_binomial_tails(y, mean, phi):
    """Summed, since mpmath's incomplete beta is slow for a huge phi."""
    with mp.extradps(1500 if mean < 1e-300 else 20):
        below = chance = (phi / (phi + mean)) ** phi
        for k in range(int(y)):
            chance *= (k + phi) / (k + 1) * mean / (mean + phi)
            below += chance
        return below, 1 - below


def ordered(cdf, ccdf, far):
    """The rows of a distribution of classes, and of its form with values."""

    def log_density(y, predictor, cutpoints):
        low, high = (edge - predictor for edge in [-inf, *cutpoints, inf][int(y) : int(y) + 2])
        return log(ccdf(low) - ccdf(high) if low > 0 else cdf(high) - cdf(low))

    points = [(y, predictor, [0.0, 1.0]) for y in (0, 1, 2) for predictor in far]
    return Row(log_density, [(1, 0.3, [-0.5, 1.0]), (1, 0.0, [0.0, 1e-4]), *points]), Row(
        lambda y, predictor, cutpoints, values: log_density(values.index(y), predictor, cutpoints),
        [(2, 0.3, [-0.5, 1.0], [1, 2, 5])]
        + [(y, far[0], [0.0, 1.0], [-1.5, 0.5, 4]) for y in (-1.5, 0.5, 4)],
    )


def gamma_tails(a, x):
    return gammainc(a, 0, x, regularized=True), gammainc(a, x, inf, regularized=True)


def hazard_tails(hazard):
    return -mp.expm1(-hazard), exp(-hazard)


def successes(y, n, p, q):
    return log(binomial(n, y) * p**y * q ** (n - y))


def poisson(y, rate):
    return y * log(rate) - rate - loggamma(y + 1)


def neg_binomial(y, mean, phi):
    return log(binomial(y + phi - 1, y)) + y * log(mean / (mean + phi)) + phi * log(phi / (mean + phi))


def dirichlet(x, alpha):
    return loggamma(sum(alpha)) + sum((a - 1) * log(v) - loggamma(a) for v, a in zip(x, alpha, strict=True))


def lkj_corr_cholesky(factor, eta):
    """det(R)^(eta - 1), the Jacobian from R to its factor, and Lewandowski, Kurowicka and Joe's constant."""
    n = len(factor)
    kernel = sum((2 * (eta - 1) + n - k - 1) * log(factor[k][k]) for k in range(1, n))
    halves = {k: eta + (k - 1) / 2 for k in range(1, n)}
    return kernel - sum(k * ((2 * b - 1) * log(2) + log_beta(b, b)) for k, b in halves.items())


def multi_normal_cholesky(x, mean, factor):
    lower = matrix([[v * (j <= i) for j, v in enumerate(row)] for i, row in enumerate(factor)])
    covariance, residual = lower * lower.T, matrix(x) - matrix(mean)
    return -((residual.T * mp.lu_solve(covariance, residual))[0] + log(mp.det(2 * pi * covariance))) / 2


CORRELATION = [[1.0, 0.0, 0.0], [0.6, 0.8, 0.0], [-0.36, 0.48, 0.8]]
FACTOR = [[2.0, 0.0, 0.0], [-0.5, 0.3, 0.0], [1.0, 0.7, 1.5]]
COUNTS = [(3, 4.5, 2.0), (0, 0.1, 0.01), (700, 650.0, 199.0), (700, 650.0, 201.0), (5, 1e6, 1e-8)]
TAIL_COUNTS = [(3, 4.5, 2.0), (0, 0.1, 0.01), (70, 65.0, 199.0), (5, 1e6, 1e-3), (20, 5.0, 1e16)]
NEARLY_POISSON = [(20, 5.0, phi) for phi in (1e5, 1e10, 1e16)]

LARGE_MEANS = [(10**6, 1.001e6), (10**9, 1.00002e9), (10**9, 3.0), (0, 1e7)]
LARGE_TRIALS = [(300_400, 10**6, 0.3), (500_020_000, 10**9, 0.5), (0, 10**9, 0.1), (10**9, 10**9, 0.9)]
LARGE_SPREAD = [(y, mean, phi) for y, mean in LARGE_MEANS for phi in (0.5, 1e4, 1e12)]
# Only counts that are data are kept accurate at this size.
LARGE_COUNTS = {
    "poisson": LARGE_MEANS,
    "poisson_log": [(y, float(log(mean))) for y, mean in LARGE_MEANS],
    "binomial": LARGE_TRIALS,
    "binomial_logit": [(y, n, float(log(p / (1 - p)))) for y, n, p in LARGE_TRIALS],
    "neg_binomial_2": LARGE_SPREAD,
    "neg_binomial_2_log": [(y, float(log(mean)), phi) for y, mean, phi in LARGE_SPREAD],
}

LOGISTIC = ordered(expit, lambda x: expit(-x), (-50.0, 800.0))
PROBIT = ordered(ncdf, lambda x: ncdf(-x), (-50.0, 800.0))
CLOGLOG = ordered(
    lambda x: 1 if x == inf else -mp.expm1(-exp(x)), lambda x: 0 if x == inf else exp(-exp(x)), (-8.0, 800.0)
)

TABLE = {
    "normal": symmetric(npdf, ncdf, [(-40.0, 0.0, 1.0), (9.0, 0.0, 1.0), (1e4, 0.0, 0.1)]),
    "student_t": Row(
        student_t,
        [(0.3, 5.0, 1.2, 2.5), (-1e8, 0.5, 0.0, 1.0), (2.0, 1e-5, 0.0, 1.0)]
        + [(3.0, nu, 0.5, 1.0) for nu in (399.0, 401.0, 1e8, 1e16, 1e100)]
        + [(x, 4.0, 1.0, 2.0) for x in (1.0, 1.001, 1e4)],
        student_t_tails,
    ),
    "cauchy": symmetric(
        lambda z: 1 / (pi * (1 + z**2)),
        lambda z: 0.5 + atan(z) / pi,
        [(-1e20, 0.0, 1.0), (1e12, 0.0, 1.0), (2.0, 2.0, 1.0)],
        has_mean=False,
    ),
    "skew_normal": Row(
        lambda x, m, s, a: log(2 / s * npdf((x - m) / s) * ncdf(a * (x - m) / s)),
        [
            *[(0.3, 1.2, 2.5, -3.0), (-4.0, 0.0, 1.0, 4.0), (10.0, 0.0, 1.0, 0.5), (1.0, 0.0, 2.0, 0.0)],
            *[(0.0, 0.0, 1.0, 0.5), (-1e-3, 0.0, 1.0, 0.3), (0.01, 0.0, 1.0, 200.0)],
        ],
        skew_normal_tails,
    ),
    "logistic": symmetric(
        lambda z: expit(z) * expit(-z), expit, [(-900.0, 0.0, 1.0), (900.0, 0.0, 1.0), (2.0, 2.0, 1.0)]
    ),
    "double_exponential": symmetric(
        lambda z: exp(-abs(z)) / 2,
        lambda z: exp(z) / 2 if z < 0 else 1 - exp(-z) / 2,
        [(-900.0, 0.0, 1.0), (900.0, 0.0, 1.0)],
    ),
    "asym_laplace": Row(
        lambda x, m, s, q: log(q * (1 - q) / s) - (x - m) / s * (q - (x < m)),
        [(0.3, 1.2, 2.5, 0.2), (4.0, -1.0, 0.7, 0.9), (-900.0, 0.0, 1.0, 0.1), (900.0, 0.0, 1.0, 0.999)],
        asym_laplace_tails,
    ),
    "half_normal": Row(
        lambda x, s: log(2 * npdf(x, 0, s)),
        [(0.7, 2.0), (1e-30, 1.0), (9e-4, 1.0), (2e-3, 1.0), (50.0, 1.0)],
        lambda x, s: (erf(x / s / sqrt(2)), 2 * ncdf(-x / s)),
    ),
    "half_cauchy": Row(
        lambda x, s: log(2 / (pi * s * (1 + (x / s) ** 2))),
        [(0.7, 2.0), (1e-20, 1.0), (1e20, 1.0)],
        lambda x, s: (2 * atan(x / s) / pi, 1 - 2 * atan(x / s) / pi),
        has_mean=False,
    ),
    "lognormal": Row(
        lambda x, m, s: log(npdf(log(x), m, s) / x),
        [(0.7, 0.4, 0.6), (1e-30, 1.0, 0.5), (1e30, -2.0, 1.5)],
        lambda x, m, s: (ncdf(log(x), m, s), ncdf(-log(x), -m, s)),
    ),
    "exponential": Row(
        lambda x, rate: log(rate) - rate * x,
        [(0.7, 2.0), (1e-20, 1e-10), (1e4, 3.0)],
        lambda x, rate: hazard_tails(rate * x),
    ),
    "gamma": Row(
        lambda x, a, b: log(b**a * x ** (a - 1)) - b * x - loggamma(a),
        [
            *[(0.7, 2.5, 1.5), (1e-30, 20.0, 1.0), (2000.0, 3.0, 1.0), (7.5, 2.0, 1.0), (12.0, 0.3, 2.0)],
            *[(0.9, 1e-3, 1.0), (1.1, 1e-3, 1.0), (4950.0, 5000.0, 1.0), (5050.0, 5000.0, 1.0)],
        ],
        lambda x, a, b: gamma_tails(a, b * x),
    ),
    "inv_gamma": Row(
        lambda x, a, b: log(b**a * x ** (-a - 1)) - b / x - loggamma(a),
        [(0.7, 5.5, 1.5), (1e-4, 2.5, 1.0), (1e30, 20.0, 3.0)],
        lambda x, a, b: gamma_tails(a, b / x)[::-1],
    ),
    "weibull": Row(
        lambda x, k, s: log(k / s * (x / s) ** (k - 1)) - (x / s) ** k,
        [(0.7, 1.5, 2.0), (1e-30, 20.0, 1.0), (300.0, 2.0, 1.0), (5.0, 0.2, 1e3)],
        lambda x, k, s: hazard_tails((x / s) ** k),
    ),
    "beta": Row(
        lambda x, a, b: log(x ** (a - 1) * (1 - x) ** (b - 1)) - log_beta(a, b),
        [(0.3, 2.5, 4.0), (1e-30, 0.5, 0.5), (1 - 2.0**-40, 3.0, 0.1), (0.49, 5000.0, 5000.0)],
        lambda x, a, b: beta_tails(a, b, x, 1 - x),
        [(0.3, 2.5, 4.0), (1e-30, 0.5, 0.5), (1 - 2.0**-40, 3.0, 0.1), (0.49, 150.0, 150.0)],
    ),
    "uniform": Row(
        lambda x, a, b: -log(b - a),
        [(0.3, -1.0, 2.5), (1e-20, 0.0, 1.0), (-1e-20, -1e8, 0.0)],
        lambda x, a, b: ((x - a) / (b - a), (b - x) / (b - a)),
    ),
    "bernoulli": Row(
        lambda y, p: log(p if y else 1 - p), [(1, 0.3), (0, 0.3), (1, 1e-30), (0, 1e-30), (0, 1 - 2.0**-50)]
    ),
    "bernoulli_logit": Row(
        lambda y, x: log(expit(x if y else -x)), [(1, 0.3), (0, 0.0), (1, 25.0), (0, 800.0), (1, -800.0)]
    ),
    "binomial": Row(
        lambda y, n, p: successes(y, n, p, 1 - p),
        [(3, 10, 0.4), (0, 0, 0.5), (10, 10, 1e-30), (3, 10**9, 2e-9), (5100, 10**4, 0.5)],
        lambda y, n, p: binomial_tails(y, n, p, 1 - p),
        [(3, 10, 0.4), (9, 10, 1e-30), (0, 500, 0.9), (3, 10**6, 2e-6), (510, 1000, 0.5)],
    ),
    "binomial_logit": Row(
        lambda y, n, x: successes(y, n, expit(x), expit(-x)),
        [(3, 10, -0.4), (3, 10, 800.0), (3, 10, -800.0), (3, 10, 0.0), (10**9 - 3, 10**9, 20.0)],
        lambda y, n, x: binomial_tails(y, n, expit(x), expit(-x)),
        [(3, 10, -0.4), (3, 10, 800.0), (3, 10, -800.0)],
    ),
    "beta_binomial": Row(
        beta_binomial,
        [(3, 10, 2.0, 3.5), (0, 1, 1e-3, 1.0), (29, 30, 0.5, 900.0), (4, 12, 1e12, 2e12), (2, 9, 1.0, 1.0)],
        beta_binomial_tails,
    ),
    "poisson": Row(
        poisson,
        [(3, 4.5), (0, 1e-30), (5, 1e-30), (10**4, 9900.0), (0, 1e9)],
        lambda y, rate: gamma_tails(y + 1, rate)[::-1],
    ),
    "poisson_log": Row(
        lambda y, x: poisson(y, exp(x)),
        [(3, 1.5), (2, -800.0), (0, 30.0), (10**4, 9.2)],
        lambda y, x: gamma_tails(y + 1, exp(x))[::-1],
        [(3, 1.5), (2, -600.0), (0, 30.0)],
    ),
    "neg_binomial_2": Row(neg_binomial, COUNTS + NEARLY_POISSON, neg_binomial_tails, TAIL_COUNTS),
    "neg_binomial_2_log": Row(
        lambda y, x, phi: neg_binomial(y, exp(x), phi),
        [(y, float(log(mean)), phi) for y, mean, phi in COUNTS + NEARLY_POISSON]
        + [(3, 800.0, 2.0), (3, -800.0, 2.0)],
        lambda y, x, phi: neg_binomial_tails(y, exp(x), phi),
        [(3, 1.5, 2.0), (3, 800.0, 2.0), (3, -800.0, 2.0)],
    ),
    "categorical": Row(
        lambda y, p: log(p[int(y)]), [(1, [0.2, 0.5, 0.3]), (0, [1e-30, 0.5, 0.5]), (2, [0.1, 0.1, 0.8])]
    ),
    "categorical_logit": Row(
        lambda y, x: x[int(y)] - log(sum(map(exp, x))),
        [(1, [0.2, -0.5, 1.0]), (0, [-800.0, 0.0, 800.0]), (2, [-900.0, -901.0, -900.0])],
    ),
    "ordered_logistic": replace(LOGISTIC[0], points=[*LOGISTIC[0].points, (1, 0.0, [0.0, 1e-12])]),
    "ordered_logistic_of": LOGISTIC[1],
    "ordered_probit": PROBIT[0],
    "ordered_probit_of": PROBIT[1],
    "ordered_cloglog": CLOGLOG[0],
    "ordered_cloglog_of": CLOGLOG[1],
    "dirichlet": Row(
        dirichlet, [([0.2, 0.5, 0.3], [2.0, 3.5, 1.5]), ([1e-30, 0.5, 0.5], [0.01, 300.0, 200.0])]
    ),
    "lkj_corr_cholesky": Row(lkj_corr_cholesky, [(CORRELATION, eta) for eta in (2.5, 1.0, 0.01, 300.0)]),
    "multi_normal_cholesky": Row(
        multi_normal_cholesky,
        [([0.3, -1.0, 2.0], [0.5, -0.8, 1.0], FACTOR), ([1e3, -1e3, 0.0], [0.0, 1.0, 2.0], FACTOR)],
    ),
    "von_mises": Row(
        lambda x, m, k: k * cos(x - m) - log(2 * pi * besseli(0, k)),
        [(0.3, 0.1, 4.0), (6.0, -3.0, 1e-8), (-3.1, 3.1, 19.9), (1.0, 2.0, 20.1), (0.5, 0.5001, 1e7)],
    ),
}
