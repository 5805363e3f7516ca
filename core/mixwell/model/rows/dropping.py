"""Missing values: refused, or their rows dropped."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from mixwell.data import Data
from mixwell.errors import refusal
from mixwell.model.checked import Binding, CheckedModel
from mixwell.model.columns import Subset, refuse_gaps
from mixwell.model.quantities import ancestors
from mixwell.model.rows.independence import Rows


def without_gaps(
    bind: Callable[[Binding], CheckedModel], data: Data, names: list[str], missing: Literal["refuse", "drop"]
) -> tuple[CheckedModel, list[int]]:
    """The model on data with no gap in the named columns, and the numbers of the rows that were dropped."""
    if missing == "refuse":
        refuse_gaps(data, names, 'Fill it in, or set "missing" to "drop" to leave such rows out.')
    if missing == "refuse" or not any(data[name].missing.any() for name in names):
        return bind(Binding(data)), []
    refuse_gaps(data, [name for name in names if not data[name].shape], "")
    outline = bind(Binding(data, has_gaps=True))
    complete, dropped = _complete_rows(outline, names)
    return outline.bind(Binding(complete)), dropped


def _complete_rows(model: CheckedModel, names: list[str]) -> tuple[Data, list[int]]:
    rows, data = Rows(model, "Dropping rows"), model.data
    rows.check_free_length(ancestors(model.quantities))
    # A column that is only reduced or declares labels, as in `mean(w)`, belongs to the same table.
    indexed = {lookup.axis.root for lookup in model.lookups}
    indexed |= {axis.root for site in model.sites for axis in site.tensor.axes}
    apart = {name for name, axes in model.column_axes.items() if axes and axes[0].root in indexed}
    table = [name for name in data if data[name].shape[:1] == (rows.count,) and name not in apart]
    table = list(dict.fromkeys([*rows.columns, *table]))
    advice = "It does not run along the observations' rows, so dropping rows cannot mend it."
    refuse_gaps(data, [name for name in names if name not in table], advice)
    gaps = np.zeros(rows.count, bool)
    for name in set(table).intersection(names):
        gaps |= data[name].missing.reshape(rows.count, -1).any(axis=1)
    if gaps.all():
        detail = "Every row lacks a value that the model uses, so none would be left."
        raise refusal(detail, "/data")
    dropped = [data[table[0]].row_number(row) for row in np.flatnonzero(gaps).tolist()]
    return Subset(data, table, np.flatnonzero(~gaps)), dropped
