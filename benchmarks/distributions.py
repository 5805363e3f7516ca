"""Nanoseconds a row for each distribution's log density with its gradient, beside SciPy's value alone.

As in a regression, one argument differs by row and the others are shared parameters. Each row's predictor
is a parameter of its own, so that sufficient statistics cannot stand in for the rows.
"""

import argparse
import timeit
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import special, stats

from mixwell.compiler import ops
from mixwell.compiler.evaluate import evaluate
from mixwell.compiler.graph import Node, constant, placeholder
from mixwell.compiler.native import NativeDensity
from mixwell.distributions import DISTRIBUTIONS
from mixwell.distributions.terms import censored, log_terms, mixture
from mixwell.numerics.density import call_density


def _shares(eta, s):
    return tuple(weight / (1 + ops.exp(eta) + s) for weight in (1, ops.exp(eta), s))


def _factor(s):
    return tuple(ops.concat(column) for column in ([s, 0.2, 0.3], [0, s, 0.4], [0, 0, s]))


def _chosen(y, log_probabilities):
    return np.take_along_axis(log_probabilities, y.astype(int)[:, None], axis=1)


def _ordered(y, eta, cutpoints):
    edges = np.concatenate([[-np.inf], cutpoints, [np.inf]])
    return np.log(special.expit(edges[y.astype(int) + 1] - eta) - special.expit(edges[y.astype(int)] - eta))


def _neg_binomial(y, mean, phi):
    return stats.nbinom.logpmf(y, phi, phi / (phi + mean))


def _located(eta, s):
    return eta, s


def _scaled(eta, s):
    return s, ops.exp(eta)


# The arguments, from a predictor by row and a positive scalar; and SciPy's log density.
CASES = {
    "normal": (_located, stats.norm.logpdf),
    "student_t": (lambda eta, s: (3 * s, eta, s), stats.t.logpdf),
    "cauchy": (_located, stats.cauchy.logpdf),
    "skew_normal": (lambda eta, s: (eta, s, s), lambda y, m, s, a: stats.skewnorm.logpdf(y, a, m, s)),
    "logistic": (_located, stats.logistic.logpdf),
    "double_exponential": (_located, stats.laplace.logpdf),
    "half_normal": (lambda eta, s: (ops.exp(eta),), lambda y, s: stats.halfnorm.logpdf(y, 0, s)),
    "half_cauchy": (lambda eta, s: (ops.exp(eta),), lambda y, s: stats.halfcauchy.logpdf(y, 0, s)),
    "lognormal": (_located, lambda y, m, s: stats.lognorm.logpdf(y, s, 0, np.exp(m))),
    "exponential": (lambda eta, s: (ops.exp(eta),), lambda y, rate: stats.expon.logpdf(y, 0, 1 / rate)),
    "gamma": (lambda eta, s: (s, s / ops.exp(eta)), lambda y, a, b: stats.gamma.logpdf(y, a, 0, 1 / b)),
    "inv_gamma": (_scaled, lambda y, a, b: stats.invgamma.logpdf(y, a, 0, b)),
    "weibull": (_scaled, lambda y, a, b: stats.weibull_min.logpdf(y, a, 0, b)),
    "beta": (
        lambda eta, s: (ops.inv_logit(eta) * (9 * s), (1 - ops.inv_logit(eta)) * (9 * s)),
        stats.beta.logpdf,
    ),
    "uniform": (lambda eta, s: (eta, eta + s), lambda y, a, b: stats.uniform.logpdf(y, a, b - a)),
    "bernoulli": (lambda eta, s: (0.9 * ops.inv_logit(eta),), stats.bernoulli.logpmf),
    "bernoulli_logit": (lambda eta, s: (eta,), lambda y, x: special.log_expit((2 * y - 1) * x)),
    "binomial": (lambda eta, s: (constant(20), 0.9 * ops.inv_logit(eta)), stats.binom.logpmf),
    "binomial_logit": (
        lambda eta, s: (constant(20), eta),
        lambda y, n, x: stats.binom.logpmf(y, n, special.expit(x)),
    ),
    "poisson": (lambda eta, s: (ops.exp(eta) + s,), stats.poisson.logpmf),
    "poisson_log": (lambda eta, s: (eta,), lambda y, x: stats.poisson.logpmf(y, np.exp(x))),
    "neg_binomial_2": (lambda eta, s: (ops.exp(eta), s), _neg_binomial),
    "neg_binomial_2_log": (_located, lambda y, x, phi: _neg_binomial(y, np.exp(x), phi)),
    "categorical": (lambda eta, s: (_shares(eta, s),), lambda y, p: np.log(_chosen(y, p))),
    "categorical_logit": (
        lambda eta, s: ((constant(0), eta, s * eta),),
        lambda y, x: _chosen(y, special.log_softmax(x, axis=1)),
    ),
    "ordered_logistic": (lambda eta, s: (eta, s * constant([-1, 0, 0.5, 1])), _ordered),
    "dirichlet": (lambda eta, s: (s * constant([1, 2, 3]),), lambda y, a: stats.dirichlet.logpdf(y.T, a)),
    "multi_normal_cholesky": (
        lambda eta, s: ((eta, s, s), _factor(s)),
        lambda y, m, factor: stats.multivariate_normal.logpdf(y - m, cov=factor @ factor.T),
    ),
    "mixture of two normals": (
        lambda eta, s: (ops.concat([ops.inv_logit(s), 1 - ops.inv_logit(s)]), eta, s, s, 2 * s),
        lambda y, w, *a: np.logaddexp(
            np.log(w[0]) + stats.norm.logpdf(y, *a[:2]), np.log(w[1]) + stats.norm.logpdf(y, *a[2:])
        ),
    ),
}


