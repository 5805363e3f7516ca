"""The unconstrained space in which samplers move, and its maps to and from a model's parameters."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from statistics import fmean

import numpy as np

from mixwell.compiler.evaluate import evaluate
from mixwell.compiler.graph import Level, Node, placeholder, walk
from mixwell.compiler.ops import concat, part, round_to_even
from mixwell.compiler.rewrite import substitute
from mixwell.frontends.text.centring import Hierarchy, Site
from mixwell.frontends.text.constraints import shaped
from mixwell.frontends.text.hierarchies import guards, hierarchies
from mixwell.frontends.text.parameters import Parameter
from mixwell.frontends.text.program import Program
from mixwell.frontends.text.recentring import Gradient, estimate
from mixwell.frontends.text.syntax import Statement
from mixwell.numerics.arrays import Floats
from mixwell.schema.variables import spans

# Values are computed for as many draws at a time as keep the intermediate arrays in the processor's cache.
_CACHED_ELEMENTS = 2**15
_FEWEST_DRAWS = 32


@dataclass(frozen=True, eq=False)
class Block:
    """A parameter's part of the position. Its nodes are functions of the position and the centring."""

    parameter: Parameter
    coordinates: slice
    columns: list[Node]
    sites: list[Site]
    log_jacobian: list[Node]
    """With the log prior, if the parameter has sites."""


