"""The effect plot: the expected outcome along a column, with its band and the data."""

import numpy as np
from matplotlib import dates
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from mixwell.analysis.effects.curves import Curves, curves
from mixwell.analysis.effects.population import row_model
from mixwell.analysis.plots import marks
from mixwell.analysis.plots.panels import BLUE, GREY, PALE, WIDTH, PanelGrid
from mixwell.analysis.plots.source import PlotSource
from mixwell.errors import InputError, refusal
from mixwell.model.interface import Model
from mixwell.numerics.arrays import Floats

_MOST_PREDICTORS, _MOST_LEVELS = 12, 8
_SCATTER_POINTS = 1500
_FAR = 2  # Outliers that widen the range of the data by more are cut off.
_DODGE = 0.7  # The share of the room between two labels that their series spread over.


def predictors(model: Model, is_formula: bool) -> list[str]:
    return row_model(model).predictors(need_coefficients=is_formula)


def effect(source: PlotSource) -> PanelGrid:
    """A panel for each column that is named, or else for each predictor."""
    named = [*filter(None, [source.of or source.against]), *(source.variables or ())]
    names = list(dict.fromkeys(named))
    names = names or [n for n in predictors(source.model, bool(source.result.model_text)) if n != source.by]
    found, refusals = {}, []
    for name in names[:_MOST_PREDICTORS]:
        try:
            found[name] = curves(source.model, source.draws, name, source.by, source.result.seed)
        except InputError as error:
            if named:
                raise
            refusals.append(error)
    if not found:
        raise (
            refusals[0] if refusals else refusal("This model has no predictor whose effect could be plotted.")
        )
    first = next(iter(found.values()))
    # Where colours stand for the outcome's levels, each group needs a panel of its own.
    apart = range(len(first.groups)) if len(first.levels) > 2 else [None]
    panels = [(name, group) for name in found for group in apart]
    note = "Averaged over the fitted rows, with a 90% band."
    if len(found) < len(names):
        note += f"  Showing {len(found)} of {len(names):,} predictors."
    elif first.all_labels > len(first.labels):
        note += f"  {len(first.labels)} of {first.all_labels:,} labels."
    title = f"Effect of {names[0]}" if len(names) == 1 else "Effects"
    grid = PanelGrid(
        source.format,
        title + (f", by {source.by}" if source.by else ""),
        note,
        len(panels),
        columns=2 if len(panels) in (2, 4) else 3,
        height=2.3 if source.is_half_width or len(panels) > 2 else 3.4,
        gaps=(0.85, 0.85),
        width=WIDTH / 2 if source.is_half_width else WIDTH,
    )
    entries: dict[str, Artist] = {}
    for index, (name, group) in enumerate(panels):
        own = found[name]
        heading = f"{source.by}: {own.groups[group]}" if source.by and group is not None else ""
        axes = grid.panel(index, heading, x=name, y=grid.shorten(_y_title(own), 0.9))
        drawn = _draw_mean(grid, axes, own) if group is None else _draw_levels(grid, axes, own, group)
        entries = drawn | entries if own.labels else entries | drawn  # A curve's keys, if there is one.
        _mark_x(grid, axes, own)
    grid.legend(entries)
    return grid


def _y_title(own: Curves) -> str:
    if len(own.levels) > 2:
        return f"share of {own.outcome}"
    if own.levels:
        return f"P({own.outcome} = {list(own.levels)[1]})"
    return f"{own.outcome} per trial" if own.is_share else own.outcome


