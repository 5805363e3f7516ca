"""Passes that make one graph from another."""

from collections.abc import Mapping, Sequence

from mixwell.compiler import ops
from mixwell.compiler.evaluate import value_of
from mixwell.compiler.graph import Level, Node, constant, index_list, walk
from mixwell.compiler.operation import RowWise
from mixwell.numerics.arrays import Ints


def substitute(nodes: Sequence[Node], replacements: Mapping[Node, Node]) -> list[Node]:
    """The nodes, with others of the same sizes put in place of some below them."""
    new = dict(replacements)
    for node in walk(nodes, lambda node: () if node in replacements else node.args):
        if node not in new:
            new[node] = ops.with_args(node, [new[arg] for arg in node.args])
    return [new[node] for node in nodes]


def window(nodes: Sequence[Node], start: int, stop: int) -> list[Node]:
    """Elements `start` to `stop` of each vector. Scalars stay as they are.

    Row-wise operations compute those rows alone. Any other is computed whole, and then sliced.
    """
    new: dict[Node, Node] = {}
    for node in walk(nodes, aligned_args):
        operation = node.operation
        if node.size == 1:
            new[node] = node
        elif isinstance(operation, RowWise):
            args = [*node.args[: operation.shared], *(new[arg] for arg in operation.aligned(node))]
            new[node] = operation.window(node, args, start, stop)
        else:
            new[node] = ops.part(node, start, stop - start)
    return [new[node] for node in nodes]


def chosen_rows(nodes: Sequence[Node], rows: Ints, given: Mapping[Node, Node] | None = None) -> list[Node]:
    """As `window`, for any elements. Those of some nodes below may be `given`."""
    new: dict[Node, Node] = {}
    for each in walk(nodes, lambda node: () if given and node in given else aligned_args(node)):
        operation = each.operation
        if given and each in given:
            new[each] = given[each]
        elif each.size == 1:
            new[each] = each
        elif isinstance(operation, RowWise):
            args = [*each.args[: operation.shared], *(new[arg] for arg in operation.aligned(each))]
            new[each] = operation.on_rows(each, args, len(rows))
        elif each.level > Level.CONSTANT:
            new[each] = ops.gather(each, rows)
        elif each.op == "indices":
            new[each] = index_list(value_of(each)[rows], value_of(each).max() + 1)
        else:
            new[each] = constant(value_of(each)[rows])
    return [new[node] for node in nodes]


def aligned_args(node: Node) -> Sequence[Node]:
    return node.operation.aligned(node) if node.size > 1 and isinstance(node.operation, RowWise) else ()


def fixed_elements(root: Node) -> Node:
    """Constant propagation by element: a node of data that is NaN wherever a parameter may move `root`."""
    fixed: dict[Node, Node] = {}
    for node in walk([root], lambda node: node.args if node.varies else ()):
        fixed[node] = node.operation.fixed(node, [fixed[arg] for arg in node.args]) if node.varies else node
    return fixed[root]


def expand(nodes: Sequence[Node]) -> list[Node]:
    """The same values from operations that have code of their own. What does not vary is left to NumPy.

    It runs after differentiation. Nodes are interned, so a function and its derivative share common terms.
    """
    new: dict[Node, Node] = {}
    for node in walk(nodes, lambda node: node.args if node.varies else ()):
        if not node.varies:
            new[node] = node
            continue
        args = [new[arg] for arg in node.args]
        expanded = node.operation.expand(node, args)
        new[node] = ops.with_args(node, args) if expanded is None else expanded
    return [new[node] for node in nodes]
