"""A worker's first process. It runs no model, so it can always act: it renews its children's leases, kills
those that will not stop, and takes back the work of dead workers."""

import contextlib
import gc
import logging
import mmap
import secrets
import time
from functools import partial
from multiprocessing.process import BaseProcess

import psutil
from redis import RedisError
from threadpoolctl import threadpool_limits

from mixwell.engine import run
from mixwell_worker.pool import run_pool, run_spare
from mixwell_worker.processes import Child, StopSignal, adopt_orphans, fork, kill
from mixwell_worker.settings import WorkerSettings
from mixwell_worker.store.connection import Connection
from mixwell_worker.store.leases import Leases, holder_name
from mixwell_worker.store.records import WatchedLease
from mixwell_worker.webhooks import run_courier

_BEAT_SECONDS = 0.1
_GRACE_SECONDS = 0.4  # For a process to notice by itself that it should stop.
_STALLED_MILLISECONDS = 500
_LAST_STEP_SECONDS = 10  # To summarise a stopped job, with a second more for each 10 MB of draws.

log = logging.getLogger(__name__)


def warm_up() -> None:
    """Load and compile all that children will need, so that each fork has it at no cost."""
    run.warm_up()
    # Not only fits: outputs too must not depend on the number of cores, or crowd other jobs out.
    threadpool_limits(1)
    gc.freeze()


class Keeper:
    def __init__(self, settings: WorkerSettings) -> None:
        self._settings = settings
        self._name = f"{secrets.token_hex(6)}."
        self._connection = Connection(settings)
        self._consuming = mmap.mmap(-1, 1)  # Set by the pool's process.
        self._pool = Child("pool", partial(run_pool, settings, self._name, self._note_consuming))
        self._courier = Child("courier", partial(run_courier, settings))
        self._spares: list[BaseProcess] = []
        self._members: dict[str, psutil.Process] = {}
        self._overdue_since: dict[int, float] = {}
        self._killed: set[str] = set()
        self._in_touch_since: float | None = None

    def _note_consuming(self) -> None:
        self._consuming[0] = 1

    def run(self) -> None:
        """Work until SIGTERM."""
        stop = StopSignal()
        adopt_orphans()
        try:
            while not stop.received:
                if not self._pool.is_alive:
                    self._consuming[0] = 0
                self._pool.keep_alive()
                self._courier.keep_alive()
                self._spares = [spare for spare in self._spares if spare.is_alive()]
                try:
                    self._beat()
                except RedisError as error:
                    if self._in_touch_since is not None:
                        log.warning("lost Redis", extra={"error": type(error).__name__})
                    self._in_touch_since = None
                time.sleep(_BEAT_SECONDS)
        finally:
            self._leave()

    def _watch(self, *, reap: bool) -> tuple[list[WatchedLease], bool]:
        answer, _ = self._connection.call(
            "watch",
            worker=self._name,
            alive=[holder for holder, member in self._members.items() if _is_working(member)],
            processes=self._settings.workers * self._consuming[0],
            reap=reap,
        )
        return [WatchedLease(**lease) for lease in answer["leases"].values()], answer["unattended"]

    def _beat(self) -> None:
        now = time.monotonic()
        # After an outage, other workers get time to renew before their leases are taken.
        settled = (
            self._in_touch_since is not None and now - self._in_touch_since > self._settings.lease_seconds / 3
        )
        leases, unattended = self._watch(reap=settled)
        self._in_touch_since = self._in_touch_since or now
        self._members = {holder: member for holder, member in self._members.items() if _exists(member)}
        tokens = {lease.token for lease in leases}
        self._overdue_since = {token: time for token, time in self._overdue_since.items() if token in tokens}
        for lease in leases:
            self._tend(lease, now)
        stalled = sum(lease.age > _STALLED_MILLISECONDS and lease.holder in self._members for lease in leases)
        spares = len(self._spares)
        if (
            unattended
            and stalled >= self._settings.workers + spares
            and spares < self._settings.max_spare_processes
        ):
            self._spares.append(fork(partial(run_spare, self._settings, self._name), "spare"))

    def _tend(self, lease: WatchedLease, now: float) -> None:
        member = self._members.get(lease.holder) or self._find(lease.holder)
        if member is None:
            cause = "overran" if lease.holder in self._killed else "crashed"
            self._killed.discard(lease.holder)
            log.warning("process ended during a step", extra={"job": lease.job, "cause": cause})
            Leases(self._connection, lease.holder).release(cause)
        elif lease.lost or lease.stopping:
            is_last_step = lease.stop is not None and not lease.lost
            grace = _LAST_STEP_SECONDS + lease.stream_bytes / 1e7 if is_last_step else _GRACE_SECONDS
            if now - self._overdue_since.setdefault(lease.token, now) >= grace:
                # Native code cannot be interrupted. Celery forks a new child.
                self._killed.add(lease.holder)
                kill(member.pid)

    def _find(self, holder: str) -> psutil.Process | None:
        for member in psutil.Process().children(recursive=True):
            if holder_name(self._name, member.pid) == holder and _exists(member):
                self._members[holder] = member
        return self._members.get(holder)

    def _leave(self) -> None:
        """Work resumes from its last checkpoint, so there is nothing to wait for."""
        self._pool.stop(0)
        self._courier.stop(0)
        for spare in self._spares:
            spare.kill()
            spare.join()
        with contextlib.suppress(RedisError):
            for lease in self._watch(reap=False)[0]:
                Leases(self._connection, lease.holder).release()
            self._connection.call("leave", worker=self._name, processes=self._settings.workers)


def _status(member: psutil.Process) -> str:
    try:
        return member.status() if member.is_running() else psutil.STATUS_DEAD
    except psutil.NoSuchProcess:
        return psutil.STATUS_DEAD


def _exists(member: psutil.Process) -> bool:
    return _status(member) not in (psutil.STATUS_DEAD, psutil.STATUS_ZOMBIE)


def _is_working(member: psutil.Process) -> bool:
    return _status(member) not in (psutil.STATUS_DEAD, psutil.STATUS_ZOMBIE, psutil.STATUS_STOPPED)
