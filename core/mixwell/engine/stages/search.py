"""The search for modes that comes before the chains, and says where they start."""

import math
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from mixwell.engine.posterior import SEARCH_STREAM, Posterior
from mixwell.engine.stages.base import Stage, Task, Work
from mixwell.engine.stages.pilots import search_by_pilots
from mixwell.engine.stages.starts import Found, around_modes, away_from_modes, search_starts
from mixwell.engine.streams import Streams
from mixwell.inference.modes.laplace import OPTIMISER_EVALUATIONS, is_typical, laplace_mode
from mixwell.inference.modes.lbfgs import optimise
from mixwell.inference.modes.tails import flat_direction, wider_mass
from mixwell.inference.preconditioner import Preconditioner
from mixwell.inference.target import evaluate_rows, target_of
from mixwell.numerics.arrays import Floats
from mixwell.numerics.density import Density

_NEGLIGIBLE_WEIGHT = 1e-4
_MOST_MEASURED = 8
_MOST_CANDIDATES = 4
_STEP_OPERATIONS = 1e9
_CENTRING_ROUNDS, _CENTRING_EVALUATIONS, _CENTRING_SETTLED = 4, 40, 0.05
# A lower mode can outweigh a higher one by being wider, but only by so much, and so much more a dimension.
_WIDTH_ALLOWANCE, _WIDTH_ALLOWANCE_PER_DIMENSION, _WIDTH_DIMENSIONS = 20, 3, 20
_SAME_VALUE, _FLAT_GRADIENT, _SAME_MODE = 0.1, 0.1, 0.5


