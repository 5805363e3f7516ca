"""Data from Python objects: parsed JSON, NumPy arrays and data frames."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from mixwell.data import spelling
from mixwell.data.column import Column, Data
from mixwell.data.table import DEFAULT_LIMITS, check_size, clean_name, collect, table_error
from mixwell.errors import InputError, Problem, pointer
from mixwell.schema.limits import Limits

_NUMERIC = (int, float, np.integer, np.floating, np.bool_, type(None))
_NESTED = (list, tuple, dict, np.ndarray)
_MAX_AXES = 16


def from_python(obj: Any, limits: Limits = DEFAULT_LIMITS) -> Data:
    """From a mapping of names to values, a list of row objects or a data frame. None is no data."""
    if obj is None:
        return {}
    named: Iterable[tuple[Any, Any]]
    if isinstance(obj, list | tuple):
        named = _transpose(obj, limits)
    elif isinstance(obj, np.ndarray) and obj.dtype.names:
        named = ((name, obj[name]) for name in obj.dtype.names)
    elif hasattr(obj, "items"):
        named = obj.items()
    elif hasattr(obj, "__arrow_c_stream__"):  # Polars and Arrow.
        import pyarrow as pa

        table = pa.table(obj)
        named = zip(table.column_names, (column.to_pylist() for column in table.columns), strict=True)
    else:
        raise table_error("Data must be an object of named values, or a list of row objects.")
    return collect((_column(clean_name(str(name)), value) for name, value in named), limits)


def _transpose(rows: list[Any] | tuple[Any, ...], limits: Limits) -> Iterable[tuple[Any, Any]]:
    names: dict[Any, Any] = {}
    for index, row in enumerate(rows):
        if not isinstance(row, dict | Mapping):
            detail = f'Row {index} (counting from 0) is not an object. Write rows like {{"x": 1, "y": 2}}.'
            raise InputError(Problem(detail=detail, pointer=pointer("data", index), row=index))
        names.update(row)
    check_size(8 * len(rows) * len(names), limits)
    # Rows without values are still a number of rows to predict, which a nameless column keeps.
    return ((name, [row.get(name) for row in rows]) for name in names or [""])


def _column(name: str, value: Any) -> Column:
    if isinstance(value, Column):
        return replace(value, name=name)
    cells = _array(value)
    if cells is None or cells.ndim > _MAX_AXES:
        return _irregular(name, value)
    if cells.dtype.kind in "biuf":
        kinds = {cells.dtype.type}
    else:
        cells = cells.astype(object if cells.dtype.kind in "OUT" else str).astype(object, copy=False)
        kinds = set(map(type, cells.flat))
    if any(issubclass(kind, _NESTED) for kind in kinds):
        return _irregular(name, value)
    if all(issubclass(kind, _NUMERIC) for kind in kinds):
        numbers = _exact_floats(cells)
        if numbers is not None:
            return Column(name, numbers)
    return _text_column(name, cells)


def _array(value: Any) -> NDArray[Any] | None:
    if hasattr(value, "isna"):  # pandas has its own missing values, which NumPy does not know.
        plain = value.to_numpy()
        if plain.dtype.kind in "biuf" and not value.isna().to_numpy().any():
            return np.asarray(plain)
        return np.where(value.isna(), np.array(None), value.astype(object))
    if isinstance(value, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(value), np.array(None), value.data)
    try:
        return np.asarray(value) if hasattr(value, "__array__") else np.array(value, object)
    except ValueError:
        return None


def _exact_floats(cells: NDArray[Any]) -> NDArray[np.float64] | None:
    """None if an integer would lose digits: it may be an id."""
    try:
        numbers = cells.astype(np.float64, order="C")
    except OverflowError:
        return None
    large = cells[np.abs(numbers) >= spelling.EXACT_INTEGERS]
    return None if any(isinstance(cell, int | np.integer) for cell in large) else numbers


def _text_column(name: str, cells: NDArray[Any]) -> Column:
    import pyarrow as pa

    from mixwell.data.cells import column_of_text, trimmed

    texts = [cell if type(cell) is str else _text_of(cell) for cell in cells.flat]
    try:
        column = column_of_text(name, trimmed(pa.array(texts, pa.large_string())))
    except UnicodeError:
        return Column.unusable(name, len(np.atleast_1d(cells)), "holds text that is not valid Unicode.")
    # To Stan "NaN" is a value, and not a missing one.
    source = _json(cells.tolist()) if "NaN" in texts else None
    return replace(column, cells=column.cells.reshape(cells.shape), source=source)


def _text_of(cell: Any) -> str | None:
    if isinstance(cell, float | np.floating):
        return None if math.isnan(cell) else spelling.label_of(float(cell))
    if isinstance(cell, bool | np.bool_):
        return str(cell).lower()
    return None if cell is None else str(cell)


def _irregular(name: str, value: Any) -> Column:
    fault = "is not a number, a list, or a list of lists of equal length."
    rows = list(value) if isinstance(value, list | tuple) else []
    lengths = [len(row) if isinstance(row, list | tuple) else None for row in rows]
    odd = next((index for index, length in enumerate(lengths) if length != lengths[0]), None)
    if odd is not None:
        fault = f"is ragged: row {odd} (counting from 0) has another length than row 0."
    return Column.unusable(name, len(rows), fault, _json(value))


def _json(value: Any) -> str | None:
    try:
        return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY).decode()
    except orjson.JSONEncodeError:
        return None
