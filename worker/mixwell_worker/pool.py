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
from mixwell_worker.logs import silence_native_output
from mixwell_worker.processes import exit_on_error, kill, name_process, when_orphaned
from mixwell_worker.settings import WorkerSettings
from mixwell_worker.store.connection import Connection
from mixwell_worker.store.leases import holder_name
from mixwell_worker.turns import Turns

_TURNS_PER_CHILD = 5000
_SPARE_SECONDS = 5


def _confined_turns(settings: WorkerSettings, worker: str) -> Turns:
    """Call once in a new process. A model that asks for too much then fails, and nothing else does."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform == "linux":
        most = psutil.Process().memory_info().vms + settings.max_process_bytes
        _, ceiling = resource.getrlimit(resource.RLIMIT_AS)
        if ceiling == resource.RLIM_INFINITY or most < ceiling:
            resource.setrlimit(resource.RLIMIT_AS, (most, ceiling))
    return Turns(Connection(settings, patient=True), holder_name(worker, os.getpid()))


class _PromptUpkeep(bootsteps.StartStopStep):  # type: ignore[misc]
    """Celery frees the place of a killed child only every 5 s."""

    requires = ("celery.worker.components:Pool",)

    def register_with_event_loop(self, worker: Any, hub: Any) -> None:
        hub.call_repeatedly(0.1, worker.pool.maintain_pool)


def run_pool(settings: WorkerSettings, worker: str, on_ready: Callable[[], None]) -> None:
    """Run Celery until killed. Its children are forked from this process, so they start warm."""
    silence_native_output()
    # It would report each killed child, as the keeper does with the job's id.
    logging.getLogger("celery.worker.request").disabled = True
    # Celery unlinks its temporary files at once, but a folder of its own would outlive a kill.
    multiprocessing.current_process()._config["tempdir"] = tempfile.gettempdir()  # type: ignore[attr-defined]
    app = make_app(settings)
    parent = os.getpid()
    turns: Turns

    def start_child(**_: object) -> None:
        nonlocal turns
        when_orphaned(parent, lambda: kill(os.getpid()))
        name_process("child")
        turns = _confined_turns(settings, worker)

    def take_turn() -> None:
        exit_on_error(turns.take, "child")

    app.steps["worker"].add(_PromptUpkeep)
    app.task(name=TASK)(take_turn)
    signals.worker_process_init.connect(start_child, weak=False)
    signals.worker_ready.connect(lambda **_: on_ready(), weak=False)
    # With a receiver here, Celery leaves our logging as it is.
    signals.setup_logging.connect(lambda **_: None, weak=False)
    app.Worker(
        hostname=worker,
        concurrency=settings.workers,
        # LLVM keeps a few KB of every model.
        max_tasks_per_child=_TURNS_PER_CHILD,
        quiet=True,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    ).start()


def run_spare(settings: WorkerSettings, worker: str) -> None:
    """Serve the jobs that nobody attends to while every process of the pool is stuck in a long step."""
    silence_native_output()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    turns = _confined_turns(settings, worker)
    deadline = time.monotonic() + _SPARE_SECONDS
    while turns.take(unattended=True) and time.monotonic() < deadline:
        pass
