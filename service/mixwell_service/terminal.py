"""Tables, progress and messages for a terminal. Names and labels come from users, so they stay text."""

import math
import sys
import unicodedata
from collections.abc import Callable, Iterable, Sequence

import typer
from rich.cells import cell_len, set_cell_size

from mixwell.schema.result import Estimate
from mixwell_service.client.base import Followed

# What could move the cursor, start a line or reorder one.
_CONTROL_CATEGORIES = ("Cc", "Cs", "Zl", "Zp")
_REORDERING_CLASSES = ("LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI")


def visible(text: str) -> str:
    """With each control character spelt out as its escape."""
    if text.isprintable():  # None of those is printable, and a batch's table has a million characters.
        return text
    return "".join(
        ascii(character)[1:-1]
        if unicodedata.category(character) in _CONTROL_CATEGORIES
        or unicodedata.bidirectional(character) in _REORDERING_CLASSES
        else character
        for character in text
    )


def say(*lines: str, colour: str | None = None, stderr: bool = False) -> None:
    text = "\n".join(map(visible, lines))
    if colour:
        text = typer.style(text, fg=colour)
    typer.echo(text, err=stderr)


def table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    """Lines with names on the left and figures on the right. Nothing is cut to fit a narrow terminal."""
    cells = [[visible(cell) for cell in row] for row in (headers, *rows)]
    first, *others = (max(map(cell_len, column)) for column in zip(*cells, strict=True))
    return [
        "  ".join([set_cell_size(name, first), *map(str.rjust, figures, others)]) for name, *figures in cells
    ]


def figure(value: float | None, spec: str) -> str:
    return "-" if value is None else format(value, spec)


def spread(row: Estimate) -> list[str]:
    """Mean, sd and 90% interval, each down to the sd's third digit."""
    values = (row.mean, row.sd, row.q5, row.q95)
    if not row.sd:
        return [figure(value, ".12g") for value in values]
    last_place = math.floor(math.log10(row.sd)) - 2
    if -7 <= last_place <= 7:
        return [figure(value, f".{max(0, -last_place)}f") for value in values]
    largest = math.floor(math.log10(max(abs(value or 0) for value in values)))
    digits = min(16, largest - last_place)
    return [figure(value, ".2e" if index == 1 else f".{digits}e") for index, value in enumerate(values)]


SPREAD_HEADERS = ("mean", "sd", "5%", "95%")


def follow(wait: Callable[..., Followed], work: Followed) -> Followed:
    """`wait` for a job or a batch to end, with a progress bar if stderr is a terminal."""
    if not sys.stderr.isatty():
        return wait(work)
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = (TextColumn("{task.description:8}"), BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(work.progress.phase, total=1)
        return wait(
            work,
            on_progress=lambda now: bar.update(
                task, completed=now.progress.fraction, description=now.progress.phase
            ),
        )
