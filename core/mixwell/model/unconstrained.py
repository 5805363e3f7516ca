"""The unconstrained space in which samplers move, and its maps to and from a model's sites."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, chain, islice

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
    """With the log prior, if the site is hierarchical. The first of `sites` has those of all."""

    @property
    def sites(self) -> tuple[Site, ...]:
        """Those that are centred with it, and itself."""
        return self.partials[0].hierarchy.sites if self.partials else (self.site,)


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
        self.settings = sum(hierarchy.settings for hierarchy in set(chain(*found.values())))
        self.position = placeholder("the position", model.dimension)
        self.centring = placeholder("the centring", self.settings, Level.SETTING)
        self.layout: list[SiteCoordinates] = []
        """Each after those that it depends on."""
        self._partials: dict[Hierarchy, PartialCentring] = {}
        self._replacements: dict[Node, Node] = {}
        starts = accumulate((site.coordinates for site in model.sites), initial=0)
        self._start_of = dict(zip(model.sites, starts, strict=False))
        for site, each in found.items():
            entry = self._lay_out(site, each)
            self.layout.append(entry)
            self._replacements.update(zip(site.tensor.lines, entry.columns, strict=True))

    def _lay_out(self, site: Site, each: list[Hierarchy]) -> SiteCoordinates:
        start = self._start_of[site]
        coordinates = slice(start, start + site.coordinates)
        if not each:
            free = part(self.position, start, site.coordinates)
            value, terms = site.constraint.constrain(free, site.tensor.axes)
            columns = list(value.columns)
            if any(bound.varies for bound in site.constraint.bounds):
                columns, terms = self.from_position([columns, terms])
            return SiteCoordinates(site, coordinates, columns, [], terms)
        rows, sites = each[0].rows, each[0].sites
        starts = [self._start_of[one] + at for one in sites for at in range(0, one.coordinates, rows)]
        (terms,), left = self.from_position([scale_guards(site)]), iter(starts)
        for hierarchy in each if site is sites[0] else ():
            terms += self._centre(hierarchy, list(islice(left, hierarchy.width))).terms
        partials = [self._partials[hierarchy] for hierarchy in each]
        everyone = zip(starts, (column for partial in partials for column in partial.columns), strict=True)
        columns = [column for at, column in everyone if start <= at < coordinates.stop]
        return SiteCoordinates(
            site, coordinates, columns if site.tensor.rank == 2 else [concat(columns)], partials, terms
        )

    def _centre(self, hierarchy: Hierarchy, starts: list[int]) -> PartialCentring:
        last = next(reversed(self._partials.values()), None)
        self._partials[hierarchy] = PartialCentring(
            hierarchy.with_nodes(self.from_position([hierarchy.nodes])[0]),
            self.position,
            starts,
            self.centring,
            last.settings.stop if last else 0,
            self._partials[hierarchy.outer] if hierarchy.outer else None,
        )
        return self._partials[hierarchy]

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
                for partial in entry.partials if site is entry.sites[0] else ():
                    at = partial.coordinates
                    positions[:, at] = drawn[:, at] = partial.draw(rng, count, known)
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
                # Not from `values`, whose outputs may need effects that have been integrated out.
                for other in self.layout:
                    given |= other.site.given(self.value_of(other, positions, centring))
            position[entry.coordinates] = site.constraint.unconstrain(value[None], *site.bounds(given))[0]
            return
        joined = (other for other in self.layout if other.site in entry.sites)
        values = [
            value[None] if each is entry else self.value_of(each, positions, centring) for each in joined
        ]
        self.place_effects(entry, values, positions, centring)

    def place_effects(
        self, entry: SiteCoordinates, values: Sequence[Floats], positions: Floats, centring: Floats
    ) -> None:
        """Changes `positions` so that the `sites` of a hierarchical entry have these draws."""
        rows = entry.partials[0].hierarchy.rows
        columns = (
            column for value in values for column in np.moveaxis(value.reshape(len(value), rows, -1), -1, 0)
        )
        for partial in entry.partials:
            known = self._known([partial], positions, centring)
            z = partial.standardised([next(columns) for _ in partial.z], known)
            positions[:, partial.coordinates] = partial.coordinates_of(z, known, centring)

    def recentre(
        self, positions: Floats, centring: Floats, gradient_under: Callable[[Floats], Gradient]
    ) -> tuple[Floats, Floats]:
        partials = [partial for partial in self._partials.values() if partial.hierarchy.settings]
        known = self._known(partials, positions, centring)
        moved, new = positions.copy(), centring.copy()
        outer = {each for partial in partials for each in partial.chain[:-1]}
        at, under, gradient = positions, centring, gradient_under(centring)
        with np.errstate(all="ignore"):
            for partial in reversed(partials):
                if partial in outer:  # What the data says of it depends on how the inner groups follow it.
                    at, under = moved.copy(), new.copy()
                    gradient = gradient_under(under)
                new[partial.settings] = estimate(partial, at, known, under, gradient)
                # z, the location and the scale belong to the point, whatever the centring.
                moved[:, partial.coordinates] = partial.coordinates_of(
                    [known[z] for z in partial.z], known, new
                )
        return (moved, new) if np.isfinite(moved).all() else (positions, centring)

    def centredness(self, position: Floats, centring: Floats) -> dict[str, float]:
        partials, shares = list(self._partials.values()), np.zeros(len(position))
        known = self._known(partials, position, centring)
        with np.errstate(all="ignore"):
            for partial in partials:
                shares[partial.coordinates] = partial.centredness(known, centring)
        return {
            entry.site.name: float(shares[entry.coordinates].mean())
            for entry in self.layout
            if entry.partials
        }

    def _known(
        self, partials: list[PartialCentring], positions: Floats, centring: Floats
    ) -> dict[Node, Floats]:
        nodes = [node for partial in partials for node in (*partial.hierarchy.nodes, *partial.z)]
        return dict(zip(nodes, self.evaluate(nodes, positions, centring), strict=True))
