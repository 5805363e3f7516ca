"""The search before `gibbs`: short chains of its own, from whole numbers that are as unlike as can be.

Each pilot first fits the real numbers to its whole ones, so that a value gets its best chance. One that all
pilots leave is unlikely, and not merely hard to reach. Where they end apart, so do the chains begin.
"""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from mixwell.engine.posterior import SEARCH_KEY, Posterior
from mixwell.engine.stages.search.found import Found, SearchTask
from mixwell.engine.stages.search.optimiser_starts import best_of_many
from mixwell.engine.stages.search.starts import PRIOR, USUAL_RADIUS, finite_starts, with_init
from mixwell.engine.streams import Streams
from mixwell.inference.chain import Chain, Window, advance, random_state
from mixwell.inference.kernels import partners
from mixwell.inference.kernels import statistics as stat
from mixwell.inference.methods import GIBBS
from mixwell.inference.mixture import Mixture
from mixwell.inference.modes.lbfgs import optimise
from mixwell.inference.preconditioner import Preconditioner
from mixwell.inference.target import target_of, values_at
from mixwell.numerics.arrays import Floats
from mixwell.storage.states import Array

_PILOTS, _FEWEST_PILOTS, _STEPS = 20, 4, 60
_FITTING_EVALUATIONS = 60
# For each so many dispersed pilots, one more starts from the best of many optimiser runs.
_ONE_IN = 4
_FIRST_STEP_SIZE, _TARGET_ACCEPT = 0.3, 0.8
# A pilot counts if its log mass is within this, and this for each dimension, of the best.
_MASS_GAP, _MASS_GAP_PER_DIMENSION = 10, 0.5
_LEAST_WHOLE_SPREAD = 0.1
# More batches of pilots follow until those that count make up this share of one.
_SETTLED_SHARE, _MOST_BATCHES = 0.25, 8


@dataclass(frozen=True)
class PilotSummary:
    """Of the second half of a pilot's steps."""

    log_density: float
    log_mass: float
    median: Array
    sd: Array
    end: Array


