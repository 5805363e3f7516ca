"""Bootstrap data sets: weights on the rows, or a new model where resampled groups have effects."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from mixwell.compiler.evaluate import value_of
from mixwell.data import Labels
from mixwell.errors import refusal, suggestion
from mixwell.frontends.text.effects import check_exchangeable, pooled_by_targets, population_draws
from mixwell.frontends.text.expressions import Scope
from mixwell.frontends.text.factors import key_of
from mixwell.frontends.text.gaps import refuse_gaps
from mixwell.frontends.text.program import Program
from mixwell.frontends.text.reader import Subset
from mixwell.frontends.text.rows import Rows
from mixwell.frontends.text.selections import Lookup
from mixwell.frontends.text.syntax import Expression, Statement, dependents, reach
from mixwell.frontends.text.tensors import Extent
from mixwell.model.interface import Model, Resampler
from mixwell.numerics.arrays import Floats, Ints
from mixwell.schema.variables import Variable

Rebuild = Callable[[list[Statement], Scope], Model]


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

    def __init__(self, rows: Rows, unit_of_row: Ints, owned: list[Extent], model: Rebuild) -> None:
        self._rows, self._model = rows, model
        self._roots = {axis.root for axis in owned}
        self._keys = {key_of(axis.levels.source) for axis in owned if axis.levels}
        sizes = np.bincount(unit_of_row)
        self.units = len(sizes)
        self._members = np.split(np.argsort(unit_of_row, kind="stable"), np.cumsum(sizes)[:-1])
        program, scope = rows.program, rows.scope
        self._frozen = {e: scope.tensors[e] for e in rows.reductions if not scope.tensors[e].varies}
        density = [s for s in program.statements if s.kind in ("param", "observe", "target")]
        roots = [part for statement in density for part in statement.expressions]
        self._check(reach(roots, lambda part: () if part in self._frozen else part.operands), owned)
        resampled = dependents(
            reach(scope.tensors),
            lambda part: rows.has_rows(part) or self._owned(scope.axes(part)),
            self._frozen,
        )
        reports = [s for s in program.statements if s.kind == "report" and s.value not in resampled]
        kept = {*density, *reports}
        self._statements = [statement for statement in program.statements if statement in kept]
        names = {s.name for s in reports} | {
            p.name for p in program.parameters if not self._owned(p.tensor.axes)
        }
        self.variables = [variable for variable in program.variables if variable.name in names]
        if not self.variables:
            raise rows.refusal(density[0], "every parameter belongs to a group that is resampled")

    def _owned(self, axes: Sequence[Extent]) -> bool:
        return any(axis.root in self._roots for axis in axes)

    def _check(self, live: list[Expression], owned: list[Extent]) -> None:
        rows, used = self._rows, set(live)
        rows.check_free_length(live)
        for axis in {axis.root: axis for axis in owned}.values():
            check_exchangeable(rows, axis, live)
        for lookup in rows.scope.lookups:
            if lookup.index in used and self._owned([lookup.axis]) and not _is_own_factor(lookup):
                raise rows.refusal(
                    lookup.index, "a resampled group is picked here other than by its own column"
                )
        for reduction in rows.reductions:
            if reduction in used and reduction not in self._frozen:
                raise rows.refusal(reduction, "this sum over the rows depends on parameters")

    def bag(self, rng: np.random.Generator, size: int) -> Model:
        training = self._rows.scope
        training.limits.enforce(
            "max_parameters", size, "The number of groups in a bag", "/bagging/sample_size"
        )
        chosen = [self._members[unit] for unit in np.sort(rng.integers(self.units, size=size))]
        lengths = [len(members) for members in chosen]
        training.limits.enforce("max_array_elements", sum(lengths), "A bag's rows", "/bagging/sample_size")
        taken, copies = np.concatenate(chosen), np.repeat(np.arange(size), lengths)
        scope = Scope(Subset(training.reader.data, self._rows.columns, taken), training.limits)
        scope.checks_labels, scope.tensors = False, dict(self._frozen)
        for parameter in self._rows.program.parameters:
            for factor in [axis.levels.source for axis in parameter.tensor.axes if axis.levels]:
                if self._rows.has_rows(factor):
                    (codes, levels), _ = training.reader.labels(factor)
                    labels = Labels(codes[taken], levels)
                    scope.groups[key_of(factor)] = (
                        _by_copy(labels, copies) if key_of(factor) in self._keys else labels
                    )
        return self._model(self._statements, scope)


def _by_copy(labels: Labels, copies: Ints) -> Labels:
    count = len(labels.levels)
    pairs, codes = np.unique(copies * count + labels.codes, return_inverse=True)
    return Labels(codes, tuple(f"{labels.levels[pair % count]}#{pair // count}" for pair in pairs.tolist()))


def _is_own_factor(lookup: Lookup) -> bool:
    levels = lookup.axis.levels
    return levels is not None and lookup.by_factor and key_of(lookup.index) == key_of(levels.source)


def resampler(
    program: Program,
    by: str | None,
    reweighted: Callable[[Floats], Model],
    rebuilt: Rebuild,
) -> Resampler:
    rows = Rows(program, "Bagging")
    rows.check_free_length(expression for expression in rows.sources if expression.kind == "parameter")
    unit_of_row = _units(rows, by)
    units = int(unit_of_row.max()) + 1
    if units < 2:
        detail = f"Bagging needs at least two {'groups' if by else 'rows'} to resample."
        raise refusal(detail, "/bagging")
    if owned := _owned_axes(rows, unit_of_row, by):
        return Regrouping(rows, unit_of_row, owned, rebuilt)
    return Reweighting(unit_of_row, units, program.variables, reweighted)


def _units(rows: Rows, by: str | None) -> Ints:
    data = rows.scope.reader.data
    if by is None:
        return np.arange(rows.count)
    if by not in data:
        detail = f"The data has no `{by}`.{suggestion(by, data)}"
    elif data[by].shape != (rows.count,):
        detail = f"`{by}` has the shape {data[by].shape}, but needs one label for each of {rows.count} rows."
    else:
        refuse_gaps(data, [by], "Bagging by this column needs a group for every row.")
        return data[by].labels().codes
    raise refusal(detail, "/bagging/by")


def _owned_axes(rows: Rows, unit_of_row: Ints, by: str | None) -> list[Extent]:
    """The axes of parameters whose elements each belong to one unit. Refuses any it cannot relabel."""
    program, scope = rows.program, rows.scope
    pooled = population_draws(program) | pooled_by_targets(program)
    used = set(
        reach([*rows.sources, *(part for p in program.parameters for part in p.statement.expressions)])
    )
    # For each axis, the parameter to speak of: a group effect, if there is one.
    names = {
        axis.root: parameter.name
        for parameter in sorted(program.parameters, key=lambda parameter: parameter.name in pooled)
        for axis in parameter.tensor.axes
    }
    owned: list[Extent] = []
    for lookup in scope.lookups:
        index, levels, name = lookup.index, lookup.axis.levels, names.get(lookup.axis.root)
        if index not in used or not scope.axes(index) or name is None:
            continue
        is_nested = rows.has_rows(index) and _is_nested(_codes(scope, lookup), unit_of_row)
        if not is_nested and not (name in pooled and index.reads_data):
            continue
        if by is None and is_nested:
            raise rows.refusal(index, f"`{name}` has an element for each row")
        if not is_nested:
            groups = f"`{levels.name}`" if levels else "their column"
            advice = f"its groups do not each lie within one of `{by}`" if by else f'set "by" to {groups}'
            raise rows.refusal(
                index, f"resampling within groups would inflate the spread of `{name}`; {advice}"
            )
        if levels is None or levels.baseline is not None or not _is_own_factor(lookup):
            advice = "declare it by the column that indexes it, as in `param a[group]`"
            raise rows.refusal(index, f"each resampled group needs its own element of `{name}`; {advice}")
        owned.append(lookup.axis)
    keys = {key_of(axis.levels.source) for axis in owned if axis.levels}
    every_axis = [axis for parameter in program.parameters for axis in parameter.tensor.axes]
    return [axis for axis in every_axis if axis.levels and key_of(axis.levels.source) in keys]


def _codes(scope: Scope, lookup: Lookup) -> Ints:
    if lookup.by_factor:
        return scope.reader.labels(lookup.index)[0].codes
    index = scope.tensors[lookup.index]
    if index.varies:
        return np.zeros(index.shape, np.int64)
    return np.unique(value_of(index.node), return_inverse=True)[1]


def _is_nested(codes: Ints, unit_of_row: Ints) -> bool:
    """Whether all rows with the same code are in one unit."""
    unit_of_code = np.zeros(codes.max() + 1, np.int64)
    unit_of_code[codes] = unit_of_row
    return bool((unit_of_code[codes] == unit_of_row).all())
