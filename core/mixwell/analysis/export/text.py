"""JSON and CSV. orjson writes the shortest digits that read back as the same double."""

import csv
import dataclasses
import io
import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import orjson

from mixwell.analysis.export.names import INDEX_NAMES, distinct, spreadsheet_text
from mixwell.analysis.extract import BINARY_BLOCK_VALUES, TEXT_BLOCK_VALUES, Extract, typed
from mixwell.analysis.selection import Chosen
from mixwell.numerics.arrays import Floats
from mixwell.schema.result import Result, SummaryRow
from mixwell.schema.variables import Variable, spans

_HELD_VALUES = 2 * BINARY_BLOCK_VALUES


def write_json(extract: Extract) -> Iterator[bytes]:
    """JSON goes variable by variable and the store draw by draw, so small variables share a reading."""
    opening = b"{"
    for batch in _batches(extract):
        part = dataclasses.replace(extract, chosen=batch)
        held = [list(part.blocks(chain, _HELD_VALUES)) for chain in part.chains] if len(batch) > 1 else None
        for variable, columns in zip(part.variables, spans(part.variables).values(), strict=True):
            yield opening + orjson.dumps(variable.name) + b":["
            opening = b","
            for index, chain in enumerate(part.chains):
                yield b",[" if index else b"["
                for place, block in held[index] if held else part.blocks(chain, TEXT_BLOCK_VALUES):
                    yield (b"," if place.start else b"") + _json_draws(variable, block[:, columns])
                yield b"]"
            yield b"]"
    yield b"}" if extract.chosen else b"{}"


def _batches(extract: Extract) -> Iterator[list[Chosen]]:
    batch: list[Chosen] = []
    held = 0
    for chosen in extract.chosen:
        values = len(chosen.columns) * len(extract.chains) * len(extract.numbers)
        if batch and held + values > _HELD_VALUES:
            yield batch
            batch, held = [], 0
        batch.append(chosen)
        held += values
    if batch:
        yield batch


def _json_draws(variable: Variable, block: Floats) -> bytes:
    shaped = typed(variable, block).reshape(len(block), *variable.shape)
    return orjson.dumps(shaped if shaped.size else shaped.tolist(), option=orjson.OPT_SERIALIZE_NUMPY)[1:-1]


def write_csv(extract: Extract) -> Iterator[bytes]:
    yield _csv_text([[*INDEX_NAMES, *distinct(extract.element_names, INDEX_NAMES, spreadsheet_text)]])
    has_integers = any(variable.dtype != "float" for variable in extract.variables)
    line = b"%d,%d,%s\r\n" if extract.element_names else b"%d,%d%s\r\n"
    for chain in extract.chains:
        for place, block in extract.blocks(chain, TEXT_BLOCK_VALUES):
            rows = zip(extract.numbers[place], _csv_rows(block, has_integers), strict=True)
            yield b"".join([line % (chain, number, cells) for number, cells in rows])


def _csv_rows(block: Floats, has_integers: bool) -> list[bytes]:
    text = orjson.dumps(block, option=orjson.OPT_SERIALIZE_NUMPY)[2:-1] + b","
    if has_integers:
        text = text.replace(b".0]", b"]").replace(b".0,", b",")
    # JSON has only null for these, but a proposal's log density of -Inf means something other than NaN.
    if len(special := block[~np.isfinite(block)]):
        words = np.where(np.isnan(special), b"NaN", np.where(special > 0, b"Inf", b"-Inf")).tolist()
        text = b"".join(itertools.chain(*zip(text.split(b"null"), [*words, b""], strict=True)))
    return [row[:-2] for row in text.split(b"[")]


def _csv_text(rows: Iterable[Sequence[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode()


def summary_csv(result: Result) -> bytes:
    """An undefined figure is an empty cell."""
    header = list(SummaryRow.model_fields)
    names = distinct([row.name for row in result.summary], clean=spreadsheet_text)
    rows = [
        [name, *(getattr(row, field) for field in header[1:])]
        for name, row in zip(names, result.summary, strict=True)
    ]
    return _csv_text([header, *rows])
