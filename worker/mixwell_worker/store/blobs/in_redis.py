"""Blobs in Redis, for APIs and workers that share nothing else."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from mixwell_worker.store.blobs.base import (
    BlobStore,
    Range,
    in_chunks,
)
from mixwell_worker.store.records import key

CHUNK_BYTES = 2**20 - 64  # With Redis's own header, a whole MiB would fall into the next size class.


class RedisBlobs(BlobStore):
    """A string for each chunk, so that Redis serves others between them."""

    # `allow-oom`, since the room was reserved, and a job must be able to end.
    _PUT = """#!lua flags=allow-oom
        redis.call('HINCRBY', KEYS[1], ARGV[1], #ARGV[2] - redis.call('STRLEN', KEYS[2]))
        redis.call('SET', KEYS[2], ARGV[2])"""
    _SIZES = key("blob_sizes")

    def __init__(self, redis: Any) -> None:
        self._redis = redis
        self._put = redis.register_script(self._PUT)

    def size(self, name: str) -> int:
        return int(self._redis.hget(self._SIZES, name) or 0)

    def has(self, name: str) -> bool:
        return bool(self._redis.exists(key("blob", name, "0")))

    def put(self, name: str, parts: Iterable[bytes]) -> None:
        for index, chunk in enumerate(in_chunks(parts, CHUNK_BYTES)):
            self._put(keys=[self._SIZES, key("blob", name, str(index))], args=[name, chunk])

    def _read(self, ranges: Sequence[Range]) -> list[bytes]:
        pipeline, counts = self._redis.pipeline(transaction=False), []
        for name, start, size in ranges:
            indices = range(start // CHUNK_BYTES, (start + size - 1) // CHUNK_BYTES + 1)
            for index in indices:
                first = start - index * CHUNK_BYTES
                pipeline.getrange(key("blob", name, str(index)), max(0, first), first + size - 1)
            counts.append(len(indices))
        pieces = iter(pipeline.execute())
        return [b"".join(itertools.islice(pieces, count)) for count in counts]

    def delete(self, names: Sequence[str]) -> None:
        for name in names:
            chunks = [key("blob", name, str(index)) for index in range(self.size(name) // CHUNK_BYTES + 1)]
            self._redis.unlink(*chunks)
            self._redis.hdel(self._SIZES, name)

    def names(self) -> Iterator[str]:
        return (name.decode() for name, _ in self._redis.hscan_iter(self._SIZES, count=1000))
