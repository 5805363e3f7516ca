"""Parquet: the CSV's table with types, sent a row group at a time."""

import io
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mixwell.analysis.export.names import INDEX_NAMES, distinct
from mixwell.analysis.extract import BINARY_BLOCK_VALUES, DTYPES, Extract
from mixwell.arrays import Floats


def write_parquet(extract: Extract) -> Iterator[bytes]:
    names = [*INDEX_NAMES, *distinct(extract.element_names, INDEX_NAMES)]
    dtypes = ["integer", "integer", *(v.dtype for v in extract.variables for _ in range(v.size))]
    schema = pa.schema(zip(names, (pa.from_numpy_dtype(DTYPES[dtype]) for dtype in dtypes), strict=True))
    sink = io.BytesIO()
    # Draws have few repeats and no order, so dictionaries and statistics would only cost time.
    with pq.ParquetWriter(sink, schema, use_dictionary=False, write_statistics=INDEX_NAMES) as writer:
        for chain in extract.chains:
            for place, block in extract.blocks(chain, BINARY_BLOCK_VALUES):
                index = [np.full(len(block), chain), np.arange(place.start, place.stop) * extract.thin]
                columns = map(_column, np.ascontiguousarray(block.T), dtypes[2:])
                writer.write_table(pa.Table.from_arrays([*index, *columns], schema=schema))
                yield sink.getvalue()
                sink.seek(0)
                sink.truncate()
    yield sink.getvalue()


def _column(values: Floats, dtype: str) -> pa.Array:
    if dtype == "float":
        return pa.Array.from_buffers(pa.float64(), len(values), [None, pa.py_buffer(values)])
    undefined = ~(np.abs(values) < 2**63)
    return pa.array(np.where(undefined, 0, values).astype(DTYPES[dtype]), mask=undefined)
