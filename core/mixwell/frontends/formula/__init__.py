"""Formulas in lme4's syntax. They become model text, so that there is one compiler.

`syntax` parses a formula and `expansion` lists its terms. `plan` fits those to the training rows:
`variables` makes their columns, `design` crosses and measures those, and `terms` gives them parameters and
priors. `printing` writes the plan as model text, and `model` checks that text and points its errors back at
the formula.
"""

from mixwell.frontends.formula.model import FormulaModel, lower

__all__ = ["FormulaModel", "lower"]
