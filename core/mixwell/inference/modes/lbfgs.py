"""Maximises a log density by L-BFGS (Liu and Nocedal, 1989), from many starts in one call."""

import math
from typing import NamedTuple

import numpy as np

from mixwell.inference.target import Target, copy, dot, longest_move, value_and_gradient
from mixwell.numerics.arrays import Floats, Ints
from mixwell.numerics.jit import jit_inline, jit_leaf

CONVERGED, AT_ORIGIN, AT_WALL, UNFINISHED = range(4)
"""How a run ended. At a wall, the density is zero or undefined just beyond; unfinished includes a kink."""

_MEMORY = 8
_ENOUGH_GAIN = 1e-7
# A run has converged if its next step promises no more than this.
_CONVERGED_GAIN = 1e-2
_LINE_SEARCH_TRIES = 30
# Wolfe's conditions: the shares of the first slope that a step must gain, and may leave.
_SUFFICIENT_GAIN, _CURVATURE = 1e-4, 0.9


class Ends(NamedTuple):
    points: Floats
    values: Floats
    status: Ints
    evaluations: int
    """Over all runs."""


def optimise(
    target: Target,
    points: Floats,
    evaluations: int,
    *,
    known_radius: float = 0.0,
    max_move: float = math.inf,
    held: Floats | None = None,
) -> Ends:
    """From each whitened point, with at most so many evaluations each.

    A run stops within `known_radius` of the origin. No step moves a coordinate by much more than `max_move`.
    `held` has orthonormal vectors for each point, along which it does not move.
    """
    ends = np.array(points, order="C")
    values, status = np.empty(len(ends)), np.empty(len(ends), np.int64)
    held = np.empty((len(ends), 0, ends.shape[1])) if held is None else np.ascontiguousarray(held)
    # Twice as many pairs as dimensions tell all that there is to know of the curvature.
    memory = min(_MEMORY, 2 * ends.shape[1])
    work = (np.empty((2 * memory + 4, ends.shape[1])), np.empty((2, memory)))
    spent = _optimise_all(target, ends, held, (evaluations, known_radius, max_move), work, values, status)
    return Ends(ends, values, status, spent)


@jit_leaf
def _optimise_all(
    target: Target,
    points: Floats,
    held: Floats,
    limits: tuple[int, float, float],
    work: tuple[Floats, Floats],
    values: Floats,
    status: Ints,
) -> int:
    spent = 0
    for row in range(len(points)):
        values[row], status[row], used = _optimise(target, points[row], held[row], limits, work[0], work[1])
        spent += used
    return spent


@jit_inline
def _evaluate(target: Target, z: Floats, held: Floats, gradient: Floats) -> float:
    value = value_and_gradient(target, z, gradient)
    for k in range(len(held)):
        along = dot(held[k], gradient)
        for i in range(len(gradient)):
            gradient[i] -= along * held[k, i]
    return value


@jit_leaf
def _optimise(
    target: Target, z: Floats, held: Floats, limits: tuple[int, float, float], work: Floats, pairs: Floats
) -> tuple[float, int, int]:
    allowed, known_radius, max_move = limits
    gradient, direction, trial, trial_gradient = work[0], work[1], work[2], work[3]
    memory = pairs.shape[1]
    moves, changes = work[4 : 4 + memory], work[4 + memory :]
    value = _evaluate(target, z, held, gradient)
    used, count, small_gains, slope, met_wall = 1, 0, 0, math.inf, False
    while used < allowed and small_gains < 2 and value > -math.inf:
        if dot(z, z) < known_radius * known_radius:
            return value, AT_ORIGIN, used
        _direction(gradient, moves, changes, pairs, count, direction)
        slope = dot(gradient, direction)
        if not 0 < slope < math.inf:
            break
        # Look for a step that gains enough (else `high` falls) and flattens the slope (else `low` rises).
        longest = max_move / longest_move(target, direction) if max_move < math.inf else math.inf
        low, high, length, gained, met_wall = 0.0, math.inf, min(1.0, longest), -math.inf, False
        for _ in range(_LINE_SEARCH_TRIES):
            for i in range(len(z)):
                trial[i] = z[i] + length * direction[i]
            reached = _evaluate(target, trial, held, trial_gradient)
            gained, slope_there, used = reached - value, dot(trial_gradient, direction), used + 1
            if not (gained >= _SUFFICIENT_GAIN * length * slope and math.isfinite(slope_there)):
                high, gained, met_wall = length, -math.inf, not reached > -math.inf
                if length * slope < _ENOUGH_GAIN:
                    break
            elif slope_there > _CURVATURE * slope and high == math.inf and length < longest:
                low = length
            else:
                break
            length = min(4 * length, longest) if high == math.inf else low + (high - low) / (2 if low else 5)
        if gained == -math.inf:
            break
        if slope_there < slope:
            slot = count % memory
            for i in range(len(z)):
                moves[slot, i], changes[slot, i] = trial[i] - z[i], gradient[i] - trial_gradient[i]
            pairs[0, slot] = 1 / dot(moves[slot], changes[slot])
            count += 1
        copy(trial, z)
        copy(trial_gradient, gradient)
        value = reached
        small_gains = small_gains + 1 if gained < _ENOUGH_GAIN else 0
    if used >= allowed:
        return value, UNFINISHED, used
    return value, AT_WALL if met_wall else CONVERGED if slope < _CONVERGED_GAIN else UNFINISHED, used


@jit_leaf
def _direction(
    gradient: Floats, moves: Floats, changes: Floats, pairs: Floats, count: int, direction: Floats
) -> None:
    """The two-loop recursion. With nothing remembered yet, the gradient, shortened if it is long."""
    copy(gradient, direction)
    memory = pairs.shape[1]
    slot = count % memory
    newest = slot - 1 if slot else memory - 1
    for _ in range(min(count, memory)):
        slot = slot - 1 if slot else memory - 1
        share = pairs[1, slot] = dot(moves[slot], direction) * pairs[0, slot]
        for i in range(len(direction)):
            direction[i] -= share * changes[slot, i]
    if count:
        scale = 1 / (pairs[0, newest] * dot(changes[newest], changes[newest]))
    else:
        scale = min(1.0, 1 / math.sqrt(dot(gradient, gradient) + 1e-300))
    for i in range(len(direction)):
        direction[i] *= scale
    for _ in range(min(count, memory)):
        share = pairs[1, slot] - dot(changes[slot], direction) * pairs[0, slot]
        for i in range(len(direction)):
            direction[i] += share * moves[slot, i]
        slot = slot + 1 if slot + 1 < memory else 0
