"""Evaluates a graph with NumPy: for reported values, for data, and as the compiler's oracle in tests."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from mixwell.compiler.graph import Node, walk
from mixwell.numerics.arrays import Floats


def evaluate(nodes: Sequence[Node], given: Mapping[Node, Floats] | None = None) -> list[Floats]:
    """The nodes' values, given those of the inputs or of any nodes between. Do not write to them.

    A value's last axis is the node's size. A given value may have an axis of draws before that one, and then
    so has every value that depends on it.
    """
    given = given or {}
    order = walk(nodes, lambda node: () if node in given else node.args)
    uses = Counter([arg for node in order if node not in given for arg in node.args] + list(nodes))
    values: dict[Node, Floats] = {}
    with np.errstate(all="ignore"):
        for node in order:
            if node in given:
                values[node] = given[node]
                continue
            values[node] = node.operation.value(node, *[values[arg] for arg in node.args])
            for arg in node.args:
                uses[arg] -= 1
                if not uses[arg]:
                    del values[arg]
    return [values[node] for node in nodes]


def value_of(node: Node, given: Mapping[Node, Floats] | None = None) -> Floats:
    return evaluate([node], given)[0]
