"""Working through a model's rows a block at a time, so that rows × draws is never held whole."""

from collections.abc import Iterator

import numpy as np

from mixwell.analysis.extract import Extract
from mixwell.model.interface import Model
from mixwell.numerics.arrays import Floats, Ints
from mixwell.storage.draws import Draws

_BLOCK_VALUES = 2**17  # A megabyte, so that a model's temporaries stay in the cache.


def row_ranges(rows: int, draws: int) -> Iterator[tuple[int, int]]:
    step = max(8, _BLOCK_VALUES // draws)
    return ((start, min(start + step, rows)) for start in range(0, rows, step))


def fitted_rows(model: Model, rows: int) -> Ints:
    """The number that each fitted row has in the data as it was sent."""
    return np.delete(np.arange(rows + len(model.dropped_rows)), list(model.dropped_rows))


def thinned_values(draws: Draws, most: int) -> Floats:
    """Chains × draws × every column of the posterior, evenly thinned to about `most` draws in all."""
    group = draws.layout.groups["posterior"]
    extract = Extract.whole(draws, "posterior", thin=max(1, -(-group.chains * group.draws // most)))
    return extract.array()
