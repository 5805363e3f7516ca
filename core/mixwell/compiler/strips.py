"""Orders the rows of a sum so that each register holds rows of adjacent groups, a group to a lane.

Reading the groups' effects is then one load, and adding to their gradients one addition. Each group's rows
are cut into *strips*, and strips of about one length run side by side. It is the sliced ELLPACK format of
sparse matrices (Kreutzer and others, 2014).
"""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mixwell.compiler import ops
from mixwell.compiler.codegen.memory import MAX_LANES
from mixwell.compiler.graph import Node, walk
from mixwell.compiler.operation import RowWise
from mixwell.compiler.rewrite import aligned_args, chosen_rows, substitute
from mixwell.numerics.arrays import Ints
from mixwell.numerics.distinct import distinct

# The number of strips is part of the code. Shorter tables gain more by sharing theirs.
_FEWEST_ROWS = 512
# Each strip's effect is still read by index, so shorter strips, on average, gain nothing.
_LEAST_MEAN_LENGTH = 1.9


class Strips(NamedTuple):
    rows: Ints
    """In their new order."""
    strip_of_row: Ints
    first_rows: Ints


def in_strips(root: Node) -> Node:
    """The same scalar, with the rows of its sums in that order wherever it pays."""
    by_length: dict[int, list[Node]] = defaultdict(list)
    for node in walk([root], lambda node: node.args if node.varies else ()):
        if node.op == "total" and node.varies and node.args[0].size >= _FEWEST_ROWS:
            by_length[node.args[0].size].append(node)
    replacements: dict[Node, Node] = {}
    # Sums of one length share a loop and much of their work, so they must share an order.
    for totals in by_length.values():
        if terms := _reordered([total.args[0] for total in totals]):
            replacements.update(zip(totals, map(ops.total, terms), strict=True))
    return substitute([root], replacements)[0] if replacements else root


def _reordered(terms: Sequence[Node]) -> list[Node] | None:
    varying = [node for node in walk(terms, aligned_args) if node.size > 1 and node.varies]
    gathers = [node for node in varying if node.op == "gather"]
    # A parameter with an element for each row would have to be read by index instead.
    if not gathers or not all(isinstance(node.operation, RowWise) for node in varying):
        return None
    uses = Counter(node.args[1] for node in gathers)
    groups, strips = np.zeros(terms[0].size, np.int64), None
    chosen: set[Node] = set()
    # Rows of a strip agree in as many groupings as leave it long enough. Any other is read row by row.
    for indices, _ in uses.most_common():
        combined = distinct(groups * (indices.attribute.max() + 1) + indices.attribute)[1]
        if found := _strips(combined):
            groups, chosen, strips = combined, chosen | {indices}, found
    if strips is None:
        return None
    tiled = {
        node: ops.gather_tiles(
            ops.gather(node.args[0], node.args[1].attribute[strips.first_rows]), strips.strip_of_row
        )
        for node in gathers
        if node.args[1] in chosen
    }
    return chosen_rows(terms, strips.rows, tiled)


def _strips(groups: Ints) -> Strips | None:
    """Groups are numbered without gaps. None if the strips would be too short."""
    sizes, count = np.bincount(groups), len(groups)
    # Longer strips are fewer, but leave more rows over where their lengths differ.
    longest = math.isqrt(count // MAX_LANES) + 1
    cuts = -(-sizes // longest)
    lengths = (sizes.repeat(cuts) + _places(cuts)) // cuts.repeat(cuts)
    starts = lengths.cumsum() - lengths
    by_length = np.argsort(-lengths, kind="stable")
    tiles = by_length[: len(lengths) - len(lengths) % MAX_LANES].reshape(-1, MAX_LANES)
    depths = lengths[tiles[:, -1]]
    tiled = (starts[tiles].repeat(depths, axis=0) + _places(depths)[:, None]).ravel()
    if (tiles.size + count - len(tiled)) * _LEAST_MEAN_LENGTH > count:
        return None
    # A row that is left over is a strip by itself.
    left = np.delete(np.arange(count), tiled)
    numbers = np.arange(tiles.size).reshape(tiles.shape).repeat(depths, axis=0).ravel()
    by_group = np.argsort(groups, kind="stable")
    return Strips(
        rows=by_group[np.concatenate([tiled, left])],
        strip_of_row=np.concatenate([numbers, tiles.size + np.arange(len(left))]),
        first_rows=by_group[np.concatenate([starts[tiles].ravel(), left])],
    )


def _places(counts: Ints) -> Ints:
    """0 up to each count, one after another."""
    return np.asarray(np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts))
