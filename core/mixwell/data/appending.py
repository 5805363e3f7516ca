"""Adding rows to a table. The result is the table that all the rows would be if they were sent together."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from mixwell.data import spelling
from mixwell.data.column import Column, Data, Dictionary
from mixwell.errors import column_refusal, suggestion

Shapes = Mapping[str, tuple[int, ...]]


def count_rows(shapes: Shapes) -> int:
    """The length of the longest column. Shorter ones, and scalars, stand beside the table."""
    return max((shape[0] for shape in shapes.values() if shape), default=0)


def check_appendable(old: Shapes, new: Shapes) -> None:
    """The new rows need every column of the table, and may also give its scalars new values."""
    rows, added = count_rows(old), count_rows(new)
    for name, shape in new.items():
        if name not in old:
            raise column_refusal(
                name, f"is not in the data set, so its old rows lack it.{suggestion(name, old)}"
            )
        if old[name] and old[name][0] != rows:
            raise column_refusal(
                name, "does not run along the data set's rows. Leave it out, and it is kept."
            )
        if shape != (wanted := (added, *old[name][1:]) if old[name] else ()):
            raise column_refusal(
                name, f"has the shape {list(shape)}, where the data set needs {list(wanted)}."
            )
    for name, shape in old.items():
        if shape[:1] == (rows,) and name not in new:
            raise column_refusal(
                name, "is in the data set, but not in the new rows. Give it, if only as nulls."
            )


def appended(tables: Sequence[Data]) -> Data:
    """Each of the later tables has passed `check_appendable`."""
    return {name: _joined([table[name] for table in tables if name in table]) for name in tables[0]}


def _joined(parts: list[Column]) -> Column:
    first = parts[0]
    if len(parts) == 1 or not first.shape:
        return parts[-1]
    if fault := next((part.fault for part in parts if part.fault), None):
        return Column.unusable(first.name, sum(part.shape[0] for part in parts), fault)
    if not any(part.texts for part in parts):
        return replace(first, cells=np.concatenate([part.cells for part in parts]), source=None)
    parts = [part if part.texts else Column.of_labels(part.name, part.labels()) for part in parts]
    levels = [_levels(part) for part in parts]
    numbers: dict[str, float] = {}
    for text, number in (item for each in levels for item in each.items()):
        if math.isnan(numbers.setdefault(text, number)):
            numbers[text] = number
        elif not math.isnan(number) and numbers[text] != number:
            reason = (
                f"holds {spelling.quoted(text)}, which the old rows and the new mean as different numbers."
            )
            raise column_refusal(first.name, f"{reason} Write numbers like 1234.5.")
    order = _order(parts, levels, numbers)
    ranks = {text: rank for rank, text in enumerate(order)}
    cells = [
        np.array([*map(ranks.get, each), -1], np.int32)[part.cells]
        for part, each in zip(parts, levels, strict=True)
    ]
    return replace(
        first,
        cells=np.concatenate(cells),
        texts=Dictionary.of(order, np.array([numbers[text] for text in order])),
        declared=next((part.declared for part in parts if part.declared), None),
        source=None,
    )


def _levels(column: Column) -> dict[str, float]:
    """Its texts in order, each with its value."""
    assert column.texts
    numbers = column.texts.numbers
    return dict(zip(column.texts.pick(np.arange(len(numbers))), numbers.tolist(), strict=True))


def _order(parts: list[Column], levels: list[dict[str, float]], numbers: dict[str, float]) -> list[str]:
    def in_plain_order(texts: Sequence[str]) -> list[str]:
        has_words = any(math.isnan(numbers[text]) for text in texts)
        return sorted(texts) if has_words else sorted(sorted(texts), key=numbers.__getitem__)

    declared = [
        (part.declared, list(each)) for part, each in zip(parts, levels, strict=True) if part.declared
    ]
    if not declared:
        return in_plain_order(list(numbers))
    kind, order = declared[0]
    if kind == "unordered":
        is_plain = order == in_plain_order(order)
        return in_plain_order(list(numbers)) if is_plain else list(dict.fromkeys([*order, *numbers]))
    for kind, later in declared[1:]:
        known = set(order)
        if kind == "ordered" and [text for text in later if text in known] == order:
            order = later
    if strays := numbers.keys() - set(order):
        reason = f"has ordered categories, among which {spelling.quoted(min(strays))} has no place."
        raise column_refusal(
            parts[0].name, f"{reason} Declare all the categories, in order, in the new rows."
        )
    return order