@dataclass
class SearchTask(Task):
    found: Found
    """Until the task is done, its starts are those still to optimise from."""
    rounds: int = 0
    measured: int = 0
    done: bool = False

    @property
    def fraction(self) -> float:
        return float(self.done)

    def work(self, posterior: Posterior, streams: Streams) -> None:
        if self.found.is_tuned:
            self._search_nearby(posterior, posterior.rng(SEARCH_STREAM))
        elif posterior.uses_gradient:
            self._search_on(posterior, posterior.rng(SEARCH_STREAM, self.rounds))
        else:
            self.found, self.done = search_by_pilots(posterior, self.found), True

    def _search_nearby(self, posterior: Posterior, rng: np.random.Generator) -> None:
        """For a posterior close to one already sampled, whose lesser modes may now lead."""
        self.done, inherited = True, self.found
        if not posterior.uses_gradient:
            return
        density, near = posterior.density(inherited.centring), inherited.preconditioner
        self.found = replace(inherited, candidates=())
        end = optimise(target_of(density, near), np.zeros((1, near.dimension)), OPTIMISER_EVALUATIONS // 3)[
            0
        ][0]
        self._measure(density, near.moved_to(near.positions(end)), rng, shaped=True)
        if inherited.candidates:
            self._optimise_from(density, np.array([position for _, position in inherited.candidates]), rng)
        if self.found.modes:
            self.found = around_modes(posterior, _without_light_modes(self.found), rng)

    def _search_on(self, posterior: Posterior, rng: np.random.Generator) -> None:
        if not self.rounds:
            self._find_first_mode(posterior, rng)
        found = self.found
        density = posterior.density(found.centring)
        if self.rounds:
            cost = OPTIMISER_EVALUATIONS * found.preconditioner.step_cost(density)
            count = max(int(_STEP_OPERATIONS / cost), 1)
            self.found = replace(found, starts=found.starts[count:])
            self._optimise_from(density, found.starts[:count], rng)
        self.rounds, found = self.rounds + 1, self.found
        self.done = not len(found.starts) or found.flat_towards is not None
        if not self.done:
            return
        if found.modes and (slab := wider_mass(density, found.modes[0])):
            found = found.with_mode(slab)
        found = _without_light_modes(found)
        usable = len(found.modes) > 1 or (found.modes and is_typical(density, found.modes[0], rng))
        self.found = (around_modes if usable else away_from_modes)(posterior, found, rng)

    def _find_first_mode(self, posterior: Posterior, rng: np.random.Generator) -> None:
        """From the best start. Hierarchical priors are centred on the way, which gives them a mode."""
        starts, values = search_starts(posterior, rng)
        best, centring, identity = int(np.argmax(values)), self.found.centring, self.found.preconditioner
        point = starts[best][None]
        for _ in range(_CENTRING_ROUNDS if len(centring) else 0):
            before, target = centring, target_of(posterior.density(centring), identity)
            point, centring = posterior.model.recentre(
                optimise(target, point, _CENTRING_EVALUATIONS)[0], before
            )
            if np.abs(centring - before).sum() < _CENTRING_SETTLED * np.abs(before).sum():
                break
        self.found = replace(self.found, centring=centring, starts=np.delete(starts, best, axis=0))
        density = posterior.density(centring)
        point = optimise(target_of(density, identity), point, OPTIMISER_EVALUATIONS)[0]
        self._measure(density, Preconditioner.diagonal(point[0]), rng)

    def _optimise_from(self, density: Density, starts: Floats, rng: np.random.Generator) -> None:
        """Preconditioned by the best mode so far, so that the way back to that mode is short."""
        modes = self.found.modes
        preconditioner, known = (modes[0].preconditioner, 1.0) if modes else (self.found.preconditioner, 0.0)
        target = target_of(density, preconditioner)
        ends, values = optimise(target, preconditioner.whiten(starts), OPTIMISER_EVALUATIONS, known)
        away = np.flatnonzero(np.isfinite(values) & ((ends**2).sum(axis=1) >= known))
        allowance = _WIDTH_ALLOWANCE + _WIDTH_ALLOWANCE_PER_DIMENSION * min(
            density.dimension, _WIDTH_DIMENSIONS
        )
        for row in away[np.argsort(-values[away])]:
            value, end, found = float(values[row]), preconditioner.positions(ends[row]), self.found
            if not found.modes or value > found.modes[0].value - allowance:
                if self.measured < _MOST_MEASURED and not _is_known(found, end):
                    self._measure(density, Preconditioner.diagonal(end), rng)
            elif all(abs(value - other) > _SAME_VALUE for other, _ in found.candidates) and (
                np.abs(evaluate_rows(target, ends[[row]])[1]).max() < _FLAT_GRADIENT
            ):
                self.found = replace(found, candidates=(*found.candidates, (value, end)))

    def _measure(
        self, density: Density, near: Preconditioner, rng: np.random.Generator, *, shaped: bool = False
    ) -> None:
        mode = laplace_mode(density, near, rng, shaped=shaped)
        self.measured += 1 if mode.settled else 3
        if self.found.flat_towards is None:
            self.found = replace(self.found, flat_towards=flat_direction(density, mode))
        if mode.settled and not _is_known(self.found, mode.preconditioner.centre):
            self.found = self.found.with_mode(mode)


@dataclass(frozen=True)
class Searching(Stage):
    phase = "starts"

    def conclude(self, posterior: Posterior, tasks: list[Task], streams: Streams) -> Found:
        return cast(SearchTask, tasks[0]).found


def begin(posterior: Posterior, inherited: Found | None = None) -> Work:
    model = posterior.model
    nothing = Found(
        model.first_centring, Preconditioner.identity(model.dimension), np.empty((0, model.dimension))
    )
    return Work(Searching(), [SearchTask(inherited or nothing)])


def _without_light_modes(found: Found) -> Found:
    modes = found.modes
    heavy = tuple(mode for mode in modes if mode.log_mass >= modes[0].log_mass + math.log(_NEGLIGIBLE_WEIGHT))
    lighter = [(mode.value, mode.preconditioner.centre) for mode in modes[1:]]
    candidates = sorted([*lighter, *found.candidates], key=lambda candidate: -candidate[0])
    return replace(found, modes=heavy, candidates=tuple(candidates[:_MOST_CANDIDATES]))


def _is_known(found: Found, position: Floats) -> bool:
    return any(mode.log_density(position) > mode.value - _SAME_MODE for mode in found.modes)
