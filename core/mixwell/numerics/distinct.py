"""The distinct values of a long vector."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mixwell.numerics.arrays import Ints


def distinct(values: NDArray[Any]) -> tuple[NDArray[Any], Ints]:
    """In order, and the place of each value among them. Whole numbers that lie close need no sorting."""
    least = values.min() if values.size else 0
    if values.size and float(values.max()) - float(least) < values.size:
        steps = (values - least).astype(np.int64)
        if (steps + least == values).all():
            occurs = np.bincount(steps) > 0
            return (np.flatnonzero(occurs) + least).astype(values.dtype), (occurs.cumsum() - 1)[steps]
    return np.unique(values, return_inverse=True)
