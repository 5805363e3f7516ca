"""The complete rows of the columns that a formula uses."""

import numpy as np

from mixwell.data import Data, Labels
from mixwell.errors import InputError, Problem, column_refusal, suggestion
from mixwell.frontends.formula import writing
from mixwell.frontends.formula.relocation import relocating
from mixwell.frontends.formula.syntax import Node, refusal
from mixwell.frontends.text.expressions import evaluate_text
from mixwell.numerics.arrays import Floats
from mixwell.schema.limits import Limits


class Frame:
    def __init__(self, roots: list[Node], data: Data, limits: Limits) -> None:
        self.limits = limits
        names = (node for root in roots for node in root.walk() if node.kind == "name")
        used = {}
        for node in names:
            if node.value in data:
                used[node.value] = data[node.value]
            elif node.value != "pi" or node in roots:
                raise refusal(_unknown(node.value, data), node)
        gaps = {name: column.missing for name, column in used.items() if column.shape}
        if not gaps:
            raise refusal("The outcome must be a column, with one value for each row.")
        first = next(iter(gaps))
        incomplete = np.zeros(len(gaps[first]), bool)
        for name, missing in gaps.items():
            if len(missing) != len(incomplete):
                lengths = f"has {len(missing):,} rows, but `{first}` has {len(incomplete):,}."
                raise column_refusal(name, lengths)
            if missing.size and missing.all():
                raise column_refusal(name, "has no values: every row is missing.")
            incomplete |= missing.any(axis=tuple(range(1, missing.ndim)))
        kept = np.flatnonzero(~incomplete)
        if not kept.size:
            raise refusal("The data has no row that holds every value the formula uses.", pointer="/data")
        self.rows = len(kept)
        self.data = used | {name: used[name].take(kept) for name in gaps if incomplete.any()}
        self._first = self.data[first]

    def code(self, node: Node) -> str:
        return writing.code(node, self._name, self.limits)

    def values(self, code: str, label: str, *, stretch: bool = False) -> Floats:
        """One finite number for each row. With `stretch`, a scalar serves for all."""
        with relocating(f"In `{label}`: "):
            values = evaluate_text(code, self.data, self.limits)
        if stretch and not values.shape:
            values = np.full(self.rows, values)
        if values.shape != (self.rows,):
            raise refusal(f"`{label}` has the shape {values.shape}, where the rows need {(self.rows,)}.")
        wrong = np.flatnonzero(~np.isfinite(values))
        if wrong.size:
            row = self._first.row_number(wrong[0])
            detail = f"`{label}` is {values[wrong[0]]} in row {row} (counting from 0). It must be finite."
            raise InputError(Problem(detail=detail, pointer="/data", row=row))
        return values

    def labels(self, name: str) -> Labels:
        if name not in self.data:
            raise refusal(_unknown(name, self.data))
        if len(self.data[name].shape) != 1:
            raise column_refusal(name, f"has the shape {self.data[name].shape}, not one label for each row.")
        return self.data[name].labels()

    def _name(self, node: Node) -> str:
        return writing.column(node.value) if node.value in self.data else node.value


def _unknown(name: str, data: Data) -> str:
    known = ", ".join(f"`{known[:40]}`" for known in list(data)[:20]) + ", …" * (len(data) > 20)
    advice = suggestion(name, data) or (f" It has {known}." if any(data) else " It has no columns at all.")
    return f"The data has no column `{name}`.{advice}"
