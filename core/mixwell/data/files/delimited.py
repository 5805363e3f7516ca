"""CSV and TSV. Every row is read, or the file is refused: only empty rows are passed over."""

import contextlib
import csv
import io
import re
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from mixwell.data.cells import matches, trimmed
from mixwell.data.column import Column, Data
from mixwell.data.files.decimal_marks import DecimalMarks
from mixwell.data.files.header import MAX_LINE_BYTES, NOT_UTF8, Header, find_header
from mixwell.data.files.row_names import has_row_names
from mixwell.data.files.totals import refuse_totals
from mixwell.data.spelling import quoted
from mixwell.data.table import check_size, collect, table_error
from mixwell.errors import InputError
from mixwell.numerics.arrays import Ints
from mixwell.schema.limits import Limits

_SAMPLE_ROWS = 2_000


def read_delimited(content: bytes, limits: Limits, *, is_sheet: bool = False) -> Data:
    """With `is_sheet`, it is a worksheet that was written out with commas and decimal points."""
    header = find_header(content, "," if is_sheet else None)
    lines = max(_count(content, b"\n"), _count(content, b"\r"))
    check_size(8 * header.width * lines, limits)
    fields = _split(content, header)
    if (
        len(fields[0]) < lines - content.endswith((b"\n", b"\r"))
        and b'"' in content
        and any(map(_spans_lines, fields))
    ):
        _check_rows(content, header)
    empty = _empty_rows(fields)
    if empty.size:
        keep = np.ones(len(fields[0]), bool)
        keep[empty] = False
        for index, cells in enumerate(fields):
            fields[index] = cells.filter(keep)
    if has_row_names(content, header, fields):
        del fields[0]
    data = collect(_columns(fields, header, is_sheet), limits)
    refuse_totals(data)
    return data


def _count(content: bytes, byte: bytes) -> int:
    """Counts in chunks, so that other threads get the GIL in between."""
    steps = range(0, len(content), MAX_LINE_BYTES)
    return sum(content.count(byte, at, at + MAX_LINE_BYTES) for at in steps) if byte in content else 0


def _split(content: bytes, header: Header) -> list[pa.ChunkedArray]:
    """Each column's fields as bytes, so that invalid UTF-8 spoils only the columns that contain it."""
    names = [str(index) for index in range(header.width)]
    if header.start >= len(content):
        return [pa.chunked_array([], pa.binary()) for _ in names]

    def read(on_wrong_width: Callable[[object], str] | None) -> list[pa.ChunkedArray]:
        table = arrow_csv.read_csv(
            pa.BufferReader(pa.py_buffer(content)[header.start :]),
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=MAX_LINE_BYTES),
            arrow_csv.ParseOptions(
                delimiter=header.separator, newlines_in_values=True, invalid_row_handler=on_wrong_width
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.binary())),
        )
        return list(table.columns)

    with contextlib.suppress(pa.ArrowInvalid):
        return read(None)
    _check_rows(content, header)
    try:
        return read(lambda row: "skip")  # Only empty rows can have another width now.
    except pa.ArrowInvalid as error:
        raise table_error(f"The data file cannot be read as CSV: {error}") from None


def _wrong_width(row: int, fields: int, expected: int, text: str) -> InputError:
    advice = "Give each row every field, even if empty, and remove any notes."
    if fields > expected and re.search(r'[,;|] +"', text):
        advice = "Remove the space between a separator and an opening quote."
    elif fields > expected:
        advice = "Name every column, quote text that holds the separator, and use no decimal commas."
    return table_error(
        f"Row {row} of the data (counting from 0), at {quoted(text)}, has {fields} "
        f"field{'s' * (fields != 1)} where the table has {expected}. {advice}",
        row,
    )


def _spans_lines(cells: pa.ChunkedArray) -> bool:
    return bool(matches(cells, r"[\r\n]").any())


def _check_rows(content: bytes, header: Header) -> None:
    """Checks widths and quotes with Python's strict, slow parser. Arrow lets a stray quote swallow rows."""
    text = io.TextIOWrapper(io.BytesIO(content[header.start :]), "latin-1", newline="")
    reader = csv.reader(text, delimiter=header.separator, strict=True)
    row = 0
    try:
        for fields in reader:
            if not any(field.strip(" \t") for field in fields):
                continue
            if len(fields) != header.width:
                line = header.separator.join(fields).encode("latin-1").decode(errors="replace")
                raise _wrong_width(row, len(fields), header.width, line)
            row += 1
    except csv.Error:
        raise table_error(
            f"Row {row} of the data (counting from 0) opens a quote that is not closed at the field's end. "
            'Close it, and write a quote inside a field as "".',
            row,
        ) from None


def _empty_rows(fields: list[pa.ChunkedArray]) -> Ints:
    rows = np.flatnonzero(matches(fields[0], r"^\s*$" if len(fields) > 1 else r"^\s+$"))
    for cells in fields[1:]:
        if rows.size:
            rows = rows[matches(cells.take(rows), r"^\s*$")]
    return rows


def _columns(fields: list[pa.ChunkedArray], header: Header, is_sheet: bool) -> Iterator[Column]:
    """Empties `fields` as it goes, to free their memory."""
    samples = [_text(cells[:_SAMPLE_ROWS]) for cells in fields]
    marks = DecimalMarks.seen_in([cells for cells in samples if cells is not None], header.separator)
    if is_sheet and marks.comma:  # Decimal commas in text cells say nothing of the cells that are numbers.
        marks = DecimalMarks(header.separator, comma=False, point=True)
    for name in header.names:
        rows, cells = len(fields[0]), _text(fields.pop(0))
        if name:
            yield Column.unusable(name, rows, NOT_UTF8) if cells is None else marks.column(name, cells)
    for cells in fields:
        filled = np.flatnonzero(matches(cells, r"\S"))
        if filled.size:
            text = cells[filled[0]].as_py().decode(errors="replace")
            raise _wrong_width(int(filled[0]), header.width, len(header.names), text)


def _text(field: pa.ChunkedArray) -> pa.Array | None:
    try:
        cells = field.cast(pa.large_string()).combine_chunks()
    except pa.ArrowInvalid:
        return None
    if pc.any(pc.starts_with(cells, ' "')).as_py():  # To Arrow, a quote after a space is text.
        cells = pc.replace_substring_regex(cells, r'^ "(.*)"\s*$', r"\1")
    return trimmed(cells)
