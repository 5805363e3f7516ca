"""The top of a CSV file: its separator, its header and where its rows begin."""

import codecs
import csv
import io
import itertools
import re
import statistics
from dataclasses import dataclass

from mixwell.data.spelling import GAPS, NUMBER
from mixwell.data.table import check_width, clean_name, refusal

NOT_UTF8 = 'is not UTF-8 text. Save the file as "CSV UTF-8".'
LONGEST_LINE = 2**22
_SEPARATORS = [",", ";", "\t", "|"]
_ROWS_LOOKED_AT = 100
_SNIFFED_BYTES = 2**15


@dataclass(frozen=True)
class Layout:
    separator: str
    names: list[str]
    width: int
    """Fields in a row: more than the names, if rows end in a separator."""
    start: int
    """The byte after the header."""


def find_layout(content: bytes) -> Layout:
    skipped = len(codecs.BOM_UTF8) if content.startswith(codecs.BOM_UTF8) else 0
    # Latin-1 gives one character for each byte, so that positions in the text are positions in the file.
    top = content[skipped : skipped + LONGEST_LINE].decode("latin-1")
    if "\0" in top[:1024]:
        raise refusal(f"The data file {NOT_UTF8} UTF-16, workbooks and compressed files are not read.")
    separator = _sniff(top)
    stream = io.StringIO(top, newline="")
    reader = csv.reader(stream, delimiter=separator, skipinitialspace=True)
    filled = ((row, reader.line_num, skipped + stream.tell()) for row in reader if _reach(row))
    try:
        found = list(itertools.islice(filled, _ROWS_LOOKED_AT))
    except csv.Error as error:
        raise refusal(f"The data file cannot be read as CSV: {error}. Is a quote left open?") from None
    if not found:
        raise refusal("The data file is empty.")
    rows, lines, ends = map(list, zip(*found, strict=True))
    at = _header_index(rows, lines)
    header, start = rows[at], ends[at]
    width = max(statistics.mode(map(len, rows[at + 1 :] or [header])), _reach(header))
    check_width(width)
    if all(_is_number(name) for name in header if name.strip()):
        raise refusal("The data file has no header. Add a first row that names the columns.")
    try:
        names = [clean_name(name.encode("latin-1").decode()) for name in header[:width]]
    except UnicodeDecodeError:
        raise refusal(f"The data file's header {NOT_UTF8}") from None
    return Layout(separator, names, width, start)


def _sniff(top: str) -> str:
    import clevercsv

    # The sniffer's patterns can take minutes on a long cell, so it sees each word or number as one letter.
    sample = re.sub(r'[^,;\t|"\r\n]+', lambda run: "1" if _is_number(run[0]) else "a", top[:_SNIFFED_BYTES])
    dialect = clevercsv.Detector().detect(sample[:4096], delimiters=_SEPARATORS) if sample else None
    return (dialect and dialect.delimiter) or ","


def _header_index(rows: list[list[str]], lines: list[int]) -> int:
    """The words right above the first row of numbers, if they can be names; else the first full row."""
    usual = statistics.median_low(map(_reach, rows[len(rows) // 2 :]))
    full = [index for index, row in enumerate(rows) if _reach(row) >= usual]
    numeric = (i for i in full if i and any(map(_is_number, rows[i])) and not rows[i][0].startswith("#"))
    at = next(numeric, 0) - 1
    if at < 0 or any(map(_is_number, rows[at])):
        return full[0]
    if at <= full[0]:  # Titles stop short of the last column, and a header by a name or two at most.
        return at if 2 * _reach(rows[at]) >= usual else full[0]
    # A title as wide as the table must be set off, or it could be a header above a faulty row.
    is_set_off = lines[at] > lines[at - 1] + 1 or rows[at - 1][0].startswith("#")
    names = sum(cell.strip() not in GAPS for cell in rows[at])
    return at if is_set_off and names >= usual else full[0]


def _reach(row: list[str]) -> int:
    return max((index for index, cell in enumerate(row, 1) if cell.strip()), default=0)


def _is_number(cell: str) -> bool:
    return bool(re.match(NUMBER, cell.strip().replace(",", ".")))
