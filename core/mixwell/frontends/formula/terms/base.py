"""What every term is, and what it is fitted with."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

from mixwell.frontends.formula.code import Code
from mixwell.frontends.formula.frame import ModelFrame
from mixwell.frontends.formula.parameters import Names, Parameter, Priors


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
    frame: ModelFrame
    names: Names
    priors: Priors
    spread: float
    """How far the linear predictor is expected to vary. Default priors are in this unit."""

    def parameter(self, name: str, default: Code, constraint: str = "", term: str | None = None) -> Parameter:
        """A scalar. The user's prior for its name applies, else that for its `term`, else `default`."""
        parameter = Parameter(self.names.exact(name), default, constraint=constraint)
        return self.priors.applied(parameter, name, term or name)
