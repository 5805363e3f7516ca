"""How far a hierarchical parameter is centred, element by element.

For θ with a prior of location μ and scale τ, let the rest of the density be about Gaussian in θ, with
precision q and mean h / q. A coordinate u then gives

    ρ = 1 / √(1 + q τ²),    z = ρ (u + ρ τ (h − q μ)),    θ = μ + τ z,

and u is nearly standard normal whatever τ is. With q = h = 0 this is the non-centred form; as q τ² grows it
becomes the centred one. Any q ≥ 0 and h give the same posterior.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mixwell.arrays import Floats
from mixwell.compiler import ops
from mixwell.compiler.gradient import gradients
from mixwell.compiler.graph import Node, constant, fill
from mixwell.language.distributions import DISTRIBUTIONS
from mixwell.language.distributions.base import Distribution
from mixwell.language.distributions.domains import conditions
from mixwell.language.distributions.terms import log_terms
from mixwell.language.distributions.vectors import elements, nodes_of
from mixwell.language.parameters import Parameter

# One long vector would become a scalar site for each element, and a graph of their number squared.
_LONGEST_CORRELATED_VECTOR = 16


@dataclass(frozen=True, eq=False)
class Site:
    """A column of a hierarchical parameter."""

    coordinates: slice
    settings: slice
    """Where q lies in the centring. h lies as far into its second half."""
    distribution: Distribution
    shape_args: tuple[Node, ...]
    """Those before the location and the scale."""
    location: Node
    scale: Node
    z: Node

    @property
    def nodes(self) -> list[Node]:
        return [self.location, self.scale, self.z, *self.shape_args]

    def with_nodes(self, nodes: Sequence[Node]) -> "Site":
        return replace(self, location=nodes[0], scale=nodes[1], z=nodes[2], shape_args=tuple(nodes[3:]))

    def log_prior(self) -> Node:
        return log_terms(self.distribution, self.z, [*self.shape_args, constant(0), constant(1)], [self.z])

    @cached_property
    def prior_slope(self) -> Node:
        return gradients(ops.total(self.log_prior()), [self.z])[0]

    def settings_in(self, centring: Floats) -> Floats:
        """A view of q above h."""
        return centring.reshape(2, -1)[:, self.settings]

    def coordinate(self, z: Floats, location: Floats, scale: Floats, centring: Floats) -> Floats:
        q, h = self.settings_in(centring)
        rho = shrinkage(q, scale)
        return np.asarray(z / rho - rho * scale * (h - q * location))


def shrinkage(q: Floats, scale: Floats) -> Floats:
    return np.asarray(1 / np.sqrt(1 + q * scale**2))


def is_hierarchical(parameter: Parameter) -> bool:
    prior = parameter.prior
    if prior is None or not parameter.constraint.is_free or not prior.args[-1].varies:
        return False
    if prior.distribution.name == "multi_normal_cholesky":
        return parameter.tensor.rank == 2 or parameter.coordinates <= _LONGEST_CORRELATED_VECTOR
    return prior.distribution.location_scale


def sites_of(
    parameter: Parameter, position: Node, start: int, centring: Node, first_setting: int
) -> tuple[list[Site], list[Node], list[Node]]:
    """The parameter's sites, its columns, and its log prior with the Jacobian."""
    prior = parameter.prior
    assert prior is not None
    sites: list[Site] = []
    terms: list[Node] = []

    def add(distribution: Distribution, size: int, location: Node, scale: Node, *shape_args: Node) -> None:
        at, setting = start + size * len(sites), first_setting + size * len(sites)
        q, h = (ops.part(centring, setting + half, size) for half in (0, centring.size // 2))
        stretch = 1 + q * ops.square(scale)
        rho = 1 / ops.sqrt(stretch)
        z = rho * (ops.part(position, at, size) + rho * scale * (h - q * location))
        places = slice(at, at + size), slice(setting, setting + size)
        sites.append(Site(*places, distribution, shape_args, location, scale, z))
        terms.extend([sites[-1].log_prior(), -0.5 * ops.log(stretch)])

    for x, args in prior.pieces(parameter.tensor):
        if prior.distribution.location_scale:
            *shape_args, location, scale = (nodes_of(arg)[0] for arg in args)
            add(prior.distribution, nodes_of(x)[0].size, location, scale, *shape_args)
        else:
            factor = nodes_of(args[1])
            for k, mean in enumerate(elements(args[0])):
                location = sum((ops.part(factor[j], k) * site.z for j, site in enumerate(sites)), mean)
                add(
                    DISTRIBUTIONS["normal"],
                    parameter.coordinates // len(factor),
                    location,
                    ops.part(factor[k], k),
                )
        domain = list(prior.distribution.arguments.values())[-1]
        terms += [ops.where(valid, 0, math.nan) for valid in conditions(domain, args[-1], args)]
    columns = [fill(site.location + site.scale * site.z, site.z.size) for site in sites]
    return sites, columns if parameter.tensor.rank == 2 else [ops.concat(columns)], terms
