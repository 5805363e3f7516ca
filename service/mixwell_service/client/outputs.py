"""Calls that read a finished job: its draws, and what workers make of them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, overload

from pydantic_core import from_json

from mixwell.schema.outputs import (
    Comparison,
    Evidence,
    EvidenceComparison,
    ExportFormat,
    ExportGroup,
    KFold,
    Loo,
    PlotKind,
)
from mixwell_service.client.base import BaseCalls, JobOrId, call, given, id_of, job_path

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


class OutputCalls(BaseCalls):
    @call
    async def draws(
        self, job: JobOrId, *variables: str, group: ExportGroup = "posterior", thin: int = 1
    ) -> dict[str, list[Any]]:
        """Each variable as nested lists: chain, draw, then its own axes."""
        query = given(format="json", variables=variables, group=group, thin=thin)
        return dict(from_json(await self._transport.output("GET", job_path(job, "draws"), params=query)))

    @call
    async def save_draws(
        self,
        job: JobOrId,
        path: str | Path,
        *variables: str,
        group: ExportGroup = "posterior",
        thin: int = 1,
        log_likelihood: bool = False,
        posterior_predictive: bool = False,
    ) -> Path:
        """Stream the draws to a .csv, .json, .parquet or .nc file. The last two add groups to a .nc file."""
        query = given(format=draws_format(Path(path)), variables=variables, group=group, thin=thin)
        query |= given(
            log_likelihood=log_likelihood or None, posterior_predictive=posterior_predictive or None
        )
        return await self._save(path, "GET", job_path(job, "draws"), params=query)

    @call
    async def save_plot(
        self,
        job: JobOrId,
        kind: PlotKind,
        path: str | Path,
        *variables: str,
        against: str | None = None,
        of: str | None = None,
        by: str | None = None,
    ) -> Path:
        """Write a .png or .svg file."""
        query = given(
            format=Path(path).suffix.lower().removeprefix("."),
            variables=variables,
            against=against,
            of=of,
            by=by,
        )
        return await self._save(path, "GET", job_path(job, "plots", kind), params=query)

    @call
    async def save_report(self, job: JobOrId, path: str | Path) -> Path:
        return await self._save(path, "GET", job_path(job, "report"))

    @call
    async def loo(self, job: JobOrId, *, pointwise: bool = False, refit: bool = False) -> Loo:
        """PSIS-LOO. `refit` scores each row with a high Pareto k by fitting again without it."""
        query = given(pointwise=pointwise, refit=refit or None)
        return await self._output(Loo, "GET", job_path(job, "loo"), params=query)

    @call
    async def kfold(
        self,
        job: JobOrId,
        folds: int | None = None,
        *,
        by: str | None = None,
        seed: int = 0,
        pointwise: bool = False,
    ) -> KFold:
        """Cross-validation in 10 folds by default. `by` keeps the groups of a column whole."""
        query = given(folds=folds, by=by, seed=seed, pointwise=pointwise)
        return await self._output(KFold, "GET", job_path(job, "kfold"), params=query)

    @call
    async def evidence(self, job: JobOrId) -> Evidence:
        return await self._output(Evidence, "GET", job_path(job, "evidence"))

    # `call` cannot carry overloads, so `Client` states these again.
    @overload
    async def compare(
        self, jobs: Sequence[JobOrId], *, by: Literal["loo"] = "loo", refit: bool = False
    ) -> Comparison: ...

    @overload
    async def compare(self, jobs: Sequence[JobOrId], *, by: Literal["evidence"]) -> EvidenceComparison: ...

    async def compare(
        self, jobs: Sequence[JobOrId], *, by: str = "loo", refit: bool = False
    ) -> Comparison | EvidenceComparison:
        """Rank fits of the same observations by PSIS-LOO or by evidence, best first."""
        body = {"jobs": [id_of(job) for job in jobs], "by": by} | given(refit=refit or None)
        if by == "evidence":
            return await self._output(EvidenceComparison, "POST", "/v1/comparisons", json=body)
        return await self._output(Comparison, "POST", "/v1/comparisons", json=body)
