"""Data from Python objects: parsed JSON, NumPy arrays and data frames."""

import binascii
import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import orjson
from numpy.typing import NDArray

from mixwell.data import spelling
from mixwell.data.categories import categorical, is_polars_categorical, split_dictionary, undeclared_order
from mixwell.data.column import Column, Data, Labels
from mixwell.data.table import DEFAULT_LIMITS, HOLDS_TIMES, check_size, clean_name, collect, table_error
from mixwell.errors import InputError, Problem, pointer
from mixwell.schema.limits import Limits

if TYPE_CHECKING:
    import pyarrow as pa

_NUMERIC = (int, float, np.integer, np.floating, np.bool_, type(None))
_NESTED = (list, tuple, dict, np.ndarray)
_MAX_AXES = 16
_PACKED_TYPES = [
    "bool",
    "float32",
    "float64",
    *(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)),
]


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
        named = (
            (field.name, _from_arrow(field, cells))
            for field, cells in zip(table.schema, table.columns, strict=True)
        )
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
    if isinstance(value, Mapping) and "base64" in value:
        return _unpacked(name, value)
    if declared := _declared(name, value):
        return declared
    cells = _array(value)
    if cells is None or cells.ndim > _MAX_AXES:
        return _irregular(name, value)
    if cells.dtype.kind in "biuf":
        kinds = {cells.dtype.type}
    else:
        cells = (cells if cells.dtype.kind in "OUT" else _as_text(cells)).astype(object, copy=False)
        kinds = set(map(type, cells.flat))
    if any(issubclass(kind, _NESTED) for kind in kinds):
        return _irregular(name, value)
    # To NumPy a duration is a kind of integer.
    if all(issubclass(kind, _NUMERIC) for kind in kinds) and np.timedelta64 not in kinds:
        numbers = _exact_floats(cells)
        if numbers is not None:
            return Column(name, numbers)
    return _text_column(name, cells)


def _unpacked(name: str, packed: Mapping[str, Any]) -> Column:
    """From an array's bytes, little-endian and row by row. With an axis of 0, no limit would see the rest."""
    dtype, shape = packed.get("dtype"), packed.get("shape")
    try:
        if (
            set(packed) != {"dtype", "shape", "base64"}
            or dtype not in _PACKED_TYPES
            or not isinstance(shape, list)
            or min(shape, default=1) < 1
        ):
            raise ValueError
        content = binascii.a2b_base64(packed["base64"], strict_mode=True)
        cells = np.frombuffer(content, np.dtype(dtype).newbyteorder("<")).reshape(shape)
    except (TypeError, ValueError):
        form = '{"dtype": "int8", "shape": [3], "base64": "AQID"}'
        return Column.unusable(
            name, 0, f"must be packed like {form}, with as many numbers as its shape says, and not 0."
        )
    if (gaps := np.isnan(cells)).any():  # NaN has many bit patterns, and equal data must have one digest.
        cells = np.where(gaps, np.nan, cells)
    return _column(name, cells)


def _declared(name: str, value: Any) -> Column | None:
    """The column, if the type of `value` is categorical."""
    if isinstance(value, Mapping):
        return _from_json_categories(name, value) if "categories" in value else None
    dtype = getattr(value, "dtype", None)
    if hasattr(dtype, "ordered"):  # pandas
        array = getattr(value, "array", value)
        return categorical(_column(name, array.categories), array.codes, ordered=bool(array.ordered))
    if type(dtype).__name__ == "Categorical":  # Polars, which gives it no order.
        return undeclared_order(_column(name, value.to_list()))
    arrow_type = getattr(dtype, "pyarrow_dtype", None) or getattr(value, "type", None)
    if type(dtype).__name__ != "Enum" and type(arrow_type).__name__ != "DictionaryType":
        return None
    import pyarrow as pa

    cells = pa.chunked_array([value] if isinstance(value, pa.Array) else value)
    categories, codes = split_dictionary(cells)
    return categorical(_column(name, categories.to_pylist()), codes, ordered=cells.type.ordered)


def _from_json_categories(name: str, given: Mapping[str, Any]) -> Column:
    categories, values, ordered = given["categories"], given.get("values"), given.get("ordered", False)
    is_valid = isinstance(categories, list | None) and isinstance(values, list) and isinstance(ordered, bool)
    if not is_valid or given.keys() - {"categories", "values", "ordered"}:
        form = '{"categories": ["b", "a"], "values": ["a", "b", "a"], "ordered": false}'
        return Column.unusable(name, 0, f"must declare its categories like {form}.")
    assert values is not None
    if categories is None and not ordered:
        return undeclared_order(_column(name, values))
    categories = categories or []
    both = _column(name, [*categories, *values])  # Read together, so that they are spelt alike.
    if both.fault or len(both.shape) != 1:
        return Column.unusable(name, len(values), "has categories or values that are not numbers or text.")
    codes, levels = replace(both, as_written=True).labels()
    declared, cells = codes[: len(categories)], codes[len(categories) :]
    if (strays := np.flatnonzero((cells >= 0) & ~np.isin(cells, declared))).size:
        found = f"holds {spelling.quoted(levels[cells[strays[0]]])} in row {strays[0]} (counting from 0)"
        return Column.unusable(name, len(values), f"{found}, which is not among its `categories`.")
    positions = np.full(len(levels) + 1, -1)
    positions[declared] = np.arange(len(declared))
    return categorical(Column.of_labels(name, Labels(declared, levels)), positions[cells], ordered=ordered)


def _from_arrow(field: "pa.Field", cells: "pa.ChunkedArray") -> Any:
    """A column of an Arrow table, in a form that `_column` reads."""
    import pyarrow as pa

    if is_polars_categorical(field):
        return undeclared_order(_column(field.name, cells.to_pylist()))
    if pa.types.is_interval(field.type):
        return Column.unusable(field.name, len(cells), HOLDS_TIMES)
    return cells if pa.types.is_dictionary(field.type) else cells.to_pylist()


def _array(value: Any) -> NDArray[Any] | None:
    if hasattr(value, "isna"):  # pandas has its own missing values, which NumPy does not know.
        plain = value.to_numpy()
        if plain.dtype.kind in "biuf" and not np.asarray(value.isna()).any():
            return np.asarray(plain)
        return np.where(value.isna(), np.array(None), value.astype(object))
    if isinstance(value, np.ma.MaskedArray):
        cells = _as_text(value.data) if value.dtype.kind in "mM" else value.data  # Else times become ticks.
        return np.where(np.ma.getmaskarray(value), np.array(None), cells)
    try:
        return np.asarray(value) if hasattr(value, "__array__") else np.array(value, object)
    except ValueError:
        return None


def _as_text(cells: NDArray[Any]) -> NDArray[Any]:
    if cells.dtype.kind != "m":
        return cells.astype(str)
    # `astype` would cut off a duration's unit.
    return np.array([str(cell) for cell in cells.flat]).reshape(cells.shape)


def _exact_floats(cells: NDArray[Any]) -> NDArray[np.float64] | None:
    """None if an integer would lose digits: it may be an id."""
    try:
        numbers = cells.astype(np.float64, order="C")
    except OverflowError:
        return None
    large = cells[(numbers >= spelling.EXACT_INTEGERS) | (numbers <= -spelling.EXACT_INTEGERS)]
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
