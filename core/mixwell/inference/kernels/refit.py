"""A normal approximation to some real numbers given all else, by Newton's method, as a proposal for them.

It never looks at where those numbers are, so a move that draws from it can be undone with a known
probability.
"""

import math

import numpy as np

from mixwell.inference.kernels.partners import CENTRE, LOWER, NONE, OWNER, SCALE
from mixwell.inference.target import Target, copy
from mixwell.numerics.arrays import Floats, Ints
from mixwell.numerics.direct_call import call_density
from mixwell.numerics.jit import jit_inline, jit_leaf

MOST_REFITTED = 32
# Rows of a fit. The Cholesky factor of the precision comes first.
_MEAN, _SLOPE, _STEP = range(MOST_REFITTED, MOST_REFITTED + 3)
FIT_ROWS = _STEP + 1

_MOST_ITERATIONS, _MOST_HALVINGS = 8, 8
# A Newton step that is shorter than this many sds, squared, for each number is the last.
_LAST_STEP = 4.0


@jit_inline
def side(memory: Floats, position: Floats, real: int) -> int:
    """Which of its two scales and centres a real number has here."""
    owner = int(memory[OWNER, real])
    return 1 if owner != NONE and position[owner] > memory[LOWER, owner] else 0


@jit_leaf
def _factor(
    target: Target, memory: Floats, point: Floats, gradient: Floats, reals: Ints, fit: Floats
) -> None:
    """From differences of the gradient. Where the density is not concave, a number's own scale stands in."""
    for i in range(len(reals)):
        scale = memory[SCALE + side(memory, point, reals[i]), reals[i]]
        point[reals[i]] = fit[_MEAN, i] + scale
        call_density(target.function, target.data, point, gradient)
        point[reals[i]] = fit[_MEAN, i]
        for j in range(i + 1):
            rest = (fit[_SLOPE, j] - gradient[reals[j]]) / scale
            for k in range(j):
                rest -= fit[i, k] * fit[j, k]
            if j < i:
                fit[i, j] = rest / fit[j, j]
            elif 0 < rest < math.inf:
                fit[i, i] = math.sqrt(rest)
            else:
                for k in range(i):
                    fit[i, k] = 0.0
                fit[i, i] = 1 / scale


@jit_inline
def _solve_upper(fit: Floats, count: int) -> None:
    for i in range(count - 1, -1, -1):
        for k in range(i + 1, count):
            fit[_STEP, i] -= fit[k, i] * fit[_STEP, k]
        fit[_STEP, i] /= fit[i, i]


@jit_leaf
def _is_last_step(fit: Floats, count: int) -> bool:
    """Leaves the Newton step in the fit."""
    length = 0.0
    for i in range(count):
        rest = fit[_SLOPE, i]
        for k in range(i):
            rest -= fit[i, k] * fit[_STEP, k]
        fit[_STEP, i] = rest / fit[i, i]
        length += fit[_STEP, i] ** 2
    _solve_upper(fit, count)
    return length < _LAST_STEP * count


@jit_leaf
def approximate(
    target: Target, memory: Floats, position: Floats, reals: Ints, fit: Floats, work: Floats
) -> int:
    """Gives the number of densities that it took, or 0 if it found no approximation."""
    point, gradient, count = work[0], work[1], len(reals)
    copy(position, point)
    for i in range(count):
        point[reals[i]] = fit[_MEAN, i] = memory[CENTRE + side(memory, point, reals[i]), reals[i]]
    value, evaluations = call_density(target.function, target.data, point, gradient), 1
    if not math.isfinite(value):
        return 0
    for i in range(count):
        fit[_SLOPE, i] = gradient[reals[i]]
    for _ in range(_MOST_ITERATIONS):
        _factor(target, memory, point, gradient, reals, fit)
        evaluations += count
        if _is_last_step(fit, count):
            break
        share, reached = 1.0, -math.inf
        for _ in range(_MOST_HALVINGS):
            for i in range(count):
                point[reals[i]] = fit[_MEAN, i] + share * fit[_STEP, i]
            reached, evaluations = (
                call_density(target.function, target.data, point, gradient),
                evaluations + 1,
            )
            if value < reached < math.inf:
                break
            share /= 4
        if not value < reached < math.inf:
            return evaluations
        value = reached
        for i in range(count):
            fit[_MEAN, i], fit[_SLOPE, i] = point[reals[i]], gradient[reals[i]]
        # If one step was enough, the density is as good as normal, and its curvature has not changed.
        if _is_last_step(fit, count) and evaluations == count + 2:
            break
    for i in range(count):
        fit[_MEAN, i] += fit[_STEP, i]
    return evaluations


@jit_leaf
def draw(fit: Floats, reals: Ints, position: Floats, rng: np.random.Generator) -> None:
    for i in range(len(reals)):
        fit[_STEP, i] = rng.standard_normal()
    _solve_upper(fit, len(reals))
    for i in range(len(reals)):
        position[reals[i]] = fit[_MEAN, i] + fit[_STEP, i]


@jit_leaf
def log_density(fit: Floats, reals: Ints, position: Floats) -> float:
    """Up to a constant that depends only on how many numbers there are."""
    total = 0.0
    for i in range(len(reals)):
        z = 0.0
        for k in range(i, len(reals)):
            z += fit[k, i] * (position[reals[k]] - fit[_MEAN, k])
        total += math.log(fit[i, i]) - z * z / 2
    return total
