"""The outcome of the training rows or of new ones.

Only what runs along the rows is computed anew. All else, such as `mean(x)`, keeps its training value.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from mixwell.compiler.evaluate import value_of
from mixwell.compiler.graph import Node, fill
from mixwell.compiler.rewrite import window
from mixwell.data import Data
from mixwell.frontends.text.checks import check_defined, check_domains
from mixwell.frontends.text.laws import Law, arguments_of, law_of
from mixwell.frontends.text.new_rows import scope_of_new_rows
from mixwell.frontends.text.program import Program, Term
from mixwell.frontends.text.rows import Rows
from mixwell.frontends.text.syntax import located, names_in
from mixwell.frontends.text.tensors import Extent, Tensor
from mixwell.numerics.arrays import Floats


@dataclass(frozen=True, eq=False)
class Outcomes:
    """A `Predictor`."""

    outcome: str
    rows: int
    observed: Floats | None
    censoring: Floats | None
    """For training rows that are censored: -1 where the truth is below what was observed, 1 above, else 0."""
    draws: int
    law: Law
    given: Mapping[Node, Floats]

    def draw(self, start: int, stop: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        block = Extent(stop - start)
        args = tuple(
            Tensor(tuple(window(arg.columns, start, stop)), (block, *arg.axes[1:]))
            if arg.rank > domain.rank
            else arg
            for domain, arg in self.law.domains
        )
        arrays = replace(self.law, args=args).arrays(self.given)
        distribution, shape = self.law.distribution, (self.draws, block.size)
        assert distribution.draw is not None
        with np.errstate(all="ignore"):
            expected = distribution.mean(*arrays) if distribution.mean else np.nan
            return distribution.draw(rng, shape, *arrays), np.broadcast_to(expected, shape).astype(float)


def predictor(program: Program, values: Floats, data: Data | None, rng: np.random.Generator) -> Outcomes:
    rows = Rows(program, "Prediction")
    term = _predicted(rows, data)
    call = term.statement.distribution
    assert call is not None
    # What is predicted is the value itself, not how much of it would be seen.
    while call.calls("censored"):
        call = arguments_of(call, ["distribution", "left", "right"], required=1)["distribution"]
    scope, count, given = program.scope, rows.count, program.given(values)
    if data is not None:
        scope, count = scope_of_new_rows(rows, call, data, given, len(values), rng)
    blank = Tensor((fill(0, count),), (Extent(count),))
    with located(call):
        law = law_of(call, scope.value).over(blank)
    if data is not None:
        check_domains(scope, law, blank, None)
        check_defined(scope, law.sources)
    observed = None if data is not None else np.broadcast_to(value_of(term.value.node), count)
    censoring = None if data is not None else _censoring(term, count)
    return Outcomes(term.statement.name, count, observed, censoring, len(values), law, given)


def _censoring(term: Term, count: int) -> Floats | None:
    assert term.law and term.statement.distribution
    if not term.statement.distribution.calls("censored"):
        return None
    left, right = (flags.node for flags in term.law.args[-2:])
    return None if (right - left).varies else np.broadcast_to(value_of(right - left), count)


def _predicted(rows: Rows, data: Data | None) -> Term:
    """The only observation, or the only one whose outcome the new data lacks."""
    terms = rows.program.observations
    if len(terms) > 1 and data is not None:
        terms = [term for term in terms if not set(names_in([term.source], "column")) <= set(data)] or terms
    if len(terms) > 1:
        reason = "it has several outcomes; send new rows that lack only the one to predict"
        raise rows.refusal(terms[1].statement, reason)
    (term,) = terms
    assert term.law is not None
    if len(term.law.batch) > 1 or term.law.distribution.support.rank:
        raise rows.refusal(term.statement, "each row's outcome is a vector, and a prediction is one number")
    return term
