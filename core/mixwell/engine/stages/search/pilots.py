"""The search of a density with steps or whole numbers: short random walks from dispersed starts."""

import math
from dataclasses import dataclass, replace

import numpy as np

from mixwell.engine.posterior import SEARCH_STREAM, Posterior
from mixwell.engine.stages.search import proposals
from mixwell.engine.stages.search.found import SearchTask
from mixwell.engine.stages.search.starts import finite_starts, first_radii, with_starts
from mixwell.engine.streams import Streams
from mixwell.inference.chain import Chain, Window, advance, random_state
from mixwell.inference.kernels import statistics as stat
from mixwell.inference.mixture import Mixture
from mixwell.inference.modes.laplace import OPTIMISER_EVALUATIONS
from mixwell.inference.modes.lbfgs import optimise
from mixwell.inference.modes.tails import scales_and_bounded
from mixwell.inference.preconditioner import Preconditioner
from mixwell.inference.target import target_of, values_at
from mixwell.numerics.arrays import Floats

_PILOTS = 32
# The pilots start from the best of up to so many optimiser runs, or plain evaluations, within so many
# operations.
_MOST_CANDIDATES, _CANDIDATE_OPERATIONS = 1024, 3e8
_EVALUATIONS_PER_RUN = 50
_OPERATIONS_EACH, _STEPS_PER_DIMENSION, _FEWEST_STEPS = 1e8, 300, 50
_TARGET_ACCEPT = 0.234


@dataclass
class Pilots(SearchTask):
    """Until it is done, its starts are those of the pilots that have yet to run."""

    def work(self, posterior: Posterior, streams: Streams) -> None:
        rng, found = posterior.rng(SEARCH_STREAM, self.rounds), self.found
        self.rounds += 1
        if self.rounds == 1:
            self.found = replace(found, starts=_pilot_starts(posterior, found.centring, rng), strays=())
            return
        density = posterior.density(found.centring, gradient=False)
        steps = int(
            max(min(_OPERATIONS_EACH / density.cost, _STEPS_PER_DIMENSION * density.dimension), _FEWEST_STEPS)
        )
        count = max(int(_OPERATIONS_EACH / density.cost / steps), 1)
        window = Window(
            "adaptive_rwm",
            Mixture.of_one(Preconditioner.identity(density.dimension)),
            steps,
            steps,
            _TARGET_ACCEPT,
        )
        ends = list(found.strays)
        for start in found.starts[:count]:
            pilot = Chain.at(window, start, 1.0, random_state(posterior.seed, SEARCH_STREAM, 0, len(ends)))
            while not pilot.done:
                advance(pilot, density)
            ends.append((float(pilot.last[stat.LP]), pilot.position))
        self.found = replace(found, starts=found.starts[count:], strays=tuple(ends))
        if not len(self.found.starts):
            self.found, self.done = with_starts(posterior, self.found, rng), True


def _pilot_starts(posterior: Posterior, centring: Floats, rng: np.random.Generator) -> Floats:
    """Half are dispersed, and half the best of many. The optimiser can follow a density between steps."""
    model, effort = posterior.model, posterior.sampler.search * posterior.criteria.search_effort
    half = max(math.ceil(effort * _PILOTS / 2), 2)
    dispersed, values = finite_starts(posterior, first_radii(half), rng, centring, at_init=2)
    density, identity = posterior.search_density(centring), Preconditioner.identity(model.dimension)
    affordable = _CANDIDATE_OPERATIONS / identity.step_cost(density) / _EVALUATIONS_PER_RUN
    scales, bounded = scales_and_bounded(
        density, dispersed[values.argmax()], np.array(model.form.key_coordinates, np.int64)
    )
    kinds = proposals.CoordinateKinds(scales.tolist(), bounded.tolist())
    points = np.vstack(
        [
            dispersed,
            proposals.dispersed(model, int(effort * min(affordable, _MOST_CANDIDATES)) + 1, kinds, rng),
        ]
    )
    if model.has_gradient:
        target = target_of(density, identity)
        ends = optimise(target, points, OPTIMISER_EVALUATIONS)
        best = ends.points[np.argmax(np.fmax(ends.values, -np.inf))]
        held = proposals.with_a_scale_held(density, identity.moved_to(best), scales)
        points = np.vstack([ends.points, optimise(target, held, OPTIMISER_EVALUATIONS).points])
    values = values_at(posterior.density(centring, gradient=False), points)
    highest = np.argsort(-values)[: min(half, np.isfinite(values).sum())]
    return np.vstack([dispersed, points[highest]])
