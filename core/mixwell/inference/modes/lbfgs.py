"""Maximises a log density by L-BFGS (Liu and Nocedal, 1989), from many starts in one call."""

import math

import numpy as np

from mixwell.inference.target import Target, copy, dot, value_and_gradient
from mixwell.numerics.arrays import Floats
from mixwell.numerics.jit import jit_leaf

_MEMORY = 8
_ENOUGH_GAIN = 1e-5
_LINE_SEARCH_TRIES = 30
# Wolfe's conditions: the shares of the first slope that a step must gain, and may leave.
_SUFFICIENT_GAIN, _CURVATURE = 1e-4, 0.9


def optimise(
    target: Target, points: Floats, evaluations: int, known_radius: float = 0.0
) -> tuple[Floats, Floats]:
    """From each whitened point, where it ends and the density there.

    A run stops when it gains no more, has spent its evaluations, or is within `known_radius` of the origin.
    """
    ends, values = np.array(points, order="C"), np.empty(len(points))
    work = np.empty((2 * _MEMORY + 4, ends.shape[1]))
    _optimise_all(target, ends, values, evaluations, known_radius, work, np.empty((2, _MEMORY)))
    return ends, values


@jit_leaf
def _optimise_all(
    target: Target,
    points: Floats,
    values: Floats,
    evaluations: int,
    known_radius: float,
    work: Floats,
    pairs: Floats,
) -> None:
    for row in range(len(points)):
        values[row] = _optimise(target, points[row], evaluations, known_radius, work, pairs)


@jit_leaf
def _optimise(
    target: Target, z: Floats, evaluations: int, known_radius: float, work: Floats, pairs: Floats
) -> float:
    gradient, direction, trial, trial_gradient = work[0], work[1], work[2], work[3]
    moves, changes = work[4 : 4 + _MEMORY], work[4 + _MEMORY :]
    value = value_and_gradient(target, z, gradient)
    count, small_gains = 0, 0
    while evaluations > 0 and small_gains < 2 and dot(z, z) >= known_radius * known_radius:
        _direction(gradient, moves, changes, pairs, count, direction)
        slope = dot(gradient, direction)
        if not 0 < slope < math.inf:
            break
        # Look for a step that gains enough (else `high` falls) and flattens the slope (else `low` rises).
        low, high, length, gained = 0.0, math.inf, 1.0, -math.inf
        for _ in range(_LINE_SEARCH_TRIES):
            for i in range(len(z)):
                trial[i] = z[i] + length * direction[i]
            gained = value_and_gradient(target, trial, trial_gradient) - value
            slope_there = dot(trial_gradient, direction)
            evaluations -= 1
            if not (gained >= _SUFFICIENT_GAIN * length * slope and math.isfinite(slope_there)):
                high, gained = length, -math.inf
                if length * slope < _ENOUGH_GAIN:
                    break
            elif slope_there > _CURVATURE * slope and high == math.inf:
                low = length
            else:
                break
            length = 4 * length if high == math.inf else low + (high - low) / (2 if low else 5)
        if gained == -math.inf:
            break
        slot = count % _MEMORY
        if slope_there < slope:
            for i in range(len(z)):
                moves[slot, i], changes[slot, i] = trial[i] - z[i], gradient[i] - trial_gradient[i]
            pairs[0, slot] = dot(moves[slot], changes[slot])
            count += 1
        copy(trial, z)
        copy(trial_gradient, gradient)
        value += gained
        small_gains = small_gains + 1 if gained < _ENOUGH_GAIN else 0
    return value_and_gradient(target, z, gradient)


@jit_leaf
def _direction(
    gradient: Floats, moves: Floats, changes: Floats, pairs: Floats, count: int, direction: Floats
) -> None:
    """The two-loop recursion. With nothing remembered yet, the gradient, shortened if it is long."""
    copy(gradient, direction)
    oldest = max(count - _MEMORY, 0)
    for number in range(count - 1, oldest - 1, -1):
        slot = number % _MEMORY
        share = pairs[1, slot] = dot(moves[slot], direction) / pairs[0, slot]
        for i in range(len(direction)):
            direction[i] -= share * changes[slot, i]
    slot = (count - 1) % _MEMORY
    if count:
        scale = pairs[0, slot] / dot(changes[slot], changes[slot])
    else:
        scale = min(1.0, 1 / math.sqrt(dot(gradient, gradient) + 1e-300))
    for i in range(len(direction)):
        direction[i] *= scale
    for number in range(oldest, count):
        slot = number % _MEMORY
        share = pairs[1, slot] - dot(changes[slot], direction) / pairs[0, slot]
        for i in range(len(direction)):
            direction[i] += share * moves[slot, i]
