"""What `mixwell serve` and `mixwell api` run.
Whatever keeps one from starting raises `SystemExit` with the reason."""

import contextlib
import logging
import math
import os
import resource
import socket
import time
from collections.abc import Callable
from functools import partial

import httpx

from mixwell_service.settings import Settings, is_loopback
from mixwell_worker.logs import configure_logging
from mixwell_worker.processes import StopSignal, SupervisedProcess
from mixwell_worker.startup import ONE_THREAD, open_store, run_worker, store_opener

_QUIET_SECONDS = 5  # A slower start says what it is waiting for.
_MAX_FAILED_STARTS = 3

log = logging.getLogger(__name__)


def _listen(settings: Settings) -> socket.socket:
    if not is_loopback(settings.host) and not settings.owners_by_key():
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
    if hasattr(socket, "TCP_USER_TIMEOUT"):
        # Closing a connection waits for its last bytes to be read, so the kernel must drop one that stalls.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 1000 * settings.max_stall_seconds)
    return listener


def run_api(settings: Settings) -> None:
    """Serve HTTP until SIGTERM. While Redis is away, calls that need it answer 503."""
    import uvicorn

    from mixwell_service.api.app import create_app

    configure_logging(settings.log_level)
    open_store(settings, wait=False)
    # Each waiting client and event stream holds a socket, and the usual limit is 1,024.
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with _listen(settings) as listener:
        app = create_app(settings, is_stopping=lambda: server.should_exit)
        config = uvicorn.Config(
            app,
            log_config=None,
            access_log=False,
            server_header=False,
            # Longer than clients and proxies keep an idle connection, or they would send into one that
            # closes.
            timeout_keep_alive=75,
            timeout_graceful_shutdown=5,
            ws="none",
        )
        server: uvicorn.Server = uvicorn.Server(config)
        log.info("API listening", extra={"host": settings.host, "port": listener.getsockname()[1]})
        StopSignal()  # uvicorn raises the signal again once it has stopped.
        server.run([listener])


def base_url(settings: Settings) -> str:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.host, settings.host)
    return f"http://[{host}]:{settings.port}" if ":" in host else f"http://{host}:{settings.port}"


def is_ready(url: str) -> bool:
    try:
        # Loading certificates, which plain HTTP never uses, would cost more than the call.
        return httpx.get(
            f"{url}/readyz", headers={"host": "localhost"}, trust_env=False, verify=False
        ).is_success
    except httpx.TransportError:
        return False


def _start(
    children: list[SupervisedProcess], stop: StopSignal, is_up: Callable[[], bool], waiting_for: str
) -> None:
    speak_at = time.monotonic() + _QUIET_SECONDS
    while not stop.received:
        for child in children:
            child.keep_alive()
            if child.restarts >= _MAX_FAILED_STARTS:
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

    os.environ.update(ONE_THREAD)
    configure_logging(settings.log_level)
    settings = with_free_port(settings)
    stop, children, waiting_for = StopSignal(), [], "the store."
    with contextlib.ExitStack() as stack:
        if settings.redis_url is None:
            settings, server = stack.enter_context(embedded_redis(settings))
            children.append(server)
            waiting_for = f"Redis to load its data. Its log is {settings.data_dir / 'redis' / 'redis.log'}."
        _start(children, stop, store_opener(settings), waiting_for)
        for name, role in (("worker", run_worker), ("api", run_api)):
            children.append(SupervisedProcess(name, partial(role, settings)))
            stack.callback(children[-1].stop, grace_seconds=8)
        waiting_for = "the samplers to compile. That takes about a minute, on the first start only."
        _start(children, stop, partial(is_ready, base_url(settings)), waiting_for)
        if not stop.received:
            print(f"Mixwell is ready at {base_url(settings)} (try /docs).", flush=True)
        while not stop.received:
            for child in children:
                child.keep_alive()
            time.sleep(0.1)
