"""Reverse-mode differentiation, from graph to graph, so that value and gradient share their work."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from mixwell.compiler import ops
from mixwell.compiler.graph import Node, Operand, apply, constant, fill, walk

Product = Callable[[Node, Operand], Node]

# From an operation's node and its arguments, the derivative by each argument.
_PARTIALS: dict[str, Callable[..., Sequence[Operand]]] = {
    "add": lambda y, a, b: (1, 1),
    "mul": lambda y, a, b: (b, a),
    "times": lambda y, a, b: (b, a),
    "div": lambda y, a, b: (1 / b, -y * (1 / b)),
    "neg": lambda y, x: (-1,),
    "fill": lambda y, x: (1,),
    "abs": lambda y, x: (ops.where(x < 0, -1, 1),),
    "square": lambda y, x: (2 * x,),
    "sqrt": lambda y, x: (0.5 / y,),
    "pow": lambda y, a, b: (ops.times(b, a ** (b - 1)), ops.times(y, ops.log(a))),
    "sin": lambda y, x: (ops.cos(x),),
    "cos": lambda y, x: (-ops.sin(x),),
    "atan": lambda y, x: (1 / (1 + x * x),),
    "tanh": lambda y, x: (4 * ops.inv_logit(2 * x) * ops.inv_logit(-(2 * x)),),
    "exp": lambda y, x: (y,),
    "expm1": lambda y, x: (ops.exp(x),),
    "log": lambda y, x: (1 / x,),
    "log1p": lambda y, x: (1 / (1 + x),),
    "softplus": lambda y, x: (ops.inv_logit(x),),
    "inv_logit": lambda y, x: (y * ops.inv_logit(-x),),
    "lgamma": lambda y, x: (apply("digamma", x),),
    "log_ndtr": lambda y, x: (apply("log_ndtr_slope", x),),
}
_FLAT = {"floor", "round", "less", "at_most", "equal", "peak", "pick", "input"}
# These ignore some elements of an argument. What is NaN there must not reach the gradient as 0 × NaN.
_SELECTING = {"where", "minimum", "maximum", "times", "gather", "part"}
# These have an infinite slope at 0, which a 0 in the data, such as a dose or a time, must cancel.
_STEEP = {"sqrt", "pow", "log"}


def gradients(output: Node, inputs: Sequence[Node]) -> list[Node]:
    """The derivative of the scalar `output` by each of `inputs`, which may be any nodes that vary."""
    # What has flowed back to each node so far: where in the node it starts, and its value.
    received: dict[Node, list[tuple[int, Node]]] = defaultdict(list, {output: [(0, constant(1))]})
    order = walk([output], lambda node: [arg for arg in node.args if arg.varies])
    partly_ignored = _fed_by_infinities(order)
    steep: set[Node] = set()
    adjoints: dict[Node, Node] = {}
    for node in reversed(order):
        if node not in received or not node.varies:
            continue
        adjoint = adjoints[node] = _assemble(received.pop(node), node.size)
        for arg, flow in _flows(node, adjoint, _product(node in partly_ignored, node in steep)):
            received[arg].append((node.attribute if node.op == "part" else 0, flow))
            if node in partly_ignored or node.op in _SELECTING:
                partly_ignored.add(arg)
            if node.size > 1 and (node in steep or node.op in _STEEP):
                steep.add(arg)
    return [adjoints.get(node, fill(0, node.size)) for node in inputs]


def _fed_by_infinities(order: list[Node]) -> set[Node]:
    """Vectors made from a logarithm or a quotient of data. Where that is infinite, a curve is level."""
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


def _assemble(flows: list[tuple[int, Node]], size: int) -> Node:
    """The sum of vectors that each cover a stretch of one of `size`."""
    whole = [flow for _, flow in flows if flow.size == size]
    partial = [(start, flow) for start, flow in flows if flow.size < size]
    cuts = sorted({0, size, *(edge for start, flow in partial for edge in (start, start + flow.size))})
    stretches = {start: fill(0, stop - start) for start, stop in pairwise(cuts)}
    for start, flow in partial:
        at = start
        while at < start + flow.size:
            stretches[at] += ops.part(flow, at - start, stretches[at].size)
            at += stretches[at].size
    return sum(whole, ops.concat(list(stretches.values())))


def _flows(node: Node, adjoint: Node, product: Product) -> Iterator[tuple[Node, Node]]:
    """What flows back to each argument that varies."""
    args = node.args
    match node.op:
        case "part":
            yield args[0], adjoint
        case "total":
            yield args[0], fill(adjoint, args[0].size)
        case "gather":
            yield args[0], ops.scatter(adjoint, args[1].attribute, args[0].size)
        case "scatter":
            yield args[0], ops.gather(adjoint, args[1].attribute)
        case "matvec":
            yield args[0], ops.vecmat(adjoint, args[1:])
        case "vecmat":
            yield args[0], ops.matvec(args[1:], adjoint)
        case "cumsum":
            backwards = np.arange(node.size)[::-1]
            yield args[0], ops.gather(ops.cumsum(ops.gather(adjoint, backwards)), backwards)
        case "concat":
            start = 0
            for arg in args:
                if arg.varies:
                    yield arg, ops.part(adjoint, start, arg.size)
                start += arg.size
        case op if op not in _FLAT:
            for arg, flow in _elementwise_flows(node, adjoint, product):
                if arg.varies:
                    yield arg, ops.total(flow) if arg.size < node.size else flow


def _elementwise_flows(node: Node, adjoint: Node, product: Product) -> Iterator[tuple[Node, Node]]:
    if node.op in ("where", "minimum", "maximum"):
        a, b = node.args[-2:]
        first = node.args[0] if node.op == "where" else a <= b if node.op == "minimum" else a >= b
        yield a, ops.where(first, adjoint, 0)
        yield b, ops.where(first, 0, adjoint)
        return
    rule = node.attribute.partials if node.op == "call" else _PARTIALS[node.op]
    for arg, partial in zip(node.args, rule(node, *node.args), strict=True):
        if arg.varies:
            yield arg, product(adjoint, partial)
