"""A titled grid of panels, and the style that all plots share.

Panels are placed by fixed margins in inches: matplotlib's layout engines would draw everything twice.
"""

import functools
import gc
import io
import math
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
from matplotlib import font_manager, ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mixwell.analysis.plots.axes import PlainAxes
from mixwell.analysis.plots.svg import as_svg
from mixwell.schema.outputs import PlotFormat

# Okabe and Ito's colours, which stay distinct under colour blindness. Orange and red are kept for alarms.
BLUE, ORANGE, RED, INK, GREY, PALE = "#0072b2", "#e69f00", "#d52b00", "#1f2933", "#7b8794", "#b5d5e8"
CHAIN_COLOURS = (BLUE, "#009e73", "#cc79a7", "#56b4e9", "#5d3a9b", "#8c6d31", "#3e4c59", "#a3b800")

WIDTH, _EDGE = 10.0, 0.2
_TITLE_SHARE = 0.7  # A title has fewer letters to the inch than a panel's.
_MAX_TICK_LABELS = 12
_STYLE: Any = {
    "text.parse_math": False,  # A user's `$` is a dollar sign.
    "svg.fonttype": "none",
    "svg.hashsalt": "mixwell",
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "font.size": 9,
    "text.color": INK,
    "axes.edgecolor": GREY,
    "axes.labelcolor": INK,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 9.5,
    "axes.titleweight": "bold",
    "axes.titley": 1.0,
    "axes.formatter.limits": (-4, 6),
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "legend.frameon": False,
    "lines.linewidth": 1.2,
}
_LETTERS_PER_INCH = 11.5
_drawing = threading.Lock()


@contextmanager
def style() -> Iterator[None]:
    """Sets matplotlib's settings, which are global, for one plot at a time, and then restores them."""
    with _drawing, mpl.rc_context(), warnings.catch_warnings():
        mpl.rcdefaults()
        mpl.rcParams.update(_STYLE)
        warnings.filterwarnings("ignore", "Glyph .* missing from font")  # An SVG's viewer has its own fonts.
        # A figure is many small objects that all die together. Collections meanwhile would free nothing.
        collects = gc.isenabled()
        gc.disable()
        try:
            yield
        finally:
            if collects:
                gc.enable()


class PanelGrid:
    def __init__(
        self,
        format: PlotFormat,
        title: str,
        note: str,
        panels: int,
        *,
        columns: int = 3,
        height: float | Sequence[float] = 1.5,
        gaps: tuple[float, float] = (0.7, 0.65),
        margins: tuple[float, float] = (0.9, 0.3),
        width: float = WIDTH,
    ) -> None:
        """All in inches: a panel's `height` or each row's, `gaps` across and down, side `margins`."""
        self.columns = min(columns, panels)
        self._format, self._panels = format, panels
        rows = math.ceil(panels / self.columns)
        heights = height if isinstance(height, Sequence) else [height] * rows
        (left, right), top, bottom = margins, 1.25, 0.6
        tall = top + sum(heights) + (rows - 1) * gaps[1] + bottom
        across = (width - left - right - (self.columns - 1) * gaps[0]) / self.columns
        self.figure = Figure(figsize=(width, tall), dpi=120)
        self._grid = self.figure.add_gridspec(
            rows,
            self.columns,
            left=left / width,
            right=1 - right / width,
            top=1 - top / tall,
            bottom=bottom / tall,
            wspace=gaps[0] / across,
            hspace=gaps[1] * rows / sum(heights),
            height_ratios=heights,
        )
        self._letters, edge = int(across * _LETTERS_PER_INCH), _EDGE / width
        heading = self.shorten(title, _TITLE_SHARE * width / across)
        self.figure.text(edge, 1 - 0.32 / tall, heading, size=13, weight="bold")
        self.figure.text(edge, 1 - 0.55 / tall, note, color="#52606d")
        self._legend_corner = (edge, 1 - 0.66 / tall)

    def panel(self, index: int, title: str = "", x: str = "", y: str = "") -> Axes:
        axes = self.figure.add_subplot(self._grid[index], axes_class=PlainAxes)
        axes.set(title=self.shorten(title), xlabel=self.shorten(x), ylabel=y)
        axes.locator_params(nbins=5)
        axes.yaxis.offsetText.set_horizontalalignment("right")  # A factor such as 1e−20, clear of the title.
        return axes

    def is_bottom(self, index: int) -> bool:
        """Whether no panel lies below this one."""
        return index + self.columns >= self._panels

    def shorten(self, text: str, share: float = 1.0) -> str:
        """A user's text, escaped, and cut in the middle to fit a `share` of a panel's width."""
        text = "".join(_escaped(letter, self._format) for letter in text)
        half = max(5, int(self._letters * share / 2))
        return text if len(text) <= 2 * half + 1 else f"{text[:half]}…{text[-half:]}"

    def label_ticks(self, axes: Axes, places: Mapping[str, float]) -> None:
        """Users' labels along the x axis, as many as fit."""
        shown = list(places)[:: -(-len(places) // _MAX_TICK_LABELS)]
        is_crowded = len(shown) * max(map(len, shown)) > self._letters
        short = [self.shorten(label, 1.2 / len(shown)) for label in shown]
        axes.set_xticks(
            [places[label] for label in shown], short, rotation=25 * is_crowded, size=8 - is_crowded
        )

    def legend(self, entries: Mapping[str, Artist]) -> None:
        self.figure.legend(
            list(entries.values()),
            list(entries),
            loc="upper left",
            bbox_to_anchor=self._legend_corner,
            ncols=len(entries),
            borderaxespad=0,
            borderpad=0,
            handletextpad=0.5,
            columnspacing=1.4,
        )

    def render(self) -> bytes:
        if self._format == "svg":
            return as_svg(self.figure)
        file = io.BytesIO()
        self.figure.savefig(file, format="png", pil_kwargs={"compress_level": 3})
        return file.getvalue()


def _escaped(letter: str, format: PlotFormat) -> str:
    """XML forbids control characters, and a PNG would show all that its font lacks as the same box."""
    if letter.isprintable() and (format == "svg" or ord(letter) in _glyphs()):
        return letter
    return f"<U+{ord(letter):04X}>"


@functools.cache
def _glyphs() -> frozenset[int]:
    return frozenset(font_manager.get_font(font_manager.findfont("DejaVu Sans")).get_charmap())


def positive_y_axis(axes: Axes) -> None:
    """A y axis from 0, or a log axis if y spans a factor of ten. Its default labels would need mathtext."""
    low, high = axes.dataLim.minposy, axes.dataLim.ymax
    if high < 10 * low:
        axes.set_ylim(0, 1.1 * high)
        return
    axes.set_ylim(low / 1.5, high * 1.5)
    axes.set_yscale("log")
    steps: Sequence[float] = (1, 2, 5) if high < 100 * low else (1,)
    axes.yaxis.set_major_locator(ticker.LogLocator(subs=steps, numticks=7))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_locator(ticker.NullLocator())


def integer_ticks(most: int = 6) -> ticker.Locator:
    return ticker.MaxNLocator(most, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1)


def blank(axes: Axes, reason: str) -> None:
    axes.text(0.5, 0.5, reason, ha="center", va="center", color=GREY, transform=axes.transAxes)
    axes.set(xticks=[], yticks=[])
