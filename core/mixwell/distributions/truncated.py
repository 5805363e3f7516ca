"""A distribution that is cut to a range, and divided by the probability that remains."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mixwell.compiler import ops
from mixwell.compiler.graph import Node
from mixwell.distributions.base import REAL, Distribution
from mixwell.distributions.domains import among_more_arguments, closed_bounds
from mixwell.distributions.guards import log_tail, log_terms
from mixwell.distributions.on_arrays import on_arrays
from mixwell.distributions.special import LOG_2
from mixwell.distributions.truncation import LEAST_LOG_MASS, as_divisor, log_between, log_from, log_mass
from mixwell.numerics.arrays import Floats, Ints

# Draws are rejected until a round keeps less than this share. The cdf is then inverted for the rest.
_LEAST_ACCEPTANCE = 0.01
_LARGEST = 1e300


def truncated(distribution: Distribution, sides: Sequence[str]) -> Distribution:
    """Its arguments are the distribution's, then the bounds that `sides` names: lower, upper or both.

    The bounds are included. Raises ValueError if there is no cdf.
    """
    if distribution.log_cdf is None:
        raise ValueError(f"{distribution.name} cannot be truncated, since it has no cdf here.")
    own = slice(len(distribution.arguments))
    inner = among_more_arguments(distribution.support, own)

    def bounds(args: Sequence[Any]) -> tuple[Any, Any]:
        given = dict(zip(sides, args[own.stop :], strict=True))
        return given.get("lower", -math.inf), given.get("upper", math.inf)

    def log_share(lower: Node | float, upper: Node | float, args: Sequence[Any]) -> Node:
        mass = log_mass(distribution, lower, upper, args[own])
        assert mass is not None
        return mass

    def log_kept(*args: Any) -> Node:
        return log_share(*bounds(args), args)

    def log_cdf(x: Node, *args: Any) -> Node:
        return log_share(bounds(args)[0], x, args) - as_divisor(log_kept(*args))

    def log_ccdf(x: Node, *args: Any) -> Node:
        if "upper" in sides:
            above = log_between(distribution, x, bounds(args)[1], args[own])
        else:
            above = log_tail(distribution, x, args[own], upper=True)
        return above - as_divisor(log_kept(*args))

    def lower(*args: Any) -> Node:
        least = ops.maximum(closed_bounds(inner, args)[0], bounds(args)[0])
        return -ops.floor(-least) if inner.whole else least

    def mean_excess(x: Any, arrays: Sequence[Floats]) -> Any:
        """E[X - the mean before truncation; X ≥ x]."""
        least, most = bounds(arrays)
        start = np.maximum(x, least)
        if inner.whole:
            start, most = np.ceil(start), np.floor(most) + 1
        first, last = (excess_from(distribution, end, arrays[own]) for end in (np.minimum(start, most), most))
        return (first - last) / np.exp(on_arrays(log_kept, result, *arrays))

    def mean(*arrays: Floats) -> Any:
        assert distribution.mean
        return np.clip(distribution.mean(*arrays[own]) + mean_excess(-math.inf, arrays), *bounds(arrays))

    def excess(x: Floats, _: Floats, above: Floats, *arrays: Floats) -> Any:
        return mean_excess(x, arrays) - above * mean_excess(-math.inf, arrays)

    def inverted(shares: Floats, arrays: Sequence[Floats]) -> Floats:
        """Where the cdf has no digits, all of the probability is at the bound that is nearer to the bulk."""
        least, most = bounds(arrays)
        cuts_bulk = (
            on_arrays(lambda *args: log_share(bounds(args)[0], math.inf, args), result, *arrays) < -LOG_2
        )
        nearer = np.where(cuts_bulk, *((np.ceil(least), np.floor(most)) if inner.whole else (least, most)))
        kept = on_arrays(log_kept, result, *arrays)
        return np.where(
            np.isfinite(kept) & (kept < LEAST_LOG_MASS), nearer, _inverted(result, shares, arrays)
        )

    def draw(rng: np.random.Generator, shape: tuple[int, ...], *arrays: Floats) -> Floats:
        assert distribution.draw
        ranks, drawn = (
            [domain.rank for domain in result.arguments.values()],
            np.full(math.prod(shape), np.nan),
        )
        left, rest = (
            np.arange(drawn.size),
            [_by_element(*pair, shape) for pair in zip(arrays, ranks, strict=True)],
        )
        acceptance = 1.0
        while left.size and acceptance >= _LEAST_ACCEPTANCE:
            values, (least, most) = distribution.draw(rng, left.shape, *rest[own]), bounds(rest)
            rejected = (values < least) | (values > most)
            drawn[left], acceptance = values, 1 - rejected.mean()
            left, rest = left[rejected], [array[rejected] for array in rest]
        if left.size:
            drawn[left] = inverted(rng.random(left.size), rest)
        return drawn.reshape(shape)

    by_mass = distribution.by_mass
    arguments = {name: among_more_arguments(domain, own) for name, domain in distribution.arguments.items()}
    result = Distribution(
        f"truncated {distribution.name}",
        arguments | {f"{side} bound" + "'" * (f"{side} bound" in arguments): REAL for side in sides},
        replace(
            inner,
            description=f"{inner.description}, within its bounds",
            lower=lower,
            upper=lambda *args: ops.minimum(closed_bounds(inner, args)[1], bounds(args)[1]),
            open_lower=False,
            open_upper=False,
        ),
        lambda x, *args: distribution.log_density(x, *args[own]) - as_divisor(log_kept(*args)),
        draw=draw if distribution.draw else None,
        mean=mean if distribution.mean and distribution.excess else None,
        log_cdf=log_cdf,
        log_ccdf=log_ccdf,
        excess=excess if distribution.mean and distribution.excess else None,
        by_mass=(lambda x, *args: by_mass(x, *args[own])) if by_mass else None,
        has_point_masses=distribution.has_point_masses,
    )
    return result


def excess_from(distribution: Distribution, x: Any, arrays: Sequence[Floats]) -> Any:
    """E[X - mean; X ≥ x], for an x that may be outside the support."""
    assert distribution.excess
    if np.isinf(x).all():
        return 0.0
    at_any_point = replace(distribution, has_point_masses=False)
    density = np.exp(on_arrays(lambda x, *args: log_terms(at_any_point, x, args), distribution, x, *arrays))
    above = np.exp(on_arrays(partial(log_from, distribution), distribution, x, *arrays))
    is_outside = (density == 0) & ((above == 0) | (above == 1)) | np.isinf(density)
    return np.where(is_outside, 0, distribution.excess(x, density, above, *arrays))


def _by_element(array: Floats, rank: int, shape: tuple[int, ...]) -> Floats:
    own = np.shape(array)[np.ndim(array) - rank :]
    return np.broadcast_to(array, shape + own).reshape(-1, *own)


def _inverted(distribution: Distribution, shares: Floats, arrays: Sequence[Floats]) -> Floats:
    """The least values at which the cdf reaches these shares, by bisection."""
    assert distribution.log_cdf
    support, zeros = distribution.support, np.zeros(len(shares))

    def end(side: int) -> Floats:
        bound = on_arrays(lambda *args: closed_bounds(support, args)[side], distribution, *arrays)
        return np.clip(bound + zeros, -_LARGEST, _LARGEST)

    low, high = (end(0) - 1, np.floor(end(1))) if support.whole else (end(0), end(1))
    high = np.where(low < high, high, np.nan)
    while True:
        # Counts are searched upwards in doubling steps, and reals through their 2^64 values.
        if support.whole:
            middle = np.floor(np.minimum(2 * low + 2, (low + high) / 2))
        else:
            middle = _in_order(_in_order(low.view(np.int64)) // 2 + _in_order(high.view(np.int64)) // 2).view(
                float
            )
        left = np.flatnonzero((low < middle) & (middle < high))
        if not left.size:
            return high
        reached = on_arrays(
            distribution.log_cdf, distribution, middle[left], *(each[left] for each in arrays)
        )
        enough = reached >= np.log(shares[left])
        high[left[enough]], low[left[~enough]] = middle[left[enough]], middle[left[~enough]]


def _in_order(bits: Ints) -> Ints:
    """Turns the bits of doubles into integers that rise with them, and back."""
    return np.where(bits < 0, bits ^ np.iinfo(np.int64).max, bits)
