"""Runs a program's statements with its data and with symbols for its parameters.

All passes of a loop run at once, each in a lane, if they do not depend on each other. Otherwise a short loop
is unrolled. A condition on data picks the lanes of each branch.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from mixwell.frontends.stan.language import syntax
from mixwell.frontends.stan.language.parser import distribution_of
from mixwell.frontends.stan.language.syntax import INT, MATRIX, Declaration, Expression, Node, Scope, Type
from mixwell.frontends.stan.language.terms import declarations, indexing_of
from mixwell.frontends.stan.translation import functions
from mixwell.frontends.stan.translation.algebra import (
    ROW_VECTOR,
    SUBTRACT,
    is_never_negative,
    of_factor,
    operate,
    transposed,
)
from mixwell.frontends.stan.translation.densities import log_density
from mixwell.frontends.stan.translation.indexing import indexed, span
from mixwell.frontends.stan.translation.tape import Step, Tape, Untranslatable, Value, check_size
from mixwell.numerics.arrays import Ints

_MOST_UNROLLED = 32
# Loops in loops, and functions that call themselves, could run for long without recording a step.
_MOST_STATEMENTS = 5000
_PROBABILITY = re.compile(r"_lu?p[dm]f$")
_CDFS = {"_lcdf": "left", "_lccdf": "right"}


class Parameter(NamedTuple):
    declaration: Declaration
    cells: Ints
    """Of its own shape, without lanes."""
    bounds: dict[str, Ints]
    """Of the same shape: `lower`, `upper`, `offset` and `multiplier`, as far as it has them."""

    @property
    def name(self) -> str:
        return self.declaration.name


@dataclass
class _Variable:
    value: Value


class _Seen(NamedTuple):
    variable: _Variable
    lanes: Ints | None = None
    """For each present lane, the variable's own. None if it is the same, or if the variable has only one."""


@dataclass(frozen=True)
class _Frame:
    lanes: int = 1
    names: dict[str, _Seen] = field(default_factory=dict)
    may_return: bool = True
    """False where only some of a function's lanes have come."""

    def within(self, parents: Ints) -> "_Frame":
        """With a lane for each of `parents`, which are lanes of this frame."""
        names = {
            name: _Seen(variable, parents if lanes is None else lanes[parents])
            for name, (variable, lanes) in self.names.items()
            if len(variable.value.array) > 1
        }
        return _Frame(len(parents), self.names | names, may_return=False)


class _Return(Exception):
    def __init__(self, value: Value) -> None:
        self.value = value


