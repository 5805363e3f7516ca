"""Metropolis updates of whole numbers, between No-U-Turn steps on the real ones.

A whole number on its own is often trapped: an indicator cannot come on while its coefficient wanders over a
wide prior. So each change draws the partners anew, as a reversible jump does (Green, 1995), from their
distribution under the new value. Some moves refit neighbours too, or change two whole numbers, as correlated
predictors need.

The window's preconditioner must be the identity. The real numbers have scales in the chain's memory instead,
which follow the whole ones. `partners.py` lays that memory out.
"""

import math

import numpy as np

from mixwell.inference.kernels import nuts, partners, refit
from mixwell.inference.kernels import statistics as stat
from mixwell.inference.kernels.loop import Block, run_steps
from mixwell.inference.kernels.partners import CENTRE, IS_WHOLE, LOWER, NEXT, NONE, SCALE, UPPER
from mixwell.inference.target import DIAGONAL_ROWS, Target, copy, set_diagonal
from mixwell.numerics.arrays import Floats, Ints
from mixwell.numerics.direct_call import call_density
from mixwell.numerics.jit import jit, jit_inline, jit_leaf

# Rows of `work`. A refit takes the first two.
_PROPOSAL, _GRADIENT, _SCALES, _POINT, _TABLE = 2, 3, 4, 5, 7
_NUTS = _TABLE + DIAGONAL_ROWS
WORK_ROWS = _NUTS + nuts.WORK_ROWS

# After its sweep, a step has a joint move for every second whole number, and at least this many.
_FEWEST_JOINT_MOVES = 8
_FIRST_GAIN, _GAIN_STEPS, _MOST_EXCESS = 0.3, 15.0, 4.0


@jit_leaf
def _other_value(memory: Floats, position: Floats, whole: int, rng: np.random.Generator) -> float:
    """Symmetric. Steps are of every size, and wrap round the ends of a range."""
    lower, longest = memory[LOWER, whole], memory[partners.LONGEST_STEP, whole]
    size = 1.0 if longest <= 1 else math.floor((longest + 1) ** rng.random())
    value, count = position[whole] + (size if rng.random() < 0.5 else -size), memory[UPPER, whole] - lower + 1
    return float(lower + (value - lower) % count if count < math.inf else value)


@jit_inline
def _add(reals: Ints, count: int, real: int) -> int:
    for i in range(count):
        if reals[i] == real:
            return count
    if real == NONE or count == len(reals):
        return count
    reals[count] = real
    return count + 1


@jit_leaf
def _add_partners(memory: Floats, reals: Ints, count: int, whole: int) -> int:
    real = int(memory[NEXT, whole])
    while real != NONE and count < len(reals):
        count, real = _add(reals, count, real), int(memory[NEXT, real])
    return count


@jit_leaf
def _move(
    target: Target,
    position: Floats,
    changed: tuple[int, int],
    reals: Ints,
    rng: np.random.Generator,
    work: Floats,
    memory: Floats,
    fit: Floats,
    statistics: Floats,
) -> None:
    """Proposes new values for one whole number or two, and for these real ones."""
    proposal, log_ratio = work[_PROPOSAL], -statistics[stat.LP]
    copy(position, proposal)
    for whole in changed:
        proposal[whole] = _other_value(memory, position, whole, rng)
    if len(reals):
        evaluations = refit.approximate(target, memory, proposal, reals, fit, work)
        statistics[stat.EVALUATIONS] += max(evaluations, 1)
        if not evaluations:
            return
        refit.draw(fit, reals, proposal, rng)
        log_ratio -= refit.log_density(fit, reals, proposal)
    value = call_density(target.function, target.data, proposal, work[_GRADIENT])
    statistics[stat.EVALUATIONS] += 1
    if not math.isfinite(value):
        return
    if len(reals):
        evaluations = refit.approximate(target, memory, position, reals, fit, work)
        statistics[stat.EVALUATIONS] += max(evaluations, 1)
        log_ratio += refit.log_density(fit, reals, position) if evaluations else -math.inf
    # Metropolis would always swap two values that are equally likely, and so a whole sweep could only
    # alternate.
    chance = math.exp(min(log_ratio + value, 0.0)) * (1 - 0.1 * math.exp(-abs(log_ratio + value)))
    if rng.random() < chance:
        copy(proposal, position)
        statistics[stat.LP] = value


