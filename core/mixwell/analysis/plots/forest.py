"""The forest plot: each scalar's median and intervals, one below another."""

import math
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from mixwell.analysis.plots import marks
from mixwell.analysis.plots.panels import BLUE, GREY, INK, PanelGrid
from mixwell.analysis.plots.source import PlotSource, Scalar, ShownScalars
from mixwell.errors import refusal
from mixwell.numerics.arrays import Floats
from mixwell.schema.ordering import Section, ranks

_USUAL_ROWS, _MOST_ROWS, _MOST_PANELS = 60, 150, 12
_LEVELS = (0.05, 0.25, 0.5, 0.75, 0.95)
_ROW_INCHES, _NAME_INCHES, _FIGURE_INCHES = 0.19, 2.4, 2.3
_MOST_DECIMALS = 5
_SORTED_FROM = 10  # A longer vector is read for its extremes, so it is sorted.
_TITLES = {Section.COEFFICIENTS: "Coefficients", Section.SCALES: "Scales and shapes"}


@dataclass(frozen=True)
class _Panel:
    title: str
    scalars: list[Scalar]
    is_vector: bool


def forest(source: PlotSource) -> PanelGrid:
    """Scalars that can be compared share a panel, and so an axis."""
    panels = _panels(source)
    if not panels:
        raise refusal("There is nothing to plot: name a variable that has elements.", "/variables")
    total, panels = sum(len(panel.scalars) for panel in panels), panels[:_MOST_PANELS]
    most = _fair_share(
        [len(panel.scalars) for panel in panels], _MOST_ROWS if source.variables else _USUAL_ROWS
    )
    medians = {row.name: row.q50 or 0.0 for row in source.result.summary}
    shown = [_chosen(panel, most, medians) for panel in panels]
    note = "Each median, with its central 50% and 90%."
    if (count := sum(map(len, shown))) < total:
        note += f"  Showing {count} of {total:,}; a long vector gives evenly spaced ranks."
    grid = PanelGrid(
        source.format,
        "Posterior intervals",
        note,
        len(panels),
        columns=1,
        height=[_ROW_INCHES * (len(scalars) + 0.6) for scalars in shown],
        gaps=(0, 0.6),
        margins=(_NAME_INCHES, _FIGURE_INCHES),
    )
    for index, (panel, scalars) in enumerate(zip(panels, shown, strict=True)):
        draws = source.load(ShownScalars(scalars, "")).reshape(len(scalars), -1)
        figures = np.array([_figures(marks.finite(own)) for own in draws])
        _draw(grid.panel(index, panel.title), [grid.shorten(each.name, 0.55) for each in scalars], figures)
    grid.legend(
        {
            "median": marks.legend_marker(INK),
            "50%": Line2D([], [], color=BLUE, linewidth=4),
            "90%": Line2D([], [], color=BLUE),
        }
    )
    return grid


def _panels(source: PlotSource) -> list[_Panel]:
    selected = source.selected(source.draws.layout.groups["posterior"].variables)
    text, panels = source.result.model_text, dict[tuple[str, bool], list[Scalar]]()
    order = ranks([each.variable.name for each in selected], text or "")
    for each, rank in zip(selected, order, strict=True):
        variable = each.variable
        if text and not rank.is_slope:  # An intercept is often far from the rest, and would squeeze them.
            key = ("Thresholds" if variable.axes else "Intercept", False)
        elif variable.axes and (not text or variable.size >= _SORTED_FROM or rank.section not in _TITLES):
            key = (variable.name, True)
        else:
            key = (_TITLES.get(rank.section, "Group effects") if text else "", False)
        elements = zip(variable.element_names(), each.columns, strict=True)
        panels.setdefault(key, []).extend(Scalar(name, variable, column) for name, column in elements)
    return [_Panel(title, scalars, is_vector) for (title, is_vector), scalars in panels.items() if scalars]


def _fair_share(sizes: list[int], rows: int) -> int:
    """The most rows that any panel may have, so that short panels stay whole."""
    return next(most for most in range(rows, 0, -1) if sum(min(size, most) for size in sizes) <= rows)


def _chosen(panel: _Panel, most: int, medians: dict[str, float]) -> list[Scalar]:
    scalars = panel.scalars
    if not panel.is_vector:
        return scalars[:most]
    # Elements that are numbered, as times are, keep their order while they all fit.
    if len(scalars) > most or (len(scalars) >= _SORTED_FROM and scalars[0].variable.axes[0].labels):
        scalars = sorted(scalars, key=lambda scalar: -medians.get(scalar.name, 0.0))
    return [scalars[k] for k in np.linspace(0, len(scalars) - 1, min(most, len(scalars))).round().astype(int)]


def _figures(draws: Floats) -> Floats:
    return np.quantile(draws, _LEVELS) if len(draws) else np.full(len(_LEVELS), np.nan)


def _draw(axes: Axes, names: list[str], figures: Floats) -> None:
    places, (low, lower, median, upper, high) = np.arange(len(names)), figures.T
    axes.hlines(places, low, high, BLUE, linewidth=1.2)
    axes.hlines(places, lower, upper, BLUE, linewidth=4)
    axes.plot(median, places, "o", color=INK, markersize=4)
    left, right = axes.get_xlim()
    if left - (right - left) / 2 < 0 < right + (right - left) / 2:
        axes.axvline(0, color=GREY, linewidth=0.7, zorder=0)
    axes.set_yticks(places, names)
    axes.set_ylim(len(names) - 0.3, -0.7)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    for place, own in enumerate(figures):
        axes.text(1.03, place, _interval_text(own), transform=axes.get_yaxis_transform(), va="center", size=8)


def _interval_text(figures: Floats) -> str:
    """Rounded alike, so that the interval's width has two significant digits."""
    if not np.isfinite(figures).all():
        return "no finite draws"
    low, _, median, _, high = figures
    decimals = 1 - math.floor(math.log10(high - low)) if high > low else None
    is_plain = decimals is not None and abs(decimals) <= _MOST_DECIMALS
    pattern = f"z,.{max(decimals or 0, 0)}f" if is_plain else ".4g"
    return f"{median:{pattern}}  ({low:{pattern}} to {high:{pattern}})".replace("-", "−")
