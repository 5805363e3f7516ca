"""Probes and metrics."""

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST

from mixwell_service.api.access import Owner
from mixwell_service.api.context import AppContext
from mixwell_service.api.metrics import render_metrics
from mixwell_service.api.problems import ApiError, problem_responses
from mixwell_service.schemas import Health
from mixwell_worker.store.opening import check_marker

router = APIRouter(tags=["Health"], responses=problem_responses("foreign-host", "foreign-origin"))


@router.get("/healthz")
async def get_health() -> Health:
    """The API is alive. Needs no key."""
    return Health()


@router.get("/readyz", responses=problem_responses("newer-format", "unavailable", "not-ready", "store-full"))
def get_readiness(context: AppContext) -> Health:
    """Redis and the blob store answer, and a warmed worker is consuming. Needs no key."""
    if not context.jobs.stats().processes:
        raise ApiError("not-ready")
    check_marker(context.store.location())
    return Health()


@router.get(
    "/metrics",
    response_class=PlainTextResponse,
    responses=problem_responses("unauthorized", "newer-format", "unavailable"),
)
def get_metrics(context: AppContext, _: Owner) -> Response:
    """Prometheus metrics: jobs, workers, the store and this API's requests."""
    page = render_metrics(context.jobs.stats())
    return Response(page, media_type=CONTENT_TYPE_LATEST)
