"""The likelihood of each row, from stored values."""

from functools import cached_property

import numpy as np

from mixwell.compiler.evaluate import value_of
from mixwell.compiler.graph import constant
from mixwell.compiler.rewrite import window
from mixwell.frontends.text.program import Program
from mixwell.frontends.text.rows import Rows
from mixwell.model.fingerprint import fingerprint_of
from mixwell.numerics.arrays import Floats


class RowLikelihood:
    """A `Pointwise`. Observations that share their rows are added up."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self.rows = Rows(program, "LOO").count
        self._terms = sum(
            (line for term in program.observations for line in term.log_density.lines), constant(0)
        )

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint_of([self._program.scope.array(term.value) for term in self._program.observations])

    def log_likelihood(self, values: Floats, start: int, stop: int) -> Floats:
        terms = value_of(window([self._terms], start, stop)[0], self._program.given(values))
        shape = (len(values), stop - start)
        return terms if terms.shape == shape else np.broadcast_to(terms, shape).copy()
