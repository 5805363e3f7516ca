"""Accepting, reading and deleting jobs."""

import hashlib
import re
import secrets
from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np
import orjson
from pydantic import TypeAdapter

from mixwell.errors import Problem
from mixwell.numerics.arrays import Floats
from mixwell.schema.result import Result
from mixwell.schema.spec import FitSpec
from mixwell.storage.draws import Draws, Layout
from mixwell_worker.store.connection import CHUNK_BYTES, Connection, in_chunks, key
from mixwell_worker.store.records import (
    FORMAT,
    JobState,
    NewJob,
    Notification,
    Status,
    StoredJob,
    StoredRequest,
    StoreError,
    StoreStats,
)

PROBLEMS = TypeAdapter(list[Problem])
OUTPUT_STREAM = "output"
_RECORD_BYTES = 2048  # A job's state and its entries in the indexes.
_UPLOAD_SECONDS = 600
_ID = re.compile("[0-9a-f]{32}")


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def observed_stream(index: int) -> str:
    return f"observed/{index}"


def _stored_job(state: bytes, notification: bytes, problems: bytes | None) -> StoredJob:
    fields = orjson.loads(state)
    if fields["format"] > FORMAT:
        raise StoreError("newer-format")
    return StoredJob(
        state=JobState.model_validate(fields),
        notification=Notification.model_validate_json(notification),
        problems=PROBLEMS.validate_json(problems or b"[]"),
    )


class Jobs:
    """What is missing raises `StoreError("not-found")`. So does another owner's job."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._redis = connection.redis

    def accept(
        self, job: NewJob, request: StoredRequest, notification: Notification, data: bytes
    ) -> JobState:
        """Store and queue a job. A repeat, by its id or its idempotency key, gives the first."""
        payloads = [request.model_dump_json().encode(), notification.model_dump_json().encode()]
        data_digest = digest(data)
        record = job.model_dump(exclude_none=True) | {
            "fingerprint": digest((job.fingerprint + data_digest).encode()),
            "data": data_digest,
            "data_bytes": len(data),
            "fixed_bytes": _RECORD_BYTES + sum(map(len, payloads)),
        }
        upload, chunks = secrets.token_hex(16), list(in_chunks(data))
        attempt = partial(
            self._connection.call,
            "accept",
            [*payloads, data] if len(data) <= CHUNK_BYTES else payloads,
            job=record,
            upload=upload,
            upload_chunks=len(chunks),
            max_queued_jobs=self._connection.settings.max_queued_jobs,
        )
        answer, _ = attempt()
        while "needs_upload" in answer:
            try:
                self._upload(key("upload", upload), chunks)
                answer, _ = attempt()
            finally:
                self._redis.unlink(key("upload", upload))
        return JobState.model_validate(answer["job"])

    def _upload(self, name: str, chunks: Iterable[memoryview]) -> None:
        """A chunk at a time, so that Redis serves others between them."""
        for chunk in chunks:
            self._redis.pipeline().rpush(name, chunk).expire(name, _UPLOAD_SECONDS).execute()

    def get(self, job_id: str, owner: str | None = None) -> StoredJob:
        if not _ID.fullmatch(job_id):
            raise StoreError("not-found")
        state, notification, problems = self._redis.hmget(key("job", job_id), "state", "notice", "problems")
        if state is None or owner not in (None, orjson.loads(state).get("owner")):
            raise StoreError("not-found")
        return _stored_job(state, notification, problems)

    def page(self, owner: str, status: Status | None, before: int | None, count: int) -> list[StoredJob]:
        """The owner's newest jobs with numbers below `before`."""
        index = key("jobs", owner, status) if status else key("jobs", owner)
        jobs: list[StoredJob] = []
        while len(jobs) < count:
            top = "+inf" if before is None else f"({before}"
            wanted = count - len(jobs)
            entries = self._redis.zrevrangebyscore(index, top, "-inf", 0, wanted, withscores=True)
            pipeline = self._redis.pipeline(transaction=False)
            for job_id, number in entries:
                pipeline.hmget(key("job", job_id.decode()), "state", "notice", "problems")
                before = int(number)
            # A job may have been deleted, or moved on, since the index was read.
            found = (_stored_job(*fields) for fields in pipeline.execute() if fields[0])
            jobs += [job for job in found if status in (None, job.state.status)]
            if len(entries) < wanted:
                break
        return jobs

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

    def data(self, job: JobState) -> bytes:
        name = key("data", job.data)
        return b"".join(self._connection.chunks(name, must_exist=name))

    def read(self, job_id: str, stream: str) -> Iterator[bytes]:
        return self._connection.chunks(key("job", job_id, "stream", stream), must_exist=key("job", job_id))

    def draws(self, job_id: str) -> Draws:
        return Draws(Layout.model_validate_json(self.field(job_id, "layout")), partial(self.read, job_id))

    def observed(self, job_id: str) -> dict[str, Floats]:
        shapes = orjson.loads(self.field(job_id, "observed"))
        return {
            name: np.frombuffer(b"".join(self.read(job_id, observed_stream(index))), "<f8").reshape(shape)
            for index, (name, shape) in enumerate(shapes.items())
        }
