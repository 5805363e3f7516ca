"""A figure as SVG, by matplotlib's renderer with its two slowest steps made cheaper."""

# mypy: allow-untyped-calls

import base64
import functools
import io
from typing import Any

from matplotlib.backends.backend_mixed import MixedModeRenderer
from matplotlib.backends.backend_svg import RendererSVG
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.image import imsave
from matplotlib.textpath import text_to_path

_POINTS_PER_INCH = 72
_RASTER_DPI = 100  # Of the clouds of points and the traces inside it: the width at which a report shows them.


class _Renderer(RendererSVG):
    def get_text_width_height_descent(
        self, s: str, prop: FontProperties, ismath: Any
    ) -> tuple[float, float, float]:
        return _measured(s, prop.copy())

    def draw_image(self, gc: Any, x: float, y: float, im: Any, transform: Any = None) -> None:
        """Only for what was rasterised, which needs no clip or transform. The usual compression is slow."""
        if not im.size:
            return
        file = io.BytesIO()
        imsave(file, im, format="png", origin="lower", pil_kwargs={"compress_level": 1})
        height, width = (size * _POINTS_PER_INCH / self.image_dpi for size in im.shape[:2])
        box = {"x": x, "y": self.height - y - height, "width": width, "height": height}
        link = "data:image/png;base64," + base64.b64encode(file.getbuffer()).decode()
        attributes = {name: f"{value:.3f}" for name, value in box.items()} | {"xlink:href": link}
        self.writer.element("image", attrib=attributes)


@functools.lru_cache(maxsize=4096)
def _measured(text: str, font: FontProperties) -> tuple[float, float, float]:
    """matplotlib forgets these with each figure, though most are the same few numbers."""
    return text_to_path.get_text_width_height_descent(text, font, False)


def as_svg(figure: Figure) -> bytes:
    text, (width, height) = io.StringIO(), figure.get_size_inches()
    figure.dpi = _POINTS_PER_INCH
    size = width * _POINTS_PER_INCH, height * _POINTS_PER_INCH
    vector = _Renderer(*size, text, image_dpi=_RASTER_DPI, metadata={"Date": None})
    renderer: Any = MixedModeRenderer(figure, width, height, _RASTER_DPI, vector)
    figure.draw(renderer)
    renderer.finalize()
    return text.getvalue().encode()
