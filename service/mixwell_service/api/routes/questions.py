"""The questions that come after a fit: its summary, expressions over it, predictions and effects."""

from functools import partial
from typing import Annotated, Literal

import orjson
from fastapi import APIRouter, Query, Request, Response
from starlette.concurrency import run_in_threadpool

from mixwell.analysis.export import TABLE_TYPES
from mixwell.analysis.export.tables import summary_csv
from mixwell.analysis.summary import stored_rows
from mixwell.schema.questions import (
    Effects,
    Evaluation,
    PosteriorRow,
    Predictions,
    SummaryOptions,
    TableFormat,
)
from mixwell.schema.validation import validated
from mixwell_service.api.access import FinishedJob
from mixwell_service.api.bodies import BODY_ERRORS, check_fields, read_body
from mixwell_service.api.context import AppContext, Context
from mixwell_service.api.openapi import EFFECTS_BODY, EVALUATION_BODY, PREDICTION_BODY, contents
from mixwell_service.api.output_jobs import (
    NO_SCRIPT_HEADERS,
    enqueue_output,
    output_response,
    output_responses,
)
from mixwell_service.api.parameters import Variables, Wait, negotiate
from mixwell_service.checks.questions import Body, Source, asked
from mixwell_service.schemas import EffectsRequest, EvaluationRequest, PredictionRequest
from mixwell_worker.store.records import StoredJob

router = APIRouter(prefix="/v1/jobs/{job_id}", tags=["Questions"])

_SUMMARY_TYPES = {name: media_type for name, media_type in TABLE_TYPES.items() if name != "parquet"}
_FORMAT = Query(description="Without it, the Accept header decides, and JSON is the default.")


async def _answer(
    request: Request,
    context: Context,
    job: StoredJob,
    body: type[Body] | Body,
    wait: float | None,
    format: TableFormat = "json",
) -> Response:
    """At once if it is small, and else from a worker. `body` is a shape to read, or was the query."""
    state = job.state
    check = partial(asked, Source(state.id, state.size_bytes, state.data_bytes), format)
    if isinstance(body, type):
        answer, data = await read_body(request, context, state.owner, body, check)
    else:
        answer, data = await check_fields(context, state.owner, body, check)
    if isinstance(answer, bytes):
        return Response(answer, media_type=TABLE_TYPES[format], headers=NO_SCRIPT_HEADERS)
    output = await run_in_threadpool(enqueue_output, context, [job], answer, data)
    return await output_response(request, context, output, wait)


def _stored_summary(
    context: Context, job_id: str, options: SummaryOptions, format: TableFormat
) -> bytes | None:
    layout = context.jobs.draws(job_id).layout
    if (rows := stored_rows(context.jobs.result(job_id), layout, options)) is None:
        return None
    return summary_csv(rows, options) if format == "csv" else orjson.dumps(rows)


@router.get(
    "/summary",
    response_model=list[PosteriorRow],
    responses={200: {"content": contents(["text/csv"])}, **output_responses("not-acceptable")},
)
async def get_summary(
    request: Request,
    context: AppContext,
    job: FinishedJob,
    variables: Variables,
    wait: Wait,
    format: Annotated[Literal["json", "csv"] | None, _FORMAT] = None,
    quantiles: Annotated[
        list[str] | None, Query(description="Levels such as `0.025,0.975`: repeated, or separated by commas.")
    ] = None,
    hdi: Annotated[
        str | None, Query(description="The share, such as 0.95, that a highest-density interval holds.")
    ] = None,
) -> Response:
    """Mean, sd, quantiles, effective sample size and R-hat for each scalar."""
    levels = [level for listed in quantiles or () if listed for level in listed.split(",")]
    options = validated(SummaryOptions, {"variables": variables, "quantiles": levels, "hdi": hdi or None})
    form = format or negotiate(request, _SUMMARY_TYPES)
    if stored := await run_in_threadpool(_stored_summary, context, job.state.id, options, form):
        return Response(stored, media_type=TABLE_TYPES[form])
    return await _answer(request, context, job, options, wait, form)


@router.post(
    "/evaluations",
    response_model=Evaluation,
    openapi_extra=EVALUATION_BODY,
    responses=output_responses(*BODY_ERRORS),
)
async def evaluate(request: Request, context: AppContext, job: FinishedJob, wait: Wait) -> Response:
    """The posterior of expressions over the job's variables, names and data."""
    return await _answer(request, context, job, EvaluationRequest, wait)


@router.post(
    "/predictions",
    response_model=Predictions,
    openapi_extra=PREDICTION_BODY,
    responses={
        200: {"content": contents([TABLE_TYPES["csv"], TABLE_TYPES["parquet"]])},
        **output_responses(*BODY_ERRORS),
    },
)
async def predict(
    request: Request,
    context: AppContext,
    job: FinishedJob,
    wait: Wait,
    format: Annotated[TableFormat | None, _FORMAT] = None,
) -> Response:
    """The outcome of new rows, or of the fitted ones, under the job's posterior."""
    form = format or negotiate(request, TABLE_TYPES, strict=False)
    return await _answer(request, context, job, PredictionRequest, wait, form)


@router.post(
    "/effects", response_model=Effects, openapi_extra=EFFECTS_BODY, responses=output_responses(*BODY_ERRORS)
)
async def effects(request: Request, context: AppContext, job: FinishedJob, wait: Wait) -> Response:
    """The expected outcome as one column varies, averaged over rows, with contrasts and a slope."""
    return await _answer(request, context, job, EffectsRequest, wait)
