"""Query parameters and headers that several routes take."""

import re
from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, TypeVar

from fastapi import Depends, Header, Query, Request
from pydantic import BeforeValidator
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mixwell_service.api.access import FinishedJob
from mixwell_service.api.context import AppContext
from mixwell_service.api.problems import ApiError
from mixwell_service.api.waiting import preferred_wait
from mixwell_worker.store.tags import tag

Format = TypeVar("Format", bound=str)
_METADATA, _ANY_METADATA = "metadata.", "metadata.KEY"
_MAX_FILTERS = 20


async def _wait(
    request: Request,
    prefer: Annotated[
        str | None,
        Header(
            alias="Prefer",
            description="`wait=N` answers as soon as the work ends, or after N seconds.",
            openapi_examples={"wait": {"summary": "Wait up to 30 s", "value": "wait=30"}},
        ),
    ] = None,
) -> float | None:
    # `prefer` is only the first of several lines.
    return preferred_wait(prefer and ",".join(request.headers.getlist("prefer")))


def _variables(
    context: AppContext,
    job: FinishedJob,
    variables: Annotated[
        list[str] | None,
        Query(description="Variables or elements, such as `beta,m[2,1]`: repeated, or separated by commas."),
    ] = None,
) -> list[str] | None:
    if not variables:
        return None
    # A comma separates, unless it is between brackets or part of a variable's own name.
    groups = context.jobs.draws(job.state.id).layout.groups.values()
    whole = {variable.name for group in groups for variable in group.variables if "," in variable.name}
    pieces = [*map(re.escape, sorted(whole, key=len, reverse=True)), r"\[[^\[\]]*\]", "[^,]"]
    pattern = f"(?:{'|'.join(pieces)})+"
    return [name.strip() for listed in variables for name in re.findall(pattern, listed)] or None


async def _tags(
    request: Request,
    _: Annotated[
        str | None,
        Query(
            alias=_ANY_METADATA,
            description="Only those whose `metadata` has this value at KEY, which stands for a name or a "
            "path with dots. Several must all hold.",
        ),
    ] = None,
) -> list[str]:
    pairs = {pair for pair in request.query_params.multi_items() if pair[0].startswith(_METADATA)}
    if len(pairs) > _MAX_FILTERS:
        raise ApiError("invalid-input", f"A list takes at most {_MAX_FILTERS} filters on `metadata`.")
    return [tag(name.removeprefix(_METADATA), value) for name, value in pairs]


def _with_plus(time: str) -> str:
    """In a query, the `+` of a time zone arrives as a space."""
    return re.sub(r"(?<=:\d\d)(\.\d+)? (?=\d\d:?\d\d$)", r"\1+", time)


Time = Annotated[datetime, BeforeValidator(_with_plus)]
PageLimit = Annotated[int, Query(ge=1, le=1000, description="The most on one page.")]
Cursor = Annotated[str | None, Query(pattern="^[0-9]{1,15}$", description="The last page's `next_cursor`.")]
IdempotencyKey = Annotated[
    str | None,
    Header(alias="Idempotency-Key", description="A repeat with this key gives the first, while that exists."),
]
Tags = Annotated[list[str], Depends(_tags)]
Wait = Annotated[float | None, Depends(_wait)]
Variables = Annotated[list[str] | None, Depends(_variables)]


async def refuse_unknown_parameters(request: Request) -> None:
    """A misspelt filter would otherwise select, or delete, everything."""
    known = request.state.query_names[request.scope["route"].name]
    unknown = [
        name
        for name in request.query_params
        if (_ANY_METADATA if name.startswith(_METADATA) else name) not in known
    ]
    # A report's link travels through mail and chat, which add parameters of their own.
    if "token" not in known and unknown:
        listed = ", ".join(known) or "none"
        raise ApiError(
            "invalid-input", f"`{unknown[0][:100]}` is no parameter of this call, which takes: {listed}."
        )


def negotiate(request: Request, media_types: Mapping[Format, str], *, strict: bool = True) -> Format:
    """The format that the Accept header likes best (RFC 9110, 12.5.1); the first where it does not mind."""
    request.state.negotiated = True
    weights: dict[str, float] = {}
    for entry in (",".join(request.headers.getlist("accept")) or "*/*").lower().split(","):
        weight = re.search(r";\s*q=([01](?:\.[0-9]*)?)", entry)
        weights.setdefault(entry.partition(";")[0].strip(), float(weight[1]) if weight else 1)

    def rank(name: Format) -> tuple[float, int, int]:
        """The most specific pattern decides, so `text/csv;q=0, */*` rules CSV out."""
        plain = media_types[name].partition(";")[0]
        for pattern in (plain, plain.partition("/")[0] + "/*", "*/*"):
            if pattern in weights:
                return weights[pattern], -pattern.count("*"), -list(weights).index(pattern)
        return 0, 0, 0

    best = max(media_types, key=rank)
    if rank(best)[0] > 0:
        return best
    if strict:
        raise ApiError("not-acceptable")
    return next(iter(media_types))


class VaryByAccept:
    """Tells caches of each answer whose format `negotiate` chose."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_vary(message: Message) -> None:
            if message["type"] == "http.response.start" and scope["state"].get("negotiated"):
                message["headers"] = [*message["headers"], (b"vary", b"Accept")]
            await send(message)

        await self._app(scope, receive, send_with_vary)
