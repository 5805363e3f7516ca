"""A chain: a small state that can be stored, and `advance`, which takes it a block of steps further."""

import importlib
import math
import threading
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mixwell.inference.kernels import jumps, loop, subsampling
from mixwell.inference.kernels import statistics as stat
from mixwell.inference.methods import METHODS
from mixwell.inference.mixture import Mixture
from mixwell.inference.warp import Warp
from mixwell.numerics.arrays import Floats
from mixwell.numerics.density import Density
from mixwell.schema.spec import MethodName
from mixwell.storage.states import Array

# Blocks end by counts and never by the clock, so slicing a run differently cannot change a digit.
_BLOCK_OPERATIONS = 4e8
_BLOCK_VALUES = 2**19

RandomState = tuple[int, int]


@dataclass(frozen=True)
class Window:
    """A number of steps with one method, and one preconditioner for each mode."""

    method: MethodName
    mixture: Mixture
    """With more than one component, the chain jumps between them."""
    steps: int
    thin: int = 1
    target_accept: float = 0.0
    """What the step size is tuned towards; with 0 it stays as it is."""
    keep_gradients: bool = False
    keep_proposals: bool = False
    warp: Warp = field(default_factory=Warp)

    @property
    def draws(self) -> int:
        return self.steps // self.thin

    @property
    def width(self) -> int:
        """Of a row of `Steps.kept`."""
        return stat.COUNT + self.mixture.components[0].dimension * (1 + self.keep_gradients)


@dataclass
class Chain:
    window: Window
    point: Array
    """The whitened position and, once the chain has started, its gradient."""
    memory: Array
    """The kernel's own."""
    tuning: Array
    random_state: RandomState
    step: int = 0
    last: Array = field(default_factory=lambda: np.zeros(stat.COUNT))
    totals: Array = field(default_factory=lambda: np.zeros(stat.COUNT))
    """Each statistic, summed over the steps so far."""

    @staticmethod
    def at(
        window: Window,
        position: Floats,
        step_size: float,
        random_state: RandomState,
        memory: Floats | None = None,
    ) -> "Chain":
        point = np.zeros((2, len(position)))
        point[0] = window.mixture.components[0].whiten(window.warp.point(position))
        memory = METHODS[window.method].kernel.first_memory(point[0]) if memory is None else memory
        return Chain(window, point, memory, np.array([math.log(step_size)] * 2 + [0.0]), random_state)

    @property
    def done(self) -> bool:
        return self.step >= self.window.steps

    @property
    def position(self) -> Floats:
        point = self.window.mixture.components[int(self.last[stat.MODE])].positions(self.point[0])
        return self.window.warp.position(point)

    @property
    def step_size(self) -> float:
        """After tuning, the mean over the later steps, which is less noisy than the last."""
        return math.exp(self.tuning[loop.MEAN_LOG_STEP])

    def rate(self, statistic: int) -> float:
        return float(self.totals[statistic] / self.step) if self.step else math.nan


class Steps(NamedTuple):
    kept: Floats
    """For each step that is kept: the statistics, the whitened position and, if asked, its gradient."""
    proposals: Floats
    """If asked, for every step: the whitened position before it, the proposal, the verdict and its lp."""


def random_state(seed: int, *key: int) -> RandomState:
    """The start of a stream that is independent of those with other keys."""
    state = np.random.PCG64(np.random.SeedSequence(seed, spawn_key=key)).state["state"]
    return state["state"], state["inc"]


class _PerThread(threading.local):
    """numba takes far longer to accept a new generator than NumPy takes to reset an old one."""

    def __init__(self) -> None:
        self.rng = np.random.Generator(np.random.PCG64(0))


_per_thread = _PerThread()


def advance(chain: Chain, density: Density, max_draws: int = _BLOCK_VALUES) -> Steps:
    window, dimension, first = chain.window, density.dimension, chain.step
    density = window.warp.density(density)
    traits = METHODS[window.method].kernel
    kernel = importlib.import_module(traits.module)
    most_draws = max(min(_BLOCK_VALUES // window.width, max_draws), 1)
    most_steps = most_draws * (1 if window.keep_proposals else window.thin)
    stop = min(window.steps, first + most_steps)
    # Warm-up stays on the expansion: a chain that starts far out could not come in by corrected steps.
    remainder = None if window.target_accept else density.remainder
    assert remainder is None or len(window.mixture.components) == 1
    block = loop.Block(
        modes=jumps.modes_of(density, window.mixture),
        remainder=remainder or subsampling.NO_REMAINDER,
        remainder_work=np.empty((subsampling.WORK_ROWS, dimension)),
        first=first,
        stop=stop,
        steps=window.steps,
        thin=window.thin,
        evaluations=_BLOCK_OPERATIONS / window.mixture.components[0].step_cost(density),
        target_accept=window.target_accept,
        max_step_size=traits.max_step_size(dimension),
        point=chain.point,
        memory=chain.memory,
        tuning=chain.tuning,
        last=chain.last,
        totals=chain.totals,
        work=np.empty((kernel.WORK_ROWS, dimension)),
        kept=np.empty((stop // window.thin - first // window.thin, window.width)),
        proposals=np.empty(((stop - first) * window.keep_proposals, 2 * dimension + 2)),
    )
    bits = _per_thread.rng.bit_generator
    state = dict(zip(("state", "inc"), chain.random_state, strict=True))
    bits.state = {"bit_generator": "PCG64", "state": state, "has_uint32": 0, "uinteger": 0}
    chain.step = kernel.run(block, _per_thread.rng)
    chain.random_state = (bits.state["state"]["state"], chain.random_state[1])
    kept = chain.step // window.thin - first // window.thin
    return Steps(block.kept[:kept], block.proposals[: chain.step - first])
