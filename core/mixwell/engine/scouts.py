"""The search for a random walk, which has no gradient to climb: short walks from dispersed starts."""

import numpy as np

from mixwell.engine.posterior import SEARCH_STREAM, Posterior
from mixwell.engine.starts import PRIOR, USUAL_RADIUS, finite_starts, search_starts
from mixwell.inference import statistics as stat
from mixwell.inference.chain import WALK, Chain, Stretch, advance, random_state
from mixwell.inference.frame import Frame
from mixwell.numerics.arrays import Floats

_OPERATIONS_EACH = 1e8


def scout(posterior: Posterior, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Where the scouts ended, and the density there."""
    dimension, density = posterior.model.dimension, posterior.density(posterior.model.first_centring)
    most = (500 if _starts_from_scouts(posterior) else 50) * dimension
    steps = int(max(min(_OPERATIONS_EACH / density.cost, most), 50))
    stretch = Stretch(WALK, Frame.diagonal(np.zeros(dimension)), steps, steps, target_accept=0.234)
    scouts = []
    for number, start in enumerate(search_starts(posterior, rng)[0]):
        scouts.append(Chain.at(stretch, start, 1.0, random_state(posterior.seed, SEARCH_STREAM, 0, number)))
        while not scouts[-1].done:
            advance(scouts[-1], density)
    return np.array([scout.position for scout in scouts]), np.array([scout.last[stat.LP] for scout in scouts])


def _starts_from_scouts(posterior: Posterior) -> bool:
    """A walk that was asked for does its own climbing. Its scouts only tell whether it missed a mode."""
    return posterior.sampler.method == "auto" and not posterior.sampler.init


def walk_starts(posterior: Posterior, ends: Floats, values: Floats, rng: np.random.Generator) -> Floats:
    model, chains = posterior.model, posterior.sampler.chains
    if not _starts_from_scouts(posterior):
        radii = np.full(chains, PRIOR if model.has_jumps else USUAL_RADIUS)
        return finite_starts(posterior, radii, rng, model.first_centring)[0]
    # Of those that got near the top, take the best and then always the farthest from those taken.
    chosen, ends = [ends[np.argmax(values)]], ends[values > values.max() - 10 - model.dimension]
    while len(chosen) < chains:
        distances = np.min([np.abs(ends - end).sum(axis=1) for end in chosen], axis=0)
        chosen.append(ends[np.argmax(distances)])
    return np.array(chosen)
