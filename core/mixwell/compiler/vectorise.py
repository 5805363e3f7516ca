"""Merges many like terms into one vector term, so that the code does not grow with the statements.

`a0 ~ normal(0, 2); a1 ~ normal(1, 3); ...` is compiled as `[a0, a1, ...] ~ normal([0, 1, ...], [2, 3, ...])`.
This is superword-level parallelism (Larsen and Amarasinghe 2000), from the terms down.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import TypeAlias

import numpy as np

from mixwell.compiler import ops
from mixwell.compiler.graph import Node, fill, walk, walk_up_to
from mixwell.compiler.sums import weighted_total

Term: TypeAlias = tuple[Node, Node | None]
"""Log densities, and any weights of theirs."""

# Fewer like terms than this compile quickly as they are.
_FEWEST_TERMS = 16
# A larger term may be part of a long recurrence, which each merged row would compute again.
_MOST_NODES = 200
# A merged term may gather its scalars row by row, or lose sufficient statistics. Up to this extra cost for
# each term and call, that takes less time over a fit than compiling the terms one by one would.
_MOST_EXTRA_COST = 1000
# Repeating these for each term is cheap, and lets `sums` find sufficient statistics.
_LINEAR = ("add", "neg", "mul", "fill")


def vectorise(terms: Sequence[Term]) -> list[Term]:
    """Terms with the same weighted sum."""
    if len(terms) < _FEWEST_TERMS:
        return list(terms)
    groups: dict[Hashable, dict[int, list[Node]]] = defaultdict(dict)
    for number, (node, weights) in enumerate(terms):
        nodes = walk_up_to(_MOST_NODES, node, _inner_args)
        if nodes and node.varies and (weights is None or weights.size == node.size):
            groups[_form(nodes), weights, node.size.bit_length()][number] = nodes
    remaining = dict(enumerate(terms))
    for group in groups.values():
        (first, *others), each = group, list(group.values())
        weights = terms[first][1]
        if len(group) >= _FEWEST_TERMS and _merging_pays(each[:_FEWEST_TERMS], weights):
            remaining[first] = _merge(each, weights)
            for number in others:
                del remaining[number]
    return list(remaining.values())


def _inner_args(node: Node) -> list[Node]:
    return [arg for arg in node.args if arg.varies] if node.operation.elementwise else []


def _form(nodes: list[Node]) -> Hashable:
    """Equal for terms that apply the same elementwise operations, to whatever data and other operands."""
    place = {node: number for number, node in enumerate(nodes)}
    return tuple(
        (node.op, node.attribute, *((place.get(arg), arg.size > 1) for arg in node.args))
        if node.operation.elementwise
        else node.size > 1
        for node in nodes
    )


def _merging_pays(sample: list[list[Node]], weights: Node | None) -> bool:
    def cost(terms: list[Term]) -> float:
        nodes = walk([weighted_total(*term) for term in terms], lambda n: n.args if n.varies else ())
        return sum(node.size * node.operation.cost(node) for node in nodes if node.varies)

    apart = cost([(nodes[-1], weights) for nodes in sample])
    return cost([_merge(sample, weights)]) <= apart + _MOST_EXTRA_COST * len(sample)


def _merge(terms: list[list[Node]], weights: Node | None) -> Term:
    """From each term's nodes, in the order of their form.

    Each *pack* of matching nodes becomes one node: their concatenation, or the scalar that they all are.
    """
    sizes = [nodes[-1].size for nodes in terms]
    term_of_row = np.repeat(np.arange(len(terms)), sizes)
    merged: dict[tuple[Node, ...], Node] = {}
    for pack in zip(*terms, strict=True):
        first, is_shared = pack[0], len(set(pack)) == 1
        if is_shared and first.size == 1:
            merged[pack] = first
        elif not first.operation.elementwise or (is_shared and first.op not in _LINEAR):
            merged[pack] = _gathered(pack)
        else:
            args = []
            for arg_pack in zip(*(node.args for node in pack), strict=True):
                arg = merged[arg_pack] if arg_pack[0].varies else _joined_data(arg_pack)
                if arg_pack[0].size == 1 and arg.size > 1 and first.size > 1:
                    arg = ops.gather(arg, term_of_row)
                args.append(arg)
            merged[pack] = args[0] if first.op == "fill" else first.operation.rebuild(first, args)
    term = fill(merged[tuple(nodes[-1] for nodes in terms)], sum(sizes))
    return term, None if weights is None else ops.concat([weights] * len(terms))


def _joined_data(pack: tuple[Node, ...]) -> Node:
    return pack[0] if pack[0].size == 1 and len(set(pack)) == 1 else ops.concat(pack)


def _gathered(pack: tuple[Node, ...]) -> Node:
    """Their concatenation, as one gather from the vectors that they are taken from."""
    starts: dict[Node, int] = {}
    indices, size = [], 0
    for node in pack:
        source = node.args[0] if node.op in ("part", "gather") else node
        if source not in starts:
            starts[source], size = size, size + source.size
        own = node.args[1].attribute if node.op == "gather" else np.arange(node.size)
        indices.append(starts[source] + own + (node.attribute if node.op == "part" else 0))
    return ops.gather(ops.concat(list(starts)), np.concatenate(indices))
