"""Starts the service in a subprocess, for the demo, the benchmarks and the tests."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from typing import IO, Literal

from mixwell_service.entrypoints import base_url, is_ready, run_api, serve, with_free_port
from mixwell_service.settings import Settings
from mixwell_worker.processes import when_orphaned
from mixwell_worker.startup import run_worker


@contextlib.contextmanager
def launch(
    role: Literal["serve", "api", "worker"], settings: Settings, log_file: IO[bytes] | None = None
) -> Iterator["subprocess.Popen[bytes]"]:
    """Run a role in a new process, which ends with the block, or with this process."""
    command = [sys.executable, "-P", "-m", "mixwell_service.launcher", role, str(os.getpid())]
    # Out of the terminal's reach, since Ctrl-C during its imports would print a traceback.
    process = subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=log_file or 2, stderr=log_file, start_new_session=True
    )
    try:
        assert process.stdin is not None
        with process.stdin:
            process.stdin.write(settings.model_dump_json().encode())
        yield process
    finally:
        process.terminate()
        process.wait()


def wait_until_ready(settings: Settings, process: "subprocess.Popen[bytes]", seconds: float = 600) -> str:
    """The URL of a launched service, once it can run jobs."""
    deadline = time.monotonic() + seconds
    while not is_ready(base_url(settings)):
        if process.poll() is not None or time.monotonic() > deadline:
            raise SystemExit("The service did not start. Its messages say why.")
        time.sleep(0.05)
    return base_url(settings)


@contextlib.contextmanager
def local_service(settings: Settings) -> Iterator[str]:
    """The whole stack on a free loopback port. Gives its URL once it is ready."""
    settings = with_free_port(settings.model_copy(update={"host": "127.0.0.1", "port": 0}))
    with launch("serve", settings) as process:
        yield wait_until_ready(settings, process)


if __name__ == "__main__":
    when_orphaned(int(sys.argv[2]), lambda: os.kill(os.getpid(), signal.SIGTERM))
    {"serve": serve, "api": run_api, "worker": run_worker}[sys.argv[1]](Settings(**json.load(sys.stdin)))
