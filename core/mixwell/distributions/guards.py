"""Log densities and cdfs that are right for any input, although each definition assumes valid ones."""

import math
from collections.abc import Collection, Sequence
from functools import reduce

from mixwell.compiler import ops
from mixwell.compiler.evaluate import value_of
from mixwell.compiler.graph import Node, common_size, constant, fill
from mixwell.distributions.base import Distribution, Domain, Value
from mixwell.distributions.domains import bound_of, conditions, shape_problem
from mixwell.distributions.vectors import is_constant, nodes_of


def log_terms(
    distribution: Distribution, x: Value, args: Sequence[Value], trusted: Collection[Value] = ()
) -> Node:
    """The log density of each element or row: NaN for arguments out of domain, and -inf outside the support.

    `trusted` has those of x and the arguments that are known to be in their domains. The others get a guard,
    which is a separate addend without a gradient. Raises ValueError with the `shape_problem`, if any.
    """
    if problem := shape_problem(distribution, x, args):
        raise ValueError(problem)
    support = distribution.support
    inside = _inside(support, x, args, trusted)
    if inside is None:
        terms = distribution.log_density(x, *args)
    elif support.rank:
        terms = ops.where(inside, distribution.log_density(x, *args), 0) + ops.where(inside, 0, -math.inf)
    else:
        # The density is taken at a point of the support instead, since NaN would swallow the guard's -inf.
        (point,) = nodes_of(x)
        least = bound_of(support.lower, args) + (0.5 if support.open_lower else 0)
        stand_in = ops.where(least > -math.inf, least, ops.minimum(bound_of(support.upper, args), 0))
        terms = distribution.log_density(ops.where(inside, point, stand_in), *args)
        terms += ops.where(inside, 0, ops.where(ops.equal(point, point), -math.inf, math.nan))
    pairs = list(zip(distribution.arguments.values(), args, strict=True))
    for domain, arg in pairs:
        if (valid := _inside(domain, arg, args, trusted)) is not None:
            terms += ops.where(valid, 0, math.nan)
    by_row = [nodes_of(value) for domain, value in [(support, x), *pairs] if _runs_along_rows(domain, value)]
    return fill(terms, common_size(node for nodes in by_row for node in nodes))


def scored_by_mass(distribution: Distribution, x: Value, args: Sequence[Value]) -> Node:
    """1 where `log_terms` gives a probability, and 0 where a density. A scalar if all rows are alike.

    The two have different units, so they can be neither added nor compared.
    """
    return distribution.by_mass(x, *args) if distribution.by_mass else constant(distribution.support.discrete)


def _runs_along_rows(domain: Domain, value: Value) -> bool:
    return domain.rank == (0 if isinstance(value, Node) else 1)


def _inside(domain: Domain, value: Value, args: Sequence[Value], trusted: Collection[Value]) -> Node | None:
    """Whether each row's value is in the domain. None if all surely are."""
    required = list(conditions(domain, value, args))
    if value in trusted or all(node in trusted for node in nodes_of(value)):
        # Data cannot have been checked against a bound that depends on parameters.
        required = [condition for condition in required if is_constant(value) and not is_constant(condition)]
    required = [c for c in required if not (is_constant(c) and value_of(c).all())]
    if not required:
        return None
    inside = reduce(lambda a, b: ops.where(a, b, 0), required)
    return inside if _runs_along_rows(domain, value) else ops.equal(ops.total(inside), inside.size)


def log_tail(distribution: Distribution, x: Node, args: Sequence[Value], *, upper: bool) -> Node:
    """The log of P(X > x) if `upper`, else of P(X ≤ x), for an x that may be outside the support."""
    function, support = distribution.log_ccdf if upper else distribution.log_cdf, distribution.support
    assert function
    below, above = (0, -math.inf) if upper else (-math.inf, 0)
    least = bound_of(support.lower, args)
    is_below = x < least if support.whole or distribution.has_point_masses else x <= least
    tail = ops.where(is_below, below, function(ops.floor(x) if support.whole else x, *args))
    return ops.where(x >= bound_of(support.upper, args), above, tail)
