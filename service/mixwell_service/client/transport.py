"""Requests that outlast a busy or restarting service, over blocking or asynchronous I/O."""

import random
import secrets
import ssl
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path
from typing import Any, TypeVar

import httpx
from pydantic import ValidationError

from mixwell_service.schemas import ProblemDocument

T = TypeVar("T")

# Below the time after which proxies tend to drop a silent connection.
LONGEST_WAIT_SECONDS = 20
_TRANSIENT_STATUSES = (429, 502, 503, 504)
_MAX_CONNECTIONS = 100


class ServiceError(Exception):
    """The service answered with an error. `problem.errors` says what to change, and where."""

    def __init__(self, problem: ProblemDocument) -> None:
        super().__init__(problem)
        self.problem = problem

    def __str__(self) -> str:
        return self.problem.detail


class Unreachable(ConnectionError):
    """The service did not answer."""


def _problem_of(response: httpx.Response, content: bytes) -> ProblemDocument:
    try:
        return ProblemDocument.model_validate_json(content)
    except ValidationError:  # A proxy answered, or some other server.
        status, title = response.status_code, response.reason_phrase
        detail = f"{response.url.netloc.decode()} answered {status} {title}, and not as Mixwell does."
        return ProblemDocument(type="about:blank", title=title, status=status, detail=detail)


def _retry_after(response: httpx.Response) -> int:
    seconds = response.headers.get("retry-after", "")
    return int(seconds) if seconds.isdecimal() else 0


class Transport(ABC):
    """Every call of the API can be repeated safely, a submission because of its idempotency key."""

    def __init__(self, url: str, api_key: str | None, retry_seconds: float) -> None:
        self._retry_seconds = retry_seconds
        self._url = httpx.URL(url if "://" in url else f"http://{url}")
        self._connect(
            base_url=self._url,
            headers={"Authorization": f"Bearer {api_key.strip()}"} if api_key else {},
            # Checking a large upload takes a while, and nothing is sent meanwhile.
            timeout=httpx.Timeout(300, connect=10),
            limits=httpx.Limits(max_connections=_MAX_CONNECTIONS, max_keepalive_connections=20),
            # Loading certificates takes longer than most calls. A context that has none trusts no one.
            verify=self._url.scheme == "https" or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            # A proxy named in the environment cannot reach this machine's loopback.
            mounts={"all://localhost": None, "all://127.0.0.1": None},
        )

    @abstractmethod
    def _connect(self, **settings: Any) -> None: ...

    @abstractmethod
    def _stream(
        self, method: str, path: str, **options: Any
    ) -> AbstractAsyncContextManager[httpx.Response]: ...

    @abstractmethod
    def _chunks(self, response: httpx.Response) -> AsyncIterator[bytes]: ...

    @abstractmethod
    async def sleep(self, seconds: float) -> None: ...

    @abstractmethod
    async def offload(self, work: Callable[..., T], *arguments: Any) -> T:
        """Do what would hold up an event loop, such as reading a file."""

    async def send(
        self, method: str, path: str, *, file: Path | None = None, retry: bool = True, **options: Any
    ) -> tuple[httpx.Response, bytes]:
        """A successful answer and its content, which a 200 writes to `file` instead if there is one.

        An answer that breaks off is asked for again.
        """
        give_up_at, backoff = None, 0.1
        while True:
            pause = random.uniform(backoff / 2, backoff)
            failure: Exception
            try:
                async with self._stream(method, path, **options) as response:
                    if file and response.status_code == 200:
                        await self._save(response, file)
                        return response, b""
                    content = b"".join([chunk async for chunk in self._chunks(response)])
                if response.is_success:
                    return response, content
                failure = ServiceError(_problem_of(response, content))
                if response.status_code not in _TRANSIENT_STATUSES:
                    raise failure
                pause += _retry_after(response)
            except httpx.LocalProtocolError:  # Its text would show the key.
                raise ValueError("An API key or idempotency key must be one line of ASCII.") from None
            except httpx.TransportError as error:
                failure = Unreachable(f"No answer from {self._url.netloc.decode()} ({error}).")
            give_up_at = give_up_at or time.monotonic() + (self._retry_seconds if retry else 0)
            if time.monotonic() + pause > give_up_at:
                raise failure
            await self.sleep(pause)
            backoff = min(2 * backoff, 5)

    async def output(self, method: str, path: str, *, file: Path | None = None, **options: Any) -> bytes:
        """As `send`, for what a worker makes: a 202 is followed until the output is there."""
        prefer = {"Prefer": f"wait={LONGEST_WAIT_SECONDS}"}
        response, content = await self.send(method, path, file=file, headers=prefer, **options)
        while response.status_code == 202:
            await self.sleep(0.1)  # A service that is stopping does not wait.
            response, content = await self.send(
                "GET", response.headers["location"], file=file, headers=prefer
            )
        return content

    async def _save(self, response: httpx.Response, path: Path) -> None:
        """`path` is replaced only once all of the answer has arrived."""
        partial = path.with_name(f".mixwell-{secrets.token_hex(8)}.partial")
        try:
            with partial.open("xb") as file:
                async for chunk in self._chunks(response):
                    await self.offload(file.write, chunk)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


class BlockingTransport(Transport):
    """Its coroutines block and never suspend, so they run with no event loop."""

    def _connect(self, **settings: Any) -> None:
        self.http = httpx.Client(**settings)

    @asynccontextmanager
    async def _stream(self, method: str, path: str, **options: Any) -> AsyncIterator[httpx.Response]:
        with self.http.stream(method, path, **options) as response:
            yield response

    async def _chunks(self, response: httpx.Response) -> AsyncIterator[bytes]:
        for chunk in response.iter_bytes():
            yield chunk

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def offload(self, work: Callable[..., T], *arguments: Any) -> T:
        return work(*arguments)


class AsyncTransport(Transport):
    def _connect(self, **settings: Any) -> None:
        import asyncio  # It is slow to load, and `Client` does without it.

        self._sleep, self._in_thread = asyncio.sleep, asyncio.to_thread
        self.http = httpx.AsyncClient(**settings)
        # Calls wait their turn here, since httpx's pool goes through all that wait in it at every step.
        self._connections = asyncio.Semaphore(_MAX_CONNECTIONS)

    @asynccontextmanager
    async def _stream(self, method: str, path: str, **options: Any) -> AsyncIterator[httpx.Response]:
        async with self._connections, self.http.stream(method, path, **options) as response:
            yield response

    def _chunks(self, response: httpx.Response) -> AsyncIterator[bytes]:
        return response.aiter_bytes()

    async def sleep(self, seconds: float) -> None:
        await self._sleep(seconds)

    async def offload(self, work: Callable[..., T], *arguments: Any) -> T:
        return await self._in_thread(work, *arguments)
