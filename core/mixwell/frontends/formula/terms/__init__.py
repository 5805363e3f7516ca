"""The terms of a linear predictor. Each is fitted to the training rows once, and prints itself.

A function that only makes columns of the design, as `C(x)` does, belongs in `variables.BASES`, and can then
be crossed with other terms and vary by group. One that brings coefficients of its own belongs here.
"""

from collections.abc import Callable

from mixwell.frontends.formula.syntax import Node
from mixwell.frontends.formula.terms.base import Context, Term
from mixwell.frontends.formula.terms.offsets import fit_offset
from mixwell.frontends.formula.terms.processes import fit_process
from mixwell.frontends.formula.terms.smooths import fit_smooth

SPECIALS: dict[str, Callable[[Node, Context], Term]] = {
    "offset": fit_offset,
    "s": fit_smooth,
    "gp": fit_process,
    "hsgp": fit_process,
}
"""Terms that are written as a call and added by themselves, by the function's name."""
