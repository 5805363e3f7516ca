"""Reverse-mode differentiation, from graph to graph, so that value and gradient share their work.

Griewank and Walther 2008, "Evaluating derivatives", chapter 3.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

from mixwell.compiler import ops
from mixwell.compiler.graph import Node, constant, fill, walk
from mixwell.compiler.operation import Flow, Product


def gradients(output: Node, inputs: Sequence[Node]) -> list[Node]:
    """The derivative of the scalar `output` by each of `inputs`, which may be any nodes that vary."""
    received: dict[Node, list[Flow]] = defaultdict(list, {output: [Flow(output, constant(1))]})
    order = walk([output], lambda node: [arg for arg in node.args if arg.varies])
    partly_ignored = _fed_by_infinities(order)
    steep: set[Node] = set()
    adjoints: dict[Node, Node] = {}
    for node in reversed(order):
        if node not in received or not node.varies:
            continue
        adjoint = adjoints[node] = _assemble(received.pop(node), node.size)
        product = _product(node in partly_ignored, node in steep)
        for flow in node.operation.gradient(node, adjoint, product):
            received[flow.arg].append(flow)
            if node in partly_ignored or node.operation.discards:
                partly_ignored.add(flow.arg)
            if node.size > 1 and (node in steep or node.operation.steep):
                steep.add(flow.arg)
    return [adjoints.get(node, fill(0, node.size)) for node in inputs]


def _fed_by_infinities(order: list[Node]) -> set[Node]:
    """Vectors that depend on a logarithm or a quotient of data, which may be infinite in some rows."""
    fed: set[Node] = set()
    for node in order:
        data = walk([arg for arg in node.args if not arg.varies and arg.size > 1])
        if node.size > 1 and (fed.intersection(node.args) or any(d.op in ("log", "div") for d in data)):
            fed.add(node)
    return fed


def _product(adjoint_may_be_zero: bool, adjoint_may_be_infinite: bool) -> Product:
    """Multiplies an adjoint by a partial derivative, so that an exact 0 wins over what is not finite."""
    if not adjoint_may_be_infinite:
        return ops.times if adjoint_may_be_zero else lambda adjoint, partial: adjoint * partial
    if not adjoint_may_be_zero:
        return lambda adjoint, partial: ops.times(partial, adjoint)
    return lambda adjoint, partial: ops.where(ops.equal(adjoint, 0), 0, ops.times(partial, adjoint))


def _assemble(flows: list[Flow], size: int) -> Node:
    """The sum of vectors that each cover a slice of one of `size`."""
    whole = [flow.value for flow in flows if flow.value.size == size]
    partial = [(flow.start, flow.value) for flow in flows if flow.value.size < size]
    cuts = sorted({0, size, *(edge for start, flow in partial for edge in (start, start + flow.size))})
    slices = {start: fill(0, stop - start) for start, stop in pairwise(cuts)}
    for start, flow in partial:
        at = start
        while at < start + flow.size:
            slices[at] += ops.part(flow, at - start, slices[at].size)
            at += slices[at].size
    return sum(whole, ops.concat(list(slices.values())))
