"""The unconstrained space in which samplers move, and its maps to and from a model's parameters."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mixwell.arrays import Floats
from mixwell.compiler.evaluate import evaluate
from mixwell.compiler.graph import Level, Node, placeholder, walk
from mixwell.compiler.ops import part, round_to_even
from mixwell.compiler.rewrite import substitute
from mixwell.language.centring import Site, is_hierarchical, shrinkage, sites_of
from mixwell.language.constraints import shaped
from mixwell.language.parameters import Parameter
from mixwell.language.program import Program
from mixwell.language.recentring import Probe
from mixwell.language.syntax import Statement
from mixwell.variables import spans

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
        self.settings = 2 * sum(p.coordinates for p in program.parameters if is_hierarchical(p))
        self.position = placeholder("the position", program.dimension)
        self.centring = placeholder("the centring", self.settings, Level.SETTING)
        self.blocks: list[Block] = []
        self._replacements: dict[Node, Node] = {}
        start = setting = 0
        for parameter in program.parameters:
            block = self._block(parameter, start, setting)
            self.blocks.append(block)
            self._replacements.update(zip(parameter.tensor.lines, block.columns, strict=True))
            start = block.coordinates.stop
            setting += parameter.coordinates if block.sites else 0

    def _block(self, parameter: Parameter, start: int, setting: int) -> Block:
        sites: list[Site] = []
        if is_hierarchical(parameter):
            sites, columns, terms = sites_of(parameter, self.position, start, self.centring, setting)
        else:
            free = part(self.position, start, parameter.coordinates)
            value, terms = parameter.constraint.constrain(free, parameter.tensor.axes)
            columns = list(value.columns)
        if sites or any(bound.varies for bound in parameter.constraint.bounds):
            columns, terms, *nodes = self.from_position([columns, terms, *(site.nodes for site in sites)])
            sites = [site.with_nodes(own) for site, own in zip(sites, nodes, strict=True)]
        return Block(parameter, slice(start, start + parameter.coordinates), columns, sites, terms)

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
        positions = np.zeros((count, self.position.size))
        # Earlier parameters, both as placeholders and as functions of the position.
        known = {self.position: positions, self.centring: np.zeros(self.settings)}
        for block in self.blocks:
            parameter = block.parameter
            for site in block.sites:
                assert site.distribution.draw is not None
                shape_args = evaluate(site.shape_args, known)
                positions[:, site.coordinates] = site.distribution.draw(
                    rng, (count, site.z.size), *shape_args, 0, 1
                )
            if block.sites:
                values = parameter.tensor.assemble(evaluate(block.columns, known))
            else:
                values = parameter.draw(rng, count, known)
                positions[:, block.coordinates] = parameter.constraint.unconstrain(
                    values, *parameter.bounds(known)
                )
            given = parameter.given(values)
            known |= given | {
                node: v for node, v in zip(block.columns, given.values(), strict=True) if node.varies
            }
        return np.where(np.isfinite(positions), positions, np.nan)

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
        for site, column in zip(block.sites, value.reshape(-1, len(block.sites) or 1).T, strict=False):
            location, scale = self.evaluate([site.location, site.scale], position, centring)
            position[site.coordinates] = site.coordinate(
                (column - location) / scale, location, scale, centring
            )

    def recentre(
        self, positions: Floats, centring: Floats, gradient: Callable[[Floats], Floats]
    ) -> tuple[Floats, Floats]:
        known = self._site_values(positions, centring)
        probe = Probe(positions, known, centring, gradient)
        moved, new = positions.copy(), np.zeros_like(centring)
        with np.errstate(all="ignore"):
            for site in self._sites():
                site.settings_in(new)[:] = probe.settings(site)
                # z, the location and the scale belong to the point, whatever the centring.
                moved[:, site.coordinates] = site.coordinate(
                    known[site.z], known[site.location], known[site.scale], new
                )
        return (moved, new) if np.isfinite(moved).all() else (positions, centring)

    def centredness(self, position: Floats, centring: Floats) -> dict[str, float]:
        known = self._site_values(position, centring)
        with np.errstate(all="ignore"):
            return {
                block.parameter.name: 1
                - float(
                    np.mean([shrinkage(s.settings_in(centring)[0], known[s.scale]) ** 2 for s in block.sites])
                )
                for block in self.blocks
                if block.sites
            }

    def _site_values(self, positions: Floats, centring: Floats) -> dict[Node, Floats]:
        nodes = [node for site in self._sites() for node in site.nodes]
        return dict(zip(nodes, self.evaluate(nodes, positions, centring), strict=True))

    def _sites(self) -> Iterator[Site]:
        return (site for block in self.blocks for site in block.sites)
