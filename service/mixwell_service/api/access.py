"""Who may call, and whose jobs they see."""

import secrets
from typing import Annotated

from fastapi import Depends, Path
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from mixwell_service.api.context import AppContext, Context
from mixwell_service.api.problems import ApiError, describe, respond
from mixwell_service.settings import Settings, is_loopback
from mixwell_worker.store.records import Kind, StoredJob, StoreError

Credentials = Annotated[
    HTTPAuthorizationCredentials | None,
    Depends(
        HTTPBearer(auto_error=False, scheme_name="apiKey", description="One of MIXWELL_API_KEYS, if set.")
    ),
]
JobId = Annotated[str, Path(description="The `id` that submitting the job gave.")]


class SameSiteOnly:
    """Stops a web page from reaching the service through its visitor's browser."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._names = {name.lower() for name in settings.allowed_hosts}
        # On another address keys are required, and the service cannot know the names it goes by.
        self._checks_host = is_loopback(settings.host) or bool(self._names)

    def _error_type(self, headers: Headers) -> str | None:
        host = headers.get("host", "").lower()
        name = (host if host.endswith("]") else host.rsplit(":", 1)[0]).strip("[]")
        if self._checks_host and not is_loopback(name) and name not in self._names:
            return "foreign-host"
        origin = headers.get("origin")
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            return "foreign-origin"
        return None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        error = self._error_type(Headers(scope=scope)) if scope["type"] == "http" else None
        await (respond(describe(error)) if error else self._app)(scope, receive, send)


def is_same_secret(given: str, known: str) -> bool:
    return secrets.compare_digest(given.encode(), known.encode())


async def identify(context: AppContext, credentials: Credentials) -> str:
    """The owner of the caller's jobs."""
    if not context.owners_by_key:
        return "local"
    for key, owner in context.owners_by_key.items():
        if credentials is not None and is_same_secret(credentials.credentials, key):
            return owner
    raise ApiError("unauthorized")


Owner = Annotated[str, Depends(identify)]


async def find_job(context: Context, job_id: str, owner: str | None, kind: Kind = "fit") -> StoredJob:
    job = await run_in_threadpool(context.jobs.get, job_id, owner)
    if job.state.kind != kind:
        raise StoreError("not-found")
    return job


async def _own_job(context: AppContext, owner: Owner, job_id: JobId) -> StoredJob:
    return await find_job(context, job_id, owner)


OwnJob = Annotated[StoredJob, Depends(_own_job)]


async def with_result(job: OwnJob) -> StoredJob:
    if not job.state.has_result:
        raise ApiError("no-result" if job.state.ended else "not-ended")
    return job


FinishedJob = Annotated[StoredJob, Depends(with_result)]


async def _own_batch(
    context: AppContext,
    owner: Owner,
    batch_id: Annotated[str, Path(description="The `id` that submitting the batch gave.")],
) -> StoredJob:
    return await find_job(context, batch_id, owner, "batch")


OwnBatch = Annotated[StoredJob, Depends(_own_batch)]


async def _ended_batch(batch: OwnBatch) -> StoredJob:
    if not batch.state.ended:
        raise ApiError("not-ended", "The batch has not ended. Poll it, or GET it with `Prefer: wait=60`.")
    return batch


EndedBatch = Annotated[StoredJob, Depends(_ended_batch)]


async def _own_dataset(
    context: AppContext,
    owner: Owner,
    dataset_id: Annotated[str, Path(description="The `id` that storing the data set gave.")],
) -> StoredJob:
    return await find_job(context, dataset_id, owner, "dataset")


OwnDataset = Annotated[StoredJob, Depends(_own_dataset)]

CALLER_ERRORS = (
    "unauthorized",
    "foreign-host",
    "foreign-origin",
    "invalid-input",
    "newer-format",
    "unavailable",
)
JOB_ERRORS = (*CALLER_ERRORS, "not-found")
RESULT_ERRORS = (*JOB_ERRORS, "not-ended", "no-result")
