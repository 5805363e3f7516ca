"""Recognises change points: whole numbers that the rows see only through comparisons such as `day < k`.

As v runs through their range, a *state* says which of them are at most v, and in what order they came. A
row's term depends only on the state at one v. So the sum over all their values is a forward pass over v, as
in a hidden Markov model (Chib 1998, J. Econometrics 86), and its cost grows only in proportion to the length
of the series.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from mixwell.compiler import ops
from mixwell.compiler.evaluate import evaluate, value_of
from mixwell.compiler.graph import Node, walk
from mixwell.model.checked import Factor, Role
from mixwell.model.sites import Site
from mixwell.model.tensors.tensor import Tensor, elementwise
from mixwell.model.unconstrained import DensityTerm, UnconstrainedSpace
from mixwell.model.whole.blocks import NONE, addends, numbered, trace
from mixwell.model.whole.plan import Term, in_blocks, split
from mixwell.model.whole.ranges import WholeSite
from mixwell.numerics.arrays import Floats, Ints

_MOST_POINTS, _MOST_STATES, _MOST_VALUES = 5, 32, 2**17
_INEQUALITIES = ("less", "at_most")

State = tuple[int, ...]
"""The groups of points that have been passed, in order. A group is a set of bits."""


@dataclass(frozen=True)
class ChangePoints:
    """A candidate has a bit set for each point that has been passed. There is a block for each value."""

    sites: Sequence[WholeSite]
    terms: Sequence[Term]
    least: float
    """The value of the first block."""
    passed: Ints
    parent: Ints
    """For each state, its candidate and the state before it. State 0 has passed nothing."""
    log_entry: Floats
    """Values × states: the log prior of the state's last group lying there, and at last of the order."""


def change_points(sites: Sequence[WholeSite], space: UnconstrainedSpace) -> ChangePoints | None:
    """None unless all these sites are change points, with priors that tie them by their order at most."""
    lower, upper = np.concatenate([s.lower for s in sites]), np.concatenate([s.upper for s in sites])
    if len(lower) > _MOST_POINTS or not upper.max() - lower.min() < _MOST_VALUES:
        return None
    values = np.arange(lower.min(), upper.max() + 1)
    names = {site.site.name for site in sites}
    priors = [term for term in space.terms if _is_prior(term, sites, names)]
    terms = _rows([term for term in space.terms if term not in priors], sites, space, lower, upper)
    prior = _log_prior([term.origin for term in priors], sites, values) if terms else None
    if terms is None or prior is None:
        return None
    alone, orders = prior
    states = sorted({order[:n] for order in orders for n in range(len(order) + 1)}, key=lambda s: (len(s), s))
    if not 1 < len(states) <= _MOST_STATES:
        return None
    log_entry = np.zeros((len(values), len(states)))
    for number, state in enumerate(states[1:], 1):
        group = [point for point in range(len(lower)) if state[-1] >> point & 1]
        log_entry[:, number] = alone[:, group].sum(axis=1) + orders.get(state, 0)
    parent = np.array([states.index(state[:-1]) for state in states])
    return ChangePoints(sites, terms, values[0], np.array(list(map(sum, states))), parent, log_entry)


def _is_prior(term: DensityTerm, sites: Sequence[WholeSite], names: set[str]) -> bool:
    origin, model = term.origin, sites[0].model
    if isinstance(origin, Site):
        return origin.name in names
    others = {site.name for site in model.sites} - names
    has_rows = any(node.varies and node.size > _MOST_POINTS for node in walk(origin.log_density.lines))
    return term.role is Role.POTENTIAL and not has_rows and not model.uses(origin.sources, others)


def _sources(columns: Sequence[Node]) -> dict[Node, Ints]:
    ends = np.cumsum([column.size for column in columns])
    return dict(zip(columns, np.split(np.arange(ends[-1]), ends[:-1]), strict=True))


def _follows(node: Node, sources: dict[Node, Ints], allowed: Sequence[str]) -> bool:
    """Whether it comes from one source by rearranging, and by these operations with constants."""
    while node not in sources:
        varying = [arg for arg in node.args if arg.varies]
        if len(varying) != 1 or not (node.operation.rearranges or node.op in allowed):
            return False
        node = varying[0]
    return True


def _rows(
    density: Sequence[DensityTerm],
    sites: Sequence[WholeSite],
    space: UnconstrainedSpace,
    lower: Floats,
    upper: Floats,
) -> list[Term] | None:
    """The terms, each element in the block of the value at which it switches."""
    sources = _sources([column for site in sites for column in site.entry.columns])
    roots = [node for term in density for node in term.nodes]
    points = trace(roots, sources)[0]
    switches: dict[Node, Ints] = {}
    for node in points:
        varying = [arg for arg in node.args if arg.varies]
        if node.op in _INEQUALITIES and len(varying) == 1 and np.ptp(points[node]) == 0:
            point = int(points[node][0])
            if _follows(varying[0], sources, ("add", "neg", "mul")):
                last = _last_unswitched(node, lower[point], upper[point], sources)
                switches[node] = np.where(last < upper[point], last - lower.min(), NONE).astype(np.int64)
    coordinates = np.concatenate([site.coordinates for site in sites])
    hidden = {node: np.full(node.size, NONE) for node in switches}
    beside = trace(roots, hidden | numbered(space.position, coordinates))[0]
    if not switches or any(beside[root].max() != NONE for root in roots if root in beside):
        return None
    terms = split(density, points)
    owners, links = trace([term.node for term in terms], switches)
    # A term whose comparisons never switch in the range still needs the points to have some value.
    unswitched = {node: np.full(node.size, NONE) for node in trace([term.node for term in terms], sources)[0]}
    return None if links else in_blocks(terms, unswitched | owners)


