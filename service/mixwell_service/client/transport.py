"""Requests that outlast a busy or restarting service."""

import random
import secrets
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import httpx
from pydantic import ValidationError

from mixwell_service.schemas import ProblemDocument

T = TypeVar("T")
Reader = Callable[[httpx.Response], T]

# Below the time after which proxies tend to drop a silent connection.
LONGEST_WAIT_SECONDS = 20
_TRANSIENT_STATUSES = (429, 502, 503, 504)


class ServiceError(Exception):
    """The service answered with an error. `problem.errors` says what to change, and where."""

    def __init__(self, problem: ProblemDocument) -> None:
        super().__init__(problem)
        self.problem = problem

    def __str__(self) -> str:
        return self.problem.detail


class Unreachable(ConnectionError):
    """The service did not answer."""


def _problem_of(response: httpx.Response) -> ProblemDocument:
    try:
        return ProblemDocument.model_validate_json(response.read())
    except ValidationError:  # A proxy answered, or some other server.
        status, title = response.status_code, response.reason_phrase
        detail = f"{response.url.netloc.decode()} answered {status} {title}, and not as Mixwell does."
        return ProblemDocument(type="about:blank", title=title, status=status, detail=detail)


def _retry_after(response: httpx.Response) -> int:
    seconds = response.headers.get("retry-after", "")
    return int(seconds) if seconds.isdecimal() else 0


def into_file(path: Path) -> Reader[Path]:
    """Streams an answer to `path`, which is replaced only once all of it has arrived."""

    def save(response: httpx.Response) -> Path:
        partial = path.with_name(f".mixwell-{secrets.token_hex(8)}.partial")
        try:
            with partial.open("xb") as file:
                file.writelines(response.iter_bytes())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
        return path

    return save


class Transport:
    """Every call of the API can be repeated safely, a submission because of its idempotency key."""

    def __init__(self, url: str, api_key: str | None, retry_seconds: float) -> None:
        self._retry_seconds = retry_seconds
        self.http = httpx.Client(
            base_url=url if "://" in url else f"http://{url}",
            headers={"Authorization": f"Bearer {api_key.strip()}"} if api_key else {},
            # Checking a large upload takes a while, and nothing is sent meanwhile.
            timeout=httpx.Timeout(300, connect=10),
            # A proxy named in the environment cannot reach this machine's loopback.
            mounts={"all://localhost": None, "all://127.0.0.1": None},
        )

    def call(self, method: str, path: str, read: Reader[T], *, retry: bool = True, **options: Any) -> T:
        """What `read` makes of a successful answer. One that breaks off is asked for again."""
        give_up_at, backoff = None, 0.1
        while True:
            pause = random.uniform(backoff / 2, backoff)
            failure: Exception
            try:
                with self.http.stream(method, path, **options) as response:
                    if response.is_success:
                        return read(response)
                    failure = ServiceError(_problem_of(response))
                if response.status_code not in _TRANSIENT_STATUSES:
                    raise failure
                pause += _retry_after(response)
            except httpx.LocalProtocolError:  # Its text would show the key.
                raise ValueError("An API key or idempotency key must be one line of ASCII.") from None
            except httpx.TransportError as error:
                failure = Unreachable(f"No answer from {self.http.base_url.netloc.decode()} ({error}).")
            give_up_at = give_up_at or time.monotonic() + (self._retry_seconds if retry else 0)
            if time.monotonic() + pause > give_up_at:
                raise failure
            time.sleep(pause)
            backoff = min(2 * backoff, 5)

    def output(self, method: str, path: str, read: Reader[T], **options: Any) -> T:
        """As `call`, for what a worker makes: a 202 is followed until the output is there."""

        def read_or_locate(response: httpx.Response) -> tuple[T] | str:
            return response.headers["location"] if response.status_code == 202 else (read(response),)

        prefer = {"Prefer": f"wait={LONGEST_WAIT_SECONDS}"}
        answer = self.call(method, path, read_or_locate, headers=prefer, **options)
        while isinstance(answer, str):
            time.sleep(0.1)  # A service that is stopping does not wait.
            answer = self.call("GET", answer, read_or_locate, headers=prefer)
        return answer[0]
