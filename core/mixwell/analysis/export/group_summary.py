"""The summaries of a batch's groups as one table, streamed in bounded memory."""

import io
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import orjson

from mixwell.analysis.export.names import spreadsheet_text
from mixwell.analysis.export.tables import csv_text
from mixwell.schema.batches import GroupSummaryRow, Label
from mixwell.schema.questions import TableFormat

Rows = list[dict[str, Any]]

_COLUMNS = list(GroupSummaryRow.model_fields)
_TEXT_COLUMNS = ("status", "job", "name")
_BLOCK_ROWS = 4096


def group_summary(
    rows: Iterable[dict[str, Any]], labels: Sequence[Label], format: TableFormat
) -> Iterator[bytes]:
    """A row may leave out the fields that are null. All the `labels` decide the type of Parquet's `group`."""
    complete = ({name: row.get(name) for name in _COLUMNS} for row in rows)
    blocks = iter(lambda: list(itertools.islice(complete, _BLOCK_ROWS)), [])
    if format == "parquet":
        return _parquet(blocks, set(map(type, labels)))
    return _csv(blocks) if format == "csv" else _json(blocks)


def _json(blocks: Iterator[Rows]) -> Iterator[bytes]:
    for number, block in enumerate(blocks):
        yield (b"," if number else b'{"rows":[') + orjson.dumps(block)[1:-1]
    yield b"]}"


def _csv(blocks: Iterator[Rows]) -> Iterator[bytes]:
    yield csv_text([_COLUMNS])
    for block in blocks:
        yield csv_text(
            [spreadsheet_text(cell) if isinstance(cell, str) else cell for cell in row.values()]
            for row in block
        )


def _parquet(blocks: Iterator[Rows], label_types: set[type]) -> Iterator[bytes]:
    import pyarrow as pa
    import pyarrow.json
    import pyarrow.parquet as pq

    types = {name: pa.string() if name in _TEXT_COLUMNS else pa.float64() for name in _COLUMNS}
    types["group"] = (
        pa.string() if str in label_types else pa.float64() if float in label_types else pa.int64()
    )
    schema, sink = pa.schema(types), io.BytesIO()
    with pq.ParquetWriter(sink, schema) as writer:
        for block in blocks:
            # Through JSON, since `from_pylist` imports pandas where it is installed, which takes a second.
            lines = b"\n".join(map(orjson.dumps, block))
            whole = pyarrow.json.ReadOptions(use_threads=False, block_size=len(lines) + 1)
            typed = pyarrow.json.ParseOptions(explicit_schema=schema)
            writer.write_table(pyarrow.json.read_json(pa.BufferReader(lines), whole, typed))
            yield sink.getvalue()
            sink.seek(0)
            sink.truncate()
    yield sink.getvalue()
