"""A backup is a zip file, with a member for each job and each dataset, and a manifest that lists the jobs.

A job's member is a line of JSON and then its streams. Each job is read as it stood at one moment, so a backup
can be made while the service runs. It does not depend on the kind of Redis or of blob store.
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

from mixwell_worker.store.blobs.base import BlobMissing
from mixwell_worker.store.blobs.folder import sync_folder
from mixwell_worker.store.connection import Connection
from mixwell_worker.store.jobs import Jobs
from mixwell_worker.store.opening import check_marker
from mixwell_worker.store.records import FORMAT, JobState, StoreError, key
from mixwell_worker.store.streams import stream_sizes
from mixwell_worker.store.uploads import Dataset, import_job

_MANIFEST = "mixwell-backup.json"
_CHUNK_BYTES = 2**22


class BadBackup(Exception):
    """The file cannot be restored. The message says why."""


def _write_job(
    connection: Connection, archive: zipfile.ZipFile, job_id: str, datasets: dict[str, str]
) -> None:
    """Raises `StoreError` if the job is deleted meanwhile."""
    jobs, name = Jobs(connection), key("job", job_id)
    # Together, so that the segments are those of the state.
    stored, index = connection.redis.pipeline().hgetall(name).hgetall(f"{name}:segments").execute()
    if not stored:
        raise StoreError("not-found")
    fields = {field.decode(): value.decode() for field, value in stored.items() if field != b"plan"}
    state = JobState.model_validate_json(fields["state"])
    if state.data not in datasets:
        with archive.open(f"data/{job_id}", "w", force_zip64=True) as member:
            member.writelines(jobs.data_chunks(state))
        datasets[state.data] = f"data/{job_id}"
    sizes = stream_sizes(index) if state.ended else {}
    with archive.open(f"jobs/{job_id}", "w", force_zip64=True) as member:
        member.write(orjson.dumps({"fields": fields, "data": datasets[state.data], "streams": sizes}) + b"\n")
        for stream in sizes:
            member.writelines(jobs.streams(job_id)(stream))


def write_backup(connection: Connection, path: Path) -> tuple[int, list[str]]:
    """Replaces `path` only once all of it is on disk.

    Gives the number of jobs saved, and the ids of those left out because a blob of theirs is missing.
    """
    jobs, written, damaged = Jobs(connection), [], []
    datasets: dict[str, str] = {}
    partial_file = path.with_name(f".mixwell-{secrets.token_hex(8)}.partial")
    try:
        # It holds every owner's data and webhook secrets.
        with open(partial_file, "xb", opener=partial(os.open, mode=0o600)) as file:
            with zipfile.ZipFile(file, "w") as archive:
                for owner in jobs.owners():
                    for job_id in reversed([job.state.id for job in jobs.each(owner)]):
                        try:
                            _write_job(connection, archive, job_id, datasets)
                            written.append(job_id)
                        except StoreError:
                            continue
                        except BlobMissing:
                            check_marker(connection.location())
                            damaged.append(job_id)
                archive.writestr(_MANIFEST, orjson.dumps({"format": FORMAT, "jobs": written}))
            file.flush()
            os.fsync(file.fileno())
        partial_file.replace(path)
        sync_folder(path.parent)
    finally:
        partial_file.unlink(missing_ok=True)
    return len(written), damaged


def _read(member: IO[bytes], size: int) -> Iterator[bytes]:
    """zipfile checks a member's CRC as it gives the last byte, which is before the job is stored."""
    for start in range(0, size, _CHUNK_BYTES):
        chunk = member.read(min(_CHUNK_BYTES, size - start))
        if not chunk:
            raise zipfile.BadZipFile
        yield chunk


def _restore_job(connection: Connection, archive: zipfile.ZipFile, job_id: str) -> bool:
    if connection.redis.exists(key("job", job_id)):
        return False
    with archive.open(f"jobs/{job_id}") as member:
        head = orjson.loads(member.readline())
        state: dict[str, Any] = orjson.loads(head["fields"].pop("state"))
        del state["number"]  # The store gives new ones, in the same order, after those that it has.

        def data() -> Iterator[bytes]:
            with archive.open(head["data"]) as content:
                yield from _read(content, state["data_bytes"])

        fields = {name: value.encode() for name, value in head["fields"].items()}
        streams = ((name, _read(member, size)) for name, size in head["streams"].items())
        dataset = Dataset(state["data"], state["data_bytes"], data)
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
    return sum(_restore_job(connection, archive, job_id) for job_id in ids)
