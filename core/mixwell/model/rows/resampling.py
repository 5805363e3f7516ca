"""Bootstrap data sets: weights on the rows, or a new binding where resampled groups have effects.

Bagged posteriors are from Huggins and Miller (2024), "Reproducible parameter inference using bagged
posteriors", Electronic Journal of Statistics 18.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from mixwell.compiler.evaluate import value_of
from mixwell.data import Labels
from mixwell.errors import refusal, suggestion
from mixwell.model.checked import Binding, CheckedModel, Factor, Report
from mixwell.model.columns import Subset, refuse_gaps
from mixwell.model.interface import Model, Resampler
from mixwell.model.quantities import Lookup, Quantity, ancestors, columns_in, dependents
from mixwell.model.rows.effects import check_exchangeable, pooled_by_potentials, population_draws
from mixwell.model.rows.independence import Rows
from mixwell.model.tensors.axes import TensorAxis
from mixwell.numerics.arrays import Floats, Ints
from mixwell.schema.variables import Variable


@dataclass(frozen=True, eq=False)
class Reweighting:
    """A `Resampler` whose bags share the model's machine code."""

    unit_of_row: Ints
    units: int
    variables: Sequence[Variable]
    model: Callable[[Floats], Model]
    shares_positions: bool = True

    def bag(self, rng: np.random.Generator, size: int) -> Model:
        counts = rng.multinomial(size, np.full(self.units, 1 / self.units))
        return self.model(counts.astype(float)[self.unit_of_row])


class Regrouping:
    """A `Resampler` in which each copy of a group is a group of its own."""

    shares_positions = False

    def __init__(
        self, rows: Rows, unit_of_row: Ints, owned: list[TensorAxis], rebound: Callable[[Binding], Model]
    ) -> None:
        self._rows, self._rebound = rows, rebound
        self._roots = {axis.root for axis in owned}
        self._groupings = {axis.levels.columns for axis in owned if axis.levels}
        sizes = np.bincount(unit_of_row)
        self.units = len(sizes)
        self._members = np.split(np.argsort(unit_of_row, kind="stable"), np.cumsum(sizes)[:-1])
        model = rows.model
        self._fixed = {q for q in model.quantities if rows.run_along(q.reduced) and not q.varies}
        """Summaries of the data, which keep their value on all of it."""
        roots = [source for site in model.sites for source in (*site.dimensions, *site.sources)]
        roots += [source for factor in (*model.observations, *model.potentials) for source in factor.sources]
        self._check(ancestors(roots, stop=self._fixed.__contains__), owned)
        resampled = dependents(
            ancestors(model.quantities),
            lambda part: rows.has_rows(part) or self._owned(part.axes),
            self._fixed,
        )
        self._parts = [p for p in model.parts if not (isinstance(p, Report) and p.value in resampled)]
        self.variables = [
            part.variable
            for part in self._parts
            if not isinstance(part, Factor) and not self._owned(part.tensor.axes)
        ]
        if not self.variables:
            raise rows.unsuitable(
                model.sites[0].place, "every parameter belongs to a group that is resampled"
            )

    def _owned(self, axes: Sequence[TensorAxis]) -> bool:
        return any(axis.root in self._roots for axis in axes)

    def _check(self, live: list[Quantity], owned: list[TensorAxis]) -> None:
        rows, recomputed = self._rows, [quantity for quantity in live if quantity not in self._fixed]
        rows.check_free_length(live)
        for axis in {axis.root: axis for axis in owned}.values():
            check_exchangeable(rows, axis, live)
        for lookup in [lookup for quantity in recomputed for lookup in quantity.lookups]:
            if self._owned([lookup.axis]) and not _is_by_own_columns(lookup):
                reason = "a resampled group is picked here other than by its own column"
                raise rows.unsuitable(lookup.index.place, reason)
        for quantity in recomputed:
            if rows.run_along(quantity.reduced):
                raise rows.unsuitable(quantity.place, "this sum over the rows depends on parameters")
            if rows.run_along(quantity.mixed):
                raise rows.unsuitable(quantity.place, "its rows depend on other rows here")

    def bag(self, rng: np.random.Generator, size: int) -> Model:
        training = self._rows.model
        training.limits.enforce(
            "max_parameters", size, "The number of groups in a bag", "/bagging/sample_size"
        )
        chosen = [self._members[unit] for unit in np.sort(rng.integers(self.units, size=size))]
        lengths = [len(members) for members in chosen]
        training.limits.enforce("max_array_elements", sum(lengths), "A bag's rows", "/bagging/sample_size")
        taken, copies = np.concatenate(chosen), np.repeat(np.arange(size), lengths)
        groups = {}
        for dimension in [dimension for site in training.sites for dimension in site.dimensions]:
            if (columns := dimension.grouping) and self._rows.has_rows(dimension):
                codes, levels = training.labels[columns]
                labels = Labels(codes[taken], levels)
                groups[columns] = _by_copy(labels, copies) if columns in self._groupings else labels
        data = Subset(training.data, self._rows.columns, taken)
        return self._rebound(Binding(data, only=self._parts, fixed=self._fixed, groups=groups))


