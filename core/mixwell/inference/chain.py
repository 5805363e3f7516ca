"""A chain: a small state that can be stored, and `advance`, which takes it a block of steps further."""

import math
import threading
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mixwell.inference import nuts, rotation, walk
from mixwell.inference import statistics as stat
from mixwell.inference.frame import Frame
from mixwell.inference.target import Target, copy, cost_of, target_of, value_and_gradient
from mixwell.numerics.arrays import Floats
from mixwell.numerics.density import Density
from mixwell.numerics.jit import jit_inline, jit_leaf
from mixwell.storage.states import Array

WALK, ROTATION, NUTS = range(3)
_WORK_ROWS = (walk.WORK_ROWS, rotation.WORK_ROWS, nuts.WORK_ROWS)

# Blocks end by counts and never by the clock, so slicing a run differently cannot change a digit.
_BLOCK_OPERATIONS = 4e8
_BLOCK_VALUES = 2**19

# Places in `Chain.tuning`.
_LOG_STEP, _MEAN_LOG_STEP, _ACCEPTANCE_SINCE_KEPT = range(3)


@dataclass(frozen=True)
class Stretch:
    """A number of steps with one kernel in one frame."""

    kernel: int
    frame: Frame
    steps: int
    thin: int = 1
    target_accept: float = 0.0
    """What the step size is tuned towards; with 0 it stays as it is."""
    keep_gradients: bool = False
    keep_proposals: bool = False


@dataclass
class Chain:
    stretch: Stretch
    point: Array
    """The whitened position and, once the chain has started, its gradient."""
    tuning: Array
    random_state: tuple[int, int]
    step: int = 0
    last: Array = field(default_factory=lambda: np.zeros(stat.COUNT))
    totals: Array = field(default_factory=lambda: np.zeros(stat.COUNT))
    """Each statistic, summed over the steps so far."""

    @staticmethod
    def at(stretch: Stretch, z: Floats, step_size: float, random_state: tuple[int, int]) -> "Chain":
        point = np.zeros((2, len(z)))
        point[0] = z
        return Chain(stretch, point, np.array([math.log(step_size)] * 2 + [0.0]), random_state)

    @property
    def done(self) -> bool:
        return self.step >= self.stretch.steps

    @property
    def position(self) -> Floats:
        return self.stretch.frame.positions(self.point[0])

    @property
    def step_size(self) -> float:
        """After tuning, the mean over the later steps, which is less noisy than the last."""
        return math.exp(self.tuning[_MEAN_LOG_STEP])

    def rate(self, statistic: int) -> float:
        return float(self.totals[statistic] / self.step) if self.step else math.nan


class Block(NamedTuple):
    kept: Floats
    """For each step that is kept: the statistics, the whitened position and, if asked, its gradient."""
    proposals: Floats
    """If asked, for every step: the whitened position before it, the proposal, the verdict and its lp."""


def random_state(seed: int, *key: int) -> tuple[int, int]:
    """The start of a stream that is independent of those with other keys."""
    state = np.random.PCG64(np.random.SeedSequence(seed, spawn_key=key)).state["state"]
    return state["state"], state["inc"]


class _PerThread(threading.local):
    """numba takes far longer to meet a new generator than NumPy takes to reset an old one."""

    def __init__(self) -> None:
        self.rng = np.random.Generator(np.random.PCG64(0))


_per_thread = _PerThread()


def advance(chain: Chain, density: Density) -> Block:
    stretch, dimension = chain.stretch, density.dimension
    width = stat.COUNT + dimension * (1 + stretch.keep_gradients)
    most_steps = max(_BLOCK_VALUES // width, 1) * (1 if stretch.keep_proposals else stretch.thin)
    stop = min(stretch.steps, chain.step + most_steps)
    kept = np.empty((stop // stretch.thin - chain.step // stretch.thin, width))
    proposals = np.empty(((stop - chain.step) * stretch.keep_proposals, 2 * dimension + 2))

    bits = _per_thread.rng.bit_generator
    state = dict(zip(("state", "inc"), chain.random_state, strict=True))
    bits.state = {"bit_generator": "PCG64", "state": state, "has_uint32": 0, "uinteger": 0}
    first = chain.step
    chain.step = _run(
        stretch.kernel,
        target_of(density, stretch.frame),
        (first, stop, stretch.steps, stretch.thin),
        (_BLOCK_OPERATIONS / cost_of(density, stretch.frame), stretch.target_accept),
        (chain.point, chain.tuning, chain.last, chain.totals),
        _per_thread.rng,
        (np.empty((_WORK_ROWS[stretch.kernel], dimension)), kept, proposals),
    )
    chain.random_state = (bits.state["state"]["state"], chain.random_state[1])
    return Block(kept[: chain.step // stretch.thin - first // stretch.thin], proposals[: chain.step - first])


@jit_leaf
def _run(
    kernel: int,
    target: Target,
    counts: tuple[int, int, int, int],
    aims: tuple[float, float],
    state: tuple[Floats, Floats, Floats, Floats],
    rng: np.random.Generator,
    buffers: tuple[Floats, Floats, Floats],
) -> int:
    """Take steps until `stop`, or until the evaluations allowed are spent. Gives the steps taken in all."""
    first, stop, steps, thin = counts
    evaluations_left, target_accept = aims
    point, tuning, last, totals = state
    work, kept, proposals = buffers
    dimension = point.shape[1]
    if first == 0:
        last[stat.LP] = value_and_gradient(target, point[0], point[1])
    step, row, until_kept, step_size = first, 0, thin - first % thin, math.exp(tuning[_LOG_STEP])
    while step < stop and evaluations_left > 0:
        if len(proposals):
            copy(point[0], proposals[step - first])
        if kernel == WALK:
            walk.step(target, point, step_size, rng, work, last)
        elif kernel == ROTATION:
            rotation.step(target, point, step_size, rng, work, last)
        else:
            nuts.step(target, point, step_size, rng, work, last)
        if len(proposals):
            record = proposals[step - first]
            copy(work[walk.PROPOSAL], record[dimension:])
            record[-2], record[-1] = last[stat.MOVED], last[stat.PROPOSAL_LP]
        last[stat.STEP_SIZE] = step_size
        for i in range(stat.COUNT):
            totals[i] += last[i]
        evaluations_left -= last[stat.EVALUATIONS]
        tuning[_ACCEPTANCE_SINCE_KEPT] += last[stat.ACCEPTANCE]
        step += 1
        until_kept -= 1
        if until_kept == 0:
            _keep(point, last, tuning[_ACCEPTANCE_SINCE_KEPT] / thin, kept[row])
            row, until_kept, tuning[_ACCEPTANCE_SINCE_KEPT] = row + 1, thin, 0.0
        if target_accept > 0:
            largest = rotation.ANGLE * 1.5 if kernel == ROTATION else 1e100
            step_size = _tune(tuning, last[stat.ACCEPTANCE] - target_accept, step, steps, largest)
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
    """Robbins–Monro: too many acceptances make the step larger, by less and less."""
    tuning[_LOG_STEP] = min(tuning[_LOG_STEP] + step**-0.6 * excess_acceptance, math.log(largest))
    tuning[_MEAN_LOG_STEP] += (tuning[_LOG_STEP] - tuning[_MEAN_LOG_STEP]) / max(step - steps // 3, 1)
    return math.exp(tuning[_LOG_STEP])
