"""Outputs that a worker makes: ask for one, wait briefly, and answer with it or with where it will be."""

from collections.abc import Sequence
from typing import Any

from fastapi import Request, Response
from fastapi.responses import StreamingResponse
from starlette.concurrency import run_in_threadpool

from mixwell import data as tables
from mixwell_service.api.access import RESULT_ERRORS
from mixwell_service.api.context import Context
from mixwell_service.api.problems import describe, problem_responses, respond
from mixwell_service.api.views import POLL_AGAIN, json_response
from mixwell_service.schemas import Pending
from mixwell_worker.store.jobs import OUTPUT_STREAM, digest
from mixwell_worker.store.records import NewJob, Notice, OutputRequest, StoredJob

_WAIT_SECONDS = 10
_KEPT_MILLISECONDS = 3600 * 1000

# Reports and SVG hold users' text, so a browser is told to run and fetch nothing for them.
INERT = {
    "Content-Security-Policy": "default-src 'none'; img-src data:; style-src 'unsafe-inline'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
}


def deferred_responses(*more_errors: str) -> dict[int | str, dict[str, Any]]:
    errors = ("limit-exceeded", "time-limit", "out-of-memory", "crashed", "queue-full", "store-full")
    return {
        202: {
            "model": Pending,
            "description": "A worker is still on it. GET `Location` after `Retry-After`.",
        },
        **problem_responses(*dict.fromkeys((*RESULT_ERRORS, *errors, *more_errors))),
    }


def order(
    context: Context, sources: Sequence[StoredJob], wanted: OutputRequest, rows: tables.Data
) -> StoredJob:
    """Queue an output. Its id comes from what was asked, so that asking again finds the same one."""
    ids, data = [source.state.id for source in sources], tables.encode(rows)
    fingerprint = digest("".join((*ids, wanted.model_dump_json(), digest(data))).encode())
    output = NewJob(
        id=fingerprint[:32],
        kind="output",
        owner=sources[0].state.owner,
        fingerprint=fingerprint,
        time_limit=1000 * context.settings.max_output_seconds,
        ttl=_KEPT_MILLISECONDS,
        sources=ids,
    )
    return context.jobs.get(context.jobs.accept(output, wanted, Notice(), data).id)


async def deliver(request: Request, context: Context, output: StoredJob, wait: float | None) -> Response:
    output = await context.endings.wait(request, output, _WAIT_SECONDS if wait is None else wait)
    state = output.state
    if state.failure:
        return respond(describe(state.failure, output.problems))
    if not state.ended:
        query = f"?{request.url.query}" if request.url.query else ""
        location = request.url.path + query if request.method == "GET" else f"/v1/outputs/{state.id}"
        pending = Pending(status="running" if state.started else "queued", location=location)
        return json_response(pending, 202, {"Location": location, **POLL_AGAIN})
    media_type = await run_in_threadpool(context.jobs.field, state.id, "media_type")
    return StreamingResponse(context.jobs.read(state.id, OUTPUT_STREAM), 200, INERT, media_type.decode())


async def order_and_deliver(
    request: Request,
    context: Context,
    sources: Sequence[StoredJob],
    wanted: OutputRequest,
    wait: float | None,
) -> Response:
    return await deliver(request, context, await run_in_threadpool(order, context, sources, wanted, {}), wait)