class Interpreter:
    """Building one runs the program. `data` has the transformed data too."""

    def __init__(self, blocks: Mapping[str, Scope], data: Mapping[str, Value]) -> None:
        self.tape = Tape()
        self.target: list[Ints] = []
        """The cells that add up to the log density."""
        self._statements = 0
        body = {name: block.body for name, block in blocks.items()}
        defined = [
            each for each in body.get("functions", ()) if isinstance(each, syntax.Function) and each.body
        ]
        self._functions = {each.name: [one for one in defined if one.name == each.name] for each in defined}
        frame = _Frame(names={name: _Seen(_Variable(value)) for name, value in data.items()})
        self.parameters = [
            self._parameter(each, frame) for each in declarations(blocks, "parameters").values()
        ]
        for statement in body.get("transformed parameters", ()):
            self._run(statement, frame)
        transformed = declarations(blocks, "transformed parameters").values()
        self.margins = [margin for each in transformed for margin in self._margins(each, frame)]
        """Cells that Stan requires to be 0 or more."""
        self.margins += [each.bounds["multiplier"] for each in self.parameters if "multiplier" in each.bounds]
        if "model" in blocks:
            self._run(blocks["model"], frame)

    def _parameter(self, declaration: Declaration, frame: _Frame) -> Parameter:
        step = Step("parameter", declaration.name, parameters=frozenset([declaration.name]))
        cells = self.tape.record(step, (1, *self._shape(declaration, frame)))
        bounds = {
            side: np.broadcast_to(self.tape.cells(bound)[0], cells.shape[1:])
            for side, bound in self._bounds(declaration, frame).items()
        }
        value = Value(cells, declaration.type, False)
        if declaration.keyword in ("corr_matrix", "cholesky_factor_corr"):
            self.tape.positive = np.append(self.tape.positive, cells.diagonal(0, -2, -1))
        elif declaration.keyword == "simplex" or (
            "lower" in bounds and is_never_negative(self.tape, bounds["lower"])
        ):
            self.tape.positive = np.append(self.tape.positive, cells)
        if declaration.keyword == "corr_matrix":
            value = of_factor(self.tape, value)
        frame.names[declaration.name] = _Seen(_Variable(value))
        return Parameter(declaration, cells[0], bounds)

    def _margins(self, declaration: Declaration, frame: _Frame) -> list[Ints]:
        if declaration.keyword != declaration.type.element:
            raise Untranslatable("A transformed parameter has a structure.")
        value, bounds = frame.names[declaration.name].variable.value, self._bounds(declaration, frame)
        pairs = ((value, bounds.get("lower")), (bounds.get("upper"), value))
        return [self.tape.elementwise(SUBTRACT, high, low).array for high, low in pairs if high and low]

    def _bounds(self, declaration: Declaration, frame: _Frame) -> dict[str, Value]:
        values = (self._value(bound, frame) for bound in declaration.bounds)
        return dict(zip(declaration.bound_names, values, strict=True))

    def _shape(self, declaration: Declaration, frame: _Frame) -> list[int]:
        sizes = [self._value(size, frame).size_given for size in declaration.sizes]
        # A square matrix has one size.
        shape = sizes + sizes[-1:] * (declaration.type.axes - len(sizes))
        check_size(frame.lanes, *shape)
        return shape

    def _run(self, node: Node, frame: _Frame) -> None:
        self._statements += 1
        if self._statements > _MOST_STATEMENTS:
            raise Untranslatable("There are too many statements.")
        match node:
            case Scope():
                inner = replace(frame, names=dict(frame.names))
                for statement in node.body:
                    self._run(statement, inner)
            case Declaration():
                undefined = np.iinfo(np.int32).min if node.type.element == "int" else np.nan
                blank = np.full((frame.lanes, *self._shape(node, frame)), undefined)
                frame.names[node.name] = _Seen(_Variable(Value(blank, node.type)))
                if node.value:
                    self._assign(
                        Expression(node.offset, "name", node.name), self._value(node.value, frame), frame
                    )
            case syntax.Assignment():
                value = self._value(node.value, frame)
                if node.operator != "=":
                    value = operate(self.tape, node.operator[:-1], self._value(node.target, frame), value)
                self._assign(node.target, value, frame)
            case syntax.Tilde():
                ends = {"lower": node.lower, "upper": node.upper}
                truncation = {name: self._value(end, frame) for name, end in ends.items() if end}
                self._add_to_target(self._call(node.call, frame, truncation), frame)
            case syntax.Command(keyword="target +="):
                self._add_to_target(self._value(node.operands[0], frame), frame)
            case syntax.Command(keyword="return", operands=(result,)) if frame.may_return:
                raise _Return(self._value(result, frame))
            case syntax.If():
                chosen = np.broadcast_to(self._value(node.condition, frame).numbers != 0, frame.lanes)
                for branch, lanes in ((node.then, chosen), (node.otherwise, ~chosen)):
                    if branch and lanes.any():
                        self._run(branch, frame if lanes.all() else frame.within(np.flatnonzero(lanes)))
            case syntax.For(over=Expression(kind="range")):
                self._loop(node, frame)
            case _:
                raise Untranslatable(getattr(node, "keyword", "A kind of loop"))

    def _add_to_target(self, value: Value, frame: _Frame) -> None:
        if not value.is_known:
            self.target.append(np.broadcast_to(value.array, (frame.lanes, *value.shape)).ravel())

    def _loop(self, loop: syntax.For, frame: _Frame) -> None:
        first, last = (
            np.broadcast_to(self._value(end, frame).numbers, frame.lanes) for end in loop.over.operands
        )
        counts = np.maximum(last - first + 1, 0)
        check_size(counts.sum())
        parents = np.repeat(np.arange(frame.lanes), counts)
        passes = np.arange(len(parents)) - (counts.cumsum() - counts)[parents]
        if _has_independent_passes(loop):
            rounds = [np.ones(len(parents), bool)] if len(parents) else []
        elif counts.max() <= _MOST_UNROLLED:
            rounds = [passes == number for number in range(counts.max())]
        else:
            raise Untranslatable("The passes of a long loop depend on each other.")
        for chosen in rounds:
            inner = frame.within(parents[chosen])
            inner.names[loop.name] = _Seen(_Variable(Value((first[parents] + passes)[chosen], INT)))
            self._run(loop.body, inner)

    def _assign(self, target: Expression, value: Value, frame: _Frame) -> None:
        variable, lanes = frame.names[indexing_of(target)[0]]
        old, value = self.tape.alike([variable.value, value])
        array = np.array(old.array, order="C")
        places = _Variable(Value(np.arange(array.size).reshape(array.shape), old.type))
        chosen = self._value(target, frame, _Seen(places, lanes))
        if chosen.shape != value.shape:
            raise Untranslatable("Sizes do not match.")
        chosen_places, given = np.broadcast_arrays(chosen.array, value.array)
        array.reshape(-1)[chosen_places] = given
        variable.value = old.holding(array)

    def _value(self, node: Expression, frame: _Frame, base: _Seen | None = None) -> Value:
        """`base` stands in for the variable that `node` names or indexes."""
        if node.kind == "index" or node.kind == "name":
            return self._element(node, frame, base)
        if node.kind == "call":
            return self._call(node, frame)
        if node.kind == "literal":
            digits = node.text.replace("_", "")
            return Value.of(int(digits) if digits.isdigit() else float(digits))
        values = [self._value(operand, frame) for operand in node.operands]
        match node.kind, node.text, values:
            case ("group", _, [value]) | ("prefix", "+", [value]):
                return value
            case "prefix", "-", [value]:
                return value.holding(-value.array) if value.is_known else self.tape.elementwise("-{0}", value)
            case "prefix", "!", [value]:
                return operate(self.tape, "==", value, Value.of(0))
            case "transpose", _, [value]:
                return transposed(value)
            case "binary", operator, [left, right]:
                return operate(self.tape, operator, left, right)
            case "ternary", _, [condition, *branches]:
                then, otherwise = self.tape.alike(branches)
                kind = otherwise.type if then.type == INT else then.type
                return then.holding(np.where(condition.numbers, then.array.T, otherwise.array.T).T, kind)
            case "row", _, [first, *_]:
                return functions.stacked(self.tape, values, MATRIX if first.shape else ROW_VECTOR)
            case "array", _, [_, *_]:
                kind = max((value.type for value in values), key=lambda each: each.element != "int")
                return functions.stacked(self.tape, values, Type(kind.element, kind.depth + 1))
        raise Untranslatable(node.kind)

    def _element(self, node: Expression, frame: _Frame, base: _Seen | None) -> Value:
        whole, *written = node.operands or (node,)
        if whole.kind == "name":
            if whole.text not in frame.names:
                raise Untranslatable("A function is passed to another.")
            variable, lanes = base or frame.names[whole.text]
            value = variable.value
        else:
            value, lanes = self._value(whole, frame, base), None
        indices = [self._index(each, size, frame) for each, size in zip(written, value.shape, strict=False)]
        return indexed(value, indices, lanes) if indices or lanes is not None else value

    def _index(self, node: Expression, size: int, frame: _Frame) -> Value:
        if node.kind != "range":
            return self._value(node, frame)
        ends = zip(node.operands, (1, size), strict=True)
        return span(
            *(
                Value.of(end) if each.kind == "literal" and not each.text else self._value(each, frame)
                for each, end in ends
            )
        )

    def _call(self, node: Expression, frame: _Frame, truncation: Mapping[str, Value] | None = None) -> Value:
        """`truncation` is None unless the call follows a `~`."""
        values, family = (
            [self._value(operand, frame) for operand in node.operands],
            distribution_of(node.text),
        )
        is_density = truncation is not None or _PROBABILITY.search(node.text)
        names = [f"{family}_lpdf", f"{family}_lpmf"] if is_density else [node.text]
        if defined := [function for name in names for function in self._functions.get(name, ())]:
            if len(defined) > 1 or truncation or len(defined[0].arguments) != len(values):
                raise Untranslatable(f"`{node.text}` is overloaded or truncated.")
            return self._inlined(defined[0], values, frame)
        if is_density:
            is_whole = not node.text.endswith(("_lupdf", "_lupmf"))
            return log_density(self.tape, family, values, truncation or {}, is_whole=is_whole)
        if side := _CDFS.get(node.text.removeprefix(family)):
            return log_density(self.tape, family, values, {side: Value.of(1)})
        return functions.call(self.tape, node.text, *values)

    def _inlined(self, function: syntax.Function, values: list[Value], frame: _Frame) -> Value:
        assert function.body
        names = {
            name: _Seen(_Variable(value.holding(value.array, kind)))
            for (name, kind), value in zip(function.arguments, values, strict=True)
        }
        try:
            self._run(function.body, _Frame(frame.lanes, names))
        except _Return as end:
            return end.value.holding(end.value.array, function.result)
        raise Untranslatable("A function returns nothing.")


def _has_independent_passes(loop: syntax.For) -> bool:
    """Whether each pass keeps to its own part of every outer variable that the loop sets."""
    nodes = list(loop.body.walk())
    changed = {node.name for node in nodes if isinstance(node, syntax.Assignment)}
    changed -= {node.name for node in nodes if isinstance(node, Declaration)}
    expressions = [node for node in nodes if isinstance(node, Expression)]
    indexed_further = {node.operands[0] for node in expressions if node.kind == "index"}
    own_axes: dict[str, set[int]] = {}
    for name, indices in map(indexing_of, set(expressions) - indexed_further):
        if name in changed:
            axes = {
                axis for axis, each in enumerate(indices) if (each.kind, each.text) == ("name", loop.name)
            }
            own_axes[name] = own_axes.get(name, axes) & axes
    return all(own_axes.values())
