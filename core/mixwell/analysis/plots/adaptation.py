"""What warm-up did: step size, acceptance, and the spectrum of the covariance that it found."""

import numpy as np

from mixwell.analysis.plots import marks
from mixwell.analysis.plots.panels import BLUE, PanelGrid, integer_ticks, positive_y_axis
from mixwell.analysis.plots.source import PlotSource
from mixwell.errors import refusal
from mixwell.numerics.arrays import Floats
from mixwell.schema.result import Spectrum


def adaptation(source: PlotSource) -> PanelGrid:
    if not source.has("adaptation"):
        raise refusal("This job had no warm-up, so there is no adaptation to plot.")
    steps, sizes, rates = source.load_named("adaptation", ["step", "step_size", "acceptance_rate"])
    spectrum = source.result.diagnostics.spectrum
    note = "Step size and acceptance should level off, alike in all chains, before warm-up ends."
    grid = PanelGrid(source.format, "Adaptation", note, 3 if spectrum else 2, height=2.4)
    size_axes = grid.panel(0, "Step size", x="warm-up step")
    rate_axes = grid.panel(1, "Acceptance rate", x="warm-up step")
    for chain, (step, size, rate) in enumerate(zip(steps, sizes, rates, strict=True)):
        for axes, values in ((size_axes, size), (rate_axes, _smoothed(rate))):
            axes.plot(
                step, values, "." if len(step) == 1 else "-", color=marks.chain_colour(chain), linewidth=1
            )
    if (sizes > 0).any():
        positive_y_axis(size_axes)
    rate_axes.set_ylim(-0.02, 1.02)
    if spectrum:
        _draw_spectrum(grid, spectrum, source.model.dimension)
    grid.legend(marks.chain_legend(len(steps)))
    return grid


def _smoothed(rates: Floats) -> Floats:
    """A running mean over a tenth of warm-up, since the rate of a few steps is mostly noise."""
    window = np.ones(len(rates) // 20 * 2 + 1)
    return np.convolve(rates, window, "same") / np.convolve(np.ones(len(rates)), window, "same")


def _draw_spectrum(grid: PanelGrid, spectrum: Spectrum, dimension: int) -> None:
    values = np.array([value for value in spectrum.eigenvalues if value and value > 0])
    order = "largest first" if len(spectrum.eigenvalues) >= dimension else "the largest and the smallest"
    axes = grid.panel(2, "Spectrum", x=f"eigenvalues, {order}")
    if spectrum.condition_number:
        pattern = ",.0f" if spectrum.condition_number < 1e6 else ".2g"
        axes.set_title(
            f"condition {spectrum.condition_number:{pattern}}", loc="right", size=8.5, weight="normal"
        )
    axes.plot(
        np.arange(1, len(values) + 1), values, "o", color=BLUE, markersize=5 if len(values) < 30 else 2.5
    )
    axes.xaxis.set_major_locator(integer_ticks())
    if len(values):
        positive_y_axis(axes)
