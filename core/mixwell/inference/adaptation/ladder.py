"""The ladder of parallel tempering, and its tuning: levels are placed so that all swaps fail equally often.

A chain's memory has a row for each of 2d directions, and then one for each level, the reference first.
"""

import math

import numpy as np

from mixwell.inference.adaptation.windows import Adapted, Observed
from mixwell.numerics.arrays import Floats

# A level's row. What stands from FROM_REFERENCE to the end of the point belongs to the replica, and is
# swapped. After the point come the slice's width in each direction, and then the distance travelled in each.
BETA, SCANS, REJECTIONS, FROM_REFERENCE, LP, LQ, POINT = range(7)

_FIRST_LEVELS, _FIRST_BETA = 12, 1e-5
_FEWEST_LEVELS, _MOST_LEVELS = 4, 64
_FIRST_WIDTH = 8.0
# A slice's width, as a multiple of the mean distance that it moved. For a normal that is about one sd.
_WIDTH_IN_MOVES = 6.0
# The reference counts as a level this far below the next, in log β.
_BELOW_THE_LOWEST = 4.0


def first_ladder(z: Floats) -> Floats:
    """With every replica at this whitened point."""
    d, betas = len(z), np.append(0, np.geomspace(_FIRST_BETA, 1, _FIRST_LEVELS - 1))
    return _memory(np.eye(d), betas, np.tile(z, (len(betas), 1)), np.full((len(betas), 2 * d), _FIRST_WIDTH))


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
    adapted = [_memory(axes, betas, own[nearest, POINT : POINT + d], widths[nearest]) for own in levels]
    return Adapted(seen.preconditioner, seen.step_sizes, seen.windows_left, memories=adapted)


def _memory(axes: Floats, betas: Floats, points: Floats, widths: Floats) -> Floats:
    d = len(axes)
    memory = np.zeros((2 * d + len(betas), POINT + 5 * d))
    memory[:d, :d], memory[d : 2 * d, :d] = np.eye(d), axes
    memory[2 * d :, BETA], memory[2 * d :, POINT : POINT + 3 * d] = betas, np.hstack([points, widths])
    return memory
