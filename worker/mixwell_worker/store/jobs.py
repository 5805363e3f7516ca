"""Accepting, reading and deleting jobs."""

import re
import time
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import orjson
import redis

from mixwell.numerics.arrays import Floats
from mixwell.schema.result import Diagnostics, Result
from mixwell.schema.spec import FitSpec
from mixwell.storage.draws import Draws, Layout
from mixwell_worker.store.batches import Groups
from mixwell_worker.store.connection import Connection
from mixwell_worker.store.data import data_chunks
from mixwell_worker.store.faults import STORE_FAULTS
from mixwell_worker.store.records import (
    FORMAT,
    PROBLEMS,
    JobState,
    Kind,
    NewJob,
    Notification,
    Status,
    StoredJob,
    StoredRequest,
    StoreError,
    StoreStats,
    key,
)
from mixwell_worker.store.streams import StoredStreams
from mixwell_worker.store.tags import TAG_BYTES, tags_field, tags_of
from mixwell_worker.store.uploads import StoredData, digest, with_data

OUTPUT_STREAM = "output"
LISTS: dict[Kind, str] = {"fit": "jobs", "batch": "batches", "dataset": "datasets"}
RECORD_BYTES = 4096  # A job's state, its list of segments and its entries in the indexes.
_ID = re.compile("[0-9a-f]{32}")
_REPLY_SECONDS = 1  # Of the timeout, the part that is left for Redis to sync and answer.
_RETRY_SECONDS = 0.1
_DOUBT_SECONDS = 120  # For Redis to restart and load its data.
_PAGE = 1000


def observed_stream(index: int) -> str:
    return f"observed/{index}"


def _with_data(fingerprint: str, data_digest: str) -> str:
    return digest((fingerprint + data_digest).encode())


def _matches(job: StoredJob, status: Status | None, tags: Collection[str]) -> bool:
    return status in (None, job.state.status) and (
        not tags or tags_of(job.notification.metadata) >= set(tags)
    )


