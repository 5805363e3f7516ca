"""Users' names, made fit for a file format and kept distinct."""

import re
from collections.abc import Callable, Iterable, Sequence

INDEX_NAMES = ("chain", "draw")


def distinct(names: Sequence[str], taken: Iterable[str] = (), clean: Callable[[str], str] = str) -> list[str]:
    """A name that needs no change keeps it. Any other is cleaned, and gains `_`, `_2`, … on a clash."""
    used = set(taken)
    unchanged = {name for name in names if clean(name) == name} - used
    repeats: dict[str, int] = {}
    result = []
    for name in names:
        stem = candidate = clean(name)
        while candidate in used or (candidate != name and candidate in unchanged):
            repeats[stem] = repeats.get(stem, 0) + 1
            candidate = f"{stem}_{repeats[stem] if repeats[stem] > 1 else ''}"
        used.add(candidate)
        result.append(candidate)
    return result


def spreadsheet_text(name: str) -> str:
    """A leading apostrophe keeps a spreadsheet from reading the cell as a formula."""
    return f"'{name}" if re.match(r"\s*[=+\-@＝＋－＠]|[\t\r\n]", name) else name


def netcdf_name(name: str) -> str:
    """A slash would start a group; netCDF forbids control characters, and HDF5 a lone dot."""
    return re.sub(r"[/\x00-\x1f\x7f]|^\.?$", "_", name)
