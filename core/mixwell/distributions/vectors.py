"""Vector arguments, which are one `Node` for all rows or `Columns` with a vector for each row."""

from collections.abc import Callable

import numpy as np

from mixwell.compiler import ops
from mixwell.compiler.evaluate import value_of
from mixwell.compiler.graph import Level, Node, constant
from mixwell.distributions.base import Columns, Value


def length(vector: Value) -> int:
    return vector.size if isinstance(vector, Node) else len(vector)


def elements(vector: Value) -> Columns:
    return tuple(ops.part(vector, k) for k in range(vector.size)) if isinstance(vector, Node) else vector


def nodes_of(value: Value) -> Columns:
    return (value,) if isinstance(value, Node) else value


def is_constant(value: Value) -> bool:
    return all(node.level == Level.CONSTANT for node in nodes_of(value))


def sum_over(function: Callable[..., Node], *vectors: Value) -> Node:
    """The sum of a function of the vectors' matching elements."""
    if all(isinstance(vector, Node) for vector in vectors):
        return ops.total(function(*vectors))
    return sum(map(function, *map(elements, vectors)), constant(0))


def select(vector: Value, index: Node) -> Node:
    """vector[index] for each row, for an index that is in range."""
    if isinstance(vector, Node) and is_constant(index):
        return ops.gather(vector, value_of(index).astype(np.int64))
    chosen, *others = elements(vector)
    for k, other in enumerate(others, 1):
        chosen = ops.where(ops.equal(index, k), other, chosen)
    return chosen