class Jobs:
    """What is missing raises `StoreError("not-found")`. So does another owner's job."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._redis = connection.redis

    def accept(
        self, job: NewJob, request: StoredRequest, notification: Notification, data: StoredData, **more: bytes
    ) -> JobState:
        """Store and queue a job. A repeat, by its id or its idempotency key, gives the first."""
        fields = {
            "request": request.model_dump_json().encode(),
            "notice": notification.model_dump_json().encode(),
            **tags_field(notification.metadata),
        }
        payloads = [*fields.values(), *more.values()]
        record = job.model_dump(exclude_none=True) | {
            "fingerprint": _with_data(job.fingerprint, data.digest),
            "data": data.digest,
            "data_bytes": data.whole_size,
            "fixed_bytes": RECORD_BYTES
            + sum(map(len, payloads))
            + TAG_BYTES * len(fields.get("tags", b"").split()),
        }

        def attempt(content: Sequence[bytes], **upload: Any) -> dict[str, Any]:
            return self._accept([*payloads, *content], job=record, fields=[*fields, *more], **upload)

        return JobState.model_validate(with_data(self._connection, data, attempt)["job"])

    def with_key(self, owner: str, idempotency_key: str) -> StoredJob | None:
        job_id = self._redis.hget(key("idempotency", owner), idempotency_key)
        return self.get_many([job_id.decode()])[0] if job_id else None

    def repeated(self, owner: str, idempotency_key: str, fingerprint: str) -> StoredJob | None:
        """The job that has this key and was asked for in the same words, whatever its data."""
        job = self.with_key(owner, idempotency_key)
        return job if job and job.state.fingerprint == _with_data(fingerprint, job.state.data) else None

    def _accept(self, payloads: list[bytes], **arguments: Any) -> dict[str, Any]:
        """Raises a fault of the store only if the job was not accepted."""
        connection = self._connection
        connection.location()
        give_up_at, is_in_doubt = time.monotonic() + connection.timeout, False
        arguments["max_queued_jobs"] = connection.settings.max_queued_jobs
        while True:
            is_sent = False
            try:
                # A Redis that is already away is sent nothing, and so leaves no doubt.
                connection.run("describe")
                deadline = connection.redis_time() + 1000 * (connection.timeout - _REPLY_SECONDS)
                is_sent = True
                answer, _ = connection.call("accept", payloads, deadline=deadline, **arguments)
            except STORE_FAULTS as error:
                is_lost = isinstance(error, redis.ConnectionError | redis.TimeoutError)
                if is_sent and is_lost and not is_in_doubt:
                    # A lost reply may hide an accepted job, and only Redis can tell.
                    give_up_at, is_in_doubt = time.monotonic() + _DOUBT_SECONDS, True
                if time.monotonic() > give_up_at and is_in_doubt:
                    raise StoreError("outcome-unknown") from error
                if time.monotonic() > give_up_at or not (is_lost or is_in_doubt):
                    raise
                time.sleep(_RETRY_SECONDS)
            else:
                if "late" not in answer:
                    return answer

    def _stored_job(self, state: bytes, notification: bytes, problems: bytes | None) -> StoredJob:
        fields = orjson.loads(state)
        if fields["format"] > FORMAT:
            raise StoreError("newer-format")
        if fields["format"] < FORMAT:
            self.stats()  # Any call of the script has the store migrated first.
        return StoredJob(
            state=JobState.model_validate(fields),
            notification=Notification.model_validate_json(notification),
            problems=PROBLEMS.validate_json(problems or b"[]"),
        )

    def get(self, job_id: str, owner: str | None = None) -> StoredJob:
        if not _ID.fullmatch(job_id):
            raise StoreError("not-found")
        state, notification, problems = self._redis.hmget(key("job", job_id), "state", "notice", "problems")
        if state is None or owner not in (None, orjson.loads(state).get("owner")):
            raise StoreError("not-found")
        return self._stored_job(state, notification, problems)

    def get_many(self, ids: Sequence[str]) -> list[StoredJob | None]:
        pipeline = self._redis.pipeline(transaction=False)
        for job_id in ids:
            pipeline.hmget(key("job", job_id), "state", "notice", "problems")
        return [self._stored_job(*fields) if fields[0] else None for fields in pipeline.execute()]

    def page(
        self,
        owner: str,
        status: Status | None,
        before: int | None,
        count: int,
        kind: Kind = "fit",
        tags: Collection[str] = (),
    ) -> list[StoredJob]:
        """The owner's newest jobs with numbers below `before`, and with all of the `tags`."""
        indexes = [key(LISTS[kind], owner, part) for part in (status, *tags) if part] or [
            key(LISTS[kind], owner)
        ]
        index = min(indexes, key=self._redis.zcard) if len(indexes) > 1 else indexes[0]
        jobs: list[StoredJob] = []
        while len(jobs) < count:
            top = "+inf" if before is None else f"({before}"
            wanted = _PAGE if len(indexes) > 1 else count - len(jobs)
            entries = self._redis.zrevrangebyscore(index, top, "-inf", 0, wanted, withscores=True)
            before = int(entries[-1][1]) if entries else before
            # A job may have been deleted, or moved on, since the index was read.
            found = self.get_many([job_id.decode() for job_id, _ in entries])
            jobs += [job for job in found if job and _matches(job, status, tags)]
            if len(entries) < wanted:
                break
        return jobs[:count]

    def owners(self) -> list[str]:
        self._connection.location()
        return sorted(owner.decode() for owner in self._redis.hkeys(key("numbers")))

    def each(self, owner: str, status: Status | None = None, kind: Kind = "fit") -> Iterator[StoredJob]:
        """All of the owner's jobs, newest first."""
        before = None
        while page := self.page(owner, status, before, _PAGE, kind):
            yield from page
            before = page[-1].state.number

    def states(self, ids: Sequence[str]) -> list[bytes | None]:
        """As they are stored, to tell cheaply which jobs have changed."""
        pipeline = self._redis.pipeline(transaction=False)
        for job_id in ids:
            pipeline.hget(key("job", job_id), "state")
        return list(pipeline.execute())

    def pin_output(self, output_id: str, seconds: float) -> None:
        self._connection.call("pin_output", id=output_id, milliseconds=round(1000 * seconds))

    def cancel(self, job_id: str) -> None:
        self._connection.call("cancel", id=job_id)

    def delete(self, job_id: str) -> None:
        self._connection.call("delete", id=job_id)

    def delete_ended(self, owner: str, before: int) -> int:
        total = 0
        while deleted := self._connection.call("delete_ended", owner=owner, before=before)[0]["deleted"]:
            total += deleted
        return total

    def stats(self) -> StoreStats:
        return StoreStats.model_validate(self._connection.call("stats")[0])

    def field(self, job_id: str, name: str) -> bytes:
        value: bytes | None = self._redis.hget(key("job", job_id), name)
        if value is None:
            raise StoreError("not-found")
        return value

    def spec(self, job_id: str) -> FitSpec:
        return FitSpec.model_validate_json(self.field(job_id, "request"))

    def result(self, job_id: str) -> Result:
        return Result.model_validate_json(self.field(job_id, "result"))

    def diagnostics(self, job_id: str) -> Diagnostics:
        """A copy of that part of the result, since the summary beside it may be huge."""
        return Diagnostics.model_validate_json(self.field(job_id, "diagnostics"))

    def stored_data(self, job: JobState) -> StoredData:
        """The job's data, which another job can be accepted with. It is read only if that needs it."""
        return StoredData(job.data, job.data_bytes, partial(data_chunks, self._connection, job))

    def data(self, job: JobState) -> bytes:
        return b"".join(data_chunks(self._connection, job))

    def is_in_batch(self, job: JobState) -> bool:
        """A restore that was interrupted may have left a group without its batch."""
        return bool(job.batch and self._redis.exists(key("job", job.batch)))

    def groups(self, batch: JobState) -> Groups:
        return Groups(self._connection, batch)

    def streams(self, job_id: str) -> StoredStreams:
        return StoredStreams(self._connection, job_id)

    def draws(self, job_id: str) -> Draws:
        return Draws(Layout.model_validate_json(self.field(job_id, "layout")), self.streams(job_id))

    def observed(self, job_id: str) -> dict[str, Floats]:
        shapes = orjson.loads(self.field(job_id, "observed"))
        return {
            name: np.frombuffer(b"".join(self.streams(job_id)(observed_stream(index))), "<f8").reshape(shape)
            for index, (name, shape) in enumerate(shapes.items())
        }