class Space:
    def __init__(self, program: Program) -> None:
        self._program = program
        found = hierarchies(program)
        self.settings = sum(hierarchy.settings for each in found.values() for hierarchy in each)
        self.position = placeholder("the position", program.dimension)
        self.centring = placeholder("the centring", self.settings, Level.SETTING)
        self.blocks: list[Block] = []
        """Each after those that it depends on."""
        self._sites: list[Site] = []
        self._replacements: dict[Node, Node] = {}
        starts = accumulate((parameter.coordinates for parameter in program.parameters), initial=0)
        start_of = dict(zip(program.parameters, starts, strict=False))
        for parameter, each in found.items():
            block = self._block(parameter, start_of[parameter], each)
            self.blocks.append(block)
            self._replacements.update(zip(parameter.tensor.lines, block.columns, strict=True))

    def _block(self, parameter: Parameter, start: int, each: list[Hierarchy]) -> Block:
        coordinates = slice(start, start + parameter.coordinates)
        if not each:
            free = part(self.position, start, parameter.coordinates)
            value, terms = parameter.constraint.constrain(free, parameter.tensor.axes)
            columns = list(value.columns)
            if any(bound.varies for bound in parameter.constraint.bounds):
                columns, terms = self.from_position([columns, terms])
            return Block(parameter, coordinates, columns, [], terms)
        terms, *nodes = self.from_position([guards(parameter), *(hierarchy.nodes for hierarchy in each)])
        for hierarchy, own in zip(each, nodes, strict=True):
            setting = self._sites[-1].settings.stop if self._sites else 0
            self._sites.append(Site(hierarchy.with_nodes(own), self.position, start, self.centring, setting))
            start = self._sites[-1].coordinates.stop
        sites = self._sites[-len(each) :]
        columns = [column for site in sites for column in site.columns]
        terms += [term for site in sites for term in site.terms]
        return Block(
            parameter, coordinates, columns if parameter.tensor.rank == 2 else [concat(columns)], sites, terms
        )

    def from_position(self, groups: Sequence[Sequence[Node]]) -> list[list[Node]]:
        """Functions of the parameters, as functions of the position."""
        # Every node on the way is kept, since the next parameter's bounds or prior may share it.
        done = self._replacements
        below = walk(
            (node for group in groups for node in group), lambda node: () if node in done else node.args
        )
        done.update(
            zip(below, substitute(below, {node: done[node] for node in below if node in done}), strict=True)
        )
        return [[done[node] for node in group] for group in groups]

    @cached_property
    def terms(self) -> list[tuple[Statement, list[Node]]]:
        """Each statement's share of the log density, in the order of the text."""
        others = [*self._program.observations, *self._program.targets]
        priors = [[] if block.sites else block.parameter.log_prior() for block in self.blocks]
        nodes = self.from_position([*priors, *(term.log_density.lines for term in others)])
        shares = [
            (b.parameter.statement, own + b.log_jacobian) for b, own in zip(self.blocks, nodes, strict=False)
        ]
        shares += zip([term.statement for term in others], nodes[len(priors) :], strict=True)
        return sorted(shares, key=lambda share: (share[0].line, share[0].column))

    def evaluate(self, nodes: Sequence[Node], positions: Floats, centring: Floats) -> list[Floats]:
        return evaluate(nodes, {self.position: positions, self.centring: centring})

    @cached_property
    def _result_nodes(self) -> list[Node]:
        results = self._program.results
        each = self.from_position([tensor.lines for _, tensor in results])
        lines = {variable.name: own for (variable, _), own in zip(results, each, strict=True)}
        for block in self.blocks:
            # A proposal outside an integer's range is shown as it was made.
            if block.parameter.constraint.structure == "integer":
                free = part(self.position, block.coordinates.start, block.parameter.coordinates)
                lines[block.parameter.name] = list(
                    shaped(round_to_even(free), block.parameter.tensor.axes).lines
                )
        return [line for own in lines.values() for line in own]

    def values(self, positions: Floats, centring: Floats) -> Floats:
        places = self._result_places
        values = np.empty((len(positions), places[-1].stop))
        step = max(_CACHED_ELEMENTS // values.shape[1], _FEWEST_DRAWS)
        for start in range(0, len(positions), step):
            block = slice(start, start + step)
            for place, line in zip(
                places, self.evaluate(self._result_nodes, positions[block], centring), strict=True
            ):
                values[block, place] = line
        return values

    @cached_property
    def _result_places(self) -> list[slice]:
        """Where each line lies in a row of draws."""
        places: list[slice] = []
        for (_, tensor), span in zip(
            self._program.results, spans(self._program.variables).values(), strict=True
        ):
            count, length = len(tensor.lines), tensor.node.size
            if tensor.by_rows:
                places += [slice(at, at + length) for at in range(span.start, span.stop, length)]
            else:
                places += [slice(span.start + j, span.stop, count) for j in range(count)]
        return places

    def value_of(self, block: Block, positions: Floats, centring: Floats) -> Floats:
        """Draws × shape."""
        return block.parameter.tensor.assemble(self.evaluate(block.columns, positions, centring))

    def prior_positions(self, rng: np.random.Generator, count: int) -> Floats:
        drawn = np.empty((count, self.position.size))
        # Sites see 0 for what cannot be drawn, since they can be drawn without it.
        positions = np.zeros_like(drawn)
        known = {self.position: positions, self.centring: np.zeros(self.settings)}
        for block in self.blocks:
            parameter, own = block.parameter, block.coordinates
            if block.sites:
                each = [site.draw(rng, count, known) for site in block.sites]
                positions[:, own] = drawn[:, own] = np.hstack(each)
                columns = evaluate(block.columns, known)
                known.update(zip(block.columns, columns, strict=True))
                values = parameter.tensor.assemble(columns)
            else:
                values = parameter.draw(rng, count, known)
                drawn[:, own] = parameter.constraint.unconstrain(values, *parameter.bounds(known))
                positions[:, own] = np.where(np.isfinite(drawn[:, own]), drawn[:, own], 0)
            known |= parameter.given(values)
        return np.where(np.isfinite(drawn), drawn, np.nan)

    def move(self, block: Block, value: Floats, position: Floats, centring: Floats) -> None:
        """Changes `position` so that the block's parameter has this value."""
        parameter, positions = block.parameter, position[None]
        if not block.sites:
            given: dict[Node, Floats] = {}
            if any(bound.varies for bound in parameter.constraint.bounds):
                given = self._program.given(self.values(positions, centring))
            position[block.coordinates] = parameter.constraint.unconstrain(
                value[None], *parameter.bounds(given)
            )[0]
        columns = iter(value.reshape(block.sites[0].hierarchy.rows, -1).T if block.sites else ())
        for site in block.sites:
            known = self._known([site], position, centring)
            z = site.standardised([next(columns) for _ in site.z], known)
            position[site.coordinates] = site.coordinates_of(z, known, centring)

    def recentre(self, positions: Floats, centring: Floats, gradient: Gradient) -> tuple[Floats, Floats]:
        sites = [site for site in self._sites if site.hierarchy.settings]
        known = self._known(sites, positions, centring)
        moved, new = positions.copy(), np.zeros_like(centring)
        with np.errstate(all="ignore"):
            for site in sites:
                new[site.settings] = estimate(site, positions, known, centring, gradient)
                # z, the location and the factor belong to the point, whatever the centring.
                moved[:, site.coordinates] = site.coordinates_of([known[z] for z in site.z], known, new)
        return (moved, new) if np.isfinite(moved).all() else (positions, centring)

    def centredness(self, position: Floats, centring: Floats) -> dict[str, float]:
        known = self._known(self._sites, position, centring)
        with np.errstate(all="ignore"):
            return {
                block.parameter.name: fmean(site.centredness(known, centring) for site in block.sites)
                for block in self.blocks
                if block.sites
            }

    def _known(self, sites: list[Site], positions: Floats, centring: Floats) -> dict[Node, Floats]:
        nodes = [node for site in sites for node in (*site.hierarchy.nodes, *site.z)]
        return dict(zip(nodes, self.evaluate(nodes, positions, centring), strict=True))
