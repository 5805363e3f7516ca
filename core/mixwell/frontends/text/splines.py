"""Spline bases, as functions of model text. Each row depends on its own x and on the knots alone."""

from functools import lru_cache

import numpy as np

from mixwell.model.places import Misuse
from mixwell.model.tensors.axes import TensorAxis
from mixwell.model.tensors.tensor import Tensor, of_array
from mixwell.numerics.arrays import Floats
from mixwell.numerics.blas import one_thread
from mixwell.numerics.splines import Splines

MOST_KNOTS = 1_000
HIGHEST_DEGREE = 10
_CUBIC = 3


def bspline(x: Tensor, knots: Tensor, degree: Tensor) -> Tensor:
    """All B-splines on these knots. Past the ends, the last polynomials go on, as in R."""
    order = _whole(degree, "The degree", 1, HIGHEST_DEGREE)
    return _basis(x, Splines.basis(_knots(knots, ties=True), order).at(_values(x)))


def natural_spline(x: Tensor, knots: Tensor) -> Tensor:
    """The cubic splines that are 0 at the first knot and straight past both ends, as R's `ns` has them."""
    places = _knots(knots, ties=True)
    bends = Splines.basis(places, _CUBIC).derivative().derivative().at(places[[0, -1]])
    uncurved = np.linalg.qr(bends[:, 1:].T, mode="complete").Q[:, 2:]
    splines = Splines(places, _CUBIC, np.pad(uncurved, ((1, 0), (0, 0))))
    return _basis(x, splines.straight_past_ends(_values(x)))


def thin_plate(x: Tensor, knots: Tensor, k: Tensor) -> Tensor:
    """The k - 2 curved functions of a thin plate regression spline (Wood 2003, J. R. Statist. Soc. B 65).

    The penalty is the sum of the squares of their weights. Under standard normal weights, the curve's mean
    square over the knots is 1.
    """
    places = _knots(knots, ties=False)
    splines = _smoothest(places.tobytes(), _whole(k, "`k`", 3, len(places)))
    return _basis(x, splines.straight_past_ends(_values(x)))


def elements(x: Tensor, knots: Tensor, *_: Tensor) -> int:
    """About how many a basis has."""
    return x.node.size * knots.node.size


def thin_plate_elements(x: Tensor, knots: Tensor, k: Tensor) -> int:
    return x.node.size * _whole(k, "`k`", 3, MOST_KNOTS)


def knot_count(x: Tensor, knots: Tensor, *_: Tensor) -> int:
    return knots.node.size


@lru_cache(maxsize=32)
def _smoothest(knot_bytes: bytes, k: int) -> Splines:
    """The leading eigenvectors of the cubic spline's kernel, less straight lines, as natural splines."""
    knots = np.frombuffer(knot_bytes)
    unit = (knots - knots[0]) / (knots[-1] - knots[0])
    with one_thread():
        lines = np.linalg.qr(np.vander(unit, 2)).Q
        off_lines = np.eye(len(unit)) - lines @ lines.T
        sizes, vectors = np.linalg.eigh(off_lines @ np.abs(unit[:, None] - unit) ** 3 @ off_lines)
    variances, vectors = np.maximum(sizes[::-1][: k - 2], 0), vectors[:, ::-1][:, : k - 2]
    # An eigenvector's sign is up to the library, and stored draws must mean the same on every machine. Rough
    # ones vanish where knots are sparse, so the sign is that of the first element that is not small.
    first = np.argmax(np.abs(vectors) > 0.1 * np.abs(vectors).max(axis=0), axis=0)
    signs = np.sign(vectors[first, np.arange(k - 2)])
    heights = vectors * signs * np.sqrt(len(knots) * variances / variances.sum())
    with one_thread():
        return Splines.natural(knots, heights)


def _basis(x: Tensor, values: Floats) -> Tensor:
    return of_array(np.asfortranarray(values), (x.axes[0], TensorAxis(values.shape[1])))


def _values(x: Tensor) -> Floats:
    if x.varies or x.rank != 1:
        raise Misuse("A spline's first argument is a vector of data, which does not depend on parameters.")
    return x.array()


def _knots(knots: Tensor, *, ties: bool) -> Floats:
    if knots.varies or knots.rank != 1 or not 2 <= knots.shape[0] <= MOST_KNOTS:
        raise Misuse(f"The knots are a vector of 2 to {MOST_KNOTS:,} numbers, such as [0, 5, 10].")
    places = np.ascontiguousarray(knots.array())
    gaps = np.diff(places)
    rising = (gaps >= 0).all() and (gaps[[0, -1]] if ties else gaps).all()
    if not (rising and np.isfinite(gaps.sum())):
        raise Misuse("The knots must be finite, and rise from the lower boundary to the upper.")
    return places


def _whole(number: Tensor, what: str, least: int, most: int) -> int:
    value = np.nan if number.varies or number.rank else float(number.array())
    if not (least <= value <= most and value.is_integer()):
        raise Misuse(f"{what} must be a whole number from {least} to {most}.")
    return int(value)
