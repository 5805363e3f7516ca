"""Angles in radians, whose summaries must not break where the circle is cut."""

import math

import numpy as np

from mixwell.numerics.arrays import Flags, Floats

TURN = 2 * math.pi


def wrapped(angles: Floats, centre: Floats | float = 0.0) -> Floats:
    """Moved by whole turns to within half a turn of `centre`."""
    return np.asarray(angles - TURN * np.round((angles - centre) / TURN))


def mean_direction(angles: Floats, axis: int | tuple[int, ...] = 0) -> Floats:
    return np.asarray(np.arctan2(np.sin(angles).mean(axis), np.cos(angles).mean(axis)))


def uncut(draws: Floats) -> Floats:
    """Each column's draws within half a turn of their mean direction, which is within half a turn of 0."""
    return wrapped(draws, mean_direction(draws))


def unwrapped(draws: Floats, circular: Flags) -> Floats:
    """Of chains × draws × columns, with each circular column cut opposite its mean direction.

    That direction stays in the turn where most of the draws are.
    """
    if not circular.any() or not draws.size:
        return draws
    angles, draws = draws[..., circular], draws.copy()
    centre = wrapped(mean_direction(angles, (0, 1)), np.median(angles, (0, 1)))
    draws[..., circular] = wrapped(angles, centre)
    return draws
