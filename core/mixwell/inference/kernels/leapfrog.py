"""One leapfrog step, cut into as many smaller ones as the posterior needs just there.

A fixed step diverges in the neck of a funnel, and a step small enough for the neck crawls everywhere else.
This is the within-orbit adaptation of WALNUTS (Bou-Rabee, Carpenter, Kleppe and Liu, 2025). A step that needs
no cutting, as most do not, costs what a plain one does.
"""

import math

from mixwell.inference.kernels import statistics as stat
from mixwell.inference.target import Target, copy, dot, value_and_gradient
from mixwell.numerics.arrays import Floats
from mixwell.numerics.jit import jit_inline, jit_leaf

# A state is three rows of `work`: position, gradient and momentum. The first two states are scratch space.
_SAVED, _RETRACED = 0, 3
WORK_ROWS = 6

IRREVERSIBLE, DIVERGENT = -1, -2
_WITHIN, _BEYOND, _WALL = range(3)
_ENERGY_RANGE = 2.0
_MOST_HALVINGS = 10
# If even steps this small go straight from a steady energy to no density at all, that is a wall.
_HALVINGS_AT_A_WALL = 4
# The largest squared step that is made an exact rotation.
_LARGEST_ROTATION = 0.25


@jit_inline
def copy_state(work: Floats, source: int, target: int) -> None:
    for row in range(3):
        copy(work[source + row], work[target + row])


@jit_inline
def step(
    target: Target, work: Floats, state: int, size: float, energy: float, statistics: Floats
) -> tuple[int, float, float, float]:
    """Move a state that has this energy.

    Gives the number of pieces, or why the step was refused; the new density and energy; and the energy that
    the uncut step reached.

    The step is halved until the energy holds steady. That is exact only if the way back would be halved as
    often, so a step for which it would not is refused.
    """
    copy_state(work, state, _SAVED)
    fit, value, new_energy = _integrate(target, work, state, size, 0, energy, statistics)
    uncut_energy, halvings = new_energy, 0
    while fit == _BEYOND and halvings < _MOST_HALVINGS:
        halvings += 1
        copy_state(work, _SAVED, state)
        fit, value, new_energy = _integrate(target, work, state, size, halvings, energy, statistics)
    if fit != _WITHIN:
        return DIVERGENT, value, new_energy, uncut_energy
    for fewer in range(halvings - 1, -1, -1):
        copy_state(work, state, _RETRACED)
        if _integrate(target, work, _RETRACED, -size, fewer, new_energy, statistics)[0] != _BEYOND:
            return IRREVERSIBLE, value, new_energy, uncut_energy
    return 1 << halvings, value, new_energy, uncut_energy


@jit_leaf
def _integrate(
    target: Target, work: Floats, state: int, size: float, halvings: int, energy: float, statistics: Floats
) -> tuple[int, float, float]:
    z, gradient, momentum = work[state], work[state + 1], work[state + 2]
    size, lowest, highest, value = size / (1 << halvings), energy, energy, 0.0
    # Under a standard normal each coordinate adds to the energy error, which among many forces short steps.
    # Drifting a little less and kicking a little more makes the step an exact rotation there.
    shrink = math.sqrt(1 - min(size * size, _LARGEST_ROTATION) / 4) if len(z) >= stat.MANY_DIMENSIONS else 1.0
    drift, kick = size * shrink, 0.5 * size / shrink
    for _ in range(1 << halvings):
        for i in range(len(z)):
            momentum[i] += kick * gradient[i]
            z[i] += drift * momentum[i]
        value = value_and_gradient(target, z, gradient)
        for i in range(len(z)):
            momentum[i] += kick * gradient[i]
        statistics[stat.EVALUATIONS] += 1
        energy = 0.5 * dot(momentum, momentum) - value
        if not math.isfinite(energy):
            return _WALL if halvings >= _HALVINGS_AT_A_WALL else _BEYOND, value, math.inf
        lowest, highest = min(lowest, energy), max(highest, energy)
        if highest - lowest > _ENERGY_RANGE:
            return _BEYOND, value, energy
    return _WITHIN, value, energy
