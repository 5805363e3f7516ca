"""Parquet files, one column at a time. A small file can hold a huge table, so sizes are checked first."""

import base64
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import types

from mixwell.data.categories import categorical, is_polars_categorical, split_dictionary, undeclared_order
from mixwell.data.cells import column_of_text, trimmed
from mixwell.data.column import Column, Data
from mixwell.data.spelling import EXACT_INTEGERS
from mixwell.data.table import (
    DUPLICATE,
    HOLDS_TIMES,
    check_size,
    check_width,
    clean_name,
    collect,
    table_error,
)
from mixwell.schema.limits import Limits

_BATCH_ROWS = 65_536
_EXTENSION = b"ARROW:extension:name"
_UNITS = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}
_NOT_TEXT = "holds neither numbers nor UTF-8 text."


def read_parquet(content: bytes, limits: Limits) -> Data:
    try:
        return collect(_columns(pq.ParquetFile(pa.BufferReader(content)), limits), limits)
    except (pa.ArrowException, OSError, ValueError) as error:
        raise table_error(f"The data file cannot be read as Parquet: {error}") from None


def _columns(file: pq.ParquetFile, limits: Limits) -> Iterator[Column]:
    metadata, fields = file.metadata, file.schema_arrow
    check_width(metadata.num_columns)
    values = 0
    longest: Counter[str] = Counter()  # No text is longer than the chunk that holds it.
    unpacked = 0
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        for index in range(group.num_columns):
            chunk = group.column(index)
            values += chunk.num_values * max(8, file.schema.column(index).length)
            unpacked += chunk.total_uncompressed_size
            longest[chunk.path_in_schema] = max(longest[chunk.path_in_schema], chunk.total_uncompressed_size)
    check_size(max(values, unpacked, 8 * metadata.num_rows * len(fields)), limits)

    counts = Counter(fields.names)
    written = _written_types(file)
    for field in fields:
        name = clean_name(field.name)
        if name.startswith("__index_level_"):  # An unnamed index of pandas.
            continue
        if counts[field.name] > 1:
            yield Column.unusable(name, metadata.num_rows, DUPLICATE)
            continue
        column = _column(name, file, field, longest[field.name], limits)
        # Parquet keeps the order of categories only if they are text. Others come back as plain values.
        kind = written.get(field.name, field.type)
        if types.is_dictionary(kind) and not column.declared:
            column = undeclared_order(column, ordered=kind.ordered)
        yield column


def _written_types(file: pq.ParquetFile) -> dict[str, pa.DataType]:
    """The types that the writer's table had. Parquet's own dictionary encoding only saves space."""
    schema = (file.metadata.metadata or {}).get(b"ARROW:schema")
    fields = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(schema))) if schema else ()
    return {field.name: field.type for field in fields}


def _column(name: str, file: pq.ParquetFile, field: pa.Field, longest: int, limits: Limits) -> Column:
    def read() -> pa.ChunkedArray:
        return file.read([field.name], use_threads=False)[field.name]

    kind, rows = field.type, file.metadata.num_rows
    # Where pandas is not loaded, its periods look like plain integers.
    extension = getattr(kind, "extension_name", "").encode() or (field.metadata or {}).get(_EXTENSION)
    if extension == b"pandas.period":
        return Column.unusable(name, rows, HOLDS_TIMES)
    if _is_numeric(kind) or (_is_list(kind) and _is_numeric(kind.value_type)):
        return _numeric_column(name, read())
    if types.is_nested(kind):
        return Column.unusable(name, rows, "holds nested values, not numbers, text or lists of numbers.")
    if types.is_duration(kind):  # Cast to text, it would be ticks without their unit.
        ticks = read().combine_chunks().cast(pa.int64()).cast(pa.string())
        return column_of_text(name, trimmed(pc.binary_join_element_wise(ticks, _UNITS[kind.unit], " ")))
    if not types.is_dictionary(kind):
        return _text_column(name, file, field.name, longest, limits)
    cells, codes = split_dictionary(read())
    try:
        categories = column_of_text(name, trimmed(cells))
    except pa.ArrowInvalid:
        return Column.unusable(name, rows, _NOT_TEXT)
    if is_polars_categorical(field):
        gap = np.nan if categories.texts is None else -1
        return undeclared_order(replace(categories, cells=np.append(categories.cells, gap)[codes]))
    return categorical(categories, codes, ordered=kind.ordered)


def _is_numeric(kind: pa.DataType) -> bool:
    return any(test(kind) for test in (types.is_integer, types.is_floating, types.is_boolean, types.is_null))


def _is_list(kind: pa.DataType) -> bool:
    return any(test(kind) for test in (types.is_list, types.is_large_list, types.is_fixed_size_list))


def _numeric_column(name: str, cells: pa.ChunkedArray) -> Column:
    if _is_list(cells.type):
        lengths = pc.unique(pc.list_value_length(cells)).to_pylist()
        if len(lengths) != 1 or lengths[0] is None:
            return Column.unusable(name, len(cells), "is ragged: its lists differ in length.")
        flat = pc.list_flatten(cells).cast(pa.float64(), safe=False)
        return Column(name, flat.to_numpy().reshape(len(cells), lengths[0]))
    numbers = cells.cast(pa.float64(), safe=False).to_numpy()
    if types.is_integer(cells.type) and (np.abs(numbers) >= EXACT_INTEGERS).any():
        return column_of_text(name, trimmed(cells.combine_chunks()))
    return Column(name, numbers)


def _text_column(name: str, file: pq.ParquetFile, path: str, longest: int, limits: Limits) -> Column:
    # One stored text may stand for every row, so a batch must fit even if each of its rows is the longest.
    batch_rows = min(_BATCH_ROWS, max(1, limits.max_table_bytes // max(1, 4 * longest)))
    parts, size = [pa.array([], pa.large_string())], 0
    for batch in file.iter_batches(batch_rows, columns=[path], use_threads=False):
        try:
            parts.append(batch[path].cast(pa.large_string()))
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return Column.unusable(name, file.metadata.num_rows, _NOT_TEXT)
        size += parts[-1].nbytes
        check_size(size, limits)
    return column_of_text(name, trimmed(pa.concat_arrays(parts)))
