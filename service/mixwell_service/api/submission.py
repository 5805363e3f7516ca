"""From a checked request to a stored job."""

import base64
import contextlib
import json
import logging
import secrets
from collections.abc import Awaitable

from fastapi import Request, Response
from pydantic import BaseModel
from starlette.concurrency import run_in_threadpool

from mixwell_service.api.bodies import MissingDataset
from mixwell_service.api.context import Context
from mixwell_service.api.lineage import MissingJob
from mixwell_service.api.problems import ApiError
from mixwell_service.api.views import work_response
from mixwell_service.checks.batches import CheckedBatch
from mixwell_service.checks.requests import fit_spec
from mixwell_service.schemas import JobRequest
from mixwell_worker.store.batches import batch_fields
from mixwell_worker.store.faults import STORE_FAULTS
from mixwell_worker.store.garbage import collect_garbage
from mixwell_worker.store.jobs import RECORD_BYTES
from mixwell_worker.store.records import (
    DeliveryRecord,
    Kind,
    NewJob,
    Notification,
    PerGroup,
    StoredJob,
    StoredRequest,
    StoreError,
)
from mixwell_worker.store.uploads import StoredData, digest

_DEFAULT_TIME_LIMIT_SECONDS = 3600
_RESULT_BYTES = 4096  # About what a small model's summary and diagnostics take.

log = logging.getLogger(__name__)


def _notification(request: JobRequest) -> Notification:
    if request.webhook is None:
        return Notification(metadata=request.metadata)
    given = request.webhook.secret
    secret = given or "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()
    return Notification(
        metadata=request.metadata, url=str(request.webhook.url), secret=secret, secret_is_ours=not given
    )


def fingerprint_of(request: BaseModel) -> str:
    """Of the request as it was meant: defaults and the order of fields make no difference."""
    return digest(json.dumps(request.model_dump(mode="json", exclude_defaults=True), sort_keys=True).encode())


def key_digest(idempotency_key: str | None) -> str | None:
    return digest(idempotency_key.encode()) if idempotency_key else None


def _new_job(context: Context, owner: str, idempotency_key: str | None, request: JobRequest) -> NewJob:
    longest = context.settings.max_time_limit_seconds
    return NewJob(
        id=secrets.token_hex(16),
        kind="fit",
        owner=owner,
        fingerprint=fingerprint_of(request),
        time_limit=1000 * (request.time_limit_seconds or min(_DEFAULT_TIME_LIMIT_SECONDS, longest)),
        ttl=None if request.ttl_seconds is None else round(1000 * request.ttl_seconds),
        idempotency_key=key_digest(idempotency_key),
        report_token=secrets.token_urlsafe(24),
        webhook=DeliveryRecord() if request.webhook else None,
        share=context.share,
        dataset=request.dataset,
        repeats=request.repeats,
    )


def store_job(
    context: Context,
    job: NewJob,
    request: StoredRequest,
    notification: Notification,
    data: StoredData,
    **more: bytes,
) -> StoredJob:
    """The job of any kind as it was accepted, or the earlier one that it repeats."""
    state = context.jobs.accept(job, request, notification, data, **more)
    if state.id != job.id or state.failure:
        return context.jobs.get(state.id)
    # An accepted job is answered without another trip, which could fail.
    return StoredJob(state=state, notification=notification, problems=[])


def submit(
    context: Context,
    owner: str,
    idempotency_key: str | None,
    request: JobRequest,
    reserved_bytes: int,
    data: StoredData,
) -> StoredJob:
    job = _new_job(context, owner, idempotency_key, request)
    job.reserved_bytes = reserved_bytes
    return store_job(context, job, fit_spec(request), _notification(request), data)


def submit_extension(
    context: Context,
    owner: str,
    idempotency_key: str | None,
    source: StoredJob,
    request: JobRequest,
    reserved_bytes: int,
) -> StoredJob:
    job = _new_job(context, owner, idempotency_key, request)
    job.fingerprint += source.state.id
    job.reserved_bytes, job.extends, job.dataset = reserved_bytes, source.state.id, source.state.dataset
    data = context.jobs.stored_data(source.state)
    return store_job(context, job, fit_spec(request), _notification(request), data)


def submit_batch(
    context: Context, owner: str, idempotency_key: str | None, checked: CheckedBatch, data: StoredData
) -> StoredJob:
    """Room is reserved for all the groups, so that a batch which cannot fit is refused now."""
    request, tables, draws_bytes = checked
    batch, spec = _new_job(context, owner, idempotency_key, request), fit_spec(request)
    record_bytes = RECORD_BYTES + len(spec.model_dump_json())
    redis_bytes = record_bytes + _RESULT_BYTES
    batch.kind, batch.by, batch.groups = "batch", request.by, len(tables)
    batch.per_group = PerGroup(
        record_bytes=record_bytes,
        draws_bytes=draws_bytes,
        redis_bytes=redis_bytes,
        bytes=redis_bytes + draws_bytes + data.size // len(tables),
    )
    batch.reserved_bytes, batch.reserved_redis = (
        len(tables) * batch.per_group.bytes,
        len(tables) * redis_bytes,
    )
    return store_job(context, batch, spec, _notification(request), data, **batch_fields(spec, tables))


async def repeat_of(
    context: Context, owner: str, idempotency_key: str | None, fingerprint: str, refusal: ApiError
) -> StoredJob:
    """What the same request made before its data set was deleted. If there is nothing, raises `refusal`."""
    key = key_digest(idempotency_key)
    first = await run_in_threadpool(context.jobs.repeated, owner, key, fingerprint) if key else None
    if first is None:
        raise refusal
    return first


async def _made_from(
    context: Context, owner: str, idempotency_key: str | None, kind: Kind, missing: MissingJob
) -> StoredJob:
    """What a request with this key made from the job, before that was deleted. Otherwise raises `missing`."""
    key = key_digest(idempotency_key)
    first = await run_in_threadpool(context.jobs.with_key, owner, key) if key else None
    if (
        first is None
        or first.state.kind != kind
        or missing.job_id not in (first.state.repeats, first.state.extends)
    ):
        raise missing
    return first


async def accept_once(
    context: Context, owner: str, idempotency_key: str | None, kind: Kind, accepting: Awaitable[StoredJob]
) -> StoredJob:
    """A job or a batch. A request that is sent again finds its first one, even if what it named has gone."""
    try:
        accepted = await accepting
    except MissingDataset as missing:
        accepted = await repeat_of(context, owner, idempotency_key, fingerprint_of(missing.body), missing)
    except MissingJob as missing:
        accepted = await _made_from(context, owner, idempotency_key, kind, missing)
    log.info("batch accepted" if kind == "batch" else "job accepted", extra={"job": accepted.state.id})
    return accepted


async def answer_submission(
    request: Request, context: Context, accepted: StoredJob, wait: float | None
) -> Response:
    try:
        work = await context.watcher.wait(request, accepted, wait)
        return await run_in_threadpool(work_response, context, work, 201 if work.state.ended else 202)
    except (StoreError, *STORE_FAULTS):
        # It was accepted, whatever has happened since, and the caller must not send it again.
        return work_response(context, accepted, 202)


def free_room(context: Context) -> None:
    """After deleting, so that the caller's next job finds it. Failing that, a worker will."""
    with contextlib.suppress(*STORE_FAULTS):
        collect_garbage(context.store)
