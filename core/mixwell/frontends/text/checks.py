"""Refuses data that no value of the parameters could make sense of."""

import math
from collections.abc import Iterable, Sequence
from functools import reduce

import numpy as np

from mixwell.compiler import ops
from mixwell.compiler.evaluate import evaluate, value_of
from mixwell.compiler.graph import Node, constant, fill, is_elementwise, walk
from mixwell.distributions.base import Domain, Value
from mixwell.distributions.terms import violation
from mixwell.frontends.text.scope import Scope
from mixwell.model.bound_distribution import BoundDistribution
from mixwell.model.columns import element_error
from mixwell.model.quantities import Quantity
from mixwell.model.tensors.tensor import Tensor

# A longer constant is data as it was given, which has no NaN.
_LONGEST_LITERAL = 64


def check_domains(scope: Scope, bound: BoundDistribution, x: Tensor, source: Quantity | None) -> None:
    """Checks the arguments that do not vary, and the value too if its `source` is given."""
    distribution = bound.distribution
    scope.spend_on_evaluating([x, *bound.args])
    for value, args in bound.pieces(x):
        for (name, domain), arg, tensor, written in zip(
            distribution.arguments.items(), args, bound.args, bound.sources, strict=True
        ):
            if not tensor.varies:
                _check(scope, domain, arg, args, tensor, written, f"The {name} of {distribution.name}")
        if source is not None and not x.varies:
            _check(scope, distribution.support, value, args, x, source, f"An outcome of {distribution.name}")


def _check(
    scope: Scope,
    domain: Domain,
    value: Value,
    args: list[Value],
    tensor: Tensor,
    source: Quantity,
    what: str,
) -> None:
    if isinstance(value, Node) and _is_plainly_inside(domain, value.number):
        return
    index = violation(domain, value, args)
    if index is None:
        return
    found = "but it is not"
    if isinstance(value, Node) and not domain.structure:
        found = f"but it is {value_of(value)[min(index, value.size - 1)]:g}"
    axes = tensor.axes if tensor.rank > domain.rank or not domain.structure else ()
    detail = f"{what} must be {domain.description}, {found}{{where}}."
    raise element_error(scope.binding.data, source, axes, index, detail)


def _is_plainly_inside(domain: Domain, number: float | None) -> bool:
    """Most arguments of priors are, and need no graph."""
    if number is None or domain.whole or domain.rank or callable(domain.lower) or callable(domain.upper):
        return False
    return domain.lower < number < domain.upper


def check_defined(scope: Scope, sources: Sequence[Quantity]) -> None:
    """Refuses NaN computed from data, such as the log of a negative number, unless it is discarded."""
    used = [(source, source.tensor) for source in sources]
    nodes = walk([line for _, tensor in used for line in tensor.lines], _varying_args)
    computed = [n for n in nodes if not n.varies and n.op not in ("constant", "indices")]
    literals = [n.attribute for n in nodes if n.op == "constant" and n.size <= _LONGEST_LITERAL]
    if not np.isnan(np.concatenate([[0], *literals, *evaluate([ops.total(abs(n)) for n in computed])])).any():
        return
    marks: dict[Node, Node] = {}
    for node in nodes:
        marks[node] = _mark(node, marks)
    places = [(source, tensor, line) for source, tensor in used for line in tensor.columns if line in marks]
    for (source, tensor, _), marked in zip(places, evaluate([marks[p[2]] for p in places]), strict=True):
        if np.isnan(marked).any():
            detail = (
                "An expression is not a number{where}, whatever the parameters. Look for the log or root "
                "of a negative number, or 0 / 0; `where` can discard such values."
            )
            raise element_error(
                scope.binding.data, source, tensor.axes, int(np.argmax(np.isnan(marked))), detail
            )


def _varying_args(node: Node) -> Iterable[Node]:
    return node.args if node.varies else ()


def _mark(node: Node, marks: dict[Node, Node]) -> Node:
    """NaN where the node surely is, and a number elsewhere."""
    if node.op == "indices":
        return node
    if not node.varies:
        return ops.where(ops.equal(node, node), 0, math.nan)
    args = [marks[arg] for arg in node.args]
    if node.op == "where" and not node.args[0].varies:
        mark = ops.where(node.args[0], args[1], args[2])
    elif node.op == "where":
        mark = ops.where(ops.equal(args[1], args[1]), 0, args[2])
    elif node.op == "times":
        mark = args[0] if node.args[0].varies else ops.where(node.args[0], args[0] + args[1], 0)
    elif is_elementwise(node):
        mark = reduce(Node.__add__, args)
    else:
        mark = constant(0) if node.op in ("input", "pick") else ops.with_args(node, args)
    return fill(mark, node.size)
