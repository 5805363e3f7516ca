"""The data against data that the fitted model would produce."""

import re
from dataclasses import dataclass

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from mixwell.analysis.plots import marks
from mixwell.analysis.plots.sheet import BLUE, GREY, INK, ORANGE, PALE, Sheet, blank, whole_numbers
from mixwell.analysis.plots.subject import Subject
from mixwell.analysis.rows import fitted_rows, row_ranges, thinned_values
from mixwell.analysis.selection import unknown
from mixwell.errors import refusal
from mixwell.numerics.arrays import Floats, Ints

_REPLICATES = 100
_MOST_ROWS = 20_000
_SCATTER_POINTS = 3000
_BINS = 20
_MOST_LABELS = 12


@dataclass(frozen=True)
class _Replicas:
    outcome: str
    rows: int
    kept: Ints
    """Which of the fitted rows the arrays hold."""
    observed: Floats
    censored: bool
    replicates: Floats
    """Replicates × kept rows."""
    fitted: Floats


def predictive(subject: Subject) -> Sheet:
    replicas = _replicate(subject)
    x, labels = _against(subject, replicas) if subject.against else (replicas.fitted, None)
    note = "A good model's replicates look like the data, and most mean residuals lie within the band."
    if len(replicas.kept) < replicas.rows:
        note += f"  Showing {len(replicas.kept):,} of {replicas.rows:,} rows."
    sheet = Sheet(subject.format, "Predictive check", note, 2, height=3.2, gaps=(0.8, 0))
    _draw_outcomes(sheet.panel(0, "Data and replicates", x=replicas.outcome, y="density"), replicas)
    axes = sheet.panel(1, "Residuals", x=subject.against or "fitted value", y="observed − fitted")
    _draw_residuals(axes, x, replicas, discrete=labels is not None)
    if labels is not None:
        named = range(0, len(labels), -(-len(labels) // _MOST_LABELS))
        short = [sheet.fit(labels[i], 1.2 / len(named)) for i in named]
        axes.set_xticks(named, short, rotation=25 if len(short) > 5 else 0, size=7)
    entries: dict[str, Artist] = {
        "data, censored rows imputed" if replicas.censored else "data": Line2D(
            [], [], color=INK, linewidth=2
        ),
        "replicates": Line2D([], [], color=BLUE, alpha=0.5),
        "residual": marks.key(GREY),
        "mean residual": Line2D([], [], color=ORANGE, marker="o", linewidth=2, markersize=4),
        "90% of replicates' means": Patch(color=PALE),
    }
    sheet.legend(entries)
    return sheet


def _replicate(subject: Subject) -> _Replicas:
    rng = np.random.default_rng(subject.result.seed)
    values = np.concatenate(thinned_values(subject.draws, _REPLICATES))
    predictor = subject.model.predictor(values, None, rng)
    if predictor.observed is None or not predictor.rows:
        raise refusal("This model has no observations to check.")
    kept = marks.sample(predictor.rows, _MOST_ROWS)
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
    observed = _completed(observed, sides, simulated, rng)
    return _Replicas(
        predictor.outcome, predictor.rows, kept, observed, bool(sides.any()), simulated, np.hstack(fitted)
    )


def _completed(observed: Floats, sides: Floats, replicates: Floats, rng: np.random.Generator) -> Floats:
    """A censored value is only a bound, so a replicate from beyond it stands in, if there is one."""
    rows = np.flatnonzero(sides)
    beyond = sides[rows] * (replicates[:, rows] - observed[rows]) > 0
    chosen = (beyond * rng.random(beyond.shape)).argmax(axis=0)
    completed = observed.copy()
    completed[rows] = np.where(beyond.any(axis=0), replicates[chosen, rows], observed[rows])
    return completed


def _against(subject: Subject, replicas: _Replicas) -> tuple[Floats, tuple[str, ...] | None]:
    """The chosen column in the kept rows, and its labels if it is text. `Z[2]` is a column of a matrix."""
    name, part = subject.against or "", None
    if name not in subject.data and (match := re.fullmatch(r"(.+)\[(?::, ?)?(\d{1,9})\]", name)):
        name, part = match[1], int(match[2])
    if name not in subject.data:
        raise unknown("data column", name, subject.data, "/against")
    column, sent = subject.data[name], replicas.rows + len(subject.model.dropped_rows)
    fits = len(column.shape) == 1 if part is None else len(column.shape) == 2 and part < column.shape[1]
    if not fits or column.shape[0] != sent:
        raise refusal(
            f"{subject.against!r} must give one value for each of the {sent:,} rows, but {name!r} has shape "
            f"{column.shape}. For a column of a matrix, write its number from 0, as in Z[1].",
            "/against",
        )
    column = column.take(fitted_rows(subject.model, replicas.rows)[replicas.kept])
    if column.is_text:
        codes, labels = column.labels()
        values = np.where(codes < 0, np.nan, codes)
    else:
        values, labels = column.numbers(), None
    return values if part is None else values[:, part], labels or None


def _draw_outcomes(axes: Axes, replicas: _Replicas) -> None:
    observed = marks.finite(replicas.observed)
    edges = marks.bin_edges(np.concatenate([observed, marks.finite(replicas.replicates[:2])]), 30)
    middles = (edges[1:] + edges[:-1]) / 2
    curves = np.array([marks.heights(replicate, edges) for replicate in replicas.replicates[:40]])
    if marks.is_discrete(observed) and edges[1] - edges[0] == 1:
        places = np.tile(middles, len(curves))
        axes.hlines(curves.ravel(), places - 0.35, places + 0.35, BLUE, alpha=0.2)
        axes.plot(middles, marks.heights(observed, edges), "D", color=INK, markersize=5, clip_on=False)
        axes.xaxis.set_major_locator(whole_numbers())
        axes.set_ylabel("share of rows")
    else:
        axes.plot(middles, curves.T, color=BLUE, alpha=0.2, linewidth=0.8)
        axes.plot(middles, marks.heights(observed, edges), color=INK, linewidth=2)
    axes.set_ylim(0, 1.06 * axes.dataLim.ymax or 1)


def _draw_residuals(axes: Axes, x: Floats, replicas: _Replicas, discrete: bool) -> None:
    residuals = replicas.observed - replicas.fitted
    known = np.isfinite(x) & np.isfinite(residuals)
    if not known.any():
        blank(axes, "no finite residuals")
        return
    x, residuals, replicated = x[known], residuals[known], (replicas.replicates - replicas.fitted)[:, known]
    outliers = np.abs(residuals).argsort()[-20:]  # A sample alone would mostly miss them.
    some = np.union1d(marks.sample(len(x), _SCATTER_POINTS), outliers)
    marks.dots(
        axes, marks.jittered(x)[some], residuals[some], GREY, 3 if len(x) > 100 else 5, 0.35
    ).set_zorder(1)
    axes.axhline(0, color=INK, linewidth=0.6)
    bins = np.unique(x, return_inverse=True)[1]
    separate = discrete or bins.max() < _BINS
    if not separate:
        cuts = np.quantile(x, np.linspace(0, 1, int(np.clip(len(x) // 15, 2, _BINS)) + 1)[1:-1])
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
