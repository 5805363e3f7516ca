"""Simulation-based calibration (Talts and others, 2018) of the routes for large models.

    python -m benchmarks.large_calibration [--fits 200] [ROUTE ...]

Each fit's data comes from its prior, so the truth's rank among the draws is uniform. The figure is the least
p-value of the ranks and of their distances from the middle, times the number of those tests.
"""

import argparse
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import stats
from scipy.special import expit

import mixwell

Simulation = tuple[str, dict[str, Any], dict[str, float]]
"""Model text, data, and the true values of some elements."""

_SCALES = (
    "param m ~ normal(0, 1)\nparam s ~ half_normal(1)\nparam t ~ half_normal(1)\nparam u ~ half_normal(1)\n"
)


def _two_groupings(rng: np.random.Generator, g: Any, h: Any) -> Simulation:
    m, (s, t, u), x = rng.normal(), np.abs(rng.normal(size=3)), rng.normal(size=len(g))
    a, b = rng.normal(0, t, g.max() + 1), rng.normal(m, u, h.max() + 1)
    text = "param a[g] ~ normal(0, t)\nparam b[h] ~ normal(m, u)\ny ~ normal(a[g] + b[h] * x, s)"
    data = {"g": g, "h": h, "x": x, "y": rng.normal(a[g] + b[h] * x, s)}
    return _SCALES + text, data, {"m": m, "s": s, "t": t, "u": u, "a[0]": a[0], "b[0]": b[0]}


def _unbalanced(rng: np.random.Generator, groups: int, rows: int) -> Any:
    return rng.permutation(np.r_[np.arange(groups), rng.integers(groups, size=rows - groups)])


def nested(rng: np.random.Generator) -> Simulation:
    g = _unbalanced(rng, 40, 120)
    return _two_groupings(rng, g, g % 6)


def crossed(rng: np.random.Generator) -> Simulation:
    return _two_groupings(rng, _unbalanced(rng, 170, 1200), _unbalanced(rng, 140, 1200))


def _logistic(rng: np.random.Generator, x: Any) -> Simulation:
    a, b = rng.normal(-3, 0.5), rng.normal(0, 0.5)
    text = "param a ~ normal(-3, 0.5)\nparam b ~ normal(0, 0.5)\ny ~ bernoulli_logit(a + b * x)"
    return text, {"x": x, "y": rng.binomial(1, expit(a + b * x))}, {"a": a, "b": b}


def many_dimensions(rng: np.random.Generator) -> Simulation:
    m, t, g = rng.normal(), abs(rng.normal(0, 0.3)), _unbalanced(rng, 260, 500)
    a = rng.normal(m, t, 260)
    text = (
        "param m ~ normal(0, 1)\nparam t ~ half_normal(0.3)\nparam a[g] ~ normal(m, t)\ny ~ poisson_log(a[g])"
    )
    return text, {"g": g, "y": rng.poisson(np.exp(a[g]))}, {"m": m, "t": t, "a[0]": a[0]}


def nested_counts(rng: np.random.Generator) -> Simulation:
    """Intercepts and slopes of the same groups, inside others, on enough rows to be laid in strips."""
    g = _unbalanced(rng, 40, 600)
    m, (s, t, u), x = rng.normal(), np.abs(rng.normal(size=3)), rng.uniform(0.2, 0.6, size=len(g))
    a, b, c = rng.normal(0, s, 40), rng.normal(0, t, 40), rng.normal(0, u, 8)
    text = "param a[g] ~ normal(0, s)\nparam b[g] ~ normal(0, t)\nparam c[h] ~ normal(0, u)\n"
    text += "y ~ poisson_log(m + a[g] + b[g] * x + c[h])"
    data = {"g": g, "h": g % 8, "x": x, "y": rng.poisson(np.exp(m + a[g] + b[g] * x + c[g % 8]))}
    return _SCALES + text, data, {"m": m, "s": s, "t": t, "u": u, "a[0]": a[0], "b[0]": b[0], "c[0]": c[0]}


ROUTES: dict[str, Callable[[np.random.Generator], Simulation]] = {
    "nested": nested,
    "crossed": crossed,
    "nested_counts": nested_counts,
    "equal_rows": lambda rng: _logistic(rng, rng.integers(5, size=2000)),
    "subsampled": lambda rng: _logistic(rng, rng.uniform(-1, 1, 10_000)),
    "many_dimensions": many_dimensions,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("routes", nargs="*", default=list(ROUTES))
    parser.add_argument("--fits", type=int, default=200)
    options = parser.parse_args()
    for route in options.routes:
        rng, found = np.random.default_rng(1), []
        for seed in range(options.fits):
            text, data, truth = ROUTES[route](rng)
            method = "nuts" if route == "many_dimensions" else "auto"
            fit = mixwell.sample(text, data, seed=seed, chains=2, draws=250, method=method)
            names, draws = [row.name for row in fit.result.summary], fit.draws.array("posterior")
            found.append([(draws[..., names.index(name)] < value).mean() for name, value in truth.items()])
        ranks = np.array(found)
        p_values = stats.kstest(np.hstack([ranks, np.abs(2 * ranks - 1)]), "uniform").pvalue
        print(
            f"{route}: p = {min(p_values.min() * len(p_values), 1):.3f} over {options.fits} fits", flush=True
        )


if __name__ == "__main__":
    main()
