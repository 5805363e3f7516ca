"""Gives each expression its quantity, checking shapes as it goes."""

import math
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from mixwell.compiler.graph import fill
from mixwell.data import Data
from mixwell.data.dates import read_dates
from mixwell.distributions import DISTRIBUTIONS
from mixwell.errors import InputError, Problem, suggestion
from mixwell.frontends.text import functions
from mixwell.frontends.text.distributions import COMBINATIONS, named_distribution
from mixwell.frontends.text.parser import parse
from mixwell.frontends.text.scope import Scope
from mixwell.frontends.text.selections import selection
from mixwell.frontends.text.syntax import Expression, arguments_of, is_grouping, reach
from mixwell.model.checked import Binding
from mixwell.model.columns import element_error
from mixwell.model.places import Misuse, error_at
from mixwell.model.quantities import Lookup, Quantity
from mixwell.model.tensors.axes import TensorAxis
from mixwell.model.tensors.indexing import Selection, select, with_zero
from mixwell.model.tensors.tensor import Tensor, elementwise, of_array, scalar
from mixwell.numerics.arrays import Floats
from mixwell.schema.limits import Limits


def quantity_of(scope: Scope, expression: Expression) -> Quantity:
    """The expression, read as numbers."""
    if expression not in scope.numbers:
        for part in reach([expression], partial(_needed, scope)):
            if part not in scope.numbers:
                try:
                    quantity = _compute(scope, part)
                except Misuse as misuse:
                    raise error_at(part, str(misuse)) from None
                scope.admit(quantity.tensor)
                scope.numbers[part] = quantity
    return scope.numbers[expression]


def _needed(scope: Scope, expression: Expression) -> Iterable[Expression]:
    """The operands that are surely read as numbers."""
    if expression in scope.numbers or is_grouping(expression) or _compared_label(expression):
        return ()
    if expression.kind == "index":
        items = [part for item in expression.operands[1:] for part in _bounds_or_self(item)]
        numeric = [item for item in items if item.kind not in ("text", "blank") and not is_grouping(item)]
        return [expression.operands[0], *numeric]
    if expression.kind == "call" and expression.value not in functions.FUNCTIONS:
        return expression.operands if _distribution_in(expression.value) else ()
    return expression.operands


def _made(expression: Expression, tensor: Tensor, **facts: Any) -> Quantity:
    return Quantity(expression, expression.serial, tensor.axes, tensor, **facts)


def _compute(scope: Scope, expression: Expression) -> Quantity:
    match expression.kind:
        case "number":
            return _made(expression, scalar(expression.value))
        case "column":
            return _made(expression, scope.reader.numbers(expression.value), column=expression.value)
        case "parameter":
            return _made(expression, scope.sites[expression.value].tensor, site=expression.value)
        case "list":
            return _apply(scope, expression, functions.LIST)
        case "index":
            return _index(scope, expression)
        case "operator":
            if compared := _compared_label(expression):
                return _compare(scope, expression, *compared)
            table = functions.UNARY if len(expression.operands) == 1 else functions.BINARY
            return _apply(scope, expression, table[expression.value])
        case "call":
            return _call(scope, expression)
    date = read_dates([expression.value]) if expression.kind == "text" else None
    if date and not date.doubt and np.isfinite(date.days[0]):
        return _made(expression, scalar(float(date.days[0])))
    raise Misuse(
        'Text can only be compared with a column, as in g == "b", index a labelled dimension, or be a date '
        'like "2024-03-15".'
    )


