"""JSON and CSV. orjson writes the shortest digits that read back as the same double."""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from mixwell.analysis.export.dtypes import DTYPES, fits_int64
from mixwell.analysis.export.names import INDEX_NAMES, distinct, spreadsheet_text
from mixwell.analysis.export.tables import csv_text
from mixwell.analysis.selection import BINARY_BLOCK_VALUES, TEXT_BLOCK_VALUES, SelectedVariable, Selection
from mixwell.numerics.arrays import Floats
from mixwell.schema.variables import Variable, spans

_HELD_VALUES = 2 * BINARY_BLOCK_VALUES  # The most that one pass keeps in memory.


def write_json(selection: Selection) -> Iterator[bytes]:
    """JSON is ordered by variable and storage by draw, so small variables are read in one pass."""
    opening = b"{"
    for batch in _batches(selection):
        part = dataclasses.replace(selection, selected=batch)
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
    yield b"}" if selection.selected else b"{}"


def _batches(selection: Selection) -> Iterator[list[SelectedVariable]]:
    batch: list[SelectedVariable] = []
    held = 0
    for selected in selection.selected:
        values = len(selected.columns) * len(selection.chains) * len(selection.draw_numbers)
        if batch and held + values > _HELD_VALUES:
            yield batch
            batch, held = [], 0
        batch.append(selected)
        held += values
    if batch:
        yield batch


def _json_draws(variable: Variable, block: Floats) -> bytes:
    # An integer variable stays a float if it holds a value that no integer can, such as NaN.
    is_whole = variable.dtype != "float" and fits_int64(block).all()
    values: NDArray[Any] = block.astype(DTYPES[variable.dtype if is_whole else "float"], order="C")
    shaped = values.reshape(len(block), *variable.shape)
    return orjson.dumps(shaped if shaped.size else shaped.tolist(), option=orjson.OPT_SERIALIZE_NUMPY)[1:-1]


def write_csv(selection: Selection) -> Iterator[bytes]:
    yield csv_text([[*INDEX_NAMES, *distinct(selection.element_names, INDEX_NAMES, spreadsheet_text)]])
    has_integers = any(variable.dtype != "float" for variable in selection.variables)
    line = b"%d,%d,%s\r\n" if selection.element_names else b"%d,%d%s\r\n"
    for chain in selection.chains:
        for place, block in selection.blocks(chain, TEXT_BLOCK_VALUES):
            rows = zip(selection.draw_numbers[place], _csv_rows(block, has_integers), strict=True)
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
