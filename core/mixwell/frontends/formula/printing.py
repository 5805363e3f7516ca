"""Prints a plan as model text, with a source map that leads from the text back to the request."""

import bisect
import itertools
from collections.abc import Iterable, Iterator

from mixwell.errors import Problem
from mixwell.frontends.formula.code import (
    Code,
    Piece,
    Source,
    call,
    concatenate,
    listed,
    number,
    printable,
    total,
)
from mixwell.frontends.formula.links import LINKS, Linked, squared
from mixwell.frontends.formula.plan import LinearPredictor, Plan
from mixwell.frontends.formula.translation import check_length
from mixwell.schema.limits import Limits


class PrintedModel:
    def __init__(self, plan: Plan, limits: Limits) -> None:
        self.defaulted, self.outcome = plan.defaulted, plan.outcome
        self.left_out = [column.name for each in plan.predictors for column in each.left_out]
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
    for predictor in plan.predictors:
        yield from _declarations(predictor)
    for predictor in plan.predictors:
        if predictor.name:
            yield concatenate(predictor.name, " = ", _value(predictor))
    outcome = plan.outcome
    if outcome.name:
        key = ", ".join(f"{rank} is {printable(level)}" for rank, level in enumerate(outcome.levels))
        yield concatenate(outcome.name, " = ", outcome.code, f"  # {key}")
    yield concatenate(outcome.name or outcome.code, " ~ ", _likelihood(plan))


def _value(predictor: LinearPredictor) -> Code:
    return LINKS[predictor.link].inverse(total(list(_summands(predictor)) or [number(0)]))


def _likelihood(plan: Plan) -> Code:
    arguments, recording = {**plan.outcome.arguments, **plan.constants}, plan.outcome.recording
    for name, predictor in plan.auxiliaries.items():
        value = predictor.name or _value(predictor)
        arguments[name] = number(1) - value if predictor.is_complement else value
    if recording.se:
        sigma = arguments.get("sigma")
        arguments["sigma"] = call("sqrt", squared(sigma) + squared(recording.se)) if sigma else recording.se
    first, values = plan.locations[0], [each.name or _value(each) for each in plan.locations]
    if first.intercept and first.intercept.is_thresholds:
        arguments["threshold"] = first.intercept.name
    mu = values[0]
    if plan.family.outcome == "nominal":
        by_row = any(each.fixed or (each.name and each.others) for each in plan.locations)
        mu = listed("columns(" if by_row else "[", [number(0), *values], ")" if by_row else "]")
    return recording.around(plan.family.likelihood(mu=Linked(mu, plan.link), **arguments))


def _declarations(predictor: LinearPredictor) -> Iterable[Code]:
    yield from predictor.definitions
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
