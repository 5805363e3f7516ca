"""Checks the columns of new rows against the training data, and spells their labels as it does."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mixwell.data import Column, Data, Labels, spelling
from mixwell.errors import InputError, column_refusal, data_problem, refusal, suggestion
from mixwell.model.checked import CheckedModel
from mixwell.model.columns import refuse_gaps
from mixwell.model.quantities import columns_in
from mixwell.model.rows.independence import Rows

_TRUTH_LABELS = {"0", "1", *spelling.TRUTHS}
# In place of a date, a number counts as days if it lies within the training dates' span of them, or this.
_LEAST_REACH_IN_DAYS = 3_653


def new_columns(rows: Rows, names: list[str], data: Data) -> tuple[dict[str, Column], int]:
    """A single value stands for every row."""
    training = rows.model.data
    for name in names:
        if name not in data:
            detail = f"The new data has no `{name}`, which the prediction needs.{suggestion(name, data)}"
            raise InputError(data_problem(name, detail))
    for name in columns_in(rows.sources):
        is_fixed = name in data and training[name].shape[:1] != (rows.count,)
        if is_fixed and data[name].to_json() != training[name].to_json():
            detail = f"`{name}` does not run along the rows, so it keeps its training value. Leave it out."
            raise InputError(data_problem(name, detail))
    vectors = [name for name in (*names, *rows.columns, *data) if name in data and data[name].shape]
    count = data[vectors[0]].shape[0] if vectors and (not names or vectors[0] in names) else 1
    if not count:
        raise refusal("The new data has no rows.", "/data")
    columns = {}
    for name in names:
        column, shape = replace(data[name], as_written=True), (count, *training[name].shape[1:])
        if not column.shape and len(shape) == 1:
            column = replace(column, cells=np.broadcast_to(column.cells, shape))
        if column.shape != shape:
            raise column_refusal(name, f"has the shape {column.shape}, but {count} new rows need {shape}.")
        columns[name] = column
    refuse_gaps(columns, list(columns), "A prediction needs it.")
    labelled = {name for grouping in rows.model.labels for name in grouping}
    numeric = {quantity.column for quantity in rows.sources if quantity.numbers is not None}
    for name in names:
        if name in numeric:
            columns[name] = _in_training_units(columns[name], training[name])
        if name in labelled:
            columns[name] = _respelt(columns[name], _known_labels(rows.model, name))
        else:
            columns[name].numbers()  # A word is a fault of its cell, and no reason to rewrite the model.
    return columns, count


def _in_training_units(column: Column, training: Column) -> Column:
    """Dates are read as in the training data. They count days, so a year or a serial number is refused."""
    if training.dates is None:
        if column.dates:
            raise column_refusal(column.name, "holds dates, but it held numbers in the training data.", 0)
        return column
    if column.dates:
        day_first = training.dates.day_first
        return column if day_first is None else replace(column, day_first=day_first)
    known, days = training.numbers(), column.numbers()
    reach = max(np.nanmax(known) - np.nanmin(known), _LEAST_REACH_IN_DAYS)
    if (far := np.flatnonzero((days < np.nanmin(known) - reach) | (days > np.nanmax(known) + reach))).size:
        found = f"holds the number {days.flat[far[0]]:.10g} in row {far[0]} (counting from 0)"
        reason = f"{found}, but it held dates in the training data. Write a date, like 2024-03-15."
        raise column_refusal(column.name, reason, int(far[0]))
    return column


def replaced_columns(model: CheckedModel, data: Data, dropped: Sequence[int]) -> dict[str, Column]:
    """Columns that stand in for the model's in a what-if. A single value stands for every row."""
    columns = {}
    for name, given in data.items():
        column = replace(given, as_written=True)
        shape = model.data[name].shape if name in model.data else column.shape
        if shape and not column.shape:
            column = replace(column, cells=np.broadcast_to(column.cells, shape))
        elif shape and dropped and column.shape[0] == shape[0] + len(dropped):
            column = column.take(np.delete(np.arange(column.shape[0]), list(dropped)))
        if len(column.shape) != len(shape):
            raise column_refusal(name, f"has the shape {column.shape}, but the job's has {shape}.")
        if (name,) in model.labels:
            known = _known_labels(model, name)
            column = _respelt(column, known)
            if unseen := [label for label in column.labels().levels if label not in known]:
                reason = f"holds {spelling.quoted(unseen[0])}, which is not in the training data."
                advice = suggestion(unseen[0], sorted(known)) or " Only a prediction can take a new group."
                raise column_refusal(name, reason + advice)
        elif name in model.data:
            column = _in_training_units(column, model.data[name])
        columns[name] = column
    return columns


def _known_labels(training: CheckedModel, name: str) -> set[str]:
    """The column's own, and those of the dimensions that it indexes."""
    known = set(training.labels[(name,)].levels)
    for lookup in training.lookups:
        if lookup.index.grouping == (name,):
            known |= lookup.axis.labels
    return known


def _respelt(column: Column, known: set[str]) -> Column:
    """A column of truth values alone is stored as 1 and 0, so `true` has either label, by its neighbours.

    Other spellings of a known label are refused: `007` may be the group `7`, and `north` be `North`.
    """
    codes, levels = column.labels()
    if known.issuperset(levels) and (column.texts is not None or _TRUTH_LABELS.isdisjoint(levels)):
        return column
    spellings = defaultdict(list)
    for label in sorted(known):
        spellings[_value_of(label)].append(label)
    respelt = []
    for code, label in enumerate(levels):
        twins = spellings.get(_value_of(label), [])
        truths = [twin for twin in twins if {twin.lower(), label.lower()} <= _TRUTH_LABELS]
        # Without texts, a 1 may have been any of the truths.
        if not twins or (label in known and (column.texts is not None or len(truths) < 2)):
            respelt.append(label)
        elif len(truths) == 1:
            respelt += truths
        else:
            raise _ambiguity(column, int(np.argwhere(codes == code)[0, 0]), label, truths, twins)
    if tuple(respelt) == levels:
        return column
    merged = {label: code for code, label in enumerate(dict.fromkeys(respelt))}
    recoded = np.array([merged[label] for label in respelt])[codes]
    return Column.of_labels(column.name, Labels(recoded, tuple(merged)))


def _value_of(label: str) -> float | str:
    """Equal for the spellings of one word or number. Long ids keep their digits, which a float would lose."""
    number = spelling.number_in(label)
    if np.isnan(number):
        return spelling.folded(label)
    return number if abs(number) < spelling.EXACT_INTEGERS else label.lstrip("+0")


def _ambiguity(column: Column, row: int, label: str, truths: list[str], twins: list[str]) -> InputError:
    shown = " or ".join(map(spelling.quoted, (truths or twins)[:3]))
    advice = (
        "Fit again with one spelling for each truth value."
        if truths
        else "If it is, send it as text spelt that way; if not, give it a clearly different label."
    )
    found = f"holds {spelling.quoted(label)} in row {row} (counting from 0)"
    return column_refusal(column.name, f"{found}, which may be the training data's {shown}. {advice}", row)
