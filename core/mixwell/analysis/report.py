"""One self-contained HTML page for a job. It has no scripts, and fetches nothing."""

import base64
import functools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np

from mixwell.errors import InputError, Problem
from mixwell.schema.ordering import Section, in_reading_order, ranks
from mixwell.schema.outputs import PlotKind
from mixwell.schema.result import MAX_R_HAT, Estimate, Result, SummaryRow
from mixwell.schema.spec import FitSpec
from mixwell.schema.variables import column_names

if TYPE_CHECKING:  # The API shows the page of an unfinished job, and should not load the numerical stack.
    from mixwell.data import Data
    from mixwell.model.interface import Model
    from mixwell.storage.draws import Draws

_MAX_MODES, _MAX_MODE_COLUMNS = 20, 8
_MAX_ROWS, _BRIEF_ROWS = 1000, 30
_MAX_EFFECTS = 24
_SECTIONS = {
    Section.COEFFICIENTS: "Population coefficients",
    Section.SCALES: "Scales and shapes",
    Section.GROUP_EFFECTS: "Group effects",
}
_FIXED_POINT_PLACES = range(-7, 7)  # Powers of ten of the last digit shown; outside them, use an exponent.
_PLOTS: tuple[PlotKind, ...] = (
    "histogram",
    "predictive",
    "bagging",
    "trace",
    "steps",
    "pairs",
    "rank",
    "autocorrelation",
    "adaptation",
)


def render_report(
    *, job_id: str, status: str, spec: FitSpec, model: "Model", data: "Data", result: Result, draws: "Draws"
) -> str:
    from mixwell.analysis.plots import plot

    def drawn(kind: PlotKind, **options: Any) -> str | None:
        try:
            svg = plot(kind, model=model, data=data, result=result, draws=draws, format="svg", **options)
        except InputError:  # Not every job has proposals, bags or observations.
            return None
        return base64.b64encode(svg).decode()

    images = {kind: image for kind in _PLOTS if (image := drawn(kind))}
    summary = in_reading_order(result.summary, result.model_text)
    effects, more_effects = _effects(model, drawn) if result.model_text else ({}, 0)
    generated = (v for v in draws.layout.groups["posterior"].variables if v.kind == "generated")
    unchecked = {name for variable in generated for name in variable.element_names()}
    failed = {
        row.name: fields
        for row in result.summary
        if row.name not in unchecked and (fields := _failed_checks(row, spec.sampler.target_ess))
    }
    worst_first = sorted(range(len(summary)), key=lambda i: summary[i].name not in failed)
    rows = [summary[i] for i in sorted(worst_first[:_MAX_ROWS])]
    sections = [rank.section for rank in ranks([row.name for row in rows], result.model_text or "")]
    return _render(
        "report.html",
        job_id=job_id,
        status=status,
        spec=spec,
        result=result,
        rows=rows,
        sections={
            _SECTIONS[section]: [row for row, own in zip(rows, sections, strict=True) if own is section]
            for section in sorted(set(sections))
        },
        bagged=in_reading_order(result.bagging.summary if result.bagging else [], result.model_text),
        effects=effects,
        more_effects=more_effects,
        failed=failed,
        **_modes_table(result, draws),
        images=images,
        max_rows=_MAX_ROWS,
        r_hat_limit=MAX_R_HAT,
    )


def _effects(model: "Model", drawn: Callable[..., str | None]) -> tuple[dict[str, str], int]:
    """A plot for each predictor, and how many predictors have none."""
    from mixwell.analysis.plots.effect import predictors

    try:
        names = predictors(model, is_formula=True)
    except InputError:
        return {}, 0
    plots = {name: drawn("effect", of=name, is_half_width=True) for name in names[:_MAX_EFFECTS]}
    found = {name: image for name, image in plots.items() if image}
    return found, len(names) - len(found)


def render_brief(result: Result) -> str:
    """The verdict, the first rows of the summary and the warnings, for a notebook."""
    return _render(
        "brief.html", result=result, rows=in_reading_order(result.summary, result.model_text)[:_BRIEF_ROWS]
    )


def render_unfinished(
    *, job_id: str, status: str, fraction: float, phase: str, problems: Sequence[Problem] = ()
) -> str:
    """The progress of a job that is queued or running, which reloads itself; or why one has no result."""
    return _render(
        "unfinished.html", job_id=job_id, status=status, fraction=fraction, phase=phase, problems=problems
    )


def _modes_table(result: Result, draws: "Draws") -> dict[str, object]:
    """The heaviest modes, in the elements whose values differ most between them."""
    modes = result.modes[:_MAX_MODES] if len(result.modes) > 1 else []
    shown = [v for v in draws.layout.groups["posterior"].variables if modes and v.name in modes[0].location]
    if not shown:
        return {"mode_columns": [], "mode_rows": []}
    names, sds = column_names(shown), {row.name: row.sd for row in result.summary}
    values = np.array(
        [np.hstack([np.array(mode.location[v.name], float).ravel() for v in shown]) for mode in modes]
    )
    differences = np.nan_to_num(np.ptp(values, axis=0) / [sds[name] or math.inf for name in names])
    chosen = np.sort(np.argsort(-differences, kind="stable")[:_MAX_MODE_COLUMNS])
    rows = [(mode.weight, own[chosen].tolist()) for mode, own in zip(modes, values, strict=True)]
    return {"mode_columns": [names[column] for column in chosen], "mode_rows": rows}


def _failed_checks(row: SummaryRow, target_ess: float) -> list[str]:
    if row.sd == 0:  # The warnings say whether a constant is a stuck parameter.
        return []
    passed = {
        "ess_bulk": (row.ess_bulk or 0) >= target_ess,
        "ess_tail": (row.ess_tail or 0) >= target_ess,
        "r_hat": (row.r_hat or math.inf) <= MAX_R_HAT,
    }
    return [field for field, ok in passed.items() if not ok]


def _figure(value: float | None, pattern: str = ".3g") -> str:
    return "–" if value is None else format(value, pattern).replace("-", "−")


def _estimates(row: Estimate) -> list[str]:
    """Mean, sd and quantiles rounded alike, so that the sd has three significant digits."""
    values = (row.mean, row.sd, row.q5, row.q50, row.q95)
    if not row.sd:
        return [_figure(value, ".6g") for value in values]
    place = math.floor(math.log10(row.sd)) - 2
    if place in _FIXED_POINT_PLACES:
        return [_figure(value, f"z,.{max(0, -place)}f") for value in values]
    digits = (math.floor(math.log10(abs(value))) - place if value else 0 for value in values)
    return [_figure(value, f".{min(max(n, 0), 15)}e") for value, n in zip(values, digits, strict=True)]


@functools.cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("mixwell.analysis"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(figure=_figure, estimates=_estimates)
    return environment


def _render(template: str, **context: object) -> str:
    return _templates().get_template(template).render(context)
