"""Compiles a summation's graphs, and hands them to the native loops."""

from typing import Any

import numpy as np

from mixwell.compiler import ops
from mixwell.compiler.graph import Level, constant, placeholder, walk
from mixwell.compiler.native import NativeDensity, NativeFunction
from mixwell.compiler.rewrite import substitute
from mixwell.model.whole import native
from mixwell.model.whole.change_points import ChangePoints
from mixwell.model.whole.summation import Settings, Summation
from mixwell.numerics.arrays import Floats
from mixwell.numerics.density import Density

_EXP_COST = 40


class NativeSum:
    def __init__(self, summation: Summation, rows: int | None, gradient: bool) -> None:
        """`rows` is their number, if they have weights."""
        self._summation = summation
        position, dimension = summation.position, summation.position.size
        self._weights = weights = (
            placeholder("the weights of the rows", rows, Level.SETTING) if rows else None
        )
        log_weights = summation.log_weights(weights)
        self._is_constant = position not in walk([log_weights])
        self._functions: list[NativeFunction] = [
            NativeDensity(summation.fixed_terms(weights), position, gradient)
        ]
        vectors = [(log_weights, 0)]
        if gradient and not self._is_constant:
            vectors.append((summation.slope(weights), summation.blocks))
        for vector, shares in vectors:
            inputs = placeholder("the position, the candidate and its shares", dimension + 1 + shares)
            parts = {
                position: ops.part(inputs, 0, dimension),
                summation.candidate: ops.part(inputs, dimension),
            }
            if shares:
                parts[summation.shares] = ops.part(inputs, dimension + 1, shares)
            self._functions.append(NativeFunction(inputs, constant(0), *substitute([vector], parts)))

    def bind(self, settings: Settings, row_weights: Floats | None) -> "BoundSum":
        if self._weights is not None and row_weights is not None:
            settings = settings | {self._weights: row_weights}
        return BoundSum(self._summation, [f.bind(settings) for f in self._functions], self._is_constant)


class BoundSum:
    """With scratch space of its own."""

    def __init__(self, summation: Summation, functions: list[Density], is_constant: bool) -> None:
        plan, codes, blocks = summation.plan, summation.candidates, summation.blocks
        states: list[Any] = []
        if isinstance(plan, ChangePoints):
            states = [np.searchsorted(codes, plan.passed), plan.parent, plan.log_entry]
        self._memory = native.memory_for(functions, codes, blocks, is_constant, states)
        # Change points take one more uniform number, for their order.
        self._choices, self._uniforms = len(summation.choices), len(summation.choices) + bool(states)
        summing = len(codes) * sum(function.cost for function in functions[1:])
        summing += _EXP_COST * blocks * len(states[0] if states else codes)
        self.density = Density(
            native.log_density.address,
            self._memory.ctypes.data,
            summation.position.size,
            functions[0].cost + (0 if is_constant else summing),
            (self._memory, functions),
        )

    def draw(self, positions: Floats, seed: int, first_draw: int) -> Floats:
        """What `Summation.full_positions` takes. NaN where no candidate is possible."""
        rng = np.random.Generator(np.random.PCG64(seed).advance(first_draw * self._uniforms))
        chosen = rng.random((len(positions), self._uniforms))
        native.draw(self._memory, np.array(positions, float, order="C"), chosen)
        return chosen[:, : self._choices]