@dataclass
class GibbsPilots(SearchTask):
    """Until it is done, its starts are those of the pilots that have yet to run."""

    running: Chain | None = None
    rows: list[Array] = field(default_factory=list)
    summaries: list[PilotSummary] = field(default_factory=list)

    def work(self, posterior: Posterior, streams: Streams) -> None:
        if not self.pieces:
            self.found, self.pieces = Found.nothing(posterior.model), 1
            self.found = replace(self.found, starts=_dispersed(posterior, self.found.centring, 0))
        elif self.running is None:
            self.running = self._next_pilot(posterior)
        else:
            self.rows.append(advance(self.running, posterior.search_density(self.found.centring)).kept)
            if self.running.done:
                self.summaries.append(_summary(self.running, np.vstack(self.rows)[_STEPS // 2 :]))
                self.running, self.rows = None, []
                if not len(self.found.starts):
                    self._end_batch(posterior)

    def _end_batch(self, posterior: Posterior) -> None:
        """If few pilots came near the best, the surface is rough, and a better place may yet be found."""
        kept = _near_the_best(self.summaries)
        is_settled = len(kept) >= _SETTLED_SHARE * len(self.summaries) / self.pieces
        if is_settled or self.pieces == _MOST_BATCHES:
            found = _conclusion(posterior, self.found, kept)
            self.found, self.done = replace(found, ended="finished" if is_settled else "out_of_budget"), True
        else:
            self.found = replace(self.found, starts=_dispersed(posterior, self.found.centring, self.pieces))
            self.pieces += 1

    def _next_pilot(self, posterior: Posterior) -> Chain:
        model, density = posterior.model, posterior.search_density(self.found.centring)
        identity, start = Preconditioner.identity(model.dimension), self.found.starts[:1]
        self.found = replace(self.found, starts=self.found.starts[1:])
        fitted = optimise(target_of(density, identity), start, _FITTING_EVALUATIONS).points[0]
        fitted[model.whole_numbers.coordinates] = start[0, model.whole_numbers.coordinates]
        position = fitted if np.isfinite(values_at(density, fitted)) else start[0]
        (memory,) = gibbs_memories(posterior, position[None], _STEPS)
        window = Window(GIBBS.name, Mixture.of_one(identity), _STEPS, target_accept=_TARGET_ACCEPT)
        state = random_state(posterior.seed, SEARCH_KEY, 0, len(self.summaries))
        return Chain.at(window, position, _FIRST_STEP_SIZE, state, memory)


def gibbs_memories(posterior: Posterior, starts: Floats, steps_to_learn: int) -> list[Floats]:
    whole, density = posterior.model.whole_numbers, posterior.search_density(posterior.model.first_centring)
    ranges = whole.coordinates, whole.lower, whole.upper
    return [partners.first_memory(density, *ranges, start, steps_to_learn) for start in starts]


def _dispersed(posterior: Posterior, centring: Floats, batch: int) -> Floats:
    """All the greatest, all the least, and then from the prior and uniform in turn, where possible."""
    whole, rng = posterior.model.whole_numbers, posterior.rng(SEARCH_KEY, 2, batch)
    count = max(
        math.ceil(_PILOTS * posterior.sampler.search * posterior.criteria.search_effort), _FEWEST_PILOTS
    )
    radii = np.resize([USUAL_RADIUS, USUAL_RADIUS, PRIOR, PRIOR], count)
    starts = finite_starts(posterior, radii, rng, centring, at_init=_FEWEST_PILOTS)[0]
    starts[:, whole.coordinates] = np.rint(starts[:, whole.coordinates])
    shares = np.vstack(
        [np.ones_like(whole.lower), 0 * whole.coordinates, rng.random((count - 2, len(whole.lower)))]
    )
    with np.errstate(invalid="ignore"):
        values = np.minimum(whole.lower + np.floor(shares * (whole.upper - whole.lower + 1)), whole.upper)
    spread = starts.copy()
    spread[:, whole.coordinates] = np.where(np.isfinite(values), values, starts[:, whole.coordinates])
    usable = np.isfinite(values_at(posterior.search_density(centring), spread))
    usable[2::2] = False
    starts = np.where(usable[:, None], spread, starts)
    # The real numbers may have modes of their own, far from where these starts lie.
    best = best_of_many(posterior, centring, count // _ONE_IN, rng, starts)[0]
    best[:, whole.coordinates] = np.rint(best[:, whole.coordinates])
    return np.vstack([starts, best])


def _summary(pilot: Chain, rows: Floats) -> PilotSummary:
    positions, log_density = rows[:, stat.COUNT :], float(rows[:, stat.LP].mean())
    volume = np.mean([partners.log_volume(pilot.memory, position) for position in positions])
    median = np.quantile(positions, 0.5, axis=0, method="lower")
    return PilotSummary(
        log_density, log_density + float(volume), median, positions.std(axis=0), pilot.position
    )


def _near_the_best(summaries: list[PilotSummary]) -> list[PilotSummary]:
    gap = _MASS_GAP + _MASS_GAP_PER_DIMENSION * len(summaries[0].end)
    least = max(pilot.log_mass for pilot in summaries) - gap
    return [pilot for pilot in summaries if pilot.log_mass >= least]


def _conclusion(posterior: Posterior, found: Found, kept: list[PilotSummary]) -> Found:
    """The best pilot starts a chain, and then always the farthest from those that have."""
    model, best = posterior.model, max(kept, key=lambda pilot: pilot.log_mass)
    chosen = [best]
    floor = np.full(model.dimension, np.finfo(float).tiny ** 0.5)
    floor[model.whole_numbers.coordinates] = _LEAST_WHOLE_SPREAD

    def distance(a: PilotSummary, b: PilotSummary) -> float:
        return float((np.abs(a.median - b.median) / (a.sd + b.sd + floor)).max())

    while len(chosen) < posterior.sampler.chains:
        chosen.append(max(kept, key=lambda pilot: min(distance(pilot, other) for other in chosen)))
    starts = with_init(posterior, np.array([pilot.end for pilot in chosen]), found.centring)
    if not np.isfinite(values_at(posterior.search_density(found.centring), starts)).all():
        radii = np.full(len(starts), USUAL_RADIUS)
        starts = finite_starts(posterior, radii, posterior.rng(SEARCH_KEY, 1), found.centring)[0]
    starts[:, model.whole_numbers.coordinates] = np.rint(starts[:, model.whole_numbers.coordinates])
    # The checks compare log densities, so each gets the best pilot's, plus its difference in log mass.
    strays = tuple((best.log_density + pilot.log_mass - best.log_mass, pilot.median) for pilot in kept)
    return replace(found, starts=starts, to_cover=strays)
