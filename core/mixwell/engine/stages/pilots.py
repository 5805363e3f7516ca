"""The search where there is no gradient to follow: short random walks from dispersed starts."""

from dataclasses import replace

import numpy as np

from mixwell.engine.posterior import SEARCH_STREAM, Posterior
from mixwell.engine.stages.starts import PRIOR, USUAL_RADIUS, Found, finite_starts, search_starts
from mixwell.inference.chain import Chain, Window, advance, random_state
from mixwell.inference.kernels import statistics as stat
from mixwell.numerics.arrays import Floats

_OPERATIONS_EACH = 1e8
# Steps for each dimension: where the chains start from the pilots' ends, and where they do not.
_LONG_PILOT, _SHORT_PILOT = 500, 50
_TARGET_ACCEPT = 0.234
# A pilot is near the top if its log density is within this, plus the dimension, of the best.
_NEAR_THE_TOP = 10


def search_by_pilots(posterior: Posterior, found: Found) -> Found:
    rng, density = posterior.rng(SEARCH_STREAM, 0), posterior.density(found.centring)
    # A walk that was asked for finds its own way. Its pilots only tell whether it missed a mode.
    start_at_ends = posterior.method is None and not posterior.sampler.init
    most = (_LONG_PILOT if start_at_ends else _SHORT_PILOT) * density.dimension
    steps = int(max(min(_OPERATIONS_EACH / density.cost, most), _SHORT_PILOT))
    window = Window("adaptive_rwm", found.preconditioner, steps, steps, _TARGET_ACCEPT)
    pilots = []
    for number, start in enumerate(search_starts(posterior, rng)[0]):
        pilots.append(Chain.at(window, start, 1.0, random_state(posterior.seed, SEARCH_STREAM, 0, number)))
        while not pilots[-1].done:
            advance(pilots[-1], density)
    ends = np.array([pilot.position for pilot in pilots])
    values = np.array([pilot.last[stat.LP] for pilot in pilots])
    if start_at_ends:
        starts = _spread_over_the_top(ends, values, posterior.sampler.chains)
    else:
        radii = np.full(posterior.sampler.chains, PRIOR if posterior.model.has_jumps else USUAL_RADIUS)
        starts = finite_starts(posterior, radii, rng, found.centring)[0]
    return replace(found, starts=starts, candidates=tuple(zip(values.tolist(), ends, strict=True)))


def _spread_over_the_top(ends: Floats, values: Floats, count: int) -> Floats:
    """The best, and then always the farthest from those taken."""
    chosen, ends = [ends[np.argmax(values)]], ends[values > values.max() - _NEAR_THE_TOP - ends.shape[1]]
    while len(chosen) < count:
        distances = np.min([np.abs(ends - end).sum(axis=1) for end in chosen], axis=0)
        chosen.append(ends[np.argmax(distances)])
    return np.array(chosen)
