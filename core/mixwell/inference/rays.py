"""Looks far out from a mode for mass that no climb would find, since every climb leads away from it."""

import numpy as np

from mixwell.inference.frame import Frame
from mixwell.inference.peaks import Peak
from mixwell.inference.target import evaluate_rows, target_of
from mixwell.numerics.arrays import Floats
from mixwell.numerics.density import Density

_SOME_COORDINATES = 24
_RADII = 8.0 ** np.arange(1, 6)


def _rays(frame: Frame) -> Floats:
    """One sd each way along coordinates: the widest, and those at either end, where scales are declared."""
    sds = np.sqrt(frame.variances())
    numbers, some = np.arange(len(sds)), _SOME_COORDINATES
    chosen = np.unique([numbers[:some], numbers[-some:], np.argsort(-sds)[:some]])
    rays = np.zeros((len(chosen), len(sds)))
    rays[np.arange(len(chosen)), chosen] = sds[chosen]
    return np.vstack([rays, -rays])


def _values(density: Density, centre: Floats, offsets: Floats) -> Floats:
    target = target_of(density, Frame.diagonal(centre))
    return evaluate_rows(target, offsets.reshape(-1, len(centre)))[0].reshape(offsets.shape[:-1])


def flat_direction(density: Density, peak: Peak) -> Floats | None:
    """A far position beyond which the density hardly falls, so that it cannot integrate to 1."""
    frame, rays = peak.frame, _rays(peak.frame)
    longest = np.argsort(-frame.lengths)[:4]
    axes = frame.scale * frame.axes[longest] * frame.lengths[longest, None]
    far = np.vstack([rays, axes, -axes])
    # Far both in sds and outright, so that a frame that is much too narrow raises no alarm.
    far *= np.maximum(1e3, 1e5 / np.abs(far).max(axis=1, keepdims=True))
    at_far, at_farther = _values(density, frame.centre, np.array([far, 1e3 * far]))
    # Farther out, rounding can lose a narrow ridge. No improper tail falls faster than 1/x.
    level = np.abs(at_far - peak.value) < 3
    flat = level | ((at_far > peak.value - 20) & (at_farther > at_far - 1.05 * np.log(1e3)))
    if flat.any():
        return np.asarray(frame.centre + far[flat.argmax()])
    return _flat_logarithm(density, peak, rays)


def _flat_logarithm(density: Density, peak: Peak, rays: Floats) -> Floats | None:
    """A positive parameter moves as its logarithm, so its tail must be judged before it overflows, at 710."""
    # A step aside keeps a ray off the very middle of a funnel, where the density does rise for ever.
    aside = np.clip(0.01 * np.sqrt(peak.frame.variances()), 1e-9 * (1 + np.abs(peak.frame.centre)), 0.01)
    centre = peak.frame.centre + aside * np.cos(np.arange(len(aside)))
    if not peak.settled and 300 < np.abs(centre).max() < 750:
        # The climb may have run all the way there.
        outwards = centre * (np.abs(centre) > 300)
        halfway, nearly, beyond = _values(density, centre, np.outer([-0.5, -0.1, 2], outwards))
        return centre if nearly > halfway - 1 and not np.isfinite(beyond) else None
    far = 300 * np.sign(rays[np.abs(rays).max(axis=1) < 10])
    at_far, at_farther = _values(density, centre, np.array([far, 2 * far]))
    flat = (at_far > peak.value - 20) & (at_farther > at_far - 1.05 * np.log(2))
    return centre + far[flat.argmax()] if flat.any() else None


def wider_mass(density: Density, peak: Peak) -> Peak | None:
    """The slab around a spike, as a mode of its own: going outwards, the mass falls and then rises again."""
    frame, rays = peak.frame, _rays(peak.frame)
    values = _values(density, frame.centre, _RADII[:, None, None] * rays)
    masses = np.nan_to_num(values - peak.value + np.log(_RADII)[:, None], nan=-np.inf)
    # Heavy tails have mass far out too, but ever less of it.
    masses[masses < np.minimum.accumulate(masses) + 0.5] = -np.inf
    radius, ray = np.unravel_index(masses.argmax(), masses.shape)
    if masses[radius, ray] < np.log(1e-3):
        return None
    scale = np.sqrt(frame.variances()) * np.where(rays[ray] != 0, _RADII[radius], 1)
    return Peak(Frame.diagonal(frame.centre, scale), float(values[radius, ray]) + 0.5, settled=True)
