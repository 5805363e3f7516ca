"""From a checked request to a stored job. This runs in a thread."""

import base64
import json
import secrets

from mixwell_service.api.context import Context
from mixwell_service.checks.requests import fit_spec
from mixwell_service.schemas import JobRequest
from mixwell_worker.store.records import DeliveryRecord, NewJob, Notification, StoredJob
from mixwell_worker.store.uploads import Dataset, digest

_DEFAULT_TIME_LIMIT_SECONDS = 3600


def _notification(request: JobRequest) -> Notification:
    if request.webhook is None:
        return Notification(metadata=request.metadata)
    given = request.webhook.secret
    secret = given or "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()
    return Notification(
        metadata=request.metadata, url=str(request.webhook.url), secret=secret, secret_is_ours=not given
    )


def submit(
    context: Context,
    owner: str,
    idempotency_key: str | None,
    request: JobRequest,
    reserved_bytes: int,
    data: Dataset,
) -> StoredJob:
    longest = context.settings.max_time_limit_seconds
    # Of the request as it was meant: defaults and the order of fields make no difference.
    meaning = json.dumps(request.model_dump(mode="json", exclude_defaults=True), sort_keys=True)
    job = NewJob(
        id=secrets.token_hex(16),
        kind="fit",
        owner=owner,
        fingerprint=digest(meaning.encode()),
        time_limit=1000 * (request.time_limit_seconds or min(_DEFAULT_TIME_LIMIT_SECONDS, longest)),
        ttl=None if request.ttl_seconds is None else round(1000 * request.ttl_seconds),
        idempotency_key=digest(idempotency_key.encode()) if idempotency_key else None,
        report_token=secrets.token_urlsafe(24),
        webhook=DeliveryRecord() if request.webhook else None,
        reserved_bytes=reserved_bytes,
        share=context.share,
    )
    notification = _notification(request)
    state = context.jobs.accept(job, fit_spec(request), notification, data)
    # An accepted job is answered without another trip, which could fail.
    return (
        StoredJob(state=state, notification=notification, problems=[])
        if state.id == job.id
        else context.jobs.get(state.id)
    )
