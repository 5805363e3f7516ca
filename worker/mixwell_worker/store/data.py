"""Reading a job's data, which is in several pieces if rows were appended to it."""

from collections.abc import Iterator
from typing import NamedTuple

from mixwell_worker.store.blobs.base import BlobMissing, Range
from mixwell_worker.store.connection import Connection
from mixwell_worker.store.records import JobState, StoreError, key
from mixwell_worker.store.streams import read_ranges


class Piece(NamedTuple):
    owner: str
    digest: str
    """Of the table up to this piece's last row."""
    base: str | None
    source: bytes | Range

    def chunks(self, connection: Connection) -> Iterator[bytes]:
        if isinstance(self.source, bytes):
            yield self.source
            return
        try:
            yield from read_ranges(connection.location().blobs, [self.source])
        except BlobMissing:
            if (
                connection.redis.hget(key("dataset", self.owner, self.digest), "blob")
                != self.source.blob.encode()
            ):
                raise StoreError("not-found") from None
            raise


def pieces_of(connection: Connection, job: JobState) -> list[Piece]:
    """In the order of their rows."""
    pieces = []
    digest: str | None = job.data
    while digest:
        stored = connection.redis.hgetall(key("dataset", job.owner, digest))
        if not stored:
            raise StoreError("not-found")
        base = stored.get(b"base", b"").decode() or None
        start, size = int(stored.get(b"start", 0)), int(stored.get(b"size", job.data_bytes))
        source = stored[b"content"] if b"content" in stored else Range(stored[b"blob"].decode(), start, size)
        pieces.append(Piece(job.owner, digest, base, source))
        digest = base
    return pieces[::-1]


def data_chunks(connection: Connection, job: JobState) -> Iterator[bytes]:
    for piece in pieces_of(connection, job):
        yield from piece.chunks(connection)
