"""Finds the coordinates that have a centred normal prior, with the location and scale of each."""

import graphlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mixwell.frontends.stan.language.syntax import Declaration, Scope
from mixwell.frontends.stan.language.terms import declarations, inputs_of, terms_of, variate_of
from mixwell.numerics.arrays import Floats, Ints
from mixwell.schema.variables import Variable

_FREE = ("real", "vector", "row_vector", "matrix")
# The coordinates of one value of these types, by its last size. Those of others are its elements.
_COORDINATES: dict[str, Callable[[int], int]] = {
    "simplex": lambda k: k - 1,
    "sum_to_zero_vector": lambda k: k - 1,
    "corr_matrix": lambda k: k * (k - 1) // 2,
    "cholesky_factor_corr": lambda k: k * (k - 1) // 2,
    "cov_matrix": lambda k: k * (k + 1) // 2,
    "cholesky_factor_cov": lambda k: k * (k + 1) // 2,
}
# Each coordinate of a scale or a location costs some gradients.
_MOST_SCALE_COORDINATES, _MOST_LOCATION_COORDINATES = 16, 512
# A scale's coordinate is probed here, where the prior is steep if it is an sd or a variance. They are evenly
# spaced in its logarithm.
_LOG_SCALES = np.array([-3.0, -4.0, -5.0])
_POWERS = (1.0, 0.5, -0.5, -1.0)
_TOLERANCE = 1e-6

Gradient = Callable[[Floats], Floats]


class Rows(NamedTuple):
    """Coordinates that share a scale. Their prior is normal(offsets + weights @ x[parents], σ).

    log σ = log_factors + power × the log of the scale's coordinate, after `exp` or the logistic function.
    """

    name: str
    coordinates: Ints
    scale: int
    is_logistic: bool
    power: float
    log_factors: Floats
    offsets: Floats
    parents: Ints
    weights: Floats

    def sds(self, positions: Floats) -> Floats:
        raw = positions[..., self.scale, None]
        return np.exp(self.log_factors + self.power * (-np.logaddexp(0, -raw) if self.is_logistic else raw))

    def means(self, positions: Floats) -> Floats:
        return self.offsets + positions[..., self.parents] @ self.weights.T


@np.errstate(all="ignore")
def find_rows(
    blocks: Mapping[str, Scope], variables: Sequence[Variable], dimension: int, gradient: Gradient
) -> list[Rows]:
    """Each comes after those that its location or scale depends on."""
    declared, inputs = declarations(blocks, "parameters"), inputs_of(blocks)
    locations, scales = dict[str, set[str]](), dict[str, set[str]]()
    for term in terms_of(blocks):
        if term.is_density and term.family == "normal" and len(operands := term.expression.operands) == 3:
            name = variate_of(term.expression)[0]
            is_free = name in declared and declared[name].keyword in _FREE and not declared[name].bounds
            if is_free and (scale := inputs(operands[2]) & declared.keys()):
                scales.setdefault(name, set()).update(scale)
                locations.setdefault(name, set()).update(inputs(operands[1]) & declared.keys())
    places = _coordinates_by_name(declared, variables) if scales else {}
    if sum(map(len, places.values())) != dimension:
        return []
    # A random walk's location is the parameter itself.
    parents = {name: sorted(own) for name in scales if name not in (own := scales[name] | locations[name])}
    try:
        order = [name for name in graphlib.TopologicalSorter(parents).static_order() if name in parents]
    except graphlib.CycleError:
        return []
    found: list[Rows] = []
    points = np.random.default_rng(0).uniform(-1, 1, (2, dimension))
    for name in order:
        above = np.array([at for parent in sorted(locations[name]) for at in places[parent]], np.int64)
        candidates = [
            (at, {"lower", "upper"} <= set(declared[scale].bound_names))
            for scale in sorted(scales[name])
            for at in places[scale]
        ]
        if len(above) > _MOST_LOCATION_COORDINATES or len(candidates) > _MOST_SCALE_COORDINATES:
            continue
        left = np.array(places[name], np.int64)
        for at, is_logistic in candidates:
            for rows in _measure(name, left, at, is_logistic, above[above != at], points, gradient):
                found.append(rows)
                left = np.setdiff1d(left, rows.coordinates)
    return found


def _coordinates_by_name(
    declared: Mapping[str, Declaration], variables: Sequence[Variable]
) -> dict[str, range]:
    shapes, places, start = {variable.name: variable.shape for variable in variables}, {}, 0
    for name, declaration in declared.items():
        shape = shapes.get(name, (0,))
        count = math.prod(shape)
        if count and declaration.keyword in _COORDINATES:
            count = math.prod(shape[: declaration.type.depth]) * _COORDINATES[declaration.keyword](shape[-1])
        places[name], start = range(start, start + count), start + count
    return places


def _measure(
    name: str, own: Ints, scale: int, is_logistic: bool, parents: Ints, points: Floats, gradient: Gradient
) -> Iterator[Rows]:
    """The coordinates whose prior has this scale, if any. It is fitted at one point and tried at another.

    As only the scale changes, so does only the prior's part of the gradient, −(x − μ) / σ².
    """
    raw = _LOG_SCALES - np.log1p(-np.exp(_LOG_SCALES)) if is_logistic else _LOG_SCALES

    def changes(point: Floats, steps: int = 1) -> Floats:
        positions = np.tile(point, (steps + 1, 1))
        positions[:, scale] = raw[: steps + 1]
        return np.diff(gradient(positions)[:, own], axis=0)

    def moved(coordinates: Ints | int) -> Floats:
        point = points[0].copy()
        point[coordinates] += 1
        return np.asarray(changes(point)[0] - first)

    first, second = changes(points[0], 2)
    powers = np.log(second / first) / (2 * (_LOG_SCALES[0] - _LOG_SCALES[1]))
    for power in _POWERS:
        if not (fits := np.abs(powers - power) < _TOLERANCE).any():
            continue
        # Of 1 / σ², from the first probe to the second.
        growth = -moved(own)
        weights = np.array([moved(parent) / growth for parent in parents]).reshape(-1, len(own)).T
        weights[np.abs(weights) < _TOLERANCE**2] = 0
        offsets = points[0, own] + first / growth - weights @ points[0, parents]
        log_factors = np.log(np.diff(np.exp(-2 * power * _LOG_SCALES[:2])) / growth) / 2
        residuals = points[1, own] - offsets - weights @ points[1, parents]
        fits &= np.abs(changes(points[1])[0] / growth + residuals) < _TOLERANCE * (1 + np.abs(residuals))
        if (fits := fits & np.isfinite(log_factors)).any():
            parts = log_factors[fits], offsets[fits], parents, weights[fits]
            yield Rows(name, own[fits], scale, is_logistic, power, *parts)
