"""Real stacks on loopback. Starting one takes seconds, so tests share them."""

import contextlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import httpx
import pytest

from benchmarks.s3_server import running_s3
from benchmarks.stack import PATIENCE_SECONDS, persist, running_redis, running_stack
from mixwell_service.entrypoints import with_free_port
from mixwell_service.launcher import launch
from mixwell_service.settings import Settings
from mixwell_worker.store.opening import Store
from tests.service.support import SMALL, fit


@pytest.fixture(scope="session", autouse=True)
def patient_with_redis():
    """A busy disk can hold Redis up for longer than the default allows."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MIXWELL_REDIS_TIMEOUT_SECONDS", "60")
        yield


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
def api(stack):
    return stack.client()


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


@pytest.fixture(scope="session")
def external_redis():
    with running_redis() as server:
        yield server


@pytest.fixture(scope="session")
def s3():
    with running_s3() as server:
        yield server


@pytest.fixture
def new_store(external_redis):
    """Opens an empty store, with no workers."""

    def open_store(database=2, **settings):
        store = Store(Settings(redis_url=external_redis.url(database), **settings))
        store.redis.flushdb()
        return store

    return open_store


@pytest.fixture(scope="session")
def start_api():
    """A context manager for one more API process, with settings of its own. It gives a client."""

    @contextlib.contextmanager
    def start(log_file=None, **settings):
        settings = with_free_port(Settings(port=0, **settings))
        url = f"http://127.0.0.1:{settings.port}"
        with (
            launch("api", settings, log_file),
            httpx.Client(base_url=url, timeout=2 * PATIENCE_SECONDS) as client,
        ):
            persist(client, "GET", "/healthz")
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
            for header in state.headers.items():
                self.send_header(*header)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        port = server.server_port
        state = SimpleNamespace(
            port=port, url=f"http://127.0.0.1:{port}/hook", status=204, headers={}, requests=[]
        )
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield state
        server.shutdown()
