"""Makes one graph from another."""

from collections.abc import Iterable, Mapping, Sequence

from mixwell.compiler import ops
from mixwell.compiler.graph import Node, apply, call, fill, is_elementwise, walk


def substitute(nodes: Sequence[Node], replacements: Mapping[Node, Node]) -> list[Node]:
    """The nodes, with others of the same sizes put in place of some below them."""
    new = dict(replacements)
    for node in walk(nodes, lambda node: () if node in replacements else node.args):
        if node not in new:
            new[node] = ops.with_args(node, [new[arg] for arg in node.args])
    return [new[node] for node in nodes]


def window(nodes: Sequence[Node], start: int, stop: int) -> list[Node]:
    """Elements `start` to `stop` of each vector, computed without the others. Scalars stay as they are."""
    size = stop - start
    new: dict[Node, Node] = {}
    for node in walk(nodes, _aligned_args):
        args = [new[arg] for arg in _aligned_args(node)]
        if node.size == 1:
            new[node] = node
        elif node.op == "fill":
            new[node] = fill(args[0], size)
        elif node.op == "call":
            new[node] = call(node.attribute, *args)
        elif is_elementwise(node):
            new[node] = apply(node.op, *args)
        elif node.op == "gather":
            new[node] = ops.gather(node.args[0], node.args[1].attribute[start:stop])
        elif node.op == "matvec":
            new[node] = ops.matvec(args, node.args[0])
        elif node.op == "pick":
            new[node] = ops.pick(node.args[0], args[0])
        else:
            new[node] = ops.part(node, start, size)
    return [new[node] for node in nodes]


def _aligned_args(node: Node) -> Iterable[Node]:
    """The arguments whose element i goes into the node's element i and no other."""
    if node.size == 1:
        return ()
    return node.args if is_elementwise(node) else node.args[1:] if node.op in ("matvec", "pick") else ()
