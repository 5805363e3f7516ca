"""Stored jobs as the API shows them."""

from datetime import UTC, datetime
from typing import Any

from fastapi import Response
from pydantic import BaseModel

from mixwell_service.api.context import Context
from mixwell_service.api.problems import describe
from mixwell_service.batch_schemas import Batch, BatchLinks, Counts
from mixwell_service.schemas import Delivery, Job, JobOverview, Links, Progress
from mixwell_worker.store.records import Kind, Status, StoredJob

POLL_AGAIN = {"Retry-After": "1"}


def as_time(milliseconds: int) -> datetime:
    return datetime.fromtimestamp(milliseconds / 1000, UTC)


def _work_fields(job: StoredJob) -> dict[str, Any]:
    """Those of `Work`."""
    state = job.state
    secret = job.notification.secret if job.notification.secret_is_ours else None
    return {
        "id": state.id,
        "status": state.status,
        "progress": Progress(fraction=state.fraction, phase="done" if state.ended else state.phase),
        "created_at": as_time(state.created),
        "started_at": as_time(state.started) if state.started else None,
        "ended_at": as_time(state.ended) if state.ended else None,
        "expires_at": as_time(state.expires) if state.expires else None,
        "size_bytes": state.size_bytes + state.data_bytes,
        "metadata": job.notification.metadata,
        "webhook": Delivery(**state.webhook.model_dump(), secret=secret) if state.webhook else None,
        "error": describe(state.failure, job.problems) if state.failure else None,
    }


def overview(context: Context, job: StoredJob) -> JobOverview:
    state, path = job.state, f"/v1/jobs/{job.state.id}"
    token = f"?token={state.report_token}" if context.owners_by_key else ""
    links = Links(self=path, events=f"{path}/events", draws=f"{path}/draws", report=f"{path}/report{token}")
    return JobOverview(**_work_fields(job), links=links, batch=state.batch, group=state.group)


def page_of(
    context: Context,
    owner: str,
    kind: Kind,
    status: Status | None,
    cursor: str | None,
    limit: int,
    tags: list[str],
) -> tuple[list[StoredJob], str | None]:
    """With the cursor of the next page, if there is one."""
    found = context.jobs.page(owner, status, int(cursor) if cursor else None, limit + 1, kind, tags)
    return found[:limit], str(found[limit - 1].state.number) if len(found) > limit else None


def json_response(body: BaseModel, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(body.model_dump_json(), status, headers, "application/json")


def batch_view(batch: StoredJob) -> Batch:
    state, fields = batch.state, _work_fields(batch)
    assert state.by is not None and state.groups is not None
    path = f"/v1/batches/{state.id}"
    fields["size_bytes"] += state.ended_bytes
    if state.status in ("failed", "cancelled"):
        count = f"{state.counts[state.status]:,} of {state.groups:,} groups"
        verb = "failed" if state.status == "failed" else "were cancelled"
        detail = f"{count} {verb}. The others keep their results. See {path}/groups?status={state.status}"
        fields["error"] = describe(
            "groups-failed" if state.status == "failed" else "cancelled", detail=detail
        )
    links = BatchLinks(self=path, summary=f"{path}/summary", groups=f"{path}/groups")
    return Batch(**fields, by=state.by, groups=state.groups, counts=Counts(**state.counts), links=links)


def work_response(context: Context, work: StoredJob, status: int = 200) -> Response:
    """A job or a batch. Except for a 202 it reads a job's result, so call it in a thread."""
    body: Job | Batch
    if work.state.kind == "batch":
        body = batch_view(work)
    else:
        result = context.jobs.result(work.state.id) if work.state.has_result and status != 202 else None
        body = Job(**dict(overview(context, work)), result=result)
    location = {} if status == 200 else {"Location": body.links.self}
    return json_response(body, status, location | ({} if body.ended and status != 202 else POLL_AGAIN))