@jit_leaf
def _choose_joint_move(
    memory: Floats, wholes: Ints, reals: Ints, moves: int, rng: np.random.Generator
) -> tuple[int, int, int]:
    """Two whole numbers, perhaps the same, and how many `reals` go with them. It ignores the position."""
    place = int(rng.random() * len(wholes))
    first = second = wholes[place]
    count, is_pair = _add_partners(memory, reals, 0, first), rng.random() < 0.5
    rank = int((partners.MOST_NEIGHBOURS + 1) ** (rng.random() ** 2)) - 1
    neighbour = int(memory[partners.NEIGHBOURS + rank, first])
    if is_pair and count and neighbour != NONE and memory[partners.OWNER, neighbour] != NONE:
        second = int(memory[partners.OWNER, neighbour])
    elif is_pair:
        second = wholes[(place + 1) % len(wholes) if rng.random() < 0.5 else int(rng.random() * len(wholes))]
    count = _add_partners(memory, reals, count, second)
    # Where many whole numbers share the same few reals, each has little effect on them.
    if count or rng.random() * moves < _FEWEST_JOINT_MOVES:
        nearest = int((partners.MOST_NEIGHBOURS + 2) ** (rng.random() ** 1.5)) - (1 if is_pair else 0)
        for rank in range(min(nearest, partners.MOST_NEIGHBOURS)):
            count = _add(reals, count, int(memory[partners.NEIGHBOURS + rank, first]))
    return first, second, count


@jit_leaf
def _move_reals(
    target: Target,
    position: Floats,
    step_size: float,
    rng: np.random.Generator,
    work: Floats,
    memory: Floats,
    statistics: Floats,
) -> None:
    scales, point, table = work[_SCALES], work[_POINT:_TABLE], work[_TABLE:_NUTS]
    call_density(target.function, target.data, position, point[1])
    for i in range(len(position)):
        scales[i] = 0.0 if memory[IS_WHOLE, i] else memory[SCALE + refit.side(memory, position, i), i]
        point[0, i], point[1, i] = 0.0, point[1, i] * scales[i]
    set_diagonal(table, position, scales)
    scaled = Target(target.function, target.data, table)
    nuts.step(scaled, point, step_size, rng, work[_NUTS:], memory, statistics)
    for i in range(len(position)):
        position[i] += scales[i] * point[0, i]
    steps = memory[partners.STEPS_DONE, 0]
    if steps < memory[partners.STEPS_TO_LEARN, 0]:
        memory[partners.STEPS_DONE, 0] += 1
        # Under a normal distribution, the gradient in units of the sd has a mean square of 1.
        gain = _FIRST_GAIN / (1 + steps / _GAIN_STEPS)
        for i in range(len(position)):
            if scales[i] and math.isfinite(point[1, i]):
                row = refit.side(memory, position, i)
                memory[SCALE + row, i] *= math.exp(-gain * min(point[1, i] ** 2 - 1, _MOST_EXCESS) / 2)
                memory[CENTRE + row, i] += gain * (position[i] - memory[CENTRE + row, i])


@jit
def step(
    target: Target,
    point: Floats,
    step_size: float,
    rng: np.random.Generator,
    work: Floats,
    memory: Floats,
    statistics: Floats,
) -> None:
    position, wholes = point[0], np.flatnonzero(memory[IS_WHOLE])
    reals, fit = np.empty(refit.MOST_REFITTED, np.int64), np.empty((refit.FIT_ROWS, refit.MOST_REFITTED))
    if len(wholes) < len(position):
        _move_reals(target, position, step_size, rng, work, memory, statistics)
    else:
        statistics[stat.ACCEPTANCE], statistics[stat.EVALUATIONS] = 1, 0
        statistics[stat.ENERGY] = -statistics[stat.LP]
    moves = max(len(wholes) // 2, _FEWEST_JOINT_MOVES)
    for number in range(len(wholes) + moves):
        if number < len(wholes):
            first = second = wholes[number]
            count = _add_partners(memory, reals, 0, first)
        else:
            first, second, count = _choose_joint_move(memory, wholes, reals, moves, rng)
        _move(target, position, (first, second), reals[:count], rng, work, memory, fit, statistics)


@jit_leaf
def run(block: Block, rng: np.random.Generator) -> int:
    return run_steps(step, block, rng)
