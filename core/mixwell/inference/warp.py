"""Maps under which a skewed coordinate, and those whose place and spread depend on it, become about normal.

Chains move in the map's argument, so any warp gives the same posterior. A layer is a table of functions of
its *leader*, each linear between evenly spaced knots and constant beyond them. The first is the log slope of
the leader's own map, which so has a closed form and an inverse. Each *follower* has two more: the value that
its centre goes to, and the log of the factor that stretches it.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numba.np.numpy_support import carray

from mixwell.numerics.arrays import Floats, Ints
from mixwell.numerics.density import Density
from mixwell.numerics.direct_call import call_density
from mixwell.numerics.jit import jit_density, jit_inline, jit_leaf
from mixwell.storage.states import Array

KNOTS = np.linspace(-5, 5, 41)
"""In sds of the normal."""
_COUNT = len(KNOTS)
# A row of a layer: a coordinate and its centre; the leader's spacing; at each knot, a value and a log slope.
_COORDINATE, _CENTRE, _SPACING, _VALUES = range(4)
_LOG_SLOPES = _VALUES + _COUNT
_WIDTH = _LOG_SLOPES + _COUNT
# The wrapped density's memory: this header, the layer, and room for a position.
_FUNCTION, _DATA, _DIMENSION, _ROWS, _HEADER = range(5)


def layer_of(coordinates: Ints, centres: Floats, sd: float, values: Floats, log_slopes: Floats) -> Floats:
    """The leader comes first, and has its knots at so many `sd`. Of its values only the middle one counts."""
    spacing = sd * (KNOTS[1] - KNOTS[0])
    columns = [coordinates, centres, np.full(len(centres), spacing), values, log_slopes]
    layer = np.ascontiguousarray(np.column_stack(columns))
    leader, own = layer[0], layer[0, _VALUES:_LOG_SLOPES]
    for k in range(_COUNT - 1):
        own[k + 1] = _led(leader, k, spacing)
    own += values[0, _COUNT // 2] - own[_COUNT // 2]
    return layer


@dataclass(frozen=True)
class Warp:
    layers: tuple[Array, ...] = ()
    """The first gives the position, from what the later ones make of a point."""

    @property
    def leaders(self) -> list[int]:
        return [int(layer[0, _COORDINATE]) for layer in self.layers]

    @property
    def coordinates(self) -> set[int]:
        """The leaders and their followers."""
        return {int(row[_COORDINATE]) for layer in self.layers for row in layer}

    def apply(self, points: Floats) -> tuple[Floats, Floats]:
        """The positions for rows of points, and the log Jacobian at each."""
        positions, log_jacobians = points.copy() if self.layers else points, np.zeros(len(points))
        for layer in reversed(self.layers):
            _apply_to_each(layer, positions, log_jacobians)
        return positions, log_jacobians

    def position(self, point: Floats) -> Floats:
        return np.asarray(self.apply(point[None])[0][0])

    def point(self, position: Floats) -> Floats:
        """The inverse."""
        point = position.copy()
        for leader, *followers in self.layers:
            value = point[int(leader[_COORDINATE])]
            k = int(np.searchsorted(leader[_VALUES:_LOG_SLOPES], value, "right")) - 1
            log_slope, bend = _linear(leader, _LOG_SLOPES, k, 0.0)
            straight = (value - leader[_VALUES + max(k, 0)]) / math.exp(log_slope)
            offset = math.log1p(bend * straight) / bend if bend else straight
            point[int(leader[_COORDINATE])] = _knot(leader, k) + offset
            for row in followers:
                (middle, _), (log_slope, _) = (_linear(row, at, k, offset) for at in (_VALUES, _LOG_SLOPES))
                at = int(row[_COORDINATE])
                point[at] = row[_CENTRE] + (point[at] - middle) / math.exp(log_slope)
        return point

    def density(self, inner: Density) -> Density:
        """Of the points."""
        for layer in self.layers:
            header = [inner.function, inner.data, inner.dimension, len(layer)]
            memory = np.concatenate([header, layer.ravel(), np.zeros(inner.dimension)])
            inner = replace(
                inner, function=_log_density.address, data=memory.ctypes.data, owner=(inner, memory)
            )
        return inner


@jit_inline
def _knot(leader: Floats, k: int) -> float:
    return float(leader[_CENTRE] + (max(k, 0) - _COUNT // 2) * leader[_SPACING])


@jit_inline
def _locate(leader: Floats, point: Floats) -> tuple[int, float]:
    """The knot below the leader, and the offset from it. Before the first, -1 and the offset from that."""
    own = point[int(leader[_COORDINATE])]
    place = (own - _knot(leader, 0)) / leader[_SPACING]
    k = int(min(place, _COUNT - 1)) if place >= 0 else -1
    return k, own - _knot(leader, k)


@jit_inline
def _linear(row: Floats, start: int, k: int, offset: float) -> tuple[float, float]:
    """One of a row's two functions, and its slope."""
    slope = (row[start + k + 1] - row[start + k]) / row[_SPACING] if 0 <= k < _COUNT - 1 else 0.0
    return row[start + max(k, 0)] + slope * offset, slope


@jit_inline
def _led(leader: Floats, k: int, offset: float) -> float:
    log_slope, bend = _linear(leader, _LOG_SLOPES, k, 0.0)
    straight = math.expm1(bend * offset) / bend if bend else offset
    return float(leader[_VALUES + max(k, 0)] + math.exp(log_slope) * straight)


@jit_leaf
def _apply(layer: Floats, point: Floats) -> float:
    """In place. Gives the log Jacobian."""
    k, offset = _locate(layer[0], point)
    point[int(layer[0, _COORDINATE])] = _led(layer[0], k, offset)
    log_jacobian = _linear(layer[0], _LOG_SLOPES, k, offset)[0]
    for row in layer[1:]:
        at, log_slope = int(row[_COORDINATE]), _linear(row, _LOG_SLOPES, k, offset)[0]
        point[at] = _linear(row, _VALUES, k, offset)[0] + math.exp(log_slope) * (point[at] - row[_CENTRE])
        log_jacobian += log_slope
    return log_jacobian


@jit_leaf
def _apply_to_each(layer: Floats, points: Floats, log_jacobians: Floats) -> None:
    for i in range(len(points)):
        log_jacobians[i] += _apply(layer, points[i])


@jit_density
def _log_density(data: Any, given: Any, slopes: Any) -> float:
    header = carray(data, _HEADER)
    dimension, end = int(header[_DIMENSION]), _HEADER + int(header[_ROWS]) * _WIDTH
    memory, point, gradient = (
        carray(data, end + dimension),
        carray(given, dimension),
        carray(slopes, dimension),
    )
    layer, position = memory[_HEADER:end].reshape(-1, _WIDTH), memory[end:]
    for i in range(dimension):
        position[i] = point[i]
    value = _apply(layer, position)
    value += call_density(int(header[_FUNCTION]), int(header[_DATA]), position, gradient)
    (k, offset), by_leader = _locate(layer[0], point), 0.0
    for number, row in enumerate(layer):
        at, (log_slope, bend) = int(row[_COORDINATE]), _linear(row, _LOG_SLOPES, k, offset)
        factor, by_leader = math.exp(log_slope), by_leader + bend
        if number:
            drift = _linear(row, _VALUES, k, offset)[1] + bend * factor * (point[at] - row[_CENTRE])
            by_leader += gradient[at] * drift
        gradient[at] *= factor
    gradient[int(layer[0, _COORDINATE])] += by_leader
    return value
