"""Blobs that are written outside a lease: a job's data, and the draws of a job that is imported."""

import contextlib
import hashlib
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from mixwell.storage.draws import Layout
from mixwell_worker.store.connection import Connection
from mixwell_worker.store.faults import STORE_FAULTS
from mixwell_worker.store.streams import Segments, pack, segments_argument

INLINE_DATA_BYTES = 4096  # Data up to this size stays in Redis, which spares a small job two syncs.


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


@dataclass(frozen=True)
class StoredData:
    """A job's encoded data, which need not be in memory."""

    digest: str
    size: int
    chunks: Callable[[], Iterable[bytes]]
    base: "StoredData | None" = None
    """Stored data that these rows follow. `digest` is then that of the whole, and `size` is not."""

    @property
    def whole_size(self) -> int:
        return self.size + (self.base.whole_size if self.base else 0)

    @classmethod
    def of(cls, content: bytes) -> "StoredData":
        return cls(digest(content), len(content), lambda: [content])


@contextlib.contextmanager
def _upload(connection: Connection, size: int) -> Iterator[str]:
    """A name for a blob, which becomes garbage unless an operation within the block refers to it."""
    name = secrets.token_hex(16)
    connection.call("begin_upload", blob=name, size=size)
    try:
        yield name
    finally:
        with contextlib.suppress(*STORE_FAULTS):  # It then expires.
            connection.call("end_upload", blob=name)


def with_data(
    connection: Connection, data: StoredData, attempt: Callable[..., dict[str, Any]]
) -> dict[str, Any]:
    """Run an operation that needs data, which is uploaded only if the store lacks it."""
    attempt = partial(attempt, data_size=data.size, data_base=data.base and data.base.digest)
    answer = attempt([b"".join(data.chunks())] if data.size <= INLINE_DATA_BYTES else [])
    while "needs_data" in answer:
        with _upload(connection, data.size) as name:
            location = connection.location()
            location.blobs.put(name, data.chunks())
            answer = attempt([], data_blob=name, **location.identity)
    return answer


def widths_of(layout: Layout) -> dict[str, int]:
    return {name: group.stored_width for name, group in layout.groups.items()}


def import_job(
    connection: Connection,
    operation: str,
    state: Mapping[str, Any],
    fields: Mapping[str, bytes],
    streams: Iterable[tuple[str, Iterable[bytes]]],
    data: StoredData,
) -> bool:
    """Store an ended job whole, or an unfinished one to start over. False if that had already been done."""
    location = connection.location()
    segments: Segments = {}
    with contextlib.ExitStack() as stack:
        blob = None
        if state.get("ended") and state["stream_bytes"]:
            blob = stack.enter_context(_upload(connection, state["stream_bytes"]))
            widths = widths_of(Layout.model_validate_json(fields["layout"])) if "layout" in fields else {}
            location.blobs.put(blob, pack(blob, streams, widths, segments))
        arguments = {
            "job": state,
            "fields": list(fields),
            "blob": blob,
            "segments": segments_argument(segments),
        }

        def attempt(content: Sequence[bytes], **more: Any) -> dict[str, Any]:
            return connection.call(
                operation, [*fields.values(), *content], **arguments | more | location.identity
            )[0]

        return bool(with_data(connection, data, attempt)["imported"])