def _by_copy(labels: Labels, copies: Ints) -> Labels:
    count = len(labels.levels)
    pairs, codes = np.unique(copies * count + labels.codes, return_inverse=True)
    return Labels(codes, tuple(f"{labels.levels[pair % count]}#{pair // count}" for pair in pairs.tolist()))


def _is_by_own_columns(lookup: Lookup) -> bool:
    levels = lookup.axis.levels
    return levels is not None and lookup.index.grouping == levels.columns


def resampler(
    model: CheckedModel,
    by: str | None,
    reweighted: Callable[[Floats], Model],
    rebound: Callable[[Binding], Model],
) -> Resampler:
    rows = Rows(model, "Bagging")
    rows.check_free_length(quantity for quantity in rows.sources if quantity.site is not None)
    unit_of_row = row_units(rows, by, "/bagging/by")
    units = int(unit_of_row.max()) + 1
    if units < 2:
        detail = f"Bagging needs at least two {'groups' if by else 'rows'} to resample."
        raise refusal(detail, "/bagging")
    if owned := _owned_axes(rows, unit_of_row, by):
        return Regrouping(rows, unit_of_row, owned, rebound)
    return Reweighting(unit_of_row, units, model.variables, reweighted)


def row_units(rows: Rows, by: str | None, place: str) -> Ints:
    """Each row's number, or that of its group. `place` is where the request names `by`."""
    data = rows.model.data
    if by is None:
        return np.arange(rows.count)
    if by not in data:
        detail = f"The data has no `{by}`.{suggestion(by, data)}"
    elif data[by].shape != (rows.count,):
        detail = f"`{by}` has the shape {data[by].shape}, but needs one label for each of {rows.count} rows."
    else:
        refuse_gaps(data, [by], f"{rows.purpose} by this column needs a group for every row.")
        return data[by].labels().codes
    raise refusal(detail, place)


def _owned_axes(rows: Rows, unit_of_row: Ints, by: str | None) -> list[TensorAxis]:
    """The axes of sites whose elements each belong to one unit. Refuses any it cannot relabel."""
    model = rows.model
    pooled = population_draws(model) | pooled_by_potentials(model)
    used = ancestors([*rows.sources, *(source for site in model.sites for source in site.sources)])
    # For each axis, the site to speak of: a group effect, if there is one.
    names = {
        axis.root: site.name
        for site in sorted(model.sites, key=lambda site: site.name in pooled)
        for axis in site.tensor.axes
    }
    owned: list[TensorAxis] = []
    for lookup in [lookup for quantity in used for lookup in quantity.lookups]:
        index, levels, name = lookup.index, lookup.axis.levels, names.get(lookup.axis.root)
        if not index.axes or name is None:
            continue
        is_nested = rows.has_rows(index) and _is_nested(_codes(model, lookup), unit_of_row)
        if not is_nested and not (name in pooled and columns_in([index])):
            continue
        if by is None and is_nested:
            raise rows.unsuitable(index.place, f"`{name}` has an element for each row")
        if not is_nested:
            groups = f"`{levels.name}`" if levels else "their column"
            advice = f"its groups do not each lie within one of `{by}`" if by else f'set "by" to {groups}'
            raise rows.unsuitable(
                index.place, f"resampling within groups would inflate the spread of `{name}`; {advice}"
            )
        if levels is None or levels.baseline is not None or not _is_by_own_columns(lookup):
            advice = "declare it by the column that indexes it, as in `param a[group]`"
            raise rows.unsuitable(
                index.place, f"each resampled group needs its own element of `{name}`; {advice}"
            )
        owned.append(lookup.axis)
    groupings = {axis.levels.columns for axis in owned if axis.levels}
    every_axis = [axis for site in model.sites for axis in site.tensor.axes]
    return [axis for axis in every_axis if axis.levels and axis.levels.columns in groupings]


def _codes(model: CheckedModel, lookup: Lookup) -> Ints:
    if lookup.by_grouping:
        return model.labels[lookup.index.grouping].codes
    index = lookup.index.tensor
    if index.varies:
        return np.zeros(index.shape, np.int64)
    return np.unique(value_of(index.node), return_inverse=True)[1]


def _is_nested(codes: Ints, unit_of_row: Ints) -> bool:
    """Whether all rows with the same code are in one unit."""
    unit_of_code = np.zeros(codes.max() + 1, np.int64)
    unit_of_code[codes] = unit_of_row
    return bool((unit_of_code[codes] == unit_of_row).all())
