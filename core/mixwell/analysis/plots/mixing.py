"""Plots of how well the chains mix: trace, rank and autocorrelation.

Rank plots are from Vehtari et al. (2021), which `analysis.diagnostics` cites.
"""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from mixwell.analysis.autocorrelation import autocovariances
from mixwell.analysis.plots import marks
from mixwell.analysis.plots.panels import CHAIN_COLOURS, GREY, ORANGE, PanelGrid, blank, integer_ticks
from mixwell.analysis.plots.proposals import read_proposals
from mixwell.analysis.plots.source import PlotSource
from mixwell.numerics.arrays import Flags, Floats, Ints

_TRACE_POINTS = 4000  # For each panel, over all chains.
_RANK_BINS = 20
_MAX_DISCRETE_LINE = 200  # A longer line between a few levels would fill the panel, so dots are drawn.
_MAX_MARKED_DRAWS = 50
_NEGLIGIBLE_CORRELATION = 0.05


def trace(source: PlotSource) -> PanelGrid:
    shown = source.scalars_to_show(10)
    values = source.load(shown)
    count, chains, length = values.shape
    note = "Healthy chains overlap in one level band, with no drift and no flat windows." + shown.note
    grid = PanelGrid(
        source.format, "Trace", note, count, columns=1 if count < 4 else 2, height=3 if count == 1 else 1.25
    )
    entries = marks.chain_legend(chains)
    proposals = read_proposals(source, shown.scalars) if source.has("proposals") else {}
    # Over rejected proposals, a faint line would take on their colour.
    line: Any = {"linewidth": 1.0} if proposals else {"linewidth": 0.6, "alpha": 0.75}
    for index, (scalar, draws) in enumerate(zip(shown.scalars, values, strict=True)):
        axes = grid.panel(index, scalar.name, x="draw" if grid.is_bottom(index) else "")
        axes.set_xlim(-0.01 * length, 1.01 * length)
        discrete = scalar.variable.dtype != "float" and marks.is_discrete(marks.finite(draws))
        if discrete:
            axes.yaxis.set_major_locator(integer_ticks(16 if count == 1 else 6))
        for chain, path in enumerate(draws):
            colour = marks.chain_colour(chain)
            if discrete and length > _MAX_DISCRETE_LINE:
                kept = marks.subsample(length, _TRACE_POINTS // chains)
                marks.dots(axes, kept, path[kept] + _jitter(len(kept), chain, 0.0, 0.3), colour, 2.5, 0.6)
            else:
                kept = _downsample(path, max(300, _TRACE_POINTS // chains))
                marker = "." if length < _MAX_MARKED_DRAWS else ""
                axes.plot(kept, path[kept], color=colour, marker=marker, rasterized=True, **line)
        if steps := proposals.get(scalar.name):
            _draw_rejected(axes, steps.proposed, steps.accepted == 0, length, discrete)
            entries["rejected proposal"] = marks.legend_marker(ORANGE)
    grid.legend(entries)
    return grid


def _jitter(count: int, seed: int, low: float, high: float) -> Floats:
    return np.random.default_rng(seed).uniform(low, high, count)


def _downsample(path: Floats, most: int) -> Ints:
    """Indices of a line that looks the same at this size: the lowest and highest draw of each window."""
    if len(path) <= most:
        return np.arange(len(path))
    width = -(-2 * len(path) // most)
    windows = np.pad(path, (0, -len(path) % width), mode="edge").reshape(-1, width)
    ends = np.sort([windows.argmin(axis=1), windows.argmax(axis=1)], axis=0)
    return np.asarray((ends + width * np.arange(len(windows))).T.ravel())


def _draw_rejected(axes: Axes, proposed: Floats, rejected: Flags, length: int, discrete: bool) -> None:
    chain, step = np.nonzero(rejected & np.isfinite(proposed))
    kept = marks.subsample(len(step), _TRACE_POINTS // 2)
    if not len(kept):
        return
    y = proposed[chain[kept], step[kept]]
    low, high = axes.get_ylim()
    near, far = np.quantile(y, (0.01, 0.99))
    # Proposals may land far out; the chains must still fill a fair part of the panel.
    axes.set_ylim(max(min(low, near - 0.4 * discrete), 2 * low - high), min(max(high, far), 2 * high - low))
    if discrete:
        y = y + _jitter(len(y), 0, -0.3, -0.04)
    marks.dots(axes, step[kept] * (length / proposed.shape[1]), y, ORANGE, 2.2, 0.5).set_zorder(1)


def rank(source: PlotSource) -> PanelGrid:
    shown = source.scalars_to_show(9)
    values = source.load(shown)
    count, chains, length = values.shape
    if chains == 1 and length > 1:
        values, chains, length = values[:, :, : length // 2 * 2].reshape(count, 2, -1), 2, length // 2
        labels = ["first half", "last half"]
    else:
        labels = [f"chain {chain}" for chain in range(chains)]
    note = "Where each chain's draws rank among all. Healthy chains give flat bars, near the dashed line."
    height = float(np.clip(0.35 * chains, 1.4 if count > 1 else 3, 4))
    grid = PanelGrid(source.format, "Ranks", note + shown.note, count, height=height, gaps=(0.3, 0.65))
    for index, (scalar, draws) in enumerate(zip(shown.scalars, values, strict=True)):
        axes = grid.panel(index, scalar.name, x="rank, as a percentile" if grid.is_bottom(index) else "")
        if np.isnan(draws).any():
            blank(axes, "not finite in every draw")
            continue
        shares = _rank_shares(draws)
        scale = 0.9 / max(shares.max(), 1.5)
        for chain, bars in enumerate(shares):
            edges, colour = np.linspace(0, 100, len(bars) + 1), marks.chain_colour(chain)
            axes.stairs(bars * scale - chain, edges, baseline=-chain, fill=True, color=colour, alpha=0.75)
        axes.hlines(scale - np.arange(chains), 0, 100, color="black", linestyle="--", linewidth=0.6)
        named = range(0, chains, -(-chains // len(CHAIN_COLOURS))) if index % grid.columns == 0 else range(0)
        axes.set_yticks([0.4 - chain for chain in named], [labels[chain] for chain in named])
        axes.tick_params(axis="y", length=0)
        axes.set(xlim=(0, 100), ylim=(1 - chains, 1))
    return grid


def _rank_shares(draws: Floats) -> Floats:
    """Chains × bins, each 1 on average. Ties are broken at random, so that a discrete variable looks flat."""
    chains, length = draws.shape
    bins = min(_RANK_BINS, length)
    shuffled = np.random.default_rng(0).permutation(draws.size)
    owners = shuffled[draws.ravel()[shuffled].argsort()] // length
    counts = np.bincount(owners * bins + np.arange(draws.size) * bins // draws.size, minlength=chains * bins)
    return np.asarray(counts.reshape(chains, bins) * bins / length)


def autocorrelation(source: PlotSource) -> PanelGrid:
    shown = source.scalars_to_show(9)
    values = source.load(shown)
    count, chains, length = values.shape
    note = "How much a draw resembles the one so many draws before. The sooner it falls to 0, the better."
    grid = PanelGrid(
        source.format, "Autocorrelation", note + shown.note, count, height=3 if count == 1 else 1.4
    )
    for index, (scalar, draws) in enumerate(zip(shown.scalars, values, strict=True)):
        axes = grid.panel(index, scalar.name, x="lag" if grid.is_bottom(index) else "")
        moving = [chain for chain in range(chains) if np.ptp(draws[chain]) > 0]
        if not moving:
            blank(axes, "not finite in every draw" if np.isnan(draws).any() else "no chain moved")
            continue
        curves = np.array([_correlations(draws[chain]) for chain in moving])
        faded = np.flatnonzero(np.abs(curves.mean(axis=0)) < _NEGLIGIBLE_CORRELATION)
        last = min(max(20, 3 * faded[0] if len(faded) else length), max(length // 2, 1))
        lags = np.unique(np.linspace(0, last, 300).astype(int))
        axes.axhline(0, color=GREY, linewidth=0.6)
        for chain, curve in zip(moving, curves, strict=True):
            axes.plot(lags, curve[lags], color=marks.chain_colour(chain), linewidth=1)
        axes.set(xlim=(0, last), ylim=(min(-0.2, curves[:, lags].min() - 0.05), 1.02))
        axes.xaxis.set_major_locator(integer_ticks())
    grid.legend(marks.chain_legend(chains))
    return grid


def _correlations(path: Floats) -> Floats:
    covariances = autocovariances(((path - path.mean()) / np.ptp(path))[None])
    return np.asarray(covariances / covariances[0])
