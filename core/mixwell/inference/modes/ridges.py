"""Tells optima that are points of one level ridge, which may be curved, from twins that lie apart."""

from collections.abc import Sequence

import numpy as np

from mixwell.inference.modes import lbfgs
from mixwell.inference.modes.laplace import OPTIMISER_EVALUATIONS, Mode
from mixwell.inference.target import target_of, values_at
from mixwell.numerics.arrays import Floats
from mixwell.numerics.density import Density

# The log density varies by less than the first along a level ridge, and by the second on a straight step.
_LEVEL, _DIP = 0.05, 1.0
_STEPS, _PATHS_AT_ONCE = 24, 4
_ALONG_A_STEP = np.array([0.25, 0.5, 0.75])[:, None, None]


def lie_on_one_ridge(density: Density, modes: Sequence[Mode], known: int = 1) -> bool:
    """Whether a level path leads from the first to each of the others. The first `known` are not tried."""
    if np.ptp([mode.value for mode in modes]) > _LEVEL:
        return False
    goals = modes[0].preconditioner.whiten(np.array([mode.preconditioner.centre for mode in modes[known:]]))
    return all(
        _can_walk(density, modes[0], goals[start : start + _PATHS_AT_ONCE])
        for start in range(0, len(goals), _PATHS_AT_ONCE)
    )


def _can_walk(density: Density, first: Mode, goals: Floats) -> bool:
    """Each step heads for its goal, and then climbs back to the ridge at right angles."""
    near, here = first.preconditioner, np.zeros_like(goals)
    target = target_of(density, near)
    for left in range(_STEPS, 0, -1):
        way = goals - here
        across = way / np.linalg.norm(way, axis=1, keepdims=True)
        ends = lbfgs.optimise(target, here + way / left, OPTIMISER_EVALUATIONS, held=across[:, None])
        there = ends.points if left > 1 else goals
        between = values_at(density, near.positions(here + _ALONG_A_STEP * (there - here)))
        if not ((np.abs(ends.values - first.value) < _LEVEL).all() and (between > first.value - _DIP).all()):
            return False
        here = there
    return True
