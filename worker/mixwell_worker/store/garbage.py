"""Deleting the blobs that nothing refers to, and the groups of deleted batches."""

import itertools

from mixwell_worker.store.connection import Connection
from mixwell_worker.store.records import key

_BATCH = 500


def remove_deleted_groups(connection: Connection) -> None:
    while connection.redis.exists(key("removals")):
        connection.call("remove_groups")


def collect_garbage(connection: Connection) -> None:
    """Those of deleted jobs, and of commits that failed."""
    remove_deleted_groups(connection)
    while names := [name.decode() for name in connection.redis.srandmember(key("garbage"), _BATCH)]:
        location = connection.location()
        location.blobs.delete(names)
        connection.call("forget_garbage", blobs=names, **location.identity)


def mark_orphans(connection: Connection) -> None:
    """Lists every blob, to find those whose writer died before it could tell Redis."""
    location = connection.location()
    names = location.blobs.names()
    while batch := list(itertools.islice(names, _BATCH)):
        connection.call("mark_orphans", blobs=batch, **location.identity)
