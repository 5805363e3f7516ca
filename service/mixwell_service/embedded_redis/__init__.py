"""The Redis that `mixwell serve` runs when it is given none."""

import contextlib
import fcntl
import logging
import re
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from mixwell_service.embedded_redis.files import manage_reserve, trim_zero_tail
from mixwell_service.embedded_redis.program import find_server
from mixwell_service.settings import Settings
from mixwell_worker.processes import SupervisedProcess

_SOCKET = "redis.sock"
_LOG = "redis.log"
_LOG_TAIL_BYTES = 2000
_LOCK_SECONDS = 3  # The children of a `serve` that was killed hold the lock for a moment longer.
_RESERVE_CHECK_SECONDS = 0.2

# `everysec` loses acknowledged writes on a crash, and an evicted key would be a lost result.
DURABILITY_OPTIONS = (
    "--appendonly",
    "yes",
    "--appendfsync",
    "always",
    "--save",
    "",
    "--maxmemory-policy",
    "noeviction",
)
_OPTIONS = (
    *("--port", "0", "--unixsocket", _SOCKET, "--logfile", _LOG, "--loglevel", "warning"),
    # Clients wait for a large commit, rather than being told that the server is busy.
    *("--busy-reply-threshold", "60000"),
    # The log keeps what has been deleted until it is rewritten.
    *("--auto-aof-rewrite-min-size", "16mb"),
)

log = logging.getLogger(__name__)


def _run(command: Sequence[str], folder: Path) -> None:
    """This process stays beside the server, to take it down if `serve` is killed."""
    trim_zero_tail(folder)
    manage_reserve(folder)
    server = subprocess.Popen(command, cwd=folder, stdin=subprocess.DEVNULL)
    signal.signal(signal.SIGTERM, lambda *_: server.terminate())
    while server.returncode is None:
        manage_reserve(folder)
        with contextlib.suppress(subprocess.TimeoutExpired):
            server.wait(_RESERVE_CHECK_SECONDS)
    if server.returncode > 0:
        said = (folder / _LOG).read_bytes()[-_LOG_TAIL_BYTES:].decode(errors="replace").splitlines()[-3:]
        log.error("Redis exited", extra={"its_log": said})


class _InUse(SystemExit):
    pass


@contextlib.contextmanager
def _locked(data_dir: Path, seconds: float) -> Iterator[None]:
    with (data_dir / "lock").open("w") as lock:
        deadline = time.monotonic() + seconds
        while True:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() >= deadline:
                    raise _InUse(
                        f"Another `mixwell serve` uses {data_dir}. Give another --data-dir."
                    ) from None
                time.sleep(0.05)
        yield


@contextlib.contextmanager
def _socket_path(folder: Path) -> Iterator[Path]:
    """A socket's path must be short, and fit in a URL. Any other folder is reached through a link."""
    if re.fullmatch(r"[\w./-]{1,88}", str(folder), re.ASCII):
        yield folder / _SOCKET
        return
    with tempfile.TemporaryDirectory(prefix="mixwell-") as private:
        link = Path(private, "r")
        link.symlink_to(folder)
        yield link / _SOCKET


def _redis_folder(settings: Settings) -> Path:
    folder = settings.data_dir.expanduser().resolve() / "redis"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        folder.chmod(0o700)
    except OSError as error:
        raise SystemExit(
            f"Cannot keep data in {settings.data_dir}: {error.strerror}. Give another --data-dir."
        ) from None
    return folder


def _with_urls(settings: Settings, folder: Path, socket: Path) -> Settings:
    blob_url = settings.blob_url or (folder.parent / "blobs").as_uri()
    return settings.model_copy(update={"redis_url": f"unix://{socket}", "blob_url": blob_url})


def _client(socket: Path) -> redis.Redis:
    return redis.Redis(unix_socket_path=str(socket), retry=Retry(NoBackoff(), 0))


@contextlib.contextmanager
def embedded_redis(
    settings: Settings, lock_seconds: float = _LOCK_SECONDS
) -> Iterator[tuple[Settings, SupervisedProcess]]:
    """The settings with the data directory's URLs, and its server, for the caller to keep alive."""
    folder = _redis_folder(settings)
    with _locked(folder.parent, lock_seconds), _socket_path(folder) as path:
        command = [str(find_server(folder)), *DURABILITY_OPTIONS, *_OPTIONS]
        server = SupervisedProcess("redis", partial(_run, command, folder))
        # A server whose parents were all killed at once is still there, and two must not share the files.
        with contextlib.suppress(redis.ConnectionError):
            _client(path).shutdown()
        try:
            yield _with_urls(settings, folder, path), server
        finally:
            server.stop(grace_seconds=10)


@contextlib.contextmanager
def attached_redis(settings: Settings) -> Iterator[Settings]:
    """For a command: the server of the `mixwell serve` that is running, or else one for the block alone."""
    folder = _redis_folder(settings)
    with contextlib.ExitStack() as stack:
        path = stack.enter_context(_socket_path(folder))
        with contextlib.suppress(_InUse):
            server = stack.enter_context(embedded_redis(settings, lock_seconds=0))[1]
            server.keep_alive()
            while not _answers(path):
                if not server.is_alive:
                    raise SystemExit(f"Redis does not start. Its log is {folder / _LOG}.")
                time.sleep(0.02)
        yield _with_urls(settings, folder, path)


def _answers(socket: Path) -> bool:
    with contextlib.suppress(redis.ConnectionError), _client(socket) as client:
        return bool(client.ping())
    return False
