"""Seeded hard posteriors of seven kinds, each with its answer by quadrature or enumeration."""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import stats
from scipy.special import logsumexp

from mixwell.numerics.arrays import Floats

Generator = np.random.Generator
# A whole number that is nearly certain has an sd that no run of this length could measure.
_LEAST_WHOLE_SD = 0.3


class Generated(NamedTuple):
    model: Any
    data: dict[str, Any]
    reference: dict[str, dict[str, float]]


def _moments(log_mass: Floats, values: Floats) -> dict[str, float]:
    weights = np.exp(log_mass - logsumexp(log_mass))
    mean = weights @ values
    sd = float(np.sqrt(weights @ (values - mean) ** 2))
    return {"mean": float(mean), "sd": sd, "mcse": sd / 1000}  # The grid's own error.


def _log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(f"{np.exp(rng.uniform(np.log(low), np.log(high))):.3g}")


def _linear(designs: Floats, y: Floats, scale: float, sigmas: Floats) -> Floats:
    """The log mass of designs × sigmas, with coefficients normal(0, scale) and sigma half_normal(3)."""
    spreads, axes = np.linalg.eigh(scale**2 * designs.mT @ designs)
    squares = (scale * np.vecmat(y @ designs, axes)) ** 2
    variances = np.maximum(spreads, 0)[..., None] + sigmas**2
    misfit = (y @ y - (squares[..., None] / variances).sum(axis=1)) / sigmas**2
    log_determinant = np.log(variances).sum(axis=1) + (len(y) - designs.shape[2]) * 2 * np.log(sigmas)
    return np.asarray(-0.5 * (misfit + log_determinant + (sigmas / 3) ** 2) + np.log(sigmas))


