"""What a plot is drawn from, and which of a job's scalars it shows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mixwell.analysis.selection import choose, stored_group
from mixwell.data import Data
from mixwell.errors import refusal
from mixwell.model.interface import Model
from mixwell.numerics.arrays import Floats
from mixwell.schema.outputs import PlotFormat
from mixwell.schema.result import Result
from mixwell.schema.variables import Variable
from mixwell.storage.draws import Draws

MOST_PANELS = 24


@dataclass(frozen=True)
class Scalar:
    name: str
    variable: Variable
    column: int


@dataclass(frozen=True)
class Shown:
    scalars: list[Scalar]
    note: str
    """Says so if some were left out."""


@dataclass(frozen=True)
class Subject:
    model: Model
    data: Data
    result: Result
    draws: Draws
    format: PlotFormat = "png"
    variables: Sequence[str] | None = None
    against: str | None = None

    def show(self, usual: int, most: int = MOST_PANELS, among: Sequence[Variable] | None = None) -> Shown:
        """Up to `most` of the scalars asked for, or else `usual` of them all.

        If they do not fit, each variable in turn gives its element of lowest ESS, so that a long vector
        neither crowds out the scalars nor hides its worst member.
        """
        variables = self.draws.layout.groups["posterior"].variables if among is None else among
        chosen = choose(variables, self.variables)
        if not self.variables:
            chosen = [c for c in chosen if c.variable.kind != "generated"] or chosen
        sizes = {row.name: row.ess_bulk or (math.inf if row.sd == 0 else 0.0) for row in self.result.summary}
        ranked: list[tuple[int, float, int, Scalar]] = []
        for c in chosen:
            names = c.variable.element_names()
            worst_first = sorted(range(len(names)), key=lambda i: sizes.get(names[i], 0.0))
            ranked += [
                (turn, sizes.get(names[i], 0.0), len(ranked) + i, Scalar(names[i], c.variable, c.columns[i]))
                for turn, i in enumerate(worst_first)
            ]
        if not ranked:
            raise refusal("There is nothing to plot: name a variable that has elements.", "/variables")
        kept = sorted(sorted(ranked)[: most if self.variables else usual], key=lambda entry: entry[2])
        note = f"  Showing {len(kept)} of {len(ranked):,}, by lowest ESS." if len(kept) < len(ranked) else ""
        return Shown([entry[3] for entry in kept], note)

    def load(self, shown: Shown, group: str = "posterior") -> Floats:
        """Scalars × chains × draws, with NaN for all that is not finite."""
        return self._load(group, [scalar.column for scalar in shown.scalars])

    def named(self, group: str, names: Sequence[str]) -> Floats:
        """As `load`, for the scalars of a group that have these names."""
        variables = stored_group(self.draws.layout, group).variables
        return self._load(group, [choose(variables, [name])[0].columns[0] for name in names])

    def has(self, group: str, name: str | None = None) -> bool:
        stored = self.draws.layout.groups.get(group)
        return bool(
            stored and stored.draws and (name is None or any(v.name == name for v in stored.variables))
        )

    def _load(self, group: str, columns: Sequence[int]) -> Floats:
        array = np.ascontiguousarray(self.draws.array(group, columns).transpose(2, 0, 1))
        array[~(np.abs(array) < 1e300)] = np.nan  # An axis cannot span the largest doubles either.
        return array
