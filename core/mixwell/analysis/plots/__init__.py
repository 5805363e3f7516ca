"""The plots of a job, as PNG or SVG."""

from collections.abc import Callable, Sequence

import numpy as np

from mixwell.analysis.plots import adaptation, effect, forest, mixing, posterior, predictive, prior, proposals
from mixwell.analysis.plots.panels import PanelGrid, style
from mixwell.analysis.plots.source import PlotSource
from mixwell.analysis.selection import unknown_name
from mixwell.data import Data
from mixwell.errors import refusal
from mixwell.model.interface import Model
from mixwell.numerics.arrays import Floats
from mixwell.schema.outputs import PlotFormat, PlotKind
from mixwell.schema.result import Result
from mixwell.storage.draws import Draws

_PLOTS: dict[PlotKind, Callable[[PlotSource], PanelGrid]] = {
    "trace": mixing.trace,
    "steps": proposals.steps,
    "histogram": posterior.histogram,
    "pairs": posterior.pairs,
    "rank": mixing.rank,
    "autocorrelation": mixing.autocorrelation,
    "adaptation": adaptation.adaptation,
    "predictive": predictive.predictive,
    "prior": prior.prior,
    "effect": effect.effect,
    "forest": forest.forest,
    "bagging": posterior.bagging,
}


def plot(
    kind: PlotKind,
    *,
    model: Model,
    data: Data,
    result: Result,
    draws: Draws,
    format: PlotFormat = "png",
    variables: Sequence[str] | None = None,
    against: str | None = None,
    sample_prior: Callable[[], Floats] | None = None,
    of: str | None = None,
    by: str | None = None,
    is_half_width: bool = False,
) -> bytes:
    """The image. A plot that this job cannot give raises `InputError` with the reason."""
    if kind not in _PLOTS:
        raise unknown_name("plot", kind, _PLOTS, "/kind")
    if not draws.layout.groups["posterior"].draws:
        raise refusal("This job kept no draws, so there is nothing to plot.")
    if (of or by) and kind != "effect":
        raise refusal("`of` and `by` are for the `effect` plot.", "/of" if of else "/by")
    with style(), np.errstate(all="ignore"):
        return _PLOTS[kind](
            PlotSource(
                model, data, result, draws, format, variables, against, sample_prior, of, by, is_half_width
            )
        ).render()
