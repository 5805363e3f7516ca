"""What a job was asked, and the requests that start from that."""

from typing import Any

import httpx
from starlette.concurrency import run_in_threadpool

from mixwell.engine.groups import count_values
from mixwell.engine.keeping import check_keep
from mixwell.errors import Problem, refusal
from mixwell_service.api.access import find_job
from mixwell_service.api.context import Context
from mixwell_service.api.problems import ApiError
from mixwell_service.checks.requests import check_options
from mixwell_service.schemas import ExtensionRequest, JobRequest, RequestAsRun, ShownWebhook
from mixwell_worker.release import VERSION, release_fingerprint
from mixwell_worker.store.records import StoredJob, StoreError

_FIRST_VERSION = "0.1.0"  # It did not note itself in its jobs.


class MissingJob(ApiError):
    def __init__(self, job_id: str, place: str) -> None:
        detail = "There is no such job. It may have been deleted, or have expired."
        super().__init__("not-found", problems=[Problem(detail=detail, pointer=place)])
        self.job_id = job_id


def _fields(context: Context, job: StoredJob) -> dict[str, Any]:
    """Those of the job's request but for its data. A secret that the service made was no part of it."""
    state, notification = job.state, job.notification
    secret = None if notification.secret_is_ours else notification.secret
    return context.jobs.spec(state.id).model_dump() | {
        "time_limit_seconds": state.time_limit / 1000,
        "ttl_seconds": None if state.ttl is None else max(state.ttl, 1) / 1000,
        "webhook": notification.url and {"url": notification.url, "secret": secret},
        "metadata": notification.metadata,
    }


async def source_job(
    context: Context, owner: str, job_id: str, place: str
) -> tuple[StoredJob, dict[str, Any]]:
    """With its request's fields. `place` points to where the body names it."""
    try:
        job = await find_job(context, job_id, owner)
        return job, await run_in_threadpool(_fields, context, job)
    except StoreError as error:
        raise (MissingJob(job_id, place) if error.reason == "not-found" else error) from None


def request_as_run(context: Context, job: StoredJob) -> RequestAsRun:
    state, fields = job.state, _fields(context, job)
    if job.notification.url:
        url = httpx.URL(job.notification.url).copy_with(userinfo=b"", query=None, fragment=None)
        fields["webhook"] = ShownWebhook(url=str(url))
    return RequestAsRun(
        **fields,
        dataset=state.dataset,
        data_digest=state.data,
        mixwell_version=state.version or (_FIRST_VERSION if state.has_result else VERSION),
        repeats=state.repeats,
        extends=state.extends,
        batch=state.batch,
    )


def extended_request(
    context: Context, job: StoredJob, fields: dict[str, Any], wanted: ExtensionRequest
) -> tuple[JobRequest, int]:
    """From the job's own `fields`, those of its extension, with the bytes to reserve for the draws."""
    result, groups = context.jobs.result(job.state.id), context.jobs.draws(job.state.id).layout.groups
    if dropped := groups["posterior"].dropped:
        raise groups["posterior"].refusal(dropped)
    if job.state.release != release_fingerprint():
        raise ApiError("not-extendable")
    if wanted.draws and wanted.draws <= result.draws:
        detail = (
            f"`draws` counts the {result.draws:,} that each chain has already, so it must be more than that."
        )
        raise refusal(detail, "/draws")
    sampler = fields["sampler"] | {"thin": result.tuning.thin}
    if wanted.draws or wanted.target_ess:
        sampler |= {"draws": wanted.draws, "target_ess": wanted.target_ess or sampler["target_ess"]}
    elif not any(warning.code == "time_limit" for warning in result.diagnostics.warnings):
        raise refusal("Give `draws` or `target_ess`. Only a job that was cut short has a goal to go on to.")
    given = wanted.model_dump(exclude_unset=True, exclude={"draws", "target_ess"})
    request = JobRequest.model_validate(fields | {"sampler": sampler, "time_limit_seconds": None} | given)
    check_options(request, context.settings)
    check_keep(groups["posterior"].variables, request.keep)
    growing = {name: group for name, group in groups.items() if name not in ("adaptation", "bagged")}
    values = count_values(growing) // result.draws * (request.sampler.draws or result.draws)
    context.settings.enforce("max_draw_values", values, "The number of values in the draws", "/draws")
    return request, 8 * values
