"""The outputs that need a finished job's model, and so are made on a worker."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from pydantic import BaseModel, TypeAdapter

from mixwell import data as tables
from mixwell.errors import about_job
from mixwell.fit import Fit
from mixwell.schema.limits import Limits
from mixwell.schema.outputs import PLOT_MEDIA_TYPES
from mixwell_worker.batch_predictions import predict_by_group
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
    QuestionRequest,
    ReportRequest,
)

Score = TypeVar("Score")

REQUEST: TypeAdapter[OutputRequest] = TypeAdapter(OutputRequest)


def stored_fit(jobs: Jobs, job_id: str, limits: Limits) -> Fit:
    data = tables.decode(jobs.data(jobs.get(job_id).state))
    return Fit.stored(jobs.result(job_id), jobs.draws(job_id), jobs.spec(job_id), data, limits, job_id)


def _of_each(fits: Iterable[Fit], names: list[str], score: Callable[[Fit], Score]) -> dict[str, Score]:
    scores = {}
    for index, fit in enumerate(fits):
        with about_job(names, index):
            scores[fit.job_id] = score(fit)
    return scores


def _json(output: BaseModel) -> tuple[str, bytes]:
    return "application/json", output.model_dump_json().encode()


def make_output(
    jobs: Jobs, output: JobState, request: OutputRequest, fit_of: Callable[[str], Fit]
) -> tuple[str, bytes]:
    """The output's media type and content. `fit_of` takes a job's id."""
    from mixwell.analysis import evidence, export, loo

    assert output.sources
    if isinstance(request, CompareRequest):
        fits = map(fit_of, output.sources)
        if request.by == "evidence":
            return _json(evidence.compare(_of_each(fits, output.sources, Fit.evidence)))
        return _json(loo.compare(_of_each(fits, output.sources, Fit.loo)))
    if isinstance(request, PredictRequest) and (source := jobs.get(output.sources[0]).state).by is not None:
        rows = tables.decode(jobs.data(output))
        return _json(predict_by_group(jobs.groups(source), source.by, rows, request, fit_of))
    fit = fit_of(output.sources[0])
    if isinstance(request, QuestionRequest):
        data = tables.decode(jobs.data(output)) if request.has_data else None
        return export.MEDIA_TYPES[request.format], fit.answer(request, data, request.format)
    match request:
        case LooRequest():
            return _json(fit.loo(pointwise=request.pointwise))
        case EvidenceRequest():
            return _json(fit.evidence())
        case PlotRequest():
            options = request.model_dump(include={"format", "variables", "against", "of", "by"})
            return PLOT_MEDIA_TYPES[request.format], bytes(fit.plot(request.plot, **options))
        case ExportRequest():
            chunks = fit.export(**request.model_dump(exclude={"kind"}))
            return export.MEDIA_TYPES[request.format], b"".join(chunks)
        case ReportRequest():
            return "text/html; charset=utf-8", fit.report().encode()
    raise AssertionError(f"{request.kind} is made in rounds")
