"""From format 1, which kept draws and data in Redis as lists of chunks. Each job moves atomically."""

import itertools
import logging
from collections.abc import Iterator
from functools import partial

import orjson

from mixwell_worker.store.connection import Connection
from mixwell_worker.store.records import key
from mixwell_worker.store.tags import tags_field
from mixwell_worker.store.uploads import StoredData, import_job

_CHUNKS_AT_ONCE = 8

log = logging.getLogger(__name__)


def _chunks(connection: Connection, name: str) -> Iterator[bytes]:
    for start in itertools.count(0, _CHUNKS_AT_ONCE):
        # This may end short if another process migrates the job meanwhile. The script then takes nothing.
        chunks = connection.redis.lrange(name, start, start + _CHUNKS_AT_ONCE - 1)
        yield from chunks
        if len(chunks) < _CHUNKS_AT_ONCE:
            return


def _migrate_job(connection: Connection, name: str) -> bool:
    stored = connection.redis.hget(name, "state")
    state = orjson.loads(stored) if stored else {}
    if state.get("format") != 1:
        return False
    layout, result, notice = connection.redis.hmget(name, "layout", "result", "notice")
    fields = {}
    if result:
        fields = {"layout": layout, "diagnostics": orjson.dumps(orjson.loads(result)["diagnostics"])}
    streams = (
        (stream, _chunks(connection, f"{name}:stream:{stream}"))
        for stream in map(bytes.decode, connection.redis.hkeys(f"{name}:streams"))
    )
    dataset = StoredData(
        state["data"], state["data_bytes"], partial(_chunks, connection, key("data", state["data"]))
    )
    fields |= tags_field(orjson.loads(notice).get("metadata", {}))
    return import_job(connection, "migrate_job", state, fields, streams, dataset)


def migrate_format_1(connection: Connection) -> int:
    log.warning("migrating the store from format 1; it is safe to stop and start again")
    names = connection.redis.scan_iter(key("job", "[0-9a-f]" * 32), count=1000)
    return sum(_migrate_job(connection, name.decode()) for name in names)
