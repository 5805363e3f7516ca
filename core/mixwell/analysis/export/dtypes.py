"""Draws are stored as doubles, and exported in each variable's own type."""

import numpy as np

from mixwell.numerics.arrays import Flags, Floats

DTYPES = {"float": np.float64, "integer": np.int64, "boolean": np.bool_}


def fits_int64(values: Floats) -> Flags:
    """False for NaN too."""
    return np.abs(values) < 2**63
