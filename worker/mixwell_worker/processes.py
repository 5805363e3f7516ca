"""Child processes that are restarted when they die and never outlive their parent."""

import contextlib
import ctypes
import logging
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from multiprocessing.process import BaseProcess
from pathlib import Path

_RESTART_SECONDS = 1.0  # The least time between two starts, so that a child that cannot start does not spin.
_PR_SET_CHILD_SUBREAPER = 36

log = logging.getLogger(__name__)


def when_orphaned(parent: int, action: Callable[[], object]) -> None:
    """Act once `parent` has gone, even if it was killed with no chance to say so."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        action()

    threading.Thread(target=watch, daemon=True).start()


def name_process(role: str) -> None:
    """For `top` and `ps`, since forks share their parent's command line."""
    if sys.platform == "linux":
        Path("/proc/self/comm").write_text(f"mixwell-{role}")


def adopt_orphans() -> None:
    """Become the parent of a dead child's children, so that they can be reaped at once."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def kill(pid: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)


class StopSignal:
    """Records SIGTERM and Ctrl-C for a loop to act on."""

    def __init__(self) -> None:
        self.received = False
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._note)

    def _note(self, *_: object) -> None:
        self.received = True


def exit_on_error(target: Callable[[], object], role: str) -> None:
    """Ends the process with a log line, and no traceback, if `target` raises."""
    try:
        target()
    except Exception:
        log.exception("process failed", extra={"role": role})
        os._exit(1)


def fork(target: Callable[[], object], name: str, *, daemon: bool = False) -> BaseProcess:
    """A `daemon` is stopped when this process exits; any other child is waited for."""
    parent = os.getpid()

    def run() -> None:
        # Out of the terminal's reach: on Ctrl-C the parent stops its children in the right order.
        os.setpgrp()
        name_process(name)
        signal.signal(signal.SIGTTOU, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        when_orphaned(parent, lambda: os.killpg(0, signal.SIGKILL))
        exit_on_error(target, name)

    process = multiprocessing.get_context("fork").Process(target=run, name=name, daemon=daemon)
    process.start()
    return process


class SupervisedProcess:
    """A child process that `keep_alive` restarts whenever it has died."""

    def __init__(self, name: str, target: Callable[[], object]) -> None:
        self.name, self._target = name, target
        self.restarts = 0
        self._process: BaseProcess | None = None
        self._started = -_RESTART_SECONDS

    @property
    def is_alive(self) -> bool:
        return self._process is not None and self._process.is_alive()

    def keep_alive(self) -> None:
        if self.is_alive or time.monotonic() - self._started < _RESTART_SECONDS:
            return
        if self._process is not None:
            log.warning("restarting", extra={"role": self.name, "exit_code": self._process.exitcode})
            self.restarts += 1
            self.stop(0)
        self._process, self._started = fork(self._target, self.name), time.monotonic()

    def stop(self, grace_seconds: float) -> None:
        """Ask it to end, and after `grace_seconds` kill it with whatever it started."""
        process, self._process = self._process, None
        if process is None or process.pid is None:
            return
        if grace_seconds:
            process.terminate()
            deadline = time.monotonic() + grace_seconds
            # `join` would wait for a pipe that the child's own children also hold.
            while process.is_alive() and time.monotonic() < deadline:
                time.sleep(0.01)
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.kill()
        process.join()
        with contextlib.suppress(ChildProcessError):
            while True:
                os.waitpid(-process.pid, 0)
        process.close()
