"""The graphs of a density with whole numbers summed out, and the maps to and from its full position."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from mixwell.compiler import ops
from mixwell.compiler.evaluate import value_of
from mixwell.compiler.gradient import gradients
from mixwell.compiler.graph import Level, Node, constant, fill, placeholder
from mixwell.compiler.rewrite import substitute
from mixwell.compiler.sums import weighted_total
from mixwell.model.checked import CheckedModel
from mixwell.model.tensors.axes import TensorAxis
from mixwell.model.tensors.tensor import Tensor
from mixwell.model.transforms import Constraint
from mixwell.model.unconstrained import UnconstrainedSpace
from mixwell.model.whole.change_points import ChangePoints, change_points
from mixwell.model.whole.plan import SPLINE_VALUES, Independent, Term, independent_sum
from mixwell.model.whole.ranges import WholeSite, whole_sites
from mixwell.numerics.arrays import Floats, Ints

Settings = dict[Node, Floats]

_REACH = SPLINE_VALUES / 2
"""Of the spline, to each side."""


def summation_of(model: CheckedModel, space: UnconstrainedSpace) -> "Summation | None":
    sites = whole_sites(model, space)
    plan = (change_points(sites, space) or independent_sum(sites, space)) if sites else None
    return Summation(plan, space) if plan else None


class Summation:
    def __init__(self, plan: Independent | ChangePoints, space: UnconstrainedSpace) -> None:
        self.plan, self._space = plan, space
        self._splined = plan.splined if isinstance(plan, Independent) else ()
        gone = [site.coordinates for site in plan.sites if site not in self._splined]
        self.kept = np.setdiff1d(np.arange(space.position.size), np.concatenate([[], *gone]))
        """The coordinates of the full position that are left."""
        # Samplers need something to move, so a model with nothing left gets a standard normal.
        self.position = placeholder("the position", max(len(self.kept), 1))
        self.candidate = placeholder("the candidate", 1)
        self._least = {
            site: placeholder("the least counts", site.size, Level.SETTING) for site in self._splined
        }
        self._reals = {
            site: self._range(site).constrain(self._own(site), (TensorAxis(site.size),))
            for site in self._splined
        }
        if isinstance(plan, Independent):
            self.candidates, self.blocks = np.arange(plan.candidates.max()), len(plan.candidates)
            self.choices = plan.candidates
            """For each number that `full_positions` takes, how many values it has."""
        else:
            self.candidates, self.blocks = np.unique(plan.passed), len(plan.log_entry)
            self.choices = np.full(sum(site.size for site in plan.sites), self.blocks)
        self.shares = placeholder("the shares", self.blocks)

    def settings(self, centring: Floats, row_weights: Floats | None) -> Settings:
        least = {node: site.least_possible(row_weights) for site, node in self._least.items()}
        return least | {self._space.centring: centring}

    def fixed_terms(self, weights: Node | None) -> list[tuple[Node, Node | None]]:
        """Those that are the same for every candidate, each with its weights."""
        terms = [(t.node, weights if t.is_likelihood else None) for t in self._terms if t.blocks is None]
        terms += [(node, None) for _, log_jacobian in self._reals.values() for node in log_jacobian]
        if not len(self.kept):
            terms.append((-0.5 * (ops.square(self.position) + math.log(2 * math.pi)), None))
        return terms

    def log_weights(self, weights: Node | None) -> Node:
        """For each block, the log density of the candidate."""
        if self.blocks == 1:
            each = [
                (t.node, weights if t.is_likelihood else None) for t in self._terms if t.blocks is not None
            ]
            return sum((weighted_total(*term) for term in each), constant(0))
        sums = fill(0, self.blocks)
        for node, blocks in self._gathered(weights):
            in_order = np.array_equal(blocks, np.arange(self.blocks))
            sums += node if in_order else ops.scatter(node, blocks, self.blocks)
        return sums

    def slope(self, weights: Node | None) -> Node:
        """The gradient of the candidate's log densities, each times its share of its block."""
        if self.blocks == 1:
            return gradients(self.log_weights(weights), [self.position])[0] * self.shares
        each = (ops.times(ops.gather(self.shares, blocks), node) for node, blocks in self._gathered(weights))
        return gradients(sum(map(ops.total, each), constant(0)), [self.position])[0]

    def full_positions(self, positions: Floats, chosen: Floats, settings: Settings) -> Floats:
        """`chosen` has each block's candidate or, for change points, each one's block."""
        plan, full = self.plan, np.empty((len(positions), self._space.position.size))
        full[:, self.kept] = positions[:, : len(self.kept)]
        if isinstance(plan, ChangePoints):
            digits = chosen
        else:
            digits = chosen[:, plan.block]
            digits = digits // plan.stride % plan.radix if self.blocks < len(plan.block) else digits
        for site, own in zip(plan.sites, self._slices, strict=True):
            first = plan.least if isinstance(plan, ChangePoints) else site.lower
            if site in self._splined:
                first = (
                    np.rint(value_of(self._reals[site][0].node, settings | {self.position: positions})) - 1
                )
            full[:, site.entry.coordinates] = first + digits[:, own]
        return full

    def positions(self, full: Floats, settings: Settings) -> Floats:
        """Not finite where a count is impossible."""
        full = full.copy()
        for site, least in self._least.items():
            own = site.entry.coordinates
            full[:, own] = self._range(site).unconstrain(
                full[:, own], settings[least] - _REACH, site.upper + _REACH
            )
        return full[:, self.kept] if len(self.kept) else np.zeros((len(full), 1))

    @cached_property
    def _slices(self) -> list[slice]:
        """Of each site, among the elements of all."""
        ends = np.cumsum([site.size for site in self.plan.sites])
        return [slice(end - site.size, end) for site, end in zip(self.plan.sites, ends, strict=True)]

    def _own(self, site: WholeSite) -> Node:
        return ops.part(self.position, int(np.searchsorted(self.kept, site.coordinates[0])), site.size)

    def _range(self, site: WholeSite) -> Constraint:
        """Of the real number that stands for a count."""
        axes = (TensorAxis(site.size),)
        lower = Tensor((self._least[site] - _REACH,), axes) if np.isfinite(site.lower).all() else None
        upper = Tensor((constant(site.upper + _REACH),), axes) if np.isfinite(site.upper).all() else None
        return Constraint(None, lower, upper)

    @cached_property
    def _terms(self) -> list[Term]:
        """As functions of the position that is left, and of the candidate."""
        plan, added, replacements, values = self.plan, [], {}, []
        for site, own in zip(plan.sites, self._slices, strict=True):
            if isinstance(plan, ChangePoints):
                passed = self._digit(1 << np.arange(own.start, own.stop), np.full(site.size, 2), 0)
                value = ops.where(passed, constant(site.lower), constant(site.upper))
                # This passes by the bounds that other points set, which the states see to.
                for j, column in enumerate(site.entry.columns):
                    replacements[column] = ops.part(value, j * column.size, column.size)
            else:
                digit = self._digit(plan.stride[own], plan.radix[own], len(self.candidates))
                value = digit + _uniform(site.lower)
                if site in self._splined:
                    value, log_weight = _spline(self._reals[site][0].node, digit)
                    added.append(Term(log_weight, False, plan.block[own]))
            values.append(fill(value, site.size))
        if isinstance(plan, Independent) and np.ptp(plan.candidates):
            exists = ops.where(self.candidate < constant(plan.candidates), 0, -math.inf)
            added.append(Term(exists, False, np.arange(self.blocks)))
        replacements[self._space.position] = self._full_position(values)
        nodes = substitute([term.node for term in plan.terms], replacements)
        return [Term(n, t.is_likelihood, t.blocks) for n, t in zip(nodes, plan.terms, strict=True)] + added

    def _digit(self, stride: Ints, radix: Ints, candidates: int) -> Node:
        if (radix == candidates).all():
            return self.candidate
        # The half keeps a quotient from being rounded to just below a whole number.
        higher = ops.floor((self.candidate + 0.5) / _uniform(stride * radix))
        return ops.floor((self.candidate + 0.5) / _uniform(stride)) - _uniform(radix) * higher

    def _full_position(self, values: Sequence[Node]) -> Node:
        pieces, done = [], 0
        for site, value in [*zip(self.plan.sites, values, strict=True), (None, None)]:
            start = site.entry.coordinates.start if site else self._space.position.size
            if start > done:
                pieces.append(ops.part(self.position, int(np.searchsorted(self.kept, done)), start - done))
            if site and value is not None:
                pieces.append(value)
                done = site.entry.coordinates.stop
        return ops.concat(pieces)

    def _gathered(self, weights: Node | None) -> list[tuple[Node, Ints]]:
        """The terms that depend on the candidate, weighted, and added up where their blocks are the same."""
        found: dict[bytes, tuple[Node, Ints]] = {}
        for term in self._terms:
            if term.blocks is not None:
                node, key = term.node, term.blocks.tobytes()
                node = ops.times(weights, node) if weights is not None and term.is_likelihood else node
                found[key] = found[key][0] + node if key in found else node, term.blocks
        return list(found.values())


def _uniform(values: Floats | Ints) -> Node:
    """A scalar if all are equal, so that work on it is done once for all rows."""
    return constant(values[0] if (values == values[0]).all() else values)


def _spline(u: Node, digit: Node) -> tuple[Node, Node]:
    """One of the three whole numbers nearest to u, and the log of its weight."""
    nearest, side = ops.round_to_even(u), digit - 1
    offset = u - nearest
    weight = ops.where(side, 0.5 * ops.square(0.5 + side * offset), 0.75 - ops.square(offset))
    return nearest + side, ops.log(weight)