def _apply(scope: Scope, expression: Expression, function: functions.Function) -> Quantity:
    """The quantity states what the function's record says, for these operands."""
    inputs = tuple([scope.numbers[operand] for operand in expression.operands])
    axis = _axis_of(scope, expression) if function.takes_axis else None
    args = [inputs[0].tensor, axis] if function.takes_axis else [each.tensor for each in inputs]
    if function.cost:
        scope.spend(function.cost(*args))
    if function.elements:
        scope.limits.enforce("max_array_elements", function.elements(*args), "An array's size", "/model")
    result = function.apply(*args)
    if function.takes_axis and function.reduces and not result.varies and axis != 1:
        # Once now, rather than for each block of rows later. A NaN is left to be traced.
        array = scope.array(result)
        result = result if np.isnan(array).any() else of_array(array, result.axes)
    if function.couples:
        coupled = function.couples(*args)
    else:
        coupled = (*result.axes, *(own for each in inputs for own in each.axes))
    return Quantity(
        expression,
        expression.serial,
        result.axes,
        result,
        inputs,
        reduced=coupled if function.reduces else (),
        mixed=() if function.reduces else coupled,
        linear_in=function.linear_in,
        steps=inputs if function.steps and result.varies else (),
    )


def _axis_of(scope: Scope, call: Expression) -> int | None:
    """The `axis` of a function that takes one, counted from 0."""
    written = arguments_of(call, ["axis"], required=0, skip=1).get("axis")
    if written is None:
        return None
    axis, x = scope.whole_number(scope.numbers[written], "`axis`"), scope.numbers[call.operands[0]].tensor
    if not -x.rank <= axis < x.rank:
        raise error_at(written, f"An array of shape {x.shape} has no axis {axis}. Axes count from 0.")
    return axis % x.rank


def _compare(scope: Scope, comparison: Expression, written: Expression, label: str) -> Quantity:
    labels = scope.grouping(written)
    codes, levels = scope.reader.labels(labels.grouping)
    code = levels.index(label) if label in levels else -1
    has_all_labels = not scope.binding.has_gaps and scope.binding.only is None
    other = scope.other_labels.get(labels.grouping)
    if code < 0 and has_all_labels and labels.axes and not (other and label in other.levels):
        advice = suggestion(label, levels) or f' One of its labels is "{levels[0][:40]}".'
        raise Misuse(f'No row of `{":".join(labels.grouping)}` has the label "{label[:100]}".{advice}')
    truths = np.asarray((codes == code) == (comparison.value == "=="), float)
    return _made(comparison, of_array(truths, labels.axes), inputs=(labels,))


def _call(scope: Scope, call: Expression) -> Quantity:
    name = call.value
    if distribution := _distribution_in(name):
        return _log_density(scope, call, distribution)
    if name == "require":
        return _require(scope, call)
    if name not in functions.FUNCTIONS:
        raise Misuse(_no_such_function(name))
    is_pair = len(call.operands) == 2 and not call.keywords
    function = functions.FUNCTIONS[functions.OF_TWO.get(name, name) if is_pair else name]
    fits = call.operands and not call.keywords and function.arity in (None, len(call.operands))
    if not fits and not function.takes_axis:
        count = f"{function.arity or 'one or more'} argument{'' if function.arity == 1 else 's'}"
        raise Misuse(f"`{name}` takes {count}, without names.")
    return _apply(scope, call, function)


def _require(scope: Scope, call: Expression) -> Quantity:
    """0 wherever the data meets a condition. Data that does not is refused, in new rows too."""
    if len(call.operands) != 2 or call.keywords or call.operands[1].kind != "text":
        raise Misuse('`require` takes a condition and a reason, as in require(x > 0, "x must be positive.").')
    condition = quantity_of(scope, call.operands[0])
    if condition.varies:
        raise Misuse("`require` checks data. To bound a parameter, give it a constraint.")
    fails = ~(np.abs(scope.array(condition.tensor)) > 0)
    if fails.any() and not scope.binding.has_gaps:
        detail = f"A requirement fails{{where}}: {call.operands[1].value}"
        row = int(np.argwhere(np.atleast_1d(fails))[0, 0])
        raise element_error(scope.reader.data, condition, condition.axes, row, detail)
    return _made(call, elementwise(lambda line: fill(0, line.size), condition.tensor), inputs=(condition,))


