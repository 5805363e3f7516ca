"""Real stacks on loopback. Starting one takes seconds, so tests share them."""

import contextlib
import socket
import subprocess
import tempfile
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import httpx
import pytest
import redis

from benchmarks.stack import eventually, running_stack
from mixwell_service.embedded_redis import DURABILITY_OPTIONS, find_server
from mixwell_service.entrypoints import with_free_port
from mixwell_service.launcher import launch
from mixwell_service.settings import Settings
from tests.service.support import SMALL, fit


@pytest.fixture(scope="session")
def stack():
    """`mixwell serve` with two workers. Its webhooks may reach 127.0.0.1."""
    with running_stack(webhook_networks=["127.0.0.1/32"]) as running:
        yield running


@pytest.fixture(scope="session")
def service(stack):
    """The shared service's URL."""
    return stack.url


@pytest.fixture(scope="session")
def api(service):
    with httpx.Client(base_url=service, timeout=150) as client:
        yield client


@pytest.fixture(scope="session")
def small_job(api):
    return fit(api, SMALL)


@pytest.fixture
def tidy(api):
    """Cancels what a test leaves running, even if it fails."""
    yield
    for status in ("queued", "running"):
        for job in api.get("/v1/jobs", params={"status": status, "limit": 1000}).json()["jobs"]:
            api.post(job["links"]["self"] + "/cancel")


@dataclass
class ExternalRedis:
    """A password-protected server on a port, as an operator would run it."""

    port: int
    password = "a-redis-password"

    def url(self, database):
        return f"redis://:{self.password}@127.0.0.1:{self.port}/{database}"


def _answers(call):
    with contextlib.suppress(redis.ConnectionError, httpx.TransportError):
        return call()
    return False


@pytest.fixture(scope="session")
def external_redis():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        server = ExternalRedis(probe.getsockname()[1])
    options = ["--bind", "127.0.0.1", "--port", str(server.port), "--requirepass", server.password]
    with tempfile.TemporaryDirectory() as folder:
        process = subprocess.Popen(
            [find_server(), *DURABILITY_OPTIONS, *options], cwd=folder, stdout=subprocess.DEVNULL
        )
        try:
            eventually(lambda: _answers(redis.from_url(server.url(0)).ping))
            yield server
        finally:
            process.kill()
            process.wait()


@pytest.fixture(scope="session")
def start_api():
    """A context manager for one more API process, with settings of its own. It gives a client."""

    @contextlib.contextmanager
    def start(log_file=None, **settings):
        settings = with_free_port(Settings(port=0, **settings))
        url = f"http://127.0.0.1:{settings.port}"
        with launch("api", settings, log_file), httpx.Client(base_url=url, timeout=150) as client:
            eventually(lambda: _answers(lambda: client.get("/healthz")))
            yield client

    return start


@pytest.fixture
def receiver():
    """A loopback server that keeps the webhooks it gets, and answers with its `status`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body, status = self.rfile.read(int(self.headers["content-length"])), state.status
            state.requests.append(
                (self.path, {name.lower(): text for name, text in self.headers.items()}, body)
            )
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        port = server.server_port
        state = SimpleNamespace(port=port, url=f"http://127.0.0.1:{port}/hook", status=204, requests=[])
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield state
        server.shutdown()
