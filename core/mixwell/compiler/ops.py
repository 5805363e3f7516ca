"""The vocabulary from which graphs are built, beside the operators of `Node`."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from mixwell.compiler.graph import Node, Operand, apply, as_node, constant, fill, index_list, make


def _elementwise(op: str) -> Callable[..., Node]:
    return lambda *operands: apply(op, *operands)


square = _elementwise("square")
sqrt = _elementwise("sqrt")
floor = _elementwise("floor")
round_to_even = _elementwise("round")
minimum = _elementwise("minimum")
maximum = _elementwise("maximum")
equal = _elementwise("equal")
sin = _elementwise("sin")
cos = _elementwise("cos")
atan = _elementwise("atan")
tanh = _elementwise("tanh")
exp = _elementwise("exp")
expm1 = _elementwise("expm1")
log = _elementwise("log")
log1p = _elementwise("log1p")
softplus = _elementwise("softplus")
inv_logit = _elementwise("inv_logit")
lgamma = _elementwise("lgamma")  # NaN below zero.
log_ndtr = _elementwise("log_ndtr")  # The standard normal's log cdf.


def where(condition: Operand, a: Operand, b: Operand) -> Node:
    """Value and gradient come from the chosen side only."""
    return apply("where", condition, a, b)


def times(a: Operand, b: Operand) -> Node:
    """a × b, but 0 wherever a is 0, even if b is infinite or NaN."""
    return apply("times", a, b)


def log_add_exp(a: Node, b: Node) -> Node:
    """log(exp(a) + exp(b)), with one exponential and one logarithm."""
    first = a > b
    larger, smaller = where(first, a, b), where(first, b, a)
    return larger + softplus(where(smaller <= -np.inf, -np.inf, smaller - larger))


def part(vector: Node, start: int, size: int = 1) -> Node:
    """`size` adjacent elements."""
    if start < 0 or size < 1 or start + size > vector.size:
        raise ValueError(f"Elements {start} to {start + size - 1} are not all in a vector of {vector.size}.")
    if size == vector.size:
        return vector
    match vector.op:
        case "constant":
            return constant(vector.attribute[start : start + size])
        case "fill":
            return fill(vector.args[0], size)
        case "part":
            return part(vector.args[0], vector.attribute + start, size)
        case "concat":
            offset = 0
            for piece in vector.args:
                if offset <= start and start + size <= offset + piece.size:
                    return part(piece, start - offset, size)
                offset += piece.size
    return make("part", (vector,), size, start)


def concat(operands: Sequence[Operand]) -> Node:
    pieces: list[Node] = []
    for node in map(as_node, operands):
        for piece in node.args if node.op == "concat" else (node,):
            if pieces and _adjacent(pieces[-1], piece):
                last = pieces.pop()
                pieces.append(part(last.args[0], last.attribute, last.size + piece.size))
            else:
                pieces.append(piece)
    return pieces[0] if len(pieces) == 1 else make("concat", pieces, sum(piece.size for piece in pieces))


def _adjacent(a: Node, b: Node) -> bool:
    return a.op == b.op == "part" and a.args[0] is b.args[0] and a.attribute + a.size == b.attribute


def gather(vector: Node, indices: ArrayLike) -> Node:
    """vector[indices], for constant indices."""
    listed = index_list(indices, vector.size)
    array = listed.attribute
    if vector.size == 1 or vector.op == "fill":
        return fill(part(vector, 0), listed.size)
    if vector.op == "gather":
        return gather(vector.args[0], vector.args[1].attribute[array])
    if array[-1] - array[0] == listed.size - 1 and (np.diff(array) == 1).all():
        return part(vector, int(array[0]), listed.size)
    return make("gather", (vector, listed), listed.size)


def scatter(values: Node, indices: ArrayLike, size: int) -> Node:
    """A vector of `size` in which each element is the sum of the values that have its index."""
    listed = index_list(indices, size)
    if size == 1:
        return total(fill(values, listed.size))
    if listed.size == 1:
        return where(constant(np.arange(size) == listed.attribute[0]), fill(values, 1), 0)
    return make("scatter", (fill(values, listed.size), listed), size)


def pick(vector: Node, index: Node) -> Node:
    """vector[index], for an index that depends on parameters: NaN unless it is whole and in range.

    It has no gradient.
    """
    if vector.size == 1:
        return where(equal(index, 0), vector, np.nan)
    return make("pick", (vector, index), index.size)


def total(vector: Node) -> Node:
    """The sum of the elements."""
    factor = constant(1)
    while vector.size > 1 and vector.op in ("neg", "mul"):
        scalars = [arg for arg in vector.args if arg.size == 1]
        if vector.op == "mul" and not scalars:
            break
        factor = factor * scalars[0] if scalars else -factor
        vector = next(arg for arg in vector.args if arg.size > 1)
    if vector.op == "fill":
        return vector.args[0] * vector.size * factor
    return (vector if vector.size == 1 else make("total", (vector,), 1)) * factor


def log_sum_exp(vector: Node) -> Node:
    if vector.size == 1:
        return vector
    # The shift cancels, so "peak" needs no gradient.
    peak = make("peak", (vector,), 1)
    shift = where(abs(peak) < np.inf, peak, 0)
    return shift + log(total(exp(vector - shift)))


def cumsum(vector: Node) -> Node:
    return vector if vector.size == 1 else make("cumsum", (vector,), vector.size)


def matvec(columns: Sequence[Node], vector: Node) -> Node:
    """The matrix with these columns times a vector. Scalar columns stretch."""
    if len(columns) != vector.size:
        raise ValueError(f"{len(columns)} columns do not match a vector of {vector.size}.")
    rows = max(column.size for column in columns)
    if rows == 1:
        return total(concat(columns) * vector)
    if vector.size == 1 or any(column.varies for column in columns):
        return sum((column * part(vector, j) for j, column in enumerate(columns)), constant(0))
    return make("matvec", (vector, *(fill(column, rows) for column in columns)), rows)


def vecmat(vector: Node, columns: Sequence[Node]) -> Node:
    """The vector's inner product with each column."""
    columns = [fill(column, vector.size) for column in columns]
    if vector.size == 1 or len(columns) == 1 or any(column.varies for column in columns):
        return concat([total(vector * column) for column in columns])
    return make("vecmat", (vector, *columns), len(columns))


def with_args(node: Node, args: Sequence[Node]) -> Node:
    """The same operation on other arguments of the same sizes, simplified anew."""
    if all(new is old for new, old in zip(args, node.args, strict=True)):
        return node
    match node.op:
        case "fill":
            return fill(args[0], node.size)
        case "part":
            return part(args[0], node.attribute, node.size)
        case "concat":
            return concat(args)
        case "gather":
            return gather(args[0], args[1].attribute)
        case "total":
            return total(args[0])
        case "matvec":
            return matvec(args[1:], args[0])
        case "vecmat":
            return vecmat(args[0], args[1:])
        case "scatter" | "pick" | "peak" | "cumsum" | "call" | "triangular_factor":
            return make(node.op, args, node.size, node.attribute)
    return apply(node.op, *args)
