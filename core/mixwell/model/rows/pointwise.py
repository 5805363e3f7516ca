"""The likelihood of each row, from stored values."""

from functools import cached_property

import numpy as np

from mixwell.compiler.evaluate import value_of
from mixwell.compiler.graph import constant
from mixwell.compiler.rewrite import window
from mixwell.model.checked import CheckedModel
from mixwell.model.rows.fingerprint import fingerprint_of
from mixwell.model.rows.independence import Rows
from mixwell.numerics.arrays import Floats


class RowLikelihood:
    """A `Pointwise`. Observations that share their rows are added up."""

    def __init__(self, model: CheckedModel) -> None:
        self._model = model
        self.rows = Rows(model, "LOO").count
        self._terms = sum(
            (line for factor in model.observations for line in factor.log_density.lines), constant(0)
        )

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint_of([factor.value.tensor.array() for factor in self._model.observations])

    def log_likelihood(self, values: Floats, start: int, stop: int) -> Floats:
        terms = value_of(window([self._terms], start, stop)[0], self._model.given(values))
        shape = (len(values), stop - start)
        return terms if terms.shape == shape else np.broadcast_to(terms, shape).copy()
