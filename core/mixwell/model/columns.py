"""The data as a model reads it, as numbers or as labels, and errors that name a column and a row."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from mixwell.data import Column, Data, Labels
from mixwell.errors import InputError, Problem, column_refusal, data_problem
from mixwell.model.places import error_at
from mixwell.model.quantities import Quantity, ancestors
from mixwell.model.tensors.axes import Axes, TensorAxis
from mixwell.model.tensors.tensor import Tensor, of_array
from mixwell.numerics.arrays import Ints


def _gap_problem(column: Column, advice: str) -> Problem | None:
    missing = column.missing
    if not missing.any():
        return None
    if not column.shape:
        return data_problem(column.name, f"`{column.name}` has no value.")
    rows = np.flatnonzero(missing.reshape(len(missing), -1).any(axis=1))
    row = column.row_number(int(rows[0]))
    others = f" and in {len(rows) - 1:,} more" if len(rows) > 1 else ""
    detail = f"Column `{column.name}` lacks a value in row {row} (counting from 0){others}. {advice}"
    return data_problem(column.name, detail, row)


def refuse_gaps(data: Data, names: list[str], advice: str) -> None:
    if problems := [problem for name in names if (problem := _gap_problem(data[name], advice))]:
        raise InputError(*problems)


class Subset(Mapping[str, Column]):
    """The data, with only some rows of the columns in `table`. A column is copied only when it is used."""

    def __init__(self, data: Data, table: Iterable[str], rows: Ints) -> None:
        self._data, self._table, self._rows = data, set(table), rows
        self._taken: dict[str, Column] = {}

    def __getitem__(self, name: str) -> Column:
        if name in self._table and name not in self._taken:
            self._taken[name] = self._data[name].take(self._rows)
        return self._taken[name] if name in self._table else self._data[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._data)

    def __len__(self) -> int:
        return len(self._data)


class ColumnReader:
    """Reads each column once. Gaps must have been refused, unless only the model's shapes are wanted."""

    def __init__(self, data: Data) -> None:
        self.data = data
        self.axes: dict[str, Axes] = {}
        self._numbers: dict[str, Tensor] = {}
        self._labels: dict[tuple[str, ...], Labels] = {}

    def axes_of(self, name: str) -> Axes:
        if name not in self.axes:
            shape = self.data[name].shape
            if 0 in shape:
                raise column_refusal(name, "is empty. Give it at least one row.")
            if len(shape) > 2:
                raise column_refusal(name, f"has the shape {shape}, and model text takes at most a matrix.")
            self.axes[name] = tuple(map(TensorAxis, shape))
        return self.axes[name]

    def numbers(self, name: str) -> Tensor:
        if name not in self._numbers:
            axes, column = self.axes_of(name), self.data[name]
            if column.is_text:
                found = "is declared as categories" if column.declared else "holds text"
                detail = (
                    f"Column `{name}` {found}, where numbers are needed. Compare it with a label, as in "
                    f'{name} == "{column.labels().levels[0][:40]}", or declare a parameter for each label: '
                    f"`param effect[{name}]`."
                )
                row = column.row_number(0) if column.shape else None
                raise InputError(data_problem(name, detail, row))
            self._numbers[name] = of_array(column.numbers(), axes)
        return self._numbers[name]

    def labels(self, grouping: tuple[str, ...]) -> Labels:
        """Of one column, or of the combinations of several."""
        if grouping not in self._labels:
            if len(grouping) == 1:
                self._labels[grouping] = _filled(self.data[grouping[0]].labels())
            else:
                self._labels[grouping] = _interaction([self.labels((name,)) for name in grouping])
        return self._labels[grouping]


def element_error(data: Data, source: Quantity, axes: Axes, index: int, detail: str) -> InputError:
    """For the element of `source` at `index` on the first of `axes`. `detail` has a place for `{where}`."""
    for part in ancestors([source]) if axes else ():
        if part.column is not None and part.axes and part.axes[0].root is axes[0].root:
            row = data[part.column].row_number(index)
            where = f" in row {row} of `{part.column}` (counting from 0)"
            return InputError(
                data_problem(part.column, detail.replace("{where}", where), row, source.place.line)
            )
    return error_at(source.place, detail.replace("{where}", f" at index {index}" if axes else ""))


def _interaction(columns: Sequence[Labels]) -> Labels:
    """The combinations that occur, spelt `a:b`. No label may be missing."""
    codes = np.zeros(len(columns[0].codes), np.int64)
    for column in columns:
        _, first, codes = np.unique(
            codes * len(column.levels) + column.codes, return_index=True, return_inverse=True
        )
    parts = [[_spelt(column.levels[code]) for code in column.codes[first].tolist()] for column in columns]
    return Labels(codes, tuple(map(":".join, zip(*parts, strict=True))))


def _spelt(label: str) -> str:
    """Quoted where two combinations could otherwise read the same."""
    return json.dumps(label, ensure_ascii=False) if ":" in label or '"' in label else label


def _filled(labels: Labels) -> Labels:
    """With the first label in each gap, so that shapes can be checked before rows are dropped."""
    return Labels(np.maximum(labels.codes, 0), labels.levels or ("",))
