"""The memory of a chain in parallel tempering. Importing this does not import numba.

It has a row for each of 2d directions, and then one for each level, the reference first.
"""

import numpy as np

from mixwell.numerics.arrays import Floats

# A level's row. What stands from FROM_REFERENCE to the end of the point belongs to the replica, and is
# swapped. After the point come the slice's width in each direction, and then the distance travelled in each.
BETA, SCANS, REJECTIONS, FROM_REFERENCE, LP, LQ, POINT = range(7)

_FIRST_LEVELS, _FIRST_BETA, _FIRST_WIDTH = 12, 1e-5, 8.0


def first_ladder(z: Floats) -> Floats:
    """With every replica at this whitened point."""
    d, betas = len(z), np.append(0, np.geomspace(_FIRST_BETA, 1, _FIRST_LEVELS - 1))
    return ladder_of(
        np.eye(d), betas, np.tile(z, (len(betas), 1)), np.full((len(betas), 2 * d), _FIRST_WIDTH)
    )


def ladder_of(axes: Floats, betas: Floats, points: Floats, widths: Floats) -> Floats:
    d = len(axes)
    memory = np.zeros((2 * d + len(betas), POINT + 5 * d))
    memory[:d, :d], memory[d : 2 * d, :d] = np.eye(d), axes
    memory[2 * d :, BETA], memory[2 * d :, POINT : POINT + 3 * d] = betas, np.hstack([points, widths])
    return memory
