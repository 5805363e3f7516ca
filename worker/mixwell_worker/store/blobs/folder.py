"""Blobs as files, in subfolders named by their first two characters."""

import contextlib
import errno
import itertools
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from mixwell_worker.store.blobs.base import (
    BlobError,
    BlobMissing,
    BlobStore,
    BlobStoreDenied,
    BlobStoreFull,
    Disk,
    Range,
)

# Left free on a disk, for Redis's log and whatever else is on it: the lesser of these.
_DISK_MARGIN_BYTES, _DISK_MARGIN_SHARE = 2**30, 0.05


def disk_of(folder: Path) -> Disk:
    usage = shutil.disk_usage(folder)
    margin = min(_DISK_MARGIN_BYTES, int(_DISK_MARGIN_SHARE * usage.total))
    return Disk(usage.free - margin, usage.free < margin / 2)


def sync_folder(folder: Path) -> None:
    """A new name in a folder survives a power cut only after this."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class FolderBlobs(BlobStore):
    """By system calls, since obstore's local store does not sync what it writes."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._synced: set[Path] = set()

    def _path(self, name: str) -> Path:
        return self._root / name[:2] / name

    @contextlib.contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise BlobStoreFull from None
            is_denied = error.errno in (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR)
            message = f"The folder of blob_url cannot be used: {error.strerror}."
            raise (BlobStoreDenied if is_denied else BlobError)(message) from None

    def create(self) -> None:
        with self._translated():
            self._root.mkdir(0o700, parents=True, exist_ok=True)
            for folder in self._root.parents[:2]:
                sync_folder(folder)

    def put(self, name: str, parts: Iterable[bytes]) -> None:
        path = self._path(name)
        temporary = path.with_name(f"{name}.{secrets.token_hex(4)}")
        with self._translated():
            if path.parent not in self._synced:
                # Not the root too: if that is gone, a volume is not mounted.
                path.parent.mkdir(exist_ok=True)
                sync_folder(self._root)
                self._synced.add(path.parent)
            try:
                with temporary.open("wb") as file:
                    file.writelines(parts)
                    file.flush()
                    os.fsync(file.fileno())
                temporary.replace(path)
            except BaseException:
                temporary.unlink(missing_ok=True)
                raise
            sync_folder(path.parent)

    def _read(self, ranges: Sequence[Range]) -> list[bytes]:
        contents: list[bytes] = []
        with self._translated():
            try:
                for name, group in itertools.groupby(ranges, lambda wanted: wanted.blob):
                    with self._path(name).open("rb", buffering=0) as file:
                        contents += (os.pread(file.fileno(), size, start) for _, start, size in group)
            except FileNotFoundError:
                raise BlobMissing from None
        return contents

    def delete(self, names: Sequence[str]) -> None:
        with self._translated():
            for name in names:
                self._path(name).unlink(missing_ok=True)

    def names(self) -> Iterator[str]:
        with self._translated():
            yield from (path.name for path in self._root.glob("??/*"))

    def disk(self) -> Disk | None:
        # Without the folder, reads and writes say so.
        return disk_of(self._root) if self._root.exists() else None
