"""Gives each draw its own state of Stan's random number generator, MIXMAX (Savvidy, 2015).

Stan seeds it by skipping ahead, which takes 15 µs: more than a draw of a small program. Its period is
about 10²⁹⁴, so streams from random states do not overlap either. Those are written straight into the model.
"""

import ctypes
import functools

import numpy as np
from numpy.typing import NDArray

from mixwell.frontends.stan.runtime import Program, library

# A state is a vector of numbers modulo a prime, their sum, and the index of the next to be given out.
_LENGTH, _PRIME = 17, np.uint64(2**61 - 1)
_SUM, _NEXT = _LENGTH, _LENGTH + 1
STATE_BYTES = 8 * (_NEXT + 1)
# So many of those numbers add up without overflow.
_SUMMED_AT_ONCE = 8
# Philox gives four words for each value of its counter.
_WORDS_PER_COUNT, _COUNTS_PER_DRAW = 4, 5
_MOST_MODEL_BYTES = 2**12


def states(seed: int, first_draw: int, count: int) -> NDArray[np.uint64]:
    """A row for each draw, which depends only on the seed and the draw's number."""
    bits = np.random.Philox(seed, counter=_COUNTS_PER_DRAW * first_draw)
    words = bits.random_raw((count, _WORDS_PER_COUNT * _COUNTS_PER_DRAW))[:, : _NEXT + 1] % _PRIME
    words[:, _SUM], words[:, _NEXT] = _sums(words), 1
    return words


def _sums(words: NDArray[np.uint64]) -> NDArray[np.uint64]:
    parts = np.add.reduceat(words[:, :_LENGTH], np.arange(0, _LENGTH, _SUMMED_AT_ONCE), axis=1)
    return np.asarray((parts % _PRIME).sum(axis=1) % _PRIME)


@functools.cache
def state_offset() -> int:
    """Where a model keeps its state: at the first word that depends on the seed."""
    program = Program("parameters { real z; }", b"{}", 0)

    def seeded(seed: int, offset: int, size: int) -> bytes:
        library().stanli_wa_seed(program.handle, seed)
        return ctypes.string_at(program.handle + offset, size)

    for offset in range(0, _MOST_MODEL_BYTES, 8):
        if seeded(1, offset, 8) != seeded(2, offset, 8):
            words = np.frombuffer(seeded(1, offset, STATE_BYTES), np.uint64)
            if _sums(words[None]) == words[_SUM] % _PRIME:
                return offset
            break
    raise RuntimeError(
        "The installed stanli does not have the random number generator that Mixwell needs. "
        "Install Mixwell again, which brings the stanli that it requires."
    )
