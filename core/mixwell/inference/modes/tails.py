"""Tail probes: they look far out from a mode for mass that no optimiser finds, since it leads away.

One evaluation in each direction shows most tails to fall like a normal's. The rest get a ladder of
distances. On it, density times distance is the mass near each rung, relative to that of the mode.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from mixwell.inference.modes.laplace import OPTIMISER_EVALUATIONS, Mode
from mixwell.inference.modes.lbfgs import optimise
from mixwell.inference.modes.optima import SAME_VALUE
from mixwell.inference.preconditioner import Preconditioner
from mixwell.inference.target import target_of, values_at
from mixwell.numerics.arrays import Floats, Ints
from mixwell.numerics.density import Density

# So many sds out, a normal has fallen by 72. A tail that has fallen by less than this gets a ladder.
_SCREENING_RADIUS, _SLOW_FALL = 12.0, 40
_RUNGS = _SCREENING_RADIUS * 2.0 ** np.arange(-2, 26)
_MOST_LADDERS, _LONGEST_AXES = 64, 4
# A tail is heavy with this share of the mass beyond the screening radius, as Student's t has below 5 degrees.
_HEAVY_SHARE = 1e-4
# Going outwards, the log mass must rise by this much, to at least this share of the mode's, to be a slab.
_SLAB_RISE, _SLAB_SHARE = 0.5, 1e-9
# Falls of the log density from the mode: within the first it is level, and past the second negligible.
_LEVEL, _NEGLIGIBLE = 3, 20
# The optimiser starts from rungs at which the density has fallen by less than this.
_PROMISING_FALL = 60
# A tail that falls no faster than x to this power has no finite integral, with a margin for rounding.
_IMPROPER_POWER = 1.05
# Logarithms that are far out, and just past where `exp` overflows.
_FAR_LOG, _OVERFLOWED_LOG = 300, 750
_OVERFLOWING = 1e100
_SATURATED_LOGIT = 60
_RIDGE_STRIDE = 4
# A coordinate with a larger sd than this is not taken for a logarithm.
_WIDEST_LOG = 10
# A probe for an improper tail is far both in sds and outright, and the next is so many times farther.
_FAR_SDS, _FAR, _FARTHER = 1e3, 1e5, 1e3


@dataclass(frozen=True)
class Tails:
    is_heavy: bool = False
    slabs: tuple[Mode, ...] = ()
    """Wider mass around the mode, which is then a spike. Each stands for a mode of its own."""
    starts: tuple[Floats, ...] = ()
    """Positions from which the optimiser might reach another mode."""
    flat_towards: Floats | None = None
    """A far position beyond which the density hardly falls, so that it cannot integrate to 1."""


@np.errstate(all="ignore")
def probe_tails(density: Density, mode: Mode, coordinates: Ints, reach: float = math.inf) -> Tails:
    """Along these coordinates and the longest axes, each way, but no farther than `reach`."""
    shape = mode.preconditioner
    along = np.zeros((len(coordinates), shape.dimension))
    along[np.arange(len(coordinates)), coordinates] = 1
    along /= np.linalg.norm(
        shape.moved_to(0 * shape.centre).whiten(along * shape.scale), axis=1, keepdims=True
    )
    longest = np.argsort(-shape.lengths)[:_LONGEST_AXES]
    directions = shape.scale * np.vstack([along, shape.axes[longest] * shape.lengths[longest, None]])
    directions = np.vstack([directions, -directions])

    def falls(radii: Floats, directions: Floats) -> Floats:
        offsets = radii[:, None, None] * directions
        within = np.abs(offsets).max(axis=-1) <= reach
        values = np.full(within.shape, -np.inf)
        values[within] = values_at(density, shape.centre + offsets[within])
        return np.asarray(top - values)

    top = values_at(density, shape.centre[None])[0]
    screened = falls(np.array([_SCREENING_RADIUS]), directions)[0]
    slow = np.argsort(screened)[: min((screened < _SLOW_FALL).sum(), _MOST_LADDERS)]
    doubtful = reach == math.inf and (slow.size or not mode.settled)
    flat_towards = (
        _flat_direction(density, mode, directions if not mode.settled else directions[slow])
        if doubtful
        else None
    )
    if not slow.size:
        return Tails(flat_towards=flat_towards)
    directions = directions[slow]
    ladder = falls(_RUNGS, directions)
    masses = np.log(_RUNGS * math.log(2) / math.sqrt(2 * math.pi))[:, None] - ladder
    # What lies past a valley belongs to another mode.
    own = masses + ladder - np.maximum.accumulate(ladder)
    beyond = np.logaddexp.reduce(np.fmax(own, -np.inf)[_RUNGS >= _SCREENING_RADIUS], axis=0)
    # Heavy tails have mass far out too, but ever less of it.
    risen = np.where(masses > np.minimum.accumulate(masses) + _SLAB_RISE, masses, -np.inf)
    slabs = []
    for column in np.flatnonzero(risen.max(axis=0) > math.log(_SLAB_SHARE)):
        rung = risen[:, column].argmax()
        # Where the density itself rises again there is another optimum, which is the optimiser's to find.
        if ladder[rung, column] > ladder[:rung, column].max() - _SLAB_RISE:
            slabs.append(_widened(mode, directions[column], _RUNGS[rung], ladder[rung, column]))
    rungs, columns = np.nonzero((ladder < _PROMISING_FALL) & (_RUNGS >= _SCREENING_RADIUS)[:, None])
    # The most promising rung of each direction first, then the second of each, and so on.
    ranks = np.argsort(np.argsort(-masses, axis=0), axis=0)
    order = np.lexsort([-masses[rungs, columns], ranks[rungs, columns]])
    starts = shape.centre + _RUNGS[rungs[order], None] * directions[columns[order]]
    return Tails(bool(beyond.max() > math.log(_HEAVY_SHARE)), tuple(slabs), tuple(starts), flat_towards)


def _widened(mode: Mode, direction: Floats, radius: float, fall: float) -> Mode:
    """The slab whose sd reaches this far along a direction."""
    shape = mode.preconditioner
    scale = np.maximum(shape.scale, radius * np.abs(direction))
    return Mode(replace(shape, scale=scale), mode.value - fall + 0.5, settled=True)


def _flat_direction(density: Density, mode: Mode, directions: Floats) -> Floats | None:
    centre = mode.preconditioner.centre
    far = directions * np.maximum(_FAR_SDS, _FAR / np.abs(directions).max(axis=1, keepdims=True))
    halfway, at_far, at_farther = values_at(density, centre + np.multiply.outer([0.5, 1, _FARTHER], far))
    # Farther out, rounding can lose a narrow ridge.
    level = (np.abs(at_far - mode.value) < _LEVEL) & (np.abs(halfway - mode.value) < _LEVEL)
    slow = (at_far > mode.value - _NEGLIGIBLE) & (at_farther > at_far - _IMPROPER_POWER * math.log(_FARTHER))
    if (flat := level | slow).any():
        return np.asarray(centre + far[flat.argmax()])
    return _flat_logarithm(density, mode, directions[np.count_nonzero(directions, axis=1) == 1])


def _flat_logarithm(density: Density, mode: Mode, directions: Floats) -> Floats | None:
    """A positive parameter moves as its logarithm, so its tail must be judged before it overflows, at 710."""
    shape = mode.preconditioner
    # A step aside keeps a probe off the very middle of a funnel, where the density does rise for ever.
    aside = np.clip(0.01 * np.sqrt(shape.variances()), 1e-9 * (1 + np.abs(shape.centre)), 0.01)
    centre = shape.centre + aside * np.cos(np.arange(len(aside)))
    if not mode.settled and _FAR_LOG < np.abs(centre).max() < _OVERFLOWED_LOG:
        # The optimiser may have run all the way there.
        outwards = centre * (np.abs(centre) > _FAR_LOG)
        halfway, nearly, beyond = values_at(density, centre + np.outer([-0.5, -0.1, 2], outwards))
        return centre if nearly > halfway - 1 and not np.isfinite(beyond) else None
    far = _FAR_LOG * np.sign(directions[np.abs(directions).max(axis=1, initial=0) < _WIDEST_LOG])
    at_far, at_farther, beyond = values_at(density, centre + np.multiply.outer([1, 2, _FARTHER], far))
    flat = (at_far > mode.value - _NEGLIGIBLE) & (at_farther > at_far - _IMPROPER_POWER * math.log(2))
    # A density that can still be computed far beyond, and has fallen there, was only slow to fall.
    flat &= ~(np.isfinite(beyond) & (beyond < at_farther - _NEGLIGIBLE))
    return centre + far[flat.argmax()] if flat.any() else None


def has_overflowed(position: Floats) -> bool:
    """Whether a coordinate is so large that, if it is a logarithm, it is near the end of the doubles."""
    return bool(((np.abs(position) > _FAR_LOG) & (np.abs(position) < _OVERFLOWED_LOG)).any())


def scales_and_bounded(density: Density, centre: Floats, coordinates: Ints) -> tuple[Ints, Ints]:
    """The coordinates that are logarithms of scales, and those that are logits of bounded parameters.

    Far out, the first make the density overflow. The second no longer change their parameter, so that only
    the Jacobian is left, which falls in a straight line.
    """
    offsets = np.array([[-1.0], [1.0]]) * [_OVERFLOWED_LOG, _SATURATED_LOGIT, 2 * _SATURATED_LOGIT]
    points = np.tile(centre, (*offsets.shape, len(coordinates), 1))
    points[..., np.arange(len(coordinates)), coordinates] += offsets[..., None]
    farthest, near, far = values_at(density, points).swapaxes(0, 1)
    with np.errstate(invalid="ignore"):
        slopes = (far - near) / _SATURATED_LOGIT, (farthest - far) / (_OVERFLOWED_LOG - 2 * _SATURATED_LOGIT)
        # A likelihood or a prior may well be zero at the bound itself.
        is_bounded = ((np.abs(slopes[0] - slopes[1]) < 1e-6) | (near == -np.inf)).all(axis=0)
    is_scale = (farthest < -_OVERFLOWING).any(axis=0) & ~is_bounded
    return coordinates[is_scale], coordinates[is_bounded]


def endless_ridge(density: Density, optima: Floats, values: Floats) -> Floats | None:
    """A far position as high as the best of these optima, if those lie on a level ridge that never ends.

    Such a ridge may be curved, as where only a product is known, so no straight probe follows it.
    """
    value = values.max(initial=-np.inf)
    optima = optima[values > value - SAME_VALUE]
    sizes = np.abs(optima).max(axis=1)
    if not sizes.size or not sizes.max() > 2 * sizes.min() + 1:
        return None
    first, second = optima[sizes.argmin()], optima[sizes.argmax()]
    target = target_of(density, Preconditioner.identity(density.dimension))
    distance = first_distance = np.abs(second - first).max()
    while distance < _FAR_SDS * max(first_distance, 1):
        end = optimise(target, (first + _RIDGE_STRIDE * (second - first))[None], OPTIMISER_EVALUATIONS)
        second, before, distance = end.points[0], distance, np.abs(end.points[0] - first).max()
        if not (end.values[0] > value - _LEVEL and distance > _RIDGE_STRIDE / 2 * before):
            return None
    return np.asarray(second)
