"""The density in partly centred coordinates, which wraps the program's. One array holds all that it needs."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numba.np.numpy_support import carray

from mixwell.frontends.stan.centring.rows import Rows
from mixwell.numerics.arrays import Floats
from mixwell.numerics.density import Density
from mixwell.numerics.direct_call import call_density
from mixwell.numerics.jit import jit_density, jit_leaf

# The header is followed by the program's position, the rows, and a parent and a weight for each entry.
_FUNCTION, _DATA, _DIMENSION, _ROWS, _SIZE, _HEADER = range(6)
# A row's own figures; its centring; and what the way forward leaves for the way back.
_AT, _SCALE, _IS_LOGISTIC, _POWER, _FACTOR, _OFFSET, _ENTRIES, _Q, _H, _BY_U, _BY_MEAN, _BY_SCALE = range(12)
_JACOBIAN_BY_SCALE, _WIDTH = 12, 13
_COST_PER_ROW, _COST_PER_ENTRY = 120, 20


def centred(inner: Density, hierarchies: Sequence[Rows], q: Floats, h: Floats) -> Density:
    tables, entries = [], []
    for rows in hierarchies:
        table, (row, parent) = np.zeros((len(rows.coordinates), _WIDTH)), np.nonzero(rows.weights)
        table[:, _SCALE : _POWER + 1] = rows.scale, rows.is_logistic, rows.power
        table[:, _AT], table[:, _FACTOR] = rows.coordinates, np.exp(rows.log_factors)
        table[:, _OFFSET], table[:, _ENTRIES] = rows.offsets, np.count_nonzero(rows.weights, axis=1)
        tables.append(table)
        entries.append(np.column_stack([rows.parents[parent], rows.weights[row, parent]]))
    table, pairs = np.vstack(tables), np.vstack(entries)
    table[:, _Q], table[:, _H] = q, h
    header = [inner.function, inner.data, inner.dimension, len(table), 0]
    memory = np.concatenate([header, np.zeros(inner.dimension), table.ravel(), pairs.ravel()])
    memory[_SIZE] = len(memory)
    cost = inner.cost + _COST_PER_ROW * len(table) + _COST_PER_ENTRY * len(pairs)
    return Density(_log_density.address, memory.ctypes.data, inner.dimension, cost, owner=(inner, memory))


@jit_leaf
def _value_and_gradient(memory: Floats, u: Floats, gradient: Floats) -> float:
    x, first = memory[_HEADER : _HEADER + len(u)], _HEADER + len(u)
    entry = end = first + int(memory[_ROWS]) * _WIDTH
    for i in range(len(u)):
        x[i], gradient[i] = u[i], 0.0  # A density without a gradient leaves it as it is.
    log_jacobian, jacobian, scale, link, slope, power = 0.0, 1.0, -1, 0.0, 0.0, 0.0
    for start in range(first, end, _WIDTH):
        row = memory[start : start + _WIDTH]
        if row[_SCALE] != scale or row[_POWER] != power:
            scale, power = int(row[_SCALE]), row[_POWER]
            link = 1 / (1 + math.exp(-x[scale])) if row[_IS_LOGISTIC] else math.exp(x[scale])
            link, slope = link**power, power * (1 - link if row[_IS_LOGISTIC] else 1.0)
        mean, sd, at = row[_OFFSET], row[_FACTOR] * link, int(row[_AT])
        for _ in range(int(row[_ENTRIES])):
            mean, entry = mean + memory[entry + 1] * x[int(memory[entry])], entry + 2
        share = 1 / (1 + row[_Q] * sd * sd)
        spread, pull = sd * math.sqrt(share), row[_H] * sd * sd
        x[at] = share * (mean + pull) + spread * u[at]
        row[_BY_U], row[_BY_MEAN], row[_JACOBIAN_BY_SCALE] = spread, share, slope * share
        row[_BY_SCALE] = slope * share * (2 * (pull - (1 - share) * (mean + pull)) + spread * u[at])
        # A logarithm for each row would cost more than all the rest.
        jacobian *= spread
        if not 1e-100 < jacobian < 1e100:
            log_jacobian, jacobian = log_jacobian + math.log(jacobian), 1.0
    value = call_density(int(memory[_FUNCTION]), int(memory[_DATA]), x, gradient)
    for start in range(end - _WIDTH, first - 1, -_WIDTH):
        row = memory[start : start + _WIDTH]
        by_x = gradient[int(row[_AT])]
        gradient[int(row[_AT])] = by_x * row[_BY_U]
        gradient[int(row[_SCALE])] += by_x * row[_BY_SCALE] + row[_JACOBIAN_BY_SCALE]
        for _ in range(int(row[_ENTRIES])):
            entry -= 2
            gradient[int(memory[entry])] += by_x * row[_BY_MEAN] * memory[entry + 1]
    return value + log_jacobian + math.log(jacobian)


@jit_density
def _log_density(data: Any, position: Any, gradient: Any) -> float:
    header = carray(data, _HEADER)
    dimension, memory = int(header[_DIMENSION]), carray(data, int(header[_SIZE]))
    return _value_and_gradient(memory, carray(position, dimension), carray(gradient, dimension))
