"""The operator's commands. They work on the store itself, across keys, whether the service runs or not."""

import contextlib
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from mixwell_service.cli.servers import BlobUrl, DataDir, RedisUrl, load_settings

if TYPE_CHECKING:
    from mixwell_worker.store.connection import Connection
    from mixwell_worker.store.jobs import Jobs
    from mixwell_worker.store.records import JobState

jobs = typer.Typer(
    help="List, cancel and delete every key's jobs, batches and data sets.", no_args_is_help=True
)

# No environment variables for these, since they choose what is deleted.
Ids = Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="Jobs' ids.")]
Owner = Annotated[
    str | None, typer.Option("--owner", help="As `mixwell jobs list` shows it.", metavar="OWNER")
]
Status = Annotated[
    Literal["queued", "running", "succeeded", "unconverged", "failed", "cancelled"] | None,
    typer.Option("--status", help="Only jobs with this status."),
]
EndedBefore = Annotated[
    datetime | None,
    typer.Option(
        "--ended-before",
        parser=datetime.fromisoformat,
        metavar="TIME",
        help="RFC 3339; UTC if it has no zone.",
    ),
]


@contextlib.contextmanager
def _connect(*, create: bool = False, **options: Any) -> Iterator["Connection"]:
    """Only with `create` is a store made or migrated. Faults end the command with their cause."""
    from mixwell_service.cli.exits import Exit, stop
    from mixwell_service.embedded_redis import attached_redis
    from mixwell_worker.store.connection import LONG_TIMEOUT_SECONDS, Connection
    from mixwell_worker.store.faults import STORE_FAULTS, fault_of
    from mixwell_worker.store.opening import Store, check_marker
    from mixwell_worker.store.records import FORMAT, StoreError, key

    settings = load_settings(**options)
    try:
        with contextlib.ExitStack() as stack:
            if settings.redis_url is None:
                if not create and not (settings.data_dir.expanduser() / "redis").exists():
                    stop(Exit.REFUSED, f"{settings.data_dir} holds no store. Give --data-dir or --redis-url.")
                settings = stack.enter_context(attached_redis(settings))
            connection = (Store if create else Connection)(settings, timeout=LONG_TIMEOUT_SECONDS)
            stored_format = int(connection.redis.get(key("format")) or 0)
            if not create and stored_format < FORMAT:
                older = "This store is of an earlier release. Start the service once, which migrates it."
                stop(Exit.REFUSED, older if stored_format else "This Redis database holds no store.")
            check_marker(connection.location())
            yield connection
    except STORE_FAULTS as error:
        stop(Exit.UNAVAILABLE, fault_of(error).message)
    except StoreError as error:
        newer = "A newer release of Mixwell wrote this store. Upgrade to use it."
        stop(Exit.REFUSED, newer if error.reason == "newer-format" else "There is no such job.")


def backup(
    file: Annotated[Path, typer.Argument(metavar="FILE", dir_okay=False)],
    data_dir: DataDir = None,
    redis_url: RedisUrl = None,
    blob_url: BlobUrl = None,
) -> None:
    """Write every job, batch and data set, with its data and draws, to FILE. The service may be running."""
    from mixwell_service.cli.exits import Exit, stop
    from mixwell_worker.store.backup import write_backup

    with _connect(data_dir=data_dir, redis_url=redis_url, blob_url=blob_url) as connection:
        try:
            saved, damaged = write_backup(connection, file)
        except OSError as error:
            stop(Exit.FAILED, f"Cannot write {file}: {error.strerror}.")
    print(f"Saved {saved:,} jobs in {file}.")
    if damaged:
        stop(Exit.FAILED, "These jobs were left out, since blobs of theirs are missing:", *damaged)


def restore(
    file: Annotated[Path, typer.Argument(metavar="FILE", exists=True, dir_okay=False)],
    data_dir: DataDir = None,
    redis_url: RedisUrl = None,
    blob_url: BlobUrl = None,
) -> None:
    """Add a backup's jobs to a store, new or in use. Jobs that it already has stay as they are."""
    from mixwell_service.cli.exits import Exit, stop
    from mixwell_worker.store.backup import BadBackup, open_backup, restore_jobs

    place = {"data_dir": data_dir, "redis_url": redis_url, "blob_url": blob_url}
    try:
        with open_backup(file) as (archive, ids), _connect(create=True, **place) as connection:
            added = restore_jobs(connection, archive, ids)
    except BadBackup as error:
        stop(Exit.REFUSED, str(error))
    print(
        f"Restored {added:,} jobs."
        + (f" {len(ids) - added:,} were there already." if added < len(ids) else "")
    )


