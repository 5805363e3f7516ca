"""Changes to a job's streams that are not stored yet, laid over those that are."""

import itertools
from collections.abc import Iterator

import numpy as np

from mixwell.numerics.arrays import Floats, Ints
from mixwell.storage.draws import ColumnReader, Columns, Reader, read_array, stream_name


class Streams(ColumnReader):
    def __init__(self, stored: Reader = lambda name: (), added: dict[str, list[bytes]] | None = None) -> None:
        self._stored = stored
        self.added = {} if added is None else added
        self.discarded: list[str] = []
        self.size = 0
        """The bytes that have been appended."""

    def read(self, name: str) -> Iterator[bytes]:
        if name not in self.discarded:
            yield from self._stored(name)
        yield from self.added.get(name, ())

    __call__ = read

    def column_blocks(self, name: str, width: int, columns: Ints) -> Iterator[Floats] | None:
        if name in self.discarded or not isinstance(self._stored, ColumnReader):
            return None
        stored = self._stored.column_blocks(name, width, columns)
        added = (
            np.frombuffer(chunk, "<f8").reshape(-1, width)[:, columns] for chunk in self.added.get(name, ())
        )
        return None if stored is None else itertools.chain(stored, added)

    def append(self, group: str, chain: int, rows: Floats) -> None:
        if rows.size:
            self.size += 8 * rows.size
            self.added.setdefault(stream_name(group, chain), []).append(
                rows.astype("<f8", copy=False).tobytes()
            )

    def discard(self, group: str, chains: int) -> None:
        for name in (stream_name(group, chain) for chain in range(chains)):
            self.added.pop(name, None)
            if name not in self.discarded:
                self.discarded.append(name)

    def array(self, group: str, chains: int, rows: int, width: int, columns: Columns = slice(None)) -> Floats:
        """The first rows of each chain."""
        return read_array(self, group, (chains, rows, width), columns)

    def chunks(self) -> dict[str, bytes]:
        return {name: b"".join(chunks) for name, chunks in self.added.items()}
