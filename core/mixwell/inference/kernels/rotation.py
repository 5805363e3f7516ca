"""Split Hamiltonian Monte Carlo (Shahbaba, Lan, Johnson and Neal, 2014), for nearly normal posteriors.

Under a standard normal, position and momentum rotate, and that needs no gradient. So each substep rotates
exactly, and kicks the momentum with the gradient that the normal leaves over. The Metropolis test keeps it
exact. The step size is the angle of one substep.
"""

import math

import numpy as np

from mixwell.inference.kernels import statistics as stat
from mixwell.inference.kernels.loop import Block, run_steps
from mixwell.inference.target import Target, copy, dot, value_and_gradient
from mixwell.numerics.arrays import Floats
from mixwell.numerics.jit import jit_leaf

WORK_ROWS = 3
_MAX_SUBSTEPS = 16
# Now and then a step takes more substeps, which gets it out of a tail where the usual ones would be rejected.
_CAREFUL_SHARE = 0.1
# Far below NUTS's threshold: a short path through a region that it cannot follow does not get to blow up.
_DIVERGENT_ENERGY = 25.0


@jit_leaf
def step(
    target: Target,
    point: Floats,
    step_size: float,
    rng: np.random.Generator,
    work: Floats,
    memory: Floats,
    statistics: Floats,
) -> None:
    z, gradient, momentum = work[0], work[1], work[2]
    for i in range(len(z)):
        z[i], gradient[i], momentum[i] = point[0, i], point[1, i], rng.standard_normal()
    start_energy = 0.5 * dot(momentum, momentum) - statistics[stat.LP]

    substeps = int(min(max(stat.ROTATION_ANGLE / step_size, 1.0), _MAX_SUBSTEPS) + rng.random())
    if rng.random() < _CAREFUL_SHARE:
        substeps = 2 * substeps + 1
    angle = min(stat.ROTATION_ANGLE / substeps, 2 * step_size)
    cos, sin = math.cos(angle), math.sin(angle)
    # Over more than a quarter turn, kicks at the ends add more error than they take away.
    kick = math.tan(angle / 2) if substeps > 1 else 0.0
    value, taken = 0.0, 0
    while taken < substeps and value > -math.inf:
        for i in range(len(z)):
            kicked = momentum[i] + kick * (gradient[i] + z[i])
            z[i], momentum[i] = cos * z[i] + sin * kicked, cos * kicked - sin * z[i]
        value = value_and_gradient(target, z, gradient)
        for i in range(len(z)):
            momentum[i] += kick * (gradient[i] + z[i])
        taken += 1

    energy = 0.5 * dot(momentum, momentum) - value
    acceptance = 0.0 if math.isnan(energy) else math.exp(min(start_energy - energy, 0.0))
    moved = rng.random() < acceptance
    if moved:
        copy(z, point[0])
        copy(gradient, point[1])
        statistics[stat.LP] = value
    statistics[stat.ACCEPTANCE] = acceptance
    statistics[stat.DIVERGING] = not energy - start_energy < _DIVERGENT_ENERGY
    statistics[stat.ENERGY] = energy if moved else start_energy
    statistics[stat.EVALUATIONS] = taken
    statistics[stat.UNDEFINED] = math.isnan(value)
    statistics[stat.BLOCKED] = not value > -math.inf
    statistics[stat.MOVED] = moved


@jit_leaf
def run(block: Block, rng: np.random.Generator) -> int:
    return run_steps(step, block, rng)
