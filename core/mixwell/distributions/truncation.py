"""The probability that a distribution gives an interval, by which truncation divides."""

import math
from collections.abc import Sequence

import numpy as np

from mixwell.compiler import ops
from mixwell.compiler.evaluate import evaluate, value_of
from mixwell.compiler.graph import Node, as_node, constant
from mixwell.distributions.base import Distribution, Value
from mixwell.distributions.domains import bound_of, nudged
from mixwell.distributions.guards import log_tail, log_terms
from mixwell.distributions.special import LOG_2, log1m_exp, log_sum
from mixwell.distributions.vectors import is_constant, nodes_of

# Below this many scales, a difference of cdfs has fewer digits than the midpoint rule.
_NARROW = 1e-6
# How many whole numbers are summed over: as one vector, or as a graph each if the rows' arguments differ.
_MAX_SHARED_TERMS = 10_000
_MAX_TERMS_BY_ROW = 64
# Past this many, a cdf makes less code.
_MAX_TERMS_BESIDE_CDF = 12
# The difference of two logs of this size is rounded by about 1e-4, and soon after is nothing but rounding.
LEAST_LOG_MASS = -1e12


def log_mass(
    distribution: Distribution, lower: Node | float | None, upper: Node | float | None, args: Sequence[Value]
) -> Node | None:
    """log P(lower ≤ x ≤ upper), a scalar or one for each element. None if it cannot be had.

    A side without a bound is None or infinite.
    """
    support = distribution.support
    low = as_node(-math.inf if lower is None else lower)
    high = as_node(math.inf if upper is None else upper)
    cuts_low = not _surely_ordered(low, bound_of(support.lower, args))
    cuts_high = not _surely_ordered(bound_of(support.upper, args), high)
    if not cuts_low and not cuts_high:
        return constant(0)
    if support.rank:
        return None
    if distribution.location_scale and cuts_low != cuts_high:
        cut, (location,) = low if cuts_low else high, nodes_of(args[-2])
        if _surely_ordered(cut, location) and _surely_ordered(location, cut):
            return constant(-LOG_2)
    summed = _summed(distribution, low, high, args) if support.whole else None
    if summed is not None or distribution.log_cdf is None:
        return summed
    if cuts_low and cuts_high:
        return log_between(distribution, _just_below(distribution, low), high, args)
    return log_from(distribution, low, *args) if cuts_low else log_tail(distribution, high, args, upper=False)


def as_divisor(mass: Node) -> Node:
    """A `log_mass` to subtract from a log density. It leaves no density where the difference has no digits.

    Far in a tail the two round to the same number, which would make a false mode with a log density of 0.
    """
    return mass if is_constant(mass) else ops.where(mass < LEAST_LOG_MASS, math.inf, mass)


def log_from(distribution: Distribution, x: Node, *args: Value) -> Node:
    """The log of P(X ≥ x)."""
    return log_tail(distribution, _just_below(distribution, x), args, upper=True)


def _just_below(distribution: Distribution, x: Node) -> Node:
    if distribution.support.whole:
        return -ops.floor(-x) - 1
    return nudged(x, -1) if distribution.has_point_masses else x


def _surely_ordered(a: Node, b: Node) -> bool:
    """Whether a ≤ b in every element, whatever the parameters."""
    a, b = (node.args[0] if node.op == "fill" else node for node in (a, b))
    if a is b or a.number == -math.inf or b.number == math.inf:
        return True
    return is_constant((a, b)) and bool(value_of(a <= b).all())


def log_between(distribution: Distribution, low: Node, high: Node, args: Sequence[Value]) -> Node:
    """The log of P(low < X ≤ high)."""
    below_low, below_high = (log_tail(distribution, x, args, upper=False) for x in (low, high))
    above_low, above_high = (log_tail(distribution, x, args, upper=True) for x in (low, high))
    # The difference is taken between the smaller tails, which have the digits.
    left = below_low < -LOG_2
    larger, smaller = ops.where(left, below_high, above_low), ops.where(left, below_low, above_high)
    mass = larger + log1m_exp(smaller - larger)
    if not distribution.location_scale:
        return mass
    midpoint = distribution.log_density(0.5 * (low + high), *args) + ops.log(high - low)
    return ops.where(high - low < _NARROW * nodes_of(args[-1])[0], midpoint, mass)


def _summed(distribution: Distribution, low: Node, high: Node, args: Sequence[Value]) -> Node | None:
    if not is_constant((low, high)):
        return None
    least, most = evaluate([low, high])
    first, last = np.ceil(max(least.min(), 0)), np.floor(most.max())
    shared = low.size == high.size == log_terms(distribution, constant(0), args).size == 1
    by_row = _MAX_TERMS_BESIDE_CDF if distribution.log_cdf else _MAX_TERMS_BY_ROW
    if not 0 <= last - first < (_MAX_SHARED_TERMS if shared else by_row):
        return None
    values = np.arange(first, last + 1)
    if shared:
        return ops.log_sum_exp(log_terms(distribution, constant(values), args))
    terms = [(k, log_terms(distribution, k, args)) for k in map(constant, values)]
    return log_sum([ops.where((low <= k) * (k <= high), term, -math.inf) for k, term in terms])
