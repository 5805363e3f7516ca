"""The intercept, or the thresholds that take its place for an ordered outcome."""

import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce

from mixwell.frontends.formula.code import Code, call, concatenate, number
from mixwell.frontends.formula.design.scales import Scale
from mixwell.frontends.formula.parameters import Parameter
from mixwell.frontends.formula.terms.base import Context


@dataclass(frozen=True)
class Intercept:
    name: Code
    """Of its value where all predictors are 0."""
    parameter: Parameter
    """That value itself or, under another name, the value at the predictors' centre."""
    is_thresholds: bool = False

    def statements(self, at_centre: Sequence[Code]) -> Iterable[Code]:
        """`at_centre` is what the fixed terms add at the predictors' centre."""
        yield self.parameter.declaration()
        if self.parameter.name != self.name:
            # The likelihood subtracts the linear predictor from a threshold, so the signs are opposite.
            shift = operator.add if self.is_thresholds else operator.sub
            yield concatenate("report ", self.name, " = ", reduce(shift, at_centre, self.parameter.name))


def fit_intercept(scale: Scale, thresholds: int, has_predictors: bool, context: Context) -> Intercept:
    """The default prior is for the predictors' centre, where the data says most and sampling is easiest."""
    name = "threshold" if thresholds else "Intercept"
    code = context.names.exact(name)
    sd = context.prior_sd(scale.spread / context.spread, context.pilot.intercept_gap)
    parameter = Parameter(code, call("normal", scale.printed(scale.centre), sd))
    if thresholds:
        parameter = replace(parameter, dimensions=(number(thresholds),), constraint="ordered")
    parameter = context.priors.applied(parameter, name)
    if has_predictors and name not in context.priors:
        parameter = replace(parameter, name=context.names.fresh(f".{name}_centred"))
    return Intercept(code, parameter, bool(thresholds))
