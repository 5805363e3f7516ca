"""The columns that are left out of a model, and what a row must satisfy to be predicted without them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mixwell.errors import InputError
from mixwell.frontends.formula.code import Code, call, concatenate, listed, number, string, total
from mixwell.frontends.formula.design.aliasing import TOLERANCE
from mixwell.frontends.formula.design.columns import DesignColumn
from mixwell.frontends.formula.design.matrix import Matrix
from mixwell.frontends.formula.design.scales import Scale
from mixwell.frontends.formula.syntax import formula_error
from mixwell.numerics.arrays import Floats

_MOST_RELATED_COLUMNS = 3_000
_DIGITS = 12
_ROUNDING = 10.0 ** (1 - _DIGITS)
_MOST_NAMES_SHOWN = 10


@dataclass(frozen=True)
class LeftOut:
    """In every training row it is `constant` plus these multiples of other columns, within `tolerance`."""

    name: str
    column: Code
    constant: float
    multiples: tuple[tuple[float, Code], ...]
    tolerance: float

    def requirement(self) -> Code:
        """0 for a row that keeps the relation. Any other row's mean is not estimable, and is refused."""
        parts = [number(self.constant, _DIGITS)] if self.constant else []
        for multiple, column in self.multiples:
            factor = number(multiple, _DIGITS)
            parts.append(column if str(factor) == "1" else factor * column)
        gap = self.column - total(parts) if parts else self.column
        holds = concatenate(call("abs", gap), " <= ", number(self.tolerance, 1))
        reason = f"the row needs the coefficient `{self.name}`, which the training data could not inform."
        return listed("require(", [holds, string(reason)], ")").at(self.column.source)


def left_out(
    relations: dict[int, Floats], matrix: Matrix, columns: Sequence[tuple[DesignColumn, Scale]]
) -> tuple[LeftOut, ...]:
    """Takes relations among the matrix's columns back to the data's own units.

    `columns` are all but the matrix's intercept, each with the scale that it was standardised by.
    """
    first = matrix.bounds[-1] - len(columns)
    if sum(map(np.count_nonzero, relations.values())) > _MOST_RELATED_COLUMNS:
        raise too_many_aliased(quoted_names([columns[place - first][0].name for place in relations]))
    spreads = np.array([scale.spread for _, scale in columns])
    centres = np.array([scale.centre * first for _, scale in columns])
    largest = np.abs(centres) + spreads * matrix.largest()[first:]
    found = []
    for place, relation in relations.items():
        column, scale = columns[place - first]
        multiples = relation[first:] * scale.spread / spreads
        constant = centres[place - first] + relation[:first].sum() * scale.spread - multiples @ centres
        residual = np.abs(matrix.dense[place] - matrix.times(relation)).max() * scale.spread
        rounding = _ROUNDING * (np.abs(multiples) @ largest + largest[place - first])
        # Doubled, since it is printed with one digit.
        tolerance = 2 * max(residual + rounding, 0 if scale.is_constant else TOLERANCE * scale.spread)
        used = tuple((float(multiples[k]), columns[k][0].code) for k in np.flatnonzero(multiples).tolist())
        constant = constant if abs(constant) > rounding / 10 else 0
        found.append(LeftOut(column.name, column.code, constant, used, tolerance))
    return tuple(found)


def too_many_aliased(what: str) -> InputError:
    return formula_error(
        f"The data cannot tell {what} from the other terms, and too many columns are involved to leave "
        "them out. Remove those terms, give them `priors`, or write a factor as a group effect: `(1 | g)`."
    )


def quoted_names(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES_SHOWN:,} more" if len(names) > _MOST_NAMES_SHOWN else ""
    return ", ".join(f"`{name}`" for name in names[:_MOST_NAMES_SHOWN]) + more
