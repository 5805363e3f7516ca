"""The kept draws, read a block of columns at a time, so that memory does not grow with their number."""

from collections.abc import Iterable
from dataclasses import fields
from functools import cached_property, partial

import numpy as np

from mixwell.analysis.diagnostics import Statistics, summarise
from mixwell.engine.streams import Streams
from mixwell.numerics.angles import unwrapped
from mixwell.numerics.arrays import Flags, Floats
from mixwell.storage.draws import Packing

# Small blocks reuse memory, which is faster than new. But each is a read from every stored segment.
_LEAST_BLOCK_VALUES, BLOCK_VALUES, _BLOCKS = 2**21, 2**24, 16


class KeptDraws:
    def __init__(self, streams: Streams, chains: int, draws: int, packing: Packing) -> None:
        width, self._packing = packing.width, packing
        self.size = chains * draws * width
        self._read = partial(streams.array, "posterior", chains, draws, width)
        step = max(1, min(max(self.size // _BLOCKS, _LEAST_BLOCK_VALUES), BLOCK_VALUES) // (chains * draws))
        self._blocks = [slice(start, start + step) for start in range(0, width, step)]

    @cached_property
    def whole(self) -> Floats:
        """Chains × draws × columns. Look at `size` first."""
        return self._packed[..., self._packing.places]

    @cached_property
    def _packed(self) -> Floats:
        return self._read()

    def _each_block(self) -> Iterable[Floats]:
        return map(self._read, self._blocks) if len(self._blocks) > 1 else [self._packed]

    def summarise(self, circular: Flags | None = None) -> Statistics:
        """`circular` marks the columns that are angles."""
        circular = None if circular is None else circular[self._packing.columns]
        blocks, places = zip(self._each_block(), self._blocks, strict=True), self._packing.places
        parts = [
            summarise(each if circular is None else unwrapped(each, circular[at])) for each, at in blocks
        ]
        names = (field.name for field in fields(Statistics))
        return Statistics(
            *(np.concatenate([getattr(part, name) for part in parts])[places] for name in names)
        )

    @cached_property
    def extremes(self) -> Floats:
        """The least and the greatest draw of each column, as two rows."""
        ends = [(block.min(axis=(0, 1)), block.max(axis=(0, 1))) for block in self._each_block()]
        return np.hstack(ends)[:, self._packing.places]
