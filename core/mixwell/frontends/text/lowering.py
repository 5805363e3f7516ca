"""Lowers a model's statements, one after another, to a checked model on given data."""

from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np

from mixwell.compiler.graph import fill
from mixwell.errors import InputError, Problem
from mixwell.frontends.text.angles import directions
from mixwell.frontends.text.checks import check_defined, check_domains
from mixwell.frontends.text.declarations import declare
from mixwell.frontends.text.distributions import as_predicted, bound_distribution
from mixwell.frontends.text.expressions import quantity_of
from mixwell.frontends.text.scope import Scope
from mixwell.frontends.text.syntax import Expression, Statement, is_grouping
from mixwell.model.checked import Binding, CheckedModel, Factor, Part, Report, Role
from mixwell.model.places import error_at, located
from mixwell.model.quantities import Quantity
from mixwell.model.sites import Site
from mixwell.model.tensors.axes import TensorAxis
from mixwell.model.tensors.tensor import Tensor
from mixwell.schema.limits import Limits


def lower(
    statements: Sequence[Statement], limits: Limits, language_version: int, binding: Binding
) -> CheckedModel:
    scope = Scope(binding, limits, language_version)
    scope.directions = directions(statements)
    wanted = None if binding.only is None else {part.place for part in binding.only}
    parts: list[Part] = []
    for statement in statements:
        if wanted is None or statement in wanted:
            with located(statement):
                if part := _lowered(scope, statement):
                    parts.append(part)
    if not any(statement.kind == "param" for statement in statements):
        detail = "The model has no parameters. Declare one like `param mu ~ normal(0, 1)`."
        raise InputError(Problem(detail=detail, pointer="/model", line=1, column=1))
    model = CheckedModel(
        parts=tuple(parts),
        quantities=(*scope.numbers.values(), *scope.groupings.values()),
        data=binding.data,
        column_axes=scope.reader.axes,
        labels={q.grouping: scope.reader.labels(q.grouping) for q in scope.groupings.values()},
        limits=limits,
        bind=partial(lower, statements, limits, language_version),
    )
    _share_rows(model.observations)
    if not binding.has_gaps:
        _check_label_order(scope, [site for site in model.sites if site.name not in binding.axes])
        check_defined(scope, model.density_sources)
    return model


def _lowered(scope: Scope, statement: Statement) -> Part | None:
    source = statement.value
    if source is None:
        return declare(scope, statement)
    if statement.kind == "report":
        return Report(statement, statement.name, quantity_of(scope, source))
    if statement.kind == "target":
        return Factor(statement, statement.name, Role.POTENTIAL, quantity_of(scope, source))
    if statement.distribution:
        return _factor(scope, statement, source, statement.distribution)
    # What is left is a definition. A column's use decides whether it is numbers or labels.
    if source.kind == "column":
        scope.reader.axes_of(source.value)
    elif is_grouping(source):
        scope.grouping(source)
    elif source.kind != "text":
        quantity_of(scope, source)
    return None


def _factor(scope: Scope, statement: Statement, source: Expression, call: Expression) -> Factor:
    evaluate_argument, rows = partial(quantity_of, scope), scope.binding.unobserved_rows
    if rows is None:
        x = evaluate_argument(source)
    else:
        blank = Tensor((fill(0, rows),), (TensorAxis(rows),))
        x, call = Quantity(source, source.serial, blank.axes, blank), as_predicted(call)
    distribution = scope.over(bound_distribution(call, evaluate_argument, scope.language_version), x.tensor)
    if not scope.binding.has_gaps:
        check_domains(scope, distribution, x.tensor, x if rows is None else None)
    return Factor(statement, statement.name, Role.POTENTIAL if x.varies else Role.LIKELIHOOD, x, distribution)


def _share_rows(observations: Iterable[Factor]) -> None:
    """Observations of one length have the same rows."""
    by_size: dict[int, TensorAxis] = {}
    for factor in observations:
        if factor.rows:
            by_size.setdefault(factor.rows.size, TensorAxis(factor.rows.size)).align(factor.rows)


def _check_label_order(scope: Scope, sites: Iterable[Site]) -> None:
    """With one row for each label, sorted labels fit the rows in length but not in order."""
    columns = {axes[0].root: name for name, axes in scope.reader.axes.items() if axes}
    for site in sites:
        for axis in site.tensor.axes:
            if axis.levels and axis.root in columns:
                codes = scope.groups(axis.levels.columns).codes
                if len(codes) == axis.size and (np.diff(codes) < 0).any():
                    grouping = axis.levels.columns[0]
                    raise error_at(
                        site.place,
                        f"`{site.name}` is in the sorted order of `{grouping}`, but it meets "
                        f"`{columns[axis.root]}`, whose rows are in another. Write "
                        f"`{site.name}[{grouping}]` where it is used, or sort the rows by `{grouping}`.",
                    )
