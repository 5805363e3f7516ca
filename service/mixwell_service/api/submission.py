"""From a request to a stored job. These run in threads."""

import base64
import ipaddress
import json
import secrets

from pydantic_core import to_json

from mixwell import data as tables
from mixwell.engine.prepare import check
from mixwell.errors import InputError, LimitError, Problem
from mixwell.schema.spec import SEED_LIMIT, FitSpec
from mixwell_service.api.context import Context
from mixwell_service.schemas import JobRequest, ModelCheck, Parameter, Webhook
from mixwell_service.settings import Settings
from mixwell_worker.store.records import DeliveryRecord, NewJob, Notification, StoredJob
from mixwell_worker.store.uploads import Dataset, digest
from mixwell_worker.webhooks import is_allowed

_DEFAULT_TIME_LIMIT_SECONDS = 3600


def _check_webhook(webhook: Webhook, settings: Settings) -> None:
    """Refuses early what needs no look-up. A name is checked at delivery, by the address it then has."""
    if not settings.webhooks:
        raise InputError(Problem(detail="Webhooks are turned off on this service.", pointer="/webhook"))
    host = (webhook.url.host or "").strip("[]")
    try:
        address = ipaddress.ip_address("127.0.0.1" if host == "localhost" else host)
    except ValueError:
        return
    if not is_allowed(address, settings.webhook_networks):
        detail = "The webhook's address is not public. The operator can allow it with webhook_networks."
        raise InputError(Problem(detail=detail, pointer="/webhook"))


def _check_options(request: JobRequest, settings: Settings) -> None:
    if len(to_json(request.metadata)) > settings.max_metadata_bytes:
        detail = (
            f"The metadata is past the limit of {settings.max_metadata_bytes:,} bytes (max_metadata_bytes)."
        )
        raise LimitError(Problem(detail=detail, pointer="/metadata"))
    if (request.time_limit_seconds or 0) > settings.max_time_limit_seconds:
        detail = (
            f"The time limit may be at most {settings.max_time_limit_seconds:,} s (max_time_limit_seconds)."
        )
        raise InputError(Problem(detail=detail, pointer="/time_limit_seconds"))
    if request.webhook:
        _check_webhook(request.webhook, settings)


def _fit_spec(request: JobRequest) -> FitSpec:
    spec = FitSpec(**{name: getattr(request, name) for name in FitSpec.model_fields})
    if spec.sampler.seed is None:
        spec.sampler = spec.sampler.model_copy(update={"seed": secrets.randbelow(SEED_LIMIT)})
    return spec


def _notification(request: JobRequest) -> Notification:
    if request.webhook is None:
        return Notification(metadata=request.metadata)
    given = request.webhook.secret
    secret = given or "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()
    return Notification(
        metadata=request.metadata, url=str(request.webhook.url), secret=secret, secret_is_ours=not given
    )


def check_model(context: Context, request: JobRequest, data: tables.Data) -> ModelCheck:
    _check_options(request, context.settings)
    checked = check(_fit_spec(request), data, context.settings)
    return ModelCheck(
        parameters=[
            Parameter(name=v.name, shape=list(v.shape)) for v in checked.variables if v.kind == "parameter"
        ],
        variables=checked.variables,
        dimension=checked.dimension,
        model_text=checked.model_text,
        dropped_rows=list(checked.dropped_rows),
        expected_bytes=checked.expected_bytes,
    )


def submit(
    context: Context, owner: str, idempotency_key: str | None, request: JobRequest, data: tables.Data
) -> StoredJob:
    checked = check_model(context, request, data)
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
        reserved_bytes=checked.expected_bytes,
    )
    notification = _notification(request)
    state = context.jobs.accept(job, _fit_spec(request), notification, Dataset.of(tables.encode(data)))
    # An accepted job is answered without another trip, which could fail.
    return (
        StoredJob(state=state, notification=notification, problems=[])
        if state.id == job.id
        else context.jobs.get(state.id)
    )
