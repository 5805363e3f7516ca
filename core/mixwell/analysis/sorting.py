"""A bucket sort for draws: linear in time if they are smoothly spread, and several times NumPy's speed."""

import math

import numpy as np
from numpy.typing import NDArray

from mixwell.numerics.arrays import Floats, Ints
from mixwell.numerics.jit import jit_leaf

_SAMPLE_SIZE = 32
_MOVES_PER_VALUE = 12  # Past this, a comparison sort is quicker.


class Sorter:
    """Sorts vectors of one length into `ordered`, and keeps in `order` where each value came from."""

    def __init__(self, length: int) -> None:
        self.ordered = np.empty(length)
        self.order = np.empty(length, np.int64)
        self._buckets = np.empty(length, np.uint32)
        self._starts = np.empty(2 * length + 1, np.uint32)

    def sort(self, values: Floats) -> None:
        """NaN goes last."""
        if not _bucket_sort(values, self.ordered, self.order, self._buckets, self._starts):
            self.order[:] = values.argsort()
            self.ordered[:] = values[self.order]


@jit_leaf
def _insertion_sort(values: Floats, order: Ints, moves: int) -> bool:
    """Gives up after `moves`."""
    for i in range(1, len(values)):
        value = values[i]
        if value < values[i - 1]:
            origin, j = order[i], i
            while j > 0 and value < values[j - 1]:
                values[j], order[j] = values[j - 1], order[j - 1]
                j -= 1
            values[j], order[j] = value, origin
            moves -= i - j
            if moves < 0:
                return False
    return True


@jit_leaf
def _bucket_sort(
    values: Floats, ordered: Floats, order: Ints, buckets: NDArray[np.uint32], starts: NDArray[np.uint32]
) -> bool:
    """Into buckets, then an insertion sort. Gives up, with False, if many values share a bucket."""
    count = len(values)
    total = 0.0
    for i in range(count):
        total += abs(values[i])
    if count < _SAMPLE_SIZE or not math.isfinite(total):
        return False
    for i in range(_SAMPLE_SIZE):
        ordered[i] = values[i * count // _SAMPLE_SIZE]
    _insertion_sort(ordered[:_SAMPLE_SIZE], order, _SAMPLE_SIZE**2)
    centre, spread = ordered[_SAMPLE_SIZE // 2], ordered[3 * _SAMPLE_SIZE // 4] - ordered[_SAMPLE_SIZE // 4]
    inverse = 1 / max(spread, 1e-300)
    for i in range(count):
        # The distribution function of Student's t with two degrees of freedom: cheap, and wide in the tails.
        u = min(max((values[i] - centre) * inverse, -1e4), 1e4)
        buckets[i] = np.int32(count * (1 + u / math.sqrt(1.2 + u * u)))
    starts[:] = 0
    for i in range(count):
        starts[buckets[i]] += 1
    filled = np.uint32(0)
    for bucket in range(len(starts)):
        size = starts[bucket]
        starts[bucket] = filled
        filled += size
    for i in range(count):
        place = starts[buckets[i]]
        starts[buckets[i]] = place + 1
        ordered[place], order[place] = values[i], i
    return _insertion_sort(ordered, order, _MOVES_PER_VALUE * count)
