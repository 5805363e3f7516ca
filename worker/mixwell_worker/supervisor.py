"""A worker's parent process. It runs no model, so it is never stuck: it renews its children's leases, kills
those that will not stop, and requeues the work of dead workers."""

import contextlib
import gc
import importlib
import logging
import mmap
import secrets
import time
from functools import partial
from multiprocessing.process import BaseProcess

import psutil
from threadpoolctl import threadpool_limits

from mixwell.engine import run
from mixwell_worker.janitor import run_janitor
from mixwell_worker.pool import run_pool, run_spare
from mixwell_worker.processes import StopSignal, SupervisedProcess, adopt_orphans, fork, kill
from mixwell_worker.release import release_fingerprint
from mixwell_worker.settings import WorkerSettings
from mixwell_worker.store.connection import Connection
from mixwell_worker.store.faults import STORE_FAULTS, FaultLog
from mixwell_worker.store.leases import Leases, holder_name
from mixwell_worker.store.records import LeaseStatus
from mixwell_worker.webhooks import run_webhook_sender

_HEARTBEAT_SECONDS = 0.1
_GRACE_SECONDS = 0.4  # For a process to notice by itself that it should stop.
_STALLED_MILLISECONDS = 250  # Longer than a slice, so the unit is in one step that cannot be interrupted.
# The time that a stopped job gets to summarise its draws: a base, and more for their size.
_SUMMARY_SECONDS = 30
_SUMMARY_BYTES_PER_SECOND = 1e7
# At a time limit these are CPU time, so that neither a busy machine nor a store that hangs fails the job.
# A process that uses none gets this much more, which outlasts the blob store's own timeouts.
_BLOCKED_SECONDS = 900

log = logging.getLogger(__name__)


def warm_up() -> None:
    """Load and compile all that children will need, so that each fork has it at no cost."""
    run.warm_up()
    for module in ("plots", "report"):
        importlib.import_module(f"mixwell.analysis.{module}")
    # Not only fits: outputs too must not depend on the number of cores, or crowd other jobs out.
    threadpool_limits(1)
    gc.freeze()


class Supervisor:
    def __init__(self, settings: WorkerSettings, node_name: str | None = None) -> None:
        self._settings = settings
        self._name = f"{secrets.token_hex(6)}."
        self._release = release_fingerprint()
        self._connection = Connection(settings)
        self._faults = FaultLog()
        self._consuming = mmap.mmap(-1, 1)  # Set by the pool's process.
        self._pool = SupervisedProcess(
            "pool", partial(run_pool, settings, self._name, node_name, self._mark_consuming)
        )
        self._webhooks = SupervisedProcess("courier", partial(run_webhook_sender, settings))
        self._janitor = SupervisedProcess("janitor", partial(run_janitor, settings))
        self._spares: list[BaseProcess] = []
        self._holders: dict[str, psutil.Process] = {}
        self._overdue_since: dict[int, tuple[float, float]] = {}
        self._killed: set[str] = set()
        self._connected_since: float | None = None

    def _mark_consuming(self) -> None:
        self._consuming[0] = 1

    def run(self) -> None:
        """Work until SIGTERM."""
        stop = StopSignal()
        adopt_orphans()
        try:
            while not stop.received:
                if not self._pool.is_alive:
                    self._consuming[0] = 0
                for child in (self._pool, self._webhooks, self._janitor):
                    child.keep_alive()
                self._spares = [spare for spare in self._spares if spare.is_alive()]
                try:
                    self._heartbeat()
                except STORE_FAULTS as error:
                    self._faults.report(error)
                    self._connected_since = None
                time.sleep(_HEARTBEAT_SECONDS)
        finally:
            self._shut_down()

    def _renew_leases(self, *, reap: bool) -> tuple[list[LeaseStatus], bool]:
        answer, _ = self._connection.call(
            "heartbeat",
            worker=self._name,
            release=self._release,
            alive=[holder for holder, process in self._holders.items() if _is_working(process)],
            processes=self._settings.workers * self._consuming[0],
            reap=reap,
        )
        return [LeaseStatus(**lease) for lease in answer["leases"].values()], answer["starved"]

    def _heartbeat(self) -> None:
        now = time.monotonic()
        # After an outage, other workers get time to renew before their leases are taken.
        may_reap = (
            self._connected_since is not None
            and now - self._connected_since > self._settings.lease_seconds / 3
        )
        leases, starved = self._renew_leases(reap=may_reap)
        self._connected_since = self._connected_since or now
        self._holders = {holder: process for holder, process in self._holders.items() if _exists(process)}
        tokens = {lease.token for lease in leases}
        self._overdue_since = {token: time for token, time in self._overdue_since.items() if token in tokens}
        for lease in leases:
            self._supervise(lease, now)
        stalled = sum(lease.age > _STALLED_MILLISECONDS and lease.holder in self._holders for lease in leases)
        spares = len(self._spares)
        if (
            starved
            and stalled >= self._settings.workers + spares
            and spares < self._settings.max_spare_processes
        ):
            self._spares.append(fork(partial(run_spare, self._settings, self._name), "spare"))

    def _supervise(self, lease: LeaseStatus, now: float) -> None:
        process = self._holders.get(lease.holder) or self._find(lease.holder)
        if process is None:
            cause = "overran" if lease.holder in self._killed else "crashed"
            self._killed.discard(lease.holder)
            log.warning("process ended during a step", extra={"job": lease.job, "cause": cause})
            Leases(self._connection, lease.holder).release(cause)
        elif lease.lost or lease.stopping:
            is_summarising = lease.stop is not None and not lease.lost
            grace = _SUMMARY_SECONDS + lease.stream_bytes / _SUMMARY_BYTES_PER_SECOND
            grace = grace if is_summarising else _GRACE_SECONDS
            cpu = _cpu_seconds(process)
            since, cpu_then = self._overdue_since.setdefault(lease.token, (now, cpu))
            if max(cpu - cpu_then, now - since - (0 if lease.lost else _BLOCKED_SECONDS)) >= grace:
                # Native code cannot be interrupted. Celery forks a new child.
                self._killed.add(lease.holder)
                kill(process.pid)

    def _find(self, holder: str) -> psutil.Process | None:
        for process in psutil.Process().children(recursive=True):
            if holder_name(self._name, process.pid) == holder and _exists(process):
                self._holders[holder] = process
        return self._holders.get(holder)

    def _shut_down(self) -> None:
        """Work resumes from its last checkpoint, so there is nothing to wait for."""
        for child in (self._pool, self._webhooks, self._janitor):
            child.stop(0)
        for spare in self._spares:
            spare.kill()
            spare.join()
        with contextlib.suppress(*STORE_FAULTS):
            for lease in self._renew_leases(reap=False)[0]:
                Leases(self._connection, lease.holder).release()
            self._connection.call(
                "deregister", worker=self._name, release=self._release, processes=self._settings.workers
            )


def _status(process: psutil.Process) -> str:
    try:
        return process.status() if process.is_running() else psutil.STATUS_DEAD
    except psutil.NoSuchProcess:
        return psutil.STATUS_DEAD


def _cpu_seconds(process: psutil.Process) -> float:
    try:
        return float(sum(process.cpu_times()[:2]))
    except psutil.NoSuchProcess:
        return 0


def _exists(process: psutil.Process) -> bool:
    return _status(process) not in (psutil.STATUS_DEAD, psutil.STATUS_ZOMBIE)


def _is_working(process: psutil.Process) -> bool:
    return _status(process) not in (psutil.STATUS_DEAD, psutil.STATUS_ZOMBIE, psutil.STATUS_STOPPED)
