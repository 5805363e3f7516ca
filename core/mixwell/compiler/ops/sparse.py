"""Products with a sparse matrix of data."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from mixwell.compiler.graph import Node, constant, fill, index_list, make
from mixwell.compiler.operation import Flow, Guard, Operation
from mixwell.compiler.ops.indexing import gather, scatter
from mixwell.compiler.ops.slicing import concat
from mixwell.numerics.arrays import Ints

# A row's entries are summed in runs of this many, and only each run's sum is added in memory.
_RUN = 8


class _SparseMatvec(Operation):
    """The vector times the matrix that has these entries in these rows and columns. Repeated ones add up.

    A scatter of a gather gives the same, but its gradient would add every entry in memory.
    """

    stays_finite = True
    absorbs = False

    def __call__(self, vector: Node, entries: Node, rows: Ints, columns: Ints, size: int) -> Node:
        if entries.varies or entries.size not in (1, len(rows)) or len(rows) != len(columns):
            raise ValueError("A sparse matrix needs data for its entries, and a row and a column for each.")
        return make(
            self.name, (vector, entries, index_list(rows, size), index_list(columns, vector.size)), size
        )

    def value(self, node: Node, vector: Any, entries: Any, rows: Any, columns: Any) -> Any:
        return scatter.value(node, entries * np.take(vector, columns, axis=-1), rows)

    def gradient(self, node: Node, adjoint: Node, needs_guard: Guard) -> Iterable[Flow]:
        vector, entries, rows, columns = node.args
        yield Flow(
            vector, self(fill(adjoint, node.size), entries, columns.attribute, rows.attribute, vector.size)
        )

    def expand(self, node: Node, args: Sequence[Node]) -> Node:
        vector, entries, rows, columns = args[0], args[1], args[2].attribute, args[3].attribute
        order, counts = np.argsort(rows, kind="stable"), np.bincount(rows)
        runs = -(-counts // _RUN)
        padding = runs * _RUN - counts
        places = np.arange(len(rows)) + (np.cumsum(padding) - padding)[rows[order]]
        # Where a row's last run has no more entries, it reads a 0 that follows the vector.
        sources, numbers = np.full(runs.sum() * _RUN, vector.size), np.zeros(runs.sum() * _RUN, np.int64)
        sources[places], numbers[places] = columns[order], order
        padded, sums = concat([vector, 0]), constant(0)
        for k in range(_RUN):
            taken = gather(padded, sources[k::_RUN])
            sums += taken if entries.size == 1 else taken * gather(entries, numbers[k::_RUN])
        product = scatter(sums, np.repeat(np.arange(len(runs)), runs), node.size)
        return product * entries if entries.size == 1 else product


sparse_matvec = _SparseMatvec("sparse_matvec")
