"""A formula with its data, as a `Model`."""

from typing import Literal

from mixwell.data import Data
from mixwell.frontends.formula.frame import relocated
from mixwell.frontends.formula.plan import make_plan
from mixwell.frontends.formula.printing import PrintedModel
from mixwell.frontends.text.text_model import TextModel
from mixwell.schema.limits import Limits
from mixwell.schema.spec import Formula


def lower(formula: Formula, data: Data, limits: Limits) -> PrintedModel:
    return PrintedModel(make_plan(formula, data, limits), limits)


class FormulaModel(TextModel):
    """The model of the text that the formula becomes, with errors that point at the formula."""

    def __init__(
        self, formula: Formula, data: Data, missing: Literal["refuse", "drop"], limits: Limits
    ) -> None:
        printed = lower(formula, data, limits)
        self.text = printed.text
        super().__init__(
            printed.text,
            data,
            missing,
            limits,
            lambda problem: relocated(problem, printed.source_of(problem)),
        )
