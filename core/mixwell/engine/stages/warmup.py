"""Warm-up: windows of steps, after each of which the chains pool what they saw."""

from dataclasses import dataclass, replace

import numpy as np

from mixwell.engine.policy import CAUTIOUS_ACCEPTANCE
from mixwell.engine.posterior import Posterior
from mixwell.engine.stages.base import Stage, Task, Work
from mixwell.engine.stages.chains import Attempt, ChainStates, WarmupTask, chains_of
from mixwell.engine.streams import Streams
from mixwell.inference.adaptation.windows import Observed, adapt_mixture, for_chains, share_out
from mixwell.inference.chain import Window
from mixwell.inference.kernels import statistics as stat
from mixwell.inference.methods import Method
from mixwell.numerics.arrays import Floats

# The default warm-up of a method that has no windows of its own.
_STEPS_PER_DIMENSION = 2500
_MOST_STEPS = 250_000
# A window is thinned to at most so many rows for each chain, and so many values, but no fewer rows than this.
_WINDOW_ROWS, _WINDOW_VALUES, _FEWEST_ROWS = 1000, 2_000_000, 20
# The stored trace of a window has about so many points, each the mean of at least so many rows.
_TRACE_POINTS, _TRACE_ROWS = 20, 5


@dataclass(frozen=True)
class WindowEnded:
    attempt: Attempt
    """With what the window taught."""
    chains: ChainStates
    unsuited: bool
    largest_step_size: float


@dataclass(frozen=True)
class WarmingUp(Stage):
    """One window."""

    phase = "warmup"
    attempt: Attempt

    def conclude(self, posterior: Posterior, tasks: list[Task], streams: Streams) -> WindowEnded:
        attempt, chains = self.attempt, chains_of(tasks)
        window = chains[0].window
        rows = streams.array("warmup", len(chains), window.draws, window.width)
        streams.discard("warmup", len(chains))
        traces = _trace(rows, window.thin, attempt.warmup_steps)
        for number, trace in enumerate(traces):
            streams.append("adaptation", number, trace)
        seen = Observed(
            density=posterior.density(attempt.found.centring, gradient=attempt.method.kernel.uses_gradient),
            preconditioner=attempt.preconditioner,
            # The first steps of the first window still show where the chains started.
            rows=rows if attempt.windows_done else rows[:, rows.shape[1] // 4 :],
            step_sizes=np.array([chain.step_size for chain in chains]),
            memories=[chain.memory for chain in chains],
            first_step_size=attempt.method.kernel.first_step_size(posterior.model.dimension),
            moves=sum(chain.totals[stat.MOVED] for chain in chains),
            steps=window.steps,
            windows_done=attempt.windows_done + 1,
            steps_done=attempt.steps_done + window.steps,
            windows_left=attempt.windows[1:],
            fixed_length=posterior.sampler.warmup is not None,
        )
        mixture, adapted = adapt_mixture(attempt.method.adapt, seen, attempt.mixture)
        attempt = replace(
            attempt,
            mixture=mixture,
            windows=adapted.windows_left,
            windows_done=seen.windows_done,
            steps_done=seen.steps_done,
            warmup_steps=attempt.warmup_steps + window.steps,
            trace_rows=attempt.trace_rows + traces.shape[1],
        )
        positions = np.array([chain.position for chain in chains])
        states = ChainStates(
            positions,
            adapted.step_sizes,
            [chain.random_state for chain in chains],
            adapted.memories or seen.memories,
        )
        return WindowEnded(attempt, states, adapted.unsuited, float(seen.step_sizes.max()))


def windows_for(posterior: Posterior, method: Method, length: int) -> tuple[int, ...]:
    """`length` multiplies the method's own windows."""
    steps = posterior.sampler.warmup
    if steps is None and method.windows:
        return for_chains([length * steps for steps in method.windows], posterior.sampler.chains)
    if steps is None:
        steps = min(_STEPS_PER_DIMENSION * posterior.model.dimension, _MOST_STEPS)
    return share_out(steps, method.shares)


def next_window(posterior: Posterior, attempt: Attempt, states: ChainStates) -> Work:
    method, steps = attempt.method, attempt.windows[0]
    density = posterior.density(attempt.found.centring, gradient=method.kernel.uses_gradient)
    target = 0.0
    if method.target_accept is not None:
        usual = posterior.sampler.target_accept or method.target_accept(density.dimension, density.cost)
        target = max(usual, CAUTIOUS_ACCEPTANCE[attempt.caution])
    thin = -(-steps // max(min(_WINDOW_ROWS, _WINDOW_VALUES // density.dimension), _FEWEST_ROWS))
    window = Window(
        method.name,
        attempt.mixture,
        steps,
        thin,
        target,
        method.kernel.uses_gradient,
        warp=attempt.found.warp,
    )
    chains = enumerate(states.chains(window))
    return Work(WarmingUp(attempt), [WarmupTask(n, chain, attempt.found.centring) for n, chain in chains])


def _trace(rows: Floats, thin: int, steps_before: int) -> Floats:
    """For each chain, the step, the step size and the acceptance rate, averaged over runs of rows."""
    length = max(rows.shape[1] // _TRACE_POINTS, min(rows.shape[1], _TRACE_ROWS))
    count = rows.shape[1] // length
    runs = rows[:, : count * length, [stat.LP, stat.STEP_SIZE, stat.ACCEPTANCE]]
    means = runs.reshape(len(rows), count, length, 3).mean(axis=2)
    means[..., 0] = steps_before + np.arange(1, count + 1) * length * thin
    return np.asarray(means)
