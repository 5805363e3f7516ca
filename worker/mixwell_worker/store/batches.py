"""A batch's groups: the lines that the script makes their jobs from, and reading them back."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import orjson

from mixwell.errors import Problem
from mixwell.schema.batches import Label
from mixwell.schema.spec import SEED_LIMIT, FitSpec
from mixwell_worker.store.connection import Connection
from mixwell_worker.store.records import PROBLEMS, Failure, JobState, Status, StoreError, key

_PAGE = 100


class GroupTable(NamedTuple):
    """One group's encoded table. A batch's data is these, end to end."""

    label: Label
    digest: str
    size: int


class StoredGroup(NamedTuple):
    label: Label
    status: Status
    job: str | None = None
    """None until its turn is near."""
    failure: Failure | None = None
    problems: Sequence[Problem] = ()
    result: bytes | None = None


def group_id(batch_id: str, number: int) -> str:
    """As the script makes it."""
    return hashlib.sha1(f"{batch_id} {number}".encode(), usedforsecurity=False).hexdigest()[:32]


def group_seed(seed: int, label: bytes) -> int:
    """With one seed for all, the groups' draws would be correlated, and a sum over groups too widely spread.

    It comes from the label, so that a group keeps its draws when others come or go.
    """
    return int.from_bytes(hashlib.sha256(b"%d %s" % (seed, label)).digest()) % SEED_LIMIT


def batch_fields(spec: FitSpec, tables: Sequence[GroupTable]) -> dict[str, bytes]:
    """The groups' lines, and their request with a line break where each one's seed goes."""
    assert spec.sampler.seed is not None
    lines, start = [], 0
    for table in tables:
        label = orjson.dumps(table.label)
        seed = group_seed(spec.sampler.seed, label)
        lines.append(b"%s %d %d %d %s" % (table.digest.encode(), start, table.size, seed, label))
        start += table.size
    template = spec.model_dump(mode="json")
    template["sampler"]["seed"] = orjson.Fragment(b"\n")
    return {"groups": b"\n".join(lines), "template": orjson.dumps(template)}


class Groups:
    """Those of one batch, in the order of their labels. Raises `StoreError` if it is deleted meanwhile."""

    def __init__(self, connection: Connection, batch: JobState) -> None:
        self._redis, self._batch = connection.redis, batch
        self._key = key("job", batch.id, "groups")

    def labels(self, start: int = 0, stop: int = 0) -> list[Label]:
        lines = self._redis.lrange(self._key, start, stop - 1)
        if not lines:
            raise StoreError("not-found")
        return [orjson.loads(line.split(b" ", 4)[4]) for line in lines]

    def one(self, number: int) -> StoredGroup:
        return next(self.each(number, page=1))

    def each(self, start: int = 0, *, page: int = _PAGE, results: bool = False) -> Iterator[StoredGroup]:
        fields = ["state", "problems", *(["result"] if results else [])]
        for first in range(start, self._batch.groups or 0, page):
            labels = self.labels(first, first + page)
            pipeline = self._redis.pipeline(transaction=False)
            for number in range(first, first + len(labels)):
                pipeline.hmget(key("job", group_id(self._batch.id, number)), fields)
            *stored, exists = pipeline.exists(self._key).execute()
            if not exists:
                raise StoreError("not-found")
            for number, (label, values) in enumerate(zip(labels, stored, strict=True), first):
                yield self._group(number, label, *values)

    def _group(
        self, number: int, label: Label, state: Any, problems: Any, result: bytes | None = None
    ) -> StoredGroup:
        if state is None and number < self._batch.made:
            lost = Problem(detail="The backup that this batch was restored from did not hold this group.")
            return StoredGroup(label, "failed", None, "internal", [lost])
        if state is None:
            return StoredGroup(label, "cancelled" if self._batch.ended else "queued")
        job = orjson.loads(state)
        found = PROBLEMS.validate_json(problems) if problems else ()
        return StoredGroup(label, job["status"], job["id"], job.get("failure"), found, result)
