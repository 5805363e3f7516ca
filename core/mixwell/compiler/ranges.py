"""Interval analysis: what an expression's form shows of its values, so that exp(a) needs no check of sign."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from mixwell.compiler.evaluate import value_of
from mixwell.compiler.graph import Level, Node, walk
from mixwell.compiler.operation import UNBOUNDED, Interval
from mixwell.numerics.arrays import Floats


def evident_range(node: Node, depth: int = 6) -> Interval:
    """Bounds on each element that is not NaN, from the top `depth` operations."""
    low, high = node.operation.bounds(node, lambda arg: evident_range(arg, depth - 1) if depth else UNBOUNDED)
    return (low, high) if low <= high else UNBOUNDED


def is_evidently_whole(node: Node) -> bool:
    while node.operation.rearranges:
        node = node.args[0]
    return node.operation.whole_valued


class NonFiniteTest:
    """Tells whether a node may hold an infinity or NaN while the inputs are finite.

    `data` has the values of any inputs of `Level.CONSTANT`.
    """

    def __init__(self, data: Mapping[Node, Floats] | None = None) -> None:
        self._data = data
        self._answers: dict[Node, bool] = {}

    def answers_about_data(self) -> dict[Node, bool]:
        """Those given so far, from which all the others follow."""
        return {node: answer for node, answer in self._answers.items() if node.level == Level.CONSTANT}

    def __call__(self, root: Node) -> bool:
        for node in walk([root], self._depends_on):
            if node not in self._answers:
                self._answers[node] = self._answer(node)
        return self._answers[root]

    def _depends_on(self, node: Node) -> Sequence[Node]:
        return () if node in self._answers or node.level == Level.CONSTANT else _finite_with(node) or ()

    def _answer(self, node: Node) -> bool:
        if node.number is not None:
            return not math.isfinite(node.number)
        if node.level == Level.CONSTANT:
            return not np.isfinite(value_of(node, self._data)).all()
        sources = _finite_with(node)
        return sources is None or any(self._answers[source] for source in sources)


def _finite_with(node: Node) -> Sequence[Node] | None:
    """Nodes that keep this one finite as long as they are, or None."""
    if node.op == "div" and node.size == 1 and node.args[1].op == "exp":
        # A scale that all rows share underflows only far from any mode, which is worth no guard in each row.
        return node.args[0], node.args[1].args[0]
    return node.args if node.operation.stays_finite else None
