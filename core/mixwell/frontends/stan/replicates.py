"""Predictions, and replicates of the observations, which a program draws in its generated quantities."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mixwell.data import Data
from mixwell.numerics.arrays import Floats
from mixwell.schema.variables import Variable

_SUFFIXES = ("_rep", "rep", "_pred", "_sim", "_tilde")


def replicated(variables: Sequence[Variable], data: Data, declared: Sequence[str]) -> dict[str, Variable]:
    """For the data `y`, the generated quantity of its shape that is called `y_rep` or the like."""
    generated = {variable.name: variable for variable in variables if variable.kind == "generated"}
    found = {}
    for name in declared:
        for variable in filter(None, (generated.get(name + suffix) for suffix in reversed(_SUFFIXES))):
            if variable.size and name in data and variable.shape == data[name].shape:
                found[name] = variable
    return found


@dataclass(frozen=True, eq=False)
class Generated:
    """A `Predictor` whose rows are elements of generated quantities. Their expectations are not known."""

    outcome: str
    observed: Floats | None
    replicates: Floats
    names: Sequence[str] = ()
    censoring = upper_ends = weights = trials = None
    is_nominal = is_angle = False

    @property
    def rows(self) -> int:
        return int(self.replicates.shape[1])

    def draw(self, start: int, stop: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        return self.replicates[:, start:stop], self.expected(start, stop)

    def expected(self, start: int, stop: int) -> Floats:
        return np.full((len(self.replicates), stop - start), np.nan)

    @property
    def levels(self) -> dict[str, float]:
        return {}

    def probabilities(self, start: int, stop: int) -> list[Floats]:
        return []
