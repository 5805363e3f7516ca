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
PATIENCE_SECONDS = 300  # Only what has failed waits this long, however busy the machine is.


def eventually(look: Callable[[], T], seconds: float = PATIENCE_SECONDS) -> T:
    """The first true value that `look` gives."""
    deadline = time.monotonic() + seconds
    while not (value := look()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"still not so after {seconds} s")
        time.sleep(0.03)
    return value


def persist(client: httpx.Client, method: str, path: str, **options: Any) -> httpx.Response:
    """As a careful caller would: repeats until the service itself answers."""

    def attempt() -> httpx.Response | None:
        try:
            response = client.request(method, path, **options)
        except httpx.TransportError:
            return None
        return None if response.status_code in (503, 504) else response

    response = eventually(attempt)
    assert response is not None
    return response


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
    eventually(lambda: not any(map(is_alive, processes)))


def metric(client: httpx.Client, name: str) -> float:
    lines = persist(client, "GET", "/metrics").raise_for_status().text.splitlines()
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
        self.client = redis.from_url(self.url(), socket_timeout=PATIENCE_SECONDS)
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
        self.url = wait_until_ready(self.settings, self.process, 6 * PATIENCE_SECONDS)  # It may compile.

    def client(self) -> httpx.Client:
        return self._closing.enter_context(httpx.Client(base_url=self.url, timeout=2 * PATIENCE_SECONDS))

    def redis(self) -> redis.Redis:
        return self._closing.enter_context(redis.from_url(self.redis_url, socket_timeout=PATIENCE_SECONDS))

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
