"""Adds up the terms of a log density, doing as little as it can for each row. Every rewrite is exact.

The rewrites match sums, scalar multiples, gathers and matrix products. Anything else is summed as it is.
"""

from mixwell.compiler import ops
from mixwell.compiler.graph import Node, constant
from mixwell.compiler.linear import linear_form, split_scalars
from mixwell.compiler.squares import design_of, reduced

# Sufficient statistics have to shrink the rows by this factor to pay for their extra code.
_LEAST_SHRINKAGE = 2


def weighted_total(terms: Node, weights: Node | None) -> Node:
    """The sum of the terms, each times its weight. A weight of 0 removes even a term that is not finite."""
    result = constant(0)
    for term, factor in linear_form(terms, lambda node: node.size == 1).items():
        if term.size == 1:
            result += factor * term * (terms.size if weights is None else ops.total(weights))
        else:
            result += factor * _vector_total(term, weights)
    return result


def _vector_total(term: Node, weights: Node | None) -> Node:
    if term.op == "gather" and term.varies:
        source, indices = term.args
        counts = ops.scatter(constant(1) if weights is None else weights, indices.attribute, source.size)
        return ops.total(ops.times(counts, source))
    if term.op == "square" and term.varies:
        scale, residual = split_scalars(term.args[0])
        design = design_of(residual, weights)
        if design and len(design.groupings) <= 1 and residual.size >= _LEAST_SHRINKAGE * design.kept_rows:
            squares = (ops.total(ops.square(each)) for each in reduced(design).residuals)
            return ops.square(scale) * sum(squares, constant(0))
    return ops.total(term if weights is None else ops.times(weights, term))
