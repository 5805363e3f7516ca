"""A formula with its data, as a `Model`."""

from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import Literal

from mixwell.data import Data
from mixwell.errors import InputError, Problem
from mixwell.frontends.formula.code import Source
from mixwell.frontends.formula.design.left_out import quoted_names
from mixwell.frontends.formula.frame import relocated
from mixwell.frontends.formula.plan import make_plan
from mixwell.frontends.formula.printing import PrintedModel
from mixwell.frontends.text.text_model import TextModel
from mixwell.model.interface import Joint
from mixwell.model.rows.prediction import GraphPredictor
from mixwell.numerics.arrays import Floats
from mixwell.numerics.blas import one_thread
from mixwell.schema.limits import Limits
from mixwell.schema.result import LANGUAGE_VERSION, Notice
from mixwell.schema.spec import Formula


def lower(formula: Formula, data: Data, limits: Limits) -> PrintedModel:
    with one_thread():  # So that every process prints the same text.
        return PrintedModel(make_plan(formula, data, limits), limits)


class FormulaModel(TextModel):
    """The model of the text that the formula becomes, with errors that point at the formula."""

    def __init__(
        self,
        formula: Formula,
        data: Data,
        missing: Literal["refuse", "drop"],
        limits: Limits,
        fitted_text: str | None = None,
        language_version: int = LANGUAGE_VERSION,
    ) -> None:
        """A finished job means its `fitted_text`, whatever this release would make of its formula."""
        printed = None
        with nullcontext() if fitted_text is None else suppress(InputError):
            printed = lower(formula, data, limits)
        self.text: str = fitted_text or (printed.text if printed else "")
        # A source map holds only for the text that it was made with.
        current = printed if printed and printed.text == self.text else None

        def reword(problem: Problem) -> Problem:
            return relocated(problem, current.source_of(problem) if current else Source())

        super().__init__(self.text, data, missing, limits, reword, language_version)
        unset = (v.name for v in self.variables if not v.hidden and v.name not in formula.priors)
        self._defaulted = printed.defaulted if printed else tuple(unset)
        self._outcome = printed.outcome if printed else None
        if current and current.left_out:
            message = (
                f"Left out, since the data cannot inform them: {quoted_names(current.left_out)}. Each one's "
                "column is empty, constant or a combination of others, whose coefficients now include its "
                "effect. A prediction that needs one is refused. To keep one, give it a prior."
            )
            self.warnings = [Notice(code="aliased_coefficients", message=message)]

    def _with_own_labels(self, outcomes: GraphPredictor) -> GraphPredictor:
        if not (self._outcome and self._outcome.levels):
            return outcomes
        return replace(outcomes, outcome=self._outcome.label, labels=self._outcome.levels)

    def joint(self, values: Floats) -> Joint:
        joint = super().joint(values)
        if not self._defaulted:
            return joint
        message = (
            f"Default priors stand for {quoted_names(self._defaulted)}. Bayes factors depend on priors "
            "however much data there is, and these are wide and scaled to the data, which favours the "
            "smaller model. Set `priors` from what you knew before, or compare by LOO."
        )
        return replace(joint, warnings=[*joint.warnings, Notice(code="default_priors", message=message)])
