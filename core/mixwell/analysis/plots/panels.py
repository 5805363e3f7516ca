"""A titled grid of panels, and the style that all plots share.

Panels are placed by fixed margins in inches: matplotlib's layout engines would draw everything twice.
"""

import functools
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

from mixwell.schema.outputs import PlotFormat

# Okabe and Ito's colours, which stay distinct under colour blindness. Orange and red are kept for alarms.
BLUE, ORANGE, RED, INK, GREY, PALE = "#0072b2", "#e69f00", "#d52b00", "#1f2933", "#7b8794", "#b5d5e8"
CHAIN_COLOURS = (BLUE, "#009e73", "#cc79a7", "#56b4e9", "#5d3a9b", "#8c6d31", "#3e4c59", "#a3b800")

_WIDTH = 10.0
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
        yield


class PanelGrid:
    def __init__(
        self,
        format: PlotFormat,
        title: str,
        note: str,
        panels: int,
        *,
        columns: int = 3,
        height: float = 1.5,
        gaps: tuple[float, float] = (0.7, 0.65),
    ) -> None:
        """`height` is a panel's, and `gaps` lie between panels across and down, all in inches."""
        self.columns = min(columns, panels)
        self._format, self._panels = format, panels
        rows = math.ceil(panels / self.columns)
        left, right, top, bottom = 0.9, 0.3, 1.25, 0.6
        tall = top + rows * height + (rows - 1) * gaps[1] + bottom
        width = (_WIDTH - left - right - (self.columns - 1) * gaps[0]) / self.columns
        self.figure = Figure(figsize=(_WIDTH, tall), dpi=120)
        self._grid = self.figure.add_gridspec(
            rows,
            self.columns,
            left=left / _WIDTH,
            right=1 - right / _WIDTH,
            top=1 - top / tall,
            bottom=bottom / tall,
            wspace=gaps[0] / width,
            hspace=gaps[1] / height,
        )
        self.figure.text(0.02, 1 - 0.32 / tall, title, size=13, weight="bold")
        self.figure.text(0.02, 1 - 0.55 / tall, note, color="#52606d")
        self._legend_corner = (0.02, 1 - 0.66 / tall)
        self._letters = int(width * _LETTERS_PER_INCH)

    def panel(self, index: int, title: str = "", x: str = "", y: str = "") -> Axes:
        axes = self.figure.add_subplot(self._grid[index])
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
        file, format = io.BytesIO(), self._format
        options: Any = (
            {"metadata": {"Date": None}} if format == "svg" else {"pil_kwargs": {"compress_level": 3}}
        )
        self.figure.savefig(file, format=format, **options)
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
