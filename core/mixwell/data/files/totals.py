"""A spreadsheet's rows of totals and averages, which would pass for observations."""

import re

import numpy as np

from mixwell.data.column import Column, Data
from mixwell.data.spelling import quoted
from mixwell.data.table import table_error
from mixwell.numerics.arrays import Floats, Ints

_LABEL = re.compile(r"(.{1,40} )?((sub-?)?totals?|sum|summe|gesamt|(?P<mean>average|mean)):?", re.IGNORECASE)
_LABEL_WORD = re.compile(rb"total|sum|gesamt|average|mean")
_MAX_ROWS_TRIED = 4
_ROUNDING = 1e-3  # Relative: a spreadsheet saves a total as it is displayed.
_MIN_SUM_OVER_PART = 3
_MIN_UNLABELLED_PARTS = 8


def refuse_totals(data: Data) -> None:
    columns = [column for column in data.values() if not column.fault and len(column.cells) > 2]
    for column in columns:
        _refuse_labelled(column, columns)
    for column in columns:
        if _ends_in_its_sum(column.numbers_or_nan()):
            detail = f"The data's last row holds the sum of `{column.name}`. Remove it."
            raise table_error(detail, len(column.cells) - 1)


def _refuse_labelled(column: Column, columns: list[Column]) -> None:
    """`Average` may be a real category, so a label counts only if each of its rows sums up others."""
    labels = _labels(column)
    marked = np.flatnonzero(np.isin(column.cells, list(labels))) if labels else np.empty(0, np.int64)
    for code in dict.fromkeys(column.cells[marked[::-1][:_MAX_ROWS_TRIED]].tolist()):
        rows = np.flatnonzero(column.cells == code)[:_MAX_ROWS_TRIED].tolist()
        for values in map(Column.numbers_or_nan, columns):
            if all(_sums_up(values, row, marked, bool(labels[code]["mean"])) for row in rows):
                place = f"Row {rows[0]} of the data (counting from 0), {quoted(labels[code].string)},"
                raise table_error(f"{place} sums up other rows. Remove every such row.", rows[0])


def _labels(column: Column) -> dict[int, re.Match[str]]:
    """Labels like `Total`, by code. Searches the packed text, so that ids never become Python strings."""
    if column.texts is None:
        return {}
    places = [match.start() for match in _LABEL_WORD.finditer(column.texts.utf8.tobytes().lower())]
    codes = np.unique(np.searchsorted(column.texts.offsets, places, "right") - 1)
    found = zip(codes.tolist(), map(_LABEL.fullmatch, column.texts.pick(codes)), strict=True)
    return {code: match for code, match in found if match}


def _sums_up(values: Floats, row: int, marked: Ints, is_mean: bool) -> bool:
    candidates = [np.delete(values, row), np.delete(values, marked)]
    if not is_mean:  # A subtotal covers the rows since the last one.
        candidates.append(values[marked[marked < row].max(initial=-1) + 1 : row])
    for candidate in candidates:
        parts = candidate[np.isfinite(candidate)]
        summary = parts.mean if is_mean else parts.sum
        if parts.size and np.ptp(parts) and np.isclose(values[row], summary(), _ROUNDING):
            return True
    return False


def _ends_in_its_sum(values: Floats) -> bool:
    """An unlabelled total must be beyond chance: the exact sum of many values, and far above each."""
    if not abs(values[-1]) > _MIN_SUM_OVER_PART * np.fmax.reduce(np.abs(values[:-1])):
        return False
    parts = np.nan_to_num(values[:-1])
    is_sum = np.isclose(values[-1], parts.sum(), 1e-12, 0)
    return bool(is_sum and np.count_nonzero(parts) >= _MIN_UNLABELLED_PARTS)
