"""Random-walk Metropolis (Metropolis and others, 1953). Its three methods differ only in their tuning."""

import math

import numpy as np

from mixwell.inference.kernels import statistics as stat
from mixwell.inference.kernels.loop import PROPOSAL, Block, run_steps
from mixwell.inference.target import Target, copy, value_at
from mixwell.numerics.arrays import Floats
from mixwell.numerics.jit import jit_leaf

WORK_ROWS = 1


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
    z, proposal = point[0], work[PROPOSAL]
    for i in range(len(z)):
        proposal[i] = z[i] + step_size * rng.standard_normal()
    value = value_at(target, proposal)
    acceptance = 0.0 if math.isnan(value) else math.exp(min(value - statistics[stat.LP], 0.0))
    moved = rng.random() < acceptance
    if moved:
        copy(proposal, z)
        statistics[stat.LP] = value
    statistics[stat.ACCEPTANCE] = acceptance
    statistics[stat.EVALUATIONS] = 1
    statistics[stat.UNDEFINED] = math.isnan(value)
    statistics[stat.MOVED] = moved
    statistics[stat.PROPOSAL_LP] = value


@jit_leaf
def run(block: Block, rng: np.random.Generator) -> int:
    return run_steps(step, block, rng)