def _log_density(scope: Scope, call: Expression, name: str) -> Quantity:
    bound = named_distribution(call, name, scope.numbers.__getitem__, skip=1)
    x = scope.numbers[call.operands[0]]
    scope.spend_on_evaluating([x.tensor, *bound.args])
    bound = scope.over(bound, x.tensor)
    inputs, events = (x, *bound.sources), bound.event_axes(x.tensor)
    return _made(call, bound.log_density(x.tensor), inputs=inputs, reduced=events, steps=bound.edges)


def _index(scope: Scope, expression: Expression) -> Quantity:
    indexed, items = scope.numbers[expression.operands[0]], expression.operands[1:]
    tensor = indexed.tensor
    if len(items) > tensor.rank:
        raise Misuse(f"There are too many indices for an array of shape {tensor.shape}.")
    selections, lookups = [], []
    for item, axis in zip(items, tensor.axes, strict=False):
        if item.kind == "slice" and all(bound.kind == "blank" for bound in item.operands):
            selections.append(Selection.everything(axis))
        else:
            lookups.append(Lookup(axis, _as_index(scope, item, axis)))
            selections.append(selection(scope, item, lookups[-1]))
    for place, chosen in enumerate(selections):
        if chosen.reaches_baseline:
            tensor = with_zero(tensor, place)
    result = select(tensor, *selections)
    if result.rank < 2:
        scope.spend(min(len(tensor.lines), math.prod(result.shape)) - 1)
    steps = tuple(lookup.index for lookup in lookups if lookup.index.varies)
    return _made(expression, result, inputs=(indexed,), lookups=tuple(lookups), linear_in=(0,), steps=steps)


def _as_index(scope: Scope, item: Expression, axis: TensorAxis) -> Quantity:
    """A labelled axis reads a column as labels, and any other reads it as positions."""
    if item.kind == "slice" or (axis.levels and item.kind == "text"):
        bounds = (quantity_of(scope, bound) for bound in item.operands if bound.kind != "blank")
        return Quantity(item, item.serial, inputs=tuple(bounds))
    return scope.grouping(item) if axis.levels and is_grouping(item) else quantity_of(scope, item)


def _bounds_or_self(item: Expression) -> Iterable[Expression]:
    return item.operands if item.kind == "slice" else [item]


def _compared_label(expression: Expression) -> tuple[Expression, str] | None:
    """The grouping and the label, if this is like `g == "b"`."""
    if expression.kind == "operator" and expression.value in ("==", "!="):
        for grouping, label in (expression.operands, expression.operands[::-1]):
            if label.kind == "text" and is_grouping(grouping):
                return grouping, label.value
    return None


def _distribution_in(function: str) -> str | None:
    name = function[:-5]
    return name if function.endswith(("_lpdf", "_lpmf")) and name in DISTRIBUTIONS else None


def _no_such_function(name: str) -> str:
    if name in DISTRIBUTIONS:
        return f"`{name}` is a distribution, which goes after `~`. Its log density is `{name}_lpdf(x, ...)`."
    if name in COMBINATIONS:
        return f"`{name}` makes a distribution, which goes after `~`."
    if name in ("contrast", "interaction"):
        return f"`{name}` gives labels, which can only declare or index a dimension."
    known = [*functions.FUNCTIONS, "require", *(f"{distribution}_lpdf" for distribution in DISTRIBUTIONS)]
    return f"There is no function `{name}`.{suggestion(name, known)}"


def evaluate_text(expression: str, data: Data, limits: Limits) -> Floats:
    """The value of one expression of data alone, finite or not."""
    statements = parse(f"target += {expression}", data, limits)
    if len(statements) != 1 or statements[0].value is None:
        raise InputError(Problem(detail="A single expression is needed here.", pointer="/model"))
    scope = Scope(Binding(data), limits)
    return scope.array(quantity_of(scope, statements[0].value).tensor)
