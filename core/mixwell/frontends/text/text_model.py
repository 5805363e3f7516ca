"""Model text with its data, as a `Model`."""

import copy
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Literal

import numpy as np

from mixwell.data import Data
from mixwell.data.table import DEFAULT_LIMITS
from mixwell.frontends.text.expressions import Scope
from mixwell.frontends.text.gaps import drop_gaps, refuse_gaps
from mixwell.frontends.text.parser import parse
from mixwell.frontends.text.pointwise import RowLikelihood
from mixwell.frontends.text.posterior import Posterior
from mixwell.frontends.text.prediction import predictor
from mixwell.frontends.text.program import Program
from mixwell.frontends.text.resampling import resampler
from mixwell.frontends.text.syntax import Statement, names_in
from mixwell.model.interface import Model, Pointwise, Predictor, Resampler
from mixwell.numerics.arrays import Floats
from mixwell.schema.limits import Limits


class TextModel(Posterior):
    """Building one checks the text and the data, and compiles nothing."""

    def __init__(
        self,
        text: str,
        data: Data,
        missing: Literal["refuse", "drop"] = "refuse",
        limits: Limits = DEFAULT_LIMITS,
    ) -> None:
        statements = parse(text, data, limits)
        self.data_names = names_in([part for s in statements for part in s.expressions], "column")
        """The columns that the model reads."""
        self.dropped_rows: Sequence[int] = []
        if missing == "drop":
            data, self.dropped_rows = drop_gaps(statements, data, self.data_names, limits)
        else:
            refuse_gaps(
                data, self.data_names, 'Fill it in, or set "missing" to "drop" to leave such rows out.'
            )
        super().__init__(Program(statements, Scope(data, limits)))

    @cached_property
    def observed(self) -> Mapping[str, Floats]:
        return {
            term.statement.name: self.program.scope.array(term.value) for term in self.program.observations
        }

    def pointwise(self) -> Pointwise:
        return RowLikelihood(self.program)

    def predictor(self, values: Floats, data: Data | None, rng: np.random.Generator) -> Predictor:
        return predictor(self.program, values, data, rng)

    def resampler(self, by: str | None) -> Resampler:
        return resampler(self.program, by, self._reweighted, self._rebuilt)

    def _reweighted(self, weights: Floats) -> Model:
        bag = copy.copy(self)
        bag.space, bag._row_weights = self.space, weights
        return bag

    def _rebuilt(self, statements: list[Statement], scope: Scope) -> Model:
        bag = object.__new__(type(self))
        bag.data_names, bag.dropped_rows = self.data_names, self.dropped_rows
        Posterior.__init__(bag, Program(statements, scope))
        return bag
