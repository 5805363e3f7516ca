"""Parquet files, one column at a time. A small file can hold a huge table, so sizes are checked first."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import types

from mixwell.data.cells import column_of_text, trimmed
from mixwell.data.column import Column, Data
from mixwell.data.spelling import EXACT_INTEGERS
from mixwell.data.table import DUPLICATE, check_size, check_width, clean_name, collect, table_error
from mixwell.schema.limits import Limits

_BATCH_ROWS = 65_536


def read_parquet(content: bytes, limits: Limits) -> Data:
    try:
        return collect(_columns(pq.ParquetFile(pa.BufferReader(content)), limits), limits)
    except (pa.ArrowException, OSError, UnicodeError) as error:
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
    for field in fields:
        name, rows = clean_name(field.name), metadata.num_rows
        if name.startswith("__index_level_"):  # An unnamed index of pandas.
            continue
        if counts[field.name] > 1:
            yield Column.unusable(name, rows, DUPLICATE)
        elif _is_numeric(field.type) or (_is_list(field.type) and _is_numeric(field.type.value_type)):
            yield _numeric_column(name, file.read([field.name], use_threads=False)[field.name])
        elif types.is_nested(field.type):
            yield Column.unusable(name, rows, "holds nested values, not numbers, text or lists of numbers.")
        else:
            yield _text_column(name, file, field.name, longest[field.name], limits)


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
            return Column.unusable(name, file.metadata.num_rows, "holds neither numbers nor UTF-8 text.")
        size += parts[-1].nbytes
        check_size(size, limits)
    return column_of_text(name, trimmed(pa.concat_arrays(parts)))
