"""Goes through a model's rows in blocks, so that an array of rows × draws is never held whole."""

from collections.abc import Iterator

import numpy as np

from mixwell.model.interface import Model
from mixwell.numerics.arrays import Ints

_BLOCK_VALUES = 2**17  # A megabyte, so that a model's temporaries stay in the cache.


def rows_per_block(draws: int, block_values: int = _BLOCK_VALUES) -> int:
    return max(8, block_values // draws)


def row_ranges(rows: int, draws: int, block_values: int = _BLOCK_VALUES) -> Iterator[tuple[int, int]]:
    step = rows_per_block(draws, block_values)
    return ((start, min(start + step, rows)) for start in range(0, rows, step))


def fitted_rows(model: Model, rows: int) -> Ints:
    """The number that each fitted row has in the data as it was sent."""
    return np.delete(np.arange(rows + len(model.dropped_rows)), list(model.dropped_rows))
