"""Finds the sites that can be centred more or less, whichever way the model is written."""

import math
from collections.abc import Iterator
from dataclasses import replace

from mixwell.compiler import ops
from mixwell.compiler.graph import Node, constant
from mixwell.distributions import DISTRIBUTIONS
from mixwell.distributions.domains import conditions
from mixwell.distributions.vectors import elements, nodes_of
from mixwell.model.centring.added import with_added_effects
from mixwell.model.centring.partial import Hierarchy
from mixwell.model.centring.uses import Uses, inputs_of
from mixwell.model.checked import CheckedModel
from mixwell.model.sites import Site

# One long vector would become a graph of its length squared.
_LONGEST_CORRELATED_VECTOR = 16
_ZERO = constant(0)


def hierarchies(model: CheckedModel) -> dict[Site, list[Hierarchy]]:
    """For all sites, ordered so that each one's map from the position needs only those before it."""
    found = {site: list(_of_prior(site)) for site in model.sites}
    uses = Uses(model)
    found |= {p: list(map(_kept_finite, uses.scalings(p))) for p in filter(_is_standard, model.sites)}
    # A change of a whole number must leave the effects where they are, so those that depend on one stay
    # centred.
    if whole := {node for site in model.sites if site.is_whole for node in site.inputs}:
        for site, each in found.items():
            found[site] = each if whole.isdisjoint(inputs_of([n for one in each for n in one.nodes])) else []
    plain = [site for site in found if not found[site] and not site.depends_on_others]
    ordered: dict[Site, list[Hierarchy]] = {site: [] for site in plain}
    ready = {node for site in plain for node in site.inputs}
    for site in [site for site in found if site not in ordered]:
        needed = [node for hierarchy in found[site] if hierarchy.is_standardised for node in hierarchy.nodes]
        ordered[site] = (
            [replace(each, sites=(site,)) for each in found[site]] if inputs_of(needed) <= ready else []
        )
        ready.update(site.inputs)
    fixed = [site for site in plain if site.constraint.is_free]
    return with_added_effects(ordered, fixed, uses)


def scale_guards(site: Site) -> list[Node]:
    """NaN where the prior's scale is not valid, which the prior of z no longer shows."""
    assert site.prior
    domain = list(site.prior.distribution.arguments.values())[-1]
    pieces = site.prior.pieces(site.tensor)
    return [
        ops.where(valid, 0, math.nan) for _, args in pieces for valid in conditions(domain, args[-1], args)
    ]


def _of_prior(site: Site) -> Iterator[Hierarchy]:
    prior, tensor = site.prior, site.tensor
    if prior is None or not site.constraint.is_free or not prior.args[-1].varies:
        return
    for x, args in prior.pieces(tensor):
        if prior.distribution.location_scale:
            *shape_args, location, scale = (nodes_of(arg)[0] for arg in args)
            yield Hierarchy(nodes_of(x)[0].size, prior.distribution, tuple(shape_args), (location,), (scale,))
        elif prior.distribution is DISTRIBUTIONS["multi_normal_cholesky"]:
            columns = nodes_of(args[1])
            width = len(columns)
            if tensor.rank == 2 or width <= _LONGEST_CORRELATED_VECTOR:
                multiplier = [
                    ops.part(columns[j], i) if j <= i else _ZERO for i in range(width) for j in range(width)
                ]
                rows = site.coordinates // width
                yield Hierarchy(rows, DISTRIBUTIONS["normal"], (), elements(args[0]), tuple(multiplier))


def _is_standard(site: Site) -> bool:
    prior = site.prior
    if prior is None or not prior.distribution.location_scale or not site.constraint.is_free:
        return False
    is_fixed = not prior.varies and not any(arg.rank for arg in prior.args)
    return is_fixed and site.tensor.rank > 0 and [arg.node.number for arg in prior.args[-2:]] == [0, 1]


def _kept_finite(hierarchy: Hierarchy) -> Hierarchy:
    """A scale that is undefined where `where` discards it must not spoil z."""
    return hierarchy.with_nodes([ops.where(abs(node) < math.inf, node, 0) for node in hierarchy.nodes])
