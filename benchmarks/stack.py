"""A whole service whose processes can be looked at and killed, for benchmarks and tests. Linux only."""

import contextlib
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import httpx
import psutil
import redis

from mixwell_service.embedded_redis import DURABILITY_OPTIONS
from mixwell_service.embedded_redis.program import find_server
from mixwell_service.entrypoints import with_free_port
from mixwell_service.launcher import launch, wait_until_ready
from mixwell_service.settings import Settings

T = TypeVar("T")


def eventually(look: Callable[[], T], seconds: float = 60) -> T:
    """The first true value that `look` gives."""
    deadline = time.monotonic() + seconds
    while not (value := look()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"still not so after {seconds} s")
        time.sleep(0.03)
    return value


def is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def family(pid: int, *roles: str) -> list[psutil.Process]:
    """A process with its living descendants; or those of them that have one of the roles."""
    found = []
    root = psutil.Process(pid)
    for process in (root, *root.children(recursive=True)):
        with contextlib.suppress(psutil.NoSuchProcess):
            if is_alive(process) and (not roles or process.name().removeprefix("mixwell-") in roles):
                found.append(process)
    return found


def kill_all(processes: list[psutil.Process]) -> None:
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


def metric(client: httpx.Client, name: str) -> float:
    lines = client.get("/metrics").raise_for_status().text.splitlines()
    return next(float(line.split()[-1]) for line in lines if line.startswith(f"mixwell_{name} "))


class RedisServer:
    """A password-protected server on a port, as an operator would run it."""

    password = "a-redis-password"

    def __init__(self, folder: Path, *options: str) -> None:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.folder, self._options = folder, options
        self.start()

    def url(self, database: int = 0) -> str:
        return f"redis://:{self.password}@127.0.0.1:{self.port}/{database}"

    def start(self) -> None:
        access = ["--bind", "127.0.0.1", "--port", str(self.port), "--requirepass", self.password]
        command = [str(find_server()), *DURABILITY_OPTIONS, *access, *self._options]
        self.process = subprocess.Popen(command, cwd=self.folder, stdout=subprocess.DEVNULL)
        self.client = redis.from_url(self.url())
        eventually(self._answers)

    def _answers(self) -> bool:
        with contextlib.suppress(redis.ConnectionError):
            return bool(self.client.ping())
        return False

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


@contextlib.contextmanager
def running_redis(*options: str) -> Iterator[RedisServer]:
    with tempfile.TemporaryDirectory() as folder:
        server = RedisServer(Path(folder), *options)
        try:
            yield server
        finally:
            server.kill()


class Stack:
    """`mixwell serve` on a fixed port and data directory, so that it can be started again."""

    def __init__(self, folder: Path, closing: contextlib.ExitStack, **settings: Any) -> None:
        self.settings = with_free_port(
            Settings(**{"port": 0, "data_dir": folder / "data", "redis_url": None} | settings)
        )
        self.log = folder / "log"
        self.redis_url = (
            self.settings.redis_url or f"unix://{self.settings.data_dir / 'redis' / 'redis.sock'}"
        )
        self._closing = closing
        self.start()

    def start(self) -> None:
        with self.log.open("ab") as log:
            self.process = self._closing.enter_context(launch("serve", self.settings, log))
        self.url = wait_until_ready(self.settings, self.process)

    def processes(self, *roles: str) -> list[psutil.Process]:
        return family(self.process.pid, *roles)

    def is_idle(self) -> bool:
        """Whether no process for models is using the CPU."""
        try:
            return all(
                process.status() == psutil.STATUS_SLEEPING for process in self.processes("child", "spare")
            )
        except psutil.NoSuchProcess:
            return False

    def redis_server(self) -> list[psutil.Process]:
        return self.processes("valkey-server", "redis-server")


@contextlib.contextmanager
def running_stack(**settings: Any) -> Iterator[Stack]:
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as closing:
        yield Stack(Path(folder), closing, **{"workers": 2} | settings)
