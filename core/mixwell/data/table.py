"""What every source of data shares: column names, size limits and errors about the whole table."""

import unicodedata
from collections.abc import Iterable

import numpy as np

from mixwell.data.column import Column, Data
from mixwell.errors import InputError, LimitError, Problem
from mixwell.schema.limits import Limits

DEFAULT_LIMITS = Limits()
MAX_COLUMNS = 10_000
DUPLICATE = "is there more than once. Give each column its own name."
HOLDS_TIMES = "holds periods or intervals of time. Give them as numbers, such as days, or as text."


def table_error(detail: str, row: int | None = None) -> InputError:
    return InputError(Problem(detail=detail, pointer="/data", row=row))


def clean_name(name: str) -> str:
    valid = name.encode(errors="replace").decode()  # JSON can spell half a surrogate pair.
    return " ".join(unicodedata.normalize("NFC", valid).split())


def check_size(size: int, limits: Limits) -> None:
    limits.enforce("max_table_bytes", size, "The data's size in bytes, once read,", "/data")


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        detail = f"The data has more than {MAX_COLUMNS:,} columns. Send only those that the model uses."
        raise LimitError(Problem(detail=detail, pointer="/data"))


def collect(columns: Iterable[Column], limits: Limits) -> Data:
    """By name. A name that is given twice is refused when it is used."""
    data: dict[str, Column] = {}
    size = 0
    for count, column in enumerate(columns, 1):
        size += column.nbytes
        check_size(size, limits)
        check_width(count)
        if column.name in data:
            column = Column.unusable(column.name, len(np.atleast_1d(column.cells)), DUPLICATE)
        data[column.name] = column
    return data
