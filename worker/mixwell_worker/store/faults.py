"""Faults of Redis or of the blob store, in words that name the cause. None is a job's fault."""

import logging
import math
import time
from typing import NamedTuple

import redis

from mixwell_worker.store.blobs.base import BlobError, BlobStoreDenied, BlobStoreFull


class StoreUnavailable(Exception):
    """The store cannot be used yet. The message says why."""


class Misconfigured(Exception):
    """The store cannot be used until the operator acts. The message says how."""


STORE_FAULTS = (redis.RedisError, BlobError, StoreUnavailable, Misconfigured)
_REPEAT_SECONDS = 60

log = logging.getLogger(__name__)


class Fault(NamedTuple):
    message: str
    """Safe to log and to show: it holds no address, password or data."""
    is_lasting: bool = False
    """Whether it comes from a setting, so that waiting will not help."""
    is_full: bool = False


# By a part of what Redis, or the TLS library, said.
_BY_TEXT = {
    "certificate": Fault(
        "Redis's TLS certificate was not accepted. It must be valid for the host in redis_url; name a "
        "private authority with `?ssl_ca_certs=FILE`.",
        is_lasting=True,
    ),
    "[ssl": Fault("The TLS handshake with Redis failed. Use rediss:// only for a TLS port.", is_lasting=True),
    "db index is out of range": Fault("Redis has no database with the number in redis_url.", is_lasting=True),
    "cluster": Fault("Redis is a cluster, and Mixwell needs a single server.", is_lasting=True),
    "misconf": Fault("Redis cannot write to its disk (MISCONF), which may be full.", is_full=True),
    "noreplicas": Fault("Redis refuses writes until enough replicas are connected (NOREPLICAS)."),
    "busy redis": Fault("Redis is busy with a script."),
    "busy valkey": Fault("Redis is busy with a script."),
    "max number of clients": Fault("Redis has reached its `maxclients`."),
}
_BY_TYPE: dict[type[Exception], Fault] = {
    redis.AuthenticationError: Fault(
        "Redis refused the password. The URL is redis://USER:PASSWORD@HOST:6379/0, with or without a user.",
        is_lasting=True,
    ),
    redis.exceptions.NoPermissionError: Fault(
        "The Redis user lacks a permission (NOPERM). It needs `~mixwell:* +@all -@dangerous`.",
        is_lasting=True,
    ),
    redis.BusyLoadingError: Fault("Redis is loading its data."),
    redis.ReadOnlyError: Fault(
        "Redis is a read-only replica (READONLY). redis_url must lead to the primary."
    ),
    redis.exceptions.MasterDownError: Fault("Redis is a replica that has lost its primary (MASTERDOWN)."),
    redis.OutOfMemoryError: Fault("Redis has reached its `maxmemory`.", is_full=True),
    redis.TimeoutError: Fault("Redis does not answer."),
    redis.ConnectionError: Fault("Redis cannot be reached."),
}
UNKNOWN_FAULT = Fault("Redis refused a command.", is_lasting=True)


def fault_of(error: Exception) -> Fault:
    if not isinstance(error, redis.RedisError):
        is_lasting = isinstance(error, Misconfigured | BlobStoreDenied)
        return Fault(str(error), is_lasting, isinstance(error, BlobStoreFull))
    said = str(error).lower()
    # A failure to connect quotes the host's name, which may hold any of the words.
    if "connecting to" in said:
        said = "".join(said.partition("[ssl")[1:])
    by_text = (fault for text, fault in _BY_TEXT.items() if text in said)
    by_type = (fault for kind, fault in _BY_TYPE.items() if isinstance(error, kind))
    return next(by_text, None) or next(by_type, UNKNOWN_FAULT)


class FaultLog:
    """Logs each kind of fault once a minute, however often it is met."""

    def __init__(self) -> None:
        self._logged_at: dict[Fault, float] = {}

    def report(self, error: Exception) -> Fault:
        fault, now = fault_of(error), time.monotonic()
        if now - self._logged_at.get(fault, -math.inf) > _REPEAT_SECONDS:
            self._logged_at[fault] = now
            log.warning("store fault", extra={"cause": fault.message}, exc_info=error)
        return fault
