"""The checks of each kind of request. Each gives what the API needs, and the data if that is to be stored."""

import ipaddress
import secrets
from typing import Any

from pydantic_core import to_json

from mixwell.data import Data
from mixwell.engine.prepare import check
from mixwell.errors import InputError, LimitError, Problem
from mixwell.schema.spec import SEED_LIMIT, FitSpec
from mixwell_service.checks.parsing import Body
from mixwell_service.schemas import JobRequest, ModelCheck, Parameter, Webhook
from mixwell_service.settings import Settings
from mixwell_worker.addresses import is_allowed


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


def check_metadata(metadata: dict[str, Any] | None, settings: Settings) -> None:
    if len(to_json(metadata)) > settings.max_metadata_bytes:
        detail = (
            f"The metadata is past the limit of {settings.max_metadata_bytes:,} bytes (max_metadata_bytes)."
        )
        raise LimitError(Problem(detail=detail, pointer="/metadata"))


def check_options(request: JobRequest, settings: Settings) -> None:
    check_metadata(request.metadata, settings)
    if (request.time_limit_seconds or 0) > settings.max_time_limit_seconds:
        detail = (
            f"The time limit may be at most {settings.max_time_limit_seconds:,} s (max_time_limit_seconds)."
        )
        raise InputError(Problem(detail=detail, pointer="/time_limit_seconds"))
    if request.webhook:
        _check_webhook(request.webhook, settings)


def fit_spec(request: JobRequest) -> FitSpec:
    spec = FitSpec(**{name: getattr(request, name) for name in FitSpec.model_fields})
    if spec.sampler.seed is None:
        spec.sampler = spec.sampler.model_copy(update={"seed": secrets.randbelow(SEED_LIMIT)})
    return spec


def _checked(request: JobRequest, data: Data, settings: Settings) -> ModelCheck:
    check_options(request, settings)
    checked = check(fit_spec(request), data, settings)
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


def model_check(request: JobRequest, data: Data, settings: Settings) -> tuple[ModelCheck, None]:
    return _checked(request, data, settings), None


def submission(request: JobRequest, data: Data, settings: Settings) -> tuple[tuple[JobRequest, int], Data]:
    """With the bytes to reserve for its draws."""
    return (request, _checked(request, data, settings).expected_bytes), data


def as_sent(body: Body, data: Data, _: Settings) -> tuple[Body, Data]:
    return body, data
