"""The rows that an effect is averaged over, with their weights and groups, and the values to try."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mixwell.analysis.selection import unknown_name
from mixwell.data import Column, Data, from_python
from mixwell.errors import InputError, LimitError, Problem, column_refusal, refusal
from mixwell.model.columns import refuse_gaps
from mixwell.model.graph_model import GraphModel
from mixwell.model.interface import Model
from mixwell.numerics.arrays import Floats, Ints
from mixwell.schema.questions import MAX_EFFECT_GROUPS, MAX_EFFECT_VALUES
from mixwell.schema.spec import Level

_DEFAULT_VALUES = 11
_SECONDS_IN_A_DAY = 86_400


@dataclass(frozen=True)
class Population:
    """Rows that the model cannot tell apart are one, with their weights added."""

    of: str
    fitted: Column
    """The column `of` in the fitted rows."""
    is_number: bool
    """Whether the model reads it as a quantity, and never as labels."""
    data: Data
    inputs: Collection[str]
    """The columns that the model reads in each row."""
    by_row: Collection[str]
    """Those of `data` that have a value for each row. Others, such as a group's, may be as long by chance."""
    weights: Floats
    """They sum to 1 in each group."""
    groups: Ints
    labels: list[dict[str, Level]]
    """Of each group, by column."""
    shares: Floats
    """Each group's part of all the weight."""

    @property
    def rows(self) -> int:
        return len(self.weights)

    def without(self, name: str) -> "Population":
        return replace(self, data={key: column for key, column in self.data.items() if key != name}).merged()

    def merged(self) -> "Population":
        keys = [self.groups.astype(float)[:, None]]
        keys += [
            column.cells.reshape(self.rows, -1)
            for name, column in self.data.items()
            if name in self.inputs and name in self.by_row
        ]
        _, first, places = np.unique(np.hstack(keys), axis=0, return_index=True, return_inverse=True)
        return self.taken(first, np.bincount(places.ravel(), self.weights).astype(float))

    def taken(self, rows: Ints, weights: Floats) -> "Population":
        data = {name: c.take(rows) if name in self.by_row else c for name, c in self.data.items()}
        return replace(self, data=data, weights=weights, groups=self.groups[rows])


def row_model(model: Model) -> GraphModel:
    if not isinstance(model, GraphModel):
        detail = "Effects need to know the rows of the data, which only model text and formulas tell."
        raise refusal(f"{detail} Evaluate an expression of the job's variables instead.", "/model")
    return model


def population_of(
    model: Model,
    data: Data | None,
    of: str,
    by: Sequence[str],
    weights: Any,
    bands: int | None = None,
    outcome: str | None = None,
) -> Population:
    """Of `data`, or with None of the fitted rows. `bands` is as for `coded`."""
    graph = row_model(model)
    inputs, fitted = graph.row_inputs(data, outcome), graph.checked.data
    if of not in inputs:
        if of in fitted:
            listed = ", ".join(f"`{name}`" for name in list(inputs)[:20]) or "no column"
            raise refusal(f"`{of}` is no predictor. In each row the model reads {listed}.", "/of")
        raise unknown_name("predictor", of, inputs, "/of")
    if len(fitted[of].shape) != 1:
        raise refusal(f"`{of}` is a matrix, and an effect is that of a single column.", "/of")
    if of in by:
        raise refusal(f"`{of}` takes each value in every row, so it cannot also group the rows.", "/by")
    table = fitted if data is None else data
    for name in by:
        if name not in table:
            raise unknown_name("column", name, table, "/by")
    if isinstance(weights, str) and weights not in table:
        raise unknown_name("column", weights, table, "/weights")
    rows = _count(table, [*inputs, *by, *([weights] if isinstance(weights, str) else [])], inputs)
    shares = _weights(table, weights, rows, graph.dropped_rows if data is None else ())
    kept = np.flatnonzero(shares)
    groups, labels = _groups(
        {name: _spread_over(table[name], rows).take(kept) for name in by}, len(kept), bands
    )
    totals = np.bincount(groups, shares[kept])
    # Given data keeps the model's other columns, which say what to predict or are refused by name.
    names = inputs if data is None else [name for name in data if name in graph.checked.column_axes]
    by_row = {
        name
        for name in names
        if table[name].shape[:1] == (rows,) and fitted[name].shape[:1] == fitted[of].shape
    }
    columns = {name: table[name].take(kept) if name in by_row else table[name] for name in names}
    return Population(
        of,
        fitted[of],
        not inputs[of],
        columns,
        inputs,
        by_row,
        shares[kept] / totals[groups],
        groups,
        labels,
        totals / totals.sum(),
    ).merged()


