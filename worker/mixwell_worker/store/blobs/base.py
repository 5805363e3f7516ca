"""What a blob store does. A blob is written once, whole and durably, and then read by ranges."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple


class Range(NamedTuple):
    blob: str
    start: int
    size: int


class Disk(NamedTuple):
    free_bytes: int
    """Beyond the margin, so it may be negative."""
    is_full: bool
    """Half of the margin is gone too, so that even work whose room was reserved must wait."""


class BlobError(Exception):
    """The blob store failed. The message names the cause, and holds no credentials or users' data."""


class BlobStoreFull(BlobError):
    def __init__(self) -> None:
        super().__init__("The blob store's disk is full.")


class BlobStoreDenied(BlobError):
    """Waiting will not help: the settings or the permissions are wrong."""


class BlobMissing(BlobError):
    def __init__(self) -> None:
        super().__init__(
            "A blob is missing from the blob store, or cut short. Restore the job from a backup."
        )


def in_chunks(parts: Iterable[bytes], size: int) -> Iterator[bytes]:
    """The same bytes in chunks of `size`, and a shorter last one."""
    pending = bytearray()
    for part in parts:
        view = memoryview(part)
        while len(pending) + len(view) >= size:
            taken = size - len(pending)
            yield b"".join((pending, view[:taken]))
            pending, view = bytearray(), view[taken:]
        pending += view
    if pending:
        yield bytes(pending)


class BlobStore(ABC):
    stalled_seconds = 0.0
    """Adds up the calls that hung, whose time is not charged to jobs."""

    @abstractmethod
    def put(self, name: str, parts: Iterable[bytes]) -> None:
        """Once this returns, the blob survives a crash."""

    @abstractmethod
    def _read(self, ranges: Sequence[Range]) -> list[bytes]: ...

    @abstractmethod
    def delete(self, names: Sequence[str]) -> None:
        """A name that does not exist is no error."""

    @abstractmethod
    def names(self) -> Iterator[str]: ...

    def create(self) -> None:  # noqa: B027
        """Make the place itself, before its first blob."""

    def disk(self) -> Disk | None:
        return None

    def read(self, ranges: Sequence[Range]) -> list[bytes]:
        contents = self._read(ranges)
        if any(len(content) != wanted.size for content, wanted in zip(contents, ranges, strict=True)):
            raise BlobMissing
        return contents
