"""The connection to Redis, and the one script through which the store changes."""

from collections.abc import Iterator, Sequence
from importlib.resources import files
from typing import Any

import orjson
import redis
from redis.backoff import ConstantBackoff
from redis.retry import Retry

from mixwell_worker.celery_app import Waker
from mixwell_worker.settings import WorkerSettings
from mixwell_worker.store.records import FORMAT, StoreError

CHUNK_BYTES = 2**20 - 64  # With Redis's own header, a whole MiB would fall into the next size class.
CONNECTION_ERRORS = (redis.ConnectionError, redis.TimeoutError)

Payload = bytes | memoryview

_DISPATCH = """
if tonumber(redis.call('GET', key('format')) or 0) > args.format then
  reply[1] = cjson.encode({refused = 'newer-format'})
else
  reply[1] = cjson.encode(operations[ARGV[1]]())
end
return reply
"""


def key(*parts: str) -> str:
    return ":".join(("mixwell", *parts))


def in_chunks(content: bytes) -> Iterator[memoryview]:
    view = memoryview(content)
    return (view[start : start + CHUNK_BYTES] for start in range(0, len(view), CHUNK_BYTES))


class Connection:
    """Safe to share between threads. Every operation is safe to repeat.

    With `retry_forever` it waits out an outage; without, it gives up after one try on a fresh socket.
    """

    def __init__(self, settings: WorkerSettings, *, retry_forever: bool = False) -> None:
        assert settings.redis_url is not None
        self.settings = settings
        self.redis: Any = redis.Redis.from_url(
            settings.redis_url,
            retry=Retry(ConstantBackoff(0.1), -1) if retry_forever else Retry(ConstantBackoff(0), 1),
            socket_timeout=120 if retry_forever else 15,
            socket_connect_timeout=2,
            max_connections=1000,
        )
        parts = (files(__package__) / f"{name}.lua" for name in ("records", "leases", "webhooks"))
        self._script = self.redis.register_script("\n".join(part.read_text() for part in parts) + _DISPATCH)
        self._waker = Waker(settings)

    def call(
        self, operation: str, payloads: Sequence[Payload] = (), **arguments: Any
    ) -> tuple[dict[str, Any], list[bytes]]:
        """Run one operation, then publish the Celery messages that it asks for."""
        arguments = {name: value for name, value in arguments.items() if value is not None} | {
            "format": FORMAT,
            "lease": round(self.settings.lease_seconds * 1000),
            "max_store_bytes": self.settings.max_store_bytes,
        }
        head, *rest = self._script(args=[operation, orjson.dumps(arguments), *payloads])
        answer = orjson.loads(head)
        if "refused" in answer:
            raise StoreError(answer["refused"])
        self._waker.wake_workers(answer.get("wakeups", 0))
        return answer, rest

    def chunks(self, name: str, must_exist: str) -> Iterator[bytes]:
        """A list's items, a few at a time. Raises, rather than ending short, if `must_exist` is deleted."""
        start, batch = 0, 8
        while True:
            pipeline = self.redis.pipeline(transaction=False)
            items, exists = pipeline.lrange(name, start, start + batch - 1).exists(must_exist).execute()
            if not exists:
                raise StoreError("not-found")
            yield from items
            if len(items) < batch:
                return
            start += batch
            batch = 32 if sum(map(len, items)) < CHUNK_BYTES else 8
