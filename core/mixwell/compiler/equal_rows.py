"""Evaluates the rows of a term that have equal data only once, with their number as a weight."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mixwell.compiler import ops
from mixwell.compiler.evaluate import evaluate
from mixwell.compiler.graph import Level, Node, constant, walk
from mixwell.compiler.operation import RowWise
from mixwell.compiler.rewrite import aligned_args, chosen_rows
from mixwell.compiler.vectorise import Term
from mixwell.numerics.arrays import Ints

Bits = NDArray[np.uint64]

# Fewer rows cost little beside the rest of a step.
_FEWEST_ROWS = 1000
_LEAST_SHRINKAGE = 1.5
# Among n rows that shrink so much, a sample of this times √n holds about 48 equal pairs or more.
_SAMPLED, _FEWEST_REPEATS = 12, 16
_LEADING_BITS = 15
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def merge_equal_rows(node: Node, weights: Node | None) -> Term:
    """A term with the same weighted sum."""
    if node.size < _FEWEST_ROWS or not node.varies:
        return node, weights
    order = [each for each in walk([node], aligned_args) if each.size > 1]
    leaves = [each for each in order if not isinstance(each.operation, RowWise)]
    if not leaves or any(leaf.level > Level.CONSTANT for leaf in leaves):
        return node, weights
    columns = evaluate(leaves)
    found = _distinct([column.view(np.uint64) for column in columns])
    if found is None:
        return node, weights
    rows, copy_of = found
    return chosen_rows([node], rows)[0], ops.scatter(
        constant(1) if weights is None else weights, copy_of, len(rows)
    )


def _distinct(columns: Sequence[Bits]) -> tuple[Ints, Ints] | None:
    """One row of each kind, and each row's kind. None if too few repeat."""
    count = len(columns[0])
    sample = np.random.default_rng(0).choice(count, round(_SAMPLED * math.sqrt(count)), replace=False)
    if len(sample) - len(np.unique(_hashes([column[sample] for column in columns]))) < _FEWEST_REPEATS:
        return None
    hashes = _hashes(columns)
    kinds = np.unique(hashes)
    if len(kinds) * _LEAST_SHRINKAGE > count:
        return None
    copy_of, last = _places(kinds, hashes), np.empty(len(kinds), np.int64)
    last[copy_of] = np.arange(count)
    # In the data's own order, so that rows which were sorted by group stay so.
    order = np.argsort(last)
    rows, copy_of = last[order], np.argsort(order)[copy_of]
    return (rows, copy_of) if all((column[rows][copy_of] == column).all() for column in columns) else None


def _places(kinds: Bits, hashes: Bits) -> Ints:
    """As `searchsorted`. Hashes are spread evenly, so their leading bits settle nearly all of them."""
    shift = np.uint64(64 - _LEADING_BITS)
    table = np.searchsorted(kinds, np.arange(2**_LEADING_BITS, dtype=np.uint64) << shift)
    places = table[(hashes >> shift).view(np.int64)]
    others = np.flatnonzero(kinds[places] != hashes)
    places[others] = np.searchsorted(kinds, hashes[others])
    return places


def _hashes(columns: Sequence[Bits]) -> Bits:
    hashes = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        hashes += column
        hashes ^= hashes >> np.uint64(32)
        hashes *= _MULTIPLIER
    return hashes
