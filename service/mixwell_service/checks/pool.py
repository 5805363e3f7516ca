"""The API's check processes. They are kept between requests, and killed when a check passes a limit."""

import contextlib
import multiprocessing
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from tempfile import SpooledTemporaryFile
from typing import IO, NamedTuple

import psutil

from mixwell.errors import LimitError, Problem
from mixwell_service.checks.parsing import Body
from mixwell_service.checks.process import CHUNK_BYTES, Check, T, received_chunks, send_chunks, serve_checks
from mixwell_service.settings import Settings
from mixwell_worker.store.uploads import StoredData

_POLL_SECONDS = 0.02
_BODY_BYTES_PER_SECOND = 10**6  # A check gets a second more for each of these.
_MAX_IDLE_GROWTH_BYTES = 2**28  # A process that has grown by more is replaced, which frees its memory.


class ChecksBusy(Exception):
    """Several checks together passed the limit on memory."""


class SpooledPart(NamedTuple):
    name: str | None
    filename: str | None
    chunks: Callable[[], Iterable[bytes]]

    @classmethod
    def of(cls, name: str | None, filename: str | None, file: IO[bytes]) -> "SpooledPart":
        return cls(name, filename, partial(_chunks, file))


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    file.seek(0)
    return iter(partial(file.read, CHUNK_BYTES), b"")


class _Checker:
    def __init__(self, settings: Settings) -> None:
        context = multiprocessing.get_context("forkserver")
        self.pipe, theirs = context.Pipe()
        with theirs:
            child = context.Process(target=serve_checks, args=(theirs, settings), daemon=True)
            child.start()
        self.pipe.recv()
        self._process = psutil.Process(child.pid)
        self._first_bytes = self._process.memory_info().rss

    def growth(self) -> int:
        return int(self._process.memory_info().rss - self._first_bytes)

    def cpu_seconds(self) -> float:
        return float(sum(self._process.cpu_times()[:2]))

    def kill(self) -> None:
        self.pipe.close()
        with contextlib.suppress(psutil.NoSuchProcess):
            self._process.kill()


class CheckPool:
    """Its methods block, so call them in threads. The caller bounds how many run at once."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._idle: list[_Checker] = []
        self._growth: dict[_Checker, int] = {}
        self._starting = threading.Lock()
        # The API has threads, so it cannot fork. The fork server would import from the current folder.
        os.environ["PYTHONSAFEPATH"] = "1"
        multiprocessing.set_forkserver_preload([f"{__package__}.preload"])

    def warm_up(self) -> None:
        self._idle.append(self._take())

    def _take(self) -> _Checker:
        with self._starting:
            while self._idle:
                checker = self._idle.pop()
                if not checker.pipe.poll():  # An idle pipe is readable only if its process has died.
                    return checker
                checker.kill()
            return _Checker(self._settings)

    def run(
        self, shape: type[Body] | Body, check: Check[Body, T], parts: Sequence[SpooledPart], size: int
    ) -> tuple[T, StoredData]:
        """Raises what the check raised. The data comes back in a temporary file, unless it is small.

        With a body in place of its shape, the one part is stored data, and comes back only if it changes.
        """
        checker = self._take()
        file = SpooledTemporaryFile(CHUNK_BYTES)  # noqa: SIM115  It lasts as long as the data.
        try:
            checker.pipe.send((shape, check, [(part.name, part.filename) for part in parts]))
            for part in parts:
                send_chunks(checker.pipe, part.chunks())
            self._wait(checker, self._settings.max_check_seconds + size / _BODY_BYTES_PER_SECOND)
            outcome, digest = checker.pipe.recv()
            for chunk in received_chunks(checker.pipe):
                file.write(chunk)
            is_reusable = checker.growth() < _MAX_IDLE_GROWTH_BYTES
        except BaseException:
            checker.kill()
            raise
        finally:
            self._growth.pop(checker, None)
        if is_reusable:
            self._idle.append(checker)
        else:
            checker.kill()
        if isinstance(outcome, Exception):
            raise self._out_of_memory() if isinstance(outcome, MemoryError) else outcome
        return outcome, StoredData(digest, file.tell(), partial(_chunks, file))

    def _wait(self, checker: _Checker, seconds: float) -> None:
        if checker.pipe.poll(_POLL_SECONDS):  # Most checks have ended by now, and need no watching.
            return
        # CPU time, so that a busy machine refuses nothing that an idle one would take.
        deadline = checker.cpu_seconds() + seconds
        while True:
            is_done = checker.pipe.poll(_POLL_SECONDS)
            # Also at the end, so that the answer does not depend on how often there was time to look.
            own = self._growth[checker] = checker.growth()
            if own > self._settings.max_check_bytes:
                raise self._out_of_memory()
            if is_done:
                return
            if checker.cpu_seconds() > deadline:
                detail = f"Checking the model and data took over {seconds:.0f} s (max_check_seconds)."
                raise LimitError(Problem(detail=f"{detail} Make the model smaller."))
            all_checks = list(self._growth.values())
            if sum(all_checks) > self._settings.max_check_bytes and own == max(all_checks):
                raise ChecksBusy

    def _out_of_memory(self) -> LimitError:
        limit = f"{self._settings.max_check_bytes:,} bytes (max_check_bytes)"
        return LimitError(Problem(detail=f"Reading and checking the request needs more memory than {limit}."))
