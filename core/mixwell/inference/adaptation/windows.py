"""Warm-up runs in windows. After each, the chains pool what they saw, and their method's rule adapts."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mixwell.inference.kernels import statistics as stat
from mixwell.inference.mixture import Mixture
from mixwell.inference.preconditioner import Preconditioner
from mixwell.numerics.arrays import Floats
from mixwell.numerics.density import Density

_USUAL_CHAINS = 4
_SHORTEST_WINDOW = 10
_FEWEST_ROWS = 5
# With fewer draws than this, a mode is better off with its Laplace approximation.
_ROWS_FOR_A_MODE, _ROWS_FOR_A_MODE_PER_DIMENSION = 40, 2
# Only chains that have run away reach positions or gradients this large.
_RUNAWAY = 1e100


@dataclass(frozen=True)
class Observed:
    """A window that has ended."""

    density: Density
    preconditioner: Preconditioner
    rows: Floats
    """Chains × draws × the statistics, the whitened position and, if the kernel has it, its gradient."""
    step_sizes: Floats
    memories: Sequence[Floats]
    first_step_size: float
    """The kernel's, for a posterior that the preconditioner fits."""
    moves: float
    """Accepted steps, over all chains."""
    steps: int
    windows_done: int
    steps_done: int
    """Both count this window."""
    windows_left: tuple[int, ...]
    fixed_length: bool
    """Whether the job has said how long warm-up is."""

    @property
    def z(self) -> Floats:
        return self.rows[..., stat.COUNT : stat.COUNT + self.density.dimension]

    @property
    def gradients(self) -> Floats:
        return self.rows[..., stat.COUNT + self.density.dimension :]

    @cached_property
    def usable(self) -> bool:
        return self.rows.shape[1] >= _FEWEST_ROWS and bool(
            np.abs(self.rows[..., stat.COUNT :]).max() < _RUNAWAY
        )

    @cached_property
    def typical_step_size(self) -> float:
        return float(np.exp(np.log(self.step_sizes).mean()))

    @property
    def pooled_step_sizes(self) -> Floats:
        """The mean over chains is less noisy, but a chain that needs a far smaller step keeps its own."""
        return np.where(self.step_sizes < self.typical_step_size / 2, self.step_sizes, self.typical_step_size)


@dataclass(frozen=True)
class Adapted:
    preconditioner: Preconditioner
    step_sizes: Floats
    windows_left: tuple[int, ...]
    unsuited: bool = False
    """Whether the window showed that the method does not suit this posterior."""
    memories: Sequence[Floats] | None = None
    """For each chain, if they are not to stay as they are."""


Adapt = Callable[[Observed], Adapted]


def keep_preconditioner(seen: Observed) -> Adapted:
    return Adapted(seen.preconditioner, seen.pooled_step_sizes, seen.windows_left)


def for_chains(windows: Sequence[int], chains: int) -> tuple[int, ...]:
    """Fewer chains than usual need longer windows."""
    return tuple(round(steps * math.sqrt(_USUAL_CHAINS / min(chains, _USUAL_CHAINS))) for steps in windows)


def share_out(steps: int, shares: Sequence[float]) -> tuple[int, ...]:
    """A window too short to learn from joins the next."""
    ends = [0]
    for end in np.rint(np.cumsum(shares)[:-1] * steps).astype(int):
        if end - ends[-1] >= _SHORTEST_WINDOW and steps - end >= _SHORTEST_WINDOW:
            ends.append(int(end))
    return tuple(np.diff([*ends, steps]).tolist()) if steps else ()


def adapt_mixture(adapt: Adapt, seen: Observed, mixture: Mixture) -> tuple[Mixture, Adapted]:
    """Each mode that had enough draws learns from its own. The most visited one decides the rest."""
    if len(mixture.components) == 1:
        adapted = adapt(seen)
        return Mixture.of_one(adapted.preconditioner), adapted
    rows = seen.rows.reshape(-1, seen.rows.shape[-1])
    labels, visits = np.unique(rows[:, stat.MODE].astype(int), return_counts=True)
    components = list(mixture.components)
    lessons: list[Adapted] = []
    enough = _ROWS_FOR_A_MODE + _ROWS_FOR_A_MODE_PER_DIMENSION * seen.density.dimension
    for label in labels[np.argsort(-visits)]:
        own = rows[rows[:, stat.MODE] == label]
        if len(own) >= enough or not lessons:
            moves = seen.moves * len(own) / len(rows)
            lessons.append(
                adapt(replace(seen, preconditioner=components[label], rows=own[None], moves=moves))
            )
            components[label] = lessons[-1].preconditioner if len(own) >= enough else components[label]
    return replace(mixture, components=tuple(components)), lessons[0]
