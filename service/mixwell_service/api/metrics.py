"""Prometheus metrics. Those of jobs come from the store, so every API gives the same."""

import time
from http import HTTPMethod
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.metrics import disable_created_metrics
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mixwell_worker.store.records import Status, StoreStats

disable_created_metrics()  # type: ignore[no-untyped-call]
_REQUESTS = Histogram(
    "mixwell_http_request_seconds", "Time until the answer began.", ["method", "operation", "status"]
)


class TimeRequests:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began = time.perf_counter()

        async def timed_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "other"
                operation = getattr(scope.get("route"), "name", "other")
                _REQUESTS.labels(method, operation, message["status"]).observe(time.perf_counter() - began)
            await send(message)

        await self._app(scope, receive, timed_send)


def render_metrics(stats: StoreStats) -> bytes:
    registry = CollectorRegistry()
    jobs = Gauge("mixwell_jobs", "Jobs in the store.", ["status"], registry=registry)
    ended = Counter("mixwell_jobs_ended", "Jobs that have ended.", ["status"], registry=registry)
    for status in get_args(Status):
        jobs.labels(status).set(stats.statuses.get(status, 0))
        if status not in ("queued", "running"):
            ended.labels(status).inc(stats.totals.get(status, 0))
    webhooks = Counter("mixwell_webhooks", "Webhooks that are settled.", ["state"], registry=registry)
    for state in ("delivered", "refused", "failed"):
        webhooks.labels(state).inc(stats.totals.get(f"webhooks_{state}", 0))
    recoveries = Counter(
        "mixwell_recoveries", "Units of work taken back from dead processes.", registry=registry
    )
    recoveries.inc(stats.totals.get("recoveries", 0))
    for name, meaning, value in (
        ("worker_processes", "Warmed processes that consume work.", stats.processes),
        ("busy_processes", "Processes that hold a lease.", stats.busy_processes),
        ("store_used_bytes", "Stored and reserved.", stats.used_bytes),
        ("store_limit_bytes", "The most that the store could hold now.", stats.limit_bytes),
        ("redis_used_bytes", "The part of the store that is not in blobs.", stats.redis_bytes),
        ("webhooks_pending", "Webhooks still to deliver.", stats.pending_webhooks),
    ):
        Gauge(f"mixwell_{name}", meaning, registry=registry).set(value)
    return generate_latest(registry) + generate_latest()
