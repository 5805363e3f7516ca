"""Tuning of random-walk Metropolis.

The optimal scale and acceptance are those of Gelman, Roberts and Gilks (1996). Learning the covariance
follows Haario, Saksman and Tamminen (2001), but in windows, so that the kept draws have a fixed kernel.
"""

import math

import numpy as np

from mixwell.inference.adaptation.metric import covariance_preconditioner
from mixwell.inference.adaptation.windows import Adapted, Observed, keep_preconditioner


def optimal_step_size(dimension: int) -> float:
    return 2.38 / math.sqrt(dimension)


def optimal_acceptance(dimension: int, cost: float) -> float:
    return {1: 0.44, 2: 0.35}.get(dimension, 0.234)


def learn_covariance(seen: Observed) -> Adapted:
    """The last window tunes the step size alone."""
    if not (seen.usable and seen.windows_left):
        return keep_preconditioner(seen)
    chains, draws, _ = seen.z.shape
    learnt = covariance_preconditioner(
        seen.preconditioner,
        seen.z,
        min(seen.moves, chains * draws),
        seen.typical_step_size / seen.first_step_size,
    )
    return Adapted(learnt, np.full(len(seen.step_sizes), seen.first_step_size), seen.windows_left)
