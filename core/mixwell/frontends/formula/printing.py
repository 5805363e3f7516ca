"""Prints a plan as model text, with a source map that leads from the text back to the request."""

import bisect
import itertools
from collections.abc import Iterable, Iterator

from mixwell.errors import Problem
from mixwell.frontends.formula.code import Code, Piece, Source, call, concatenate, number, printable, total
from mixwell.frontends.formula.plan import LinearPredictor, Plan
from mixwell.frontends.formula.translation import check_length
from mixwell.schema.limits import Limits


class PrintedModel:
    def __init__(self, plan: Plan, limits: Limits) -> None:
        self.defaulted = plan.defaulted
        self.left_out = [column.name for each in plan.predictors.values() for column in each.left_out]
        self._pieces: list[Piece] = []
        length = 0
        for statement in _statements(plan):
            length += len(str(statement)) + 1
            check_length(length, limits)
            self._pieces += [*statement.pieces, Piece("\n")]
        self.text = "".join(piece.text for piece in self._pieces)

    def source_of(self, problem: Problem) -> Source:
        """The part of the request that the problem's line and column were printed from."""
        if problem.line is None or not isinstance(problem.column, int):
            return Source()
        lines_above = self.text.split("\n")[: problem.line - 1]
        offset = sum(len(line) + 1 for line in lines_above) + problem.column - 1
        ends = list(itertools.accumulate(len(piece.text) for piece in self._pieces))
        return self._pieces[bisect.bisect_right(ends, offset, hi=len(ends) - 1)].source or Source()


def _statements(plan: Plan) -> Iterator[Code]:
    yield concatenate(f"# {plan.title}")
    for predictor in plan.predictors.values():
        yield from _declarations(predictor)
    arguments = dict(plan.outcome.arguments)
    for parameter, predictor in plan.predictors.items():
        value = total(list(_summands(predictor)) or [number(0)])
        if predictor.link != "identity":
            value = call("exp", value)
        if predictor.name:
            yield concatenate(predictor.name, " = ", value)
        arguments[parameter] = predictor.name or value
        if predictor.intercept and predictor.intercept.is_thresholds:
            arguments["threshold"] = predictor.intercept.name
    outcome = plan.outcome
    if outcome.name:
        key = ", ".join(f"{rank} is {printable(level)}" for rank, level in enumerate(outcome.levels))
        yield concatenate(outcome.name, " = ", outcome.code, f"  # {key}")
    yield concatenate(outcome.name or outcome.code, " ~ ", plan.family.likelihood(**arguments))


def _declarations(predictor: LinearPredictor) -> Iterable[Code]:
    for fixed in predictor.fixed:
        yield from fixed.statements()
    if predictor.intercept:
        yield from predictor.intercept.statements([fixed.at_centre() for fixed in predictor.fixed])
    for term in predictor.others:
        yield from term.statements()


def _summands(predictor: LinearPredictor) -> Iterable[Code]:
    if predictor.intercept and not predictor.intercept.is_thresholds:
        yield predictor.intercept.name
    for term in (*predictor.fixed, *predictor.others):
        yield from term.summands()
    yield from (column.requirement() for column in predictor.left_out)
