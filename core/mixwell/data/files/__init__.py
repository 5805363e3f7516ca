"""Reads a data file, in the format that its name or first bytes show."""

import re

from mixwell.data.column import Data
from mixwell.data.files.json_text import read_json
from mixwell.data.table import DEFAULT_LIMITS, check_size
from mixwell.schema.limits import Limits

_ZIP_START = b"PK\x03\x04"
_JSON_START = re.compile(rb'(\xef\xbb\xbf)?\s*(\{|\[\s*[{\["\]])')


def read_table(content: bytes, filename: str | None = None, limits: Limits = DEFAULT_LIMITS) -> Data:
    """From CSV, TSV, an Excel workbook, Parquet or JSON."""
    check_size(len(content), limits)
    suffix = (filename or "").lower().rpartition(".")[2]
    if suffix == "parquet" or content[:4] == content[-4:] == b"PAR1":
        from mixwell.data.files.parquet import read_parquet

        return read_parquet(content, limits)
    if content.startswith(_ZIP_START):
        from mixwell.data.files.workbook import read_workbook

        return read_workbook(content, limits)
    if suffix == "json" or _JSON_START.match(content):
        return read_json(content, limits)
    from mixwell.data.files.delimited import read_delimited

    return read_delimited(content, limits)
