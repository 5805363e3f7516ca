"""Plots, LOO and other outputs run as jobs: enqueue one, wait briefly, and answer with it or with a 202."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from fastapi import Request, Response
from starlette.concurrency import run_in_threadpool

from mixwell import data as tables
from mixwell_service.api.access import RESULT_ERRORS
from mixwell_service.api.context import Context
from mixwell_service.api.downloads import Download
from mixwell_service.api.problems import describe, problem_responses, respond
from mixwell_service.api.submission import store_job
from mixwell_service.api.views import POLL_AGAIN, json_response
from mixwell_service.schemas import Pending
from mixwell_worker.store.jobs import OUTPUT_STREAM
from mixwell_worker.store.records import NewJob, Notification, OutputRequest, StoredJob
from mixwell_worker.store.uploads import StoredData, digest

_WAIT_SECONDS = 10
_NO_DATA = StoredData.of(tables.encode({}))
_TTL_MILLISECONDS = 3600 * 1000

# Reports and SVG hold users' text, so a browser is told to run and fetch nothing for them.
NO_SCRIPT_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; img-src data:; style-src 'unsafe-inline'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
}


def output_responses(*more_errors: str) -> dict[int | str, dict[str, Any]]:
    errors = (
        "limit-exceeded",
        "time-limit",
        "out-of-memory",
        "crashed",
        "queue-full",
        "too-many-downloads",
        "store-full",
    )
    return {
        202: {
            "model": Pending,
            "description": "A worker is still on it. GET `Location` after `Retry-After`.",
        },
        **problem_responses(*dict.fromkeys((*RESULT_ERRORS, *errors, *more_errors))),
    }


def enqueue_output(
    context: Context, sources: Sequence[StoredJob], wanted: OutputRequest, data: StoredData = _NO_DATA
) -> StoredJob:
    """Queue an output. Its id comes from what was asked, so that asking again finds the same one."""
    ids = [source.state.id for source in sources]
    fingerprint = digest("".join((*ids, wanted.model_dump_json(), data.digest)).encode())
    output = NewJob(
        id=fingerprint[:32],
        kind="output",
        owner=sources[0].state.owner,
        fingerprint=fingerprint,
        time_limit=1000 * context.settings.max_output_seconds,
        ttl=_TTL_MILLISECONDS,
        sources=ids,
        share=context.share,
    )
    return store_job(context, output, wanted, Notification(), data)


async def output_response(
    request: Request, context: Context, output: StoredJob, wait: float | None
) -> Response:
    output = await context.watcher.wait(request, output, _WAIT_SECONDS if wait is None else wait)
    state = output.state
    if state.failure:
        return respond(describe(state.failure, output.problems))
    if not state.ended:
        query = f"?{request.url.query}" if request.url.query else ""
        location = request.url.path + query if request.method == "GET" else f"/v1/outputs/{state.id}"
        pending = Pending(status="running" if state.started else "queued", location=location)
        return json_response(pending, 202, {"Location": location, **POLL_AGAIN})
    media_type = await run_in_threadpool(context.jobs.field, state.id, "media_type")
    chunks, pin = context.jobs.streams(state.id)(OUTPUT_STREAM), partial(context.jobs.pin_output, state.id)
    return Download(context, state, chunks, media_type.decode(), NO_SCRIPT_HEADERS, pin)


async def request_output(
    request: Request,
    context: Context,
    sources: Sequence[StoredJob],
    wanted: OutputRequest,
    wait: float | None,
) -> Response:
    return await output_response(
        request, context, await run_in_threadpool(enqueue_output, context, sources, wanted), wait
    )
