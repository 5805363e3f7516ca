"""Finding a Redis server that can open a store's files, or installing one."""

import asyncio
import fcntl
import re
import shutil
import subprocess
import sys
from pathlib import Path

import platformdirs

from mixwell_service.embedded_redis.files import Server, writer_of

_OLDEST_VERSION = (7, 0)
_FORK_VERSION = (7, 2)  # Valkey reads the files of Redis up to this version, and no Redis reads Valkey 9's.


def install() -> None:
    asyncio.run(_install(Path(sys.argv[1])))


async def _install(prefix: Path) -> None:
    import rattler

    records = await rattler.solve(
        ["conda-forge"], ["valkey-server"], virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, prefix, show_progress=False)


def _cached_valkey() -> Path:
    """conda-forge's, installed once in the user's cache."""
    cache = platformdirs.user_cache_path("mixwell", ensure_exists=True)
    prefix, installed = cache / "valkey", cache / "valkey" / "installed"
    with (cache / "valkey.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not installed.exists():
            print(f"Installing Valkey, a Redis server, from conda-forge into {prefix} (once).", flush=True)
            # In a process of its own, since rattler leaves threads behind and this one will fork.
            command = [sys.executable, "-c", f"import {__name__} as program; program.install()", str(prefix)]
            outcome = subprocess.run(command, capture_output=True, text=True, check=False)
            if outcome.returncode:
                cause = outcome.stderr.strip().rpartition("\n")[2]
                raise SystemExit(
                    f"Valkey could not be installed ({cause}). Install Valkey, or Redis 7 or later "
                    "(`apt install redis-server`, `brew install valkey`), or give --redis-url."
                )
            installed.touch()
    return prefix / "bin" / "valkey-server"


def _identify(program: Path) -> Server:
    said = subprocess.run([program, "--version"], capture_output=True, text=True, check=False).stdout
    found = re.search(r"v=(\d+)\.(\d+)", said)
    return Server(
        "redis" if said.startswith("Redis") else "valkey", (int(found[1]), int(found[2])) if found else (0, 0)
    )


def _can_open(server: Server, writer: Server | None) -> bool:
    if writer is None or server.version < _OLDEST_VERSION:
        return server.version >= _OLDEST_VERSION
    if server.kind == writer.kind:
        return server.version >= writer.version
    return server.kind == "valkey" and writer.version <= _FORK_VERSION


def find_server(folder: Path | None = None) -> Path:
    """A server from PATH, or else Valkey from the cache. It must be able to open the files in `folder`."""
    writer = writer_of(folder) if folder else None
    names = ["valkey-server", "redis-server"]
    if writer and writer.kind == "redis":
        names.reverse()  # Once Valkey has rewritten the files, Redis cannot go back to them.
    for program in (Path(found) for name in names if (found := shutil.which(name))):
        if _can_open(_identify(program), writer):
            return program
    if writer and writer.kind == "redis" and writer.version > _FORK_VERSION:
        raise _no_server(writer)
    program = _cached_valkey()
    if writer and not _can_open(_identify(program), writer):
        raise _no_server(writer)
    return program


def _no_server(writer: Server) -> SystemExit:
    version = ".".join(map(str, writer.version))
    return SystemExit(
        f"{writer.kind.capitalize()} {version} wrote this store. Put a {writer.kind}-server of that "
        "version, or a later one, on PATH."
    )
