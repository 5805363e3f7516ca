"""The memory of a `gibbs` chain, and the probes that fill it: which real numbers must move with a whole one.

A whole number's *partners* are the real numbers that it alone switches on, or whose prior it alone sets. Its
*neighbours* are the other real numbers that would have to give way most. Both only guide proposals.
"""

import numpy as np

from mixwell.inference.preconditioner import Preconditioner
from mixwell.inference.target import evaluate_rows, target_of
from mixwell.numerics.arrays import Floats, Ints
from mixwell.numerics.density import Density

NONE = -1
MOST_NEIGHBOURS = 16

# Rows of the memory, which has a column for each coordinate. NEXT leads from a whole number through its
# partners.
IS_WHOLE, LOWER, UPPER, LONGEST_STEP, OWNER, NEXT = range(6)
# Each has two rows: for when the owner is at its least value, and for when it is not.
SCALE, CENTRE = 6, 8
# Only their first column is used.
STEPS_DONE, STEPS_TO_LEARN = 10, 11
NEIGHBOURS = 12

# Gradients that differ by less than this share are the same.
_ROUNDING = 1e-9
_FIRST_DIFFERENCE, _REFINEMENTS = 0.01, 2
_OPEN_STEP = 8.0
# Probes take a gradient for each coordinate, so a larger model gets no partners, and learns its scales.
_MOST_PROBED = 3000


@np.errstate(all="ignore")
def first_memory(
    density: Density, own: Ints, lower: Floats, upper: Floats, position: Floats, steps_to_learn: int
) -> Floats:
    """For a chain that starts here. `own` has the whole coordinates, and the next two their ranges."""
    memory = np.zeros((NEIGHBOURS + MOST_NEIGHBOURS, len(position)))
    memory[[OWNER, NEXT]] = memory[NEIGHBOURS:] = NONE
    memory[SCALE : SCALE + 2], memory[CENTRE : CENTRE + 2] = 1, position
    memory[IS_WHOLE, own], memory[LOWER, own], memory[UPPER, own] = 1, lower, upper
    memory[STEPS_TO_LEARN, 0] = steps_to_learn
    span = upper - lower
    memory[LONGEST_STEP, own] = np.where(np.isfinite(span), span, np.abs(position[own]) + _OPEN_STEP)
    reals = np.flatnonzero(memory[IS_WHOLE] == 0)
    if not len(reals) or len(position) > _MOST_PROBED:
        return memory
    target = target_of(density, Preconditioner.identity(len(position)))

    def slopes(points: Floats) -> Floats:
        return evaluate_rows(target, np.atleast_2d(points))[1][:, reals]

    def hessian(point: Floats) -> tuple[Floats, Floats]:
        """By differences over about one sd, which see past a cusp. With the sds."""
        sds = np.full(len(reals), _FIRST_DIFFERENCE)
        for _ in range(_REFINEMENTS):
            curvature = (slopes(point) - slopes(_each_set(point, reals, point[reals] + sds))) / sds[:, None]
            found = curvature.diagonal() ** -0.5
            sds = np.where((found > 0) & (found < np.inf), found, 1.0)
        return curvature, sds

    low, high = position.copy(), position.copy()
    low[own] = np.where(np.isfinite(span), lower, position[own])
    high[own] = np.where(np.isfinite(span), upper, position[own] + 1)
    # Away from 0, where a coefficient would have no effect whether it is on or off.
    shift = np.zeros(len(position))
    shift[reals] = _FIRST_DIFFERENCE * np.cos(reals)
    owners = np.full(len(reals), NONE)
    for on, off in ((high + shift, low + shift), (low + shift, high + shift)):
        one_off = slopes(_each_set(on, own, off[own]))
        changed = ~np.isclose(one_off, slopes(on), _ROUNDING, 0)
        as_all_off = changed & np.isclose(one_off, slopes(off), _ROUNDING, 0)
        owners = np.where((owners == NONE) & as_all_off.any(axis=0), own[as_all_off.argmax(axis=0)], owners)
    owned = owners != NONE
    memory[OWNER, reals] = owners
    for real, owner in zip(reals[owned], owners[owned], strict=True):
        memory[NEXT, real], memory[NEXT, owner] = memory[NEXT, owner], real

    sds = hessian(position)[1]
    memory[SCALE : SCALE + 2, reals] = sds
    pull = np.abs(slopes(_each_set(position, own, (low + high - position)[own])) - slopes(position)) * sds
    if owned.any():
        memory[CENTRE : CENTRE + 2, reals[owned]] = low[reals[owned]] = high[reals[owned]] = 0
        ends = [hessian(low), hessian(high)]
        memory[SCALE : SCALE + 2, reals[owned]] = [sds[owned] for _, sds in ends]
        ties = np.fmax(*(np.abs(curvature) * np.outer(sds, sds) for curvature, sds in ends))
        for number in np.flatnonzero(np.isin(own, owners)):
            partners = owners == own[number]
            pull[number] = ties[partners].max(axis=0) * ~partners
    pull = np.nan_to_num(pull)
    ranked = np.argsort(-pull, axis=1, kind="stable")[:, :MOST_NEIGHBOURS]
    neighbours = np.where(np.take_along_axis(pull, ranked, axis=1) > _ROUNDING, reals[ranked], NONE)
    memory[NEIGHBOURS : NEIGHBOURS + ranked.shape[1], own] = neighbours.T
    return memory


def log_volume(memory: Floats, position: Floats) -> float:
    """Roughly that of the real numbers' distribution, given the whole ones."""
    owners = memory[OWNER].astype(np.int64)
    is_raised = (owners != NONE) & (position[owners] > memory[LOWER, owners])
    return float(np.log(np.where(is_raised, memory[SCALE + 1], memory[SCALE])).sum())


def _each_set(point: Floats, coordinates: Ints, values: Floats) -> Floats:
    """A row for each of the coordinates, in which it alone has its new value."""
    points = np.tile(point, (len(coordinates), 1))
    points[np.arange(len(coordinates)), coordinates] = values
    return points
