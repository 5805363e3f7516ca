"""What Mixwell needs of Redis, checked at start, so that what is missing is named before any job meets it."""

import contextlib
import logging
from typing import Any

import redis

from mixwell_worker.celery_app import CONTROL_CHANNEL
from mixwell_worker.store.connection import Connection
from mixwell_worker.store.faults import UNKNOWN_FAULT, Misconfigured, fault_of
from mixwell_worker.store.records import key

# Those of the script, of its callers and of Celery, each with as many arguments as it needs.
COMMANDS = {
    0: "TIME MULTI EXEC PING",
    1: "GET INCR DEL UNLINK EXISTS HGETALL HKEYS HVALS LLEN LPOP RPOP SMEMBERS SRANDMEMBER STRLEN ZCARD",
    2: "SET APPEND HGET HMGET HDEL HEXISTS HSCAN LINDEX LPUSH RPUSH BRPOP SADD SREM ZREM ZSCORE",
    3: "HSET HSETNX HINCRBY GETRANGE LRANGE ZADD ZCOUNT ZRANGE ZREMRANGEBYSCORE ZREVRANGEBYSCORE",
}

log = logging.getLogger(__name__)


def _denied(connection: Connection, *commands: list[str]) -> list[str]:
    return sorted(connection.run("denied_commands", commands=commands)[0]["denied"])


def allows_remote_control(connection: Connection) -> bool:
    return not _denied(connection, ["PSUBSCRIBE", CONTROL_CHANNEL], ["PUBLISH", CONTROL_CHANNEL, "1"])


def check_permissions(connection: Connection) -> None:
    arguments = (key("probe"), "1", "1")
    commands = [[name, *arguments[:count]] for count, names in COMMANDS.items() for name in names.split()]
    try:
        denied = _denied(connection, *commands)
    except redis.ResponseError as error:
        if fault_of(error) is not UNKNOWN_FAULT:
            raise
        needs = "Mixwell needs Redis 7 or later, or Valkey, with scripts and the keys `mixwell:*`."
        raise Misconfigured(f"{needs} It said: {error}") from None
    if denied:
        raise Misconfigured(f"The Redis user may not run {', '.join(denied)} on the keys `mixwell:*`.")


def check_settings(connection: Connection) -> None:
    """Refuses a Redis that would evict jobs, and warns of lesser faults."""
    if _denied(connection, ["PUBLISH", key("changes"), "1"], ["SUBSCRIBE", key("changes")]):
        log.warning("the Redis user lacks the channels `&mixwell:*`, so waiting calls answer later")
    known: dict[str, Any] = {}
    # Managed servers often hide one or both.
    with contextlib.suppress(redis.ResponseError):
        known |= connection.redis.info()
    with contextlib.suppress(redis.ResponseError):
        known |= connection.redis.config_get("appendfsync")
    if "maxmemory" not in known:
        log.warning("the Redis user lacks INFO, so Redis's own settings go unchecked")
    if known.get("maxmemory") and known.get("maxmemory_policy", "").startswith("allkeys"):
        raise Misconfigured(
            f"Redis would evict jobs, by the policy {known['maxmemory_policy']}. Set it to noeviction."
        )
    if not known.get("aof_enabled", True) or known.get("appendfsync", "always") != "always":
        log.warning("a crash of Redis can lose accepted jobs: set `appendonly yes` and `appendfsync always`")
