"""Chooses the whole numbers to sum out, and the values over which each is summed.

A bounded one is summed over its range. A count with too many values keeps a real coordinate u, and is summed
over the three whole numbers nearest to u, each weighted by a quadratic B-spline of its distance. The spline
integrates to 1, so the count keeps its exact distribution, and u has a smooth density that gradients can
follow.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mixwell.compiler.graph import Node
from mixwell.model.checked import Role
from mixwell.model.form import Shape, shape_of_reals
from mixwell.model.interface import FEW_CHOICES
from mixwell.model.unconstrained import DensityTerm, UnconstrainedSpace
from mixwell.model.whole.blocks import NONE, addends, find_blocks, numbered, trace
from mixwell.model.whole.ranges import WholeSite
from mixwell.numerics.arrays import Ints

SPLINE_VALUES = 3

# A block may always have this many values. More must fit a budget, in values times elements of terms.
_FEW_VALUES = 64
_BUDGET = 2**18
_ELEMENTS_PER_CALL = 20
# With no real number in the model, the sum is taken only once.
_MOST_VALUES_ONCE, _BUDGET_ONCE = 2**16, 2**28
# Each whole number in a block can multiply the modes of the real numbers that are left.
_MOST_IN_A_BLOCK = 3
# A choice among a few models leaves a spike and a slab in each real number that only some of them use.
# `gibbs` does better there. But it has no search for modes, so only a regression goes to it as early as this.
_MOST_REALS_IN_A_REGRESSION, _MOST_REALS_BESIDE_A_CHOICE = 3, 6


@dataclass(frozen=True)
class Term:
    node: Node
    is_likelihood: bool
    blocks: Ints | None = None
    """For each element. None if it does not depend on what is summed."""


@dataclass(frozen=True)
class Independent:
    """Blocks that are summed each on its own. A candidate is a number whose digits are a block's values."""

    sites: Sequence[WholeSite]
    splined: Sequence[WholeSite]
    terms: Sequence[Term]
    block: Ints
    radix: Ints
    stride: Ints
    """These three are for each element of the sites."""
    candidates: Ints
    """How many each block has."""


def independent_sum(sites: Sequence[WholeSite], space: UnconstrainedSpace) -> Independent | None:
    """Of all the sites if that can be done, or else of the vectors that can each be summed row by row."""
    if plan := _of_all(sites, space):
        return plan
    vectors = [site for site in sites if site.size > _MOST_IN_A_BLOCK]
    alone = [site for site in vectors if len(sites) > 1 and _of_all([site], space)]
    return _of_all(alone, space) if 0 < len(alone) < len(sites) else None


def split(terms: Sequence[DensityTerm], dependent: dict[Node, Ints]) -> list[Term]:
    return [
        Term(addend, term.role is Role.LIKELIHOOD)
        for term in terms
        for node in term.nodes
        for addend in addends(node, dependent)
    ]


def in_blocks(terms: Sequence[Term], owners: dict[Node, Ints]) -> list[Term]:
    """An element that has no owner is the same for all candidates, so any block may take it."""
    return [
        Term(term.node, term.is_likelihood, np.where(owner == NONE, 0, owner))
        if (owner := owners.get(term.node)) is not None
        else term
        for term in terms
    ]


def _of_all(sites: Sequence[WholeSite], space: UnconstrainedSpace) -> Independent | None:
    # Summing such switches would leave each coefficient with a spike and a slab.
    if any(site.size > _MOST_IN_A_BLOCK and site.switches_coefficients for site in sites):
        return None
    coordinates = np.concatenate([site.coordinates for site in sites])
    is_choice = all(site.size <= _MOST_IN_A_BLOCK and site.widest <= FEW_CHOICES for site in sites)
    reals = space.position.size - len(coordinates)
    if is_choice and reals > _MOST_REALS_IN_A_REGRESSION:
        is_regression = shape_of_reals(sites[0].model) is not Shape.GENERAL
        if is_regression or reals > _MOST_REALS_BESIDE_A_CHOICE:
            return None
    roots = [node for term in space.terms for node in term.nodes]
    terms = split(space.terms, trace(roots, numbered(space.position, coordinates))[0])
    blocks = find_blocks([term.node for term in terms], space.position, coordinates)
    terms = in_blocks(terms, blocks.of_nodes)
    elements = _ELEMENTS_PER_CALL + sum(term.node.size for term in terms if term.blocks is not None)
    wide = [site for site in sites if site.widest > _FEW_VALUES and not site.makes_steps]
    for splined in ([site for site in wide if site.widest == math.inf or site.successes], wide):
        radix = np.concatenate(
            [np.full(s.size, SPLINE_VALUES) if s in splined else s.upper - s.lower + 1 for s in sites]
        )
        values = 2 ** min(np.bincount(blocks.of_elements, np.log2(radix)).max(), 64)
        if len(coordinates) == space.position.size and not splined:
            fits = round(values) <= _MOST_VALUES_ONCE and values * elements <= _BUDGET_ONCE
        else:
            fits = np.bincount(blocks.of_elements).max() <= _MOST_IN_A_BLOCK
            fits &= round(values) <= _FEW_VALUES or values * elements <= _BUDGET
        if fits:
            stride, candidates = np.empty(len(radix), np.int64), np.ones(blocks.count, np.int64)
            for element, block in enumerate(blocks.of_elements):
                stride[element] = candidates[block]
                candidates[block] *= int(radix[element])
            return Independent(
                sites, splined, terms, blocks.of_elements, radix.astype(np.int64), stride, candidates
            )
    return None
