"""Opening the store: checking Redis, finding the blobs, and bringing both up to date.

Any number of processes may do this at once, and any may be killed: each step is atomic and safe to repeat.
"""

import contextlib
import logging
import secrets
import threading
from typing import Any

import redis

from mixwell_worker.settings import WorkerSettings
from mixwell_worker.store.blobs import blob_store_at
from mixwell_worker.store.blobs.base import BlobMissing, Range
from mixwell_worker.store.blobs.in_redis import RedisBlobs
from mixwell_worker.store.connection import LONG_TIMEOUT_SECONDS, Answer, Connection, Location
from mixwell_worker.store.faults import Misconfigured, StoreUnavailable
from mixwell_worker.store.migration import migrate_format_1
from mixwell_worker.store.requirements import check_permissions, check_settings
from mixwell_worker.store.streams import read_ranges

_MARKER = b"This folder belongs to a Mixwell store, whose Redis names the files in it.\n"

log = logging.getLogger(__name__)


def check_marker(location: Location) -> None:
    """Raises unless the blob store answers, and is this store's."""
    try:
        if location.marker:
            location.blobs.read([Range(location.marker, 0, len(_MARKER))])
    except BlobMissing:
        raise Misconfigured(
            f"This store's blobs, the folder `{location.store_id}`, are not at blob_url. Give every API and "
            "worker the same blob_url, and mount it if it is a folder."
        ) from None


class _Opener(Connection):
    """May change a store that is not open yet."""

    def __init__(self, settings: WorkerSettings) -> None:
        super().__init__(settings, timeout=LONG_TIMEOUT_SECONDS)

    def run(self, *arguments: Any, **named: Any) -> Answer:
        return super().run(*arguments, opening=True, **named)

    def _locate(self) -> Location:
        return self.location_of(self.run("describe")[0])

    def open(self) -> dict[str, Any]:
        record, url = self.run("open", id=secrets.token_hex(8))[0], self.settings.blob_url
        if url and not record["marker"]:
            marker, blobs = f"00-marker-{secrets.token_hex(8)}", blob_store_at(url, record["id"])
            blobs.create()
            blobs.put(marker, [_MARKER])
            record = self.run("set_blob_store", new_marker=marker, blob_url=url)[0]
        check_marker(self.location())
        if url and url != record["blob_url"]:
            record = self.run("set_blob_store", new_marker=record["marker"], blob_url=url)[0]
        moved = self._move_blobs() if record["moving"] else 0
        migrated = migrate_format_1(self) if record["migrating"] else 0
        for step in [step for step in ("moving", "migrating") if record[step]]:
            self.run("end_step", step=step)
        if moved or migrated:
            log.info("store brought up to date", extra={"jobs": migrated, "blobs": moved})
            with contextlib.suppress(redis.ResponseError):
                self.redis.bgrewriteaof()  # Its log still holds all that has left it.
        return record

    def _move_blobs(self) -> int:
        """Out of Redis, when a store is first given a blob_url."""
        source, count = RedisBlobs(self.redis), 0
        for name in source.names():
            try:
                if size := source.size(name):
                    self.location().blobs.put(name, read_ranges(source, [Range(name, 0, size)]))
                    count += 1
            except BlobMissing:
                if source.has(name):  # If not, another process has moved it.
                    raise
            source.delete([name])
        return count


class Store(Connection):
    """A connection that opens the store when it is first used, and again if that has changed since.

    Not for a process that goes on to fork: obstore hangs in the children of one that has used it.
    """

    def __init__(self, settings: WorkerSettings, **options: Any) -> None:
        super().__init__(settings, **options)
        self._opening = threading.Lock()

    def check(self) -> None:
        """Open it now, with the checks and warnings that are due once at a start."""
        check_permissions(self)
        check_settings(self)
        self.location()

    def _locate(self) -> Location:
        if not self._opening.acquire(timeout=self.timeout):
            raise StoreUnavailable("The store is being opened.")
        try:
            check_permissions(self)
            opener = _Opener(self.settings)
            with opener.redis:
                return self.location_of(opener.open())
        finally:
            self._opening.release()
