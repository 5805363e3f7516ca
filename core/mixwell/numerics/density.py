"""A log density as native code."""

import ctypes
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mixwell.numerics.arrays import Floats

DensityFunction = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p)
"""Makes the address of a density's function callable from Python."""


class Remainder(NamedTuple):
    """What the expansion of a logistic or Poisson likelihood about `centre` leaves out, row by row.

    With δ = whitening @ (position - centre), row i's linear predictor moves by rows[i] @ δ. Both likelihoods
    have |f‴| ≤ |f″|, so the row's remainder is at most its bound times |δ|³ exp(longest |δ|) (Bach 2010,
    "Self-concordant analysis for logistic regression").
    """

    centre: Floats
    whitening: Floats
    rows: Floats
    figures: Floats
    """Three for each row: its predictor at the centre, its trials, and the running total of the bounds."""
    longest: float
    """The largest norm of a row."""
    is_logistic: bool


@dataclass(frozen=True)
class Density:
    """Native code: `double function(void *data, const double *position, double *gradient)`.

    It returns the log density, or NaN where that is undefined. One thread may call it at a time.
    """

    function: int
    data: int
    dimension: int
    cost: float
    """Roughly the arithmetic operations in one call. Never measured by a clock, so a seed fixes the draws."""
    owner: object
    """Keeps the code and its data alive."""
    remainder: Remainder | None = None
    """If the function is only an expansion of the log density. Chains correct their kept steps by this."""


def call_density(function: int, data: int, position: Floats, gradient: Floats) -> float:
    """Both arrays must be contiguous. Code under @jit calls directly: see `direct_call`."""
    return float(DensityFunction(function)(data, position.ctypes.data, gradient.ctypes.data))


def log_density(density: Density, position: Floats) -> tuple[float, Floats]:
    """The value and the gradient at one position."""
    position = np.ascontiguousarray(position, dtype=float).reshape(density.dimension)
    gradient = np.zeros(density.dimension)
    return call_density(density.function, density.data, position, gradient), gradient