def _last_unswitched(comparison: Node, lower: float, upper: float, sources: dict[Node, Ints]) -> Floats:
    """For each row, by bisection, the last value of the point that compares as its least value does."""
    path = walk([comparison], lambda node: [] if node in sources else [a for a in node.args if a.varies])
    # Up to this node the point is only picked out and copied. Above it, each row may try a value of its own.
    point = list(itertools.takewhile(lambda node: node in sources or node.operation.rearranges, path))[-1]
    rearranged = any(node.op in ("gather", "part") for node in path[path.index(point) + 1 :])
    low, high = np.full(comparison.size, lower), np.full(comparison.size, upper + 1)

    def at(values: Floats) -> Floats:
        if not rearranged:
            return value_of(comparison, {point: values})
        distinct, rows = np.unique(values, return_inverse=True)
        each = value_of(comparison, {point: np.repeat(distinct[:, None], point.size, axis=1)})
        return each[rows, np.arange(comparison.size)]

    first = at(low)
    while (high - low > 1).any():
        middle = np.floor((low + high) / 2)
        same = at(middle) == first
        low, high = np.where(same, middle, low), np.where(same, high, middle)
    return low


def _log_prior(
    origins: Sequence[Site | Factor], sites: Sequence[WholeSite], values: Floats
) -> tuple[Floats, dict[State, float]] | None:
    """The part that is each point's own, as values × points, and the part of each order that is possible."""
    sources = _sources([node for site in sites for node in site.site.inputs])
    count = sum(site.size for site in sites)
    roots = [line for origin in origins for line in _lines(origin)]
    if any(node.op == "input" and node not in sources for node in walk(roots)):
        return None
    dependent = trace(roots, sources)[0]
    hidden = {node: np.full(node.size, NONE) for node in dependent if _tells_order(node, sources)}
    ranks = np.array([r for r in itertools.product(range(count), repeat=count) if len(set(r)) == max(r) + 1])
    alone, of_orders = np.zeros((len(values), count)), np.zeros(len(ranks))
    for node in (addend for root in roots for addend in addends(root, dependent)):
        owners, links = trace([node], sources | hidden)
        if node not in owners:
            given = {source: ranks[:, points].astype(float) for source, points in sources.items()}
            of_orders += value_of(node, given).sum(axis=-1)
        elif links or not hidden.keys().isdisjoint(walk([node])):
            return None
        else:
            each = value_of(node, {source: np.repeat(values[:, None], source.size, 1) for source in sources})
            np.add.at(alone.T, np.maximum(owners[node], 0), each.T)
    if (alone == math.inf).any() or (of_orders == math.inf).any():
        return None
    bits = 1 << np.arange(count)
    orders = {
        tuple(int(bits[rank == place].sum()) for place in range(rank.max() + 1)): float(weight)
        for rank, weight in zip(ranks, of_orders, strict=True)
        if weight > -math.inf
    }
    return np.fmax(alone, -math.inf), orders


def _lines(origin: Site | Factor) -> Iterator[Node]:
    """Its share of the log density, as a function of the sites' values."""
    if isinstance(origin, Factor):
        yield from origin.log_density.lines
        return
    yield from origin.log_prior()
    x, constraint = origin.tensor, origin.constraint
    for low, high in ((constraint.lower, x), (x, constraint.upper)):
        assert low is not None and high is not None
        for a, b in itertools.product(
            _alternatives(low.lines, "maximum"), _alternatives(high.lines, "minimum")
        ):
            pair = (Tensor(a, low.axes, low.by_rows), Tensor(b, high.axes, high.by_rows))
            yield from elementwise(lambda a, b: ops.where(a <= b, 0, -math.inf), *pair).lines


def _alternatives(lines: tuple[Node, ...], op: str) -> list[tuple[Node, ...]]:
    """A bound that is the tighter of two, as when a prior has its own, is both of them."""
    if len(lines) == 1 and lines[0].op == op and lines[0].size == 1:
        return [(arg,) for arg in lines[0].args]
    return [lines]


def _tells_order(node: Node, sources: dict[Node, Ints]) -> bool:
    """Whether it compares two points, and asks only which comes first."""
    if node.op not in (*_INEQUALITIES, "equal") or not all(_follows(a, sources, ("add",)) for a in node.args):
        return False
    a, b = evaluate(node.args, {source: np.zeros(source.size) for source in sources})
    near, far = (node.operation.value(node, a + np.array([[-gap], [gap]]), b) for gap in (1.0, math.inf))
    return bool((near == far).all() and (np.abs(a - b) <= 1).all())
