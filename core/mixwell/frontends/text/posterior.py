"""What samplers need of a checked program: its density and the maps around it."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from mixwell.compiler.graph import Level, Node, placeholder
from mixwell.errors import Problem
from mixwell.frontends.text import explanation, starts
from mixwell.frontends.text.program import Program
from mixwell.frontends.text.space import Space
from mixwell.numerics.arrays import Floats
from mixwell.numerics.density import Density, DensityFunction
from mixwell.schema.variables import Variable

if TYPE_CHECKING:
    from mixwell.compiler.native import NativeDensity


class Posterior:
    """The sampling half of `Model`. Nothing is built until it is asked for."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self._row_weights: Floats | None = None
        # Copies that differ only in their weights share this, and so their machine code.
        self._compiled: dict[tuple[bool, bool], tuple[NativeDensity, Node | None]] = {}

    @cached_property
    def space(self) -> Space:
        return Space(self.program)

    @property
    def dimension(self) -> int:
        return self.program.dimension

    @property
    def variables(self) -> Sequence[Variable]:
        return self.program.variables

    @property
    def has_jumps(self) -> bool:
        return self.program.has_jumps

    @property
    def has_gradient(self) -> bool:
        return self.program.has_gradient

    @property
    def first_centring(self) -> Floats:
        return np.zeros(self.space.settings)

    def density(self, centring: Floats, *, gradient: bool) -> Density:
        from mixwell.compiler.native import NativeDensity

        key = (gradient, self._row_weights is not None)
        if key not in self._compiled:
            weights = None
            if self._row_weights is not None:
                weights = placeholder("the weights of the rows", len(self._row_weights), Level.SETTING)
            observed = {term.statement for term in self.program.observations}
            terms = [
                (node, weights if statement in observed else None)
                for statement, nodes in self.space.terms
                for node in nodes
            ]
            self._compiled[key] = NativeDensity(terms, self.space.position, gradient), weights
        native, weights = self._compiled[key]
        settings = {self.space.centring: centring}
        if weights is not None and self._row_weights is not None:
            settings[weights] = self._row_weights
        return native.bind(settings)

    def recentre(self, positions: Floats, centring: Floats) -> tuple[Floats, Floats]:
        if not len(centring) or not self.has_gradient:
            return positions, centring
        return self.space.recentre(
            positions, centring, partial(_gradients, self.density(centring, gradient=True))
        )

    def centredness(self, position: Floats, centring: Floats) -> dict[str, float]:
        return self.space.centredness(position, centring)

    def values(self, positions: Floats, centring: Floats, seed: int, first_draw: int) -> Floats:
        return self.space.values(positions, centring)

    def prior_positions(self, rng: np.random.Generator, count: int) -> Floats:
        return self.space.prior_positions(rng, count)

    def place(self, init: Mapping[str, Any], position: Floats, centring: Floats) -> Floats:
        return starts.place(self.space, init, position, centring)

    def explain(self, position: Floats, centring: Floats) -> Problem:
        return explanation.explain(self.program, self.space, position, centring)

    def take_output(self) -> str:
        return ""


def _gradients(density: Density, positions: Floats) -> Floats:
    """NaN at a position whose density is not finite."""
    function = DensityFunction(density.function)
    positions = np.ascontiguousarray(positions, float)
    slopes = np.empty_like(positions)
    first, out, step = positions.ctypes.data, slopes.ctypes.data, positions.strides[0]
    values = [function(density.data, first + i * step, out + i * step) for i in range(len(positions))]
    return np.where(np.isfinite(values)[:, None], slopes, np.nan)
