"""Makes steps on a likelihood's expansion exact, by a test that looks at a few rows.

After a step that is reversible for the expansion, row i's remainder has changed by Δᵢ, and |Δᵢ| has a bound
bᵢ. Draw a Poisson count for each row, with the mean φᵢ = bᵢ − max(Δᵢ, 0). The way back has φᵢ + Δᵢ, so
keeping the step with the probability min(1, Π (1 + Δᵢ / φᵢ)^count) is Metropolis–Hastings for the posterior.
Nearly all counts are 0. Prado, Nemeth and Sherlock (2024), "Metropolis–Hastings with scalable subsampling".
"""

import math

import numpy as np

from mixwell.inference.kernels import statistics as stat
from mixwell.inference.target import copy, dot, place
from mixwell.numerics.arrays import Floats
from mixwell.numerics.density import Remainder
from mixwell.numerics.jit import jit_inline, jit_leaf

NO_REMAINDER = Remainder(np.empty(0), np.empty((0, 0)), np.empty((0, 0)), np.empty((0, 0)), 0.0, False)
# Rows of `work`. The first two hold the point before the step.
_POSITION, _OLD, _NEW, WORK_ROWS = range(2, 6)
_PREDICTOR, _TRIALS, _CUMULATIVE = range(3)


@jit_leaf
def save(point: Floats, work: Floats) -> None:
    copy(point[0], work[0])
    copy(point[1], work[1])


@jit_leaf
def correct(
    remainder: Remainder,
    table: Floats,
    point: Floats,
    statistics: Floats,
    value_before: float,
    work: Floats,
    rng: np.random.Generator,
) -> None:
    """After a step from the point that was saved: takes it back, unless the rows accept it."""
    reach = _offset(remainder, table, work[0], work, _OLD) + _offset(remainder, table, point[0], work, _NEW)
    if not _accepts(remainder, work[_OLD], work[_NEW], reach, rng):
        copy(work[0], point[0])
        copy(work[1], point[1])
        statistics[stat.LP], statistics[stat.ACCEPTANCE], statistics[stat.MOVED] = value_before, 0.0, 0.0


@jit_inline
def _offset(remainder: Remainder, table: Floats, z: Floats, work: Floats, row: int) -> float:
    """Leaves δ in a row of `work`, and gives the factor by which the rows' bounds hold there."""
    position, offset = work[_POSITION], work[row]
    place(table, z, position)
    for i in range(len(z)):
        position[i] -= remainder.centre[i]
    for i in range(len(z)):
        offset[i] = dot(remainder.whitening[i], position)
    distance = math.sqrt(dot(offset, offset))
    return distance**3 * math.exp(remainder.longest * distance)


@jit_inline
def _accepts(remainder: Remainder, old: Floats, new: Floats, reach: float, rng: np.random.Generator) -> bool:
    cumulative = remainder.figures[_CUMULATIVE]
    rate = reach * cumulative[-1]
    # This far out, the usual test on all rows is cheaper. The choice is the same for the way back.
    if not rate < len(cumulative):
        loss = 0.0
        for row in range(len(cumulative)):
            loss += _of_row(remainder, row, old) - _of_row(remainder, row, new)
        return loss < rng.standard_exponential()
    # Each row owns a stretch of a Poisson process, as long as its bound. Events in the last φ of it count.
    event, log_ratio = rng.standard_exponential() / reach, 0.0
    while event < cumulative[-1]:
        row = int(np.searchsorted(cumulative, event, side="right"))
        gain = _of_row(remainder, row, new) - _of_row(remainder, row, old)
        mean = (cumulative[row] - (cumulative[row - 1] if row else 0.0)) * reach - max(gain, 0.0)
        if (cumulative[row] - event) * reach < mean:
            log_ratio += math.log1p(max(gain / mean, -1.0))
        event += rng.standard_exponential() / reach
    return -log_ratio < rng.standard_exponential()


@jit_inline
def _of_row(remainder: Remainder, row: int, offset: Floats) -> float:
    predictor, change = remainder.figures[_PREDICTOR, row], dot(remainder.rows[row], offset)
    if remainder.is_logistic:
        # A(η) − A(−η) is linear, so the remainder is that of the mirror image, where no digits are lost.
        change, mean = change if predictor < 0 else -change, 1 / (1 + math.exp(abs(predictor)))
        rest = math.log1p(mean * math.expm1(change)) - mean * change * (1 + (1 - mean) * change / 2)
    else:
        rest = math.exp(predictor) * (math.expm1(change) - change * (1 + change / 2))
    return float(-remainder.figures[_TRIALS, row] * rest)
