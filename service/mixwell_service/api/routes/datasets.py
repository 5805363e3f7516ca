"""Storing data once, for many jobs to name."""

import contextlib
import itertools
import secrets
from dataclasses import replace

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from mixwell.data.appending import check_appendable, count_rows
from mixwell_service.api.access import CALLER_ERRORS, JOB_ERRORS, OwnDataset, Owner
from mixwell_service.api.bodies import BODY_ERRORS, MissingDataset, check_stored, named_dataset, read_body
from mixwell_service.api.context import AppContext, Context
from mixwell_service.api.openapi import DATASET_BODY, LOCATION
from mixwell_service.api.parameters import Cursor, IdempotencyKey, PageLimit, Tags
from mixwell_service.api.problems import problem_responses
from mixwell_service.api.submission import fingerprint_of, free_room, key_digest, repeat_of, store_job
from mixwell_service.api.views import as_time, json_response, page_of
from mixwell_service.checks import datasets as checks
from mixwell_service.dataset_schemas import Dataset, DatasetPage, DatasetRequest
from mixwell_worker.store.records import DatasetRecord, NewJob, Notification, StoredJob, StoreError
from mixwell_worker.store.uploads import StoredData

router = APIRouter(prefix="/v1/datasets", tags=["Data sets"])


def _record(context: Context, dataset: StoredJob) -> DatasetRecord:
    return DatasetRecord.model_validate_json(context.jobs.field(dataset.state.id, "request"))


def _view(context: Context, dataset: StoredJob) -> Dataset:
    state, record = dataset.state, _record(context, dataset)
    return Dataset(
        id=state.id,
        rows=count_rows(record.shapes),
        columns=list(record.shapes),
        digest=state.data,
        base=record.base,
        created_at=as_time(state.created),
        expires_at=as_time(state.expires) if state.expires else None,
        size_bytes=state.size_bytes + state.data_bytes - record.base_bytes,
        metadata=dataset.notification.metadata,
    )


async def _appended(
    context: Context, owner: str, body: DatasetRequest, shapes: checks.Shapes, rows: StoredData
) -> tuple[DatasetRecord, StoredData]:
    assert body.base is not None
    base = await named_dataset(context, owner, body.base, body, "/from")
    check_appendable((await run_in_threadpool(_record, context, base)).shapes, shapes)
    old = context.jobs.stored_data(base.state)
    both = StoredData("", old.size + rows.size, lambda: itertools.chain(old.chunks(), rows.chunks()))
    (digest, shapes), _ = await check_stored(context, owner, checks.joined, body, both)
    return DatasetRecord(shapes=shapes, base=body.base, base_bytes=old.size), replace(
        rows, digest=digest, base=old
    )


@router.post(
    "",
    status_code=201,
    response_model=Dataset,
    openapi_extra=DATASET_BODY,
    responses={
        201: {"description": "The data set, stored.", "headers": LOCATION},
        **problem_responses(*JOB_ERRORS, *BODY_ERRORS, "idempotency-key-reused", "store-full"),
    },
)
async def create_dataset(
    request: Request, context: AppContext, owner: Owner, idempotency_key: IdempotencyKey = None
) -> Response:
    """Store what a job's `data` takes. With `from`, the rows follow those of another data set."""
    (body, shapes), data = await read_body(request, context, owner, DatasetRequest, checks.sent)
    record, fingerprint = DatasetRecord(shapes=shapes), fingerprint_of(body) + data.digest
    try:
        if body.base is not None:
            record, data = await _appended(context, owner, body, shapes, data)
    except MissingDataset as missing:
        stored = await repeat_of(context, owner, idempotency_key, fingerprint, missing)
    else:
        new = NewJob(
            id=secrets.token_hex(16),
            kind="dataset",
            owner=owner,
            fingerprint=fingerprint,
            time_limit=0,
            ttl=None if body.ttl_seconds is None else round(1000 * body.ttl_seconds),
            idempotency_key=key_digest(idempotency_key),
            share=context.share,
        )
        notification = Notification(metadata=body.metadata or {})
        stored = await run_in_threadpool(store_job, context, new, record, notification, data)
    view = await run_in_threadpool(_view, context, stored)
    return json_response(view, 201, {"Location": f"{router.prefix}/{view.id}"})


@router.get("", responses=problem_responses(*CALLER_ERRORS))
def list_datasets(
    context: AppContext, owner: Owner, tags: Tags, limit: PageLimit = 50, cursor: Cursor = None
) -> DatasetPage:
    """Your data sets, newest first."""
    found, next_cursor = page_of(context, owner, "dataset", None, cursor, limit, tags)
    views = []
    for dataset in found:
        with contextlib.suppress(StoreError):  # It was deleted meanwhile.
            views.append(_view(context, dataset))
    return DatasetPage(datasets=views, next_cursor=next_cursor)


@router.get("/{dataset_id}", responses=problem_responses(*JOB_ERRORS))
def get_dataset(context: AppContext, dataset: OwnDataset) -> Dataset:
    """The data set's size and columns."""
    return _view(context, dataset)


@router.delete("/{dataset_id}", status_code=204, responses=problem_responses(*JOB_ERRORS))
def delete_dataset(context: AppContext, dataset: OwnDataset) -> None:
    """Its rows stay stored for as long as a job or another data set uses them."""
    context.jobs.delete(dataset.state.id)
    free_room(context)
