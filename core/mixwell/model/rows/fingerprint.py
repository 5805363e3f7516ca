"""Tells whether two models explain the same observations, whichever way each was written."""

import hashlib
from collections.abc import Iterable

from mixwell.numerics.arrays import Floats


def fingerprint_of(outcomes: Iterable[Floats]) -> str:
    # Adding 0 turns -0 into 0.
    digests = sorted(hashlib.sha256((outcome + 0.0).tobytes()).digest() for outcome in outcomes)
    return hashlib.sha256(b"".join(digests)).hexdigest()
