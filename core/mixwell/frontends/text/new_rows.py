"""Sets a model's expressions on new rows, with a population draw for each group that is new."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mixwell.compiler.graph import Node
from mixwell.data import Data
from mixwell.errors import suggestion
from mixwell.frontends.text.declarations import declare
from mixwell.frontends.text.effects import check_exchangeable, population_draws
from mixwell.frontends.text.expressions import Scope, compared_label
from mixwell.frontends.text.factors import key_of
from mixwell.frontends.text.new_columns import new_columns
from mixwell.frontends.text.parameters import Parameter
from mixwell.frontends.text.rows import Rows
from mixwell.frontends.text.selections import Lookup
from mixwell.frontends.text.syntax import Expression, reach
from mixwell.frontends.text.tensors import Extent
from mixwell.numerics.arrays import Floats


class Growth(NamedTuple):
    cause: Lookup
    """The first that meets a new label."""
    axis: Extent
    """With the new labels after the old."""


def scope_of_new_rows(
    rows: Rows, call: Expression, data: Data, given: dict[Node, Floats], draws: int, rng: np.random.Generator
) -> tuple[Scope, int]:
    """A scope for the distribution `call`, and the number of rows. Adds new groups' effects to `given`."""
    training = rows.scope
    live = _changed_under(training, [call], rows.has_rows)
    rows.check_free_length(live)
    columns, count = new_columns(
        rows, [e.value for e in live if e.kind == "column" and rows.has_rows(e)], data
    )
    kept = {name: training.reader.data[name] for name in training.reader.axes}
    scope = Scope(kept | columns, training.limits)
    scope.checks_labels = False
    for expression in filter(rows.has_rows, live):
        if compared := compared_label(expression):
            _refuse_unseen(scope, compared[0], set(training.reader.labels(compared[0])[0].levels))
    grown = _growths(rows, scope, set(live))

    def changes(expression: Expression) -> bool:
        return rows.has_rows(expression) or any(axis.root in grown for axis in training.axes(expression))

    scope.tensors = {e: tensor for e, tensor in training.tensors.items() if not changes(e)}
    scope.parameters = dict(training.parameters)
    parameters, live = _parameters_under(rows, call, changes)
    drawable = population_draws(rows.program)
    for parameter in parameters:
        if parameter.name not in drawable:
            cause = next(grown[axis.root].cause for axis in parameter.tensor.axes if axis.root in grown)
            _refuse_unseen(scope, cause.index, cause.axis.labels)
    for growth in grown.values():
        check_exchangeable(rows, growth.cause.axis, live)
    for parameter in parameters:
        axes = tuple(grown[axis.root].axis if axis.root in grown else axis for axis in parameter.tensor.axes)
        size = draws * int(np.prod([axis.size for axis in axes]))
        scope.limits.enforce("max_array_elements", size, "The number of draws of group effects", "/data")
        longer = declare(scope, parameter.statement, axes)
        values = longer.draw(rng, draws, given)
        fitted = parameter.tensor.assemble([given[node] for node in parameter.inputs])
        values[tuple(map(slice, fitted.shape))] = fitted
        given |= longer.given(values)
        scope.parameters[parameter.name] = longer.tensor
    return scope, count


def _changed_under(
    training: Scope, roots: list[Expression], changes: Callable[[Expression], bool]
) -> list[Expression]:
    """What has to be computed anew for the roots, and the operands of that."""
    return reach(roots, lambda e: e.operands if e not in training.tensors or changes(e) else ())


def _parameters_under(
    rows: Rows, call: Expression, changes: Callable[[Expression], bool]
) -> tuple[list[Parameter], list[Expression]]:
    """Those that gain elements, also by way of each other's priors, and all that is then computed anew."""
    parameters: list[Parameter] = []
    live = _changed_under(rows.scope, [call], changes)
    for parameter in reversed(rows.program.parameters):
        if any(e.kind == "parameter" and e.value == parameter.name and changes(e) for e in live):
            parameters.insert(0, parameter)
            calls = [
                part for part in (parameter.statement.constraint, parameter.statement.distribution) if part
            ]
            live += _changed_under(rows.scope, calls, changes)
    return parameters, live


def _refuse_unseen(scope: Scope, factor: Expression, known: set[str]) -> None:
    (codes, levels), axes = scope.reader.labels(factor)
    unseen = np.array([label not in known for label in levels])[codes].reshape(len(codes), -1).any(axis=1)
    if unseen.any():
        row = int(np.argmax(unseen))
        label = next(levels[code] for code in np.atleast_1d(codes[row]) if levels[code] not in known)
        name = ":".join(key_of(factor))
        detail = (
            f'The label "{label[:100]}"{{where}} is not in the training data, and `{name}` is '
            f"a fixed effect, so nothing is known of it.{suggestion(label, sorted(known))}"
        )
        raise scope.reader.refusal_at(factor, axes, row, detail)


def _growths(rows: Rows, scope: Scope, live: set[Expression]) -> dict[Extent, Growth]:
    """By the root of each axis that gains labels."""
    growths: dict[Extent, Growth] = {}
    for lookup in rows.scope.lookups:
        if lookup.by_factor and lookup.index in live and rows.has_rows(lookup.index):
            growth = growths.get(lookup.axis.root, Growth(lookup, lookup.axis))
            known = growth.axis.labels
            if unseen := [
                label for label in scope.reader.labels(lookup.index)[0].levels if label not in known
            ]:
                assert growth.axis.levels
                levels = replace(growth.axis.levels, labels=(*growth.axis.levels.labels, *unseen))
                growths[lookup.axis.root] = Growth(growth.cause, Extent(len(levels.labels), levels))
    return growths
