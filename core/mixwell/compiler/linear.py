"""Opens an expression into its addends and their factors."""

from collections.abc import Callable

from mixwell.compiler.graph import Node, apply, constant, walk


def linear_form(root: Node, is_factor: Callable[[Node], bool]) -> dict[Node, Node]:
    """`root` as a sum of terms, each with its factor: the terms are what is left when sums are opened."""

    def inner(node: Node) -> list[Node]:
        if node.size == 1 or not node.varies:
            return []
        if node.op == "mul" and any(map(is_factor, node.args)):
            return [arg for arg in node.args if not is_factor(arg)]
        if node.op == "div" and is_factor(node.args[1]):
            return [node.args[0]]
        return list(node.args) if node.op in ("add", "neg", "fill") else []

    factors = {root: constant(1)}
    for node in reversed(walk([root], inner)):
        for arg in inner(node):
            factor = -factors[node] if node.op == "neg" else factors[node]
            if node.op == "mul":
                factor *= next(filter(is_factor, node.args))
            elif node.op == "div":
                factor /= node.args[1]
            factors[arg] = factors[arg] + factor if arg in factors else factor
    return {node: factor for node, factor in factors.items() if not inner(node)}


def split_scalars(node: Node, depth: int = 4) -> tuple[Node, Node]:
    """A product or quotient as its scalar part times the rest, looking only a few operations deep."""
    if node.size == 1:
        return node, constant(1)
    if depth == 0 or node.op not in ("mul", "div"):
        return constant(1), node
    scalars, vectors = zip(*(split_scalars(arg, depth - 1) for arg in node.args), strict=True)
    return apply(node.op, *scalars), apply(node.op, *vectors)
