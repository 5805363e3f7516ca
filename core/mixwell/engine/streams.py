"""Changes to a job's streams that are not stored yet, laid over those that are."""

from collections.abc import Iterator

from mixwell.numerics.arrays import Floats
from mixwell.storage.draws import Reader, read_array, stream_name


class Streams:
    def __init__(self, stored: Reader = lambda name: (), added: dict[str, list[bytes]] | None = None) -> None:
        self._stored = stored
        self.added = {} if added is None else added
        self.discarded: list[str] = []

    def read(self, name: str) -> Iterator[bytes]:
        if name not in self.discarded:
            yield from self._stored(name)
        yield from self.added.get(name, ())

    def append(self, group: str, chain: int, rows: Floats) -> None:
        if rows.size:
            self.added.setdefault(stream_name(group, chain), []).append(
                rows.astype("<f8", copy=False).tobytes()
            )

    def discard(self, group: str, chains: int) -> None:
        for name in (stream_name(group, chain) for chain in range(chains)):
            self.added.pop(name, None)
            if name not in self.discarded:
                self.discarded.append(name)

    def array(self, group: str, chains: int, rows: int, width: int) -> Floats:
        """The first rows of each chain."""
        return read_array(self.read, group, (chains, rows, width))

    def chunks(self) -> dict[str, bytes]:
        return {name: b"".join(chunks) for name, chunks in self.added.items()}
