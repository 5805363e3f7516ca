"""Panels for replicates that spread far more than the data, as a prior's do, and for data of a few rows."""

from typing import Literal

import numpy as np
from matplotlib import ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from mixwell.analysis.plots import marks
from mixwell.analysis.plots.panels import BLUE, INK, PALE, blank
from mixwell.numerics.arrays import Floats

_SCATTER_POINTS = 3000
_DRAWN_REPLICATES, _CURVE_POINTS = 60, 100
_FAR = 20  # Replicates this many times the size of the data would squeeze it into a line.
_LEVELS = (0.05, 0.25, 0.75, 0.95)


def draw_cumulative(axes: Axes, observed: Floats, replicates: Floats) -> dict[str, Artist]:
    """Cumulative distributions, which all have the same height however narrow or wide they are."""
    shares, spread = np.linspace(0, 1, min(len(observed), _CURVE_POINTS) + 1), marks.finite(replicates)
    for replicate in replicates[:_DRAWN_REPLICATES]:
        axes.step(_quantiles(replicate, shares), shares, where="post", color=BLUE, alpha=0.3, linewidth=0.8)
    (data,) = axes.step(_quantiles(observed, shares), shares, where="post", color=INK, linewidth=2)
    _compress(axes, "x", observed, spread)
    ends = np.r_[observed, np.quantile(spread, (0.03, 0.97)) if len(spread) else []]
    axes.dataLim.intervalx = ends.min(), ends.max()
    axes.autoscale_view()
    axes.set_ylabel("share of rows at or below")
    return {"data": data, "replicates": Line2D([], [], color=BLUE, alpha=0.5)}


def _quantiles(values: Floats, levels: Floats | tuple[float, ...]) -> Floats:
    # No interpolation, since a replicate may be infinite.
    return np.nanquantile(values, levels, method="inverted_cdf")


def _compress(axes: Axes, which: Literal["x", "y"], observed: Floats, replicates: Floats) -> float | None:
    """Makes an axis logarithmic beyond the data's size, if the replicates go far past it. Gives that size."""
    unit = 10 ** np.floor(np.log10(np.abs(observed).mean() or 1))
    reach = np.quantile(np.abs(replicates), 0.95) if len(replicates) else 0
    if not reach > _FAR * max(np.abs(observed).max(), unit):
        return None
    (axes.set_xscale if which == "x" else axes.set_yscale)("asinh", linear_width=unit)
    decades = np.log10(reach / unit)
    step = np.ceil(decades / (2 if replicates.min() < -unit else 4))
    ticks = unit * 10 ** np.arange(step, min(2 * decades, 300 - np.log10(unit)), step)
    axis = axes.xaxis if which == "x" else axes.yaxis
    axis.set_major_locator(ticker.FixedLocator([*-ticks, 0, *ticks]))
    axis.set_major_formatter(
        lambda value, _: f"{value:g}".replace("e+0", "e").replace("e+", "e").replace("-", "−")
    )
    axis.set_minor_locator(ticker.NullLocator())
    return float(unit)


def draw_means(axes: Axes, observed: Floats, replicates: Floats) -> dict[str, Artist]:
    means = marks.finite(replicates.mean(axis=1))
    if not len(means):
        blank(axes, "no finite replicates")
        return {}
    # Bins of the sums, which are whole numbers if the outcome is, so that none falls between them.
    edges = marks.bin_edges(marks.finite(replicates.sum(axis=1)), 30) / len(observed)
    if unit := _compress(axes, "x", observed, means):
        ends = np.arcsinh(np.quantile(means, (0.01, 0.99)) / unit)
        edges = unit * np.sinh(np.linspace(ends[0], ends[1], 30))
    axes.stairs(np.histogram(means, edges)[0], edges, fill=True, color=PALE)
    axes.axvline(observed.mean(), color=INK, linewidth=2)
    marks.hide_y_axis(axes)
    return {"replicates": Patch(color=PALE), "data": Line2D([], [], color=INK, linewidth=2)}


def draw_ranges(
    axes: Axes, x: Floats, observed: Floats, replicates: Floats, apart: bool
) -> dict[str, Artist]:
    """The data along `x`, over the replicates' middle ranges. With `apart`, each value of x has its own."""
    known = np.isfinite(x)
    if not known.any():
        blank(axes, "no finite values")
        return {}
    x, observed, replicates = x[known], observed[known], replicates[:, known]
    bins, apart = marks.bins_along(x, apart)
    middles = np.bincount(bins, x) / np.bincount(bins)
    low, lower, upper, high = np.transpose(
        [_quantiles(replicates[:, bins == k], _LEVELS) for k in range(len(middles))]
    )
    _compress(axes, "y", observed, marks.finite(np.r_[low, high]))
    for ends, colour, alpha in (((low, high), PALE, 1.0), ((lower, upper), BLUE, 0.45)):
        if apart:
            axes.vlines(middles, *ends, colour, alpha=alpha, linewidth=min(14, 200 / len(middles)))
        else:
            axes.fill_between(middles, *ends, color=colour, alpha=alpha, linewidth=0)
    some, is_few = marks.subsample(len(x), _SCATTER_POINTS), len(x) == len(middles)
    places = x if is_few else marks.jittered(x)
    marks.dots(axes, places[some], observed[some], INK, 6 if is_few else 3, 1 if is_few else 0.5).set_zorder(
        3
    )
    if apart:
        axes.margins(x=0.5 / len(middles))
    return {
        "data": marks.legend_marker(INK),
        "50%": Patch(color=BLUE, alpha=0.6, linewidth=0),
        "90% of replicates": Patch(color=PALE),
    }
