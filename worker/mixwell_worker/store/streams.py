"""Streams of draws, as immutable segments in blobs followed by a tail in Redis.

A segment is a range of draws. Where its `width` is known it is stored column by column, so one variable is
one range of bytes in each segment. The tail collects the small chunks of a running job, so that each commit
of a slow sampler does not make a blob. An ended job has none.
"""

import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from mixwell.numerics.arrays import Floats, Ints
from mixwell.storage.draws import ColumnReader
from mixwell_worker.store.blobs.base import BlobMissing, BlobStore, Range, in_chunks
from mixwell_worker.store.connection import Connection
from mixwell_worker.store.records import Lease, StoreError, key

FLUSH_BYTES = 2**21  # A tail that would reach this becomes a segment.
_MAX_JOB_TAIL_BYTES = 2**24  # Past this, a job's tails are flushed at the size below.
_CROWDED_FLUSH_BYTES = 2**16
_SEGMENT_BYTES = 2**22  # Unless one draw is larger.
_READ_BYTES, _READ_RANGES = 2**22, 256  # The most that one trip to the blob store reads.
_MERGE_GAP_BYTES = 2**16  # Reading this much costs less than another request.

Widths = Mapping[str, int]
"""The numbers in one draw, by group. A group that is left out is stored as it comes."""


class Segment(NamedTuple):
    blob: str
    start: int
    size: int
    width: int


Segments = dict[str, list[Segment]]


