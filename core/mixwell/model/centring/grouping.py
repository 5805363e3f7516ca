"""Finds the hierarchies that are effects of groups, and joins those that have the same groups.

An intercept and a slope may be independent a priori, but a group's rows tie them together.
"""

from dataclasses import replace

import numpy as np

from mixwell.compiler.graph import constant
from mixwell.model.centring.partial import Hierarchy
from mixwell.model.centring.uses import Uses, inputs_of
from mixwell.model.sites import Site
from mixwell.numerics.arrays import Ints

# Each site's rows are followed through the graph, and compared with the others'.
_MOST_SITES = 32
# The code for a row grows as the cube of its width.
_WIDEST_JOINED_ROW = 5

BySite = dict[Site, list[Hierarchy]]


def by_groups(found: BySite, uses: Uses) -> dict[Hierarchy, Ints]:
    """With the group of each row of the data. No other site's map from the position needs any of them."""
    candidates = [each[0] for site, each in found.items() if len(each) == 1 and _is_by_row(each[0], site)]
    if not 1 < len(candidates) <= _MOST_SITES:
        return {}
    priors = [line for site in found for source in site.sources for line in source.tensor.lines]
    needed = inputs_of(priors + [node for each in found.values() for one in each for node in one.nodes])
    grouped: dict[Hierarchy, Ints] = {}
    for hierarchy in candidates:
        if not needed.isdisjoint(hierarchy.inputs) or (groups := uses.grouping(hierarchy.inputs)) is None:
            continue
        for earlier in grouped:
            if _can_join(earlier, hierarchy) and np.array_equal(grouped[earlier], groups):
                del grouped[earlier]
                hierarchy = _joined(earlier, hierarchy)
                break
        grouped[hierarchy] = groups
    return grouped


def _is_by_row(hierarchy: Hierarchy, site: Site) -> bool:
    return (
        bool(hierarchy.settings) and hierarchy.rows == site.inputs[0].size > 1 and not hierarchy.is_spectrum
    )


def _can_join(a: Hierarchy, b: Hierarchy) -> bool:
    kinds = [(each.rows, each.distribution.name, each.shape_args, each.is_standardised) for each in (a, b)]
    return kinds[0] == kinds[1] and a.width + b.width <= _WIDEST_JOINED_ROW


def _joined(a: Hierarchy, b: Hierarchy) -> Hierarchy:
    """F is block diagonal."""
    upper = [entry for row in a.scale_rows for entry in (*row, *[constant(0)] * b.width)]
    lower = [entry for row in b.scale_rows for entry in (*[constant(0)] * a.width, *row)]
    return replace(a, sites=a.sites + b.sites, location=a.location + b.location, scale=(*upper, *lower))
