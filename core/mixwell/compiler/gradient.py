"""Reverse-mode differentiation, from graph to graph, so that value and gradient share their work.

Griewank and Walther 2008, "Evaluating derivatives", chapter 3.

Two rules keep the gradient finite wherever the output is, even when zeros in the data put rows on a pole:
- Where a value is finite and its slope is not, as for sqrt(0), the operation gives a slope of 0. An argument
  that sits exactly on such a point, over a whole region of the parameters, does not move with them.
- Where a value is not finite, some later operation has absorbed it, and has sent back an adjoint of 0. That 0
  wins over any partial derivative. Only products that may need this guard pay for it.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

from mixwell.compiler import ops
from mixwell.compiler.graph import Node, constant, fill, walk
from mixwell.compiler.operation import Flow
from mixwell.compiler.ranges import NonFiniteTest


def gradients(output: Node, inputs: Sequence[Node], guards: NonFiniteTest | None = None) -> list[Node]:
    """The derivative of the scalar `output` by each of `inputs`, which may be any nodes that vary."""
    received: dict[Node, list[Flow]] = defaultdict(list, {output: [Flow(output, constant(1))]})
    may_be_non_finite = guards or NonFiniteTest()
    absorbed: set[Node] = set()  # Nodes that may be infinite or NaN while the output is finite.
    adjoints: dict[Node, Node] = {}
    for node in reversed(walk([output], lambda node: [arg for arg in node.args if arg.varies])):
        if node not in received or not node.varies:
            continue
        adjoint = adjoints[node] = _assemble(received.pop(node), node.size)
        needs_guard = may_be_non_finite if node in absorbed else lambda partial: False
        for flow in node.operation.gradient(node, adjoint, needs_guard):
            received[flow.arg].append(flow)
            if node in absorbed or node.operation.absorbs:
                absorbed.add(flow.arg)
    return [adjoints.get(node, fill(0, node.size)) for node in inputs]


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
