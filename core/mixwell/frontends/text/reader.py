"""The data as a model reads it, and refusals that name a column and a row."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from mixwell.data import Column, Data, Labels
from mixwell.errors import InputError, Problem, column_refusal, data_problem
from mixwell.frontends.text.factors import interaction, key_of, parts_of
from mixwell.frontends.text.syntax import Expression, names_in, refusal
from mixwell.frontends.text.tensors import Axes, Extent, Tensor, common_axes, of_array
from mixwell.numerics.arrays import Ints


def gap_problem(column: Column, advice: str) -> Problem | None:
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


class Reader:
    """Reads each column once. Gaps must have been refused, unless only the model's shapes are wanted."""

    def __init__(self, data: Data) -> None:
        self.data = data
        self.axes: dict[str, Axes] = {}
        self._numbers: dict[str, Tensor] = {}
        self._labels: dict[tuple[str, ...], Labels] = {}

    @property
    def read_as_labels(self) -> set[str]:
        return {name for key in self._labels for name in key}

    def axes_of(self, name: str) -> Axes:
        if name not in self.axes:
            shape = self.data[name].shape
            if 0 in shape:
                raise column_refusal(name, "is empty. Give it at least one row.")
            if len(shape) > 2:
                raise column_refusal(name, f"has the shape {shape}, and model text takes at most a matrix.")
            self.axes[name] = tuple(map(Extent, shape))
        return self.axes[name]

    def numbers(self, name: str) -> Tensor:
        if name not in self._numbers:
            axes, column = self.axes_of(name), self.data[name]
            if column.is_text:
                detail = (
                    f"Column `{name}` holds text, where numbers are needed. Compare it with a label, as in "
                    f'{name} == "{column.labels().levels[0][:40]}", or declare a parameter for each label: '
                    f"`param effect[{name}]`."
                )
                row = column.row_number(0) if column.shape else None
                raise InputError(data_problem(name, detail, row))
            self._numbers[name] = of_array(column.numbers(), axes)
        return self._numbers[name]

    def labels(self, factor: Expression) -> tuple[Labels, Axes]:
        parts = parts_of(factor)
        if not parts or any(part.kind != "column" for part in parts):
            raise refusal(factor, "`interaction` takes columns, and `contrast` one column or interaction.")
        key = key_of(factor)
        each = [self.axes_of(name) for name in key]
        if len(key) > 1 and any(len(axes) != 1 for axes in each):
            raise refusal(factor, "`interaction` takes columns with one label in each row.")
        axes = common_axes(*each)
        if key not in self._labels:
            self._labels[key] = interaction([_filled(self.data[name].labels()) for name in key])
        return self._labels[key], axes

    def refusal_at(self, source: Expression, axes: Axes, index: int, detail: str) -> InputError:
        """For the element of `source` at `index` on its first axis. `detail` has a place for `{where}`."""
        for name in names_in([source], "column"):
            if axes and any(axis.root is axes[0].root for axis in self.axes.get(name, ())[:1]):
                row = self.data[name].row_number(index)
                where = f" in row {row} of `{name}` (counting from 0)"
                return InputError(data_problem(name, detail.replace("{where}", where), row, source.line))
        return refusal(source, detail.replace("{where}", f" at index {index}" if axes else ""))


def _filled(labels: Labels) -> Labels:
    return Labels(np.maximum(labels.codes, 0), labels.levels or ("",))
