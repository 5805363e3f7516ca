"""Submitting, following and deleting jobs."""

import contextlib
import logging
import time
from collections.abc import AsyncIterator
from datetime import UTC
from typing import Annotated, Any

from fastapi import APIRouter, Header, Query, Request, Response
from fastapi.responses import StreamingResponse
from starlette.concurrency import run_in_threadpool

from mixwell_service.api.access import CALLER_ERRORS, JOB_ERRORS, JobId, Owner, OwnJob, with_result
from mixwell_service.api.bodies import BODY_ERRORS, read_body
from mixwell_service.api.context import AppContext, Context
from mixwell_service.api.lineage import extended_request, request_as_run, source_job
from mixwell_service.api.openapi import EXTENSION_BODY, JOB_BODY, LOCATION
from mixwell_service.api.parameters import Cursor, IdempotencyKey, PageLimit, Tags, Time, Wait
from mixwell_service.api.problems import ApiError, problem_responses
from mixwell_service.api.submission import accept_once, answer_submission, free_room, submit, submit_extension
from mixwell_service.api.views import json_response, overview, page_of, work_response
from mixwell_service.checks import requests
from mixwell_service.schemas import (
    Deleted,
    ExtensionRequest,
    Job,
    JobPage,
    JobRequest,
    ModelCheck,
    RequestAsRun,
    Status,
)
from mixwell_worker.store.records import StoredJob, StoreError

router = APIRouter(prefix="/v1", tags=["Jobs"])
log = logging.getLogger(__name__)

_LAST_EVENT = "end"
_KEEP_ALIVE_SECONDS = 15


def _submission_responses(*more_errors: str) -> dict[int | str, dict[str, Any]]:
    errors = (*JOB_ERRORS, *BODY_ERRORS, "idempotency-key-reused", "queue-full", "store-full", *more_errors)
    return {
        201: {"model": Job, "description": "The job, which has ended.", "headers": LOCATION},
        202: {"description": "The job, stored and still to end.", "headers": LOCATION},
        **problem_responses(*errors),
    }


