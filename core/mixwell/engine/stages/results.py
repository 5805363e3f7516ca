"""Writes the result of a fit from its last check."""

from collections.abc import Sequence

import numpy as np

from mixwell.analysis.diagnostics import Statistics
from mixwell.engine.groups import per_column
from mixwell.engine.posterior import Posterior
from mixwell.engine.stages.chains import Attempt
from mixwell.engine.stages.checks import Review
from mixwell.engine.stages.search.found import Found
from mixwell.engine.warnings import warnings_of
from mixwell.inference.preconditioner import Preconditioner
from mixwell.numerics.arrays import Floats
from mixwell.schema.result import (
    LANGUAGE_VERSION,
    Diagnostics,
    Mode,
    Result,
    Spectrum,
    SummaryRow,
    Timing,
    Tuning,
)
from mixwell.schema.variables import Variable, column_names, spans

_SPECTRUM_DIMENSIONS = 300


def result_of(posterior: Posterior, attempt: Attempt, review: Review, timing: Timing, output: str) -> Result:
    model, findings, statistics = posterior.model, review.findings, review.statistics
    moving = posterior.checked_columns & ~statistics.constant
    diagnostics = Diagnostics(
        converged=findings.converged,
        min_ess_bulk=statistics.ess_bulk[moving].min(initial=np.inf),
        min_ess_tail=statistics.ess_tail[moving].min(initial=np.inf),
        max_r_hat=statistics.r_hat[moving].max(initial=-np.inf),
        divergences=findings.divergences,
        chains=review.chains,
        spectrum=_spectrum(attempt.preconditioner) if attempt.method.fits_the_posterior else None,
        warnings=[
            *warnings_of(findings, posterior.criteria, posterior.sampler.target_ess),
            *posterior.warnings,
            *review.model_warnings,
        ],
    )
    tuning = Tuning(
        metric=attempt.preconditioner.kind,
        warmup=attempt.warmup_steps,
        thin=posterior.thin(attempt.method),
        restarts=attempt.restarts,
        modes=len(attempt.found.modes) if posterior.is_smooth else None,
        centring=model.centredness(
            attempt.found.warp.position(attempt.preconditioner.centre), attempt.found.centring
        ),
        decisions=attempt.decisions,
    )
    return Result(
        method=attempt.method_name,
        seed=posterior.seed,
        chains=posterior.sampler.chains,
        draws=findings.draws,
        summary=summary_rows(model.variables, statistics),
        diagnostics=diagnostics,
        modes=_modes(posterior, attempt.found, review.mode_weights),
        tuning=tuning,
        timing=timing,
        language_version=LANGUAGE_VERSION,
        dropped_rows=model.dropped_rows,
        output=output or None,
    )


def summary_rows(
    variables: Sequence[Variable], statistics: Statistics, **extra: Floats
) -> list[dict[str, object]]:
    """The shown elements, each with its name and figures."""
    columns = {
        field: getattr(statistics, field) for field in SummaryRow.model_fields if field != "name"
    } | extra
    rows = zip(column_names(variables), *(column.tolist() for column in columns.values()), strict=True)
    shown = per_column(variables, lambda variable: not variable.hidden)
    return [
        dict(zip(["name", *columns], row, strict=True)) for row, show in zip(rows, shown, strict=True) if show
    ]


def _modes(posterior: Posterior, found: Found, weights: Floats) -> list[Mode]:
    if not found.modes or found.flat_towards is not None:
        return []
    model, centres = posterior.model, np.array([mode.preconditioner.centre for mode in found.modes])
    values, where = model.values(centres, found.centring, posterior.seed, 0), spans(model.variables)
    cells = values.astype(object)
    cells[~np.isfinite(values)] = None
    shown = [variable for variable in model.variables if variable.kind != "generated" and not variable.hidden]
    return [
        Mode(
            weight=weights[row],
            location={v.name: cells[row, where[v.name]].reshape(v.shape).tolist() for v in shown},
        )
        for row in np.argsort(-weights, kind="stable")
    ]


def _spectrum(preconditioner: Preconditioner) -> Spectrum | None:
    if preconditioner.kind == "isotropic" or preconditioner.dimension > _SPECTRUM_DIMENSIONS:
        return None
    root = preconditioner.offsets(np.eye(preconditioner.dimension))
    eigenvalues = np.linalg.svd(root, compute_uv=False) ** 2
    with np.errstate(all="ignore"):
        return Spectrum(eigenvalues=eigenvalues.tolist(), condition_number=eigenvalues[0] / eigenvalues[-1])
