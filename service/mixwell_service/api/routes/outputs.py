"""What workers make from finished jobs: plots, reports, LOO and comparisons."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Request, Response
from fastapi.responses import HTMLResponse
from starlette.concurrency import run_in_threadpool

from mixwell.errors import Problem
from mixwell.schema.batches import BatchPredictions
from mixwell.schema.outputs import (
    PLOT_MEDIA_TYPES,
    Comparison,
    Evidence,
    EvidenceComparison,
    KFold,
    KFoldOptions,
    Loo,
    PlotFormat,
    PlotKind,
)
from mixwell.schema.questions import Effects, Evaluation, Predictions
from mixwell.schema.spec import SEED_LIMIT
from mixwell_service.api.access import (
    Credentials,
    FinishedJob,
    JobId,
    Owner,
    find_job,
    identify,
    is_same_secret,
    with_result,
)
from mixwell_service.api.bodies import BODY_ERRORS, read_body
from mixwell_service.api.context import AppContext, Context
from mixwell_service.api.openapi import COMPARISON_BODY, contents
from mixwell_service.api.output_jobs import (
    NO_SCRIPT_HEADERS,
    output_response,
    output_responses,
    request_output,
)
from mixwell_service.api.parameters import Variables, Wait, negotiate
from mixwell_service.api.problems import ApiError
from mixwell_service.api.views import overview
from mixwell_service.checks.requests import as_sent
from mixwell_service.schemas import ComparisonRequest
from mixwell_worker.store.records import (
    CompareRequest,
    EvidenceRequest,
    KFoldRequest,
    LooRequest,
    PlotRequest,
    ReportRequest,
    StoredJob,
)

router = APIRouter(prefix="/v1", tags=["Outputs"])


@router.get(
    "/jobs/{job_id}/plots/{kind}",
    response_class=Response,
    responses={
        200: {"description": "The plot.", "content": contents(PLOT_MEDIA_TYPES.values())},
        **output_responses(),
    },
)
async def get_plot(
    request: Request,
    context: AppContext,
    job: FinishedJob,
    kind: Annotated[PlotKind, Path(description="What to draw.")],
    variables: Variables,
    wait: Wait,
    format: Annotated[
        PlotFormat | None, Query(description="Without it, the Accept header decides, and PNG is the default.")
    ] = None,
    against: Annotated[
        str | None, Query(description="For `predictive`: the column to plot residuals against.")
    ] = None,
    of: Annotated[
        str | None, Query(description="For `effect`: the column to vary. By default, each predictor.")
    ] = None,
    by: Annotated[
        str | None, Query(description="For `effect`: a column that splits the rows into curves.")
    ] = None,
) -> Response:
    """One picture of the fit."""
    # Not strict, since many clients ask for JSON on every call.
    image = format or negotiate(request, PLOT_MEDIA_TYPES, strict=False)
    wanted = PlotRequest(plot=kind, format=image, variables=variables, against=against, of=of, by=by)
    return await request_output(request, context, [job], wanted, wait)


def _page_without_result(context: Context, job: StoredJob) -> Response:
    from mixwell.analysis.report import render_unfinished

    view = overview(context, job)
    page = render_unfinished(
        job_id=view.id,
        status=view.status,
        fraction=view.progress.fraction,
        phase=view.progress.phase,
        problems=(view.error.errors or [Problem(detail=view.error.detail)]) if view.error else [],
    )
    return HTMLResponse(page, headers=NO_SCRIPT_HEADERS)


@router.get(
    "/jobs/{job_id}/report",
    response_class=Response,
    responses={200: {"description": "The page.", "content": contents(["text/html"])}, **output_responses()},
)
async def get_report(
    request: Request,
    context: AppContext,
    credentials: Credentials,
    job_id: JobId,
    wait: Wait,
    token: Annotated[
        str | None, Query(description="From the job's `links.report`, in place of a key.")
    ] = None,
) -> Response:
    """One self-contained HTML page: verdict, summary, plots, warnings and model. Until the job ends, it shows
    progress and reloads itself."""
    job = await find_job(context, job_id, None if token else await identify(context, credentials))
    if token and not is_same_secret(token, job.state.report_token or ""):
        raise ApiError("not-found")
    if not job.state.has_result:
        return await run_in_threadpool(_page_without_result, context, job)
    response = await request_output(request, context, [job], ReportRequest(), wait)
    if response.status_code == 202:
        response.headers["Refresh"] = "1"  # A browser then does the polling.
    return response


@router.get("/jobs/{job_id}/loo", response_model=Loo, responses=output_responses())
async def get_loo(
    request: Request,
    context: AppContext,
    job: FinishedJob,
    wait: Wait,
    pointwise: Annotated[bool, Query(description="Add each row's elpd and Pareto k.")] = False,
    refit: Annotated[
        bool, Query(description="Score rows with a high Pareto k by fitting without each.")
    ] = False,
) -> Response:
    """How well the model predicts rows that it has not seen, by PSIS-LOO."""
    return await request_output(request, context, [job], LooRequest(pointwise=pointwise, refit=refit), wait)


@router.get("/jobs/{job_id}/kfold", response_model=KFold, responses=output_responses())
async def get_kfold(
    request: Request,
    context: AppContext,
    job: FinishedJob,
    wait: Wait,
    folds: Annotated[
        int | None, Query(ge=2, le=10**9, description="10 by default, unless there are fewer rows or groups.")
    ] = None,
    by: Annotated[str | None, Query(description="Keep the groups of this column whole.")] = None,
    seed: Annotated[int, Query(ge=0, lt=SEED_LIMIT, description="Of the split into folds.")] = 0,
    pointwise: Annotated[bool, Query(description="Add each row's elpd and fold.")] = False,
) -> Response:
    """K-fold cross-validation: each fold is scored by a fit to the others. Workers share the fits."""
    context.settings.enforce("max_refits", folds or 0, "The number of folds", "/folds")
    options = KFoldOptions(folds=folds, by=by or None, seed=seed, pointwise=pointwise)
    return await request_output(request, context, [job], KFoldRequest(options=options), wait)


@router.get("/jobs/{job_id}/evidence", response_model=Evidence, responses=output_responses())
async def get_evidence(request: Request, context: AppContext, job: FinishedJob, wait: Wait) -> Response:
    """The log marginal likelihood, by bridge sampling. It needs proper priors and a job that succeeded."""
    return await request_output(request, context, [job], EvidenceRequest(), wait)


@router.post(
    "/comparisons",
    response_model=Comparison | EvidenceComparison,
    openapi_extra=COMPARISON_BODY,
    responses=output_responses(*BODY_ERRORS),
)
async def compare_jobs(request: Request, context: AppContext, owner: Owner, wait: Wait) -> Response:
    """Rank jobs by PSIS-LOO or by evidence, best first. Jobs on different observations are refused."""
    body, _ = await read_body(request, context, owner, ComparisonRequest, as_sent)
    ids, by = body.jobs, body.by
    if len(set(ids)) < len(ids):
        raise ApiError("invalid-input", problems=[Problem(detail="List each job once.", pointer="/jobs")])
    if body.refit and by != "loo":
        raise ApiError("invalid-input", problems=[Problem(detail="`refit` is for LOO.", pointer="/refit")])
    jobs = [await with_result(await find_job(context, job_id, owner)) for job_id in ids]
    return await request_output(request, context, jobs, CompareRequest(by=by, refit=body.refit), wait)


@router.get(
    "/outputs/{output_id}",
    response_model=Predictions | BatchPredictions | Evaluation | Effects | Comparison | EvidenceComparison,
    responses=output_responses(),
)
async def get_output(
    request: Request,
    context: AppContext,
    owner: Owner,
    output_id: Annotated[str, Path(description="From the `Location` of a 202.")],
    wait: Wait,
) -> Response:
    """The answer to a POST that was not ready at once. It is kept for an hour."""
    return await output_response(
        request, context, await find_job(context, output_id, owner, kind="output"), wait
    )
