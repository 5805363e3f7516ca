"""How a value was recorded: censored, or with a weight. Draws and the mean are those of the value itself."""

import math
from dataclasses import replace
from typing import Any

from mixwell.compiler import ops
from mixwell.compiler.evaluate import value_of
from mixwell.compiler.graph import Node
from mixwell.distributions.base import FLAG, NON_NEGATIVE, REAL, Distribution, Domain
from mixwell.distributions.domains import among_more_arguments, bound_of, closed_bounds, nudged
from mixwell.distributions.guards import log_tail, scored_by_mass
from mixwell.distributions.truncation import log_between
from mixwell.distributions.vectors import is_constant


def _extended(distribution: Distribution, how: str, more: dict[str, Domain]) -> Distribution:
    """The same, with more arguments after its own that it takes no notice of, and with no cdf."""
    own, draw, mean = slice(len(distribution.arguments)), distribution.draw, distribution.mean
    return Distribution(
        f"{how} {distribution.name}",
        {name: among_more_arguments(domain, own) for name, domain in distribution.arguments.items()} | more,
        among_more_arguments(distribution.support, own),
        lambda x, *args: distribution.log_density(x, *args[own]),
        draw=(lambda rng, shape, *arrays: draw(rng, shape, *arrays[own])) if draw else None,
        mean=(lambda *arrays: mean(*arrays[own])) if mean else None,
        by_mass=lambda x, *args: scored_by_mass(distribution, x, args[own]),
    )


def weighted(distribution: Distribution) -> Distribution:
    """Its last argument multiplies each log density, as if the row had been seen that many times."""
    plain = _extended(distribution, "weighted", {"weight": NON_NEGATIVE})
    return replace(
        plain,
        log_density=lambda x, *args: ops.times(args[-1], plain.log_density(x, *args)),
        # A density's power is concave wherever the density's log is.
        log_concave_in=distribution.log_concave_in,
    )


def censored(distribution: Distribution, *, intervals: bool = False) -> Distribution:
    """Its last arguments flag the values known only to be at most x (left), and above x (right).

    With `intervals`, two more follow: a flag for values above x and at most an end, and that end.
    Raises ValueError if there is no cdf.
    """
    if distribution.log_cdf is None:
        raise ValueError(f"{distribution.name} cannot be censored, since it has no cdf here.")
    count = len(distribution.arguments)
    more = {
        "left": FLAG,
        "right": replace(FLAG, description="0 or 1, and 0 where left is 1", upper=lambda *a: 1 - a[count]),
    }
    if intervals:
        description = "0 or 1, and 0 where left or right is 1"
        more["interval"] = replace(
            FLAG, description=description, upper=lambda *a: 1 - a[count] - a[count + 1]
        )
        more["upper end"] = REAL
    plain = _extended(distribution, "censored", more)

    def log_density(x: Node, *args: Any) -> Node:
        terms, own = plain.log_density(x, *args), args[:count]
        for kind, flags in enumerate(args[count : count + 3]):
            if is_constant(flags) and not value_of(flags).any():
                continue
            # Other rows are given NaN, on which an iterative cdf returns at once.
            point = ops.where(flags, x, math.nan)
            if kind == 2:
                share = log_between(distribution, point, ops.where(flags, args[-1], math.nan), own)
            else:
                share = log_tail(distribution, point, own, upper=kind == 1)
            terms = ops.where(flags, share, terms)
        return terms

    def by_mass(x: Node, *args: Any) -> Node:
        return ops.where(sum(args[count : count + 3]), 1, scored_by_mass(plain, x, args))

    support = _with_intervals(plain.support) if intervals else plain.support
    return replace(plain, support=support, log_density=log_density, by_mass=by_mass)


def _with_intervals(support: Domain) -> Domain:
    """An interval must not be empty. It may start at an open end of the support, as a lifetime's may at 0."""

    def lower(*args: Any) -> Node:
        return ops.where(args[-2], bound_of(support.lower, args), closed_bounds(support, args)[0])

    def upper(*args: Any) -> Node:
        return ops.minimum(
            ops.where(args[-2], nudged(args[-1], -1), math.inf), closed_bounds(support, args)[1]
        )

    description = f"{support.description}, and below the upper end of its interval"
    return replace(
        support, description=description, lower=lower, upper=upper, open_lower=False, open_upper=False
    )
