"""The connection to Redis, and the one script through which the store changes."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import orjson
import redis
from redis.backoff import ConstantBackoff
from redis.retry import Retry

from mixwell_worker.celery_app import Waker
from mixwell_worker.settings import WorkerSettings
from mixwell_worker.store.blobs import blob_store_at
from mixwell_worker.store.blobs.base import BlobStore
from mixwell_worker.store.blobs.in_redis import RedisBlobs
from mixwell_worker.store.faults import StoreUnavailable, fault_of
from mixwell_worker.store.records import FORMAT, StoreError

LONG_TIMEOUT_SECONDS = 120
_RETRY_SECONDS = 0.1
_S3_STORE_BYTES = 10**12  # The default max_store_bytes where no disk or memory sets one.
_NO_LIMIT = 2**53

_PARTS = ("common", "usage", "blobs", "queue", "jobs", "batches", "leases", "workers", "webhooks", "opening")
SCRIPT = "\n".join((files(__package__) / "lua" / f"{name}.lua").read_text() for name in _PARTS)

Answer = tuple[dict[str, Any], list[bytes]]


@dataclass(frozen=True)
class Location:
    """Which store this is, and where its blobs are. The script refuses a caller who has either wrong."""

    store_id: str
    marker: str
    """The name of a blob that only the right blob store has; empty if blobs are in Redis."""
    blobs: BlobStore

    @property
    def identity(self) -> dict[str, Any]:
        return {"store": self.store_id, "marker": self.marker}


class Connection:
    """To a store that is open; `opening.Store` also opens it. Safe to share between threads.

    Every operation is safe to repeat. With `retry_forever` it waits out an outage of Redis; without, it gives
    up after one more try on a fresh socket.
    """

    def __init__(
        self, settings: WorkerSettings, *, retry_forever: bool = False, timeout: float | None = None
    ) -> None:
        assert settings.redis_url is not None
        self.settings = settings
        self._retry_forever = retry_forever
        self.timeout = LONG_TIMEOUT_SECONDS if retry_forever else timeout or settings.redis_timeout_seconds
        once = Retry(ConstantBackoff(0), 1, supported_errors=(redis.ConnectionError,))
        self.redis: Any = redis.Redis.from_url(
            settings.redis_url,
            retry=Retry(ConstantBackoff(_RETRY_SECONDS), -1) if retry_forever else once,
            socket_timeout=self.timeout,
            socket_connect_timeout=settings.redis_timeout_seconds,
            max_connections=1000,
        )
        self._script = self.redis.register_script(SCRIPT)
        self._waker = Waker(settings)
        self._location: Location | None = None
        self._clock_offset = 0.0

    def redis_time(self) -> int:
        """Redis's clock, as its last answer showed it. The estimate is never ahead."""
        return round(1000 * time.monotonic() + self._clock_offset)

    def location(self) -> Location:
        location = self._location or self._locate()
        self._location = location
        return location

    def _locate(self) -> Location:
        record = self.run("describe")[0]
        if not record["id"] or record["migrating"] or record["moving"]:
            raise StoreUnavailable("The store is being opened.")
        return self.location_of(record)

    def location_of(self, record: dict[str, Any]) -> Location:
        if not record["marker"]:
            return Location(record["id"], "", RedisBlobs(self.redis))
        url = self.settings.blob_url or record["blob_url"]
        return Location(record["id"], record["marker"], blob_store_at(url, record["id"]))

    def is_disk_full(self) -> bool:
        disk = self.location().blobs.disk()
        return disk is not None and disk.is_full

    def _limits(self, location: Location) -> dict[str, Any]:
        store_bytes, redis_bytes = self.settings.max_store_bytes, self.settings.max_redis_bytes
        disk = location.blobs.disk()
        if not location.marker:
            store_bytes = redis_bytes = store_bytes or redis_bytes
        return {
            "max_store_bytes": store_bytes or (_NO_LIMIT if disk else _S3_STORE_BYTES),
            "max_redis_bytes": redis_bytes,
            "free_bytes": disk and disk.free_bytes,
            "disk_full": disk and disk.is_full,
        }

    def call(self, operation: str, payloads: Sequence[bytes] = (), **arguments: Any) -> Answer:
        """Run one operation, then publish the Celery messages that it asks for.

        One that refers to a new blob must give the `identity` of the location where it was written.
        """
        for _ in range(2):
            location = self.location()
            try:
                answer, rest = self.run(
                    operation, payloads, **self._limits(location) | location.identity | arguments
                )
            except StoreError as error:
                if error.reason != "not-open":
                    raise
                self._location = None
            else:
                self._waker.wake_workers(answer.get("wakeups", 0))
                return answer, rest
        raise StoreUnavailable("The store's blobs have just been moved.")

    def run(self, operation: str, payloads: Sequence[bytes] = (), **arguments: Any) -> Answer:
        """The script alone, whether the store is open or not."""
        arguments = {name: value for name, value in arguments.items() if value is not None}
        arguments |= {"format": FORMAT, "lease": round(self.settings.lease_seconds * 1000)}
        head, *rest = self._evaluate([operation, orjson.dumps(arguments), *payloads])
        answer = orjson.loads(head)
        self._clock_offset = answer.pop("now") - 1000 * time.monotonic()
        if answer.get("refused") == "upload-expired":
            raise StoreUnavailable("An upload to the blob store took too long.")
        if "refused" in answer:
            raise StoreError(answer["refused"], answer.get("limit"))
        return answer, rest

    def _evaluate(self, arguments: list[Any]) -> Any:
        has_reconnected = False
        while True:
            try:
                return self._script(args=arguments)
            except redis.ResponseError as error:
                if isinstance(error, redis.ReadOnlyError):
                    # After a failover the open sockets lead to the old primary, and redis-py keeps them.
                    self.redis.connection_pool.disconnect(inuse_connections=False)
                    if not has_reconnected:
                        has_reconnected = True
                        continue
                if not self._retry_forever or fault_of(error).is_lasting:
                    raise
                time.sleep(_RETRY_SECONDS)