@router.post(
    "/jobs",
    status_code=202,
    response_model=Job,
    openapi_extra=JOB_BODY,
    responses=_submission_responses(),
)
async def submit_job(
    request: Request,
    context: AppContext,
    owner: Owner,
    wait: Wait,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Check a model and its data, and queue the fit. Once this answers 201 or 202 the job is stored, and
    will end whatever restarts."""

    async def accept() -> StoredJob:
        (body, reserved_bytes), data = await read_body(
            request, context, owner, JobRequest, requests.submission
        )
        return await run_in_threadpool(submit, context, owner, idempotency_key, body, reserved_bytes, data)

    job = await accept_once(context, owner, idempotency_key, "fit", accept())
    return await answer_submission(request, context, job, wait)


@router.post(
    "/jobs/{job_id}/extend",
    status_code=202,
    response_model=Job,
    openapi_extra=EXTENSION_BODY,
    responses=_submission_responses("not-ended", "no-result", "not-extendable"),
)
async def extend_job(
    request: Request,
    context: AppContext,
    owner: Owner,
    job_id: JobId,
    wait: Wait,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Make a new job that continues this one's chains, with no new warm-up. Its first draws are this job's,
    and all its draws are checked anew. This job stays as it is."""

    async def accept() -> StoredJob:
        source, fields = await source_job(context, owner, job_id, "")
        await with_result(source)
        wanted, _ = await read_body(request, context, owner, ExtensionRequest, requests.as_sent)
        extension = await run_in_threadpool(extended_request, context, source, fields, wanted)
        return await run_in_threadpool(submit_extension, context, owner, idempotency_key, source, *extension)

    job = await accept_once(context, owner, idempotency_key, "fit", accept())
    return await answer_submission(request, context, job, wait)


@router.post(
    "/models/check",
    response_model=ModelCheck,
    openapi_extra=JOB_BODY,
    responses=problem_responses(*JOB_ERRORS, *BODY_ERRORS),
)
async def check_model(request: Request, context: AppContext, owner: Owner) -> Response:
    """Make every check that submitting would, without sampling or storing anything."""
    checked, _ = await read_body(request, context, owner, JobRequest, requests.model_check)
    return json_response(checked)


@router.get("/jobs", responses=problem_responses(*CALLER_ERRORS))
def list_jobs(
    context: AppContext,
    owner: Owner,
    tags: Tags,
    status: Annotated[Status | None, Query(description="Only jobs with this status.")] = None,
    limit: PageLimit = 50,
    cursor: Cursor = None,
) -> JobPage:
    """Your jobs, newest first, without their results."""
    jobs, next_cursor = page_of(context, owner, "fit", status, cursor, limit, tags)
    return JobPage(jobs=[overview(context, job) for job in jobs], next_cursor=next_cursor)


@router.delete("/jobs", responses=problem_responses(*CALLER_ERRORS))
def delete_ended_jobs(
    context: AppContext,
    owner: Owner,
    ended_before: Annotated[Time, Query(description="An RFC 3339 time; UTC if it names no zone.")],
) -> Deleted:
    """Delete all your jobs and batches that ended before a time, to free the store."""
    before = ended_before.replace(tzinfo=ended_before.tzinfo or UTC).timestamp()
    deleted = context.jobs.delete_ended(owner, max(0, round(1000 * before)))
    free_room(context)
    return Deleted(deleted=deleted)


@router.get("/jobs/{job_id}", response_model=Job, responses=problem_responses(*JOB_ERRORS))
async def get_job(request: Request, context: AppContext, job: OwnJob, wait: Wait) -> Response:
    """The job, with its result once it has one. Until it ends, `Retry-After` says when to ask again."""
    return await run_in_threadpool(work_response, context, await context.watcher.wait(request, job, wait))


@router.get("/jobs/{job_id}/request", responses=problem_responses(*JOB_ERRORS))
def get_request(context: AppContext, job: OwnJob) -> RequestAsRun:
    """The request as it was run: with its seed, the data's digest and Mixwell's version, and no secrets."""
    return request_as_run(context, job)


@router.delete("/jobs/{job_id}", status_code=204, responses=problem_responses(*JOB_ERRORS, "part-of-batch"))
def delete_job(context: AppContext, job: OwnJob) -> None:
    """Delete a job with its draws and outputs, cancelling it if it has not ended."""
    if context.jobs.is_in_batch(job.state):
        raise ApiError("part-of-batch")
    context.jobs.delete(job.state.id)
    free_room(context)
    log.info("job deleted", extra={"job": job.state.id})


@router.post("/jobs/{job_id}/cancel", response_model=Job, responses=problem_responses(*JOB_ERRORS))
def cancel_job(context: AppContext, job: OwnJob) -> Response:
    """Stop a job and discard its draws. A job that has already ended stays as it is."""
    context.jobs.cancel(job.state.id)
    log.info("job cancelled", extra={"job": job.state.id})
    return work_response(context, context.jobs.get(job.state.id))


async def _events(context: Context, job: StoredJob) -> AsyncIterator[str]:
    shown, sent_at = None, time.monotonic()
    with contextlib.suppress(StoreError):  # The job was deleted.
        async with contextlib.aclosing(
            context.watcher.follow(job, _KEEP_ALIVE_SECONDS, progress=True)
        ) as states:
            async for latest in states:
                view = overview(context, latest)
                if view.ended:
                    yield f"event: end\nid: {_LAST_EVENT}\ndata: {view.model_dump_json()}\n\n"
                elif view.progress != shown:
                    yield f"event: progress\ndata: {view.model_dump_json()}\n\n"
                elif time.monotonic() - sent_at >= _KEEP_ALIVE_SECONDS:
                    yield ": keep-alive\n\n"
                else:
                    continue
                shown, sent_at = view.progress, time.monotonic()


@router.get(
    "/jobs/{job_id}/events",
    response_class=Response,
    responses={
        200: {"description": "The events.", "content": {"text/event-stream": {}}},
        204: {"description": "The client has already seen the last event."},
        **problem_responses(*JOB_ERRORS),
    },
)
async def stream_events(
    context: AppContext,
    job: OwnJob,
    last_event_id: Annotated[
        str | None, Header(alias="Last-Event-ID", description="Sent on reconnecting.")
    ] = None,
) -> Response:
    """Server-sent events: `progress` at each change, then one `end`. Each holds the job, less its result."""
    if job.state.ended and last_event_id == _LAST_EVENT:
        return Response(status_code=204)
    headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    return StreamingResponse(_events(context, job), media_type="text/event-stream", headers=headers)
