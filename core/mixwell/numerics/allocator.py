"""Keeps large temporary arrays from going back to the system."""

import numpy as np

# Just under the largest block that glibc learns from.
_BYTES = 31 * 2**20


def keep_freed_memory() -> None:
    """Once glibc has freed a large block, it keeps smaller ones for reuse.

    Until then it returns each to the system, and faulting it in again takes longer than the arithmetic.
    """
    np.empty(_BYTES, np.uint8)
