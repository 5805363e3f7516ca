"""The typical group: each group effect at the centre of the population that it is drawn from."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from mixwell.compiler.graph import Node
from mixwell.data import Data
from mixwell.model.bound_distribution import array_of
from mixwell.model.quantities import Lookup, Quantity, ancestors, in_order
from mixwell.model.rows.effects import pooled_by_potentials, population_draws
from mixwell.model.rows.independence import Rows
from mixwell.model.sites import Site
from mixwell.model.tensors.axes import TensorAxis
from mixwell.numerics.arrays import Floats

_PROBED_DRAWS = 2


def group_sites(rows: Rows) -> list[Site]:
    """The draws from a population that the rows look up by group, directly or through nested groups.

    A spline's coefficients are draws from a population too, but no row belongs to one of them.
    """
    model, axes = rows.model, set[TensorAxis]()
    pending = [lookup for lookup in model.lookups if _names_groups(lookup.index)]
    while reached := [
        lookup
        for lookup in pending
        if rows.has_rows(lookup.index) or any(axis.root in axes for axis in lookup.index.axes)
    ]:
        axes |= {lookup.axis.root for lookup in reached}
        pending = [lookup for lookup in pending if lookup.axis.root not in axes]
    # The steps of a random walk are no groups.
    axes -= {axis.root for quantity in rows.sources for axis in quantity.mixed}
    by_group = [
        site
        for site in model.sites
        if rows.run_along(site.tensor.axes) or any(axis.root in axes for axis in site.tensor.axes)
    ]
    drawn, pooled = population_draws(model), pooled_by_potentials(model)
    for site in by_group:
        if site.name in pooled:
            advice = f"write it as `param {site.name}[...] ~ ...`"
            raise rows.unsuitable(
                site.place, f"the population of `{site.name}` is not in its prior; {advice}"
            )
    return [site for site in by_group if site.name in drawn]


def centre(rows: Rows, site: Site, draws: int, given: Mapping[Node, Floats]) -> Floats:
    """Draws × shape: the median of a symmetric or lognormal prior, and the mean of any other.

    So a hierarchy has the same typical group whether it is written centred, non-centred or in logs.
    """
    assert site.prior
    distribution, arrays = site.prior.distribution, site.prior.arrays(given)
    is_endless = distribution.support.lower == -math.inf and distribution.support.upper == math.inf
    is_cut = bool(site.bound_sources or (is_endless and not site.constraint.is_free))
    with np.errstate(all="ignore"):
        if distribution.location_scale:
            value = arrays[-2]
        elif distribution.name == "lognormal":
            value = np.exp(arrays[0])
        else:
            value = distribution.mean(*arrays) if distribution.mean else np.array(np.nan)
    if is_cut or site.is_whole or not np.isfinite(value).all():
        advice = "predict for a new label in its place"
        raise rows.unsuitable(site.place, f"the prior of `{site.name}` has no typical value; {advice}")
    return np.broadcast_to(value, (draws, *site.tensor.shape))


def with_any_group(
    rows: Rows, roots: Iterable[Quantity], sites: list[Site], data: Data, given: Mapping[Node, Floats]
) -> Data:
    """The data, with a fitted row's label in each column that only chooses among like groups."""
    roots, names = list(roots), {site.name for site in sites}
    probe = {node: values[:_PROBED_DRAWS] for node, values in given.items()}

    def is_alike(indexed: Quantity, lookup: Lookup) -> bool:
        if (lookup.axis.levels and lookup.axis.levels.baseline) or not rows.model.uses([indexed], names):
            return False
        tensor = indexed.tensor
        place = tensor.axes.index(lookup.axis) - tensor.rank
        return not np.ptp(array_of(tensor, probe, tensor.rank), axis=place).any()

    def needed(quantity: Quantity) -> list[Quantity]:
        if not rows.has_rows(quantity):
            return []
        indices = [each.index for each in quantity.lookups if not is_alike(quantity.inputs[0], each)]
        return [*quantity.inputs, *indices]

    read = {q.column for q in in_order(roots, needed) if q.column is not None and rows.has_rows(q)}
    spare = {q.column for q in ancestors(roots) if q.column is not None and rows.has_rows(q)} - read
    lengths = [data[name].shape[0] for name in (*sorted(read), *data) if name in data and data[name].shape]
    first = np.zeros(lengths[0] if lengths else 1, np.int64)
    return {**data, **{name: replace(rows.model.data[name].take(first), rows=None) for name in spare}}


def _names_groups(index: Quantity) -> bool:
    """Labels, a column of positions, or one that is shifted as in `g - 1`."""
    if index.grouping or index.column is not None:
        return True
    columns = [each for each in index.inputs if each.axes]
    return len(index.inputs) == 2 and len(columns) == 1 and columns[0].column is not None and not index.varies
