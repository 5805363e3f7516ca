"""The API's calls as typed methods."""

import math
import os
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self, TypeVar, overload
from urllib.parse import quote

import httpx
from pydantic import BaseModel
from pydantic_core import from_json

from mixwell.schema.outputs import (
    Comparison,
    Evidence,
    EvidenceComparison,
    ExportFormat,
    ExportGroup,
    Loo,
    PlotKind,
    Predictions,
)
from mixwell.schema.spec import BaggingSpec, Formula, StanProgram
from mixwell_service.client.payload import request_body
from mixwell_service.client.transport import LONGEST_WAIT_SECONDS, Reader, ServiceError, Transport, into_file
from mixwell_service.schemas import Health, Job, JobOverview, JobPage, ModelCheck, Status, Webhook

Body = TypeVar("Body", bound=BaseModel)
ModelSource = str | Path | Formula | StanProgram | Mapping[str, Any]
JobOrId = JobOverview | str

_DRAW_FORMATS: dict[str, ExportFormat] = {
    ".csv": "csv",
    ".json": "json",
    ".nc": "netcdf",
    ".parquet": "parquet",
}


def draws_format(path: Path) -> ExportFormat:
    if path.suffix.lower() not in _DRAW_FORMATS:
        raise ValueError(f"A file of draws must end in one of {', '.join(_DRAW_FORMATS)}.")
    return _DRAW_FORMATS[path.suffix.lower()]


def _as(body: type[Body]) -> Reader[Body]:
    return lambda response: body.model_validate_json(response.read())


def _id(job: JobOrId) -> str:
    return job if isinstance(job, str) else job.id


def _path(job: JobOrId, *parts: str) -> str:
    return "/v1/jobs/" + "/".join(quote(part, safe="") for part in (_id(job), *parts))


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


