"""A Stan program that is sampled by its translation. The program itself still gives each draw's values."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from mixwell.errors import InputError, Problem, pointer
from mixwell.frontends.stan.model import StanModel
from mixwell.frontends.stan.translation.text import Translation
from mixwell.model.init_values import init_refusal
from mixwell.model.interface import Model
from mixwell.numerics.arrays import Floats
from mixwell.numerics.density import Density


def translated(model: Model, reduce: Callable[[Model], Model]) -> Model:
    """The same posterior, for sampling only. `reduce` is what model text goes through."""
    if isinstance(model, StanModel) and model.translation:
        return TranslatedModel(model, model.translation, reduce(model.translation.model))
    return model


class TranslatedModel(StanModel):
    """Its positions are those of `text`."""

    def __init__(self, program: StanModel, translation: Translation, text: Model) -> None:
        vars(self).update(vars(program))
        self._translation, self._text = translation, text
        self.dimension, self.has_steps = text.dimension, text.has_steps
        shape = min(text.form.shape, program.form.shape)
        self.form = replace(text.form, shape=shape, data_values=program.form.data_values)

    @property
    def first_centring(self) -> Floats:
        return self._text.first_centring

    def density(self, centring: Floats, *, gradient: bool) -> Density:
        return self._text.density(centring, gradient=gradient)

    def recentre(self, positions: Floats, centring: Floats) -> tuple[Floats, Floats]:
        return self._text.recentre(positions, centring)

    def centredness(self, position: Floats, centring: Floats) -> dict[str, float]:
        by_site, shares = self._text.centredness(position, centring), dict[str, list[float]]()
        for site in self._translation.sites:
            if site.name in by_site:
                shares.setdefault(site.parameter.name, []).extend([by_site[site.name]] * site.cells.size)
        return {name: float(np.mean(each)) for name, each in shares.items()}

    def values(self, positions: Floats, centring: Floats, seed: int, first_draw: int) -> Floats:
        return self._outputs.values(self._programs(positions, centring, seed, first_draw), seed, first_draw)

    def prior_positions(self, rng: np.random.Generator, count: int) -> Floats:
        return self._text.prior_positions(rng, count)

    def place(self, init: Mapping[str, Any], position: Floats, centring: Floats) -> Floats:
        if not init:
            return position
        # The program checks the names, the shapes and its own bounds.
        self._placed(init, self._programs(position[None], centring)[0])
        sites = [site for site in self._translation.sites if site.parameter.name in init]
        starts = {site.name: site.start(init[site.parameter.name]) for site in sites}
        try:
            return self._text.place(starts, position, centring)
        except InputError as error:
            for site in sites:
                if error.problems[0].pointer == pointer("sampler", "init", site.name):
                    name = site.parameter.name
                    raise init_refusal(name, str(error).replace(site.name, name)) from None
            raise

    def explain(self, positions: Floats, centring: Floats) -> Problem:
        return self._explain_at(self._programs(positions[:1], centring)[0])

    def _programs(self, positions: Floats, centring: Floats, seed: int = 0, first_draw: int = 0) -> Floats:
        """The program's own positions."""
        return self._translation.positions(self._text.values(positions, centring, seed, first_draw))
