"""The two clients. The calls are written once, as coroutines, and `Client` runs each to its end."""

import functools
import inspect
import os
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal, Self, overload

from mixwell.schema.outputs import Comparison, EvidenceComparison
from mixwell_service.client.base import Blocking, JobOrId
from mixwell_service.client.batches import BatchCalls
from mixwell_service.client.datasets import DatasetCalls
from mixwell_service.client.jobs import JobCalls
from mixwell_service.client.outputs import OutputCalls
from mixwell_service.client.questions import QuestionCalls
from mixwell_service.client.transport import AsyncTransport, BlockingTransport


class Calls(JobCalls, OutputCalls, QuestionCalls, DatasetCalls, BatchCalls):
    """Every call of the API."""


def _service(url: str | None, api_key: str | None) -> tuple[str, str | None]:
    return (
        url or os.environ.get("MIXWELL_URL") or "http://localhost:8000",
        api_key or os.environ.get("MIXWELL_API_KEY"),
    )


class AsyncClient(Calls):
    """`Client` for asyncio: the same calls, to be awaited."""

    _transport: AsyncTransport

    def __init__(
        self, url: str | None = None, api_key: str | None = None, *, retry_seconds: float = 60
    ) -> None:
        super().__init__(AsyncTransport(*_service(url, api_key), retry_seconds))

    async def aclose(self) -> None:
        await self._transport.http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


class Client(Blocking, Calls):
    """Talks to one service. `url` and `api_key` default to MIXWELL_URL and MIXWELL_API_KEY.

    A call that finds the service busy or away is repeated for up to `retry_seconds`.
    """

    _transport: BlockingTransport

    def __init__(
        self, url: str | None = None, api_key: str | None = None, *, retry_seconds: float = 60
    ) -> None:
        super().__init__(BlockingTransport(*_service(url, api_key), retry_seconds))

    def close(self) -> None:
        self._transport.http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, raised: type[BaseException] | None, *_: object) -> None:
        if raised is not KeyboardInterrupt:  # It can leave httpx's pool locked, and closing would hang.
            self.close()

    if TYPE_CHECKING:

        @overload  # type: ignore[override]
        def compare(
            self, jobs: Sequence[JobOrId], *, by: Literal["loo"] = "loo", refit: bool = False
        ) -> Comparison: ...
        @overload
        def compare(self, jobs: Sequence[JobOrId], *, by: Literal["evidence"]) -> EvidenceComparison: ...
        def compare(self, jobs: Sequence[JobOrId], *, by: str = "loo", refit: bool = False) -> Any: ...


def _finish(coroutine: Coroutine[Any, Any, Any]) -> Any:
    """Over a blocking transport nothing suspends, so the first step is the last."""
    try:
        coroutine.send(None)
    except StopIteration as finished:
        return finished.value
    coroutine.close()
    raise TypeError("`Client` cannot wait for an event loop. Use `AsyncClient`.")


def _items(items: AsyncIterator[Any]) -> Iterator[Any]:
    while True:
        try:
            yield _finish(anext(items))  # type: ignore[arg-type]
        except StopAsyncIteration:
            return


def _blocking(method: Callable[..., Any]) -> Callable[..., Any]:
    run: Callable[[Any], Any] = _items if inspect.isasyncgenfunction(method) else _finish

    @functools.wraps(method)
    def blocking(self: Client, /, *arguments: Any, **keywords: Any) -> Any:
        # On plain `Calls`, where one call can await another.
        return run(method(Calls(self._transport), *arguments, **keywords))

    return blocking


for _name, _method in inspect.getmembers(Calls, inspect.isfunction):
    if not _name.startswith("_"):
        setattr(Client, _name, _blocking(_method))
