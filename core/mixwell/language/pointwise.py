"""The likelihood of each row, from stored values."""

import hashlib
from functools import cached_property

import numpy as np

from mixwell.arrays import Floats
from mixwell.compiler.evaluate import value_of
from mixwell.compiler.graph import constant
from mixwell.compiler.rewrite import window
from mixwell.language.program import Program
from mixwell.language.rows import Rows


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
        # Adding 0 turns -0 into 0.
        outcomes = [self._program.scope.array(term.value) + 0.0 for term in self._program.observations]
        digests = sorted(hashlib.sha256(outcome.tobytes()).digest() for outcome in outcomes)
        return hashlib.sha256(b"".join(digests)).hexdigest()

    def log_likelihood(self, values: Floats, start: int, stop: int) -> Floats:
        terms = value_of(window([self._terms], start, stop)[0], self._program.given(values))
        shape = (len(values), stop - start)
        return terms if terms.shape == shape else np.broadcast_to(terms, shape).copy()
