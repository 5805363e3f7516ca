"""The loop that every kernel runs in: it jumps between modes, keeps draws and tunes the step size.

A kernel is a module with three names:

- `step(target, point, step_size, rng, work, memory, statistics)` moves `point`, whose rows are a whitened
  position and its gradient. It overwrites `statistics`, whose LP belongs to that point, and does no tuning.
  `memory` is for any state and settings of its own. For jumps and subsampling, a step must be reversible.
- `WORK_ROWS` is the number of rows of scratch space that it needs in `work`.
- `run(block, rng)` is `run_steps(step, block, rng)`. Each kernel has its own, so that numba can cache it.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mixwell.inference.kernels import jumps, subsampling
from mixwell.inference.kernels import statistics as stat
from mixwell.inference.target import Target, copy, value_and_gradient
from mixwell.numerics.arrays import Floats
from mixwell.numerics.density import Remainder
from mixwell.numerics.jit import jit_inline, jit_template

Step = Callable[[Target, Floats, float, np.random.Generator, Floats, Floats, Floats], None]

PROPOSAL = 0
"""The row of `work` in which a kernel that can keep its proposals leaves each."""

# Places in a chain's `tuning`.
LOG_STEP, MEAN_LOG_STEP, ACCEPTANCE_SINCE_KEPT = range(3)
_GAIN_DECAY = 0.6


class Block(NamedTuple):
    """The steps from `first` to `stop` of a window of `steps`, with the chain's state and room for output."""

    modes: jumps.Modes
    remainder: Remainder
    remainder_work: Floats
    first: int
    stop: int
    steps: int
    thin: int
    evaluations: float
    """The block ends early once it has spent this many."""
    target_accept: float
    max_step_size: float
    point: Floats
    memory: Floats
    tuning: Floats
    last: Floats
    totals: Floats
    work: Floats
    kept: Floats
    proposals: Floats


@jit_template
def run_steps(transition: Step, block: Block, rng: np.random.Generator) -> int:
    """Gives the number of steps that the window has had by the end of the block."""
    point, tuning, last, totals = block.point, block.tuning, block.last, block.totals
    first, thin, proposals, dimension = block.first, block.thin, block.proposals, point.shape[1]
    modes, several = block.modes, len(block.modes.tables) > 1
    subsampled = len(block.remainder.rows) > 0
    if first == 0:
        last[stat.LP] = value_and_gradient(jumps.target_in(modes, 0), point[0], point[1])
    step, row, until_kept, step_size = first, 0, thin - first % thin, math.exp(tuning[LOG_STEP])
    evaluations_left = block.evaluations
    while step < block.stop and evaluations_left > 0:
        if len(proposals):
            copy(point[0], proposals[step - first])
        if several:
            jumps.choose_label(modes, point, last, step == first, rng)
        before, target = last[stat.LP], jumps.target_in(modes, int(last[stat.MODE]))
        if subsampled:
            subsampling.save(point, block.remainder_work)
        transition(target, point, step_size, rng, block.work, block.memory, last)
        if subsampled:
            subsampling.correct(block.remainder, target.table, point, last, before, block.remainder_work, rng)
        if several:
            jumps.correct_and_jump(modes, point, last, before, rng)
        if len(proposals):
            record = proposals[step - first]
            copy(block.work[PROPOSAL], record[dimension:])
            record[-2], record[-1] = last[stat.MOVED], last[stat.PROPOSAL_LP]
        last[stat.STEP_SIZE] = step_size
        for i in range(stat.COUNT):
            totals[i] += last[i]
        evaluations_left -= last[stat.EVALUATIONS]
        tuning[ACCEPTANCE_SINCE_KEPT] += last[stat.ACCEPTANCE]
        step += 1
        until_kept -= 1
        if until_kept == 0:
            _keep(point, last, tuning[ACCEPTANCE_SINCE_KEPT] / thin, block.kept[row])
            row, until_kept, tuning[ACCEPTANCE_SINCE_KEPT] = row + 1, thin, 0.0
        if block.target_accept > 0:
            excess = last[stat.ACCEPTANCE] - block.target_accept
            step_size = _tune(tuning, excess, step, block.steps, block.max_step_size)
    return step


@jit_inline
def _keep(point: Floats, statistics: Floats, acceptance: float, row: Floats) -> None:
    copy(statistics, row)
    row[stat.ACCEPTANCE] = acceptance
    copy(point[0], row[stat.COUNT :])
    if len(row) > stat.COUNT + point.shape[1]:
        copy(point[1], row[stat.COUNT + point.shape[1] :])


@jit_inline
def _tune(tuning: Floats, excess_acceptance: float, step: int, steps: int, largest: float) -> float:
    """Robbins and Monro (1951): too many acceptances make the step larger, by less and less.

    The mean, which the next window starts from, leaves out the first third of this one.
    """
    tuning[LOG_STEP] = min(tuning[LOG_STEP] + step**-_GAIN_DECAY * excess_acceptance, math.log(largest))
    tuning[MEAN_LOG_STEP] += (tuning[LOG_STEP] - tuning[MEAN_LOG_STEP]) / max(step - steps // 3, 1)
    return math.exp(tuning[LOG_STEP])
