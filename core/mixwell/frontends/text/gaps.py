"""Missing values: refused, or their rows dropped."""

import numpy as np

from mixwell.data import Data
from mixwell.errors import InputError, refusal
from mixwell.frontends.text.expressions import Scope
from mixwell.frontends.text.program import Program
from mixwell.frontends.text.reader import Subset, gap_problem
from mixwell.frontends.text.rows import Rows
from mixwell.frontends.text.syntax import Statement, reach
from mixwell.schema.limits import Limits


def refuse_gaps(data: Data, names: list[str], advice: str) -> None:
    if problems := [problem for name in names if (problem := gap_problem(data[name], advice))]:
        raise InputError(*problems)


def drop_gaps(
    statements: list[Statement], data: Data, names: list[str], limits: Limits
) -> tuple[Data, list[int]]:
    """The data without the rows in which one of the named columns has a gap, and those rows' numbers."""
    if not any(data[name].missing.any() for name in names):
        return data, []
    refuse_gaps(data, [name for name in names if not data[name].shape], "")
    rows = Rows(Program(statements, Scope(data, limits, checks_values=False)), "Dropping rows")
    rows.check_free_length(reach(part for statement in statements for part in statement.expressions))
    # A column that is only reduced or declares labels, as in `mean(w)`, belongs to the same table.
    indexed = {lookup.axis.root for lookup in rows.scope.lookups}
    indexed |= {axis.root for parameter in rows.program.parameters for axis in parameter.tensor.axes}
    apart = {name for name, axes in rows.scope.reader.axes.items() if axes and axes[0].root in indexed}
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
