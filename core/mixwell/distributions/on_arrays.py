"""A distribution's graphs, evaluated on NumPy arrays, for its draws and means."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mixwell.compiler.evaluate import value_of
from mixwell.compiler.graph import Node, placeholder
from mixwell.distributions.base import Distribution, Value
from mixwell.distributions.vectors import nodes_of
from mixwell.numerics.arrays import Floats


def on_arrays(function: Callable[..., Node], distribution: Distribution, *arrays: Any) -> Floats:
    """`function` takes some numbers and then the distribution's arguments, as the arrays give them."""
    ranks = [domain.rank for domain in distribution.arguments.values()]
    given: dict[Node, Floats] = {}
    values: list[Value] = []
    for rank, array in zip([0] * (len(arrays) - len(ranks)) + ranks, arrays, strict=True):
        columns = np.asarray(array, float) if rank else np.asarray(array, float)[..., None]
        nodes = tuple(placeholder("array", 1) for _ in range(columns.shape[-1]))
        values.append(nodes if rank else nodes[0])
        given |= {node: columns[..., k, None] for k, node in enumerate(nodes_of(values[-1]))}
    return value_of(function(*values), given)[..., 0]
