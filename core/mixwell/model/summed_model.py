"""A model whose whole numbers are summed out of its density, and drawn afterwards for each position."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from mixwell.errors import Problem
from mixwell.model.centring.estimation import Gradient
from mixwell.model.checked import Binding
from mixwell.model.form import Form, Shape
from mixwell.model.graph_model import GraphModel
from mixwell.model.init_values import init_refusal
from mixwell.model.interface import Model, WholeNumbers
from mixwell.model.whole.summation import Summation, summation_of
from mixwell.numerics.arrays import Floats
from mixwell.numerics.density import Density

if TYPE_CHECKING:
    from mixwell.model.whole.compiled import BoundSum, NativeSum


def summed(model: Model) -> Model:
    """The same posterior, with as many of its whole numbers summed out as can be."""
    if isinstance(model, SummedModel) or not isinstance(model, GraphModel):
        return model
    if not any(site.is_whole for site in model.checked.sites):
        return model
    summation = summation_of(model.checked, model.space)
    return SummedModel(model, summation, {}) if summation else model


class SummedModel(GraphModel):
    """Its position lacks the coordinates of the sites that are summed. `full` is the model that has them."""

    def __init__(
        self, full: GraphModel, summation: Summation, compiled: dict[tuple[bool, bool], "NativeSum"]
    ) -> None:
        super().__init__(full._compiled, full.dropped_rows, full._reword, full._row_weights)
        self.full, self._summation, self._sums = full, summation, compiled
        self._drawing: tuple[bytes, BoundSum] | None = None

    @property
    def dimension(self) -> int:
        return self._summation.position.size

    @cached_property
    def whole_numbers(self) -> WholeNumbers:
        whole, sites = self.full.whole_numbers, self._summation.plan.sites
        left = ~np.isin(whole.coordinates, np.concatenate([site.coordinates for site in sites]))
        coordinates = np.searchsorted(self._summation.kept, whole.coordinates[left])
        names = tuple(each.site.name for each in sites)
        return WholeNumbers(coordinates, whole.lower[left], whole.upper[left], whole.reals_are_smooth, names)

    @cached_property
    def form(self) -> Form:
        form, kept = self.full.form, self._summation.kept
        if not len(kept):
            return Form(Shape.LOG_CONCAVE, has_proper_priors=True, key_coordinates=(0,))
        keys = np.flatnonzero(np.isin(kept, form.key_coordinates))
        return replace(form, shape=Shape.GENERAL, key_coordinates=tuple(keys.tolist()))

    def density(self, centring: Floats, *, gradient: bool) -> Density:
        return self._bound(centring, gradient).density

    def recentre(self, positions: Floats, centring: Floats) -> tuple[Floats, Floats]:
        if not len(centring) or not self.has_gradient:
            return positions, centring
        # No hierarchy depends on a whole number, so what stands in their places is only carried along.
        moved, centring = self.space.recentre(self._padded(positions), centring, self._gradient_under)
        return moved[:, self._summation.kept], centring

    def _gradient_under(self, centring: Floats) -> Gradient:
        gradient = super()._gradient_under(centring)
        return lambda full: self._padded(gradient(full[:, self._summation.kept]))

    def centredness(self, position: Floats, centring: Floats) -> dict[str, float]:
        return self.full.centredness(self._padded(position[None])[0], centring)

    def values(self, positions: Floats, centring: Floats, seed: int, first_draw: int) -> Floats:
        if self._drawing is None or self._drawing[0] != centring.tobytes():
            # Compiling costs more than drawing does, so use what has been compiled.
            self._drawing = centring.tobytes(), self._bound(centring, any(key[0] for key in self._sums))
        chosen = self._drawing[1].draw(positions, seed, first_draw)
        return self.full.values(self._full_positions(positions, chosen, centring), centring, seed, first_draw)

    def prior_positions(self, rng: np.random.Generator, count: int) -> Floats:
        settings = self._summation.settings(self.first_centring, self._row_weights)
        positions = self._summation.positions(self.full.prior_positions(rng, count), settings)
        return np.where(np.isfinite(positions), positions, np.nan)

    def place(self, init: Mapping[str, Any], position: Floats, centring: Floats) -> Floats:
        """The start of a site that is summed over its range is checked, and then has no effect."""
        summation = self._summation
        full = self.full.place(init, self._full_positions(position[None], None, centring)[0], centring)
        placed = summation.positions(full[None], summation.settings(centring, self._row_weights))[0]
        for each in summation.plan.sites:
            own = np.flatnonzero(np.isin(summation.kept, each.coordinates))
            if each.site.name not in init:
                placed[own] = position[own]
            elif not np.isfinite(placed[own]).all():
                name = each.site.name
                raise init_refusal(name, f"The start of `{name}` must be at least the counts that were seen.")
        return np.asarray(placed)

    def explain(self, positions: Floats, centring: Floats) -> Problem:
        # A row that is at fault fails whatever the whole numbers are, so each position tries others.
        summation = self._summation
        shares = np.random.default_rng(0).random((len(positions), len(summation.choices)))
        chosen = np.floor(shares * summation.choices)
        return self.full.explain(self._full_positions(positions, chosen, centring), centring)

    def weighted(self, row_weights: Floats) -> Model:
        full = GraphModel(self._compiled, self.dropped_rows, self._reword, row_weights)
        return SummedModel(full, self._summation, self._sums)

    def _rebound(self, binding: Binding) -> Model:
        return summed(super()._rebound(binding))

    def _bound(self, centring: Floats, gradient: bool) -> "BoundSum":
        from mixwell.model.whole.compiled import NativeSum

        weights = self._row_weights
        key = (gradient, weights is not None)
        if key not in self._sums:
            self._sums[key] = NativeSum(self._summation, None if weights is None else len(weights), gradient)
        return self._sums[key].bind(self._summation.settings(centring, weights), weights)

    def _full_positions(self, positions: Floats, chosen: Floats | None, centring: Floats) -> Floats:
        """Without `chosen`, each whole number is in the middle of its values."""
        summation = self._summation
        if chosen is None:
            chosen = np.tile(summation.choices // 2, (len(positions), 1))
        return summation.full_positions(positions, chosen, summation.settings(centring, self._row_weights))

    def _padded(self, positions: Floats) -> Floats:
        full = np.zeros((len(positions), self.full.dimension))
        full[:, self._summation.kept] = positions[:, : len(self._summation.kept)]
        return full
