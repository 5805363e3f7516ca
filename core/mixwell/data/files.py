"""Data from an uploaded file."""

import json
import re
from collections import Counter
from dataclasses import replace
from typing import Any

from mixwell.data.column import Data
from mixwell.data.objects import from_python
from mixwell.data.table import DEFAULT_LIMITS, DUPLICATE, check_size, clean_name, refusal
from mixwell.schema.limits import Limits

_JSON_START = re.compile(rb'(\xef\xbb\xbf)?\s*(\{|\[\s*[{\["\]])')
_BYTES_PER_JSON_VALUE = 32  # A float object and its place in a list, while the file is parsed.


def read_table(content: bytes, filename: str | None = None, limits: Limits = DEFAULT_LIMITS) -> Data:
    """From CSV, TSV, Parquet or JSON."""
    check_size(len(content), limits)
    suffix = (filename or "").lower().rpartition(".")[2]
    if suffix == "parquet" or content[:4] == content[-4:] == b"PAR1":
        from mixwell.data.parquet import read_parquet

        return read_parquet(content, limits)
    if suffix == "json" or _JSON_START.match(content):
        return _read_json(content, limits)
    from mixwell.data.delimited import read_delimited

    return read_delimited(content, limits)


def _read_json(content: bytes, limits: Limits) -> Data:
    check_size(_BYTES_PER_JSON_VALUE * (content.count(b",") + content.count(b"[")), limits)
    repeated: set[str] = set()

    def as_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        members = dict(pairs)
        if len(members) < len(pairs):
            counts = Counter(name for name, _ in pairs)
            repeated.update(clean_name(name) for name in members if counts[name] > 1)
        return members

    # Unlike orjson, the standard parser shows repeated keys and keeps long ids exact.
    try:
        parsed = json.loads(content, object_pairs_hook=as_object)
    except UnicodeDecodeError:
        raise refusal("The data file is not UTF-8 text. Save it with the encoding UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise refusal(f"The data file is not valid JSON: {error}.") from None
    data = from_python(parsed, limits)
    return {
        name: replace(column, fault=DUPLICATE, source=None) if name in repeated else column
        for name, column in data.items()
    }
