"""The outputs that need a finished job's model, and so are made on a worker."""

from functools import cached_property
from typing import Any

from pydantic import BaseModel, TypeAdapter

from mixwell import data as tables
from mixwell.engine.prepare import load_model
from mixwell.errors import InputError, Problem, pointer
from mixwell.model.interface import Model
from mixwell.schema.limits import Limits
from mixwell.schema.outputs import PLOT_MEDIA_TYPES, Evidence, Loo
from mixwell_worker.store.jobs import Jobs
from mixwell_worker.store.records import (
    CompareRequest,
    EvidenceRequest,
    ExportRequest,
    JobState,
    LooRequest,
    OutputRequest,
    PlotRequest,
    PredictRequest,
    ReportRequest,
)

_REQUEST: TypeAdapter[OutputRequest] = TypeAdapter(OutputRequest)


class _Fit:
    """A finished job, loaded from the store."""

    def __init__(self, jobs: Jobs, job_id: str, limits: Limits) -> None:
        self.state = jobs.get(job_id).state
        self.spec = jobs.spec(job_id)
        self.result = jobs.result(job_id)
        self.draws = jobs.draws(job_id)
        self.data = tables.decode(jobs.data(self.state))
        self._limits = limits

    @cached_property
    def model(self) -> Model:
        return load_model(
            self.spec, self.data, self._limits, self.result.language_version, self.result.model_text
        )

    @property
    def parts(self) -> dict[str, Any]:
        return {"model": self.model, "data": self.data, "result": self.result, "draws": self.draws}

    def loo(self) -> Loo:
        from mixwell.analysis.loo import loo

        return loo(self.model, self.draws)

    def evidence(self) -> Evidence:
        from mixwell.analysis.evidence import evidence

        return evidence(self.model, self.draws, self.result)


def _evidence_among(fit: _Fit, index: int) -> Evidence:
    """A refusal says which job of a comparison it is about."""
    try:
        return fit.evidence()
    except InputError as error:
        details = (f"Job {fit.state.id}: {problem.detail}" for problem in error.problems)
        place = pointer("jobs", index)
        raise type(error)(*(Problem(detail=detail, pointer=place) for detail in details)) from None


def _json(output: BaseModel) -> tuple[str, bytes]:
    return "application/json", output.model_dump_json().encode()


def make_output(jobs: Jobs, output: JobState, stored_request: bytes, limits: Limits) -> tuple[str, bytes]:
    """The output's media type and content."""
    from mixwell.analysis import evidence, export, loo, plots, predict, report

    assert output.sources
    request = _REQUEST.validate_json(stored_request)
    if isinstance(request, CompareRequest) and request.by == "evidence":
        fits = (_Fit(jobs, job_id, limits) for job_id in output.sources)
        return _json(evidence.compare({fit.state.id: _evidence_among(fit, k) for k, fit in enumerate(fits)}))
    if isinstance(request, CompareRequest):
        return _json(loo.compare({job_id: _Fit(jobs, job_id, limits).loo() for job_id in output.sources}))
    fit = _Fit(jobs, output.sources[0], limits)
    match request:
        case LooRequest():
            return _json(fit.loo() if request.pointwise else fit.loo().brief())
        case EvidenceRequest():
            return _json(fit.evidence())
        case PredictRequest():
            seed = fit.result.seed if request.seed is None else request.seed
            return _json(predict.predict(fit.model, fit.draws, tables.decode(jobs.data(output)), seed))
        case PlotRequest():
            options = request.model_dump(include={"format", "variables", "against"})
            return PLOT_MEDIA_TYPES[request.format], plots.plot(request.plot, **options, **fit.parts)
        case ExportRequest():
            options = request.model_dump(exclude={"kind"})
            extras: dict[str, Any] = {"observed": fit.model.observed, "pointwise": fit.model.pointwise()}
            chunks = export.export_draws(fit.draws, **options, **extras)
            return export.MEDIA_TYPES[request.format], b"".join(chunks)
        case ReportRequest():
            page = report.render_report(
                job_id=fit.state.id, status=fit.state.status, spec=fit.spec, **fit.parts
            )
            return "text/html; charset=utf-8", page.encode()