def default_values(column: Column, is_number: bool) -> list[Level]:
    """Every label; every number, if they are few; or else round numbers from the least to the greatest."""
    if not is_number:
        levels = labels_of(column)
        if len(levels) > MAX_EFFECT_VALUES:
            raise refusal(f"`{column.name}` has {len(levels):,} labels. Choose some in `values`.", "/values")
        return levels
    numbers = np.unique(column.numbers())
    if len(numbers) > _DEFAULT_VALUES:
        low, high = numbers[[0, -1]]
        digits = 0 if (numbers % 1 == 0).all() else 2 - math.floor(math.log10((high - low) / _DEFAULT_VALUES))
        numbers = np.unique([low, *np.linspace(low, high, _DEFAULT_VALUES)[1:-1].round(digits), high])
    if column.dates:
        times = np.round(numbers * _SECONDS_IN_A_DAY).astype("datetime64[s]")
        return list(np.datetime_as_string(times, "s" if (numbers % 1).any() else "D").tolist())
    return list(Column(column.name, numbers).to_json())


def labels_of(column: Column) -> list[Level]:
    """As JSON gave them: numbers, or text."""
    levels = column.labels().levels
    return list(levels if column.texts else Column("", np.unique(column.cells)).to_json())


def _spread_over(column: Column, rows: int) -> Column:
    if column.shape not in ((), (rows,)):
        raise column_refusal(column.name, f"has the shape {column.shape}, but there are {rows:,} rows.")
    return replace(column, cells=np.broadcast_to(column.cells, rows), as_written=True)


def _count(table: Data, names: Sequence[str], inputs: Collection[str]) -> int:
    lengths = {name: table[name].shape[0] for name in names if name in table and table[name].shape}
    rows = next(iter(lengths.values()), None)
    if rows is None:
        rows = next((column.shape[0] for column in table.values() if column.shape), 1)
    for name, length in lengths.items():
        if length != rows:
            raise column_refusal(name, f"has {length:,} rows, but `{next(iter(lengths))}` has {rows:,}.")
    if not rows:
        raise refusal("The data has no rows.", "/data")
    return rows


def _weights(table: Data, weights: Any, rows: int, dropped: Sequence[int]) -> Floats:
    if weights is None:
        return np.ones(rows)
    try:
        column = table[weights] if isinstance(weights, str) else from_python({"weights": weights})["weights"]
        if column.shape == (rows + len(dropped),) and dropped:
            column = column.take(np.delete(np.arange(column.shape[0]), list(dropped)))
        numbers = _spread_over(column, rows).numbers()
    except InputError as error:
        raise refusal(str(error), "/weights") from None
    if not ((numbers >= 0).all() and numbers.any()):
        raise refusal("Each row needs a weight of 0 or more, and some row one above 0.", "/weights")
    return numbers / float(numbers.max())


def _groups(
    columns: Mapping[str, Column], rows: int, bands: int | None
) -> tuple[Ints, list[dict[str, Level]]]:
    """Each row's combination of labels, and the combinations that occur."""
    if not columns:
        return np.zeros(rows, np.int64), [{}]
    refuse_gaps(columns, list(columns), "`by` needs it.")
    codes, levels = zip(*(coded(column, bands) for column in columns.values()), strict=True)
    combinations, groups = np.unique(np.column_stack(codes), axis=0, return_inverse=True)
    if len(combinations) > MAX_EFFECT_GROUPS:
        detail = f"`by` makes {len(combinations):,} groups, past the limit of {MAX_EFFECT_GROUPS:,}."
        raise LimitError(Problem(detail=detail, pointer="/by"))
    labels = [
        {name: own[code] for name, own, code in zip(columns, levels, row, strict=True)}
        for row in combinations
    ]
    return groups.ravel(), labels


def coded(column: Column, bands: int | None) -> tuple[Ints, list[Level]]:
    """Each row's label. A column of more numbers than `bands` is cut into thirds."""
    if bands and not column.texts and len(np.unique(column.cells)) > bands:
        cuts = np.unique(np.quantile(column.cells, (1 / 3, 2 / 3), method="lower"))
        _, codes = np.unique(np.searchsorted(cuts, column.cells), return_inverse=True)
        parts = (column.cells[codes == code] for code in range(codes.max() + 1))
        return codes, [f"{part.min():.4g} to {part.max():.4g}" for part in parts]
    return column.labels().codes, labels_of(column)
