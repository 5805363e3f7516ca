"""Splits whole numbers into blocks that are independent of each other, given the rest of the position."""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mixwell.compiler.graph import Node, constant, walk
from mixwell.compiler.operation import RowWise
from mixwell.numerics.arrays import Ints

NONE = -1


@dataclass(frozen=True)
class Blocks:
    of_elements: Ints
    """The block of each whole number, counted from 0."""
    of_nodes: dict[Node, Ints]
    """For each node that depends on a whole number, the block of each of its elements, or NONE."""

    @property
    def count(self) -> int:
        return int(self.of_elements.max()) + 1


def addends(root: Node, dependent: Container[Node]) -> Iterator[Node]:
    """Nodes whose elements add up to those of `root`. It opens sums such as `target += sum(...)`."""
    pending = [(root, constant(1))]
    # A sum may use one node many times over, and so be exponentially long when it is written out.
    opened = set()
    while pending:
        node, factor = pending.pop()
        inner = [arg for arg in node.args if arg in dependent]
        if node.size > 1 or node not in dependent or node in opened:
            yield node * factor
        elif node.op in ("add", "total", "neg"):
            pending += [(arg, -factor if node.op == "neg" else factor) for arg in node.args]
        elif node.op == "mul" and len(inner) == 1:
            pending.append((inner[0], factor * next(arg for arg in node.args if arg not in dependent)))
        else:
            yield node * factor
        opened.add(node)


def find_blocks(roots: Sequence[Node], position: Node, coordinates: Ints) -> Blocks:
    """Two of these coordinates share a block if any element of any root depends on both."""
    owners, links = trace(roots, numbered(position, coordinates))
    labels = np.arange(len(coordinates))
    if links:
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        ends = np.hstack(links)
        graph = coo_array((np.ones(ends.shape[1]), tuple(ends)), shape=(len(labels), len(labels)))
        labels = connected_components(graph, directed=False)[1].astype(np.int64)
    lookup = np.append(labels, NONE)
    return Blocks(labels, {root: lookup[owners[root]] for root in roots if root in owners})


def numbered(position: Node, coordinates: Ints) -> dict[Node, Ints]:
    """Sources for `trace`, in which each of these coordinates owns itself."""
    owner = np.full(position.size, NONE)
    owner[coordinates] = np.arange(len(coordinates))
    return {position: owner}


def trace(roots: Sequence[Node], sources: Mapping[Node, Ints]) -> tuple[dict[Node, Ints], list[Ints]]:
    """Follows the owners of the sources' elements up to the roots.

    Gives one owner for each element of each node that has any, and the pairs of owners that meet in an
    element.
    """
    owners = dict(sources)
    links: list[Ints] = []

    def joined(each: Sequence[Ints]) -> Ints:
        """One owner for each column of these rows."""
        stack = np.array(np.broadcast_arrays(*each))
        owner = stack.max(axis=0)
        others = (stack != owner) & (stack != NONE)
        if others.any():
            links.append(np.array([stack[others], np.broadcast_to(owner, stack.shape)[others]]))
        return np.asarray(owner)

    for node in walk(roots, lambda node: node.args if node.varies and node not in sources else ()):
        operation = node.operation
        if node in sources or not any(arg in owners for arg in node.args):
            continue
        if operation.rearranges:
            owner = operation.value(node, owners[node.args[0]], *(arg.attribute for arg in node.args[1:]))
        elif node.op == "concat":
            owner = np.concatenate([owners.get(arg, np.full(arg.size, NONE)) for arg in node.args])
        else:
            aligned = operation.aligned(node) if isinstance(operation, RowWise) else ()
            whole = node.args[: len(node.args) - len(aligned)]
            each = [joined(list(np.unique(owners[arg])[:, None])) for arg in whole if arg in owners]
            owner = joined(each + [owners[arg] for arg in aligned if arg in owners])
        if owner.max() != NONE:
            owners[node] = np.broadcast_to(owner, node.size)
    return owners, links
