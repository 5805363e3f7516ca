"""The stored form of data: a tag, the length of a JSON index, the index, then arrays on 8-byte bounds.

More tables in the same form may follow. Their rows are appended to the first.
"""

import io
import math
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from mixwell.data.appending import appended
from mixwell.data.column import Column, Data, Dictionary

# Version 2 adds declared categories. Data without any keeps the bytes of version 1, and so its digest.
_TAG, _TAG_WITH_CATEGORIES = b"MXWDATA1", b"MXWDATA2"
_INDEX_START = len(_TAG) + 8


def encode(data: Data) -> bytes:
    """Equal data gives equal bytes."""
    chunks: list[bytes | memoryview] = []
    size = 0

    def put(array: NDArray[Any]) -> tuple[str, tuple[int, ...], int]:
        nonlocal size
        start, padding = size, bytes(-array.nbytes % 8)
        chunks.extend([array.ravel().view(np.uint8).data, padding])
        size += array.nbytes + len(padding)
        return array.dtype.str, array.shape, start

    index = orjson.dumps(
        {
            name: {
                "cells": put(column.cells),
                "texts": column.texts and {part: put(array) for part, array in vars(column.texts).items()},
                "fault": column.fault,
                "source": column.source,
                "rows": None if column.rows is None else put(column.rows),
                **({"declared": column.declared} if column.declared else {}),
                **({"day_first": column.day_first} if column.dates_settled else {}),
            }
            for name, column in data.items()
        }
    )
    index += b" " * (-len(index) % 8)
    stored = io.BytesIO()
    tag = _TAG_WITH_CATEGORIES if any(column.declared for column in data.values()) else _TAG
    for chunk in [tag, len(index).to_bytes(8, "little"), index, *chunks]:
        stored.write(chunk)  # Unlike one join, this lets other threads run between columns.
    return stored.getvalue()


def decode(stored: bytes | memoryview, *, as_written: bool = True) -> Data:
    """The columns are views of `stored`.

    By default their labels are taken as written. A job's data was checked when the job was accepted, and a
    check that has since become stricter must not change or refuse its model.
    """
    view, tables = memoryview(stored), list[Data]()
    while view or not tables:
        table, size = _first_table(view, as_written)
        tables.append(table)
        view = view[size:]
    return appended(tables)


def _first_table(view: memoryview, as_written: bool) -> tuple[Data, int]:
    """With the number of bytes that it takes."""
    if view[: len(_TAG)] not in (_TAG, _TAG_WITH_CATEGORIES):
        raise ValueError("This is not data stored by this version of Mixwell.")
    arrays_start = end = _INDEX_START + int.from_bytes(view[len(_TAG) : _INDEX_START], "little")

    def get(dtype: str, shape: list[int], start: int) -> NDArray[Any]:
        nonlocal end
        array = np.frombuffer(view, dtype, math.prod(shape), arrays_start + start).reshape(shape)
        end = max(end, arrays_start + start + array.nbytes + -array.nbytes % 8)
        return array

    table = {
        name: Column(
            name,
            get(*entry["cells"]),
            entry["texts"] and Dictionary(**{part: get(*place) for part, place in entry["texts"].items()}),
            entry["fault"],
            entry["source"],
            entry["rows"] and get(*entry["rows"]),
            entry.get("declared"),
            as_written=as_written,
            day_first=entry.get("day_first"),
            dates_settled="day_first" in entry,
        )
        for name, entry in orjson.loads(view[_INDEX_START:arrays_start]).items()
    }
    return table, end
