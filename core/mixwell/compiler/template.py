"""A graph apart from its numbers, so that a model which comes again with other data is compiled only once."""

import math
from collections.abc import Hashable, Sequence

import numpy as np

from mixwell.compiler.graph import Node, make, placeholder, walk
from mixwell.numerics.arrays import Floats

# These stay in the code, since operations simplify on them: x + 0, x × 1, x².
_LITERALS = {0, 0.5, 1, 2, 3, 4, math.inf}


def _is_data(node: Node) -> bool:
    if node.op != "constant":
        return False
    return node.number is None or not (abs(node.number) in _LITERALS or math.isnan(node.number))


class Template:
    """`leaves` are the graph's inputs and data, in an order that all graphs of one `form` share."""

    def __init__(self, roots: Sequence[Node]) -> None:
        self._roots, self._order = roots, walk(roots)
        self.leaves = [node for node in self._order if node.op == "input" or _is_data(node)]
        self.size = sum(node.size if node.op == "indices" else 1 for node in self._order)
        """A measure of the memory that its form takes."""

    def form(self) -> Hashable:
        """Equal for graphs that differ only in their data."""
        places, leaves = {node: place for place, node in enumerate(self._order)}, set(self.leaves)

        def attribute(node: Node) -> Hashable:
            found = None if node in leaves else node.attribute
            return found.tobytes() if isinstance(found, np.ndarray) else found

        nodes = (
            (node.op, node.size, node.level, attribute(node), *map(places.get, node.args))
            for node in self._order
        )
        return (*nodes, *map(places.get, self._roots))

    def blank(self) -> tuple[list[Node], list[Node]]:
        """The roots, with a new input in place of each leaf; and those inputs."""
        inputs = [placeholder("a leaf", leaf.size, leaf.level) for leaf in self.leaves]
        new = dict(zip(self.leaves, inputs, strict=True))
        for node in self._order:
            if node not in new:
                args = [new[arg] for arg in node.args]
                new[node] = make(node.op, args, node.size, node.attribute) if args else node
        return [new[root] for root in self._roots], inputs

    def data(self, inputs: Sequence[Node]) -> dict[Node, Floats]:
        """This graph's numbers, for the inputs of any graph's `blank` that has the same form."""
        pairs = zip(inputs, self.leaves, strict=True)
        return {blank: leaf.attribute for blank, leaf in pairs if leaf.op == "constant"}
