"""Whether values lie in their domains. One set of conditions serves to check data and to guard parameters."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from mixwell.compiler import ops
from mixwell.compiler.evaluate import evaluate
from mixwell.compiler.graph import Node, constant
from mixwell.compiler.ranges import evident_range, is_evidently_whole
from mixwell.distributions.base import Bound, Columns, Distribution, Domain, Value
from mixwell.distributions.vectors import is_constant, length, nodes_of, sum_over

_SUM_TOLERANCE = 1e-8
_EPSILON, _TINY = 2.0**-52, 1e-300


def bound_of(bound: Bound, args: Sequence[Value]) -> Node:
    return bound(*args) if callable(bound) else constant(bound)


def nudged(x: Node, direction: int) -> Node:
    """Moved up or down by a rounding error."""
    return x + direction * (abs(x) * _EPSILON + _TINY)


def closed_bounds(domain: Domain, args: Sequence[Value]) -> tuple[Node, Node]:
    """The least and the greatest value inside it."""
    lower, upper = bound_of(domain.lower, args), bound_of(domain.upper, args)
    return nudged(lower, 1) if domain.open_lower else lower, nudged(upper, -1) if domain.open_upper else upper


def among_more_arguments(domain: Domain, own: slice) -> Domain:
    """The domain, with functions that pick their distribution's arguments out of a longer list."""

    def moved(function: Any) -> Any:
        return (lambda *args: function(*args[own])) if callable(function) else function

    fields = ("lower", "upper", "length", "among")
    return replace(domain, **{field: moved(getattr(domain, field)) for field in fields})


def conditions(domain: Domain, value: Value, args: Sequence[Value]) -> Iterator[Node]:
    """What must be true, by element or by row, leaving out what evidently is."""
    lower, upper = bound_of(domain.lower, args), bound_of(domain.upper, args)
    for node in nodes_of(value):
        # An expression reaches the ends of its range only by rounding. A constant may lie on them.
        least, most = evident_range(node) if node.varies else (-math.inf, math.inf)
        if lower.number is None or least < lower.number:
            yield node > lower if domain.open_lower else node >= lower
        if upper.number is None or most > upper.number:
            yield node < upper if domain.open_upper else node <= upper
        if domain.whole and not is_evidently_whole(node):
            yield ops.equal(ops.floor(node), node)
        if domain.among:
            yield sum((ops.equal(node, allowed) for allowed in domain.among(*args)), constant(0)) > 0
    match domain.structure:
        case "simplex":
            yield _is_one(sum_over(lambda share: share, value))
        case "ordered" if not isinstance(value, Node):
            yield from (a < b for a, b in pairwise(value))
        case "ordered" if isinstance(value, Node) and value.size > 1:
            yield ops.concat([-math.inf, ops.part(value, 0, value.size - 1)]) < value
        case "cholesky" | "cholesky_corr":
            yield from _cholesky_conditions(nodes_of(value), domain.structure == "cholesky_corr")


def _is_one(total: Node) -> Node:
    return abs(total - 1) <= _SUM_TOLERANCE


def _cholesky_conditions(columns: Columns, unit_rows: bool) -> Iterator[Node]:
    row = constant(np.arange(len(columns)))
    for k, column in enumerate(columns):
        yield ops.where(row < k, ops.equal(column, 0), ops.where(row > k, 1, column > 0))
    if unit_rows:
        yield _is_one(sum_over(ops.square, columns))


def violation(domain: Domain, value: Value, args: Sequence[Value]) -> int | None:
    """The first element of a `Node`, or row of `Columns`, that is outside the domain or is not finite.

    `args` are the distribution's. Whatever depends on parameters is passed over: `log_terms` guards it.
    """
    required = [*conditions(domain, value, args), *(abs(node) < math.inf for node in nodes_of(value))]
    results = evaluate([condition for condition in required if is_constant(condition)])
    return min((int(np.argmin(result)) for result in results if not result.all()), default=None)


def shape_problem(distribution: Distribution, x: Value, args: Sequence[Value]) -> str | None:
    """Why the value and the arguments do not fit the distribution, whatever their numbers, if they do not."""
    if distribution.has_point_masses and any(node.varies for node in nodes_of(x)):
        return (
            "A mixture of discrete and continuous components can describe only data, since no sampler lands "
            "on a single value. For a parameter that may be exactly 0, multiply a continuous parameter by "
            "one with a `bernoulli` prior."
        )
    named = {"the value": (distribution.support, x)}
    named |= {
        name: (domain, arg) for (name, domain), arg in zip(distribution.arguments.items(), args, strict=True)
    }
    for name, (domain, value) in named.items():
        size, rows = length(value), max(node.size for node in nodes_of(value))
        if domain.rank == 2 and rows != size:
            return f"{distribution.name} needs {name} to be square, but it is {rows} × {size}."
        if domain.rank == 0 and distribution.support.rank == 2 and size != 1:
            return f"{distribution.name} needs {name} to be a single number, but it has {size} elements."
        fixed = domain.length(*args) if callable(domain.length) else domain.length
        expected = fixed or (length(x) if distribution.support.rank else size)
        if domain.rank and size != expected:
            return f"{distribution.name} needs {name} to have size {expected}, but it has size {size}."
    return None
