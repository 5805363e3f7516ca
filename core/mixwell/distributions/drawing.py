"""Random draws: what several distributions share, and what is done around each one's own."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mixwell.distributions.base import Distribution, Domain
from mixwell.numerics.arrays import Flags, Floats

_REJECTION_ROUNDS = 20
# NumPy refuses far larger rates, and this far out a normal is as good.
_LARGEST_POISSON_RATE = 1e15
# Below this probability, a binomial of so many trials is drawn as a Poisson.
_RARE = 1e-6


def draw_poisson(rng: np.random.Generator, shape: tuple[int, ...], rate: Floats) -> Any:
    moderate = rate <= _LARGEST_POISSON_RATE
    counts = rng.poisson(np.where(moderate, rate, 0), shape)
    if np.all(moderate):
        return counts
    return np.where(moderate, counts, np.rint(rate + np.sqrt(rate) * rng.standard_normal(shape)))


def draw_binomial(rng: np.random.Generator, shape: tuple[int, ...], trials: Floats, p: Floats) -> Any:
    moderate = trials <= _LARGEST_POISSON_RATE
    counts = rng.binomial(np.where(moderate, trials, 0).astype(np.int64), p, shape)
    if np.all(moderate):
        return counts
    # Past NumPy's integers: the rarer side is counted, by a normal or, if it is rare enough, a Poisson.
    rare = np.minimum(p, 1 - p)
    normal = np.rint(trials * rare + np.sqrt(trials * rare * (1 - rare)) * rng.standard_normal(shape))
    few = np.where(rare < _RARE, draw_poisson(rng, shape, trials * rare), normal)
    return np.where(moderate, counts, np.where(p <= 0.5, few, trials - few))


def draw_category(rng: np.random.Generator, shape: tuple[int, ...], p: Floats) -> Any:
    return np.sum(rng.random((*shape, 1)) >= np.cumsum(p, axis=-1)[..., :-1], axis=-1)


def with_checked_draws(distribution: Distribution) -> Distribution:
    """Draws become floats, and NaN where an argument is out of bounds, as new data can make it."""
    unchecked = distribution.draw
    if unchecked is None:
        return distribution

    def draw(rng: np.random.Generator, shape: tuple[int, ...], *arrays: ArrayLike) -> Floats:
        valid: Any = np.True_
        usable = []
        with np.errstate(all="ignore"):
            for domain, array in zip(distribution.arguments.values(), arrays, strict=True):
                values = np.asarray(array, dtype=float)
                inside = _within_fixed_bounds(domain, values)
                valid = valid & inside.all(axis=tuple(range(-domain.rank, 0)))
                usable.append(values if inside.all() else np.where(inside, values, 1.0))
            drawn = unchecked(rng, shape, *usable)
        return np.where(valid[(..., *[None] * distribution.support.rank)], drawn, np.nan)

    return replace(distribution, draw=draw)


def _within_fixed_bounds(domain: Domain, values: Floats) -> Flags:
    inside: Flags = ~np.isnan(values)
    if not callable(domain.lower):
        inside &= values > domain.lower if domain.open_lower else values >= domain.lower
    if not callable(domain.upper):
        inside &= values < domain.upper if domain.open_upper else values <= domain.upper
    if domain.whole:
        inside &= values % 1 == 0
    return inside


def draw_truncated(
    distribution: Distribution,
    rng: np.random.Generator,
    shape: tuple[int, ...],
    lower: ArrayLike,
    upper: ArrayLike,
    *arrays: Floats,
) -> Floats:
    """Draws of single numbers from lower to upper. NaN where a few rounds of rejection find none."""
    result = np.full(shape, np.nan)
    for _ in range(_REJECTION_ROUNDS):
        if distribution.draw is None or not np.isnan(result).any():
            break
        drawn = distribution.draw(rng, shape, *arrays)
        result = np.where(np.isnan(result) & (drawn >= lower) & (drawn <= upper), drawn, result)
    return result