class Client:
    """Talks to one service. `url` and `api_key` default to MIXWELL_URL and MIXWELL_API_KEY.

    A call that finds the service busy or away is repeated for up to `retry_seconds`.
    """

    def __init__(
        self, url: str | None = None, api_key: str | None = None, *, retry_seconds: float = 60
    ) -> None:
        self._transport = Transport(
            url or os.environ.get("MIXWELL_URL") or "http://localhost:8000",
            api_key or os.environ.get("MIXWELL_API_KEY"),
            retry_seconds,
        )

    def close(self) -> None:
        self._transport.http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def ping(self) -> None:
        """Raise at once, with no retry, if the service is not there."""
        self._transport.call("GET", "/healthz", _as(Health), retry=False)

    def submit(
        self,
        model: ModelSource,
        data: Any = None,
        *,
        missing: Literal["refuse", "drop"] | None = None,
        bagging: BaggingSpec | Mapping[str, Any] | None = None,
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
            "missing": missing,
            "sampler": _given(**sampler),
            "bagging": bagging,
            "time_limit_seconds": time_limit_seconds,
            "ttl_seconds": ttl_seconds,
            "webhook": webhook,
            "metadata": metadata,
        }
        headers = {"Idempotency-Key": idempotency_key or str(uuid.uuid4())}
        return self._transport.call("POST", "/v1/jobs", _as(Job), headers=headers, **request_body(fields))

    def wait(
        self, job: JobOrId, *, timeout: float = math.inf, on_progress: Callable[[Job], object] | None = None
    ) -> Job:
        """The job once it has ended, however it ended. After a TimeoutError it goes on running."""
        deadline = time.monotonic() + timeout
        while True:
            seconds = min(1 if on_progress else LONGEST_WAIT_SECONDS, max(0, deadline - time.monotonic()))
            latest = self._transport.call(
                "GET", _path(job), _as(Job), headers={"Prefer": f"wait={math.ceil(seconds)}"}
            )
            if on_progress:
                on_progress(latest)
            if latest.ended:
                return latest
            if time.monotonic() >= deadline:
                raise TimeoutError(f"Job {latest.id} is still {latest.status}.")
            time.sleep(0.01)  # A service that is stopping does not wait.

    def fit(self, model: ModelSource, data: Any = None, **options: Any) -> Job:
        """`submit`, then `wait`. Act on the draws only if the job's `status` is "succeeded"."""
        return self.wait(self.submit(model, data, **options))

    def check(
        self, model: ModelSource, data: Any = None, *, missing: Literal["refuse", "drop"] | None = None
    ) -> ModelCheck:
        """The checks of `submit`, without a job."""
        body = request_body({"model": model, "data": data, "missing": missing})
        return self._transport.call("POST", "/v1/models/check", _as(ModelCheck), **body)

    def get(self, job: JobOrId) -> Job:
        return self._transport.call("GET", _path(job), _as(Job))

    def jobs(self, status: Status | None = None) -> Iterator[JobOverview]:
        """All your jobs, newest first."""
        query = _given(status=status)
        while True:
            page = self._transport.call("GET", "/v1/jobs", _as(JobPage), params=query)
            yield from page.jobs
            if page.next_cursor is None:
                return
            query["cursor"] = page.next_cursor

    def cancel(self, job: JobOrId) -> Job:
        return self._transport.call("POST", _path(job, "cancel"), _as(Job))

    def delete(self, job: JobOrId) -> None:
        """A job that is already gone is no error, since an earlier try may have deleted it."""
        try:
            self._transport.call("DELETE", _path(job), httpx.Response.read)
        except ServiceError as error:
            if error.problem.type != "urn:mixwell:not-found":
                raise

    def draws(
        self, job: JobOrId, *variables: str, group: ExportGroup = "posterior", thin: int = 1
    ) -> dict[str, list[Any]]:
        """Each variable as nested lists: chain, draw, then its own axes."""
        query = {"format": "json", "variables": variables, "group": group, "thin": thin}
        content = self._transport.call("GET", _path(job, "draws"), httpx.Response.read, params=query)
        return dict(from_json(content))

    def save_draws(
        self, job: JobOrId, path: str | Path, *variables: str, group: ExportGroup = "posterior", thin: int = 1
    ) -> Path:
        """Stream the draws to a .csv, .json, .parquet or .nc file."""
        return self._save(
            _path(job, "draws"),
            path,
            format=draws_format(Path(path)),
            variables=variables,
            group=group,
            thin=thin,
        )

    def save_plot(
        self, job: JobOrId, kind: PlotKind, path: str | Path, *variables: str, against: str | None = None
    ) -> Path:
        """Write a .png or .svg file."""
        image_format = Path(path).suffix.lower().removeprefix(".")
        return self._save(
            _path(job, "plots", kind), path, format=image_format, variables=variables, against=against
        )

    def save_report(self, job: JobOrId, path: str | Path) -> Path:
        return self._save(_path(job, "report"), path)

    def _save(self, source: str, path: str | Path, **query: Any) -> Path:
        return self._transport.output("GET", source, into_file(Path(path)), params=_given(**query))

    def loo(self, job: JobOrId, *, pointwise: bool = False) -> Loo:
        return self._transport.output("GET", _path(job, "loo"), _as(Loo), params={"pointwise": pointwise})

    def evidence(self, job: JobOrId) -> Evidence:
        return self._transport.output("GET", _path(job, "evidence"), _as(Evidence))

    @overload
    def compare(self, jobs: Sequence[JobOrId], *, by: Literal["loo"] = "loo") -> Comparison: ...

    @overload
    def compare(self, jobs: Sequence[JobOrId], *, by: Literal["evidence"]) -> EvidenceComparison: ...

    def compare(self, jobs: Sequence[JobOrId], *, by: str = "loo") -> Comparison | EvidenceComparison:
        """Rank fits of the same observations by PSIS-LOO or by evidence, best first."""
        body = {"jobs": [_id(job) for job in jobs], "by": by}
        if by == "evidence":
            return self._transport.output("POST", "/v1/comparisons", _as(EvidenceComparison), json=body)
        return self._transport.output("POST", "/v1/comparisons", _as(Comparison), json=body)

    def predict(self, job: JobOrId, data: Any, *, seed: int | None = None) -> Predictions:
        body = request_body({"data": data, "seed": seed})
        return self._transport.output("POST", _path(job, "predictions"), _as(Predictions), **body)
