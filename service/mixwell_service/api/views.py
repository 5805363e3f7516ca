"""Stored jobs as the API shows them."""

from datetime import UTC, datetime
from typing import Any

from fastapi import Response
from pydantic import BaseModel

from mixwell_service.api.context import Context
from mixwell_service.api.problems import describe
from mixwell_service.schemas import Delivery, Job, JobOverview, Links, Progress
from mixwell_worker.store.records import Kind, Status, StoredJob

POLL_AGAIN = {"Retry-After": "1"}


def as_time(milliseconds: int) -> datetime:
    return datetime.fromtimestamp(milliseconds / 1000, UTC)


def work_fields(job: StoredJob) -> dict[str, Any]:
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
    return JobOverview(**work_fields(job), links=links, batch=state.batch, group=state.group)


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


def accepted_response(context: Context, job: StoredJob) -> Response:
    """Needs no trip to the store."""
    body = Job(**dict(overview(context, job)))
    return json_response(body, 202, POLL_AGAIN | {"Location": body.links.self})


def job_response(context: Context, job: StoredJob, status: int = 200, *, locate: bool = False) -> Response:
    """Reads the result, which may be large, so call it in a thread."""
    result = context.jobs.result(job.state.id) if job.state.has_result else None
    body = Job(**dict(overview(context, job)), result=result)
    headers = ({} if job.state.ended else POLL_AGAIN) | ({"Location": body.links.self} if locate else {})
    return json_response(body, status, headers)
