"""A backup is a zip file: a member for each job and each piece of data, and a manifest that lists the jobs.

Batches, their groups and data sets count as jobs. A job's member is a line of JSON and then its streams. Each
job is read as it stood at one moment, so a backup can be made while the service runs. It does not depend on
the kind of Redis or of blob store.
"""

import contextlib
import os
import secrets
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any

import orjson

from mixwell_worker.store.batches import group_id
from mixwell_worker.store.blobs.base import BlobMissing
from mixwell_worker.store.blobs.folder import sync_folder
from mixwell_worker.store.connection import Connection
from mixwell_worker.store.data import Piece, pieces_of
from mixwell_worker.store.garbage import remove_deleted_groups
from mixwell_worker.store.jobs import LISTS, Jobs
from mixwell_worker.store.opening import check_marker
from mixwell_worker.store.records import FORMAT, JobState, StoreError, key
from mixwell_worker.store.streams import stream_sizes
from mixwell_worker.store.uploads import StoredData, import_job

_MANIFEST = "mixwell-backup.json"
_CHUNK_BYTES = 2**22


class BadBackup(Exception):
    """The file cannot be restored. The message says why."""


class _Writer:
    def __init__(self, connection: Connection, archive: zipfile.ZipFile) -> None:
        self._connection, self._archive = connection, archive
        self._members: dict[tuple[str, str | None], str] = {}
        self.damaged: list[str] = []

    def write(self, job_id: str) -> list[str]:
        """The ids written, in the order in which to restore them. None, if the job is deleted or damaged."""
        try:
            return self._write(job_id)
        except StoreError:
            return []
        except BlobMissing:
            check_marker(self._connection.location())
            self.damaged.append(job_id)
            return []

    def _write(self, job_id: str) -> list[str]:
        redis, name = self._connection.redis, key("job", job_id)
        # Together, so that the segments are those of the state.
        pipeline = redis.pipeline().hgetall(name).hgetall(f"{name}:segments")
        stored, index, lines = pipeline.lrange(f"{name}:groups", 0, -1).execute()
        if not stored:
            raise StoreError("not-found")
        fields = {field.decode(): value.decode() for field, value in stored.items() if field != b"plan"}
        state, groups = JobState.model_validate_json(fields["state"]), []
        if state.kind == "batch":
            fields["groups"] = b"\n".join(lines).decode()
            # The groups that had ended, which never change. The others start again from the batch's data.
            live = orjson.loads(fields["state"])["live"]
            ids = (group_id(job_id, number) for number in range(state.made))
            groups = [written for each in ids if each not in live for written in self.write(each)]
        *bases, (_, data) = [
            (piece.digest, self._member(piece)) for piece in pieces_of(self._connection, state)
        ]
        sizes = stream_sizes(index) if state.ended else {}
        with self._archive.open(f"jobs/{job_id}", "w", force_zip64=True) as member:
            member.write(
                orjson.dumps({"fields": fields, "data": data, "bases": bases, "streams": sizes}) + b"\n"
            )
            for stream in sizes:
                member.writelines(Jobs(self._connection).streams(job_id)(stream))
        if groups and not redis.exists(name):
            raise StoreError("not-found")
        return [*groups, job_id]

    def _member(self, piece: Piece) -> str:
        if (piece.digest, piece.base) not in self._members:
            name = f"data/{secrets.token_hex(16)}"
            with self._archive.open(name, "w", force_zip64=True) as member:
                member.writelines(piece.chunks(self._connection))
            self._members[piece.digest, piece.base] = name
        return self._members[piece.digest, piece.base]


def _listed(jobs: Jobs) -> Iterator[str]:
    """Each owner's oldest first, so that data which has had rows appended is restored before them."""
    for owner in jobs.owners():
        numbered = [
            (job.state.number, job.state.id) for kind in LISTS for job in jobs.each(owner, None, kind)
        ]
        yield from (job_id for _, job_id in sorted(numbered))


