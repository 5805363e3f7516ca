"""A density as compiled kernels see it: in the whitened coordinates of a preconditioner."""

import math
from typing import NamedTuple

import numpy as np

from mixwell.inference.preconditioner import Preconditioner
from mixwell.numerics.arrays import Floats
from mixwell.numerics.density import Density
from mixwell.numerics.direct_call import call_density
from mixwell.numerics.jit import jit_inline, jit_leaf

_CENTRE, _SCALE, _STRETCH, _SHRINK, _POSITION, _GRADIENT, _AXES = range(7)
# Axes are applied four at a time, which spares three loops in four on short vectors.
_UNROLL = 4

DIAGONAL_ROWS = _AXES
"""Of a table with no axes."""


class Target(NamedTuple):
    """One array holds the preconditioner and the scratch space, since each array is costly to pass around."""

    function: int
    data: int
    table: Floats


def table_of(preconditioner: Preconditioner, room: int = 0) -> Floats:
    """With room for at least so many axes."""
    rank, dimension = preconditioner.axes.shape
    table = np.zeros((_AXES + -(-max(rank, room) // _UNROLL) * _UNROLL, dimension))
    table[_CENTRE], table[_SCALE] = preconditioner.centre, preconditioner.scale
    if rank:
        table[_STRETCH, :rank], table[_SHRINK, :rank] = (
            preconditioner.lengths - 1,
            1 / preconditioner.lengths - 1,
        )
        table[_AXES : _AXES + rank] = preconditioner.axes
    return table


def target_of(density: Density, preconditioner: Preconditioner) -> Target:
    """The density must outlive it."""
    return Target(density.function, density.data, table_of(preconditioner))


@jit_inline
def _stretch(table: Floats, factors: int, vector: Floats) -> None:
    """In place, which is right because the axes are orthogonal."""
    last = len(vector) - 1
    for k in range(0, len(table) - _AXES, _UNROLL):
        u0, u1, u2, u3 = table[_AXES + k], table[_AXES + k + 1], table[_AXES + k + 2], table[_AXES + k + 3]
        a0 = a1 = a2 = a3 = 0.0
        for i in range(len(vector)):
            a0 += u0[i] * vector[i]
            a1 += u1[i] * vector[i]
            a2 += u2[i] * vector[i]
            a3 += u3[i] * vector[i]
        # Axes that pad the last block are zero, so any factor will do for them.
        a0 *= table[factors, k]
        a1 *= table[factors, min(k + 1, last)]
        a2 *= table[factors, min(k + 2, last)]
        a3 *= table[factors, min(k + 3, last)]
        for i in range(len(vector)):
            vector[i] += a0 * u0[i] + a1 * u1[i] + a2 * u2[i] + a3 * u3[i]


@jit_inline
def copy(source: Floats, target: Floats) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@jit_inline
def set_diagonal(table: Floats, centre: Floats, scale: Floats) -> None:
    copy(centre, table[_CENTRE])
    copy(scale, table[_SCALE])


@jit_inline
def is_held(target: Target, coordinate: int) -> bool:
    """A scale of 0 holds a coordinate where it is."""
    return bool(target.table[_SCALE, coordinate] == 0)


@jit_inline
def dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@jit_inline
def place(table: Floats, z: Floats, position: Floats) -> None:
    copy(z, position)
    _stretch(table, _STRETCH, position)
    for i in range(len(z)):
        position[i] = table[_CENTRE, i] + table[_SCALE, i] * position[i]


@jit_leaf
def whiten(table: Floats, position: Floats, z: Floats) -> None:
    for i in range(len(z)):
        z[i] = (position[i] - table[_CENTRE, i]) / table[_SCALE, i]
    _stretch(table, _SHRINK, z)


@jit_leaf
def longest_move(target: Target, direction: Floats) -> float:
    """The largest change of a coordinate of the position, for this change of the whitened point."""
    table, longest = target.table, 0.0
    place(table, direction, table[_POSITION])
    for i in range(len(direction)):
        longest = max(longest, abs(table[_POSITION, i] - table[_CENTRE, i]))
    return longest


@jit_inline
def value_at(target: Target, z: Floats) -> float:
    """The log density. An infinitely high one is as undefined as NaN."""
    table = target.table
    position = table[_POSITION]
    place(table, z, position)
    value = call_density(target.function, target.data, position, table[_GRADIENT])
    return value if value < math.inf else math.nan


@jit_leaf
def value_and_gradient(target: Target, z: Floats, gradient: Floats) -> float:
    value = value_at(target, z)
    for i in range(len(z)):
        gradient[i] = target.table[_SCALE, i] * target.table[_GRADIENT, i]
    _stretch(target.table, _STRETCH, gradient)
    return value


@jit_leaf
def _evaluate_rows(target: Target, points: Floats, values: Floats, gradients: Floats) -> None:
    for row in range(len(points)):
        value = value_and_gradient(target, points[row], gradients[row])
        values[row] = value if math.isfinite(dot(gradients[row], gradients[row])) else math.nan


def evaluate_rows(target: Target, points: Floats) -> tuple[Floats, Floats]:
    """Values and gradients at many points. A value is NaN if its gradient is not finite."""
    values, gradients = np.empty(len(points)), np.empty(points.shape)
    _evaluate_rows(target, np.ascontiguousarray(points), values, gradients)
    return values, gradients


def values_at(density: Density, positions: Floats) -> Floats:
    """The log density along the last axis; −∞ wherever it or its gradient is undefined."""
    target = target_of(density, Preconditioner.identity(density.dimension))
    values = evaluate_rows(target, positions.reshape(-1, density.dimension))[0]
    return np.fmax(values, -np.inf).reshape(positions.shape[:-1])
