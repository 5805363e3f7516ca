"""Adding rows to a table. The result is the table that all the rows would be if they were sent together."""

import itertools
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
    """The new rows need every column of the table, and may repeat its scalars."""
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
    if len(tables) == 1:
        return tables[0]
    sizes = (count_rows({name: column.shape for name, column in table.items()}) for table in tables)
    totals, whole = list(itertools.accumulate(sizes)), {}
    for name, column in tables[0].items():
        parts = {place: table[name] for place, table in enumerate(tables) if name in table}
        whole[name] = _joined(list(parts.values())) if column.shape else _scalar(parts, totals)
    return whole


def _scalar(parts: Mapping[int, Column], totals: Sequence[int]) -> Column:
    """A scalar holds for the old rows too, so only the number of rows may change."""
    for (before, old), (after, new) in itertools.pairwise(parts.items()):
        was, now = old.to_json(), new.to_json()
        if was == now or (was in totals[before:after] and now == totals[after]):
            continue
        advice = "Leave it out, or make it a column, with a value in each row, in a new data set."
        if was in totals[before:after]:
            advice = f"If it counts the rows, give {totals[after]}, the old and the new together."
        values = f"is {spelling.quoted(str(was))} in the data set, and {spelling.quoted(str(now))}"
        raise column_refusal(new.name, f"{values} would change it for the old rows too. {advice}")
    return parts[max(parts)]


def _joined(parts: list[Column]) -> Column:
    first = parts[0]
    if len(parts) == 1:
        return first
    if fault := next((part.fault for part in parts if part.fault), None):
        return Column.unusable(first.name, sum(part.shape[0] for part in parts), fault)
    if not any(part.texts for part in parts):
        return replace(first, cells=np.concatenate([part.cells for part in parts]), source=None)
    _check_truths(parts)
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


def _check_truths(parts: list[Column]) -> None:
    """A part of only `true` and `false` was stored as 1 and 0, and which were written is no longer known."""
    values = np.concatenate([[], *(part.cells[~part.missing] for part in parts if not part.texts)])
    if not (binary := np.isin(values, (0, 1))).any():
        return
    levels = {text: number for part in parts if part.texts for text, number in _levels(part).items()}
    has_truths = any(text.lower() in spelling.TRUTHS for text in levels)
    if has_truths or (binary.all() and levels and all(map(math.isnan, levels.values()))):
        raise column_refusal(
            parts[0].name,
            "has words in some rows, and in others true and false, or 1 and 0, which were read as numbers "
            "and have lost their spelling. Send all the rows together, or declare the column's "
            "`categories`, words included, in each part.",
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
