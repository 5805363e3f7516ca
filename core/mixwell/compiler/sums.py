"""Adds up the terms of a log density, doing as little as it can for each row. Every rewrite is exact.

The rewrites match sums, scalar multiples, gathers and matrix products. Anything else is summed as it is.
"""

from collections.abc import Callable

from mixwell.compiler import ops
from mixwell.compiler.graph import Node, apply, constant, fill, walk

# Sufficient statistics have to shrink the rows by this factor to pay for their extra code.
_LEAST_SHRINKAGE = 2


def weighted_total(terms: Node, weights: Node | None) -> Node:
    """The sum of the terms, each times its weight. A weight of 0 removes even a term that is not finite."""
    result = constant(0)
    for term, factor in _linear_form(terms, lambda node: node.size == 1).items():
        if term.size == 1:
            result += factor * term * (terms.size if weights is None else ops.total(weights))
        else:
            result += factor * _vector_total(term, weights)
    return result


def _linear_form(root: Node, is_factor: Callable[[Node], bool]) -> dict[Node, Node]:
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


def _vector_total(term: Node, weights: Node | None) -> Node:
    if term.op == "gather" and term.varies:
        source, indices = term.args
        counts = ops.scatter(constant(1) if weights is None else weights, indices.attribute, source.size)
        return ops.total(ops.times(counts, source))
    if term.op == "square" and term.varies:
        scale, residual = _split_scalars(term.args[0])
        squares = _sufficient_squares(residual, weights)
        if squares is not None:
            return ops.square(scale) * squares
    return ops.total(term if weights is None else ops.times(weights, term))


def _split_scalars(node: Node, depth: int = 4) -> tuple[Node, Node]:
    """A product or quotient as its scalar part times the rest, looking only a few operations deep."""
    if node.size == 1:
        return node, constant(1)
    if depth == 0 or node.op not in ("mul", "div"):
        return constant(1), node
    scalars, vectors = zip(*(_split_scalars(arg, depth - 1) for arg in node.args), strict=True)
    return apply(node.op, *scalars), apply(node.op, *vectors)


def _sufficient_squares(residual: Node, weights: Node | None) -> Node | None:
    """The weighted sum of squares from sufficient statistics, if the residual is linear in what varies.

    The residual is a sum of data columns, each times a scalar or a group's effect. A QR factorisation of
    the columns keeps its norm, and leaves a few rows for each group and each column (Golub 1965,
    "Numerical methods for solving linear least squares problems").
    """
    root_weights = constant(1) if weights is None else ops.sqrt(weights)
    offset = constant(0)
    columns: list[Node] = []
    coefficients: list[Node] = []
    effects: list[tuple[Node, Node]] = []
    for term, factor in _linear_form(residual, lambda node: not node.varies).items():
        factor *= root_weights
        if not term.varies:
            offset += factor * term
        elif term.size == 1 or term.op == "matvec":
            columns += [factor] if term.size == 1 else [factor * column for column in term.args[1:]]
            coefficients.append(term if term.size == 1 else term.args[0])
        elif term.op == "gather":
            effects.append((fill(factor, residual.size), term))
        else:
            return None
    columns = [fill(column, residual.size) for column in (*columns, offset)]
    vector = ops.concat([*coefficients, 1])
    groupings = {(effect.args[1], effect.args[0].size) for _, effect in effects}
    kept_rows = len(columns) + sum(effect.args[0].size for _, effect in effects)
    if len(groupings) > 1 or residual.size < _LEAST_SHRINKAGE * kept_rows:
        return None
    squares, columns = _project_out_groups(effects, columns, vector)
    width = len(columns)
    factor = ops.triangular_factor(columns)
    rest = ops.matvec([ops.part(factor, j * width, width) for j in range(width)], vector)
    return squares + ops.total(ops.square(rest))


def _project_out_groups(
    effects: list[tuple[Node, Node]], columns: list[Node], vector: Node
) -> tuple[Node, list[Node]]:
    """Gram-Schmidt within each group: the squares along the effects' columns, and what is left over."""
    squares = constant(0)
    left = [column for column, _ in effects] + columns
    for done, (_, effect) in enumerate(effects, start=1):
        source, indices = effect.args[0], effect.args[1].attribute
        column, *left = left
        length = ops.sqrt(ops.scatter(ops.square(column), indices, source.size))
        unit = column * ops.gather(ops.where(length > 0, 1 / length, 0), indices)
        along = [ops.scatter(unit * other, indices, source.size) for other in left]
        left = [other - unit * ops.gather(a, indices) for other, a in zip(left, along, strict=True)]
        later = [effect.args[0] for _, effect in effects[done:]]
        residual = ops.times(length, source) + ops.matvec(along[len(later) :], vector)
        for amount, other_source in zip(along, later, strict=False):
            residual += ops.times(amount, other_source)
        squares += ops.total(ops.square(residual))
    return squares, left
