"""The ways to run the service. What keeps one from starting raises `SystemExit` with the reason."""

import contextlib
import json
import logging
import math
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, Literal

import httpx

from mixwell_service.settings import Settings, is_loopback
from mixwell_worker.logs import configure_logging
from mixwell_worker.processes import Child, StopSignal, when_orphaned

_QUIET_SECONDS = 5
# Read when each library loads. Chains are the parallelism.
_ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}

log = logging.getLogger("mixwell_service.roles")


def _listen(settings: Settings) -> socket.socket:
    if not is_loopback(settings.host) and not settings.api_keys:
        raise SystemExit(
            f"{settings.host} can be reached from other machines, so it needs API keys. "
            "Set MIXWELL_API_KEYS to a comma-separated list of long random strings."
        )
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family, backlog=2048)
    except OSError as error:
        raise SystemExit(
            f"Cannot listen on port {settings.port}: {error.strerror}. Give another --port."
        ) from None
    # Accepted sockets inherit this. Without it, an answer's body waits 40 ms for its head to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _reaches_store(settings: Settings) -> bool:
    """Whether Redis answers. Writes nothing, so that a newer release's store is left untouched."""
    import redis

    from mixwell_worker.store.connection import UNREACHABLE, Connection
    from mixwell_worker.store.records import Refused

    if settings.redis_url is None:
        raise SystemExit(
            "This role needs a Redis: give --redis-url, or run `mixwell serve`, which has its own."
        )
    try:
        connection = Connection(settings)
        with connection.redis:
            connection.call("check_format")
    except ValueError:
        raise SystemExit("The Redis URL must look like redis://:PASSWORD@HOST:6379/0.") from None
    except Refused:
        raise SystemExit(
            "A newer release of Mixwell wrote this store. Upgrade; nothing was changed."
        ) from None
    except redis.AuthenticationError:
        raise SystemExit("Redis refused the password. The URL is redis://:PASSWORD@HOST:6379/0.") from None
    except redis.ResponseError as error:
        raise SystemExit(
            f"Mixwell needs Redis 7 or later, or Valkey, with scripts. It said: {error}"
        ) from None
    except UNREACHABLE:
        return False
    return True


def run_api(settings: Settings) -> None:
    """Serve HTTP until SIGTERM. While Redis is away, calls that need it answer 503."""
    import uvicorn

    from mixwell_service.api.app import create_app

    configure_logging(settings.log_level)
    _reaches_store(settings)
    with _listen(settings) as listener:
        app = create_app(settings, is_stopping=lambda: server.should_exit)
        config = uvicorn.Config(
            app,
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_graceful_shutdown=5,
            ws="none",
        )
        server: uvicorn.Server = uvicorn.Server(config)
        log.info("API listening", extra={"host": settings.host, "port": listener.getsockname()[1]})
        StopSignal()  # uvicorn raises the signal again once it has stopped.
        server.run([listener])


def run_worker(settings: Settings) -> None:
    """Work on jobs with `settings.workers` processes until SIGTERM."""
    os.environ.update(_ONE_THREAD)
    configure_logging(settings.log_level)
    if not _reaches_store(settings):
        log.warning("waiting for Redis")
        while not _reaches_store(settings):
            time.sleep(0.2)
    log.info("loading the samplers; the first start on a machine compiles them, which takes about a minute")
    from mixwell_worker.keeper import Keeper, warm_up

    warm_up()
    log.info("worker started", extra={"processes": settings.workers})
    Keeper(settings).run()


def _url(settings: Settings) -> str:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.host, settings.host)
    return f"http://[{host}]:{settings.port}" if ":" in host else f"http://{host}:{settings.port}"


def _is_ready(url: str) -> bool:
    try:
        # Loading certificates, which plain HTTP never uses, would cost more than the call.
        return httpx.get(
            f"{url}/readyz", headers={"host": "localhost"}, trust_env=False, verify=False
        ).is_success
    except httpx.TransportError:
        return False


def _start(children: list[Child], stop: StopSignal, is_up: Callable[[], bool], waiting_for: str) -> None:
    speak_at = time.monotonic() + _QUIET_SECONDS
    while not stop.received:
        for child in children:
            child.keep_alive()
            if child.restarts >= 3:
                raise SystemExit(f"The {child.name} process does not start. Its messages say why.")
        if is_up():
            return
        if time.monotonic() > speak_at:
            print(f"Waiting for {waiting_for}", flush=True)
            speak_at = math.inf
        time.sleep(0.05)


def with_free_port(settings: Settings) -> Settings:
    """The settings with their port checked, and chosen if it is 0."""
    with _listen(settings) as listener:
        return settings.model_copy(update={"port": listener.getsockname()[1]})


def serve(settings: Settings) -> None:
    """Run the API, a worker and, without a URL, Redis; restart what dies; stop all on SIGTERM or Ctrl-C."""
    from mixwell_service.embedded_redis import embedded_redis

    os.environ.update(_ONE_THREAD)
    configure_logging(settings.log_level)
    settings = with_free_port(settings)
    stop, children, waiting_for = StopSignal(), [], "Redis."
    with contextlib.ExitStack() as stack:
        if settings.redis_url is None:
            url, server = stack.enter_context(embedded_redis(settings.data_dir))
            settings = settings.model_copy(update={"redis_url": url})
            children.append(server)
            waiting_for = f"Redis to load its data. Its log is {settings.data_dir / 'redis' / 'redis.log'}."
        _start(children, stop, partial(_reaches_store, settings), waiting_for)
        for name, role in (("worker", run_worker), ("api", run_api)):
            children.append(Child(name, partial(role, settings)))
            stack.callback(children[-1].stop, patience=8)
        waiting_for = "the samplers to compile. That takes about a minute, on the first start only."
        _start(children, stop, partial(_is_ready, _url(settings)), waiting_for)
        if not stop.received:
            print(f"Mixwell is ready at {_url(settings)} (try /docs).", flush=True)
        while not stop.received:
            for child in children:
                child.keep_alive()
            time.sleep(0.1)


@contextlib.contextmanager
def launch(
    role: Literal["serve", "api", "worker"], settings: Settings, log_file: IO[bytes] | None = None
) -> Iterator["subprocess.Popen[bytes]"]:
    """Run a role in a new process, which ends with the block, or with this process."""
    command = [sys.executable, "-P", "-m", "mixwell_service.roles", role, str(os.getpid())]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log_file or 2, stderr=log_file)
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
    while not _is_ready(_url(settings)):
        if process.poll() is not None or time.monotonic() > deadline:
            raise SystemExit("The service did not start. Its messages say why.")
        time.sleep(0.05)
    return _url(settings)


@contextlib.contextmanager
def local_service(settings: Settings) -> Iterator[str]:
    """The whole stack on a free loopback port. Gives its URL once it is ready."""
    settings = with_free_port(settings.model_copy(update={"host": "127.0.0.1", "port": 0}))
    with launch("serve", settings) as process:
        yield wait_until_ready(settings, process)


if __name__ == "__main__":
    when_orphaned(int(sys.argv[2]), lambda: os.kill(os.getpid(), signal.SIGTERM))
    {"serve": serve, "api": run_api, "worker": run_worker}[sys.argv[1]](Settings(**json.load(sys.stdin)))
