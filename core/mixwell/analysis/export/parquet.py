"""Parquet: the CSV's table with types, sent a row group at a time."""

import io
from collections.abc import Iterator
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


def write_parquet(selection: Selection) -> Iterator[bytes]:
    names = [*INDEX_NAMES, *distinct(selection.element_names, INDEX_NAMES)]
    dtypes = ["integer", "integer", *(v.dtype for v in selection.variables for _ in range(v.size))]
    schema = pa.schema(zip(names, (_TYPES[dtype] for dtype in dtypes), strict=True))
    sink = io.BytesIO()
    # Draws have few repeats and no order, so dictionaries and statistics would only cost time.
    with pq.ParquetWriter(sink, schema, use_dictionary=False, write_statistics=INDEX_NAMES) as writer:
        for chain in selection.chains:
            for place, block in selection.blocks(chain, BINARY_BLOCK_VALUES):
                index = [np.full(len(block), chain), np.arange(place.start, place.stop) * selection.thin]
                columns = list(map(_column, [*index, *np.ascontiguousarray(block.T)], dtypes))
                writer.write_table(pa.Table.from_arrays(columns, schema=schema))
                yield sink.getvalue()
                sink.seek(0)
                sink.truncate()
    yield sink.getvalue()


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
