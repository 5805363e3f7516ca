"""Formulas in lme4's syntax, lowered to model text so that there is one compiler."""

from mixwell.formula.lowering import lower
from mixwell.formula.model import FormulaModel

__all__ = ["FormulaModel", "lower"]