def pack(
    blob: str, streams: Iterable[tuple[str, Iterable[bytes]]], widths: Widths, segments: Segments
) -> Iterator[bytes]:
    """The content of a blob that holds the streams. Fills `segments` as it goes."""
    offset = 0
    for name, chunks in streams:
        width = widths.get(name.partition("/")[0]) or 1
        for content in in_chunks(chunks, 8 * width * max(1, _SEGMENT_BYTES // (8 * width))):
            columns = 1 if len(content) % (8 * width) else width
            segments.setdefault(name, []).append(Segment(blob, offset, len(content), columns))
            offset += len(content)
            yield _transposed(content, -1, columns) if columns > 1 else content


def _transposed(content: bytes, *shape: int) -> bytes:
    return np.frombuffer(content, "<u8").reshape(shape).T.tobytes()


def _parse(lines: bytes) -> list[Segment]:
    return [
        Segment(blob, *map(int, numbers)) for blob, *numbers in map(str.split, lines.decode().splitlines())
    ]


def stream_sizes(index: Mapping[bytes, bytes]) -> dict[str, int]:
    """From a job's hash of segments."""
    return {name.decode(): sum(segment.size for segment in _parse(lines)) for name, lines in index.items()}


def segments_argument(segments: Segments) -> dict[str, Any]:
    return {name: list(map(tuple, listed)) for name, listed in segments.items()}


@dataclass(frozen=True)
class StreamChanges:
    discard: Collection[str] = ()
    chunks: Sequence[tuple[str, bytes]] = ()
    """To append, after discarding."""
    widths: Widths = field(default_factory=dict)
    is_last: bool = False
    rewritten: Mapping[str, Iterable[bytes]] = field(default_factory=dict)
    """Whole streams, which need not fit in memory. Each must also be discarded."""


def write_changes(
    connection: Connection, lease: Lease, changes: StreamChanges
) -> tuple[dict[str, Any], list[bytes]]:
    """Write the lease's blob, if one is due. Gives the arguments and payloads that commit the changes."""
    location, client = connection.location(), connection.redis
    stored = client.hgetall(key("job", lease.job, "tails")) if changes.chunks or changes.is_last else {}
    tails = {
        name.decode(): int(size) for name, size in stored.items() if name.decode() not in changes.discard
    }
    added: dict[str, list[bytes]] = {name: [] for name in tails if changes.is_last}
    for name, chunk in changes.chunks:
        if chunk:
            added.setdefault(name, []).append(chunk)
    sizes = tails | {name: tails.get(name, 0) + sum(map(len, chunks)) for name, chunks in added.items()}
    least = FLUSH_BYTES if sum(sizes.values()) <= _MAX_JOB_TAIL_BYTES else _CROWDED_FLUSH_BYTES
    due = {name: added.pop(name) for name in list(added) if changes.is_last or sizes[name] >= least}
    flushed = {name: tails[name] for name in due if name in tails}
    pipeline = client.pipeline(transaction=False)
    for name in flushed:
        pipeline.get(key("job", lease.job, "tail", name))
    for name, tail in zip(flushed, pipeline.execute(), strict=True):
        due[name].insert(0, tail or b"")  # If it is gone so is the lease, and the commit will be ignored.
    segments: Segments = {}
    if streams := [*due.items(), *changes.rewritten.items()]:
        location.blobs.put(lease.blob, pack(lease.blob, streams, changes.widths, segments))
    arguments = {
        "blob": lease.blob,
        "discard": list(changes.discard),
        "flushed": flushed,
        "segments": segments_argument(segments),
        "tails": list(added),
    }
    return arguments | location.identity, [b"".join(chunks) for chunks in added.values()]


def _in_batches(blobs: BlobStore, ranges: Iterable[Range]) -> Iterator[bytes]:
    batch: list[Range] = []
    size = 0
    for wanted in ranges:
        if batch and (size + wanted.size > _READ_BYTES or len(batch) == _READ_RANGES):
            yield from blobs.read(batch)
            batch, size = [], 0
        batch.append(wanted)
        size += wanted.size
    yield from blobs.read(batch)


def read_ranges(blobs: BlobStore, ranges: Iterable[Range]) -> Iterator[bytes]:
    """Ranges of any size, in bounded chunks."""
    pieces = (
        Range(name, start + offset, min(_READ_BYTES, size - offset))
        for name, start, size in ranges
        for offset in range(0, size, _READ_BYTES)
    )
    return _in_batches(blobs, pieces)


class StoredStreams(ColumnReader):
    """Reads one job's streams. Raises `StoreError`, rather than ending short, if the job is deleted."""

    def __init__(self, connection: Connection, job_id: str) -> None:
        self._connection, self._job_id = connection, job_id

    def _key(self, *parts: str) -> str:
        return key("job", self._job_id, *parts)

    def _index(self, name: str) -> tuple[list[Segment], bytes]:
        pipeline = self._connection.redis.pipeline().exists(self._key()).hget(self._key("segments"), name)
        exists, lines, tail = pipeline.get(self._key("tail", name)).execute()
        if not exists:
            raise StoreError("not-found")
        return _parse(lines or b""), tail or b""

    def _read(self, ranges: Iterable[Range]) -> Iterator[bytes]:
        try:
            yield from _in_batches(self._connection.location().blobs, ranges)
        except BlobMissing:
            if not self._connection.redis.exists(self._key()):
                raise StoreError("not-found") from None
            raise

    def __call__(self, name: str) -> Iterator[bytes]:
        segments, tail = self._index(name)
        contents = self._read(Range(*segment[:3]) for segment in segments)
        for segment, content in zip(segments, contents, strict=True):
            yield _transposed(content, segment.width, -1) if segment.width > 1 else content
        if tail:
            yield tail

    def column_blocks(self, name: str, width: int, columns: Ints) -> Iterator[Floats] | None:
        segments, tail = self._index(name)
        if not len(columns) or len(tail) % (8 * width) or any(each.width != width for each in segments):
            return None
        rest = [np.frombuffer(tail, "<f8").reshape(-1, width)[:, columns]] if tail else []
        return itertools.chain(self._columns(segments, columns) if segments else (), rest)

    def _columns(self, segments: list[Segment], columns: Ints) -> Iterator[Floats]:
        column_bytes = [segment.size // segment.width for segment in segments]
        wanted = np.unique(columns)
        gaps = np.flatnonzero((np.diff(wanted) - 1) * max(column_bytes) > _MERGE_GAP_BYTES)
        runs = [range(run[0], run[-1] + 1) for run in np.split(wanted, gaps + 1)]
        places = np.searchsorted(np.concatenate(runs), columns)
        contents = self._read(
            Range(segment.blob, segment.start + run.start * size, len(run) * size)
            for segment, size in zip(segments, column_bytes, strict=True)
            for run in runs
        )
        for size in column_bytes:
            content = b"".join(itertools.islice(contents, len(runs)))
            yield np.frombuffer(content, "<f8").reshape(-1, size // 8)[places].T
