"""Gives each expression its tensor, checking shapes as it goes."""

import math
from collections.abc import Iterable

import numpy as np

from mixwell.compiler.evaluate import evaluate
from mixwell.compiler.graph import walk
from mixwell.data import Data, Labels
from mixwell.distributions import DISTRIBUTIONS
from mixwell.errors import InputError, Problem, suggestion
from mixwell.frontends.text import functions
from mixwell.frontends.text.factors import is_factor, key_of
from mixwell.frontends.text.indexing import select, with_zero
from mixwell.frontends.text.laws import COMBINATIONS, Law, arguments_of, simple_law
from mixwell.frontends.text.parser import parse
from mixwell.frontends.text.reader import Reader
from mixwell.frontends.text.selections import Lookup, selection
from mixwell.frontends.text.syntax import Expression, Misuse, reach, refusal
from mixwell.frontends.text.tensors import Axes, Tensor, of_array, scalar
from mixwell.numerics.arrays import Floats
from mixwell.schema.limits import Limits

# Evaluating a node again costs this much less than making one.
_EVALUATIONS_PER_OPERATION = 8


class Scope:
    """The values of a model's expressions on one data set."""

    def __init__(self, data: Data, limits: Limits, *, checks_values: bool = True) -> None:
        self.reader, self.limits = Reader(data), limits
        self.checks_values = checks_values
        """False while only shapes and rows are wanted, from data that may have gaps."""
        self.checks_labels = checks_values
        """Whether a label that the text spells out must occur in the data."""
        self.tensors: dict[Expression, Tensor] = {}
        """One that is put here beforehand is not computed again."""
        self.parameters: dict[str, Tensor] = {}
        self.groups: dict[tuple[str, ...], Labels] = {}
        """Stand in for the data's labels where a factor declares or indexes a dimension."""
        self.lookups: list[Lookup] = []
        self.jumps: set[Expression] = set()
        self._operations = 0

    def value(self, expression: Expression) -> Tensor:
        if expression not in self.tensors:
            for part in reach([expression], self._needed):
                if part not in self.tensors:
                    try:
                        self.tensors[part] = self._admit(self._compute(part))
                    except Misuse as misuse:
                        raise refusal(part, str(misuse)) from None
        return self.tensors[expression]

    def axes(self, expression: Expression) -> Axes:
        """Of an expression that has been used, as numbers or as labels."""
        if expression in self.tensors:
            return self.tensors[expression].axes
        return self.reader.axes.get(key_of(expression)[0], ()) if is_factor(expression) else ()

    def grouping(self, factor: Expression) -> tuple[Labels, Axes]:
        labels, axes = self.reader.labels(factor)
        return self.groups.get(key_of(factor), labels), axes

    def array(self, tensor: Tensor) -> Floats:
        """The value of a tensor that does not vary."""
        if tensor.rank < 2 and tensor.node.op == "constant":
            return tensor.assemble([tensor.node.attribute])
        self.spend_on_evaluating([tensor])
        return tensor.assemble(evaluate(tensor.lines))

    def whole_number(self, expression: Expression, what: str) -> int:
        tensor = self.value(expression)
        if tensor.varies or tensor.rank:
            raise refusal(expression, f"{what} must be a single number that does not depend on parameters.")
        number = float(self.array(tensor))
        if not number.is_integer():
            raise refusal(expression, f"{what} must be a whole number, but it is {number:g}.")
        return int(number)

    def spend(self, operations: int) -> None:
        self._operations += operations
        self.limits.enforce(
            "max_model_operations", self._operations, "The model's count of operations", "/model"
        )

    def spend_on_evaluating(self, tensors: Iterable[Tensor]) -> None:
        lines = [line for tensor in tensors for line in tensor.lines if not line.varies]
        self.spend(len(walk(lines)) // _EVALUATIONS_PER_OPERATION)

    def fit(self, law: Law, x: Tensor) -> Law:
        law = law.over(x)
        self.spend(law.operations(x))
        return law

    def _admit(self, tensor: Tensor) -> Tensor:
        self.spend(len(tensor.lines))
        if tensor.axes:
            self.limits.enforce("max_array_elements", math.prod(tensor.shape), "An array's size", "/model")
        return tensor

    def _needed(self, expression: Expression) -> Iterable[Expression]:
        """The operands that are surely read as numbers."""
        if expression in self.tensors or is_factor(expression) or compared_label(expression):
            return ()
        if expression.kind == "index":
            items = [part for item in expression.operands[1:] for part in _bounds_or_self(item)]
            numeric = [item for item in items if item.kind not in ("text", "blank") and not is_factor(item)]
            return [expression.operands[0], *numeric]
        if expression.kind == "call" and expression.value not in functions.FUNCTIONS:
            return expression.operands if _distribution_in(expression.value) else ()
        return expression.operands

    def _compute(self, expression: Expression) -> Tensor:
        match expression.kind:
            case "number":
                return scalar(expression.value)
            case "column":
                return self.reader.numbers(expression.value)
            case "parameter":
                return self.parameters[expression.value]
            case "list":
                return functions.listed(*map(self.value, expression.operands))
            case "index":
                return self._index(expression)
            case "operator":
                return self._operator(expression)
            case "call":
                return self._call(expression)
        raise Misuse(
            'Text can only be compared with a column, as in g == "b", or index a labelled dimension.'
        )

    def _operator(self, expression: Expression) -> Tensor:
        if compared := compared_label(expression):
            return self._compare(*compared, equal=expression.value == "==")
        operands = [self.tensors[operand] for operand in expression.operands]
        if expression.value == "@":
            a, b = operands
            products = min(a.shape[0], b.shape[1]) if a.rank == b.rank == 2 else 1
            self.spend(products * max(len(a.lines), len(b.lines)))
        table = functions.UNARY if len(operands) == 1 else functions.BINARY
        return self._noting_steps(expression, table[expression.value].apply(*operands))

    def _noting_steps(self, expression: Expression, result: Tensor) -> Tensor:
        if expression.value in functions.STEPS and result.varies:
            self.jumps.add(expression)
        return result

    def _compare(self, factor: Expression, label: str, *, equal: bool) -> Tensor:
        (codes, levels), axes = self.reader.labels(factor)
        code = levels.index(label) if label in levels else -1
        if code < 0 and self.checks_labels and axes:
            advice = suggestion(label, levels) or f' One of its labels is "{levels[0][:40]}".'
            raise Misuse(f'No row of `{":".join(key_of(factor))}` has the label "{label[:100]}".{advice}')
        return of_array(np.asarray((codes == code) == equal, float), axes)

    def _call(self, call: Expression) -> Tensor:
        name = call.value
        if distribution := _distribution_in(name):
            law = simple_law(call, distribution, self.value, skip=1)
            x = self.tensors[call.operands[0]]
            if law.support_moves:
                self.jumps.add(call)
            self.spend_on_evaluating([x, *law.args])
            return self.fit(law, x).log_density(x)
        if name not in functions.FUNCTIONS:
            raise Misuse(_no_such_function(name))
        function = functions.FUNCTIONS[name]
        if function.takes_axis:
            return self._along_axis(call, function)
        if call.keywords or not call.operands or len(call.operands) != (function.arity or len(call.operands)):
            count = f"{function.arity or 'one or more'} argument{'' if function.arity == 1 else 's'}"
            raise Misuse(f"`{name}` takes {count}, without names.")
        operands = [self.tensors[operand] for operand in call.operands]
        if function.arity is None:
            # Joining copies the operands' pieces, so a few lines could otherwise double them again and again.
            self.spend(sum(len(x.node.args if x.node.op == "concat" else x.lines) for x in operands))
        return self._noting_steps(call, function.apply(*operands))

    def axis_of(self, call: Expression) -> int | None:
        """The `axis` of a function that takes one, counted from 0."""
        written = arguments_of(call, ["axis"], required=0, skip=1).get("axis")
        if written is None:
            return None
        axis, x = self.whole_number(written, "`axis`"), self.value(call.operands[0])
        if not -x.rank <= axis < x.rank:
            raise refusal(written, f"An array of shape {x.shape} has no axis {axis}. Axes count from 0.")
        return axis % x.rank

    def _along_axis(self, call: Expression, function: functions.Function) -> Tensor:
        axis, x = self.axis_of(call), self.tensors[call.operands[0]]
        self.spend(len(x.lines))
        result = function.apply(x, axis)
        if call.value in functions.REDUCTIONS and not result.varies and axis != 1:
            # Once now, rather than for each block of rows later. A NaN is left to be traced.
            array = self.array(result)
            return result if np.isnan(array).any() else of_array(array, result.axes)
        return result

    def _index(self, expression: Expression) -> Tensor:
        tensor, items = self.tensors[expression.operands[0]], expression.operands[1:]
        if len(items) > tensor.rank:
            raise Misuse(f"There are too many indices for an array of shape {tensor.shape}.")
        selections = [selection(self, item, axis) for item, axis in zip(items, tensor.axes, strict=False)]
        for place, chosen in enumerate(selections):
            if chosen.reaches_baseline:
                tensor = with_zero(tensor, place)
            if chosen.varies:
                self.jumps.add(expression)
        result = select(tensor, *selections)
        if result.rank < 2:
            self.spend(min(len(tensor.lines), math.prod(result.shape)) - 1)
        return result


def _bounds_or_self(item: Expression) -> Iterable[Expression]:
    return item.operands if item.kind == "slice" else [item]


def compared_label(expression: Expression) -> tuple[Expression, str] | None:
    """The factor and the label, if this is like `g == "b"`."""
    if expression.kind == "operator" and expression.value in ("==", "!="):
        for factor, label in (expression.operands, expression.operands[::-1]):
            if label.kind == "text" and is_factor(factor):
                return factor, label.value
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
    known = [*functions.FUNCTIONS, *(f"{distribution}_lpdf" for distribution in DISTRIBUTIONS)]
    return f"There is no function `{name}`.{suggestion(name, known)}"


def evaluate_text(expression: str, data: Data, limits: Limits) -> Floats:
    """The value of one expression of data alone, finite or not."""
    statements = parse(f"target += {expression}", data, limits)
    if len(statements) != 1 or statements[0].value is None:
        raise InputError(Problem(detail="A single expression is needed here.", pointer="/model"))
    scope = Scope(data, limits)
    return scope.array(scope.value(statements[0].value))