def _censored_case(name: str, tail: Callable) -> tuple[Callable, Callable]:
    """A third of the rows are censored on the right."""
    arguments, density = CASES[name]

    def in_scipy(y, *args):
        *own, _, right = np.broadcast_arrays(*args)
        result = np.empty_like(y)
        for rows, function in ((right == 0, density), (right == 1, tail)):
            result[rows] = function(y[rows], *(arg[rows] for arg in own))
        return result

    return lambda eta, s: (*arguments(eta, s), constant(0), constant(np.arange(eta.size) % 3 == 0)), in_scipy


CASES["censored normal"] = _censored_case("normal", stats.norm.logsf)
CASES["censored weibull"] = _censored_case("weibull", lambda y, a, b: stats.weibull_min.logsf(y, a, 0, b))
CASES["censored gamma"] = _censored_case("gamma", lambda y, a, b: stats.gamma.logsf(y, a, 0, 1 / b))


def _distribution(name: str):
    if name.startswith("mixture"):
        return mixture([DISTRIBUTIONS["normal"]] * 2)
    plain = DISTRIBUTIONS[name.split()[-1]]
    return censored(plain) if name.startswith("censored") else plain


def _seconds(function: Callable[[], object], repeats: int) -> float:
    return min(timeit.repeat(function, number=1, repeat=repeats))


def measure(name: str, rows: int, repeats: int) -> tuple[float, float]:
    """Seconds for all rows: ours, then SciPy's. The two must agree on the value."""
    arguments, in_scipy = CASES[name]
    distribution, rng = _distribution(name), np.random.default_rng(1)
    position, at = placeholder("position", rows + 1), np.append(rng.normal(0, 0.7, rows), 0.4)
    args = arguments(ops.part(position, 0, rows), ops.exp(ops.part(position, rows)))

    def array(arg):
        if isinstance(arg, Node):
            return evaluate([arg], {position: at})[0]
        return np.stack(np.broadcast_arrays(*evaluate(arg, {position: at})), axis=-1)

    arrays = list(map(array, args))
    y = distribution.draw(rng, (rows,), *arrays)
    terms = log_terms(distribution, constant(y) if y.ndim == 1 else tuple(map(constant, y.T)), args)
    density = NativeDensity([(terms, None)], position, gradient=True).bind({})
    ours = partial(call_density, density.function, density.data, at, np.empty_like(at))
    theirs = partial(in_scipy, y, *arrays)
    np.testing.assert_allclose(ours(), theirs().sum(), rtol=1e-10, err_msg=name)
    return _seconds(ours, 5 * repeats), _seconds(theirs, repeats)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(CASES), help="distributions (default: all)")
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--repeats", type=int, default=20)
    options = parser.parse_args()
    print(
        "| Distribution | Value and gradient, ns a row | SciPy's value, ns a row | Ratio |\n|---|--:|--:|--:|"
    )
    for name in options.names:
        ours, theirs = (1e9 * s / options.rows for s in measure(name, options.rows, options.repeats))
        print(f"| {name} | {ours:.1f} | {theirs:.1f} | {theirs / ours:.1f}× |", flush=True)


if __name__ == "__main__":
    main()
