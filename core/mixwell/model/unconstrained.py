"""The unconstrained space in which samplers move, and its maps to and from a model's sites."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from statistics import fmean

import numpy as np

from mixwell.compiler.evaluate import evaluate
from mixwell.compiler.graph import Level, Node, placeholder, walk
from mixwell.compiler.ops import concat, part, round_to_even
from mixwell.compiler.rewrite import substitute
from mixwell.model.centring.estimation import Gradient, estimate
from mixwell.model.centring.hierarchies import hierarchies, scale_guards
from mixwell.model.centring.partial import Hierarchy, PartialCentring
from mixwell.model.checked import CheckedModel, Factor, Role
from mixwell.model.sites import Site
from mixwell.model.transforms import shaped
from mixwell.numerics.arrays import Floats
from mixwell.schema.variables import spans

# Values are computed for as many draws at a time as keep the intermediate arrays in the processor's cache.
_CACHED_ELEMENTS = 2**15
_FEWEST_DRAWS = 32


@dataclass(frozen=True, eq=False)
class SiteCoordinates:
    """A site's part of the position. Its nodes are functions of the position and the centring."""

    site: Site
    coordinates: slice
    columns: list[Node]
    partials: list[PartialCentring]
    """Empty unless the site is hierarchical."""
    log_jacobian: list[Node]
    """With the log prior, if the site is hierarchical."""


@dataclass(frozen=True, eq=False)
class DensityTerm:
    """A site's or a factor's share of the log density: the sum of all the elements of its nodes."""

    origin: Site | Factor
    role: Role
    nodes: list[Node]


