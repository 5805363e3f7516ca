"""The processes that run users' models: Celery's pool, and the spares that stand in for it."""

import os
import resource
import signal
import socket
import sys
import time
from collections.abc import Callable

import psutil

from mixwell_worker.celery_app import consume
from mixwell_worker.executor import Executor
from mixwell_worker.logs import silence_native_output
from mixwell_worker.processes import exit_on_error, kill, name_process, when_orphaned
from mixwell_worker.settings import WorkerSettings
from mixwell_worker.store.connection import Connection
from mixwell_worker.store.leases import holder_name
from mixwell_worker.store.opening import Store
from mixwell_worker.store.requirements import allows_remote_control

_SPARE_SECONDS = 5


def _limited_executor(settings: WorkerSettings, worker: str) -> Executor:
    """Call once in a new process. Caps its memory, so that a model that asks for too much fails alone."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform == "linux":
        limit = psutil.Process().memory_info().vms + settings.max_process_bytes
        _, ceiling = resource.getrlimit(resource.RLIMIT_AS)
        if ceiling == resource.RLIM_INFINITY or limit < ceiling:
            resource.setrlimit(resource.RLIMIT_AS, (limit, ceiling))
    return Executor(Store(settings, retry_forever=True), holder_name(worker, os.getpid()))


def run_pool(
    settings: WorkerSettings, worker: str, node_name: str | None, on_ready: Callable[[], None]
) -> None:
    silence_native_output()
    parent = os.getpid()
    executor: Executor

    def start_child() -> None:
        nonlocal executor
        when_orphaned(parent, lambda: kill(os.getpid()))
        name_process("child")
        executor = _limited_executor(settings, worker)

    def wake_up() -> None:
        exit_on_error(executor.run_next, "child")

    connection = Connection(settings, retry_forever=True)
    with connection.redis:
        remote_control = allows_remote_control(connection)
    consume(
        settings,
        node_name or f"{worker.rstrip('.')}@{socket.gethostname()}",
        remote_control=remote_control,
        on_ready=on_ready,
        on_child_start=start_child,
        on_wake_up=wake_up,
    )


def run_spare(settings: WorkerSettings, worker: str) -> None:
    """Run the jobs that no process is working on while every process of the pool is stuck in a long step."""
    silence_native_output()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    executor = _limited_executor(settings, worker)
    deadline = time.monotonic() + _SPARE_SECONDS
    while executor.run_next(starved=True) and time.monotonic() < deadline:
        pass
