"""A finished job's diagnostics and draws."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import StringConstraints
from starlette.concurrency import run_in_threadpool

from mixwell.analysis import export
from mixwell.schema.outputs import ExportFormat, ExportGroup
from mixwell.schema.result import Diagnostics
from mixwell_service.api.access import RESULT_ERRORS, FinishedJob
from mixwell_service.api.context import AppContext, Context
from mixwell_service.api.downloads import Download
from mixwell_service.api.openapi import contents
from mixwell_service.api.output_jobs import output_responses, request_output
from mixwell_service.api.parameters import Variables, Wait, negotiate
from mixwell_service.api.problems import ApiError, problem_responses
from mixwell_worker.store.records import ExportRequest, JobState

router = APIRouter(prefix="/v1/jobs/{job_id}", tags=["Results"])

_FORMAT = Query(description="Without it, the Accept header decides, and JSON is the default.")
Numbers = Annotated[str, StringConstraints(pattern="^[0-9]{1,9}(,[0-9]{1,9})*$")]


@router.get("/diagnostics", responses=problem_responses(*RESULT_ERRORS))
def get_diagnostics(context: AppContext, job: FinishedJob) -> Diagnostics:
    """Whether the chains converged, and what to do if they did not."""
    return context.jobs.diagnostics(job.state.id)


def _stream_draws(context: Context, job: JobState, wanted: ExportRequest) -> Response:
    job_id = job.id
    observed = context.jobs.observed(job_id) if wanted.format == "netcdf" else {}
    chunks = export.export_draws(
        context.jobs.draws(job_id),
        observed=observed,
        **wanted.model_dump(exclude={"kind", "log_likelihood", "posterior_predictive"}),
    )
    name = f"{job_id}-{wanted.group}.{'nc' if wanted.format == 'netcdf' else wanted.format}"
    headers = {} if wanted.format == "json" else {"Content-Disposition": f'attachment; filename="{name}"'}
    return Download(context, job, chunks, export.MEDIA_TYPES[wanted.format], headers)


@router.get(
    "/draws",
    response_class=Response,
    responses={
        200: {"description": "The draws.", "content": contents(export.MEDIA_TYPES.values())},
        **output_responses("not-acceptable"),
    },
)
async def get_draws(
    request: Request,
    context: AppContext,
    job: FinishedJob,
    variables: Variables,
    wait: Wait,
    format: Annotated[ExportFormat | None, _FORMAT] = None,
    group: Annotated[ExportGroup, Query(description="Which of the job's draws.")] = "posterior",
    chains: Annotated[
        list[Numbers] | None, Query(description="From 0: repeated, or separated by commas.")
    ] = None,
    thin: Annotated[int, Query(ge=1, le=10**9, description="Give one draw in this many.")] = 1,
    log_likelihood: Annotated[
        bool,
        Query(description="Add the netCDF group that ArviZ's `loo` needs. A worker then makes the file."),
    ] = False,
    posterior_predictive: Annotated[
        bool,
        Query(
            description="Add the netCDF group that ArviZ's `plot_ppc` needs. A worker then makes the file."
        ),
    ] = False,
) -> Response:
    """Every draw, streamed with no digit lost. JSON is `{name: [chain][draw]…}`; netCDF is for ArviZ."""
    wanted = ExportRequest(
        format=format or negotiate(request, export.MEDIA_TYPES),
        group=group,
        variables=variables,
        chains=[int(number) for listed in chains or () for number in listed.split(",")] or None,
        thin=thin,
        log_likelihood=log_likelihood,
        posterior_predictive=posterior_predictive,
    )
    if not (log_likelihood or posterior_predictive):
        return await run_in_threadpool(_stream_draws, context, job.state, wanted)
    if wanted.format != "netcdf":
        raise ApiError("invalid-input", "`log_likelihood` and `posterior_predictive` need `format=netcdf`.")
    return await request_output(request, context, [job], wanted, wait)
