"""JSON files: an object of columns, or a list of rows."""

import json
from collections import Counter
from dataclasses import replace
from typing import Any

from mixwell.data.column import Data
from mixwell.data.objects import from_python
from mixwell.data.table import DUPLICATE, check_size, clean_name, table_error
from mixwell.schema.limits import Limits

_BYTES_PER_JSON_VALUE = 32  # A float object and its place in a list, while the file is parsed.


def read_json(content: bytes, limits: Limits) -> Data:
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
        raise table_error("The data file is not UTF-8 text. Save it with the encoding UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise table_error(f"The data file is not valid JSON: {error}.") from None
    data = from_python(parsed, limits)
    return {
        name: replace(column, fault=DUPLICATE, source=None) if name in repeated else column
        for name, column in data.items()
    }
