"""Interval analysis: what an expression's form shows of its values, so that exp(a) needs no check of sign."""

from mixwell.compiler.graph import Node
from mixwell.compiler.operation import UNBOUNDED, Interval


def evident_range(node: Node, depth: int = 6) -> Interval:
    """Bounds on each element that is not NaN, from the top `depth` operations."""
    low, high = node.operation.bounds(node, lambda arg: evident_range(arg, depth - 1) if depth else UNBOUNDED)
    return (low, high) if low <= high else UNBOUNDED


def is_evidently_whole(node: Node) -> bool:
    while node.operation.rearranges:
        node = node.args[0]
    return node.operation.whole_valued