def write_backup(connection: Connection, path: Path) -> tuple[int, list[str]]:
    """Replaces `path` only once all of it is on disk.

    Gives the number of jobs saved, and the ids of those left out because a blob of theirs is missing.
    """
    partial_file = path.with_name(f".mixwell-{secrets.token_hex(8)}.partial")
    try:
        # It holds every owner's data and webhook secrets.
        with open(partial_file, "xb", opener=partial(os.open, mode=0o600)) as file:
            with zipfile.ZipFile(file, "w") as archive:
                writer = _Writer(connection, archive)
                written = [each for job_id in _listed(Jobs(connection)) for each in writer.write(job_id)]
                archive.writestr(_MANIFEST, orjson.dumps({"format": FORMAT, "jobs": written}))
            file.flush()
            os.fsync(file.fileno())
        partial_file.replace(path)
        sync_folder(path.parent)
    finally:
        partial_file.unlink(missing_ok=True)
    return len(written), writer.damaged


def _read(member: IO[bytes], size: int) -> Iterator[bytes]:
    """zipfile checks a member's CRC as it gives the last byte, which is before the job is stored."""
    for start in range(0, size, _CHUNK_BYTES):
        chunk = member.read(min(_CHUNK_BYTES, size - start))
        if not chunk:
            raise zipfile.BadZipFile
        yield chunk


def _missing_data(
    connection: Connection, archive: zipfile.ZipFile, state: dict[str, Any], pieces: list[tuple[str, str]]
) -> StoredData:
    """From each piece's digest and member: those that follow the last that the store has."""
    base, members = None, list[str]()
    for digest, member in reversed(pieces):
        if members and connection.redis.exists(key("dataset", state["owner"], digest)):
            base = StoredData(digest, 0, tuple)
            break
        members.insert(0, member)

    def chunks() -> Iterator[bytes]:
        for name in members:
            with archive.open(name) as content:
                yield from _read(content, archive.getinfo(name).file_size)

    return StoredData(state["data"], sum(archive.getinfo(name).file_size for name in members), chunks, base)


def _restore_job(connection: Connection, archive: zipfile.ZipFile, job_id: str) -> bool:
    if connection.redis.exists(key("job", job_id)):
        return False
    with archive.open(f"jobs/{job_id}") as member:
        head = orjson.loads(member.readline())
        state: dict[str, Any] = orjson.loads(head["fields"].pop("state"))
        state.pop("number", None)  # The store gives new ones, in the same order, after those that it has.
        fields = {name: value.encode() for name, value in head["fields"].items()}
        streams = ((name, _read(member, size)) for name, size in head["streams"].items())
        dataset = _missing_data(
            connection, archive, state, [*head.get("bases", ()), (state["data"], head["data"])]
        )
        return import_job(connection, "restore_job", state, fields, streams, dataset)


@contextlib.contextmanager
def open_backup(path: Path) -> Iterator[tuple[zipfile.ZipFile, list[str]]]:
    """The archive and its jobs' ids. Damage that the block meets is raised as `BadBackup`."""
    try:
        with zipfile.ZipFile(path) as archive:
            manifest = orjson.loads(archive.read(_MANIFEST))
            if manifest["format"] > FORMAT:
                raise BadBackup("A newer release of Mixwell wrote this backup. Upgrade to restore it.")
            yield archive, manifest["jobs"]
    except (zipfile.BadZipFile, KeyError, EOFError, ValueError):
        raise BadBackup(f"{path} is damaged or cut short, or `mixwell backup` did not write it.") from None


def restore_jobs(connection: Connection, archive: zipfile.ZipFile, ids: list[str]) -> int:
    """Adds those that the store lacks, and gives their number. Unfinished jobs start over."""
    remove_deleted_groups(connection)  # Or those of a batch that was just deleted would count as restored.
    return sum(_restore_job(connection, archive, job_id) for job_id in ids)
