"""The columns that a prediction reads in each row, and which of them are predictors."""

from collections.abc import Iterable

from mixwell.data import Data
from mixwell.model.checked import CheckedModel
from mixwell.model.quantities import Quantity, ancestors
from mixwell.model.rows.effects import population_draws
from mixwell.model.rows.independence import Rows
from mixwell.model.rows.new_rows import outcome_distribution
from mixwell.model.rows.prediction import predicted_factor


def row_inputs(model: CheckedModel, data: Data | None) -> dict[str, bool]:
    """With each, whether it is read as labels or positions."""
    rows = Rows(model, "Prediction")
    read = _by_row(rows, outcome_distribution(predicted_factor(rows, data)).sources)
    indices = {lookup.index for quantity in read for lookup in quantity.lookups}
    labelled = {quantity.column for quantity in read if quantity.grouping or quantity in indices}
    return {quantity.column: quantity.column in labelled for quantity in read if quantity.column is not None}


def predictors(model: CheckedModel, need_coefficients: bool) -> list[str]:
    """The columns that meet a parameter, other than by naming a group. In a formula, an offset is not one."""
    rows, drawn = Rows(model, "Prediction"), population_draws(model)
    read = _by_row(rows, outcome_distribution(predicted_factor(rows, None)).sources)
    met: list[Quantity] = []
    for quantity in read:
        is_by_group = bool(quantity.lookups) and model.uses(quantity.inputs, drawn)
        if quantity.varies and not is_by_group and (quantity.linear_in or not need_coefficients):
            met += [operand for operand in quantity.operands if not operand.varies]
    used = {quantity.column for quantity in _by_row(rows, met)}
    names = dict.fromkeys(quantity.column for quantity in read if quantity.column in used)
    return [name for name in names if name is not None and len(model.data[name].shape) == 1]


def _by_row(rows: Rows, roots: Iterable[Quantity]) -> list[Quantity]:
    return [q for q in ancestors(roots, stop=lambda q: not rows.has_rows(q)) if rows.has_rows(q)]
