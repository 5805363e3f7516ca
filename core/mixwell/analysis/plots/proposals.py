"""A close-up of what a random walk proposed and what it accepted."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.lines import Line2D

from mixwell.analysis.plots import marks
from mixwell.analysis.plots.panels import BLUE, GREY, INK, ORANGE, PanelGrid, integer_ticks
from mixwell.analysis.plots.source import PlotSource, Scalar
from mixwell.analysis.selection import stored_group
from mixwell.errors import refusal
from mixwell.numerics.arrays import Flags, Floats

_STEPS = 20
_SEARCHED_STEPS = 5000
_WANTED_OF_EACH = 4


@dataclass(frozen=True)
class Proposals:
    """A random walk's steps for one scalar. Each array is chains × steps."""

    current: Floats
    proposed: Floats
    accepted: Floats
    log_density: Floats
    """Of the proposal; NaN outside the domain."""


def read_proposals(source: PlotSource, scalars: Sequence[Scalar]) -> dict[str, Proposals]:
    """For those of the scalars that are parameters."""
    names = [scalar.name for scalar in scalars if scalar.variable.kind == "parameter"]
    stored = [f"{role}.{name}" for name in names for role in ("current", "proposal")]
    accepted, log_density, *values = source.load_named("proposals", ["accepted", "proposal_lp", *stored])
    return {
        name: Proposals(values[2 * i], values[2 * i + 1], accepted, log_density)
        for i, name in enumerate(names)
    }


def steps(source: PlotSource) -> PanelGrid:
    stored_group(source.draws.layout, "proposals")
    parameters = [v for v in source.draws.layout.groups["posterior"].variables if v.kind == "parameter"]
    shown = source.scalars_to_show(3, most=8, among=parameters)
    walks = read_proposals(source, shown.scalars)
    first = next(iter(walks.values()))
    if not first.accepted.size:
        raise refusal("This job took no steps after warm-up.")
    window = _window(first.accepted[0] == 1)
    numbers = np.arange(window.start, window.stop)
    accepted, outside = first.accepted[0, window] == 1, np.isnan(first.log_density[0, window])
    kinds = {
        "accepted": (accepted, BLUE, "o", False),
        "rejected": (~accepted & ~outside, ORANGE, "X", False),
        "rejected: outside the domain": (~accepted & outside, GREY, "s", True),
    }
    note = (
        f"{len(numbers)} steps of chain 0. After a rejection the chain stays, and that value is drawn again."
    )
    grid = PanelGrid(
        source.format,
        "Proposals",
        note + shown.note,
        len(walks),
        columns=1,
        height=3.2 if len(walks) == 1 else 1.6,
    )
    for index, (scalar, walk) in enumerate(zip(shown.scalars, walks.values(), strict=True)):
        axes = grid.panel(index, scalar.name, x="step" if grid.is_bottom(index) else "")
        current, proposed = walk.current[0, window], walk.proposed[0, window]
        after = np.where(accepted, proposed, current)
        path = [current[0], *after, after[-1]]
        axes.step(
            [numbers[0] - 0.7, *numbers, numbers[-1] + 0.7], path, where="post", color=INK, linewidth=1.5
        )
        for which, colour, marker, hollow in kinds.values():
            axes.vlines(numbers[which], current[which], proposed[which], colour, ":", linewidth=1.2, zorder=1)
            face = "white" if hollow else colour
            axes.plot(
                numbers[which], proposed[which], marker, color=colour, markerfacecolor=face, markersize=7
            )
        axes.set_xticks(numbers[:: 1 if window.stop < 1000 else 2])
        axes.margins(x=0.01, y=0.1)
        if scalar.variable.dtype != "float":
            axes.yaxis.set_major_locator(integer_ticks(12))
    keys = {label: marks.legend_marker(*look) for label, (which, *look) in kinds.items() if which.any()}  # type: ignore[arg-type]
    grid.legend({"the chain": Line2D([], [], color=INK, linewidth=1.5), **keys})
    return grid


def _window(accepted: Flags) -> slice:
    """The first window with a few accepted and a few rejected steps, or the one that comes nearest."""
    length = min(_STEPS, len(accepted))
    accepts = np.convolve(accepted[:_SEARCHED_STEPS], np.ones(length), "valid")
    start = int(np.minimum(np.minimum(accepts, length - accepts), _WANTED_OF_EACH).argmax())
    return slice(start, start + length)