class UnconstrainedSpace:
    def __init__(self, model: CheckedModel) -> None:
        self._model = model
        found = hierarchies(model)
        self.settings = sum(hierarchy.settings for each in found.values() for hierarchy in each)
        self.position = placeholder("the position", model.dimension)
        self.centring = placeholder("the centring", self.settings, Level.SETTING)
        self.layout: list[SiteCoordinates] = []
        """Each after those that it depends on."""
        self._partials: list[PartialCentring] = []
        self._replacements: dict[Node, Node] = {}
        starts = accumulate((site.coordinates for site in model.sites), initial=0)
        start_of = dict(zip(model.sites, starts, strict=False))
        for site, each in found.items():
            entry = self._lay_out(site, start_of[site], each)
            self.layout.append(entry)
            self._replacements.update(zip(site.tensor.lines, entry.columns, strict=True))

    def _lay_out(self, site: Site, start: int, each: list[Hierarchy]) -> SiteCoordinates:
        coordinates = slice(start, start + site.coordinates)
        if not each:
            free = part(self.position, start, site.coordinates)
            value, terms = site.constraint.constrain(free, site.tensor.axes)
            columns = list(value.columns)
            if any(bound.varies for bound in site.constraint.bounds):
                columns, terms = self.from_position([columns, terms])
            return SiteCoordinates(site, coordinates, columns, [], terms)
        terms, *nodes = self.from_position([scale_guards(site), *(hierarchy.nodes for hierarchy in each)])
        for hierarchy, own in zip(each, nodes, strict=True):
            setting = self._partials[-1].settings.stop if self._partials else 0
            self._partials.append(
                PartialCentring(hierarchy.with_nodes(own), self.position, start, self.centring, setting)
            )
            start = self._partials[-1].coordinates.stop
        partials = self._partials[-len(each) :]
        columns = [column for partial in partials for column in partial.columns]
        terms += [term for partial in partials for term in partial.terms]
        return SiteCoordinates(
            site, coordinates, columns if site.tensor.rank == 2 else [concat(columns)], partials, terms
        )

    def from_position(self, groups: Sequence[Sequence[Node]]) -> list[list[Node]]:
        """Functions of the sites, as functions of the position."""
        # Every node on the way is kept, since the next site's bounds or prior may share it.
        done = self._replacements
        below = walk(
            (node for group in groups for node in group), lambda node: () if node in done else node.args
        )
        done.update(
            zip(below, substitute(below, {node: done[node] for node in below if node in done}), strict=True)
        )
        return [[done[node] for node in group] for group in groups]

    @cached_property
    def terms(self) -> list[DensityTerm]:
        """The log density as a function of the position, in the order in which the model was written."""
        factors = [*self._model.observations, *self._model.potentials]
        priors = [[] if entry.partials else entry.site.log_prior() for entry in self.layout]
        nodes = self.from_position([*priors, *(factor.log_density.lines for factor in factors)])
        terms = [
            DensityTerm(entry.site, Role.PRIOR, own + entry.log_jacobian)
            for entry, own in zip(self.layout, nodes, strict=False)
        ]
        terms += [DensityTerm(f, f.role, own) for f, own in zip(factors, nodes[len(priors) :], strict=True)]
        return sorted(terms, key=lambda term: (term.origin.place.line, term.origin.place.column))

    def evaluate(self, nodes: Sequence[Node], positions: Floats, centring: Floats) -> list[Floats]:
        return evaluate(nodes, {self.position: positions, self.centring: centring})

    @cached_property
    def _result_nodes(self) -> list[Node]:
        outputs = self._model.outputs
        each = self.from_position([output.tensor.lines for output in outputs])
        lines = {output.name: own for output, own in zip(outputs, each, strict=True)}
        for entry in self.layout:
            # A proposal outside an integer's range is shown as it was made.
            if entry.site.is_whole:
                free = part(self.position, entry.coordinates.start, entry.site.coordinates)
                lines[entry.site.name] = list(shaped(round_to_even(free), entry.site.tensor.axes).lines)
        return [line for own in lines.values() for line in own]

    def values(
        self, positions: Floats, centring: Floats, others: Callable[[slice], dict[Node, Floats]] | None = None
    ) -> Floats:
        """`others` gives, for a batch of the positions, the values of any inputs that are not in them."""
        places = self._result_places
        values = np.empty((len(positions), places[-1].stop))
        step = self._draws_per_batch
        for start in range(0, len(positions), step):
            batch = slice(start, start + step)
            given = {
                self.position: positions[batch],
                self.centring: centring,
                **(others(batch) if others else {}),
            }
            for place, line in zip(places, evaluate(self._result_nodes, given), strict=True):
                values[batch, place] = line
        return values

    @cached_property
    def _draws_per_batch(self) -> int:
        computed = [node for node in walk(self._result_nodes) if node.varies and node is not self.position]
        longest = max(node.size for node in (*self._result_nodes, *computed))
        return max(_CACHED_ELEMENTS // longest, _FEWEST_DRAWS)

    @cached_property
    def _result_places(self) -> list[slice]:
        """Where each line lies in a row of draws."""
        places: list[slice] = []
        for output, span in zip(self._model.outputs, spans(self._model.variables).values(), strict=True):
            tensor = output.tensor
            count, length = len(tensor.lines), tensor.node.size
            if tensor.by_rows:
                places += [slice(at, at + length) for at in range(span.start, span.stop, length)]
            else:
                places += [slice(span.start + j, span.stop, count) for j in range(count)]
        return places

    def value_of(self, entry: SiteCoordinates, positions: Floats, centring: Floats) -> Floats:
        """Draws × shape."""
        return entry.site.tensor.assemble(self.evaluate(entry.columns, positions, centring))

    def prior_positions(self, rng: np.random.Generator, count: int) -> Floats:
        drawn = np.empty((count, self.position.size))
        # Where a site has no prior to draw from, hierarchies that depend on it take its coordinates as 0.
        positions = np.zeros_like(drawn)
        known = {self.position: positions, self.centring: np.zeros(self.settings)}
        for entry in self.layout:
            site, own = entry.site, entry.coordinates
            if entry.partials:
                each = [partial.draw(rng, count, known) for partial in entry.partials]
                positions[:, own] = drawn[:, own] = np.hstack(each)
                columns = evaluate(entry.columns, known)
                known.update(zip(entry.columns, columns, strict=True))
                values = site.tensor.assemble(columns)
            else:
                values = site.draw(rng, count, known)
                drawn[:, own] = site.constraint.unconstrain(values, *site.bounds(known))
                positions[:, own] = np.where(np.isfinite(drawn[:, own]), drawn[:, own], 0)
            known |= site.given(values)
        return np.where(np.isfinite(drawn), drawn, np.nan)

    def move(self, entry: SiteCoordinates, value: Floats, position: Floats, centring: Floats) -> None:
        """Changes `position` so that the entry's site has this value."""
        site, positions = entry.site, position[None]
        if not entry.partials:
            given: dict[Node, Floats] = {}
            if any(bound.varies for bound in site.constraint.bounds):
                given = self._model.given(self.values(positions, centring))
            position[entry.coordinates] = site.constraint.unconstrain(value[None], *site.bounds(given))[0]
        columns = iter(value.reshape(entry.partials[0].hierarchy.rows, -1).T if entry.partials else ())
        for partial in entry.partials:
            known = self._known([partial], position, centring)
            z = partial.standardised([next(columns) for _ in partial.z], known)
            position[partial.coordinates] = partial.coordinates_of(z, known, centring)

    def recentre(self, positions: Floats, centring: Floats, gradient: Gradient) -> tuple[Floats, Floats]:
        partials = [partial for partial in self._partials if partial.hierarchy.settings]
        known = self._known(partials, positions, centring)
        moved, new = positions.copy(), np.zeros_like(centring)
        with np.errstate(all="ignore"):
            for partial in partials:
                new[partial.settings] = estimate(partial, positions, known, centring, gradient)
                # z, the location and the scale belong to the point, whatever the centring.
                moved[:, partial.coordinates] = partial.coordinates_of(
                    [known[z] for z in partial.z], known, new
                )
        return (moved, new) if np.isfinite(moved).all() else (positions, centring)

    def centredness(self, position: Floats, centring: Floats) -> dict[str, float]:
        known = self._known(self._partials, position, centring)
        with np.errstate(all="ignore"):
            return {
                entry.site.name: fmean(partial.centredness(known, centring) for partial in entry.partials)
                for entry in self.layout
                if entry.partials
            }

    def _known(
        self, partials: list[PartialCentring], positions: Floats, centring: Floats
    ) -> dict[Node, Floats]:
        nodes = [node for partial in partials for node in (*partial.hierarchy.nodes, *partial.z)]
        return dict(zip(nodes, self.evaluate(nodes, positions, centring), strict=True))
