"""The predictive check: the data beside replicates of it, and binned residuals.

Gelman, Meng and Stern (1996), "Posterior predictive assessment of model fitness via realized discrepancies".
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from mixwell.analysis.plots import marks
from mixwell.analysis.plots.outcomes import draw_outcomes
from mixwell.analysis.plots.panels import BLUE, GREY, INK, ORANGE, PALE, PanelGrid, blank
from mixwell.analysis.plots.ranges import draw_cumulative, draw_means, draw_ranges
from mixwell.analysis.plots.source import PlotSource
from mixwell.analysis.rows import fitted_rows, row_ranges
from mixwell.analysis.selection import thinned_posterior, unknown_name
from mixwell.errors import InputError, refusal
from mixwell.numerics.arrays import Floats, Ints

_REPLICATES, _MOST_REPLICATES, _MOST_VALUES = 100, 1000, 2**20
_ROUNDING = 1e-9
_MAX_ROWS = 20_000
_SCATTER_POINTS = 3000
_FEW_ROWS = 8  # Too few for a histogram, so each is shown.
_FEW_VALUES = 20  # So many can each have a bar, however the replicates differ.
_MAX_OUTCOMES = 8
_DRAWN_OUTLIERS = 20


@dataclass(frozen=True)
class _Check:
    outcome: str
    rows: int
    kept: Ints
    """Which of the fitted rows the arrays hold."""
    numbers: Ints
    """Theirs in the data as it was sent."""
    observed: Floats
    censored: bool
    replicates: Floats
    """Replicates × kept rows."""
    fitted: Floats
    has_fitted_range: bool
    """Whether the fitted values are known and differ, so that residuals can be set against them."""
    is_nominal: bool
    levels: Mapping[str, float]


class _Against(NamedTuple):
    name: str
    values: Floats
    labels: tuple[str, ...] | None


def predictive(source: PlotSource) -> PanelGrid:
    """A row of two panels for each outcome."""
    checks, left_out = _checks(source)
    of_prior, (first, *others) = source.model.prior_only, checks
    has_second = of_prior or not all(check.is_nominal for check in checks)
    if of_prior:
        note = "Sound priors give replicates that you could believe, and that spread wider than the data."
    else:
        note = "A good model's replicates look like the data"
        note += ", and most mean residuals lie within the band." if has_second else "."
    if left_out:
        note += f"  Showing {len(checks)} of {len(checks) + left_out:,} outcomes."
    elif len(first.kept) < first.rows:
        note += f"  Showing {len(first.kept):,} of {first.rows:,} rows."
    columns = 1 + has_second
    grid = PanelGrid(
        source.format,
        "Prior predictive check" if of_prior else "Predictive check",
        note,
        columns * len(checks),
        columns=columns,
        height=2.2 if others else 3.2,
        gaps=(0.8, 0.85),
    )
    entries: dict[str, Artist] = {}
    for index, (check, against) in enumerate(zip(checks, _columns_against(source, checks), strict=True)):
        entries |= _first_panel(grid, columns * index, check, of_prior)
        if not check.is_nominal:  # A mean or a difference of codes means nothing.
            second = _second_panel(grid, columns * index + 1, check, against, of_prior)
            entries |= {name: entry for name, entry in second.items() if name not in entries}
    grid.legend(entries)
    return grid


def _first_panel(grid: PanelGrid, index: int, check: _Check, of_prior: bool) -> dict[str, Artist]:
    if check.rows <= _FEW_ROWS and not check.is_nominal:
        axes = grid.panel(index, "Data and replicates", x="row", y=grid.shorten(check.outcome, 0.5))
        axes.set_xticks(range(check.rows), [str(number) for number in check.numbers])
        _label_y(grid, axes, check)
        return draw_ranges(axes, np.arange(float(check.rows)), check.observed, check.replicates, True)
    axes = grid.panel(index, "Data and replicates", x=check.outcome)
    if (
        of_prior
        and not check.is_nominal
        and len(np.unique(marks.finite(check.replicates[:_REPLICATES]))) > _FEW_VALUES
    ):
        return draw_cumulative(axes, check.observed, check.replicates)
    data = draw_outcomes(axes, check.observed, check.replicates)
    if check.levels:
        grid.label_ticks(axes, check.levels)
    return {
        "data, censored rows imputed" if check.censored else "data": data,
        "replicates": Line2D([], [], color=BLUE, alpha=0.5),
    }


def _second_panel(
    grid: PanelGrid, index: int, check: _Check, against: _Against | None, of_prior: bool
) -> dict[str, Artist]:
    if not against and (of_prior or not check.has_fitted_range):
        axes = grid.panel(index, "Mean of a data set", x=check.outcome)
        return draw_means(axes, check.observed, check.replicates)
    name, x, labels = against or _Against("fitted value", check.fitted, None)
    if of_prior:
        axes = grid.panel(index, "Range of the replicates", x=name, y=grid.shorten(check.outcome, 0.5))
        _label_y(grid, axes, check)
        entries = draw_ranges(axes, x, check.observed, check.replicates, labels is not None)
    else:
        axes = grid.panel(index, "Residuals", x=name, y="observed − fitted")
        _draw_residuals(axes, x, check, discrete=labels is not None)
        entries = {
            "residual": marks.legend_marker(GREY),
            "mean residual": Line2D([], [], color=ORANGE, marker="o", linewidth=2, markersize=4),
            "90% of replicates' means": Patch(color=PALE),
        }
    if labels is not None:
        grid.label_ticks(axes, {label: code for code, label in enumerate(labels)})
    return entries


def _label_y(grid: PanelGrid, axes: Axes, check: _Check) -> None:
    if 0 < len(check.levels) <= _FEW_VALUES:
        axes.set_yticks(list(check.levels.values()), [grid.shorten(label, 0.2) for label in check.levels])


def _checks(source: PlotSource) -> tuple[list[_Check], int]:
    """With the number of outcomes that are left out. Of several, `variables` chooses."""
    names = source.model.outcomes
    if source.variables and len(names) > 1:
        if unknown := [name for name in source.variables if name not in names]:
            raise unknown_name("outcome", unknown[0], names, "/variables")
        names = list(dict.fromkeys(source.variables))
    checks, refusals = [], []
    for name in names[:_MAX_OUTCOMES]:
        try:
            checks.append(_replicate(source, name))
        except InputError as error:
            refusals.append(error)
    if not checks:
        raise refusals[0]
    return checks, len(names) - len(checks)


def _columns_against(source: PlotSource, checks: list[_Check]) -> list[_Against | None]:
    """The column need not run along the rows of every outcome."""
    found: list[_Against | None] = []
    for check in checks:
        try:
            found.append(_against(source, check) if source.against else None)
        except InputError:
            if check is checks[-1] and not any(found):
                raise
            found.append(None)
    return found


def _replicate(source: PlotSource, outcome: str) -> _Check:
    rng, model = np.random.default_rng(source.result.seed), source.model
    values = np.concatenate(thinned_posterior(source.draws, _REPLICATES))
    predictor = model.replicator(outcome, values)
    if model.prior_only or predictor.rows <= _FEW_ROWS:  # Quantiles of single rows take more draws.
        count = int(np.clip(_MOST_VALUES // predictor.rows, _REPLICATES, _MOST_REPLICATES))
        values = np.concatenate(thinned_posterior(source.draws, count))
        predictor = model.replicator(outcome, values)
    assert predictor.observed is not None
    kept = marks.subsample(predictor.rows, _MAX_ROWS)
    if predictor.weights is not None and predictor.weights.any() and predictor.rows > _FEW_ROWS:
        # Systematic resampling, so that each row shows as often as its weight says.
        shares = np.cumsum(predictor.weights) / predictor.weights.sum()
        kept = np.searchsorted(shares, (np.arange(len(kept)) + 0.5) / len(kept))
    replicates, fitted = [], []
    for start, stop in row_ranges(predictor.rows, len(values)):
        wanted = kept[np.searchsorted(kept, start) : np.searchsorted(kept, stop)] - start
        outcomes, expected = (block[:, wanted] for block in predictor.draw(start, stop, rng))
        means = expected.mean(axis=0)
        # An outcome with no mean, such as a Cauchy one, still has a median.
        fitted.append(means if np.isfinite(means).all() else np.median(outcomes, axis=0))
        replicates.append(outcomes)
    observed, simulated = predictor.observed[kept], np.hstack(replicates)
    sides = np.zeros(len(kept)) if predictor.censoring is None else predictor.censoring[kept]
    ends = np.full(len(kept), np.inf) if predictor.upper_ends is None else predictor.upper_ends[kept]
    observed = _impute_censored(observed, sides, ends, simulated, rng)
    centres = np.hstack(fitted)
    return _Check(
        predictor.outcome,
        predictor.rows,
        kept,
        fitted_rows(model, predictor.rows)[kept],
        observed,
        bool(sides.any()),
        simulated,
        centres,
        outcome in model.observed and bool(np.ptp(centres) > _ROUNDING * np.abs(centres).max()),
        predictor.is_nominal,
        predictor.levels,
    )


def _impute_censored(
    observed: Floats, sides: Floats, ends: Floats, replicates: Floats, rng: np.random.Generator
) -> Floats:
    """A censored value is only a bound, so a replicate from beyond it stands in, if there is one."""
    rows = np.flatnonzero(sides)
    beyond = (sides[rows] * (replicates[:, rows] - observed[rows]) > 0) & (replicates[:, rows] <= ends[rows])
    chosen = (beyond * rng.random(beyond.shape)).argmax(axis=0)
    completed = observed.copy()
    completed[rows] = np.where(beyond.any(axis=0), replicates[chosen, rows], observed[rows])
    return completed


def _against(source: PlotSource, check: _Check) -> _Against:
    """The chosen column in the kept rows, and its labels if it is text. `Z[2]` is a column of a matrix."""
    name, part = source.against or "", None
    if name not in source.data and (match := re.fullmatch(r"(.+)\[(?::, ?)?(\d{1,9})\]", name)):
        name, part = match[1], int(match[2])
    if name not in source.data:
        raise unknown_name("data column", name, source.data, "/against")
    column, sent = source.data[name], check.rows + len(source.model.dropped_rows)
    fits = len(column.shape) == 1 if part is None else len(column.shape) == 2 and part < column.shape[1]
    if not fits or column.shape[0] != sent:
        raise refusal(
            f"{source.against!r} must give one value for each of the {sent:,} rows, but {name!r} has shape "
            f"{column.shape}. For a column of a matrix, write its number from 0, as in Z[1].",
            "/against",
        )
    column = replace(column, as_written=True).take(check.numbers)
    if column.is_text:
        codes, labels = column.labels()
        values = np.where(codes < 0, np.nan, codes)
    else:
        values, labels = column.numbers(), None
    return _Against(source.against or "", values if part is None else values[:, part], labels or None)


def _draw_residuals(axes: Axes, x: Floats, check: _Check, discrete: bool) -> None:
    residuals = check.observed - check.fitted
    known = np.isfinite(x) & np.isfinite(residuals)
    if not known.any():
        blank(axes, "no finite residuals")
        return
    x, residuals, replicated = x[known], residuals[known], (check.replicates - check.fitted)[:, known]
    outliers = np.abs(residuals).argsort()[-_DRAWN_OUTLIERS:]  # A sample alone would mostly miss them.
    some = np.union1d(marks.subsample(len(x), _SCATTER_POINTS), outliers)
    marks.dots(
        axes, marks.jittered(x)[some], residuals[some], GREY, 3 if len(x) > 100 else 5, 0.35
    ).set_zorder(1)
    axes.axhline(0, color=INK, linewidth=0.6)
    bins, separate = marks.bins_along(x, discrete)
    sizes = np.bincount(bins)
    middles, means, *others = (np.bincount(bins, row) / sizes for row in (x, residuals, *replicated))
    low, high = np.quantile(others, (0.05, 0.95), axis=0)
    if separate:
        axes.vlines(middles, low, high, PALE, linewidth=min(10, 200 / len(middles)), zorder=1.5)
        axes.plot(middles, means, "o", color=ORANGE, markersize=6 if len(middles) < 40 else 2)
    else:
        axes.fill_between(middles, low, high, color=PALE, alpha=0.85, linewidth=0, zorder=1.5)
        axes.plot(middles, means, "o-", color=ORANGE, linewidth=2, markersize=4)
