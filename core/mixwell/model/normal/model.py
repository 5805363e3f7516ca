"""A model whose normal effects are integrated out of its density, and drawn afterwards for each position."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import numpy as np

from mixwell.compiler import ops
from mixwell.compiler.graph import Level, Node, constant, placeholder
from mixwell.compiler.rewrite import substitute
from mixwell.errors import Problem
from mixwell.model.checked import Role
from mixwell.model.form import Form, key_coordinates
from mixwell.model.graph_model import CompiledDensity, GraphModel
from mixwell.model.interface import Joint, Model
from mixwell.model.joint.graph import joint_of
from mixwell.model.normal.marginal import Integrand, Marginal, marginal_of, reduced_model
from mixwell.numerics.arrays import Floats
from mixwell.numerics.density import Density, DensityFunction

if TYPE_CHECKING:
    from mixwell.compiler.native import NativeFunction

# Draws share a random stream in runs of about this many numbers, since a new stream takes long to seed.
_NOISE_RUN = 2**14


def integrated(model: Model) -> Model:
    """The same posterior, with its normal effects integrated out where that is possible and pays."""
    # A bag of weighted rows keeps the positions of the model that it came from.
    if (
        not isinstance(model, GraphModel)
        or isinstance(model, IntegratedModel)
        or model._row_weights is not None
    ):
        return model
    marginal = marginal_of(model.checked)
    if marginal is None:
        return model
    reduced = GraphModel(CompiledDensity(reduced_model(model.checked, marginal)), (), model._reword)
    return IntegratedModel(model, reduced, _Compiled(reduced, marginal, None))


class _Compiled:
    """The marginal density and the effects' draws as native code. Bags that only weight the rows share it."""

    def __init__(self, reduced: GraphModel, marginal: Marginal, weights: Node | None) -> None:
        self.marginal, self._reduced, self._weights = marginal, reduced, weights
        self._densities: dict[bool, NativeFunction] = {}
        columns = [column for site in marginal.sites for column in site.inputs]
        self.effects = sum(column.size for column in columns)
        starts = accumulate((column.size for column in columns), initial=0)
        self.places = {
            column: slice(at, at + column.size) for column, at in zip(columns, starts, strict=False)
        }

    def density(self, centring: Floats, row_weights: Floats | None, gradient: bool) -> Density:
        from mixwell.compiler.native import NativeDensity

        if gradient not in self._densities:
            space = self._reduced.space
            nodes = [node for term in space.terms if term.role is Role.PRIOR for node in term.nodes]
            nodes += space.from_position([[self.marginal.log_density]])[0]
            self._densities[gradient] = NativeDensity(
                [(node, None) for node in nodes], space.position, gradient
            )
        return self._densities[gradient].bind(self._settings(centring, row_weights))

    def drawing(self, centring: Floats, row_weights: Floats | None) -> Density:
        """From a position followed by standard normal noise, to the effects in place of a gradient."""
        return self._drawing.bind(self._settings(centring, row_weights))

    @cached_property
    def _drawing(self) -> "NativeFunction":
        from mixwell.compiler.native import NativeFunction

        space, dimension = self._reduced.space, self._reduced.dimension
        both = placeholder("the position and the noise", dimension + self.effects)
        noise = {
            column: ops.part(both, dimension + at.start, column.size) for column, at in self.places.items()
        }
        drawn = self.marginal.elimination.draws(noise)
        (columns,) = space.from_position([[drawn[column] for column in self.places]])
        columns = substitute(columns, {space.position: ops.part(both, 0, dimension)})
        return NativeFunction(both, constant(0), ops.concat(columns))

    def _settings(self, centring: Floats, row_weights: Floats | None) -> dict[Node, Floats]:
        settings = {self._reduced.space.centring: centring}
        if self._weights is not None and row_weights is not None:
            settings[self._weights] = row_weights
        return settings


