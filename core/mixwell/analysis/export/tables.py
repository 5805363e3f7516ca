"""A flat table of figures as CSV or Parquet: a summary, or predictions."""

import csv
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import orjson

from mixwell.analysis.export.names import distinct, spreadsheet_text
from mixwell.analysis.selection import TEXT_BLOCK_VALUES
from mixwell.analysis.spreads import FIGURES, headers
from mixwell.numerics.arrays import Floats, Ints
from mixwell.schema.questions import IntervalOptions
from mixwell.schema.result import SummaryRow

Table = Mapping[str, Floats | Ints]


def csv_text(rows: Iterable[Sequence[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode()


def summary_csv(rows: Sequence[Mapping[str, Any]], options: IntervalOptions) -> bytes:
    """An undefined figure is an empty cell."""
    header, lines = list(SummaryRow.model_fields), []
    for name, row in zip(distinct([row["name"] for row in rows], clean=spreadsheet_text), rows, strict=True):
        quantiles = (row["quantiles"][level] for level in options.quantiles)
        figures = [*(row[field] for field in header[1:]), *quantiles, *row.get("hdi", ())]
        lines.append([name, *(x if x is not None and np.isfinite(x) else None for x in figures)])
    return csv_text([header + headers(options)[len(FIGURES) :], *lines])


def table_csv(table: Table) -> Iterator[bytes]:
    """The first column is of whole numbers. An undefined figure is an empty cell."""
    yield csv_text([list(table)])
    numbers, *columns = table.values()
    for start in range(0, len(numbers), step := max(1, TEXT_BLOCK_VALUES // len(columns))):
        block = np.column_stack([column[start : start + step] for column in columns])
        text = orjson.dumps(block, option=orjson.OPT_SERIALIZE_NUMPY)[2:-2].replace(b"null", b"")
        lines = zip(numbers[start : start + step].tolist(), text.split(b"],["), strict=True)
        yield b"".join([b"%d,%s\r\n" % line for line in lines])


def table_parquet(table: Table) -> Iterator[bytes]:
    """An undefined figure is null."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    def array(column: Floats | Ints) -> Any:
        # From buffers, since `pa.array` imports pandas where it is installed, which takes a second.
        buffers = np.packbits(np.isfinite(column), bitorder="little"), np.ascontiguousarray(column)
        return pa.Array.from_buffers(
            pa.from_numpy_dtype(column.dtype), len(column), [*map(pa.py_buffer, buffers)]
        )

    sink = io.BytesIO()
    pq.write_table(pa.Table.from_arrays([*map(array, table.values())], [*table]), sink, use_dictionary=False)
    yield sink.getvalue()
