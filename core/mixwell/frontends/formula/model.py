"""A formula with its data, as a `Model`."""

from typing import Literal

import numpy as np

from mixwell.data import Data
from mixwell.errors import Problem
from mixwell.frontends.formula.lowering import lower
from mixwell.frontends.formula.relocation import relocated, relocating
from mixwell.frontends.text.expressions import Scope
from mixwell.frontends.text.syntax import Statement
from mixwell.frontends.text.text_model import TextModel
from mixwell.model.interface import Model, Pointwise, Predictor, Resampler
from mixwell.numerics.arrays import Floats
from mixwell.schema.limits import Limits
from mixwell.schema.spec import Formula


class FormulaModel(TextModel):
    """The model of the text that the formula becomes, with errors that point at the formula."""

    @relocating()
    def __init__(
        self, formula: Formula, data: Data, missing: Literal["refuse", "drop"], limits: Limits
    ) -> None:
        self.text = lower(formula, data, missing, limits)
        super().__init__(self.text, data, missing, limits)

    def explain(self, position: Floats, centring: Floats) -> Problem:
        return relocated(super().explain(position, centring))

    @relocating()
    def pointwise(self) -> Pointwise:
        return super().pointwise()

    @relocating()
    def predictor(self, values: Floats, data: Data | None, rng: np.random.Generator) -> Predictor:
        return super().predictor(values, data, rng)

    @relocating()
    def resampler(self, by: str | None) -> Resampler:
        return super().resampler(by)

    @relocating()
    def _rebuilt(self, statements: list[Statement], scope: Scope) -> Model:
        return super()._rebuilt(statements, scope)
