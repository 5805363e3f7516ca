"""A table's rows in groups, each as the table that it would be if it were sent alone."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from mixwell.data import spelling
from mixwell.data.column import Column, Data, Dictionary
from mixwell.errors import InputError, Problem, column_refusal, suggestion
from mixwell.numerics.arrays import Ints
from mixwell.schema.batches import Label
from mixwell.schema.spec import Formula, StanProgram

# A group keeps the declared categories that none of its rows has, unless there are more: then they are ids.
_MOST_KEPT_CATEGORIES = 100


class Grouping:
    """By the column `by`, or by `C(name)` with its labels as written. Groups are in their labels' order."""

    def __init__(self, data: Data, by: str, *, drop_missing: bool = False, place: str = "/by") -> None:
        verbatim = None if by in data else re.fullmatch(r"C\((.+)\)", by)
        name = verbatim[1] if verbatim else by
        if name not in data:
            detail = f"The data has no column `{name[:100]}` to group its rows by.{suggestion(name, data)}"
            raise InputError(Problem(detail=detail, pointer=place))
        column = replace(data[name], as_written=True) if verbatim else data[name]
        if len(column.shape) != 1 or not column.shape[0]:
            raise column_refusal(name, "must have one value in each row, to group the rows by.")
        codes, levels = column.labels()
        unlabelled = np.flatnonzero(codes < 0)
        if len(unlabelled) and not (drop_missing and levels):
            row = int(unlabelled[0])
            reason = f"has no value in row {row} (counting from 0), which is therefore in no group."
            raise column_refusal(name, f"{reason} Fill it in, or leave the row out.", row)
        self.labels = _typed(levels)
        self.name, self.row_count = name, len(codes)
        self._data, self._order = data, np.argsort(codes, kind="stable")
        self._starts = np.cumsum(np.bincount(codes + 1))

    def rows(self, number: int) -> Ints:
        return self._order[self._starts[number] : self._starts[number + 1]]

    def table(self, number: int, counts: Collection[str] = (), *, numbered: bool = False) -> Data:
        """What does not run along the rows is shared, but the scalars in `counts` become the group's size.

        With `numbered`, errors name the rows of the whole table.
        """
        rows, table = self.rows(number), dict(self._data)
        for name, column in self._data.items():
            if column.shape[:1] == (self.row_count,):
                table[name] = _of_rows(column, rows, numbered)
            elif name in counts:
                table[name] = Column(name, np.array(float(len(rows))))
        return table

    def row_counts(self, model: str | Formula | StanProgram) -> Iterator[str]:
        """The scalars that give the number of rows, as `N` does in `vector[N] y`."""
        text = "" if isinstance(model, Formula) else model if isinstance(model, str) else model.stan
        for name in set(re.findall(r"\[\s*(\w+)\s*[],]", text)).intersection(self._data):
            column = self._data[name]
            if not column.shape and not column.fault and column.numbers_or_nan() == self.row_count:
                yield name


def about_group(error: InputError, label: Label) -> InputError:
    prefix = f"In the group {spelling.quoted(as_text(label))}: "
    return type(error)(*(each.model_copy(update={"detail": prefix + each.detail}) for each in error.problems))


def as_text(label: Label) -> str:
    """What a label is matched by, whether its column was read as numbers or as text."""
    return label if isinstance(label, str) else spelling.label_of(float(label))


def _typed(levels: tuple[str, ...]) -> list[Label]:
    """Numbers, if all are, and are written as numbers are: `007` stays text."""
    if not all(re.match(spelling.PLAIN_NUMBER, level) and as_text(float(level)) == level for level in levels):
        return list(levels)
    return [float(level) if "." in level else int(level) for level in levels]


def _of_rows(column: Column, rows: Ints, numbered: bool) -> Column:
    cells, texts = column.cells[rows], column.texts
    if texts and not (column.declared and len(texts.numbers) <= _MOST_KEPT_CATEGORIES):
        used, places = np.unique(np.append(cells, -1), return_inverse=True)
        used, ranks = used[1:], np.arange(len(used) - 1)
        if not column.declared and not np.isnan(texts.numbers[used]).any():
            # Another group's stray word may have had the whole column sorted as text.
            order = np.argsort(texts.numbers[used], kind="stable")
            used, ranks = used[order], np.argsort(order)
        cells = np.append(-1, ranks).astype(np.int32)[places[:-1]].reshape(cells.shape)
        texts = Dictionary.of(texts.pick(used), texts.numbers[used])
    if column.dates and not column.dates.doubt:
        column = replace(column, day_first=column.dates.day_first, dates_settled=True)
    return replace(column, cells=cells, texts=texts, source=None, rows=rows if numbered else None)
