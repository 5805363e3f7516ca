"""What a plot is drawn from, and which of a job's scalars it shows."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from mixwell.analysis.selection import SelectedVariable, among_stored, select, stored_group
from mixwell.data import Data
from mixwell.errors import refusal
from mixwell.model.interface import Model
from mixwell.numerics.arrays import Floats
from mixwell.schema.ordering import ranks
from mixwell.schema.outputs import PlotFormat
from mixwell.schema.result import Result
from mixwell.schema.variables import Variable
from mixwell.storage.draws import Draws

MAX_PANELS = 24
_MAX_PLOTTED = 1e300  # An axis cannot span the largest doubles.


@dataclass(frozen=True)
class Scalar:
    name: str
    variable: Variable
    column: int


@dataclass(frozen=True)
class ShownScalars:
    scalars: list[Scalar]
    note: str
    """A sentence for the subtitle, if some were left out."""


@dataclass(frozen=True)
class PlotSource:
    model: Model
    data: Data
    result: Result
    draws: Draws
    format: PlotFormat = "png"
    variables: Sequence[str] | None = None
    against: str | None = None
    sample_prior: Callable[[], Floats] | None = None
    """Runs chains on the model's prior, and gives draws × columns."""
    of: str | None = None
    by: str | None = None
    is_half_width: bool = False
    """For an effect, two of which stand side by side in a report."""

    def selected(self, variables: Sequence[Variable]) -> list[SelectedVariable]:
        """Those that were asked for; or else all that must converge, and a formula's in reading order."""
        selected = select(variables, self.variables)
        if self.variables:
            return selected
        selected = among_stored(self.draws.layout.groups["posterior"], selected, named=False)
        selected = [c for c in selected if c.variable.kind != "generated"] or selected
        order = ranks([c.variable.name for c in selected], self.result.model_text or "")
        return (
            [selected[k] for k in sorted(range(len(order)), key=order.__getitem__)]
            if self.result.model_text
            else selected
        )

    def scalars_to_show(
        self, default: int, most: int = MAX_PANELS, among: Sequence[Variable] | None = None
    ) -> ShownScalars:
        """Up to `most` of the scalars asked for, or else `default` of them all.

        If they do not fit, each variable in turn gives its element of lowest ESS, so that a long vector
        neither crowds out the scalars nor hides its worst member.
        """
        variables = self.draws.layout.groups["posterior"].variables if among is None else among
        selected = self.selected(variables)
        ess = {row.name: row.ess_bulk or (math.inf if row.sd == 0 else 0.0) for row in self.result.summary}
        ranked: list[tuple[int, float, int, Scalar]] = []
        for c in selected:
            names = c.variable.element_names()
            worst_first = sorted(range(len(names)), key=lambda i: ess.get(names[i], 0.0))
            ranked += [
                (turn, ess.get(names[i], 0.0), len(ranked) + i, Scalar(names[i], c.variable, c.columns[i]))
                for turn, i in enumerate(worst_first)
            ]
        if not ranked:
            raise refusal("There is nothing to plot: name a variable that has elements.", "/variables")
        kept = sorted(sorted(ranked)[: most if self.variables else default], key=lambda entry: entry[2])
        note = f"  Showing {len(kept)} of {len(ranked):,}, by lowest ESS." if len(kept) < len(ranked) else ""
        return ShownScalars([entry[3] for entry in kept], note)

    def load(self, shown: ShownScalars, group: str = "posterior") -> Floats:
        """Scalars × chains × draws, with NaN for all that is not finite."""
        return self._load(group, [scalar.column for scalar in shown.scalars])

    def load_named(self, group: str, names: Sequence[str]) -> Floats:
        """As `load`, for the scalars of a group that have these names."""
        variables = stored_group(self.draws.layout, group).variables
        return self._load(group, [select(variables, [name])[0].columns[0] for name in names])

    def has(self, group: str, name: str | None = None) -> bool:
        stored = self.draws.layout.groups.get(group)
        return bool(
            stored and stored.draws and (name is None or any(v.name == name for v in stored.variables))
        )

    def _load(self, group: str, columns: Sequence[int]) -> Floats:
        array = np.ascontiguousarray(self.draws.array(group, columns).transpose(2, 0, 1))
        array[~(np.abs(array) < _MAX_PLOTTED)] = np.nan
        return array
