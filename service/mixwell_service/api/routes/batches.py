"""One model fitted to each group of a table's rows."""

import itertools
import logging
from collections.abc import Iterator
from typing import Annotated, Any

import orjson
from fastapi import APIRouter, Query, Request, Response
from starlette.concurrency import run_in_threadpool

from mixwell.analysis.export import TABLE_TYPES
from mixwell.analysis.export.group_summary import group_summary
from mixwell.schema.batches import BatchPredictions, BatchSummary
from mixwell.schema.questions import TableFormat
from mixwell.schema.result import Status
from mixwell_service.api.access import CALLER_ERRORS, JOB_ERRORS, EndedBatch, OwnBatch, Owner
from mixwell_service.api.bodies import BODY_ERRORS, read_body
from mixwell_service.api.context import AppContext
from mixwell_service.api.downloads import Download
from mixwell_service.api.openapi import BATCH_BODY, LOCATION, PREDICTION_BODY, contents
from mixwell_service.api.output_jobs import enqueue_output, output_response, output_responses
from mixwell_service.api.parameters import Cursor, IdempotencyKey, PageLimit, Tags, Wait, negotiate
from mixwell_service.api.problems import describe, problem_responses
from mixwell_service.api.submission import accept_once, answer_submission, free_room, submit_batch
from mixwell_service.api.views import batch_view, page_of, work_response
from mixwell_service.batch_schemas import Batch, BatchPage, BatchRequest, Group, GroupPage
from mixwell_service.checks import batches as checks
from mixwell_service.checks.questions import for_batch
from mixwell_service.schemas import PredictionRequest
from mixwell_worker.store.batches import Groups
from mixwell_worker.store.records import StoredJob

router = APIRouter(prefix="/v1/batches", tags=["Batches"])
log = logging.getLogger(__name__)


@router.post(
    "",
    status_code=202,
    response_model=Batch,
    openapi_extra=BATCH_BODY,
    responses={
        201: {"model": Batch, "description": "The batch, which has ended.", "headers": LOCATION},
        202: {"description": "The batch, stored and still to end.", "headers": LOCATION},
        **problem_responses(*JOB_ERRORS, *BODY_ERRORS, "idempotency-key-reused", "queue-full", "store-full"),
    },
)
async def create_batch(
    request: Request, context: AppContext, owner: Owner, wait: Wait, idempotency_key: IdempotencyKey = None
) -> Response:
    """Fit the model to each group of `by` on its own. Once this answers 201 or 202 the batch is stored, and
    every group will end whatever restarts."""

    async def accept() -> StoredJob:
        checked, data = await read_body(request, context, owner, BatchRequest, checks.batch)
        return await run_in_threadpool(submit_batch, context, owner, idempotency_key, checked, data)

    batch = await accept_once(context, owner, idempotency_key, "batch", accept())
    return await answer_submission(request, context, batch, wait)


@router.get("", responses=problem_responses(*CALLER_ERRORS))
def list_batches(
    context: AppContext,
    owner: Owner,
    tags: Tags,
    status: Annotated[Status | None, Query(description="Only batches with this status.")] = None,
    limit: PageLimit = 50,
    cursor: Cursor = None,
) -> BatchPage:
    """Your batches, newest first."""
    found, next_cursor = page_of(context, owner, "batch", status, cursor, limit, tags)
    return BatchPage(batches=list(map(batch_view, found)), next_cursor=next_cursor)


@router.get("/{batch_id}", response_model=Batch, responses=problem_responses(*JOB_ERRORS))
async def get_batch(request: Request, context: AppContext, batch: OwnBatch, wait: Wait) -> Response:
    """How the batch stands. Until it ends, `Retry-After` says when to ask again."""
    return work_response(context, await context.watcher.wait(request, batch, wait))


@router.delete("/{batch_id}", status_code=204, responses=problem_responses(*JOB_ERRORS))
def delete_batch(context: AppContext, batch: OwnBatch) -> None:
    """Delete a batch with all its groups' jobs, cancelling it if it has not ended."""
    context.jobs.delete(batch.state.id)
    free_room(context)
    log.info("batch deleted", extra={"job": batch.state.id})


@router.post("/{batch_id}/cancel", response_model=Batch, responses=problem_responses(*JOB_ERRORS))
def cancel_batch(context: AppContext, batch: OwnBatch) -> Response:
    """Cancel every group that has not ended. The others keep their results."""
    context.jobs.cancel(batch.state.id)
    log.info("batch cancelled", extra={"job": batch.state.id})
    return work_response(context, context.jobs.get(batch.state.id))


@router.get("/{batch_id}/groups", responses=problem_responses(*JOB_ERRORS))
def list_groups(
    context: AppContext,
    batch: OwnBatch,
    status: Annotated[Status | None, Query(description="Only groups with this status.")] = None,
    limit: PageLimit = 1000,
    cursor: Cursor = None,
) -> GroupPage:
    """Each group's status, job and error, while the batch runs too."""
    start = int(cursor or 0)
    numbered = enumerate(context.jobs.groups(batch.state).each(start), start)
    found = list(itertools.islice((each for each in numbered if status in (None, each[1].status)), limit + 1))
    groups = [
        Group(
            group=group.label,
            status=group.status,
            job=group.job,
            error=describe(group.failure, group.problems) if group.failure else None,
        )
        for _, group in found[:limit]
    ]
    return GroupPage(groups=groups, next_cursor=str(found[limit][0]) if len(found) > limit else None)


def _summary_rows(groups: Groups) -> Iterator[dict[str, Any]]:
    for group in groups.each(results=True):
        for row in orjson.loads(group.result)["summary"] if group.result else [{}]:
            yield {"group": group.label, "status": group.status, "job": group.job, **row}


@router.get(
    "/{batch_id}/summary",
    response_model=BatchSummary,
    responses={
        200: {"content": contents([TABLE_TYPES["csv"], TABLE_TYPES["parquet"]])},
        **problem_responses(*JOB_ERRORS, "not-ended", "not-acceptable", "too-many-downloads"),
    },
)
def get_batch_summary(
    request: Request,
    context: AppContext,
    batch: EndedBatch,
    format: Annotated[
        TableFormat | None,
        Query(description="Without it, the Accept header decides, and JSON is the default."),
    ] = None,
) -> Response:
    """All groups' summaries as one table, whatever status the batch has ended with."""
    format = format or negotiate(request, TABLE_TYPES)
    groups = context.jobs.groups(batch.state)
    chunks = group_summary(_summary_rows(groups), groups.labels() if format == "parquet" else (), format)
    name = f"{batch.state.id}-summary.{format}"
    headers = {} if format == "json" else {"Content-Disposition": f'attachment; filename="{name}"'}
    return Download(context, batch.state, chunks, TABLE_TYPES[format], headers)


@router.post(
    "/{batch_id}/predictions",
    response_model=BatchPredictions,
    openapi_extra=PREDICTION_BODY,
    responses=output_responses(*BODY_ERRORS),
)
async def predict_by_group(request: Request, context: AppContext, batch: EndedBatch, wait: Wait) -> Response:
    """The outcome of new rows, each under the posterior of its own group, which its `by` column names."""
    wanted, rows = await read_body(request, context, batch.state.owner, PredictionRequest, for_batch)
    output = await run_in_threadpool(enqueue_output, context, [batch], wanted, rows)
    return await output_response(request, context, output, wait)
