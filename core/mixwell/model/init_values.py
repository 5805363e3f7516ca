"""Reads the values of `sampler.init`, for model text and Stan alike."""

from typing import Any

import numpy as np

from mixwell.errors import InputError, pointer, refusal
from mixwell.numerics.arrays import Floats


def init_refusal(name: str, detail: str) -> InputError:
    return refusal(detail, pointer("sampler", "init", name))


def init_array(name: str, given: Any, shape: tuple[int, ...], other_forms: str = "") -> Floats:
    """One number stands for every element. `other_forms` ends the refusal's list of what may be given."""
    try:
        value = np.asarray(given, float)
    except (TypeError, ValueError, OverflowError):
        value = np.array(np.nan)
    if value.shape not in ((), shape) or not np.isfinite(value).all():
        wanted = "a finite number" + (f", or an array of shape {shape}" if shape else "")
        raise init_refusal(name, f"The start of `{name}` must be {wanted}{other_forms}.")
    return np.broadcast_to(value, shape)
