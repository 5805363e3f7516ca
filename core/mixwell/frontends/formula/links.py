"""The links between a linear predictor and the parameter that it explains."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from mixwell.frontends.formula.code import Code, call, concatenate, number
from mixwell.numerics.arrays import Floats
from mixwell.schema.families import Link as LinkName


@dataclass(frozen=True)
class Link:
    inverse: Callable[[Code], Code]
    apply: Callable[[Floats], Floats]
    bounds: tuple[float, float] = (-np.inf, np.inf)
    """Of the values that `apply` takes."""
    has_unit: bool = False
    """Whether a step of 1 means the same whatever the outcome's own units."""


def over(numerator: Code, denominator: Code) -> Code:
    return concatenate(numerator.as_factor(), " / ", denominator.as_factor(), needs_brackets=True)


def squared(x: Code) -> Code:
    return concatenate(x.as_factor(), "^2")


LINKS: dict[LinkName, Link] = {
    "identity": Link(lambda x: x, lambda y: y),
    "log": Link(lambda x: call("exp", x), np.log, (0, np.inf), has_unit=True),
    "logit": Link(lambda x: call("inv_logit", x), special.logit, (0, 1), has_unit=True),
    "probit": Link(lambda x: call("Phi", x), special.ndtri, (0, 1), has_unit=True),
    "cloglog": Link(
        lambda x: -call("expm1", -call("exp", x)), lambda p: np.log(-np.log1p(-p)), (0, 1), has_unit=True
    ),
    "inverse": Link(lambda x: over(number(1), x), np.reciprocal, (0, np.inf)),
    # A plain square would give the posterior a mirror image.
    "sqrt": Link(lambda x: squared(call("maximum", x, 0)), lambda y: np.sqrt(np.abs(y))),
}


@dataclass(frozen=True)
class Linked:
    """A linear predictor with its link. Each form of the parameter is printed so as to keep its digits."""

    code: Code
    link: LinkName

    @property
    def value(self) -> Code:
        return LINKS[self.link].inverse(self.code)

    @property
    def log(self) -> Code:
        return self.code if self.link == "log" else call("log", self.value)

    @property
    def reciprocal(self) -> Code:
        if self.link == "log":
            return call("exp", -self.code)
        return self.code if self.link == "inverse" else over(number(1), self.value)

    @property
    def complement(self) -> Code:
        if self.link == "cloglog":
            return call("exp", -call("exp", self.code))
        return (
            LINKS[self.link].inverse(-self.code)
            if self.link in ("logit", "probit")
            else number(1) - self.value
        )
