"""Evaluates a graph with NumPy: for reported values, for data, and as the compiler's oracle in tests."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mixwell.compiler.graph import Node, walk
from mixwell.compiler.primitives import ELEMENTWISE
from mixwell.numerics.arrays import Floats

_FACTOR_BLOCK_ROWS = 8192


def evaluate(nodes: Sequence[Node], given: Mapping[Node, Floats] | None = None) -> list[Floats]:
    """The nodes' values, given those of the inputs or of any nodes between. Do not write to them.

    A value's last axis is the node's size. A given value may have an axis of draws before that one, and then
    so has every value that depends on it.
    """
    given = given or {}
    order = walk(nodes, lambda node: () if node in given else node.args)
    uses = Counter([arg for node in order if node not in given for arg in node.args] + list(nodes))
    values: dict[Node, Floats] = {}
    with np.errstate(all="ignore"):
        for node in order:
            if node in given:
                values[node] = given[node]
                continue
            values[node] = _compute(node, [values[arg] for arg in node.args])
            for arg in node.args:
                uses[arg] -= 1
                if not uses[arg]:
                    del values[arg]
    return [values[node] for node in nodes]


def value_of(node: Node, given: Mapping[Node, Floats] | None = None) -> Floats:
    return evaluate([node], given)[0]


def _compute(node: Node, args: list[Any]) -> Any:
    if node.op in ELEMENTWISE:
        return ELEMENTWISE[node.op](*args)
    match node.op:
        case "constant" | "indices":
            return node.attribute
        case "call":
            return node.attribute.evaluate(*args)
        case "fill":
            return np.broadcast_to(args[0], (*args[0].shape[:-1], node.size))
        case "part":
            return args[0][..., node.attribute : node.attribute + node.size]
        case "concat":
            draws = max((arg.shape[:-1] for arg in args), key=len)
            return np.concatenate([np.broadcast_to(arg, (*draws, arg.shape[-1])) for arg in args], axis=-1)
        case "gather":
            return np.take(args[0], args[1], axis=-1)
        case "scatter":
            sums = [np.bincount(args[1], row, node.size) for row in np.atleast_2d(args[0])]
            return np.reshape(sums, (*args[0].shape[:-1], node.size))
        case "pick":
            return _pick(*args)
        case "total":
            return args[0].sum(axis=-1, keepdims=True)
        case "peak":
            return args[0].max(axis=-1, keepdims=True)
        case "cumsum":
            return np.cumsum(args[0], axis=-1)
        case "matvec":
            return args[0] @ np.array(args[1:])
        case "vecmat":
            return args[0] @ np.array(args[1:]).T
        case "triangular_factor":
            return _triangular_factor(args)
    raise KeyError(f"No value was given for {node.attribute}.")


def _pick(vector: Floats, index: Floats) -> Floats:
    valid = (index >= 0) & (index < vector.shape[-1]) & (index == np.floor(index))
    safe = np.where(valid, index, 0).astype(np.int64)
    picked = vector[safe] if vector.ndim == 1 else np.take_along_axis(vector, np.atleast_2d(safe), axis=-1)
    return np.where(valid, picked, np.nan)


def _triangular_factor(columns: list[Floats]) -> Floats:
    """R of the QR factorisation, column after column. It takes the rows in blocks, to spare memory."""
    factor: Any = np.zeros((len(columns), len(columns)))
    for start in range(0, len(columns[0]), _FACTOR_BLOCK_ROWS):
        block = np.array([column[start : start + _FACTOR_BLOCK_ROWS] for column in columns]).T
        factor = np.linalg.qr(np.vstack([factor, block]), mode="r")
    return np.asarray(factor.T.reshape(-1))
