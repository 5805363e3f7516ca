"""Calls that make, follow, find and delete jobs."""

import math
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from mixwell.schema.spec import BaggingSpec, Formula, StanProgram
from mixwell_service.client.base import BaseCalls, DatasetOrId, JobOrId, call, given, id_of, job_path, listing
from mixwell_service.client.payload import NULL
from mixwell_service.schemas import (
    Health,
    Job,
    JobOverview,
    JobPage,
    JobRequest,
    ModelCheck,
    RequestAsRun,
    Status,
    Webhook,
)

ModelSource = str | Path | Formula | StanProgram | Mapping[str, Any]


def job_fields(model: ModelSource | None, data: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that are no field of a job's request are the sampler's."""
    fields = {name: value for name, value in options.items() if name in JobRequest.model_fields}
    sampler = {name: value for name, value in options.items() if name not in fields}
    return {"model": model, "data": data, "sampler": given(**sampler), **fields}


class JobCalls(BaseCalls):
    @call
    async def ping(self) -> None:
        """Raise at once, with no retry, if the service is not there."""
        await self._ask(Health, "GET", "/healthz", retry=False)

    @call
    async def submit(
        self,
        /,
        model: ModelSource,
        data: Any = None,
        *,
        dataset: DatasetOrId | None = None,
        missing: Literal["refuse", "drop"] | None = None,
        bagging: BaggingSpec | Mapping[str, Any] | None = None,
        prior_only: bool | None = None,
        keep: Sequence[str] | None = None,
        time_limit_seconds: float | None = None,
        ttl_seconds: float | None = None,
        webhook: Webhook | Mapping[str, str] | str | None = None,
        metadata: Mapping[str, Any] | None = None,
        idempotency_key: str | None = None,
        **sampler: Any,
    ) -> Job:
        """Queue a fit. `data` is columns, rows, a data frame or a file; other keywords go to `sampler`."""
        fields = {
            "model": model,
            "data": data,
            "dataset": dataset,
            "missing": missing,
            "sampler": given(**sampler),
            "bagging": bagging,
            "prior_only": prior_only,
            "keep": keep,
            "time_limit_seconds": time_limit_seconds,
            "ttl_seconds": ttl_seconds,
            "webhook": webhook,
            "metadata": metadata,
        }
        return await self._create(Job, "/v1/jobs", idempotency_key, fields=fields)

    @call
    async def repeat(
        self,
        /,
        job: JobOrId,
        model: ModelSource | None = None,
        data: Any = None,
        *,
        idempotency_key: str | None = None,
        **options: Any,
    ) -> Job:
        """Queue a job again. Any argument of `submit` replaces the job's own; None sets its default."""
        options = {name: NULL if value is None else value for name, value in options.items()}
        fields = job_fields(model, data, options) | {"from": id_of(job)}
        return await self._create(Job, "/v1/jobs", idempotency_key, fields=fields)

    @call
    async def extend(
        self,
        /,
        job: JobOrId,
        *,
        draws: int | None = None,
        target_ess: float | None = None,
        idempotency_key: str | None = None,
        **options: Any,
    ) -> Job:
        """Queue a new job that continues the chains, to `draws` each in all or to `target_ess`.

        The options are `keep`, `time_limit_seconds`, `ttl_seconds`, `webhook` and `metadata`.
        """
        fields = {"draws": draws, "target_ess": target_ess, **options}
        return await self._create(Job, job_path(job, "extend"), idempotency_key, fields=fields)

    @call
    async def wait(
        self, job: JobOrId, *, timeout: float = math.inf, on_progress: Callable[[Job], object] | None = None
    ) -> Job:
        """The job once it has ended, however it ended. After a TimeoutError it goes on running."""
        return await self._wait(Job, job_path(job), timeout, on_progress)

    @call
    async def fit(self, /, model: ModelSource, data: Any = None, **options: Any) -> Job:
        """`submit`, then `wait`. Act on the draws only if the job's `status` is "succeeded"."""
        return await self.wait(await self.submit(model, data, **options))

    @call
    async def check(
        self,
        model: ModelSource,
        data: Any = None,
        *,
        dataset: DatasetOrId | None = None,
        missing: Literal["refuse", "drop"] | None = None,
    ) -> ModelCheck:
        """The checks of `submit`, without a job."""
        fields = {"model": model, "data": data, "dataset": dataset, "missing": missing}
        return await self._ask(ModelCheck, "POST", "/v1/models/check", fields=fields)

    @call
    async def get(self, job: JobOrId) -> Job:
        return await self._ask(Job, "GET", job_path(job))

    @call
    async def request(self, job: JobOrId) -> RequestAsRun:
        """What the job was asked, with its seed, its data's digest and Mixwell's version."""
        return await self._ask(RequestAsRun, "GET", job_path(job, "request"))

    @listing
    async def jobs(
        self, status: Status | None = None, *, metadata: Mapping[str, Any] | None = None
    ) -> AsyncIterator[JobOverview]:
        """Your jobs, newest first: all of them, or those with this status and these values in `metadata`."""
        async for page in self._pages(JobPage, "/v1/jobs", metadata, status=status):
            for job in page.jobs:
                yield job

    @call
    async def cancel(self, job: JobOrId) -> Job:
        return await self._ask(Job, "POST", job_path(job, "cancel"))

    @call
    async def delete(self, job: JobOrId) -> None:
        """A job that is already gone is no error."""
        await self._delete(job_path(job))
