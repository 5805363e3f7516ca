"""The Redis that `mixwell serve` runs when it is given none."""

import asyncio
import contextlib
import fcntl
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import platformdirs
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from mixwell_worker.processes import SupervisedProcess

_SOCKET = "redis.sock"
_LOCK_SECONDS = 3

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
# Clients wait for a large commit, rather than being told that the server is busy.
_QUIET = ("--loglevel", "warning", "--busy-reply-threshold", "60000")


async def _install(prefix: Path) -> None:
    import rattler

    records = await rattler.solve(
        ["conda-forge"], ["valkey-server"], virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, prefix, show_progress=False)


def find_server() -> Path:
    """A Redis-protocol server from PATH, or else conda-forge's Valkey, installed once in the user's cache."""
    if found := shutil.which("valkey-server") or shutil.which("redis-server"):
        return Path(found)
    cache = platformdirs.user_cache_path("mixwell", ensure_exists=True)
    prefix, installed = cache / "valkey", cache / "valkey" / "installed"
    with (cache / "valkey.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not installed.exists():
            print(f"Installing Valkey, a Redis server, from conda-forge into {prefix} (once).", flush=True)
            # In a process of its own, since rattler leaves threads behind and this one will fork.
            command = [sys.executable, "-m", __name__, str(prefix)]
            outcome = subprocess.run(command, capture_output=True, text=True, check=False)
            if outcome.returncode:
                cause = outcome.stderr.strip().rpartition("\n")[2]
                raise SystemExit(
                    f"Valkey could not be installed ({cause}). Install Valkey, or Redis 7 or later "
                    "(`apt install redis-server`, `brew install valkey`), or give --redis-url."
                )
            installed.touch()
    return prefix / "bin" / "valkey-server"


def _run(command: Sequence[str], folder: Path) -> None:
    """This process stays beside the server, to take it down if `serve` is killed."""
    server = subprocess.Popen(command, cwd=folder, stdin=subprocess.DEVNULL)
    signal.signal(signal.SIGTERM, lambda *_: server.terminate())
    server.wait()


@contextlib.contextmanager
def _locked(data_dir: Path) -> Iterator[None]:
    with (data_dir / "lock").open("w") as lock:
        # The children of a supervisor that was killed hold the lock for a moment longer.
        deadline = time.monotonic() + _LOCK_SECONDS
        while True:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() > deadline:
                    raise SystemExit(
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


@contextlib.contextmanager
def embedded_redis(data_dir: Path) -> Iterator[tuple[str, SupervisedProcess]]:
    """The server's URL, and the server, for the caller to keep alive."""
    folder = data_dir.expanduser().resolve() / "redis"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        folder.chmod(0o700)
    except OSError as error:
        raise SystemExit(
            f"Cannot keep data in {data_dir}: {error.strerror}. Give another --data-dir."
        ) from None
    command = [
        str(find_server()),
        *DURABILITY_OPTIONS,
        "--port",
        "0",
        "--unixsocket",
        _SOCKET,
        "--logfile",
        "redis.log",
    ]
    server = SupervisedProcess("redis", partial(_run, [*command, *_QUIET], folder))
    with _locked(folder.parent), _socket_path(folder) as path:
        # A server whose parents were all killed at once is still there, and two must not share the files.
        with contextlib.suppress(redis.ConnectionError):
            redis.Redis(unix_socket_path=str(path), retry=Retry(NoBackoff(), 0)).shutdown()
        try:
            yield f"unix://{path}", server
        finally:
            server.stop(grace_seconds=10)


if __name__ == "__main__":
    asyncio.run(_install(Path(sys.argv[1])))
