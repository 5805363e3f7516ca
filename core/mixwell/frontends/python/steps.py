"""Notices that a function jumps where its mass lies. Gradients would mislead there."""

import math
from collections.abc import Callable

import numpy as np

from mixwell.numerics.arrays import Floats

# Verdicts come after every so many gradients, by when the highest density so far is near the posterior's.
_WINDOW, _BISECTIONS_PER_WINDOW, _HALVINGS = 5000, 10, 50
_LEAST_JUMP = 0.05  # In nats, as the next are.
# A change is suspect if it is this many times what the slopes at both ends would explain.
_UNEXPLAINED = 10
# A jump matters this far below the highest density, and one more for each dimension. Trajectories just turn
# back at an edge of the support, so that matters only if the density is at its highest there.
_JUMP_DEPTH, _EDGE_DEPTH = 5, 0.5


class HasSteps(Exception):
    """Sampling must start again without gradients."""


class StepWatch:
    """Compares each point with the one before, which in a trajectory is its neighbour."""

    def __init__(self, value: Callable[[Floats], float], dimension: int) -> None:
        self._value, self._depth = value, _JUMP_DEPTH + dimension
        self._last: tuple[Floats, float, Floats | float] | None = None
        self._calls = self._bisections = 0
        self._highest = self._reach = -math.inf
        """The highest density so far, and how high that may be for a jump that was found to matter."""

    def see(self, point: Floats, value: float, slopes: Floats | float) -> None:
        last, self._last = self._last, (point, value, slopes) if math.isfinite(value) else None
        self._calls += 1
        if self._last:
            self._highest = max(self._highest, value)
        if last and self._bisections < _BISECTIONS_PER_WINDOW and last[1] > self._highest - self._depth:
            move, change = point - last[0], abs(value - last[1])
            explained = abs(np.dot(move, last[2])) + abs(np.dot(move, slopes)) if self._last else 0
            if not change <= _LEAST_JUMP + _UNEXPLAINED * explained:
                self._bisect(last[0], last[1], point, value)
        if self._calls % _WINDOW == 0:
            self._bisections = 0
            if self._reach > self._highest:
                raise HasSteps

    def _bisect(self, near: Floats, at_near: float, far: Floats, at_far: float) -> None:
        """Keeps the half in which the density changes more. It is finite at `near`."""
        self._bisections += 1
        for _ in range(_HALVINGS):
            at_middle = self._value(middle := (near + far) / 2)
            if math.isfinite(at_middle) and not abs(at_far - at_middle) <= abs(at_middle - at_near):
                near, at_near = middle, at_middle
            else:
                far, at_far = middle, at_middle
            if abs(at_far - at_near) < _LEAST_JUMP:
                return
        low, high = (
            (min(at_near, at_far), max(at_near, at_far)) if math.isfinite(at_far) else (-math.inf, at_near)
        )
        self._reach = max(self._reach, low + self._depth, high + _EDGE_DEPTH)
