"""What the plots share: subsampling, histogram bins, points and legend entries."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from mixwell.analysis.plots.panels import CHAIN_COLOURS
from mixwell.numerics.arrays import Floats, Ints

_MAX_BARS = 60
_ROW_BINS, _MIN_ROWS_PER_BIN = 20, 15
_MAX_INTEGER = 1e12  # Every large enough double is whole, whatever it measures.
_MAX_VECTOR_POINTS = 200  # More are rasterised, to keep an SVG small.


def finite(values: Floats) -> Floats:
    return values[np.isfinite(values)]


def subsample(count: int, most: int) -> Ints:
    """Up to `most` indices in order; at random, since a fixed stride could alias a period in the data."""
    if count <= most:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, most, replace=False))


def is_whole(values: Floats) -> bool:
    return bool(len(values) and np.abs(values).max() < _MAX_INTEGER and (values == np.round(values)).all())


def is_discrete(values: Floats) -> bool:
    """Whether finite values are whole numbers, few enough for a bar each."""
    return is_whole(values) and bool(np.ptp(values) <= _MAX_BARS)


def jittered(values: Floats, seed: int = 0) -> Floats:
    """Adds noise to discrete values, so that equal ones do not hide each other."""
    if not is_discrete(finite(values)):
        return values
    return values + np.random.default_rng(seed).uniform(-0.25, 0.25, values.shape)


def robust_range(values: Floats) -> tuple[float, float]:
    """The range of finite values, less any outliers that would squeeze the rest into a sliver."""
    least, low, high, most = np.quantile(values, (0, 0.02, 0.98, 1))
    if high > low:
        least, most = max(least, low - 0.75 * (high - low)), min(most, high + 0.75 * (high - low))
    if most - least <= max(1e-13 * abs(most), 1e-280):  # Too narrow for matplotlib to place ticks in.
        margin = 1e-3 * abs(most) if abs(most) > 1e-270 else 0.5
        return least - margin, most + margin
    return least, most


def bin_edges(values: Floats, bins: int = 40) -> Floats:
    """For finite values. Whole numbers get bins of a whole width, so each spans as many integers."""
    if is_discrete(values):
        return np.arange(values.min() - 0.5, values.max() + 1)
    low, high = robust_range(values)
    bins = int(np.clip(np.sqrt(len(values)), 8, bins))
    if is_whole(values):
        width = np.ceil((high - low) / bins)
        return np.arange(np.floor(low) - 0.5, high + width, width)
    return np.linspace(low, high, bins + 1)


def bins_along(x: Floats, apart: bool) -> tuple[Ints, bool]:
    """Each row's bin, and whether each value has its own. Otherwise the bins hold equally many rows."""
    bins = np.unique(x, return_inverse=True)[1]
    if apart or bins.max() < _ROW_BINS:
        return bins, True
    count = int(np.clip(len(x) // _MIN_ROWS_PER_BIN, 2, _ROW_BINS))
    cuts = np.quantile(x, np.linspace(0, 1, count + 1)[1:-1])
    return np.unique(np.searchsorted(cuts, x), return_inverse=True)[1], False


def bin_density(values: Floats, edges: Floats) -> Floats:
    """A density of all the values, those outside the edges included."""
    return np.asarray(np.histogram(values, edges)[0] / (max(len(values), 1) * np.diff(edges)))


def dots(axes: Axes, x: Floats | Ints, y: Floats, colour: str, size: float = 3, alpha: float = 0.4) -> Line2D:
    (line,) = axes.plot(x, y, "o", color=colour, markersize=size, markeredgewidth=0, alpha=alpha)
    line.set_rasterized(len(y) > _MAX_VECTOR_POINTS)
    return line


def hide_y_axis(axes: Axes) -> None:
    axes.set_yticks([])
    axes.spines["left"].set_visible(False)


def legend_marker(colour: str, marker: str = "o", hollow: bool = False) -> Line2D:
    """A legend's entry for a kind of point."""
    return Line2D(
        [], [], color=colour, marker=marker, linestyle="", markerfacecolor="white" if hollow else colour
    )


def chain_colour(chain: int) -> str:
    return CHAIN_COLOURS[chain % len(CHAIN_COLOURS)]


def chain_legend(chains: int) -> dict[str, Artist]:
    """Past the number of colours they repeat, and a legend would mislead."""
    if chains > len(CHAIN_COLOURS):
        return {f"{chains} chains; colours repeat": Line2D([], [], linestyle="")}
    return {f"chain {c}": Line2D([], [], color=chain_colour(c), linewidth=2) for c in range(chains)}
