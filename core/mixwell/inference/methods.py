"""The sampling methods, one record each. Nothing else asks which method it has been given.

The API reads these records too, so they name their kernels and do not import them, or numba.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from mixwell.inference.adaptation import hamiltonian, ladder, walk
from mixwell.inference.adaptation.windows import Adapt, keep_preconditioner
from mixwell.inference.kernels import statistics as stat
from mixwell.inference.kernels.ladder import first_ladder
from mixwell.numerics.arrays import Floats
from mixwell.schema.spec import MethodName

# Among many dimensions, seven such leapfrog steps just pass a U-turn. Longer ones mix variances more slowly.
_ROTATING_STEP, _UNLIMITED = 0.48, 1e100
# How a number of warm-up steps that the job gives is shared out among windows.
_HAMILTONIAN_SHARES = (0.1, 0.15, 0.25, 0.35, 0.15)
_GROWING_SHARES = (*(0.9 * 1.5**k / sum(1.5**j for j in range(9)) for k in range(9)), 0.1)


@dataclass(frozen=True)
class Kernel:
    module: str
    """Has the shape that `kernels/loop.py` describes."""
    first_step_size: Callable[[int], float]
    """By dimension: the best for a standard normal, or somewhat less."""
    max_step_size: Callable[[int], float] = lambda dimension: _UNLIMITED
    uses_gradient: bool = True
    is_random_walk: bool = False
    """Those can keep their proposals. Asked for by name, they move all parameters, from dispersed starts."""
    moves_whole_numbers: bool = False
    """Whether it updates them between steps that follow the gradient. Its memory then lists them."""
    statistics: tuple[str, ...] = stat.STORED_NAMES
    """Those that are stored with each draw."""
    acceptance: int = stat.ACCEPTANCE
    """The statistic whose mean is reported as a chain's acceptance rate."""
    steps_per_draw: Callable[[int], int] = lambda dimension: 1
    """By dimension: about how many steps give one independent draw."""
    first_memory: Callable[[Floats], Floats] = lambda z: np.empty((0, 0))
    """By the chain's whitened start."""


@dataclass(frozen=True)
class Method:
    name: MethodName
    kernel: Kernel
    target_accept: Callable[[int, float], float] | None
    """By dimension and the density's cost. None if the step size is not tuned."""
    adapt: Adapt = keep_preconditioner
    windows: tuple[int, ...] = ()
    """Steps in each window of warm-up, with four chains. Without any, it grows with the dimension."""
    shares: tuple[float, ...] = (1.0,)
    cheap_step_cost: float = 0.0
    """Where steps cost less, the work between windows dominates, so longer windows cost nothing."""
    fallback: MethodName | None = None
    """What `auto` takes where this method does not suit."""
    crosses_modes: Literal["never", "by_jumps", "by_tempering"] = "by_jumps"
    """Jumps need a preconditioner for each mode. Tempering takes a wide reference for its preconditioner."""

    @property
    def fits_the_posterior(self) -> bool:
        """Whether its preconditioner approximates the posterior, and so is reported and handed to bags."""
        return self.crosses_modes != "by_tempering"


def _first_leapfrog_step(dimension: int) -> float:
    return math.pow(dimension, -0.25) if dimension < stat.MANY_DIMENSIONS else _ROTATING_STEP


def _longest_leapfrog_step(dimension: int) -> float:
    return _UNLIMITED if dimension < stat.MANY_DIMENSIONS else _ROTATING_STEP


_WALK = Kernel(
    "mixwell.inference.kernels.walk",
    first_step_size=walk.optimal_step_size,
    uses_gradient=False,
    is_random_walk=True,
    statistics=stat.STORED_NAMES[: stat.DIVERGING],
    acceptance=stat.MOVED,
    steps_per_draw=lambda dimension: 5 * dimension + 3,
)
METROPOLIS = Method("metropolis", _WALK, target_accept=None, crosses_modes="never")
ADAPTIVE_RWM = Method("adaptive_rwm", _WALK, walk.optimal_acceptance, crosses_modes="never")
SPECTRAL_RWM = Method(
    "spectral_rwm", _WALK, walk.optimal_acceptance, walk.learn_covariance, shares=_GROWING_SHARES
)
NUTS = Method(
    "nuts",
    Kernel("mixwell.inference.kernels.nuts", _first_leapfrog_step, _longest_leapfrog_step),
    target_accept=lambda dimension, cost: 0.8,
    adapt=hamiltonian.adapt_nuts,
    windows=(30, 60, 110, 50),
    shares=_HAMILTONIAN_SHARES,
)
ROTATION_HMC = Method(
    "rotation_hmc",
    Kernel(
        "mixwell.inference.kernels.rotation",
        first_step_size=lambda dimension: stat.ROTATION_ANGLE / 2,
        max_step_size=lambda dimension: stat.ROTATION_ANGLE * 1.5,
    ),
    target_accept=hamiltonian.rotation_acceptance,
    adapt=hamiltonian.adapt_rotation,
    windows=(30, 50, 80),
    shares=_HAMILTONIAN_SHARES,
    cheap_step_cost=3000,
    fallback="nuts",
)
GIBBS = Method(
    "gibbs",
    Kernel(
        "mixwell.inference.kernels.gibbs",
        lambda dimension: math.pow(dimension, -0.25),
        moves_whole_numbers=True,
    ),
    target_accept=lambda dimension, cost: 0.8,
    windows=(80, 30),
    shares=(0.75, 0.25),
    crosses_modes="never",
)
TEMPERING = Method(
    "tempering",
    Kernel(
        "mixwell.inference.kernels.tempering",
        first_step_size=lambda dimension: 1.0,
        uses_gradient=False,
        statistics=stat.STORED_NAMES[: stat.DIVERGING],
        first_memory=first_ladder,
    ),
    target_accept=None,
    adapt=ladder.adapt_ladder,
    windows=(8, 12, 20, 32, 60, 100),
    shares=_GROWING_SHARES,
    crosses_modes="by_tempering",
)

METHODS = {
    method.name: method
    for method in (NUTS, ROTATION_HMC, GIBBS, TEMPERING, SPECTRAL_RWM, ADAPTIVE_RWM, METROPOLIS)
}
