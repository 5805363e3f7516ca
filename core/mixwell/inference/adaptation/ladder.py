"""Tuning of parallel tempering: levels are placed so that all swaps fail equally often."""

import math

import numpy as np

from mixwell.inference.adaptation.windows import Adapted, Observed
from mixwell.inference.kernels.ladder import BETA, POINT, REJECTIONS, ladder_of

_FEWEST_LEVELS, _MOST_LEVELS = 4, 64
# A slice's width, as a multiple of the mean distance that it moved. For a normal that is about one sd.
_WIDTH_IN_MOVES = 6.0
# The reference counts as a level this far below the next, in log β.
_BELOW_THE_LOWEST = 4.0


def adapt_ladder(seen: Observed) -> Adapted:
    """The last window tunes the widths alone, since new axes would outdate them."""
    d, memories = seen.density.dimension, np.array(seen.memories)
    levels, axes = memories[:, 2 * d :], memories[0, d : 2 * d, :d]
    pooled = levels.mean(axis=0)
    old_widths, travelled = np.split(pooled[:, POINT + d :], 2, axis=1)
    widths = np.where(travelled > 0, _WIDTH_IN_MOVES * travelled / (seen.steps / 2), old_widths)
    if len(seen.windows_left) > 1 and seen.usable:
        axes = np.linalg.eigh(np.atleast_2d(np.cov(seen.z.reshape(-1, d).T)))[1].T

    # The barrier is the sum of the rejection rates. Twice that many levels give the most round trips.
    barrier = np.append(0, np.cumsum(np.maximum(pooled[:-1, REJECTIONS] / seen.steps, 1e-6)))
    count = min(max(math.ceil(2 * barrier[-1]) + 1, _FEWEST_LEVELS), _MOST_LEVELS)
    log_betas = np.log(pooled[1:, BETA])
    places = np.interp(np.linspace(0, barrier[-1], count), barrier, np.arange(len(barrier)))
    betas = np.exp(
        np.interp(places, np.arange(len(barrier)), np.append(log_betas[0] - _BELOW_THE_LOWEST, log_betas))
    )
    betas[0], betas[-1] = 0, 1
    # The reference's own replica may lie where the posterior has no density.
    nearest = np.maximum(np.rint(places).astype(int), 1)
    adapted = [ladder_of(axes, betas, own[nearest, POINT : POINT + d], widths[nearest]) for own in levels]
    return Adapted(seen.preconditioner, seen.step_sizes, seen.windows_left, memories=adapted)
