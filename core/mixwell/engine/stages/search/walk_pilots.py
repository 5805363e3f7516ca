"""The search of a density with steps or whole numbers: short random walks from dispersed starts."""

import math
from dataclasses import dataclass, replace

import numpy as np

from mixwell.engine.posterior import SEARCH_KEY, Posterior
from mixwell.engine.stages.search.chain_starts import with_starts
from mixwell.engine.stages.search.found import SearchTask
from mixwell.engine.stages.search.optimiser_starts import best_of_many
from mixwell.engine.stages.search.starts import finite_starts, first_radii
from mixwell.engine.streams import Streams
from mixwell.inference.chain import Chain, Window, advance, random_state
from mixwell.inference.kernels import statistics as stat
from mixwell.inference.mixture import Mixture
from mixwell.inference.preconditioner import Preconditioner
from mixwell.numerics.arrays import Floats

_PILOTS = 32
_OPERATIONS_EACH, _STEPS_PER_DIMENSION, _FEWEST_STEPS = 1e8, 300, 50
_TARGET_ACCEPT = 0.234


@dataclass
class WalkPilots(SearchTask):
    """Until it is done, its starts are those of the pilots that have yet to run."""

    def work(self, posterior: Posterior, streams: Streams) -> None:
        rng, found = posterior.rng(SEARCH_KEY, self.pieces), self.found
        self.pieces += 1
        if self.pieces == 1:
            self.found = replace(found, starts=_pilot_starts(posterior, found.centring, rng), to_cover=())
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
        ends = list(found.to_cover)
        for start in found.starts[:count]:
            pilot = Chain.at(window, start, 1.0, random_state(posterior.seed, SEARCH_KEY, 0, len(ends)))
            while not pilot.done:
                advance(pilot, density)
            ends.append((float(pilot.last[stat.LP]), pilot.position))
        self.found = replace(found, starts=found.starts[count:], to_cover=tuple(ends))
        if not len(self.found.starts):
            self.found, self.done = with_starts(posterior, self.found, rng), True


def _pilot_starts(posterior: Posterior, centring: Floats, rng: np.random.Generator) -> Floats:
    """Half are dispersed, and half the best of many. The optimiser can follow a density between steps."""
    effort = posterior.sampler.search * posterior.criteria.search_effort
    half = max(math.ceil(effort * _PILOTS / 2), 2)
    dispersed = finite_starts(posterior, first_radii(half), rng, centring, at_init=2)[0]
    return np.vstack([dispersed, best_of_many(posterior, centring, half, rng, dispersed)[0]])
