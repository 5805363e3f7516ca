"""Metropolis–Hastings jumps between modes, around the steps of any kernel.

The chain's state is a position x and a label k, with the density π(x) rₖ(x), where rₖ is mode k's
responsibility for x (Pompe, Holmes and Łatuszyński, 2020). So x alone has the posterior π. A step
runs in its label's whitened coordinates. A jump keeps the whitened point and changes the label.
"""

import math
from typing import NamedTuple

import numpy as np

from mixwell.inference.kernels import statistics as stat
from mixwell.inference.mixture import DEGREES_OF_FREEDOM, Mixture
from mixwell.inference.target import Target, copy, dot, place, table_of, value_and_gradient, whiten
from mixwell.numerics.arrays import Floats
from mixwell.numerics.density import Density
from mixwell.numerics.jit import jit_inline, jit_leaf

_JUMPS_PER_STEP = 2
# Rows of `Modes.per_mode`: log volume; log weight less that; the log chance of being proposed and the running
# total of that chance; and the log responsibilities (`shares`) at the chain's position and at a proposal.
_VOLUME, _HEIGHT, _CHOICE, _CUMULATIVE, _SHARES, _NEW_SHARES = range(6)
# Rows of `Modes.work`.
_POSITION, _Z, _SAVED_Z, _SAVED_GRADIENT = range(4)


class Modes(NamedTuple):
    function: int
    data: int
    tables: Floats
    per_mode: Floats
    work: Floats


def modes_of(density: Density, mixture: Mixture) -> Modes:
    """The density must outlive it."""
    components, rank = mixture.components, max(len(each.axes) for each in mixture.components)
    per_mode = np.zeros((_NEW_SHARES + 1, len(components)))
    if len(components) > 1:
        per_mode[_VOLUME] = [each.log_volume for each in components]
        per_mode[_HEIGHT] = mixture.log_weights - per_mode[_VOLUME]
        # Light modes are proposed more often than they are visited, in case their weights are too low.
        per_mode[_CHOICE] = mixture.log_weights / 2 - np.logaddexp.reduce(mixture.log_weights / 2)
        per_mode[_CUMULATIVE] = np.cumsum(np.exp(per_mode[_CHOICE]))
    tables = np.array([table_of(each, rank) for each in components])
    return Modes(density.function, density.data, tables, per_mode, np.empty((4, density.dimension)))


@jit_inline
def target_in(modes: Modes, label: int) -> Target:
    return Target(modes.function, modes.data, modes.tables[label])


@jit_leaf
def _responsibilities(modes: Modes, label: int, z: Floats, shares: Floats) -> None:
    """Each mode's log responsibility for a point that is whitened by `label`."""
    position, own = modes.work[_POSITION], modes.work[_Z]
    place(modes.tables[label], z, position)
    power, highest, total = (DEGREES_OF_FREEDOM + len(z)) / 2, -math.inf, 0.0
    for k in range(len(shares)):
        whiten(modes.tables[k], position, own)
        shares[k] = modes.per_mode[_HEIGHT, k] - power * math.log1p(dot(own, own) / DEGREES_OF_FREEDOM)
        highest = max(highest, shares[k])
    for k in range(len(shares)):
        total += math.exp(shares[k] - highest)
    for k in range(len(shares)):
        shares[k] -= highest + math.log(total)


@jit_leaf
def choose_label(
    modes: Modes, point: Floats, statistics: Floats, is_first: bool, rng: np.random.Generator
) -> None:
    """Before a step: a Gibbs update of the label. `is_first` says that the shares are yet to be computed."""
    old, shares = int(statistics[stat.MODE]), modes.per_mode[_SHARES]
    if is_first:
        _responsibilities(modes, old, point[0], shares)
    left, label = rng.random(), old
    for k in range(len(shares)):
        left -= math.exp(shares[k])
        if left < 0:
            label = k
            break
    if label != old:
        place(modes.tables[old], point[0], modes.work[_POSITION])
        whiten(modes.tables[label], modes.work[_POSITION], point[0])
        statistics[stat.LP] = value_and_gradient(target_in(modes, label), point[0], point[1])
        statistics[stat.MODE] = label
    copy(point[0], modes.work[_SAVED_Z])
    copy(point[1], modes.work[_SAVED_GRADIENT])


@jit_leaf
def correct_and_jump(
    modes: Modes, point: Floats, statistics: Floats, value_before: float, rng: np.random.Generator
) -> None:
    """After a step, which was reversible for π: accept it by the ratio of responsibilities, then jump."""
    label, per_mode, z = int(statistics[stat.MODE]), modes.per_mode, point[0]
    shares, new_shares, gradient = per_mode[_SHARES], per_mode[_NEW_SHARES], modes.work[_SAVED_GRADIENT]
    _responsibilities(modes, label, z, new_shares)
    if math.log(rng.random()) < new_shares[label] - shares[label]:
        copy(new_shares, shares)
    else:
        copy(modes.work[_SAVED_Z], z)
        copy(gradient, point[1])
        statistics[stat.LP] = value_before
    for _ in range(_JUMPS_PER_STEP):
        chance, other = rng.random(), 0
        while other < len(shares) - 1 and per_mode[_CUMULATIVE, other] < chance:
            other += 1
        if other == label:
            continue
        value = value_and_gradient(target_in(modes, other), z, gradient)
        statistics[stat.EVALUATIONS] += 1
        needed = math.log(rng.random()) + statistics[stat.LP] - value + shares[label]
        needed += (
            per_mode[_VOLUME, label]
            - per_mode[_VOLUME, other]
            + per_mode[_CHOICE, other]
            - per_mode[_CHOICE, label]
        )
        # A log responsibility is at most 0, so it is computed only where rejection is not yet certain.
        if needed < 0 and math.isfinite(dot(gradient, gradient)):
            _responsibilities(modes, other, z, new_shares)
            if needed < new_shares[other]:
                copy(new_shares, shares)
                copy(gradient, point[1])
                label, statistics[stat.LP] = other, value
    statistics[stat.MODE] = label
