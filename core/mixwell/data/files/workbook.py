"""Excel workbooks. The sheet is written out as CSV and read like one: titles, totals and all."""

import csv
import datetime
import io
import itertools
import warnings
import zipfile
from collections.abc import Iterator
from typing import Any

import openpyxl

from mixwell.data.column import Data
from mixwell.data.files.delimited import read_delimited
from mixwell.data.spelling import label_of, quoted
from mixwell.data.table import check_size, table_error
from mixwell.errors import InputError, LimitError, Problem
from mixwell.schema.limits import Limits

_MAX_SHEET_ROWS = 2**20  # Excel's own limit.
_MEMORY_PER_XML_BYTE = 16  # Styles and shared text are parsed into objects, all at once.
_MAX_COMPRESSION = 100  # Real sheets unpack to between 5 and 30 times their size.
_ALWAYS_UNPACKED_BYTES = 2**23
_PEEKED_ROWS = 200
_MAX_NOTE_ROWS = 20

# openpyxl warns of each feature that it could not save again, and nothing is saved here.
warnings.filterwarnings("ignore", category=UserWarning, module=r"openpyxl\.")


def read_workbook(content: bytes, limits: Limits) -> Data:
    """The first visible sheet that holds a table."""
    try:
        _check_unpacked_size(content, limits)
        book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True, keep_links=False)
        text = _as_csv(_table_sheet(book, limits), limits)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # On a damaged file openpyxl passes on whatever its parsers raise.
        reason = f"The data file cannot be read as an .xlsx workbook: {str(error)[:200]}."
        raise table_error(f"{reason} Save it as .xlsx or CSV.") from None
    return read_delimited(text, limits, is_sheet=True)


def _check_unpacked_size(content: bytes, limits: Limits) -> None:
    """The sizes that the archive states can be trusted: `zipfile` unpacks no more than those."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
    most = max(_ALWAYS_UNPACKED_BYTES, _MAX_COMPRESSION * len(content))
    most = min(most, limits.max_table_bytes // _MEMORY_PER_XML_BYTE)
    if unpacked > most:
        detail = (
            f"The workbook unpacks to {unpacked:,} bytes. The limit is {most:,}, from the file's size and "
            "max_table_bytes. Save the sheet as CSV."
        )
        raise LimitError(Problem(detail=detail, pointer="/data"))


def _table_sheet(book: Any, limits: Limits) -> Any:
    """Sheets of notes are passed over. A table that goes on in another sheet is refused, not cut short."""
    tops = {}
    for sheet in book.worksheets:
        if sheet.sheet_state == "visible":
            tops[sheet] = list(filter(None, itertools.islice(_rows(sheet, limits), _PEEKED_ROWS)))
    filled = [sheet for sheet, rows in tops.items() if rows]
    if not filled:
        raise table_error("The workbook has no visible sheet with data.")
    chosen = next((sheet for sheet in filled if _is_table(tops[sheet])), filled[0])
    names = _widest_row(tops[chosen])
    for other in filled:
        if other is not chosen and _widest_row(tops[other]) == names:
            raise table_error(
                f"The sheets {quoted(chosen.title)} and {quoted(other.title)} have the same columns. "
                "Put all the rows in one sheet, or remove the sheet that is not wanted."
            )
    return chosen


def _is_table(rows: list[list[Any]]) -> bool:
    """Notes are few rows of text. A table has several rows with numbers, or many with several cells."""
    with_numbers = sum(any(isinstance(cell, int | float) for cell in row) for row in rows)
    return with_numbers > 1 or sum(len(row) - row.count(None) > 1 for row in rows) > _MAX_NOTE_ROWS


def _widest_row(rows: list[list[Any]]) -> set[Any]:
    """The first row with the most cells, which in a table is the header."""
    widest = max(rows, key=len)
    return set(widest) - {None}


def _rows(sheet: Any, limits: Limits) -> Iterator[list[Any]]:
    """Without the empty cells at their ends."""
    sheet.reset_dimensions()  # The size that a sheet states is often wrong.
    slots = 0
    for cells in itertools.islice(sheet.iter_rows(values_only=True), _MAX_SHEET_ROWS):
        slots += len(cells)
        check_size(8 * slots, limits)
        row = [] if cells.count(None) == len(cells) else list(cells)
        while row and row[-1] is None:
            row.pop()
        yield row


def _as_csv(sheet: Any, limits: Limits) -> bytes:
    rows, width, letters = [], 0, 0
    for cells in _rows(sheet, limits):
        rows.append([_text(cell) for cell in cells])
        # One shared text may fill every cell, and one far cell widens every row.
        width, letters = max(width, len(cells)), letters + sum(map(len, rows[-1]))
        check_size(4 * letters + 8 * width * len(rows), limits)
    text = io.StringIO()
    csv.writer(text).writerows(row and row + [""] * (width - len(row)) for row in rows)
    return text.getvalue().encode(errors="replace")


def _text(cell: Any) -> str:
    """A cell's value, not its display: 25% is 0.25."""
    if isinstance(cell, float):
        return label_of(cell)
    if isinstance(cell, datetime.datetime) and cell.time() == datetime.time():
        return str(cell.date())
    return "" if cell is None else str(cell)
