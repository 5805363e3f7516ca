"""The values that each whole-number site may take, and how the model uses it."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mixwell.compiler.evaluate import value_of
from mixwell.compiler.graph import Level, Node, walk
from mixwell.compiler.operation import UNBOUNDED, Interval
from mixwell.distributions.domains import bound_of
from mixwell.model.checked import CheckedModel
from mixwell.model.sites import Site
from mixwell.model.tensors.tensor import Tensor
from mixwell.model.unconstrained import SiteCoordinates, UnconstrainedSpace
from mixwell.numerics.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class WholeSite:
    model: CheckedModel
    entry: SiteCoordinates
    lower: Floats
    upper: Floats
    """For each coordinate, both included. They hold whatever the other sites are, and may be infinite."""

    @property
    def site(self) -> Site:
        return self.entry.site

    @property
    def size(self) -> int:
        return len(self.lower)

    @property
    def coordinates(self) -> Ints:
        return np.arange(self.entry.coordinates.start, self.entry.coordinates.stop)

    @property
    def widest(self) -> float:
        """The most values that an element has."""
        return float((self.upper - self.lower).max()) + 1

    @cached_property
    def successes(self) -> list[tuple[Ints, Floats]]:
        """Where the site is a number of trials: for each row of an outcome, the element and the count."""
        inputs = self.site.inputs
        numbers = dict(zip(inputs, np.split(np.arange(float(self.size)), len(inputs)), strict=True))
        found = []
        for factor in self.model.observations:
            bound = factor.distribution
            if bound is None or bound.is_mixture or bound.underlying or not bound.edges:
                continue
            for outcome, args in bound.pieces(factor.value.tensor):
                source = trials = bound_of(bound.distribution.support.upper, args)
                while source.operation.rearranges:
                    source = source.args[0]
                if source in numbers and isinstance(outcome, Node):
                    elements, counts = np.broadcast_arrays(value_of(trials, numbers), value_of(outcome))
                    found.append((elements.astype(np.int64), counts))
        return found

    def least_possible(self, row_weights: Floats | None) -> Floats:
        """`lower`, raised to the most successes that were seen. A row without weight was not seen."""
        least = self.lower.copy()
        for elements, counts in self.successes:
            seen = slice(None) if row_weights is None else row_weights > 0
            np.maximum.at(least, elements[seen], np.ceil(counts[seen]))
        return np.minimum(least, self.upper)

    @cached_property
    def makes_steps(self) -> bool:
        """Whether it is compared or used as an index, so that neighbouring values may be unalike."""
        return self.model.steps_with({self.site.name})

    @cached_property
    def switches_coefficients(self) -> bool:
        """Whether each element turns a real number of its own on or off, or sets its prior's width alone."""
        name, reals = self.site.name, [site for site in self.model.sites if not site.is_whole]
        alike = {site.name for site in reals if site.tensor.shape == self.site.tensor.shape}
        for quantity in self.model.quantities:
            sites = {operand.site for operand in quantity.inputs}
            if name in sites and sites & alike:
                return True
        priors = [site.prior for site in reals if site.name in alike and site.prior and site.prior.sources]
        return any(
            self.model.uses(prior.sources[-1:], {name}) and not self.model.uses(prior.sources[:-1], {name})
            for prior in priors
        )


def whole_sites(model: CheckedModel, space: UnconstrainedSpace) -> list[WholeSite]:
    """In the order of their coordinates."""
    entries = {entry.site: entry for entry in space.layout}
    known: dict[Node, Interval] = {}
    found = []
    for site in model.sites:
        lower = _ends(site, site.constraint.lower, known, 0)
        upper = _ends(site, site.constraint.upper, known, 1)
        if site.is_whole:
            lower, upper = np.ceil(lower), np.floor(upper)
            found.append(WholeSite(model, entries[site], lower, np.maximum(upper, lower)))
        known |= dict.fromkeys(site.inputs, (lower.min(), upper.max()))
    return found


def _ends(site: Site, bound: Tensor | None, known: dict[Node, Interval], side: int) -> Floats:
    """The furthest that a lower bound (side 0) or an upper one (side 1) reaches, for each element."""
    if bound is None:
        ends = np.array(UNBOUNDED[side])
    elif bound.varies:
        ends = np.array((min, max)[side](_interval(line, known)[side] for line in bound.lines))
    else:
        ends = bound.array()
    return np.broadcast_to(ends, site.tensor.shape).flatten("F").astype(float)


def _interval(root: Node, known: dict[Node, Interval]) -> Interval:
    found = dict(known)
    for node in walk([root], lambda node: node.args if node.varies else ()):
        if node.level == Level.CONSTANT:
            value = value_of(node)
            found[node] = value.min(), value.max()
        elif node.op in ("minimum", "maximum"):
            choose, (a, b) = min if node.op == "minimum" else max, (found[arg] for arg in node.args)
            found[node] = choose(a[0], b[0]), choose(a[1], b[1])
        elif node not in known:
            found[node] = node.operation.bounds(node, found.__getitem__)
    return UNBOUNDED if any(map(math.isnan, found[root])) else found[root]
