"""A formula with its data, as a `Model`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Generic, Literal, TypeVar

import numpy as np

from mixwell.data import Data
from mixwell.errors import InputError, Problem
from mixwell.frontends.formula.frame import relocated
from mixwell.frontends.formula.plan import make_plan
from mixwell.frontends.formula.printing import PrintedModel
from mixwell.frontends.text.text_model import TextModel
from mixwell.model.interface import Model, Pointwise, Predictor, Resampler
from mixwell.numerics.arrays import Floats
from mixwell.schema.limits import Limits
from mixwell.schema.spec import Formula

_T = TypeVar("_T")


def lower(formula: Formula, data: Data, limits: Limits) -> PrintedModel:
    return PrintedModel(make_plan(formula, data, limits), limits)


class _Relocating(Generic[_T]):
    """Stands in for an object of the printed text, whose lines the author of a formula has not seen."""

    def __init__(self, inner: _T, printed: PrintedModel) -> None:
        self._inner = inner
        self._printed = printed

    def __getattr__(self, name: str) -> Any:
        # Not `self._inner`, which would recurse on the blank object that copying or unpickling starts from.
        return getattr(object.__getattribute__(self, "_inner"), name)


class _RelocatingModel(_Relocating[Model]):
    def explain(self, *arguments: Any, **options: Any) -> Problem:
        problem = self._inner.explain(*arguments, **options)
        return relocated(problem, self._printed.source_of(problem))

    def pointwise(self) -> Pointwise:
        with _relocating(self._printed):
            return self._inner.pointwise()

    def predictor(self, values: Floats, data: Data | None, rng: np.random.Generator) -> Predictor:
        with _relocating(self._printed):
            return self._inner.predictor(values, data, rng)

    def resampler(self, by: str | None) -> Resampler:
        with _relocating(self._printed):
            return _RelocatingResampler(self._inner.resampler(by), self._printed)


class _RelocatingResampler(_Relocating[Resampler]):
    def bag(self, rng: np.random.Generator, size: int) -> Model:
        with _relocating(self._printed):
            return _RelocatingModel(self._inner.bag(rng, size), self._printed)


class FormulaModel(_RelocatingModel):
    """The model of the text that the formula becomes, with errors that point at the formula."""

    def __init__(
        self, formula: Formula, data: Data, missing: Literal["refuse", "drop"], limits: Limits
    ) -> None:
        printed = lower(formula, data, limits)
        self.text = printed.text
        with _relocating(printed):
            super().__init__(TextModel(printed.text, data, missing, limits), printed)


@contextmanager
def _relocating(printed: PrintedModel) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        problems = (relocated(problem, printed.source_of(problem)) for problem in error.problems)
        raise type(error)(*problems) from None
