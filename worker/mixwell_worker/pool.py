"""The processes that run users' models: Celery's pool, and the spares that stand in for it."""

import logging
import multiprocessing
import os
import resource
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import psutil
from celery import bootsteps, signals

from mixwell_worker.celery_app import TASK, make_app
from mixwell_worker.executor import Executor
from mixwell_worker.logs import silence_native_output
from mixwell_worker.processes import exit_on_error, kill, name_process, when_orphaned
from mixwell_worker.settings import WorkerSettings
from mixwell_worker.store.connection import Connection
from mixwell_worker.store.leases import holder_name

_TASKS_PER_CHILD = 5000
_SPARE_SECONDS = 5


def _limited_executor(settings: WorkerSettings, worker: str) -> Executor:
    """Call once in a new process. Caps its memory, so that a model that asks for too much fails alone."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform == "linux":
        limit = psutil.Process().memory_info().vms + settings.max_process_bytes
        _, ceiling = resource.getrlimit(resource.RLIMIT_AS)
        if ceiling == resource.RLIM_INFINITY or limit < ceiling:
            resource.setrlimit(resource.RLIMIT_AS, (limit, ceiling))
    return Executor(Connection(settings, retry_forever=True), holder_name(worker, os.getpid()))


class _FastPoolMaintenance(bootsteps.StartStopStep):  # type: ignore[misc]
    """Celery frees the place of a killed child only every 5 s."""

    requires = ("celery.worker.components:Pool",)

    def register_with_event_loop(self, worker: Any, hub: Any) -> None:
        hub.call_repeatedly(0.1, worker.pool.maintain_pool)


def run_pool(settings: WorkerSettings, worker: str, on_ready: Callable[[], None]) -> None:
    """Run Celery until killed. Its children are forked from this process, so they start warm."""
    silence_native_output()
    # It would report each killed child, as the supervisor does with the job's id.
    logging.getLogger("celery.worker.request").disabled = True
    # Celery unlinks its temporary files at once, but a folder of its own would outlive a kill.
    multiprocessing.current_process()._config["tempdir"] = tempfile.gettempdir()  # type: ignore[attr-defined]
    app = make_app(settings)
    parent = os.getpid()
    executor: Executor

    def start_child(**_: object) -> None:
        nonlocal executor
        when_orphaned(parent, lambda: kill(os.getpid()))
        name_process("child")
        executor = _limited_executor(settings, worker)

    def wake_up() -> None:
        exit_on_error(executor.run_next, "child")

    app.steps["worker"].add(_FastPoolMaintenance)
    app.task(name=TASK)(wake_up)
    signals.worker_process_init.connect(start_child, weak=False)
    signals.worker_ready.connect(lambda **_: on_ready(), weak=False)
    # With a receiver here, Celery leaves our logging as it is.
    signals.setup_logging.connect(lambda **_: None, weak=False)
    app.Worker(
        hostname=worker,
        concurrency=settings.workers,
        # LLVM keeps a few KB of every model.
        max_tasks_per_child=_TASKS_PER_CHILD,
        quiet=True,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    ).start()


def run_spare(settings: WorkerSettings, worker: str) -> None:
    """Run the jobs that no process is working on while every process of the pool is stuck in a long step."""
    silence_native_output()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    executor = _limited_executor(settings, worker)
    deadline = time.monotonic() + _SPARE_SECONDS
    while executor.run_next(starved=True) and time.monotonic() < deadline:
        pass
