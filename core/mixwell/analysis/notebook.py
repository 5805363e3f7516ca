"""Images and pages that are plain bytes and text to a program, and that a notebook shows."""

import html

from mixwell.schema.outputs import PlotFormat


class Png(bytes):
    def _repr_png_(self) -> bytes:
        return bytes(self)

    def __repr__(self) -> str:
        return f"<PNG image of {len(self):,} bytes>"


class Svg(bytes):
    def _repr_svg_(self) -> str:
        return self.decode()

    def __repr__(self) -> str:
        return f"<SVG image of {len(self):,} bytes>"


class Page(str):
    def _repr_html_(self) -> str:
        # In a frame, so that its styles stay out of the notebook's.
        size = "width: 100%; height: 40rem; border: 0"
        return f'<iframe sandbox title="Report" style="{size}" srcdoc="{html.escape(self)}"></iframe>'

    def __repr__(self) -> str:
        return f"<HTML page of {len(self):,} characters>"


IMAGES: dict[PlotFormat, type[bytes]] = {"png": Png, "svg": Svg}
