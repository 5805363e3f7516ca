"""Axes that draw their ticks directly.

matplotlib builds five artists for each tick, which takes most of the time of a small panel. Ours have major
ticks only, below and to the left, all alike. Locators, formatters and all else are matplotlib's.
"""

from typing import Any

import numpy as np
from matplotlib import axis, rcParams, ticker
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.patches import Patch, StepPatch
from matplotlib.path import Path
from matplotlib.text import Text
from matplotlib.transforms import Bbox, IdentityTransform

_LENGTH, _PAD, _WIDTH = 3.5, 3.5, 0.8  # Of a tick, in points.


class _PlainAxis(axis.Axis):
    majorTicks: Any = ()
    minorTicks: Any = ()
    _along: int
    _alignment: dict[str, Any]

    def get_major_ticks(self, numticks: int | None = None) -> list[axis.Tick]:
        return []

    get_minor_ticks = get_major_ticks

    def set_ticklabels(self, labels: Any, **style: Any) -> list[Text]:
        self.set_major_formatter(ticker.FixedFormatter(list(labels)))
        self._label_style = {name: value for name, value in style.items() if name != "minor"}
        return []

    def draw(self, renderer: RendererBase) -> None:
        values = np.asarray(self.get_majorticklocs(), float)
        formatter = self.get_major_formatter()
        labels = formatter.format_ticks(values.tolist())
        to_display = self.axes.get_yaxis_transform() if self._along else self.axes.get_xaxis_transform()
        points = to_display.transform(np.outer(values, np.eye(2)[self._along]))
        low, high = self.axes.bbox.get_points()[:, self._along]
        shown = np.flatnonzero(
            (low - 1e-6 <= points[:, self._along]) & (points[:, self._along] <= high + 1e-6)
        )
        # A point's length, in the direction away from the panel.
        outward = -np.eye(2)[1 - self._along] * self.axes.figure.dpi / 72
        length = self.get_tick_params().get("length", _LENGTH)
        if length and len(shown):
            self._draw_marks(renderer, points[shown], length * outward)
        boxes = [self.axes.bbox]
        self.offsetText.set_text(formatter.get_offset())
        text = self._tick_label()
        for index in shown:
            text.set_text(labels[index])
            text.set_position(points[index] + (length + _PAD) * outward)
            text.draw(renderer)
            if self.label.get_text() or self.offsetText.get_text():
                boxes.append(text.get_window_extent(renderer))
        left, bottom = Bbox.union(boxes).p0 + self.labelpad * outward
        self.label.set_x(left) if self._along else self.label.set_y(bottom)
        self.offsetText.set_y(self.axes.bbox.y1 - _PAD * outward[0] if self._along else bottom)
        self.label.draw(renderer)
        self.offsetText.draw(renderer)

    def _draw_marks(self, renderer: RendererBase, points: Any, reach: Any) -> None:
        pen = renderer.new_gc()
        pen.set_foreground(rcParams["xtick.color"])
        pen.set_linewidth(_WIDTH)
        ends = np.stack([points, points + reach], axis=1).reshape(-1, 2)
        renderer.draw_path(pen, Path(ends, [Path.MOVETO, Path.LINETO] * len(points)), IdentityTransform())
        pen.restore()

    def _tick_label(self) -> Text:
        text = Text(
            color=rcParams["xtick.labelcolor"], fontsize=rcParams["xtick.labelsize"], **self._alignment
        )
        text.update(getattr(self, "_label_style", {}))
        text.set_figure(self.axes.figure)
        return text


class _XAxis(_PlainAxis, axis.XAxis):
    _along, _alignment = 0, {"horizontalalignment": "center", "verticalalignment": "top"}


class _YAxis(_PlainAxis, axis.YAxis):
    _along, _alignment = 1, {"horizontalalignment": "right", "verticalalignment": "center_baseline"}


class PlainAxes(Axes):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for side in ("bottom", "left"):  # matplotlib leaves this to the first tick.
            self.spines[side].set_position(("outward", 0))

    def _init_axis(self) -> None:
        """As in matplotlib's example of a custom projection."""
        self.xaxis, self.yaxis = _XAxis(self, clear=False), _YAxis(self, clear=False)
        for side, own in (("bottom", self.xaxis), ("left", self.yaxis)):
            self.spines[side].register_axis(own)

    def add_patch(self, p: Patch) -> Patch:
        """A histogram's corners give its extent. matplotlib would treat each of its sides as a curve."""
        if not isinstance(p, StepPatch):
            return super().add_patch(p)
        self.add_artist(p)
        self.update_datalim(p.get_path().vertices)
        return p
