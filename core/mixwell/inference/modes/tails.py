"""Tail probes: they look far out from a mode for mass that no optimiser finds, since it leads away."""

import numpy as np

from mixwell.inference.modes.laplace import Mode
from mixwell.inference.preconditioner import Preconditioner
from mixwell.inference.target import evaluate_rows, target_of
from mixwell.numerics.arrays import Floats
from mixwell.numerics.density import Density

_SOME_COORDINATES = 24
_RADII = 8.0 ** np.arange(1, 6)
# Falls of the log density from the mode: within the first it is level, and past the second negligible.
_LEVEL, _NEGLIGIBLE = 3, 20
# A tail that falls no faster than x to this power has no finite integral, with a margin for rounding.
_IMPROPER_POWER = 1.05
# Logarithms that are far out, and just past where `exp` overflows.
_FAR_LOG, _OVERFLOWED_LOG = 300, 750
# A coordinate with a larger sd than this is not taken for a logarithm.
_WIDEST_LOG = 10
# Going outwards, the log mass must rise by this much, to at least this share of the mode's, to be a slab.
_SLAB_RISE, _SLAB_SHARE = 0.5, 1e-3


def _directions(preconditioner: Preconditioner) -> Floats:
    """One sd each way along coordinates: the widest, and those at either end, where scales are declared."""
    sds = np.sqrt(preconditioner.variances())
    numbers, some = np.arange(len(sds)), _SOME_COORDINATES
    chosen = np.unique([numbers[:some], numbers[-some:], np.argsort(-sds)[:some]])
    directions = np.zeros((len(chosen), len(sds)))
    directions[np.arange(len(chosen)), chosen] = sds[chosen]
    return np.vstack([directions, -directions])


def _values(density: Density, centre: Floats, offsets: Floats) -> Floats:
    target = target_of(density, Preconditioner.diagonal(centre))
    return evaluate_rows(target, offsets.reshape(-1, len(centre)))[0].reshape(offsets.shape[:-1])


def flat_direction(density: Density, mode: Mode) -> Floats | None:
    """A far position beyond which the density hardly falls, so that it cannot integrate to 1."""
    preconditioner, directions = mode.preconditioner, _directions(mode.preconditioner)
    longest = np.argsort(-preconditioner.lengths)[:4]
    axes = preconditioner.scale * preconditioner.axes[longest] * preconditioner.lengths[longest, None]
    far = np.vstack([directions, axes, -axes])
    # Far both in sds and outright, so that a preconditioner that is much too narrow raises no alarm.
    far *= np.maximum(1e3, 1e5 / np.abs(far).max(axis=1, keepdims=True))
    at_far, at_farther = _values(density, preconditioner.centre, np.array([far, 1e3 * far]))
    # Farther out, rounding can lose a narrow ridge. No improper tail falls faster than 1/x.
    level = np.abs(at_far - mode.value) < _LEVEL
    flat = level | (
        (at_far > mode.value - _NEGLIGIBLE) & (at_farther > at_far - _IMPROPER_POWER * np.log(1e3))
    )
    if flat.any():
        return np.asarray(preconditioner.centre + far[flat.argmax()])
    return _flat_logarithm(density, mode, directions)


def _flat_logarithm(density: Density, mode: Mode, directions: Floats) -> Floats | None:
    """A positive parameter moves as its logarithm, so its tail must be judged before it overflows, at 710."""
    # A step aside keeps a probe off the very middle of a funnel, where the density does rise for ever.
    aside = np.clip(
        0.01 * np.sqrt(mode.preconditioner.variances()), 1e-9 * (1 + np.abs(mode.preconditioner.centre)), 0.01
    )
    centre = mode.preconditioner.centre + aside * np.cos(np.arange(len(aside)))
    if not mode.settled and _FAR_LOG < np.abs(centre).max() < _OVERFLOWED_LOG:
        # The optimiser may have run all the way there.
        outwards = centre * (np.abs(centre) > _FAR_LOG)
        halfway, nearly, beyond = _values(density, centre, np.outer([-0.5, -0.1, 2], outwards))
        return centre if nearly > halfway - 1 and not np.isfinite(beyond) else None
    far = _FAR_LOG * np.sign(directions[np.abs(directions).max(axis=1) < _WIDEST_LOG])
    at_far, at_farther = _values(density, centre, np.array([far, 2 * far]))
    flat = (at_far > mode.value - _NEGLIGIBLE) & (at_farther > at_far - _IMPROPER_POWER * np.log(2))
    return centre + far[flat.argmax()] if flat.any() else None


def wider_mass(density: Density, mode: Mode) -> Mode | None:
    """The slab around a spike, as a mode of its own: going outwards, the mass falls and then rises again."""
    preconditioner, directions = mode.preconditioner, _directions(mode.preconditioner)
    values = _values(density, preconditioner.centre, _RADII[:, None, None] * directions)
    masses = np.nan_to_num(values - mode.value + np.log(_RADII)[:, None], nan=-np.inf)
    # Heavy tails have mass far out too, but ever less of it.
    masses[masses < np.minimum.accumulate(masses) + _SLAB_RISE] = -np.inf
    radius, direction = np.unravel_index(masses.argmax(), masses.shape)
    if masses[radius, direction] < np.log(_SLAB_SHARE):
        return None
    scale = np.sqrt(preconditioner.variances()) * np.where(directions[direction] != 0, _RADII[radius], 1)
    return Mode(
        Preconditioner.diagonal(preconditioner.centre, scale),
        float(values[radius, direction]) + 0.5,
        settled=True,
    )
