"""Sums over whole numbers as a native density, and draws them given a position.

Three compiled functions do the model's arithmetic: the terms that are the same for all candidates, one
candidate's log density in each block, and the gradient of that. The code here loops over the candidates, so
the graph does not grow with their number. All its state lies in one array, which begins with a header.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numba.np.numpy_support import carray

from mixwell.numerics.arrays import Floats, Ints
from mixwell.numerics.density import Density
from mixwell.numerics.direct_call import call_density
from mixwell.numerics.jit import jit_density, jit_inline, jit_leaf

# Each function takes two places, for its code and its data. Doubles hold addresses exactly.
_FIXED, _WEIGH, _SLOPE = 0, 2, 4
_SIZE, _DIMENSION, _CANDIDATES, _BLOCKS, _STATES, _IS_CONSTANT, _LOG_SUM = range(6, 13)
# Where each array starts. The next one's start is its end.
_INPUT, _GRADIENT, _CODES, _TABLE, _SHARES, _SCRATCH, _ROW, _PARENT, _ENTRY, _FORWARD, _END = range(13, 24)
_HEADER = 24

# What is this much lower in logs changes no digit of a sum.
_NEGLIGIBLE = -40.0
_LEAST_SHARE = math.exp(_NEGLIGIBLE)
_LARGE_PRODUCT = 1e280


def memory_for(
    functions: Sequence[Density], codes: Ints, blocks: int, is_constant: bool, states: Sequence[Any]
) -> Floats:
    """`states` is empty, or has for change points each state's candidate, its parent and its log entries."""
    dimension, count = functions[0].dimension, len(states[0]) if states else 0
    arrays = [np.zeros(dimension + 1 + blocks), np.zeros(dimension), codes]
    arrays += [*np.zeros((2, len(codes) * blocks)), np.zeros(count or 2 * blocks)]
    arrays += [*states, np.zeros(count * blocks)] if states else []
    memory = np.concatenate([np.zeros(_HEADER), *map(np.ravel, arrays)])
    memory[_INPUT:_HEADER] = len(memory)
    memory[_INPUT : _INPUT + len(arrays)] = np.cumsum([_HEADER, *map(np.size, arrays[:-1])])
    memory[: 2 * len(functions)] = [place for each in functions for place in (each.function, each.data)]
    memory[_SIZE:_INPUT] = len(memory), dimension, len(codes), blocks, count, is_constant, math.nan
    return np.asarray(memory, float)


@jit_inline
def _span(memory: Floats, name: int) -> slice:
    return slice(int(memory[name]), int(memory[name + 1]))


@jit_inline
def _call(memory: Floats, function: int, inputs: Floats, out: Floats) -> float:
    return call_density(int(memory[function]), int(memory[function + 1]), inputs, out)


@jit_inline
def _log_add(a: float, b: float) -> float:
    high, gap = max(a, b), -abs(a - b)
    return high + math.log1p(math.exp(gap)) if gap > _NEGLIGIBLE else high


@jit_leaf
def _log_sum(memory: Floats, position: Floats) -> float:
    """Leaves each candidate's share of each block or, for change points, the forward pass."""
    if memory[_IS_CONSTANT] and not math.isnan(memory[_LOG_SUM]):
        return float(memory[_LOG_SUM])
    inputs, codes, table = (
        memory[_span(memory, _INPUT)],
        memory[_span(memory, _CODES)],
        memory[_span(memory, _TABLE)],
    )
    dimension, blocks = len(position), int(memory[_BLOCKS])
    for i in range(dimension):
        inputs[i] = position[i]
    for k in range(len(codes)):
        inputs[dimension] = codes[k]
        _call(memory, _WEIGH, inputs, table[k * blocks :])
    # An undefined density counts as none, as it does for a sampler's proposal.
    for i in range(len(table)):
        table[i] = table[i] if table[i] < math.inf else -math.inf
    memory[_LOG_SUM] = _forward(memory) if memory[_STATES] else _normalise(memory)
    return float(memory[_LOG_SUM])


@jit_leaf
def _normalise(memory: Floats) -> float:
    table, shares, blocks = (
        memory[_span(memory, _TABLE)],
        memory[_span(memory, _SHARES)],
        int(memory[_BLOCKS]),
    )
    peaks, sums = memory[_span(memory, _SCRATCH)][:blocks], memory[_span(memory, _SCRATCH)][blocks:]
    for b in range(blocks):
        peaks[b], sums[b] = -math.inf, 0.0
    for start in range(0, len(table), blocks):
        for b in range(blocks):
            peaks[b] = max(peaks[b], table[start + b])
    for start in range(0, len(table), blocks):
        for b in range(blocks):
            gap = table[start + b] - peaks[b]
            shares[start + b] = 1.0 if gap == 0 else math.exp(gap) if gap > _NEGLIGIBLE else 0.0
            sums[b] += shares[start + b]
    total, product = 0.0, 1.0
    for b in range(blocks):
        total, product = total + peaks[b], product * sums[b]
        if product > _LARGE_PRODUCT:
            total, product = total + math.log(product), 1.0
    for start in range(0, len(table), blocks):
        for b in range(blocks):
            shares[start + b] /= sums[b]
    return total + math.log(product)


@jit_inline
def _before(memory: Floats, block: int, state: int) -> float:
    """The log weight of being in the state just before this block."""
    if block == 0:
        return 0.0 if state == 0 else -math.inf
    return float(memory[_span(memory, _FORWARD)][(block - 1) * int(memory[_STATES]) + state])


