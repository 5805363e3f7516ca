"""Formulas in lme4's syntax, lowered to model text so that there is one compiler."""

from mixwell.frontends.formula.lowering import lower
from mixwell.frontends.formula.model import FormulaModel

__all__ = ["FormulaModel", "lower"]
