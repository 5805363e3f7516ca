"""Parquet: the CSV's table with types, sent a row group at a time."""

import io
import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from mixwell.analysis.export.dtypes import DTYPES, fits_int64
from mixwell.analysis.export.names import INDEX_NAMES, distinct
from mixwell.analysis.selection import BINARY_BLOCK_VALUES, Selection
from mixwell.numerics.arrays import Floats

_TYPES = {name: pa.from_numpy_dtype(dtype) for name, dtype in DTYPES.items()}
# The writer holds about 1,400 bytes for each column of each row group, and 24 for each value being written.
_FOOTER_VALUES = 1400 // 24
_PIECE_BYTES = 2**22


def write_parquet(selection: Selection) -> Iterator[bytes]:
    names = [*INDEX_NAMES, *distinct(selection.element_names, INDEX_NAMES)]
    dtypes = ["integer", "integer", *(v.dtype for v in selection.variables for _ in range(v.size))]
    schema = pa.schema(zip(names, (_TYPES[dtype] for dtype in dtypes), strict=True))
    values = len(selection.chains) * len(selection.draw_numbers) * len(names)
    # The size of row group at which those two are equal, and their sum is least.
    group_values = max(BINARY_BLOCK_VALUES, math.isqrt(_FOOTER_VALUES * len(names) * values))
    sink = io.BytesIO()
    # Draws have few repeats and no order, so dictionaries and statistics would only cost time.
    with pq.ParquetWriter(sink, schema, use_dictionary=False, write_statistics=INDEX_NAMES) as writer:
        for chain in selection.chains:
            for place, block in selection.blocks(chain, group_values):
                index = [np.full(len(block), chain), np.arange(place.start, place.stop) * selection.thin]
                writer.write_table(_table([*index, *np.ascontiguousarray(block.T)], dtypes, schema))
                yield from _drained(sink)
    yield from _drained(sink)


def _table(columns: list[Floats], dtypes: list[Any], schema: pa.Schema) -> pa.Table:
    return pa.Table.from_arrays(list(map(_column, columns, dtypes)), schema=schema)


def _drained(sink: io.BytesIO) -> Iterator[bytes]:
    """In pieces, since a row group may be too large to hold twice."""
    sink.seek(0)
    yield from iter(partial(sink.read, _PIECE_BYTES), b"")
    sink.seek(0)
    sink.truncate()


def _column(values: Floats, dtype: str) -> pa.Array:
    """From buffers, since `pa.array` imports pandas where it is installed, which takes a second."""
    valid = None
    content: NDArray[Any] = values
    if dtype != "float":
        defined = fits_int64(values)
        valid = pa.py_buffer(np.packbits(defined, bitorder="little"))
        whole = np.where(defined, values, 0).astype(np.int64)
        content = np.packbits(whole, bitorder="little") if dtype == "boolean" else whole
    return pa.Array.from_buffers(_TYPES[dtype], len(values), [valid, pa.py_buffer(content)])