def _over(
    grid: Floats, design: Callable[[Floats], Floats], y: Floats, scale: float
) -> tuple[Floats, dict[str, float]]:
    """The log density at each point of the grid, and the moments of sigma for equal cells."""
    sigmas = y.std() * np.geomspace(0.04, 2.5, 40 + len(y) // 2)
    mass = np.vstack(
        [_linear(design(part), y, scale, sigmas) for part in np.array_split(grid, len(grid) // 500 + 1)]
    )
    return logsumexp(mass, axis=1), _moments(logsumexp(mass, axis=0), sigmas)


def _refined(
    low: float, high: float, design: Callable[[Floats], Floats], y: Floats, scale: float, coarse: Floats
) -> tuple[Floats, Floats]:
    """A grid that is twenty times finer wherever the density is not negligible, and each cell's log mass."""
    density = _over(coarse, design, y, scale)[0]
    near = np.convolve(density > density.max() - 40, np.ones(5), "same")[:-1] > 0
    grid = np.unique([low, high, *coarse, *np.linspace(coarse[:-1][near], coarse[1:][near], 20).ravel()])
    middles = (grid[1:] + grid[:-1]) / 2
    return middles, _over(middles, design, y, scale)[0] + np.log(np.diff(grid))


def period(rng: Generator) -> Generated:
    n, low, high = int(rng.integers(40, 250)), 2.0, float(rng.integers(20, 80))
    t = np.arange(n) * 1.0 if rng.random() < 0.5 else np.sort(rng.uniform(0, 1.5 * n, n)).round(2)
    t -= rng.integers(2) * t.mean().round()
    y = rng.normal(size=n)
    for amplitude in (rng.uniform(0.8, 3), rng.uniform(0, 1.5)):
        y += amplitude * np.sin(2 * np.pi * t / _log_uniform(rng, 2.3, high) + rng.uniform(0, 7))

    def design(periods: Floats) -> Floats:
        angles = 2 * np.pi * t / periods[:, None]
        return np.stack([np.sin(angles), np.cos(angles)], axis=-1)

    grid, mass = _refined(low, high, design, y, 5, 1 / np.linspace(1 / low, 1 / high, int(12 * np.ptp(t))))
    mean = "a * sin(2 * {0} * t / period) + b * cos(2 * {0} * t / period)"
    text = f"""param period ~ uniform({low}, {high}); param a ~ normal(0, 5); param b ~ normal(0, 5)
        param sigma ~ half_normal(3); y ~ normal({mean.format("pi")}, sigma)"""
    stan = f"""data {{ int n; vector[n] t, y; }}
        parameters {{ real<lower={low}, upper={high}> period; real a, b; real<lower=0> sigma; }}
        model {{ a ~ normal(0, 5); b ~ normal(0, 5); sigma ~ normal(0, 3);
        y ~ normal({mean.format("pi()")}, sigma); }}"""
    return Generated(_either(rng, text, stan), {"n": n, "t": t, "y": y}, {"period": _moments(mass, grid)})


def peak(rng: Generator) -> Generated:
    n, start, length = int(rng.integers(100, 400)), rng.choice([0, 400, 5000]), rng.choice([1, 30, 300])
    x, width = start + np.linspace(0, length, n), float(f"{length / n * rng.uniform(1.5, 5):.3g}")
    middle, y = start + length / 2, rng.normal(size=n)
    for height in rng.uniform(3, 5) * rng.uniform(0.8, 1, rng.integers(1, 4)):
        y += height * np.exp(-0.5 * ((x - rng.choice(x[10:-10])) / width) ** 2)

    def design(places: Floats) -> Floats:
        return np.stack(
            np.broadcast_arrays(np.exp(-0.5 * ((x - places[:, None]) / width) ** 2), 1.0), axis=-1
        )

    coarse = middle + length * np.linspace(-2.5, 2.5, 10 * n)
    grid, mass = _refined(coarse[0], coarse[-1], design, y, 5, coarse)
    text = f"""param place ~ normal({middle}, {length / 2}); param height ~ normal(0, 5)
        param floor ~ normal(0, 5)
        param sigma ~ half_normal(3)
        y ~ normal(floor + height * exp(-0.5 * ((x - place) / {width})^2), sigma)"""
    stan = f"""data {{ int n; vector[n] x, y; }}
        parameters {{ real place, height, level; real<lower=0> sigma; }}
        model {{ place ~ normal({middle}, {length / 2}); height ~ normal(0, 5); level ~ normal(0, 5);
        sigma ~ normal(0, 3);
        y ~ normal(level + height * exp(-0.5 * square((x - place) / {width})), sigma); }}"""
    reference = {"place": _moments(mass + stats.norm.logpdf(grid, middle, length / 2), grid)}
    return Generated(_either(rng, text, stan), {"n": n, "x": x, "y": y}, reference)


def far_data(rng: Generator) -> Generated:
    n, nu, scale = int(rng.integers(8, 120)), int(rng.choice([1, 3, 7, 0])), _log_uniform(rng, 1, 30)
    centre = rng.choice([-1, 1]) * scale * (_log_uniform(rng, 5, 1e5) if nu else _log_uniform(rng, 3, 40))
    y = centre + abs(centre) * _log_uniform(rng, 1e-4, 0.1) * rng.normal(size=n)
    steps = np.sinh(np.linspace(-1, 1, 1501) * np.arcsinh(30 * abs(centre) / (y.std() / n)))
    edges = np.unique(
        [
            y.mean() + y.std() / n * steps,
            scale / 3 * np.sinh(np.linspace(-1, 1, 1501) * np.arcsinh(90 * abs(centre) / scale)),
        ]
    )
    mu, sigmas = (edges[1:] + edges[:-1]) / 2, np.geomspace(y.std() / 4, 100 * abs(centre), 700)
    prior = (stats.t(nu, 0, scale) if nu else stats.norm(0, scale)).logpdf(mu) + np.log(np.diff(edges))
    mass = prior[:, None] - np.log1p((sigmas / 5) ** 2) - (n - 1) * np.log(sigmas)
    mass -= n * (y.var() + (mu[:, None] - y.mean()) ** 2) / (2 * sigmas**2)
    written = f"student_t({nu}, 0, {scale})" if nu else f"normal(0, {scale})"
    text = f"param mu ~ {written}; param sigma ~ half_cauchy(5); y ~ normal(mu, sigma)"
    stan = f"""data {{ int n; vector[n] y; }} parameters {{ real mu; real<lower=0> sigma; }}
        model {{ mu ~ {written}; sigma ~ cauchy(0, 5); y ~ normal(mu, sigma); }}"""
    reference = {
        "mu": _moments(logsumexp(mass, axis=1), mu),
        "sigma": _moments(logsumexp(mass, axis=0), sigmas),
    }
    return Generated(_either(rng, text, stan), {"n": n, "y": y}, reference)


def mixture(rng: Generator) -> Generated:
    """Two components for two or three clusters, with weights that may be equal."""
    n, share, offset = int(rng.integers(20, 70)), rng.choice([0.5, 0.45, 0.3]), rng.choice([0, 0, 100])
    y = offset + rng.choice(rng.uniform(-8, 8, rng.integers(2, 4)), n) + rng.normal(size=n)
    grid = offset + np.sinh(np.linspace(-1, 1, 361) * np.arcsinh(40 / 6)) * 6
    each, prior = (
        stats.norm.pdf(y[:, None], grid),
        stats.norm.logpdf(grid, offset, 8) + np.log(np.gradient(grid)),
    )
    with np.errstate(divide="ignore"):
        mass = sum(np.log(share * row[:, None] + (1 - share) * row) for row in each) + prior[:, None] + prior
    text = f"""param m ~ normal({offset}, 8); param k ~ normal({offset}, 8)
        y ~ mixture([{share}, {1 - share}], normal(m, 1), normal(k, 1))"""
    stan = f"""data {{ int n; vector[n] y; }} parameters {{ real m, k; }}
        model {{ m ~ normal({offset}, 8); k ~ normal({offset}, 8);
        for (i in 1:n) target += log_mix({share}, normal_lpdf(y[i] | m, 1), normal_lpdf(y[i] | k, 1)); }}"""
    reference = {"m": _moments(logsumexp(mass, axis=1), grid), "k": _moments(logsumexp(mass, axis=0), grid)}
    return Generated(_either(rng, text, stan), {"n": n, "y": y}, reference)


def change_point(rng: Generator) -> Generated:
    """One change for data that has one or two, at a whole or a real place."""
    n, is_whole = int(rng.integers(40, 250)), rng.random() < 0.5
    t, y = np.arange(n) * 1.0, rng.normal(size=n)
    for sign in (1, -1)[: rng.integers(1, 3)]:
        y += sign * rng.uniform(0.5, 4) * (t >= rng.integers(5, n - 5))
    places = t[1:]
    mass, sigma = _over(places, lambda c: np.stack([t < c[:, None], t >= c[:, None]], axis=-1) * 1.0, y, 5)
    change = _moments(mass, places)
    reference = {"sigma": sigma} | ({"change": change} if change["sd"] > _LEAST_WHOLE_SD else {})
    if not is_whole:
        reference["change"] = change | {"mean": change["mean"] - 0.5, "sd": np.hypot(change["sd"], 12**-0.5)}
    declared = f": integer(1, {n - 1})" if is_whole else f" ~ uniform(0, {n - 1})"
    text = f"""param change{declared}; param early ~ normal(0, 5); param late ~ normal(0, 5)
        param sigma ~ half_normal(3); y ~ normal(where(t < change, early, late), sigma)"""
    return Generated(text, {"t": t, "y": y}, reference)


def indicators(rng: Generator) -> Generated:
    n, p, scale, chance = int(rng.integers(30, 150)), int(rng.integers(3, 10)), rng.choice([1, 3, 10]), 0.3
    shared = rng.uniform(0, 0.9)
    x = np.sqrt(shared) * rng.normal(size=(n, 1)) + np.sqrt(1 - shared) * rng.normal(size=(n, p))
    y = x @ (rng.normal(0, 0.7, p) * (rng.random(p) < 0.4)) + rng.normal(size=n)
    z, sigmas = (
        np.array(list(itertools.product([0.0, 1.0], repeat=p))),
        y.std() * np.geomspace(0.04, 2.5, 200),
    )
    mass = _linear(x * z[:, None], y, scale, sigmas) + z.sum(axis=1, keepdims=True) * np.log(
        chance / (1 - chance)
    )
    each = {f"z[{j}]": _moments(logsumexp(mass, axis=1), z[:, j]) for j in range(p)}
    reference = {name: found for name, found in each.items() if found["sd"] > _LEAST_WHOLE_SD}
    text = f"""param z[{p}] ~ bernoulli({chance}); param b[{p}] ~ normal(0, {scale})
        param sigma ~ half_normal(3); y ~ normal(X @ (z * b), sigma)"""
    return Generated(text, {"X": x, "y": y}, reference | {"sigma": _moments(logsumexp(mass, axis=0), sigmas)})


def few_groups(rng: Generator) -> Generated:
    """The data hardly bounds their sd from below, and often only its prior does from above."""
    count, width, wide = int(rng.integers(2, 13)), _log_uniform(rng, 0.3, 10), _log_uniform(rng, 1, 100)
    s = np.exp(rng.normal(0, rng.uniform(0, 1), count))
    y = rng.normal(rng.normal(0, rng.choice([0, 0.5, 2]), count), s)
    priors = {
        f"normal(0, {width})": stats.halfnorm(0, width),
        f"exponential({1 / width})": stats.expon(0, width),
        f"lognormal({np.log(width / 3)}, 0.7)": stats.lognorm(0.7, 0, width / 3),
        f"student_t(7, 0, {width})": stats.t(7, 0, width),
    }
    prior, taus = str(rng.choice(list(priors))), np.geomspace(1e-7, 1e4, 4000)
    precisions = 1 / (s**2 + taus[:, None] ** 2)
    total = precisions.sum(axis=1) + wide**-2
    means = precisions @ y / total
    mass = 0.5 * (np.log(precisions).sum(axis=1) - np.log(total) - precisions @ y**2 + total * means**2)
    mass += priors[prior].logpdf(taus) + np.log(taus)
    mu = _moments(np.r_[mass, mass], np.r_[means - total**-0.5, means + total**-0.5])
    text = f"""param mu ~ normal(0, {wide}); param tau: positive ~ {prior}
        param theta[{count}] ~ normal(mu, tau); y ~ normal(theta, s)"""
    stan = f"""data {{ int n; vector[n] s, y; }} parameters {{ real mu; real<lower=0> tau; vector[n] theta; }}
        model {{ mu ~ normal(0, {wide}); tau ~ {prior}; theta ~ normal(mu, tau); y ~ normal(theta, s); }}"""
    reference = {"mu": mu, "tau": _moments(mass, taus)}
    return Generated(_either(rng, text, stan), {"n": count, "s": s, "y": y}, reference)


def _either(rng: Generator, text: str, stan: str) -> Any:
    return {"stan": stan} if rng.random() < 0.25 else text


KINDS = {
    kind.__name__: kind for kind in (period, peak, far_data, mixture, change_point, indicators, few_groups)
}
