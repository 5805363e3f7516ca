"""Sums and maxima over a vector's elements."""

import math
from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from mixwell.compiler.codegen.ir import literal, type_of
from mixwell.compiler.codegen.lanes import Lanes, RowLoop
from mixwell.compiler.graph import Node, constant, fill, make
from mixwell.compiler.operation import SCALAR_COST, Flow, Guard, Operation, Reduction
from mixwell.compiler.ops.exponentials import exp, log
from mixwell.compiler.ops.indexing import gather
from mixwell.compiler.ops.logic import equal, finite_or_zero, where


class _Total(Reduction):
    """The sum of the elements. Scalar factors are taken out of it."""

    stays_finite = True
    absorbs = False

    def __call__(self, vector: Node) -> Node:
        factor = constant(1)
        while vector.size > 1 and vector.op in ("neg", "mul"):
            scalars = [arg for arg in vector.args if arg.size == 1]
            if vector.op == "mul" and not scalars:
                break
            factor = factor * scalars[0] if scalars else -factor
            vector = next(arg for arg in vector.args if arg.size > 1)
        if vector.op == "fill":
            return vector.args[0] * vector.size * factor
        return (vector if vector.size == 1 else make(self.name, (vector,), 1)) * factor

    def value(self, node: Node, vector: Any) -> Any:
        return vector.sum(axis=-1, keepdims=True)

    def gradient(self, node: Node, adjoint: Node, needs_guard: Guard) -> Iterable[Flow]:
        yield Flow(node.args[0], fill(adjoint, node.args[0].size))

    def rebuild(self, node: Node, args: Sequence[Node]) -> Node:
        return self(*args)

    def cost(self, node: Node) -> float:
        return 0

    def in_loop(self, node: Node, rows: RowLoop, value: str, state: None) -> str:
        before = rows.loop.carry(type_of(rows.count), literal(0, rows.count))
        after = rows.function.arithmetic("fadd", rows.count, before, rows.masked(value, 0))
        rows.loop.hand_on(before, type_of(rows.count), after)
        return after

    def after_loop(self, node: Node, rows: RowLoop, sums: str) -> None:
        rows.scalars.values[node] = rows.function.sum_lanes(sums, rows.count)


total = _Total("total")


class _Peak(Reduction):
    """The largest element, as a shift that cancels: no gradient flows through it."""

    stays_finite = True

    def __call__(self, vector: Node) -> Node:
        return vector if vector.size == 1 else make(self.name, (vector,), 1)

    def value(self, node: Node, vector: Any) -> Any:
        return vector.max(axis=-1, keepdims=True)

    def gradient(self, node: Node, adjoint: Node, needs_guard: Guard) -> Iterable[Flow]:
        return ()

    def cost(self, node: Node) -> float:
        return 0

    def in_loop(self, node: Node, rows: RowLoop, value: str, state: None) -> str:
        before = rows.loop.carry(type_of(rows.count), literal(-math.inf, rows.count))
        after = rows.function.intrinsic("maximum", rows.count, before, rows.masked(value, -math.inf))
        rows.loop.hand_on(before, type_of(rows.count), after)
        return after

    def after_loop(self, node: Node, rows: RowLoop, peaks: str) -> None:
        f = rows.function
        each = [f.lane(peaks, rows.count, lane) for lane in range(rows.count)]
        rows.scalars.values[node] = reduce(lambda a, b: f.intrinsic("maximum", 1, a, b), each)


_peak = _Peak("peak")


def log_sum_exp(vector: Node) -> Node:
    if vector.size == 1:
        return vector
    shift = finite_or_zero(_peak(vector))
    return shift + log(total(exp(vector - shift)))


def argmax(vector: Node) -> Node:
    """The first position of the largest element. NaN if any element is."""
    peak = _peak(vector)
    first = -_peak(where(vector >= peak, constant(-np.arange(vector.size)), -math.inf))
    return where(equal(peak, peak), abs(first), math.nan)


def largest(vector: Node) -> Node:
    """The gradient goes to the first of equal elements."""
    if not vector.varies or vector.size == 1:
        return _peak(vector)
    position = argmax(vector)
    chosen = where(equal(constant(np.arange(vector.size)), position), vector, 0)
    return where(equal(position, position), total(chosen), math.nan)


class _Cumsum(Operation):
    stays_finite = True
    absorbs = False

    def __call__(self, vector: Node) -> Node:
        return vector if vector.size == 1 else make(self.name, (vector,), vector.size)

    def value(self, node: Node, vector: Any) -> Any:
        return np.cumsum(vector, axis=-1)

    def gradient(self, node: Node, adjoint: Node, needs_guard: Guard) -> Iterable[Flow]:
        backwards = np.arange(node.size)[::-1]
        yield Flow(node.args[0], gather(self(gather(adjoint, backwards)), backwards))

    def cost(self, node: Node) -> float:
        return 2 * SCALAR_COST

    def emit(self, node: Node, scalars: Lanes) -> None:
        f, target, source = scalars.function, scalars.memory.vector(node), scalars.memory.vector(node.args[0])
        with f.loop(node.size) as loop:
            before = loop.carry("double", literal(0, 1))
            after = f.arithmetic("fadd", 1, before, f.load(source, 1, loop.index))
            f.store(after, target, 1, loop.index)
            loop.hand_on(before, "double", after)


cumsum = _Cumsum("cumsum")
