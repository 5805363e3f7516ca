"""Non-reversible parallel tempering (Syed, Bouchard-Côté, Deligiannidis and Doucet, 2022).

A chain is a ladder of replicas. The one at level β has the density q^(1 − β) π^β, between a wide reference q,
which is drawn from exactly, and the posterior π. The reference is Student's t in each whitened coordinate.
A step moves each replica by slice sampling (Neal, 2003), which needs no gradient, and then swaps neighbours,
the even pairs and the odd in turn.
"""

import math

import numpy as np

from mixwell.inference.kernels import ladder
from mixwell.inference.kernels import statistics as stat
from mixwell.inference.kernels.loop import Block, run_steps
from mixwell.inference.target import Target, copy, value_at
from mixwell.numerics.arrays import Floats
from mixwell.numerics.jit import jit_inline, jit_leaf

WORK_ROWS = 2
_DEGREES_OF_FREEDOM = 4
# Now and then a slice starts far wider, so that it can leave a narrow part for a wide one.
_WIDE_SHARE, _WIDENING = 0.1, 30.0
_MOST_SHRINKS = 100


@jit_inline
def _log_reference(z: Floats) -> float:
    total = 0.0
    for i in range(len(z)):
        total += math.log(_DEGREES_OF_FREEDOM + z[i] * z[i])
    return -(_DEGREES_OF_FREEDOM + 1) / 2 * total


@jit_leaf
def _slice(
    target: Target,
    level: Floats,
    direction: Floats,
    width: float,
    rng: np.random.Generator,
    trial: Floats,
    statistics: Floats,
) -> float:
    """Moves a replica along a direction, by shrinking an interval of this width. Gives the distance."""
    z, beta = level[ladder.POINT : ladder.POINT + len(trial)], level[ladder.BETA]
    height = beta * level[ladder.LP] + (1 - beta) * level[ladder.LQ] - rng.standard_exponential()
    low = -width * rng.random()
    high = low + width
    for _ in range(_MOST_SHRINKS):
        distance = low + (high - low) * rng.random()
        for i in range(len(z)):
            trial[i] = z[i] + distance * direction[i]
        lp, lq = value_at(target, trial), _log_reference(trial)
        statistics[stat.EVALUATIONS] += 1
        if beta * lp + (1 - beta) * lq > height:
            copy(trial, z)
            level[ladder.LP], level[ladder.LQ] = lp, lq
            return abs(distance)
        low, high = (distance, high) if distance < 0 else (low, distance)
    return 0.0


@jit_leaf
def step(
    target: Target,
    point: Floats,
    step_size: float,
    rng: np.random.Generator,
    work: Floats,
    memory: Floats,
    statistics: Floats,
) -> None:
    d = point.shape[1]
    directions, levels, end = memory[: 2 * d], memory[2 * d :], ladder.POINT + d
    scan, top = int(levels[0, ladder.SCANS]), levels[len(levels) - 1]
    statistics[stat.EVALUATIONS] = 1
    for i in range(d):
        levels[0, ladder.POINT + i] = rng.standard_t(_DEGREES_OF_FREEDOM)
    levels[0, ladder.FROM_REFERENCE] = 1
    for n in range(len(levels) if scan == 0 else 1):
        z = levels[n, ladder.POINT : end]
        lp = value_at(target, z)
        levels[n, ladder.LP], levels[n, ladder.LQ] = lp if lp > -math.inf else -math.inf, _log_reference(z)

    # Along the coordinates for two scans, and then along the posterior's principal axes for two.
    first = d * (scan // 2 % 2)
    for n in range(1, len(levels)):
        level = levels[n]
        for k in range(first, first + d):
            width = level[end + k] * (_WIDENING if rng.random() < _WIDE_SHARE else 1.0)
            distance = _slice(target, level, directions[k], width, rng, work[0], statistics)
            level[end + 2 * d + k] += distance

    rejected = 0.0
    for n in range(len(levels) - 1):
        cool, hot = levels[n + 1], levels[n]
        gain = hot[ladder.LP] - hot[ladder.LQ] - cool[ladder.LP] + cool[ladder.LQ]
        acceptance = math.exp(min((cool[ladder.BETA] - hot[ladder.BETA]) * gain, 0.0))
        hot[ladder.REJECTIONS] += 1 - acceptance
        rejected += 1 - acceptance
        if n % 2 == scan % 2 and rng.random() < acceptance:
            for i in range(ladder.FROM_REFERENCE, end):
                cool[i], hot[i] = hot[i], cool[i]
    statistics[stat.ROUND_TRIPS], top[ladder.FROM_REFERENCE] = top[ladder.FROM_REFERENCE], 0
    levels[0, ladder.SCANS] += 1
    copy(top[ladder.POINT : end], point[0])
    statistics[stat.LP], statistics[stat.MOVED] = top[ladder.LP], 1
    statistics[stat.ACCEPTANCE] = 1 - rejected / (len(levels) - 1)


@jit_leaf
def run(block: Block, rng: np.random.Generator) -> int:
    return run_steps(step, block, rng)
