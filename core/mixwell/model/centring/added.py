"""Tells each hierarchy which effects are added to it: fixed ones, and those of the groups that it lies in.

Its coordinates then make up for their moves. Along a chain of nested groupings that is a sparse Cholesky
factor of the posterior's precision, innermost groups first, which follows the scales as they move.
"""

from dataclasses import replace
from itertools import pairwise

from mixwell.compiler import ops
from mixwell.compiler.graph import Node
from mixwell.compiler.squares import parents
from mixwell.distributions.vectors import elements
from mixwell.model.centring.grouping import BySite, by_groups
from mixwell.model.centring.partial import Hierarchy
from mixwell.model.centring.uses import Uses, inputs_of, is_linear
from mixwell.model.sites import Site
from mixwell.numerics.arrays import Ints

# Each costs a product for every row in every gradient.
_MOST_FIXED_EFFECTS, _MOST_OUTER_COLUMNS = 12, 8
# Matching walks the graph for each pair of sites.
_MOST_PAIRS = 1000


def with_added_effects(found: BySite, fixed: list[Site], uses: Uses) -> BySite:
    """Keeps the order of the sites, except that those which are joined or chained come last."""
    grouped = by_groups(found, uses)
    chains = [chain for chain in _chains(grouped) if len(chain) > 1 or len(chain[0].sites) > 1]
    moved = {site for chain in chains for each in chain for site in each.sites}
    result: BySite = {site: [] for site in found if site not in moved}
    chains += [[each] for site in result for each in found[site]]
    for chain, effects in zip(chains, _fixed_effects(chains, fixed, uses), strict=True):
        linked = [replace(chain[0], added=effects)]
        for outer, inner in pairwise(chain):
            indices = parents(grouped[inner], inner.rows, grouped[outer])
            assert indices is not None
            added = (*linked[-1].added, *outer.effects)
            by_row = tuple(node if node.size == 1 else ops.gather(node, indices) for node in added)
            linked.append(replace(inner, added=by_row, outer=linked[-1]))
        for each in linked:
            for site in each.sites:
                result.setdefault(site, []).append(each)
    return result


def _chains(grouped: dict[Hierarchy, Ints]) -> list[list[Hierarchy]]:
    """Each from its outermost groups inwards."""
    chains: list[list[Hierarchy]] = []
    for outer in sorted(grouped, key=lambda each: -each.rows):
        for chain in chains:
            inner = chain[0]
            if (
                sum(each.width for each in (outer, *chain[:-1])) <= _MOST_OUTER_COLUMNS
                and len(grouped[inner]) == len(grouped[outer])
                and parents(grouped[inner], inner.rows, grouped[outer]) is not None
            ):
                chain.insert(0, outer)
                break
        else:
            chains.append([outer])
    return chains


def _fixed_effects(chains: list[list[Hierarchy]], fixed: list[Site], uses: Uses) -> list[tuple[Node, ...]]:
    """For each chain, the elements that are added to it and to no other: two would both make up for them."""
    effects: list[tuple[Node, ...]] = [()] * len(chains)
    if not 0 < len(chains) * len(fixed) <= _MOST_PAIRS:
        return effects
    above = [uses.above(column for each in chain for column in each.inputs) for chain in chains]
    for effect in sorted(fixed, key=lambda site: site.coordinates):
        sums = uses.above(effect.inputs, is_linear)
        met = [k for k, nodes in enumerate(above) if not sums.isdisjoint(nodes)]
        if len(met) == 1:
            (k,) = met
            is_apart = inputs_of([node for each in chains[k] for node in each.nodes]).isdisjoint(
                effect.inputs
            )
            if is_apart and len(effects[k]) + effect.coordinates <= _MOST_FIXED_EFFECTS:
                effects[k] += tuple(element for column in effect.inputs for element in elements(column))
    return effects
