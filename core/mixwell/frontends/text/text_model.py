"""Model text with its data, as a `Model`."""

from dataclasses import replace
from functools import partial
from typing import Literal

from mixwell.data import Data
from mixwell.data.categories import undeclared_order
from mixwell.data.table import DEFAULT_LIMITS
from mixwell.frontends.text.lowering import lower
from mixwell.frontends.text.parser import parse
from mixwell.frontends.text.syntax import Statement, column_names, reach
from mixwell.model.graph_model import CompiledDensity, GraphModel
from mixwell.model.places import Reword, rewording
from mixwell.model.rows.dropping import without_gaps
from mixwell.schema.limits import Limits
from mixwell.schema.result import LANGUAGE_VERSION


class TextModel(GraphModel):
    """Building one checks the text and the data, and compiles nothing."""

    def __init__(
        self,
        text: str,
        data: Data,
        missing: Literal["refuse", "drop"] = "refuse",
        limits: Limits = DEFAULT_LIMITS,
        reword: Reword = lambda problem: problem,
        language_version: int = LANGUAGE_VERSION,
    ) -> None:
        """A front end that writes model text can `reword` every problem in the terms of its own source."""
        with rewording(reword):
            statements = parse(text, data, limits)
            data = _with_types(statements, data)
            bind = partial(lower, statements, limits, language_version)
            checked, dropped_rows = without_gaps(bind, data, column_names(statements), missing)
        self.statements, self.language_version = statements, language_version
        super().__init__(CompiledDensity(checked), dropped_rows, reword)


def _with_types(statements: list[Statement], data: Data) -> Data:
    """The data, with each column in `C(g)` declared as categories, and each outcome as numbers."""
    typed = dict(data)
    for part in reach(part for statement in statements for part in statement.expressions):
        if part.as_category and not typed[part.value].declared:
            typed[part.value] = undeclared_order(data[part.value])
    # A distribution over categories takes their numbers, so an outcome's type is no reason to refuse it.
    for outcome in (statement.value for statement in statements if statement.kind == "observe"):
        if outcome and outcome.kind == "column" and typed[outcome.value].declared:
            typed[outcome.value] = replace(typed[outcome.value], declared=None, as_written=True)
    return typed