def _draw_mean(grid: PanelGrid, axes: Axes, own: Curves) -> dict[str, Artist]:
    y, count = own.data_y, len(own.groups)
    if own.levels:
        y = (y == list(own.levels.values())[1]).astype(float)
    is_binary = bool(np.isin(y, (0, 1)).all())
    noise = np.random.default_rng(0).uniform(-1, 1, (2, len(y)))
    x = own.data_x + noise[0] * (0.3 * _DODGE / count if own.labels else 0)
    y = y + noise[1] * 0.025 * is_binary
    entries: dict[str, Artist] = {}
    some = marks.subsample(len(y), _SCATTER_POINTS)
    for group, label in enumerate(own.groups):
        colour, shift = marks.chain_colour(group), _shift(own, group, count)
        rows = some[own.data_groups[some] == group]
        size = 3 if len(y) > 100 else 5
        marks.dots(axes, x[rows] + shift, y[rows], colour if count > 1 else GREY, size, 0.35).set_zorder(1)
        line = _draw_band(axes, own, own.bands[:, group, -1], colour, shift)
        entries[grid.shorten(label, 2 / count) if count > 1 else "expected"] = line
    if count == 1:
        band = Line2D([], [], color=BLUE) if own.labels else Patch(color=PALE)
        entries |= {"90%": band, "data": marks.legend_marker(GREY)}
    if is_binary:
        axes.set_ylim(-0.05, 1.05)
    elif len(y):  # Far outliers, or the end of a wide band, would flatten the curve.
        bulk = marks.robust_range(y)
        data = (y.min(), y.max()) if np.ptp(y) < _FAR * np.ptp(bulk) else bulk
        ends = [*data, *np.nanquantile(own.bands[1, :, -1], (0, 1))]
        (low, high), margin = axes.get_ylim(), np.ptp(ends) / 4
        low, high = max(low, min(ends) - margin), min(high, max(ends) + margin)
        # A wide band leaves a wide margin, which an outcome that is never negative does not need.
        axes.set_ylim(max(low, -0.04 * high) if min(y.min(), np.nanmin(own.bands)) >= 0 else low, high)
    return entries


def _draw_levels(grid: PanelGrid, axes: Axes, own: Curves, group: int) -> dict[str, Artist]:
    """The commonest levels' probabilities, and their shares of the data in bins."""
    rows = own.data_groups == group
    x, y, weights = own.data_x[rows], own.data_y[rows], own.data_weights[rows]
    bins = marks.bins_along(x, bool(own.labels))[0]
    totals, levels = np.bincount(bins, weights), list(own.levels.items())
    shown = np.sort(np.argsort(-own.bands[1, :, 1:].sum(axis=(0, 2)))[:_MOST_LEVELS])
    entries: dict[str, Artist] = {}
    for place, k in enumerate(shown):
        (label, number), colour, shift = levels[k], marks.chain_colour(place), _shift(own, place, len(shown))
        middles, shares = (np.bincount(bins, weights * each) / totals for each in (x, y == number))
        axes.plot(middles + shift, shares, "o", color=colour, markerfacecolor="none", markersize=4, alpha=0.7)
        line = _draw_band(axes, own, own.bands[:, group, 1 + k], colour, shift)
        entries[grid.shorten(label, 2 / len(shown))] = line
    axes.set_ylim(-0.02, min(1.02, axes.get_ylim()[1]))
    return entries | {"share in the data": marks.legend_marker(GREY, hollow=True)}


def _shift(own: Curves, series: int, count: int) -> float:
    return _DODGE * ((series + 0.5) / count - 0.5) if own.labels else 0.0


def _draw_band(axes: Axes, own: Curves, band: Floats, colour: str, shift: float) -> Artist:
    low, middle, high = band
    if own.labels:
        axes.vlines(own.x + shift, low, high, colour, linewidth=2, zorder=3)
        return axes.plot(own.x + shift, middle, "o", color=colour, markersize=6, zorder=3)[0]
    axes.fill_between(own.x, low, high, color=colour, alpha=0.25, linewidth=0, zorder=2)
    return axes.plot(own.x, middle, color=colour, linewidth=2, zorder=3)[0]


def _mark_x(grid: PanelGrid, axes: Axes, own: Curves) -> None:
    if own.labels:
        grid.label_ticks(axes, dict(zip(own.labels, own.x.tolist(), strict=True)))
        axes.set_xlim(-0.5, len(own.labels) - 0.5)
    elif own.is_date:  # Both count days from 1970.
        locator = dates.AutoDateLocator(minticks=3, maxticks=7)  # type: ignore[no-untyped-call]
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    elif marks.is_discrete(own.x):
        axes.set_xticks(own.x)
