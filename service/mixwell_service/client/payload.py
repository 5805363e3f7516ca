"""Request bodies from files, data frames and arrays. Their libraries are recognised, never imported."""

import base64
import io
import re
import sys
from collections import Counter
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic_core import to_json

NULL = object()
"""A field's value that is sent as null, where None leaves the field out."""
# As NumPy, pandas, Polars and Arrow name them.
_NUMBER_TYPE = re.compile(r"(?P<real>float(32|64)?|double)|u?int(8|16|32|64)|bool(ean)?", re.IGNORECASE)


def _categories(value: Any) -> dict[str, Any] | None:
    """The JSON form of a column whose type is categorical."""
    dtype = getattr(value, "dtype", None)
    if hasattr(dtype, "pyarrow_dtype"):  # pandas, holding an Arrow array
        value = getattr(value, "array", value).__arrow_array__()
    if hasattr(getattr(value, "dtype", None), "ordered"):  # pandas
        array = getattr(value, "array", value)
        categories = [*map(_label, array.categories.tolist()), None]
        values = [categories[code] for code in array.codes.tolist()]
        return {"categories": categories[:-1], "values": values, "ordered": bool(array.ordered)}
    if type(dtype).__name__ == "Enum":  # Polars
        return {"categories": value.dtype.categories.to_list(), "values": value.to_list(), "ordered": True}
    if type(dtype).__name__ == "Categorical":  # Polars, which gives it no order.
        return {"categories": None, "values": value.to_list()}
    if type(getattr(value, "type", None)).__name__ == "DictionaryType":  # Arrow
        listed = (
            label for chunk in getattr(value, "chunks", [value]) for label in chunk.dictionary.to_pylist()
        )
        categories, values = [*map(_label, dict.fromkeys(listed))], [*map(_label, value.to_pylist())]
        return {"categories": categories, "values": values, "ordered": value.type.ordered}
    return None


def _label(category: Any) -> Any:
    """A category may be any object, such as the intervals of `pandas.cut`."""
    return category if isinstance(category, str | int | float | None) else str(category)


def _plain(value: Any) -> Any:
    """An array, series or other container as plain lists and dicts."""
    if value is NULL:
        return None
    if declared := _categories(value):
        return declared
    is_time = getattr(getattr(value, "dtype", None), "kind", None) in ("m", "M")
    if hasattr(value, "isna"):  # pandas has its own missing values.
        cells = (value.map(str) if is_time else value).to_numpy(dtype=object, copy=True)
        cells[value.isna()] = None
        return cells.tolist()
    if hasattr(value, "to_pylist"):  # Arrow
        return value.to_pylist()
    if not hasattr(value, "dtype"):
        if isinstance(value, Mapping):
            return dict(value)
        if isinstance(value, range):
            return list(value)
        raise TypeError(f"A {type(value).__name__} cannot be sent as JSON.")
    if hasattr(value, "to_list"):  # Polars
        return value.to_list()
    if hasattr(value, "mask") and is_time:
        return value.filled(value.dtype.type("NaT"))
    if is_time:  # `tolist` would give counts of nanoseconds, and `astype(str)` cut off a duration's unit.
        return list(value) if value.ndim else str(value)
    return value.tolist()


def _packed(column: Any) -> Any:
    """An array of numbers as its bytes, which spares both sides the digits. Anything else stays as it is."""
    numpy = sys.modules.get("numpy")
    if not (numpy and (type(column) is numpy.ndarray or hasattr(column, "to_numpy"))):
        return column
    if not (kind := _NUMBER_TYPE.fullmatch(str(getattr(column, "dtype", getattr(column, "type", ""))))):
        return column
    array = numpy.asarray(column)
    if array.dtype.kind not in ("f" if kind["real"] else "biu"):  # Gaps made floats of ids, or objects.
        return column
    if not array.size:
        return column
    content = array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()
    return {"dtype": array.dtype.name, "shape": array.shape, "base64": base64.b64encode(content)}


def _columns(data: Any) -> Any:
    """A table of any library as a dict of its columns. Anything else stays as it is."""
    names = getattr(getattr(data, "dtype", None), "names", None)
    for attribute in ("columns", "column_names"):  # An Arrow table has both, and its `columns` are values.
        names = getattr(data, attribute, names)
    if names is None:
        return {name: _packed(value) for name, value in data.items()} if isinstance(data, Mapping) else data
    if repeated := [name for name, count in Counter(map(str, names)).items() if count > 1]:
        raise ValueError(f"The data has more than one column called {repeated[0]!r}. Rename one.")
    return {str(name): _packed(data[name]) for name in names}


def request_body(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Arguments for httpx. A path as `model`, or a path or string as `data`, is uploaded as a file."""
    kinds: dict[str, Any] = {"model": PathLike, "data": (PathLike, str)}
    paths = {name: Path(fields[name]) for name, kind in kinds.items() if isinstance(fields.get(name), kind)}
    rest = {
        name: _columns(value) if name == "data" else value
        for name, value in fields.items()
        if value is not None and name not in paths
    }
    # Infinity goes as it is, to be refused with its row. As null it could be dropped without a word.
    spec = to_json(rest, fallback=_plain, inf_nan_mode="constants")
    # Read whole, since a retry sends them again and a pipe can be read only once.
    files = {name: (path.name, path.read_bytes()) for name, path in paths.items()}
    parts = {"spec": ("spec.json", spec), **files}
    # httpx sends a file in chunks. Of plain bytes it would copy the rest after each write to the socket.
    return {"files": {part: (name, io.BytesIO(content)) for part, (name, content) in parts.items()}}
