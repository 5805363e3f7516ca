"""What every term is, and what it is fitted with."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

from mixwell.frontends.formula.code import Code
from mixwell.frontends.formula.design.left_out import LeftOut
from mixwell.frontends.formula.design.pilot import Pilot
from mixwell.frontends.formula.design.response import Response
from mixwell.frontends.formula.frame import ModelFrame
from mixwell.frontends.formula.parameters import Names, Parameter, Priors
from mixwell.frontends.formula.variables.base import Definitions

PRIOR_WIDTH = 2.5
"""A default prior lets one sd of a predictor move the outcome by about this many of its own."""
PILOT_MARGIN = 1.5
"""A default prior's sd is at least this many times the pilot's estimate. In the normal approximation it then
pulls that estimate by at most 1 / (2 × this) standard errors."""


class Term(Protocol):
    def statements(self) -> Iterable[Code]:
        """Those that declare its parameters and define what its summands use."""

    def summands(self) -> Iterable[Code]:
        """What it adds to the linear predictor, for the training rows or any others."""


class FixedTerm(Term, Protocol):
    def at_centre(self) -> Code:
        """What it adds at the centre of the training rows, where the intercept has its default prior."""


@dataclass(frozen=True)
class Context:
    definitions: Definitions
    spread: float
    """How far the linear predictor is expected to vary. Default priors are in this unit."""
    response: Response
    pilot: Pilot
    left_out: list[LeftOut]
    """Terms add the columns that they leave out."""

    @property
    def frame(self) -> ModelFrame:
        return self.definitions.frame

    @property
    def names(self) -> Names:
        return self.definitions.names

    @property
    def priors(self) -> Priors:
        return self.definitions.priors

    def prior_sd(self, unit: float, size: float) -> float:
        """For a coefficient of which `unit` moves the predictor by 1, and that the pilot puts at `size`."""
        return max(PRIOR_WIDTH * self.spread * unit, PILOT_MARGIN * size)

    def parameter(self, name: str, default: Code, constraint: str = "", term: str | None = None) -> Parameter:
        """A scalar. The user's prior for its name applies, else that for its `term`, else `default`."""
        parameter = Parameter(self.names.exact(name), default, constraint=constraint)
        return self.priors.applied(parameter, name, term or name)