def _select(
    store: "Jobs", ids: list[str] | None, owner: str | None, status: Any, ended_before: datetime | None = None
) -> list["JobState"]:
    """Those that match all that is given, newest first. A data set has no status, and does not end."""
    from mixwell_worker.store.jobs import LISTS

    if ids:
        found = [store.get(job_id, owner).state for job_id in dict.fromkeys(ids)]
    else:
        found = [
            job.state
            for name in (store.owners() if owner is None else [owner])
            for kind in LISTS
            for job in store.each(name, status, kind)
        ]
    if status or ended_before:
        found = [job for job in found if job.kind != "dataset"]
    if ended_before:
        before = 1000 * ended_before.replace(tzinfo=ended_before.tzinfo or UTC).timestamp()
        found = [job for job in found if job.ended and job.ended < before]
    return sorted((job for job in found if status in (None, job.status)), key=lambda job: -job.created)


@jobs.command("list")
def list_jobs(
    owner: Owner = None,
    status: Status = None,
    ended_before: EndedBefore = None,
    data_dir: DataDir = None,
    redis_url: RedisUrl = None,
    blob_url: BlobUrl = None,
) -> None:
    """Print jobs, batches and data sets, newest first."""
    from mixwell_service.terminal import say, table
    from mixwell_worker.store.jobs import Jobs

    with _connect(data_dir=data_dir, redis_url=redis_url, blob_url=blob_url) as connection:
        found = _select(Jobs(connection), None, owner, status, ended_before)
    rows = (
        [
            job.id,
            job.owner,
            "stored" if job.kind == "dataset" else job.status,
            f"{datetime.fromtimestamp(job.created / 1000, UTC):%Y-%m-%dT%H:%M:%SZ}",
            str(job.size_bytes + job.data_bytes + job.ended_bytes),
            "job" if job.kind == "fit" else job.kind,
        ]
        for job in found
    )
    say(*table(["id", "owner", "status", "created", "bytes", "kind"], rows))


@jobs.command()
def cancel(
    ids: Ids = None,
    owner: Owner = None,
    status: Status = None,
    data_dir: DataDir = None,
    redis_url: RedisUrl = None,
    blob_url: BlobUrl = None,
) -> None:
    """Stop the jobs that match. Those that have ended stay as they are."""
    from mixwell_worker.store.garbage import collect_garbage
    from mixwell_worker.store.jobs import Jobs

    if not (ids or owner or status):
        raise typer.BadParameter("Say which jobs: by id, --owner or --status.")
    with _connect(data_dir=data_dir, redis_url=redis_url, blob_url=blob_url) as connection:
        store = Jobs(connection)
        found = [job for job in _select(store, ids, owner, status) if not job.ended]
        for job in found:
            store.cancel(job.id)
        collect_garbage(connection)
    print(f"Cancelled {len(found):,} jobs.")


@jobs.command()
def delete(
    ids: Ids = None,
    owner: Owner = None,
    status: Status = None,
    ended_before: EndedBefore = None,
    data_dir: DataDir = None,
    redis_url: RedisUrl = None,
    blob_url: BlobUrl = None,
) -> None:
    """Delete the jobs that match, with their draws and outputs."""
    from mixwell_worker.store.garbage import collect_garbage
    from mixwell_worker.store.jobs import Jobs

    if not (ids or owner or status or ended_before):
        raise typer.BadParameter("Say which jobs: by id, --owner, --status or --ended-before.")
    with _connect(data_dir=data_dir, redis_url=redis_url, blob_url=blob_url) as connection:
        store = Jobs(connection)
        found = _select(store, ids, owner, status, ended_before)
        if not ids and status in ("failed", "cancelled"):
            # Such a job has no result, but such a batch may have thousands.
            found = [
                job for job in found if not (job.counts.get("succeeded") or job.counts.get("unconverged"))
            ]
        for job in found:
            if store.is_in_batch(job):
                raise typer.BadParameter(f"{job.id} is a group of the batch {job.batch}. Delete the batch.")
        for job in found:
            store.delete(job.id)
        collect_garbage(connection)
    print(f"Deleted {len(found):,} jobs.")
