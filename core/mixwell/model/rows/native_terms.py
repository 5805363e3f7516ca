"""The log likelihood of many rows in many draws, by machine code."""

from collections.abc import Iterator, Mapping
from itertools import accumulate

import numpy as np

from mixwell.compiler import ops
from mixwell.compiler.graph import Node, constant, fill, placeholder
from mixwell.compiler.native import NativeFunction
from mixwell.compiler.rewrite import substitute, window
from mixwell.numerics.arrays import Floats
from mixwell.numerics.direct_call import call_density
from mixwell.numerics.jit import jit_leaf

# Each block's function is emitted anew, which takes as long as a million of its values.
_BLOCK_VALUES = 2**23
_DRAWS_AT_ONCE = 32  # So that the transposed values fill whole lines of the cache.


def native_blocks(terms: Node, given: Mapping[Node, Floats], draws: int) -> Iterator[Floats]:
    """Rows × draws for successive blocks of rows. Each block overwrites the last."""
    position = placeholder("the sites' values", sum(node.size for node in given))
    starts = accumulate((node.size for node in given), initial=0)
    parts = {node: ops.part(position, start, node.size) for node, start in zip(given, starts, strict=False)}
    (terms,), positions = substitute([terms], parts), np.ascontiguousarray(np.hstack(list(given.values())))
    blocks = min(-(-terms.size * draws // _BLOCK_VALUES), terms.size)
    size = -(-terms.size // blocks)
    block, scratch = np.empty((size, draws)), np.empty((_DRAWS_AT_ONCE, size))
    for done in range(0, terms.size, size):
        # The last block overlaps the one before, so that all have one size and share their machine code.
        start = min(done, terms.size - size)
        own = fill(window([terms], start, start + size)[0], size)
        function = NativeFunction(position, constant(0), own).bind({})
        _by_row(function.function, function.data, positions, scratch, block)
        yield block[done - start :]


@jit_leaf
def _by_row(function: int, data: int, positions: Floats, scratch: Floats, block: Floats) -> None:
    for first in range(0, len(positions), len(scratch)):
        count = min(len(scratch), len(positions) - first)
        for k in range(count):
            call_density(function, data, positions[first + k], scratch[k])
        for row in range(len(block)):
            own = block[row, first : first + count]
            for k in range(count):
                own[k] = scratch[k, row]


def warm_up() -> None:
    next(native_blocks(ops.exp(node := placeholder("values", 2)), {node: np.zeros((1, 2))}, 1))
