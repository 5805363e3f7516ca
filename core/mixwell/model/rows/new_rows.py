"""Binds an observation to new rows, with a draw from the population for each group that is new."""

import math
from collections.abc import Callable, Container, Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mixwell.compiler.graph import Node
from mixwell.data import Data
from mixwell.errors import suggestion
from mixwell.model.bound_distribution import BoundDistribution
from mixwell.model.checked import Binding, CheckedModel, Factor
from mixwell.model.columns import ColumnReader, element_error
from mixwell.model.quantities import Lookup, Quantity, ancestors
from mixwell.model.rows.effects import check_exchangeable, population_draws
from mixwell.model.rows.independence import Rows
from mixwell.model.rows.new_columns import new_columns
from mixwell.model.rows.typical import centre
from mixwell.model.sites import Site
from mixwell.model.tensors.axes import TensorAxis, shape_of
from mixwell.numerics.arrays import Floats


class Growth(NamedTuple):
    cause: Lookup
    """The first that meets a new label."""
    axis: TensorAxis
    """With the new labels after the old."""


def on_new_rows(
    rows: Rows,
    observation: Factor,
    data: Data,
    given: dict[Node, Floats],
    draws: int,
    rng: np.random.Generator,
    typical: Container[Site] = (),
) -> tuple[BoundDistribution, dict[Node, Floats]]:
    """The outcome's distribution in the new rows, and `given` with the draws for new groups added.

    In the `typical` sites, a new group is at the centre of its population.
    """
    model, roots = rows.model, outcome_distribution(observation).sources
    live = _recomputed(roots, rows.has_rows)
    rows.check_free_length(live)
    columns, count = new_columns(
        rows, [q.column for q in live if q.column is not None and rows.has_rows(q)], data
    )
    reader = ColumnReader({name: model.data[name] for name in model.column_axes} | columns)
    for quantity in filter(rows.has_rows, live):
        # Numbers made from labels, as by `g == "b"`, are a fixed effect's indicator.
        for labels in quantity.inputs if quantity.numbers else ():
            if labels.grouping:
                _refuse_unseen(reader, labels, set(model.labels[labels.grouping].levels))
    grown = _growths(rows, reader, live)

    def changes(quantity: Quantity) -> bool:
        return rows.has_rows(quantity) or any(axis.root in grown for axis in quantity.axes)

    sites, live = _sites_under(model, roots, changes)
    drawable = population_draws(model) if sites else set()
    for site in sites:
        if site.name not in drawable:
            cause = next(grown[axis.root].cause for axis in site.tensor.axes if axis.root in grown)
            _refuse_unseen(reader, cause.index, cause.axis.labels)
    for growth in grown.values():
        check_exchangeable(rows, growth.cause.axis, filter(changes, live))
    axes = {
        site.name: tuple(grown[axis.root].axis if axis.root in grown else axis for axis in site.tensor.axes)
        for site in sites
    }
    for own in axes.values():
        size = draws * math.prod(shape_of(own))
        model.limits.enforce("max_array_elements", size, "The number of draws of group effects", "/data")
    fixed = [quantity for quantity in live if not changes(quantity)]
    bound = model.bind(
        Binding(reader.data, only=[*sites, observation], fixed=fixed, axes=axes, unobserved_rows=count)
    )
    for site, longer in zip(sites, bound.sites, strict=True):
        values = (
            centre(rows, longer, draws, given).copy() if site in typical else longer.draw(rng, draws, given)
        )
        fitted = site.tensor.assemble([given[node] for node in site.inputs])
        values[tuple(map(slice, fitted.shape))] = fitted
        given = given | longer.given(values)
    return outcome_distribution(bound.observations[0]), given


def outcome_distribution(observation: Factor) -> BoundDistribution:
    """What is predicted is the value itself, not how much of it censoring would let one see."""
    assert observation.distribution
    return observation.distribution.underlying or observation.distribution


def _recomputed(roots: Iterable[Quantity], changes: Callable[[Quantity], bool]) -> list[Quantity]:
    """What has to be computed anew for the roots, and the operands of that."""
    return ancestors(roots, stop=lambda quantity: quantity.numbers is not None and not changes(quantity))


def _sites_under(
    model: CheckedModel, roots: Iterable[Quantity], changes: Callable[[Quantity], bool]
) -> tuple[list[Site], list[Quantity]]:
    """Those that gain elements, also by way of each other's priors, and all that is then computed anew."""
    sites: list[Site] = []
    live = _recomputed(roots, changes)
    for site in reversed(model.sites):
        if any(quantity.site == site.name and changes(quantity) for quantity in live):
            sites.insert(0, site)
            live += _recomputed(site.sources, changes)
    return sites, live


def _refuse_unseen(reader: ColumnReader, labels: Quantity, known: set[str]) -> None:
    codes, levels = reader.labels(labels.grouping)
    unseen = np.array([label not in known for label in levels])[codes].reshape(len(codes), -1).any(axis=1)
    if unseen.any():
        row = int(np.argmax(unseen))
        label = next(levels[code] for code in np.atleast_1d(codes[row]) if levels[code] not in known)
        name = ":".join(labels.grouping)
        detail = (
            f'The label "{label[:100]}"{{where}} is not in the training data, and `{name}` is '
            f"a fixed effect, so nothing is known of it.{suggestion(label, sorted(known))}"
        )
        raise element_error(reader.data, labels, labels.axes, row, detail)


def _growths(rows: Rows, reader: ColumnReader, live: list[Quantity]) -> dict[TensorAxis, Growth]:
    """By the root of each axis that gains labels."""
    growths: dict[TensorAxis, Growth] = {}
    for lookup in [each for quantity in live if rows.has_rows(quantity) for each in quantity.lookups]:
        if lookup.by_grouping and rows.has_rows(lookup.index):
            growth = growths.get(lookup.axis.root, Growth(lookup, lookup.axis))
            known = growth.axis.labels
            if unseen := [
                label for label in reader.labels(lookup.index.grouping).levels if label not in known
            ]:
                assert growth.axis.levels
                levels = replace(growth.axis.levels, labels=(*growth.axis.levels.labels, *unseen))
                growths[lookup.axis.root] = Growth(growth.cause, TensorAxis(len(levels.labels), levels))
    return growths
