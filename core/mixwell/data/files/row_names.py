"""R's `write.table` starts each row with a name, and gives that column no header.

Rows then have one more field than the header, as they also do if each ends in a separator or has a stray one.
Taking one for the other would shift every column, so a file that could be either is refused.
"""

import re

import pyarrow as pa
import pyarrow.compute as pc

from mixwell.data.cells import matches
from mixwell.data.files.header import MAX_LINE_BYTES, Header
from mixwell.data.table import table_error

_ID_NAME = re.compile(
    r"(.*[\W_])?(id|no|nr|n|num|number|index|row|obs|case|subject|name)\W?|#", re.IGNORECASE
)


def has_row_names(content: bytes, header: Header, fields: list[pa.ChunkedArray]) -> bool:
    """`fields` holds each column's cells as bytes."""
    first, rows = fields[0], len(fields[0])
    if len(fields) != len(header.names) + 1 or not (rows and header.names[-1]):
        return False
    if not _could_name_rows(first):
        return False
    line = content[header.start : header.start + MAX_LINE_BYTES].lstrip()
    is_quoted = header.is_quoted and line.startswith(b'"')
    is_counter = first.equals(_counter(rows))
    if matches(fields[-1], r"\S").any():
        # Between commas, the extra field may also come from a decimal comma or a comma in text.
        return is_quoted or header.separator != "," or (is_counter and len(header.names) > 1)
    # The last column is blank. R quotes row names that are numbers, and no other numbers.
    has_bare_numbers = bool(re.match(rb"[^\r\n]*[,;\t| ]-?[0-9][-+.,0-9e]*[,;\t| ]", line))
    quotes_like_r = is_quoted and has_bare_numbers
    is_id = bool(_ID_NAME.fullmatch(header.names[0]))
    if quotes_like_r and matches(first, "^[0-9]+$").all():
        if not is_id:
            return True
    elif (is_quoted and not quotes_like_r) or (is_id and not _could_name_rows(fields[1])):
        return False
    raise table_error(
        f"Each row has one more field than the header, and its last field is empty. The first field may be "
        f"`{header.names[0]}`, or a row name from R. Remove the separator at the end of each row, or "
        "save the table from R with row.names = FALSE."
    )


def _could_name_rows(cells: pa.ChunkedArray) -> bool:
    is_distinct = pc.count_distinct(cells).as_py() == len(cells)
    return is_distinct and not matches(cells, r"^\s*$|^-?[0-9]*[.,][0-9]+$").any()


def _counter(rows: int) -> pa.ChunkedArray:
    """R's default row names: 1, 2, 3, …"""
    return pa.chunked_array([pa.array(range(1, rows + 1)).cast(pa.string()).cast(pa.binary())])
