"""The prior against the posterior: how much the data taught, and whether the two conflict."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from mixwell.analysis.plots import marks
from mixwell.analysis.plots.panels import BLUE, INK, PALE, PanelGrid, blank, integer_ticks
from mixwell.analysis.plots.source import PlotSource
from mixwell.errors import refusal
from mixwell.numerics.arrays import Floats

_DRAWS, _FEWEST_DRAWS, _MOST_VALUES = 40_000, 1000, 2**22
_BINS = 40
_SHARE_IN_VIEW = 0.9  # With less of the prior in view, a panel says so.
_MOST_WIDENING = 4  # Beyond this many times its own width on either side, the posterior would be a sliver.
_PRIOR_BULK = (0.02, 0.98)


def prior(source: PlotSource) -> PanelGrid:
    shown = source.scalars_to_show(12)
    count, alone = len(shown.scalars), source.model.prior_only
    if alone:
        priors, posteriors = source.load(shown), None
    else:
        priors = _prior_draws(source)[:, [scalar.column for scalar in shown.scalars]].T
        posteriors = source.load(shown)
    note = (
        "This job left out the likelihood, so it has no posterior."
        if alone
        else "A posterior as wide as its prior has learnt little; one in its prior's tail conflicts with it."
    )
    grid = PanelGrid(
        source.format,
        "Prior" if alone else "Prior and posterior",
        note + shown.note,
        count,
        height=3.2 if count == 1 else 1.4,
        gaps=(0.4, 0.65),
    )
    entries: dict[str, Artist] = {"prior": Line2D([], [], color=INK)}
    if not alone:
        entries["posterior"] = Patch(facecolor=PALE, edgecolor=BLUE)
    for index, scalar in enumerate(shown.scalars):
        axes = grid.panel(index, grid.shorten(scalar.name, 0.55))
        before = priors[index][~np.isnan(priors[index])]
        after = np.empty(0) if posteriors is None else marks.finite(posteriors[index])
        if not len(after) and not len(marks.finite(before)):
            blank(axes, "no finite draws")
            continue
        axes.set_title(_draw(axes, before, after), loc="right", size=8.5, weight="normal")
        marks.hide_y_axis(axes)
    grid.legend(entries)
    return grid


def _prior_draws(source: PlotSource) -> Floats:
    """Draws × columns, with NaN where the prior is improper."""
    count = int(np.clip(_MOST_VALUES // source.draws.layout.groups["posterior"].width, _FEWEST_DRAWS, _DRAWS))
    if (drawn := source.model.prior_values(np.random.default_rng(source.result.seed), count)) is not None:
        return drawn
    if source.sample_prior is None:
        raise refusal("This model's prior has to be sampled, which `Fit.plot` can do.")
    return source.sample_prior()


def _draw(axes: Axes, before: Floats, after: Floats) -> str:
    """Gives what to say of the prior, if the panel cannot show most of it."""
    finite = marks.finite(before)
    both = np.concatenate([after, finite])
    if marks.is_discrete(both):
        edges = marks.bin_edges(both)
        middles = edges[:-1] + 0.5
        if len(after):
            axes.bar(middles, marks.bin_density(after, edges), 0.8, color=PALE)
        if len(before):
            axes.hlines(marks.bin_density(before, edges), middles - 0.45, middles + 0.45, INK)
        axes.xaxis.set_major_locator(integer_ticks(8))
        return "" if len(before) else "improper prior"
    low, high = _view(finite, after)
    if len(after):
        edges = marks.bin_edges(after, _BINS)
        axes.stairs(marks.bin_density(after, edges), edges, fill=True, color=PALE)
        axes.stairs(marks.bin_density(after, edges), edges, color=BLUE, linewidth=0.8)
    axes.set_xlim(low, high)
    if not len(before):
        return "improper prior"
    inside = finite[(low <= finite) & (finite <= high)]
    if len(inside) and np.ptp(inside):
        # The bins end where the prior does, so that a bound shows as a step and not as a slope.
        ends = max(low, finite.min()), min(high, finite.max())
        edges = np.linspace(*ends, int(np.clip(np.sqrt(len(inside)) / 3, 1, _BINS)) + 1)
        axes.stairs(marks.bin_density(before, edges), edges, color=INK, baseline=None, zorder=3)
    if (share := len(inside) / len(before)) > _SHARE_IN_VIEW:
        return ""
    return f"{f'{share:.0%}' if share >= 0.01 else '<1%'} of the prior in view"


def _view(before: Floats, after: Floats) -> tuple[float, float]:
    """The posterior's range, widened towards the prior's bulk."""
    low, high = marks.robust_range(after if len(after) else before)
    if len(after) and len(before):
        reach, (least, most) = _MOST_WIDENING * (high - low), np.quantile(before, _PRIOR_BULK)
        low, high = np.clip(least, low - reach, low), np.clip(most, high, high + reach)
    return low - 0.03 * (high - low), high + 0.03 * (high - low)