@jit_inline
def _ways(memory: Floats, block: int, state: int) -> tuple[float, float]:
    """The log weights of having stayed in the state, and of entering it at this block."""
    entry = memory[_span(memory, _ENTRY)][block * int(memory[_STATES]) + state]
    entered = (
        _before(memory, block, int(memory[_span(memory, _PARENT)][state])) + entry if state else -math.inf
    )
    return _before(memory, block, state), entered


@jit_inline
def _last(memory: Floats, state: int) -> float:
    """The log weight of ending in the state. Only those that have passed all points may end."""
    is_final = memory[_span(memory, _ROW)][state] == memory[_CANDIDATES] - 1
    return _before(memory, int(memory[_BLOCKS]), state) if is_final else -math.inf


@jit_leaf
def _forward(memory: Floats) -> float:
    table, rows, forward = (
        memory[_span(memory, _TABLE)],
        memory[_span(memory, _ROW)],
        memory[_span(memory, _FORWARD)],
    )
    blocks, states, total = int(memory[_BLOCKS]), len(rows), -math.inf
    for b in range(blocks):
        for state in range(states):
            stayed, entered = _ways(memory, b, state)
            forward[b * states + state] = _log_add(stayed, entered) + table[int(rows[state]) * blocks + b]
    for state in range(states):
        total = _log_add(total, _last(memory, state))
    return total


@jit_inline
def _entry_chance(memory: Floats, block: int, state: int) -> float:
    """That the state was entered at this block, given that it holds there."""
    stayed, entered = _ways(memory, block, state)
    return 1 / (1 + math.exp(stayed - entered)) if entered - stayed > _NEGLIGIBLE else 0.0


@jit_leaf
def _backward(memory: Floats) -> None:
    shares, rows, parents = (
        memory[_span(memory, _SHARES)],
        memory[_span(memory, _ROW)],
        memory[_span(memory, _PARENT)],
    )
    blocks, chances = int(memory[_BLOCKS]), memory[_span(memory, _SCRATCH)]
    for i in range(len(shares)):
        shares[i] = 0.0
    for state in range(len(rows)):
        chances[state] = math.exp(_last(memory, state) - memory[_LOG_SUM])
    for b in range(blocks - 1, -1, -1):
        # A parent comes before its children, so it has had its turn when they hand back to it.
        for state in range(len(rows)):
            if chances[state] > _LEAST_SHARE:
                shares[int(rows[state]) * blocks + b] += chances[state]
                entered = chances[state] * _entry_chance(memory, b, state)
                chances[state] -= entered
                chances[int(parents[state])] += entered


@jit_leaf
def _value_and_gradient(memory: Floats, position: Floats, gradient: Floats) -> float:
    value = _call(memory, _FIXED, position, gradient) + _log_sum(memory, position)
    if not memory[_SLOPE] or not math.isfinite(value):
        return value
    if memory[_STATES]:
        _backward(memory)
    inputs, codes, shares = (
        memory[_span(memory, _INPUT)],
        memory[_span(memory, _CODES)],
        memory[_span(memory, _SHARES)],
    )
    dimension, blocks, part = len(position), int(memory[_BLOCKS]), memory[_span(memory, _GRADIENT)]
    for k in range(len(codes)):
        inputs[dimension], total = codes[k], 0.0
        for b in range(blocks):
            inputs[dimension + 1 + b] = shares[k * blocks + b]
            total += shares[k * blocks + b]
        if total > 0:
            _call(memory, _SLOPE, inputs, part)
            for i in range(dimension):
                gradient[i] += part[i]
    return value


@jit_density
def log_density(data: Any, position: Any, gradient: Any) -> float:
    header = carray(data, _HEADER)
    dimension = int(header[_DIMENSION])
    memory = carray(data, int(header[_SIZE]))
    return _value_and_gradient(memory, carray(position, dimension), carray(gradient, dimension))


@jit_leaf
def draw(memory: Floats, positions: Floats, chosen: Floats) -> None:
    """Turns the uniform numbers in `chosen` into choices."""
    shares, blocks = memory[_span(memory, _SHARES)], int(memory[_BLOCKS])
    for row in range(len(positions)):
        own = chosen[row]
        if not _log_sum(memory, positions[row]) > -math.inf:
            for b in range(len(own)):
                own[b] = math.nan
        elif memory[_STATES]:
            _draw_change_points(memory, own)
        else:
            for b in range(blocks):
                left = own[b]
                for k in range(int(memory[_CANDIDATES])):
                    if shares[k * blocks + b] > 0:
                        own[b], left = k, left - shares[k * blocks + b]
                        if left < 0:
                            break


@jit_leaf
def _draw_change_points(memory: Floats, own: Floats) -> None:
    """Backwards from the end. The last uniform number picks the order, and a group's first its place."""
    rows, codes, parents = (
        memory[_span(memory, _ROW)],
        memory[_span(memory, _CODES)],
        memory[_span(memory, _PARENT)],
    )
    left, state, block = own[len(own) - 1], 0, int(memory[_BLOCKS])
    for each in range(len(rows)):
        chance = math.exp(_last(memory, each) - memory[_LOG_SUM])
        if chance > 0 and left >= 0:
            state, left = each, left - chance
    while state:
        parent = int(parents[state])
        group, first = int(codes[int(rows[state])] - codes[int(rows[parent])]), 0
        while not group >> first & 1:
            first += 1
        staying = 1.0
        while staying > own[first] and block:
            block -= 1
            staying *= 1 - _entry_chance(memory, block, state)
        for point in range(len(own) - 1):
            if group >> point & 1:
                own[point] = block
        state = parent
