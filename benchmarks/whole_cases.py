"""Makes posteriors with whole numbers at random, each with its means and sds by enumeration or quadrature."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import stats
from scipy.special import betaln, expit, gammaln, logsumexp, softmax

from mixwell.numerics.arrays import Floats

Moments = tuple[float, float]
Generator = np.random.Generator


class Made(NamedTuple):
    model: str
    data: dict[str, Any]
    exact: dict[str, Moments]


def _moments(logs: Floats, values: Any, variances: Any = 0) -> Moments:
    weights = softmax(logs)
    mean = float((weights * values).sum())
    return mean, float(np.sqrt((weights * ((values - mean) ** 2 + variances)).sum()))


def change_points(rng: Generator, points: int, rows: int, gap: int = 1) -> Made:
    """The series may have one change too many, so that places far apart compete."""
    changes = np.sort(rng.choice(np.arange(1, rows), points + rng.integers(2), replace=False))
    if rng.random() < 0.5:
        changes = np.arange(1, points + 2) * rows // (points + 2)
    t = np.arange(rows)
    y = rng.poisson(4 * rng.choice([1.3, 2, 4]) ** (np.searchsorted(changes, t, "right") % 2))
    names, rate = [f"k{j}" for j in range(points)], f"r[{points}]"
    lines = [f"param r[{points + 1}] ~ gamma(2, 0.2)"]
    for j, name in enumerate(names):
        lines.append(f"param {name}: integer({f'k{j - 1} + {gap}' if j else 1}, {rows - 1})")
    for j in reversed(range(points)):
        rate = f"where(t < k{j}, r[{j}], {rate})"
    sums, ends = np.append(0, y.cumsum()), np.arange(rows + 1)

    def segment(start: Any, stop: Any) -> Any:
        shape = 2 + np.abs(sums[stop] - sums[start])
        return gammaln(shape) - shape * np.log(0.2 + np.abs(stop - start))

    outside = np.where((ends > 0) & (ends < rows), 0, -np.inf)
    before, after = [segment(0, ends) + outside], [segment(ends, rows) + outside]
    for _ in range(points - 1):
        between = np.where(ends >= ends[:, None] + gap, segment(ends[:, None], ends), -np.inf)
        before.append(logsumexp(before[-1][:, None] + between, axis=0))
        after.insert(0, logsumexp(between + after[0], axis=1))
    exact = {name: _moments(a + b, ends) for name, a, b in zip(names, before, after, strict=True)}
    exact["r[0]"] = _moments(before[0] + after[0], (2 + sums) / (0.2 + ends), (2 + sums) / (0.2 + ends) ** 2)
    return Made("\n".join([*lines, f"y ~ poisson({rate})"]), {"t": t, "y": y}, exact)


def labels(rng: Generator, stay: float | None) -> Made:
    """Two classes that may swap. With `stay`, the labels are a Markov chain."""
    rows, weight = int(rng.integers(20, 60 if stay else 300)), rng.choice([0.5, 0.45, 0.3])
    z = np.cumsum(rng.random(rows) > stay) % 2 if stay else rng.random(rows) < weight
    y = rng.normal(z * rng.uniform(1.5, 5))
    grid = np.arange(-12, 14, 0.05)
    a, b = grid[:, None], grid[None, :]
    logs, second = -(a**2 + (b - 1) ** 2) / 18, weight
    for value in y:
        each = np.log(1 - second) - (value - a) ** 2 / 2, np.log(second) - (value - b) ** 2 / 2
        logs, last = logs + np.logaddexp(*each), expit(each[1] - each[0])
        second = last * stay + (1 - last) * (1 - stay) if stay else weight
    prior = f"param z[{rows}] ~ categorical([{1 - weight}, {weight}])"
    if stay:
        prior = f"param z[{rows}]: integer(0, 1); z[0] ~ bernoulli({weight})"
        prior += f"; z[1:] ~ bernoulli(where(z[:-1], {stay}, 1 - {stay}))"
    exact = {"mu[0]": _moments(logs, a), "mu[1]": _moments(logs, b)}
    exact[f"z[{rows - 1}]"] = _moments(logs, last, last * (1 - last))
    return Made(f"param mu[2] ~ normal([0, 1], 3); {prior}; y ~ normal(mu[z], 1)", {"y": y}, exact)


def occupancy(rng: Generator) -> Made:
    sites, visits = int(rng.integers(20, 400)), int(rng.integers(2, 6))
    seen = rng.binomial(visits, (rng.random(sites) < rng.uniform(0.2, 0.9)) * rng.uniform(0.15, 0.7))
    p = (np.arange(600) + 0.5) / 600
    psi, logs = p[:, None], np.zeros((600, 600))
    for count, times in zip(*np.unique(seen, return_counts=True), strict=True):
        logs += times * np.log(psi * stats.binom.pmf(count, visits, p) + (1 - psi) * (count == 0))
    model = f"param psi ~ beta(1, 1); param p ~ beta(1, 1); param z[{sites}] ~ bernoulli(psi)"
    exact = {"psi": _moments(logs, psi), "p": _moments(logs, p)}
    return Made(f"{model}; seen ~ binomial({visits}, z * p)", {"seen": seen}, exact)


def n_mixture(rng: Generator) -> Made:
    sites, visits = int(rng.integers(10, 60)), int(rng.integers(3, 6))
    y = rng.binomial(rng.poisson(rng.uniform(1, 12), sites), rng.uniform(0.3, 0.8), (visits, sites))
    p, rate, n = (np.arange(200) + 0.5) / 200, np.geomspace(0.1, 120, 400)[:, None], np.arange(220)
    logs, prior = (
        stats.gamma.logpdf(rate, 3, scale=3) + np.log(rate) + np.log(p * (1 - p)),
        stats.poisson.pmf(n, rate),
    )
    for counts in y.T:
        logs += np.log(prior @ stats.binom.pmf(counts[:, None, None], n[:, None], p).prod(axis=0) + 1e-300)
    model = f"param rate ~ gamma(3, 1 / 3); param p ~ beta(2, 2); param n[{sites}] ~ poisson(rate)"
    data = {"y": y.T.ravel(), "site": np.repeat(np.arange(sites), visits)}
    return Made(
        f"{model}; y ~ binomial(n[site], p)", data, {"rate": _moments(logs, rate), "p": _moments(logs, p)}
    )


def unknown_trials(rng: Generator) -> Made:
    mean = float(rng.choice([5, 100, 3000]))
    y = rng.binomial(rng.poisson(mean) + 1, rng.uniform(0.1, 0.9), rng.integers(1, 30))
    n = np.arange(y.max(), 40 * mean)
    a, b = 2 + y.sum(), 2 + len(y) * n - y.sum()
    choices = (gammaln(n + 1) - gammaln(n - y[:, None] + 1)).sum(axis=0)
    logs = stats.nbinom.logpmf(n, 3, 3 / (3 + mean)) + choices + betaln(a, b)
    exact = {"n": _moments(logs, n), "p": _moments(logs, a / (a + b), a * b / (a + b) ** 2 / (a + b + 1))}
    return Made(
        f"param n ~ neg_binomial_2({mean}, 3); param p ~ beta(2, 2); y ~ binomial(n, p)", {"y": y}, exact
    )


def indicators(rng: Generator, spike: float = 0, group: int = 1) -> Made:
    """Correlated predictors, perhaps far from 0, under slabs up to 1,000 times as wide as the data allow."""
    count, rows = int(rng.integers(4, 10) if group == 1 else rng.integers(1, 6)), int(rng.integers(40, 200))
    slab, tie, width = float(rng.choice([1, 10, 100])), rng.choice([0, 0.7, 0.95, 0.995]), count * group
    x = np.sqrt(1 - tie) * rng.normal(size=(rows, width)) + np.sqrt(tie) * rng.normal(size=(rows, 1))
    x += rng.choice([0, 3])
    effects = rng.choice([0, 0, 3, -4, 6, 30], count) / np.sqrt(rows)
    y = 1 + x @ np.repeat(effects, group) + rng.normal(size=rows)
    design, sigma = np.column_stack([np.ones(rows), x]), np.geomspace(0.3, 10, 300)
    states = np.array(list(itertools.product([0, 1], repeat=count)))
    logs = np.empty((len(states), len(sigma)))
    for number, z in enumerate(states):
        sds = np.append(10, np.repeat(np.where(z, slab, spike), group))
        axes, lengths, _ = np.linalg.svd(design * sds, full_matrices=False)
        along, variances = (axes.T @ y)[:, None] ** 2, lengths[:, None] ** 2 + sigma**2
        logs[number] = -0.5 * (np.log(variances) + along / variances).sum(axis=0) + z.sum() * np.log(
            0.3 / 0.7
        )
        logs[number] -= (
            (y @ y - along.sum()) / 2 / sigma**2 + (rows - width - 2) * np.log(sigma) + sigma**2 / 8
        )
    model = f"param z[{count}] ~ bernoulli(0.3); param a ~ normal(0, 10); param sigma ~ half_normal(2)\n"
    if spike:
        model += f"param b[{width}] ~ normal(0, where(z, {slab}, {spike})); y ~ normal(a + X @ b, sigma)"
    else:
        model += (
            f"param b[{width}] ~ normal(0, {slab}); y ~ normal(a + X @ (z{'[g]' * (group > 1)} * b), sigma)"
        )
    exact = {f"z[{j}]": _moments(logs, states[:, j, None]) for j in range(count)}
    data = {"X": x, "y": y, "g": np.repeat(np.arange(count), group)}
    return Made(model, data, exact | {"sigma": _moments(logs, sigma)})


def spins(rng: Generator) -> Made:
    """Only whole numbers: a ring whose neighbours tend to agree."""
    count, pull = int(rng.integers(6, 19)), rng.uniform(0, 3)
    field = rng.normal(size=count) * rng.choice([0.2, 2])
    z = np.arange(2**count)[:, None] >> np.arange(count) & 1
    logs = z @ field + pull * (z == np.roll(z, 1, axis=1)).sum(axis=1)
    model = f"param z[{count}]: integer(0, 1); target += field * z + {pull} * (z == z[left])"
    exact = {f"z[{j}]": _moments(logs, z[:, j]) for j in range(count)}
    return Made(model, {"field": field, "left": np.roll(np.arange(count), 1)}, exact)


KINDS: dict[str, Callable[[Generator], Made]] = {
    "one change point": lambda rng: change_points(rng, 1, int(rng.choice([50, 300, 3000]))),
    "two change points": lambda rng: change_points(rng, 2, int(rng.choice([60, 200, 800]))),
    "three change points": lambda rng: change_points(rng, 3, int(rng.choice([60, 200, 500]))),
    "change points kept apart": lambda rng: change_points(rng, 2, int(rng.choice([100, 300])), gap=5),
    "mixture labels": partial(labels, stay=None),
    "Markov labels": partial(labels, stay=0.85),
    "occupancy": occupancy,
    "N-mixture": n_mixture,
    "unknown trials": unknown_trials,
    "indicators": indicators,
    "spike and slab": partial(indicators, spike=0.01),
    "indicators of groups": partial(indicators, group=4),
    "only whole numbers": spins,
}
