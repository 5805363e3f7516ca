"""The posterior predictive check: the data beside replicates of it, and binned residuals.

Gelman, Meng and Stern (1996), "Posterior predictive assessment of model fitness via realized discrepancies".
"""

import re
from dataclasses import dataclass, replace

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from mixwell.analysis.plots import marks
from mixwell.analysis.plots.outcomes import draw_outcomes
from mixwell.analysis.plots.panels import BLUE, GREY, INK, ORANGE, PALE, PanelGrid, blank
from mixwell.analysis.plots.source import PlotSource
from mixwell.analysis.rows import fitted_rows, row_ranges
from mixwell.analysis.selection import thinned_posterior, unknown_name
from mixwell.errors import refusal
from mixwell.numerics.arrays import Floats, Ints

_REPLICATES = 100
_MAX_ROWS = 20_000
_SCATTER_POINTS = 3000
_BINS = 20
_MIN_ROWS_PER_BIN = 15
_DRAWN_OUTLIERS = 20
_MAX_TICK_LABELS = 12


@dataclass(frozen=True)
class _Check:
    outcome: str
    rows: int
    kept: Ints
    """Which of the fitted rows the arrays hold."""
    observed: Floats
    censored: bool
    replicates: Floats
    """Replicates × kept rows."""
    fitted: Floats
    is_nominal: bool


def predictive(source: PlotSource) -> PanelGrid:
    check = _replicate(source)
    x, labels = _against(source, check) if source.against else (check.fitted, None)
    note = "A good model's replicates look like the data"
    note += "." if check.is_nominal else ", and most mean residuals lie within the band."
    if len(check.kept) < check.rows:
        note += f"  Showing {len(check.kept):,} of {check.rows:,} rows."
    grid = PanelGrid(
        source.format, "Predictive check", note, 1 if check.is_nominal else 2, height=3.2, gaps=(0.8, 0)
    )
    axes = grid.panel(0, "Data and replicates", x=check.outcome)
    entries: dict[str, Artist] = {
        "data, censored rows imputed" if check.censored else "data": draw_outcomes(
            axes, check.observed, check.replicates
        ),
        "replicates": Line2D([], [], color=BLUE, alpha=0.5),
    }
    if check.is_nominal:  # A difference of two codes means nothing.
        grid.legend(entries)
        return grid
    axes = grid.panel(1, "Residuals", x=source.against or "fitted value", y="observed − fitted")
    _draw_residuals(axes, x, check, discrete=labels is not None)
    if labels is not None:
        named = range(0, len(labels), -(-len(labels) // _MAX_TICK_LABELS))
        short = [grid.shorten(labels[i], 1.2 / len(named)) for i in named]
        axes.set_xticks(named, short, rotation=25 if len(short) > 5 else 0, size=7)
    entries |= {
        "residual": marks.legend_marker(GREY),
        "mean residual": Line2D([], [], color=ORANGE, marker="o", linewidth=2, markersize=4),
        "90% of replicates' means": Patch(color=PALE),
    }
    grid.legend(entries)
    return grid


def _replicate(source: PlotSource) -> _Check:
    rng = np.random.default_rng(source.result.seed)
    values = np.concatenate(thinned_posterior(source.draws, _REPLICATES))
    predictor = source.model.predictor(values, None, rng)
    if predictor.observed is None or not predictor.rows:
        raise refusal("This model has no observations to check.")
    kept = marks.subsample(predictor.rows, _MAX_ROWS)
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
    observed = _impute_censored(observed, sides, simulated, rng)
    return _Check(
        predictor.outcome,
        predictor.rows,
        kept,
        observed,
        bool(sides.any()),
        simulated,
        np.hstack(fitted),
        predictor.is_nominal,
    )


def _impute_censored(observed: Floats, sides: Floats, replicates: Floats, rng: np.random.Generator) -> Floats:
    """A censored value is only a bound, so a replicate from beyond it stands in, if there is one."""
    rows = np.flatnonzero(sides)
    beyond = sides[rows] * (replicates[:, rows] - observed[rows]) > 0
    chosen = (beyond * rng.random(beyond.shape)).argmax(axis=0)
    completed = observed.copy()
    completed[rows] = np.where(beyond.any(axis=0), replicates[chosen, rows], observed[rows])
    return completed


def _against(source: PlotSource, check: _Check) -> tuple[Floats, tuple[str, ...] | None]:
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
    column = replace(column, as_written=True).take(fitted_rows(source.model, check.rows)[check.kept])
    if column.is_text:
        codes, labels = column.labels()
        values = np.where(codes < 0, np.nan, codes)
    else:
        values, labels = column.numbers(), None
    return values if part is None else values[:, part], labels or None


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
    bins = np.unique(x, return_inverse=True)[1]
    separate = discrete or bins.max() < _BINS
    if not separate:
        cuts = np.quantile(
            x, np.linspace(0, 1, int(np.clip(len(x) // _MIN_ROWS_PER_BIN, 2, _BINS)) + 1)[1:-1]
        )
        bins = np.unique(np.searchsorted(cuts, x), return_inverse=True)[1]
    sizes = np.bincount(bins)
    middles, means, *others = (np.bincount(bins, row) / sizes for row in (x, residuals, *replicated))
    low, high = np.quantile(others, (0.05, 0.95), axis=0)
    if separate:
        axes.vlines(middles, low, high, PALE, linewidth=min(10, 200 / len(middles)), zorder=1.5)
        axes.plot(middles, means, "o", color=ORANGE, markersize=6 if len(middles) < 40 else 2)
    else:
        axes.fill_between(middles, low, high, color=PALE, alpha=0.85, linewidth=0, zorder=1.5)
        axes.plot(middles, means, "o-", color=ORANGE, linewidth=2, markersize=4)
