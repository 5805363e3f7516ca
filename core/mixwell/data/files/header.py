"""The top of a CSV file: its separator, its header and where its rows begin."""

import codecs
import csv
import io
import itertools
import re
import statistics
from dataclasses import dataclass

from mixwell.data.spelling import MISSING_VALUES, NUMBER
from mixwell.data.table import check_width, clean_name, table_error

NOT_UTF8 = 'is not UTF-8 text. Save the file as "CSV UTF-8".'
MAX_LINE_BYTES = 2**22
_SEPARATORS = [",", ";", "\t", "|"]
_QUOTED_BETWEEN_SPACES = re.compile(
    r'"[^",;\t|\r\n]*"( "[^"\r\n]*")+[\r\n]'
)  # A header from R's write.table.
_QUOTED_CELL = re.compile(r'(?<![^,;\t|\r\n])"(?:[^"]++|"")*+"?')
_LONG_CELL = 200
_HEADER_SEARCH_ROWS = 100
_SNIFFED_BYTES = 2**15
_SNIFFED_SYMBOLS = 4096
_BINARY_CHECK_BYTES = 1024


@dataclass(frozen=True)
class Header:
    separator: str
    names: list[str]
    width: int
    """Fields in a row: more than the names, if rows end in a separator or start with R's row names."""
    start: int
    """The byte after the header."""
    is_quoted: bool
    """Whether the last name is in quotes."""


def find_header(content: bytes, separator: str | None = None) -> Header:
    # The limit is global, and by default a cell of 128 KiB.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
    skipped = len(codecs.BOM_UTF8) if content.startswith(codecs.BOM_UTF8) else 0
    # Latin-1 gives one character for each byte, so that positions in the text are positions in the file.
    top = content[skipped : skipped + MAX_LINE_BYTES].decode("latin-1")
    if "\0" in top[:_BINARY_CHECK_BYTES]:
        unread = "UTF-16, compressed files, .xls and workbooks with a password are not read."
        raise table_error(f"The data file {NOT_UTF8} {unread}")
    separator = separator or _sniff(top)
    stream = io.StringIO(top, newline="")
    reader = csv.reader(stream, delimiter=separator, skipinitialspace=True)
    filled = ((row, reader.line_num, skipped + stream.tell()) for row in reader if _filled_width(row))
    try:
        found = list(itertools.islice(filled, _HEADER_SEARCH_ROWS))
    except csv.Error as error:
        raise table_error(f"The data file cannot be read as CSV: {error}. Is a quote left open?") from None
    if not found:
        raise table_error("The data file is empty.")
    rows, lines, ends = map(list, zip(*found, strict=True))
    at = _header_index(rows, lines)
    header, start = rows[at], ends[at]
    width = max(statistics.mode(map(len, rows[at + 1 :] or [header])), _filled_width(header))
    check_width(width)
    if all(_is_number(name) for name in header if name.strip()):
        raise table_error("The data file has no header. Add a first row that names the columns.")
    try:
        names = [clean_name(name.encode("latin-1").decode()) for name in header[:width]]
    except UnicodeDecodeError:
        raise table_error(f"The data file's header {NOT_UTF8}") from None
    return Header(separator, names, width, start, top[: start - skipped].rstrip().endswith('"'))


def _sniff(top: str) -> str:
    import clevercsv

    if _QUOTED_BETWEEN_SPACES.match(top):
        return " "
    # A long quoted cell would fill the sample with its own commas and line ends.
    top = _QUOTED_CELL.sub(
        lambda cell: cell[0] if len(cell[0]) < _LONG_CELL else '"a"', top[: 16 * _SNIFFED_BYTES]
    )
    # The sniffer's patterns can take minutes on a long cell, so it sees each word or number as one letter.
    sample = re.sub(r'[^,;\t|"\r\n]+', lambda run: "1" if _is_number(run[0]) else "a", top[:_SNIFFED_BYTES])
    dialect = (
        clevercsv.Detector().detect(sample[:_SNIFFED_SYMBOLS], delimiters=_SEPARATORS) if sample else None
    )
    return (dialect and dialect.delimiter) or ","


def _header_index(rows: list[list[str]], lines: list[int]) -> int:
    """Which row is the header: the one above the first row with a number, or else the first full row."""
    usual = statistics.median_low(map(_filled_width, rows[len(rows) // 2 :]))
    full = [index for index, row in enumerate(rows) if _filled_width(row) >= usual]
    numeric = (i for i in full if i and any(map(_is_number, rows[i])) and not rows[i][0].startswith("#"))
    at = next(numeric, 0) - 1
    if at < 0 or any(map(_is_number, rows[at])):
        return full[0]
    if at <= full[0]:  # A title fills few columns, and a header nearly all.
        return at if 2 * _filled_width(rows[at]) >= usual else full[0]
    # A title as wide as the table must be set off, or it could be a header above a faulty row.
    is_set_off = lines[at] > lines[at - 1] + 1 or rows[at - 1][0].startswith("#")
    names = sum(cell.strip() not in MISSING_VALUES for cell in rows[at])
    return at if is_set_off and names >= usual else full[0]


def _filled_width(row: list[str]) -> int:
    """The number of fields, not counting empty ones at the end."""
    return max((index for index, cell in enumerate(row, 1) if cell.strip()), default=0)


def _is_number(cell: str) -> bool:
    return bool(re.match(NUMBER, cell.strip().replace(",", ".")))