class IntegratedModel(GraphModel):
    """Its positions are those of `reduced`, which lacks the effects. `full` is the model that has them."""

    def __init__(self, full: GraphModel, reduced: GraphModel, native: _Compiled) -> None:
        super().__init__(full._compiled, full.dropped_rows, full._reword, full._row_weights)
        self.full, self._reduced, self._native = full, reduced, native
        self._weighted: _Compiled | None = None
        self._drawing: tuple[bytes, Density] | None = None

    @property
    def dimension(self) -> int:
        return self._reduced.dimension

    @property
    def integrated_sites(self) -> Collection[str]:
        return [site.name for site in self._native.marginal.sites]

    @cached_property
    def form(self) -> Form:
        return replace(self.full.form, key_coordinates=key_coordinates(self._reduced.checked))

    @property
    def first_centring(self) -> Floats:
        return self._reduced.first_centring

    def density(self, centring: Floats, *, gradient: bool) -> Density:
        return self._native.density(centring, self._row_weights, gradient)

    def recentre(self, positions: Floats, centring: Floats) -> tuple[Floats, Floats]:
        if not len(centring):
            return positions, centring
        return self._reduced.space.recentre(positions, centring, self._gradient_under)

    def centredness(self, position: Floats, centring: Floats) -> dict[str, float]:
        return self._reduced.centredness(position, centring)

    def values(self, positions: Floats, centring: Floats, seed: int, first_draw: int) -> Floats:
        if self._drawing is None or self._drawing[0] != centring.tobytes():
            self._drawing = centring.tobytes(), self._native.drawing(centring, self._row_weights)
        drawing, places, size = self._drawing[1], self._native.places, self._native.effects
        function = DensityFunction(drawing.function)

        def effects(batch: slice) -> dict[Node, Floats]:
            own = positions[batch]
            inputs = np.hstack([own, _noise(seed, first_draw + batch.start, len(own), size)])
            drawn = np.empty((len(own), size))
            source, target = inputs.ctypes.data, drawn.ctypes.data
            for row in range(len(own)):
                function(drawing.data, source + row * inputs[0].nbytes, target + row * drawn[0].nbytes)
            return {column: drawn[:, place] for column, place in places.items()}

        return self._reduced.space.values(positions, centring, effects)

    def prior_positions(self, rng: np.random.Generator, count: int) -> Floats:
        return self._reduced.prior_positions(rng, count)

    def place(self, init: Mapping[str, Any], position: Floats, centring: Floats) -> Floats:
        """The start of an effect that is integrated out is checked, and then has no effect."""
        self.full.place(init, np.zeros(self.full.dimension), self.full.first_centring)
        kept = {name: value for name, value in init.items() if name not in self.integrated_sites}
        return self._reduced.place(kept, position, centring)

    def explain(self, positions: Floats, centring: Floats) -> Problem:
        padded = np.zeros((len(positions), self.full.dimension))
        own = {entry.site: entry.coordinates for entry in self._reduced.space.layout}
        for entry in self.full.space.layout:
            if entry.site in own:
                padded[:, entry.coordinates] = positions[:, own[entry.site]]
        return self.full.explain(padded, self.full.first_centring)

    def joint(self, values: Floats) -> Joint:
        full, reduced = self.full.joint(values), joint_of(self._reduced.checked, self._reduced.space)
        return replace(full, whole=reduced.whole, positions=reduced.positions)

    def weighted(self, row_weights: Floats) -> Model:
        if self._weighted is None:
            weights = placeholder("the weights of the rows", len(row_weights), Level.SETTING)
            marginal = Integrand(self.checked, weights).over(self._native.marginal.sites)
            self._weighted = _Compiled(self._reduced, marginal, weights)
        full = GraphModel(self._compiled, self.dropped_rows, self._reword, row_weights)
        return IntegratedModel(full, self._reduced, self._weighted)


def _noise(seed: int, first_draw: int, count: int, size: int) -> Floats:
    """Standard normal, draws × size. A draw's row depends only on the seed and its number."""
    run = max(_NOISE_RUN // size, 1)
    first, skipped = divmod(first_draw, run)
    noise = np.empty((-(-(skipped + count) // run), run, size))
    for number, own in enumerate(noise, start=first):
        np.random.Generator(np.random.SFC64([seed, number])).standard_normal(out=own)
    return noise.reshape(-1, size)[skipped : skipped + count]
