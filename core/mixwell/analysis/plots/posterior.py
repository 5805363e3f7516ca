"""Plots of where the posterior lies: histogram, pairs and bagging."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from mixwell.analysis.plots import marks
from mixwell.analysis.plots.exact import ExactPosterior, exact_posterior
from mixwell.analysis.plots.panels import BLUE, INK, ORANGE, PALE, RED, PanelGrid, blank, integer_ticks
from mixwell.analysis.plots.source import PlotSource, Scalar
from mixwell.analysis.selection import stored_group, thinned_posterior
from mixwell.numerics.arrays import Floats

_SCATTER_POINTS = 2000
_SAMPLED_DRAWS = 4000  # Enough to place a grid or the edges of bins.
_MAX_BAG_MARKS = 200


def histogram(source: PlotSource) -> PanelGrid:
    shown = source.scalars_to_show(12)
    count = len(shown.scalars)
    subject = "prior" if source.model.prior_only else "posterior"
    note = f"The {subject} of each variable, from all chains." + shown.note
    grid = PanelGrid(
        source.format,
        subject.capitalize(),
        note,
        count,
        height=3.2 if count == 1 else 1.4,
        gaps=(0.4 if count > 1 else 0, 0.65),
    )
    target = None
    if source.model.dimension == 1 and not source.draws.layout.groups["posterior"].dropped:
        sampled = source.model.prior() if source.model.prior_only else source.model
        target = exact_posterior(sampled, np.concatenate(thinned_posterior(source.draws, _SAMPLED_DRAWS)))
    entries: dict[str, Artist] = {"draws": Patch(color=PALE)}
    for index, (scalar, draws) in enumerate(zip(shown.scalars, source.load(shown), strict=True)):
        axes = grid.panel(index, scalar.name)
        values = marks.finite(draws)
        if not len(values):
            blank(axes, "no finite draws")
            continue
        exact = target if scalar.variable.kind == "parameter" and target and target.varies(scalar) else None
        exact_range = np.repeat(exact.bulk(scalar), len(values) // 20 + 1) if exact else np.empty(0)
        edges = marks.bin_edges(np.concatenate([values, exact_range]), 60 if count == 1 else 40)
        discrete = _bars(axes, values, edges)
        if exact:
            entries["exact target"] = _draw_exact(axes, exact, scalar, edges)
        if count == 1:
            axes.set_ylabel("probability" if discrete else "density")
        elif not discrete:
            marks.hide_y_axis(axes)
        if not discrete:
            low, median, high = np.quantile(values, (0.05, 0.5, 0.95))
            (interval,) = axes.plot([low, high], [0, 0], color=BLUE, linewidth=3, clip_on=False, zorder=3)
            axes.plot(median, 0, "o", color=BLUE, markerfacecolor="white", clip_on=False, zorder=3)
            entries["median and 90% interval"] = interval
    grid.legend(entries)
    return grid


def _bars(axes: Axes, values: Floats, edges: Floats) -> bool:
    """Draws a histogram, and says whether it has a bar for each whole number."""
    discrete = marks.is_discrete(values) and edges[1] - edges[0] == 1
    if discrete:
        axes.bar(edges[:-1] + 0.5, marks.bin_density(values, edges), 0.8, color=PALE)
        axes.xaxis.set_major_locator(integer_ticks(8))
    else:
        axes.stairs(marks.bin_density(values, edges), edges, fill=True, color=PALE)
    return bool(discrete)


def _draw_exact(axes: Axes, target: ExactPosterior, scalar: Scalar, edges: Floats) -> Artist:
    whole = scalar.variable.dtype != "float"
    if not whole:
        edges = np.linspace(edges[0], edges[-1], 300)
    (line,) = axes.plot(
        (edges[1:] + edges[:-1]) / 2, target.density(scalar, edges), "D" if whole else "-", color=INK
    )
    return line


def pairs(source: PlotSource) -> PanelGrid:
    shown = source.scalars_to_show(5, most=8)
    names = [scalar.name for scalar in shown.scalars]
    values = source.load(shown)
    if len(names) == 1 and source.has("sample_stats", "lp"):
        names, values = (
            [*names, "log density"],
            np.concatenate([values, source.load_named("sample_stats", ["lp"])]),
        )
    count = len(names)
    values = values.reshape(count, -1)
    divergent = np.empty(0, np.int64)
    if source.has("sample_stats", "diverging"):
        divergent = np.flatnonzero(source.load_named("sample_stats", ["diverging"]))
    note = (
        "A narrow ridge or a funnel is hard to sample; divergences gather where it is hardest." + shown.note
    )
    grid = PanelGrid(
        source.format, "Pairs", note, count**2, columns=count, height=min(2.6, 7 / count), gaps=(0.15, 0.15)
    )
    entries: dict[str, Artist] = {"draws": marks.legend_marker(BLUE)}
    if len(divergent):
        entries[f"divergent transitions ({len(divergent):,})"] = marks.legend_marker(RED)
    grid.legend(entries)
    ordinary = marks.subsample(values.shape[1], _SCATTER_POINTS)
    divergent = divergent[marks.subsample(len(divergent), _SCATTER_POINTS // 4)]
    points = [
        marks.jittered(column[np.concatenate([ordinary, divergent])], i) for i, column in enumerate(values)
    ]
    limits = [_limits(column, column[len(ordinary) :]) for column in points]
    for row in range(count):
        for column in range(row + 1):
            axes = grid.panel(row * count + column, x=names[column] if row == count - 1 else "")
            axes.locator_params(nbins=3)
            if row == column:
                if len(known := marks.finite(values[row])):
                    _bars(axes, known, marks.bin_edges(known, 30))
                marks.hide_y_axis(axes)
            else:
                x, y, split = points[column], points[row], len(ordinary)
                marks.dots(axes, x[:split], y[:split], BLUE, 2.5, 0.3)
                marks.dots(axes, x[split:], y[split:], RED, 3.5, 0.9)
                axes.set_ylim(limits[row])
                if column:
                    axes.set_yticks([])
                else:
                    axes.set_ylabel(grid.shorten(names[row], 0.85))
            axes.set_xlim(limits[column])
            if row < count - 1:
                axes.set_xticks([])
    return grid


def _limits(values: Floats, divergent: Floats) -> tuple[float, float]:
    """Far outliers are cut off, unless they diverged."""
    known = marks.finite(values)
    ends = [*(marks.robust_range(known) if len(known) else (0.0, 1.0)), *marks.finite(divergent)]
    low, high = min(ends), max(ends)
    return low - 0.04 * (high - low), high + 0.04 * (high - low)


def bagging(source: PlotSource) -> PanelGrid:
    shown = source.scalars_to_show(12, among=stored_group(source.draws.layout, "bagged").variables)
    count = len(shown.scalars)
    ordinary = source.load_named("posterior", [scalar.name for scalar in shown.scalars])
    summary = source.result.bagging.summary if source.result.bagging else []
    mismatch = {row.name: row.mismatch for row in summary}
    note = (
        "Bagging always widens. A positive mismatch says that the ordinary fit is overconfident." + shown.note
    )
    grid = PanelGrid(
        source.format, "Bagging", note, count, height=3.2 if count == 1 else 1.4, gaps=(0.4, 0.65)
    )
    entries: dict[str, Artist] = {"ordinary posterior": Patch(color=PALE)}
    for index, (scalar, bags) in enumerate(zip(shown.scalars, source.load(shown, "bagged"), strict=True)):
        figure = mismatch.get(scalar.name)
        label = "" if figure is None else f"mismatch {figure:+.2f}".replace("-", "−")
        axes = grid.panel(index, grid.shorten(scalar.name, 0.55))
        axes.set_title(label, loc="right", size=8.5, weight="normal")
        plain, bagged = marks.finite(ordinary[index]), marks.finite(bags)
        if not (len(plain) and len(bagged)):
            blank(axes, "no finite draws")
            continue
        edges = marks.bin_edges(
            np.concatenate([v[marks.subsample(len(v), _SAMPLED_DRAWS)] for v in (plain, bagged)])
        )
        _bars(axes, plain, edges)
        entries["bagged posterior"] = axes.stairs(
            marks.bin_density(bagged, edges), edges, color=ORANGE, linewidth=1.8
        )
        means = bags.mean(axis=1)[:_MAX_BAG_MARKS]
        (entries["each bag's mean"],) = axes.plot(
            means, np.zeros(len(means)), marker=2, ls="", color=INK, mew=0.6
        )
        marks.hide_y_axis(axes)
    grid.legend(entries)
    return grid
