"""A formula with its data, as a `Model`."""

from dataclasses import replace
from typing import Literal

from mixwell.data import Data
from mixwell.frontends.formula.frame import relocated
from mixwell.frontends.formula.plan import make_plan
from mixwell.frontends.formula.printing import PrintedModel
from mixwell.frontends.text.text_model import TextModel
from mixwell.model.interface import Joint
from mixwell.numerics.arrays import Floats
from mixwell.schema.limits import Limits
from mixwell.schema.result import Notice
from mixwell.schema.spec import Formula

_NAMES_SHOWN = 10


def lower(formula: Formula, data: Data, limits: Limits) -> PrintedModel:
    return PrintedModel(make_plan(formula, data, limits), limits)


class FormulaModel(TextModel):
    """The model of the text that the formula becomes, with errors that point at the formula."""

    def __init__(
        self, formula: Formula, data: Data, missing: Literal["refuse", "drop"], limits: Limits
    ) -> None:
        printed = lower(formula, data, limits)
        self.text, self._defaulted = printed.text, printed.defaulted
        super().__init__(
            printed.text,
            data,
            missing,
            limits,
            lambda problem: relocated(problem, printed.source_of(problem)),
        )

    def joint(self, values: Floats) -> Joint:
        joint = super().joint(values)
        if not self._defaulted:
            return joint
        names = ", ".join(f"`{name}`" for name in self._defaulted[:_NAMES_SHOWN])
        message = (
            f"Default priors stand for {names}{' and more' * (len(self._defaulted) > _NAMES_SHOWN)}. Bayes "
            "factors depend on priors however much data there is, and these are wide and scaled to the data, "
            "which favours the smaller model. Set `priors` from what you knew before, or compare by LOO."
        )
        return replace(joint, warnings=[*joint.warnings, Notice(code="default_priors", message=message)])
