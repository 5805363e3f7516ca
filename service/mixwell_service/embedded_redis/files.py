"""The embedded server's files: who wrote them, repair after a power cut, and room on a full disk."""

import contextlib
import logging
import os
import re
import shutil
from pathlib import Path
from typing import NamedTuple

from mixwell_worker.store.blobs.folder import disk_of

_HEADER_BYTES = 256
_BLOCK_BYTES = 2**16
_RESERVE_FILES = 8
_RESERVE_FILE_BYTES, _RESERVE_FILE_SHARE = 2**22, 0.003  # The lesser of these.

log = logging.getLogger(__name__)


class Server(NamedTuple):
    kind: str
    version: tuple[int, int]


def _log_files(folder: Path, kind: str) -> list[Path]:
    """Of the append-only file's parts, the base (`b`) or the increments (`i`), oldest first."""
    parts = folder / "appendonlydir"
    manifest = parts / "appendonly.aof.manifest"
    text = manifest.read_text(errors="replace") if manifest.exists() else ""
    named = (parts / name for name in re.findall(rf"^file (\S+) seq \d+ type {kind}", text, re.MULTILINE))
    return [path for path in named if path.exists()]


def writer_of(folder: Path) -> Server | None:
    for base in _log_files(folder, "b"):
        with base.open("rb") as file:
            if found := re.search(rb"(valkey|redis)-ver.(\d+)\.(\d+)", file.read(_HEADER_BYTES), re.DOTALL):
                return Server(found[1].decode(), (int(found[2]), int(found[3])))
    return None


def trim_zero_tail(folder: Path) -> None:
    """A power cut can leave the log longer than what reached the disk, and the rest reads as zeros.

    No write there was acknowledged. A whole command ends in a newline, and the server drops a partial one.
    """
    for path in _log_files(folder, "i")[-1:]:
        with path.open("r+b") as file:
            size = end = file.seek(0, os.SEEK_END)
            while end:
                start = file.seek(max(0, end - _BLOCK_BYTES))
                end = start + len(file.read(end - start).rstrip(b"\0"))
                if end > start:
                    break
            if end < size:
                file.truncate(end)
                log.warning("cut a zero-filled tail from Redis's log", extra={"bytes": size - end})


def manage_reserve(folder: Path) -> None:
    """Holds some of the disk, and hands it back when something else has filled the rest.

    The server exits if it cannot write, and even deleting a job is a write.
    """
    usage = shutil.disk_usage(folder)
    size = min(_RESERVE_FILE_BYTES, int(_RESERVE_FILE_SHARE * usage.total))
    paths = [folder / f"reserve-{index}" for index in range(_RESERVE_FILES)]
    if usage.free < size / 2:
        for path in [path for path in paths if path.exists()][:1]:
            path.unlink()
            log.warning("the disk is full: gave Redis part of its reserve")
        return
    for path in paths:
        if not path.exists() and disk_of(folder).free_bytes > size:
            with contextlib.suppress(OSError):
                path.write_bytes(os.urandom(size))  # Zeros would take no room on a compressing file system.
