"""What all calls share: the ways to ask the service, and the types that a call has in each client."""

import inspect
import math
import time
import uuid
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, TypeVar, overload
from urllib.parse import quote

from pydantic import BaseModel
from pydantic_core import to_json

from mixwell_service.client.payload import request_body
from mixwell_service.client.transport import LONGEST_WAIT_SECONDS, ServiceError, Transport
from mixwell_service.dataset_schemas import Dataset
from mixwell_service.schemas import JobOverview, Work

P = ParamSpec("P")
T = TypeVar("T")
Body = TypeVar("Body", bound=BaseModel)
Followed = TypeVar("Followed", bound=Work)
JobOrId = JobOverview | str
DatasetOrId = Dataset | str


class Blocking:
    """Marks the client whose calls give their results, and not coroutines."""


if TYPE_CHECKING:

    class call(Generic[P, T]):
        """Tells a type checker that a coroutine method blocks in `Client`."""

        def __init__(self, method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]) -> None: ...
        @overload
        def __get__(self, client: Blocking, owner: Any = None) -> Callable[P, T]: ...
        @overload
        def __get__(self, client: "BaseCalls", owner: Any = None) -> Callable[P, Coroutine[Any, Any, T]]: ...
        def __get__(self, client: Any, owner: Any = None) -> Any: ...

    class listing(Generic[P, T]):
        """As `call`, for an asynchronous generator."""

        def __init__(self, method: Callable[Concatenate[Any, P], AsyncIterator[T]]) -> None: ...
        @overload
        def __get__(self, client: Blocking, owner: Any = None) -> Callable[P, Iterator[T]]: ...
        @overload
        def __get__(self, client: "BaseCalls", owner: Any = None) -> Callable[P, AsyncIterator[T]]: ...
        def __get__(self, client: Any, owner: Any = None) -> Any: ...

else:
    call = listing = lambda method: method


def id_of(named: Work | Dataset | str) -> str:
    return named if isinstance(named, str) else named.id


def path_of(collection: str, named: Work | Dataset | str, *parts: str) -> str:
    return "/v1/" + "/".join(quote(part, safe="") for part in (collection, id_of(named), *parts))


def job_path(job: JobOrId, *parts: str) -> str:
    return path_of("jobs", job, *parts)


def given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


class BaseCalls:
    """`options` are httpx's, such as `params` and `json`, and `fields`: a body with data or files."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    async def _encoded(self, fields: Mapping[str, Any] | None = None, **options: Any) -> dict[str, Any]:
        if fields and isinstance(dataset := fields.get("dataset"), Dataset):
            fields = {**fields, "dataset": dataset.id}
        return options if fields is None else options | await self._transport.offload(request_body, fields)

    async def _ask(self, answer: type[Body], method: str, path: str, **options: Any) -> Body:
        """What the API answers at once."""
        _, content = await self._transport.send(method, path, **await self._encoded(**options))
        return answer.model_validate_json(content)

    async def _create(
        self, answer: type[Body], path: str, idempotency_key: str | None, **options: Any
    ) -> Body:
        """A POST that makes one thing, however often it has to be sent."""
        headers = {"Idempotency-Key": idempotency_key or str(uuid.uuid4())}
        return await self._ask(answer, "POST", path, headers=headers, **options)

    async def _pages(
        self, answer: type[Body], path: str, metadata: Mapping[str, Any] | None = None, **query: Any
    ) -> AsyncIterator[Body]:
        """Each page of a list."""
        for name, value in (metadata or {}).items():
            query[f"metadata.{name}"] = value if isinstance(value, str) else to_json(value).decode()
        while True:
            page = await self._ask(answer, "GET", path, params=given(**query))
            yield page
            if (cursor := dict(page)["next_cursor"]) is None:
                return
            query["cursor"] = cursor

    async def _wait(
        self,
        answer: type[Followed],
        path: str,
        timeout: float,
        on_progress: Callable[[Followed], object] | None,
    ) -> Followed:
        """A job or a batch, once it has ended."""
        deadline = time.monotonic() + timeout
        while True:
            seconds = min(1 if on_progress else LONGEST_WAIT_SECONDS, max(0, deadline - time.monotonic()))
            latest = await self._ask(answer, "GET", path, headers={"Prefer": f"wait={math.ceil(seconds)}"})
            if on_progress and inspect.iscoroutine(shown := on_progress(latest)):
                await shown
            if latest.ended:
                return latest
            if time.monotonic() >= deadline:
                raise TimeoutError(f"{answer.__name__} {latest.id} is still {latest.status}.")
            await self._transport.sleep(0.01)  # A service that is stopping does not wait.

    async def _output(self, answer: type[Body], method: str, path: str, **options: Any) -> Body:
        """What a worker makes, however long that takes."""
        content = await self._transport.output(method, path, **await self._encoded(**options))
        return answer.model_validate_json(content)

    async def _save(self, file: str | Path, method: str, path: str, **options: Any) -> Path:
        """As `_output`, streamed to a file."""
        await self._transport.output(method, path, file=Path(file), **await self._encoded(**options))
        return Path(file)

    async def _delete(self, path: str) -> None:
        """What is already gone is no error, since an earlier try may have deleted it."""
        try:
            await self._transport.send("DELETE", path)
        except ServiceError as error:
            if error.problem.type != "urn:mixwell:not-found":
                raise
