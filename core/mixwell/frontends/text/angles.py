"""Tells which parameters are angles, so that sampling and summaries cross the ends of their range."""

import math
from collections.abc import Iterable
from dataclasses import replace

from mixwell.distributions import DISTRIBUTIONS
from mixwell.frontends.text.syntax import Expression, Statement, reach
from mixwell.model.bound_distribution import BoundDistribution
from mixwell.model.places import Misuse
from mixwell.model.tensors.tensor import scalar
from mixwell.model.transforms import Constraint
from mixwell.numerics.angles import TURN

CIRCLE = Constraint("circular", scalar(-math.pi), scalar(math.pi))
# A range counts as a whole turn if it is this near, as that from -3.14 to 3.14 is.
_ROUNDING = 0.005
_CIRCULAR = [name for name, each in DISTRIBUTIONS.items() if each.support.circular]


def directions(statements: Iterable[Statement]) -> set[str]:
    """The parameters that are the mean of a circular distribution, or are added to it."""

    def summands(part: Expression) -> Iterable[Expression]:
        if part.kind == "index":
            return part.operands[:1]
        return part.operands if part.kind == "operator" and part.value in ("+", "-") else ()

    means: list[Expression] = []
    for call in reach(part for statement in statements for part in statement.expressions):
        if call.kind == "call" and call.value.removesuffix("_lpdf") in _CIRCULAR:
            place = int(call.value not in _CIRCULAR)
            if "mu" in call.keywords:
                place = len(call.operands) - len(call.keywords) + call.keywords.index("mu")
            means += call.operands[place : place + 1]
    return {part.value for part in reach(means, summands) if part.kind == "parameter"}


def on_circle(written: Constraint, prior: BoundDistribution) -> Constraint:
    """The constraint of a parameter that is declared circular, or has a circular prior."""
    if prior.distribution.support.circular:
        if written.is_free or written.is_circular:
            return CIRCLE
        if _is_one_turn(written):
            return replace(written, structure="circular")
        raise Misuse(f"{prior.distribution.name} is for a whole circle, and takes no narrower constraint.")
    flat = Constraint("circular", *prior.args) if prior.distribution.name == "uniform" else None
    if flat is None or not _is_one_turn(replace(flat, structure=None)):
        raise Misuse("The prior of a circular parameter is von_mises. Without a prior it is uniform.")
    return flat


def as_direction(constraint: Constraint, prior: BoundDistribution | None) -> Constraint:
    """A direction that is flat over one turn has the same posterior on the circle."""
    is_flat = prior is None or prior.distribution.name == "uniform"
    return replace(constraint, structure="circular") if is_flat and _is_one_turn(constraint) else constraint


def _is_one_turn(constraint: Constraint) -> bool:
    ends = [bound.node.number for bound in constraint.bounds if not bound.rank]
    if constraint.structure or len(ends) != 2 or ends[0] is None or ends[1] is None:
        return False
    return abs(ends[1] - ends[0] - TURN) < _ROUNDING
