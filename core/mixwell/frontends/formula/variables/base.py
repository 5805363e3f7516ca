"""What every variable is, and the statements of model text that variables need."""

from dataclasses import dataclass, field

from mixwell.frontends.formula.code import Code, concatenate
from mixwell.frontends.formula.frame import ModelFrame
from mixwell.frontends.formula.parameters import Names, Priors


@dataclass(frozen=True)
class Variable:
    """One operand of `:`, fitted to the training rows."""

    label: str
    columns: dict[str | None, Code]
    """By level, or by None for a single column of numbers."""
    factor: str | None = None
    """The data's column, if this is a category."""
    full_rank: bool = True
    """Whether a category has a column for each level."""
    contrasts: dict[str | None, Code] | None = None
    """A category's columns beside an intercept, unless they are those of all its levels but the first."""


@dataclass
class Definitions:
    """Those of one linear predictor. Its model text starts with their statements."""

    frame: ModelFrame
    names: Names
    priors: Priors
    statements: list[Code] = field(default_factory=list)
    variables: dict[tuple[str, str], Variable] = field(default_factory=dict)
    _varying: set[str] = field(default_factory=set)

    def has_parameters(self, code: Code) -> bool:
        return any(piece.text in self._varying for piece in code.pieces)

    def named(self, name: str, code: Code) -> Code:
        defined = self.names.fresh(name)
        self.statements.append(concatenate(defined, " = ", code).at(code.source))
        return defined.at(code.source)

    def define(self, name: str, code: Code, stand_in: Code | None = None) -> Code:
        """A name that columns may use. If `code` has parameters, the design is measured with `stand_in`."""
        defined = self.named(name, code)
        self.frame.define(defined, stand_in or code, name)
        if stand_in:
            self._varying.add(str(defined))
        return defined
