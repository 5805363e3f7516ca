"""What an expression's form shows of its values, so that exp(a) needs no check that it is positive."""

import math

from mixwell.compiler.graph import Node

_ANY = (-math.inf, math.inf)
_RANGES = {
    **dict.fromkeys(("exp", "softplus", "square", "sqrt", "abs"), (0.0, math.inf)),
    **dict.fromkeys(("inv_logit", "less", "at_most", "equal"), (0.0, 1.0)),
    **dict.fromkeys(("tanh", "sin", "cos"), (-1.0, 1.0)),
    "log_ndtr": (-math.inf, 0.0),
}
_REARRANGING = ("fill", "part", "gather")


def evident_range(node: Node, depth: int = 6) -> tuple[float, float]:
    """Bounds on each element that is not NaN, from the top `depth` operations."""
    if node.op == "constant":
        low, high = float(node.attribute.min()), float(node.attribute.max())
        return (low, high) if low <= high else _ANY
    if depth and node.op in (*_REARRANGING, "neg", "exp", "add", "mul", "div"):
        low, high = evident_range(node.args[0], depth - 1)
        match node.op:
            case "neg":
                return -high, -low
            case "exp":
                return 0.0, 1.0 if high <= 0 else math.inf
            case "add" | "mul" | "div":
                return _combine(node.op, (low, high), evident_range(node.args[1], depth - 1))
        return low, high
    return _RANGES.get(node.op, _ANY)


def _combine(op: str, a: tuple[float, float], b: tuple[float, float]) -> tuple[float, float]:
    if op == "add":
        low, high = a[0] + b[0], a[1] + b[1]
    elif a[0] >= 0 and b[0] >= 0:
        low, high = 0.0, a[1] * b[1] if op == "mul" else math.inf
    else:
        return _ANY
    return (low, high) if low <= high else _ANY


def is_evidently_whole(node: Node) -> bool:
    while node.op in _REARRANGING:
        node = node.args[0]
    return node.op in ("floor", "round", "less", "at_most", "equal")
