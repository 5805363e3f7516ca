"""The distribution of an outcome beside those of its replicates."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from mixwell.analysis.plots import marks
from mixwell.analysis.plots.panels import BLUE, INK, integer_ticks
from mixwell.numerics.arrays import Floats

_DRAWN_REPLICATES = 40
_BINS = 30
_WIDE_BARS = 40  # So many bars stay easy to tell apart.
_MAX_BARS = 200
_MIN_SHARE_IN_BARS = 0.5
_BAR_COLOUR = "#c3cad2"


def draw_outcomes(axes: Axes, observed: Floats, replicates: Floats) -> Artist:
    """`replicates` is replicates × rows. Gives the legend's entry for the data."""
    observed, replicates = marks.finite(observed), replicates[:_DRAWN_REPLICATES]
    span = _bar_span(observed, marks.finite(replicates))
    entry = _bars(axes, observed, replicates, *span) if span else _curves(axes, observed, replicates)
    axes.set_ylim(0, 1.06 * axes.dataLim.ymax or 1)
    return entry


def _bar_span(observed: Floats, replicated: Floats) -> tuple[int, int] | None:
    """The first and last whole number to get a bar, unless the outcome is not whole or spreads too widely."""
    if not (marks.is_discrete(observed) or (marks.is_whole(observed) and marks.is_whole(replicated))):
        return None
    reach = np.quantile(replicated, (0.005, 0.995)).round() if len(replicated) else observed
    least, most = int(min(observed.min(), reach.min())), int(max(observed.max(), reach.max()))
    # A long tail is pooled, so that it does not squeeze the bars that hold nearly all rows.
    low, high = (int(value) for value in np.quantile(observed, (0.02, 0.98), method="nearest"))
    spare = max(_WIDE_BARS - (high - low), 0)
    low = max(least, low - spare // 2)
    high = min(most, max(high, low + _WIDE_BARS))
    if high - low <= _MAX_BARS:
        return low, high
    return (low, low + _WIDE_BARS) if (observed < low + _WIDE_BARS).mean() >= _MIN_SHARE_IN_BARS else None


def _bars(axes: Axes, observed: Floats, replicates: Floats, low: int, high: int) -> Artist:
    """The first and last bar also hold all values beyond them."""
    values = np.arange(low, high + 1)

    def shares(outcomes: Floats) -> Floats:
        places = np.clip(marks.finite(outcomes).round(), low, high).astype(np.int64) - low
        return np.bincount(places, minlength=len(values)) / len(outcomes)

    axes.bar(values, shares(observed), 0.85, color=_BAR_COLOUR)
    places = np.tile(values, len(replicates))
    axes.hlines(np.concatenate(list(map(shares, replicates))), places - 0.42, places + 0.42, BLUE, alpha=0.25)
    everything = np.concatenate([observed, marks.finite(replicates).round()])
    ends = {low: "≤" * bool(everything.min() < low), high: "≥" * bool(everything.max() > high)}
    margin = (high - low) / 12
    inner = [
        int(tick) for tick in integer_ticks().tick_values(low, high) if low + margin < tick < high - margin
    ]
    ticks = sorted({*ends, *inner})
    axes.set_xticks(ticks, [f"{ends.get(tick, '')}{tick}".replace("-", "−") for tick in ticks])
    axes.set_ylabel("share of rows")
    return Patch(color=_BAR_COLOUR)


def _curves(axes: Axes, observed: Floats, replicates: Floats) -> Artist:
    edges = marks.bin_edges(np.concatenate([observed, marks.finite(replicates[:2])]), _BINS)
    # An excess of zeros is the commonest misfit, and a wide bin would hide it.
    if marks.is_whole(observed) and observed.min() == 0 and edges[0] < 0.5 < edges[-1]:
        edges = np.array([-0.5, 0.5, *edges[edges >= 1.5]])
    middles = (edges[1:] + edges[:-1]) / 2
    curves = np.array([marks.bin_density(replicate, edges) for replicate in replicates])
    axes.plot(middles, curves.T, color=BLUE, alpha=0.2, linewidth=0.8)
    axes.set_ylabel("density")
    return axes.plot(middles, marks.bin_density(observed, edges), color=INK, linewidth=2)[0]
