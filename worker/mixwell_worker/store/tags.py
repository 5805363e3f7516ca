"""Jobs are found by their metadata through tags: a digest of each name and value, which has an index."""

import hashlib
from collections.abc import Iterator, Mapping
from typing import Any

import orjson
from pydantic_core import to_json

TAG_BYTES = 256  # What Redis takes for an index of one job.


def tag(name: str, text: str) -> str:
    return hashlib.sha256(orjson.dumps([name, text])).hexdigest()[:32]


def _pairs(metadata: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """As a query spells them. Arrays are left out, since a long one would make thousands."""
    for name, value in metadata.items():
        if isinstance(value, dict):
            yield from _pairs(value, f"{prefix}{name}.")
        elif not isinstance(value, list):
            yield prefix + name, value if isinstance(value, str) else to_json(value).decode()
            if isinstance(value, float) and value.is_integer():
                yield prefix + name, str(int(value))


def tags_of(metadata: Mapping[str, Any]) -> set[str]:
    return {tag(*pair) for pair in _pairs(metadata)}


def tags_field(metadata: Mapping[str, Any]) -> dict[str, bytes]:
    return {"tags": " ".join(sorted(tags)).encode()} if (tags := tags_of(metadata)) else {}
