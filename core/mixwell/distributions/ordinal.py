"""Distributions of ordered classes."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from mixwell.compiler import ops
from mixwell.compiler.graph import Node, Operand, as_node, constant
from mixwell.compiler.ops.elementwise import scipy_special
from mixwell.distributions.base import REAL, Distribution, Domain, Value
from mixwell.distributions.special import log1m_exp, log_inv_cloglog
from mixwell.distributions.vectors import elements, length, select
from mixwell.numerics.arrays import Floats

_CUTPOINTS = Domain("a strictly increasing vector", rank=1, structure="ordered")
_CLASS = Domain(
    "a whole number from 0 to the number of cutpoints",
    lower=0,
    upper=lambda predictor, cutpoints: constant(length(cutpoints)),
    whole=True,
)
_VALUES = Domain(
    "a strictly increasing vector, one longer than the cutpoints",
    rank=1,
    structure="ordered",
    length=lambda predictor, cutpoints, values: length(cutpoints) + 1,
)


def _edges(y: Node, cutpoints: Value) -> tuple[Node, Node, Node]:
    """The cutpoints below and above each row's class, and log(1 - exp(below - above))."""

    def of_class(values: list[Operand]) -> Node:
        if isinstance(cutpoints, Node):
            return select(ops.concat(values), y)
        return select(tuple(map(as_node, values)), y)

    cuts = elements(cutpoints)
    below, above = of_class([-math.inf, *cuts]), of_class([*cuts, math.inf])
    if isinstance(cutpoints, Node):
        return below, above, of_class([0, *(log1m_exp(a - b) for a, b in pairwise(cuts)), 0])
    return below, above, log1m_exp(below - above)


def _logistic(y: Node, predictor: Node, cutpoints: Value) -> Node:
    """A difference of two logistic cdfs, written as a product so that neither tail cancels."""
    below, above, width = _edges(y, cutpoints)
    return width - ops.softplus(below - predictor) - ops.softplus(predictor - above)


def _probit(y: Node, predictor: Node, cutpoints: Value) -> Node:
    """The difference is taken between the smaller tails, which have the digits."""
    below, above = (edge - predictor for edge in _edges(y, cutpoints)[:2])
    mirrored = below + above > 0
    larger = ops.log_ndtr(ops.where(mirrored, -below, above))
    return larger + log1m_exp(ops.log_ndtr(ops.where(mirrored, -above, below)) - larger)


def _cloglog(y: Node, predictor: Node, cutpoints: Value) -> Node:
    """The chance of outlasting the lower cutpoint, times that of then ending by the upper."""
    below, above, width = _edges(y, cutpoints)
    return log_inv_cloglog(above - predictor + width) - ops.exp(below - predictor)


def _ordered(
    name: str,
    log_density: Callable[..., Node],
    noise: Callable[..., Floats],
    above: Callable[..., Any],
    what: str,
) -> tuple[Distribution, Distribution]:
    """Of the classes 0, 1, ..., and of given values. `above(x)` is the chance that the noise exceeds -x."""

    def draw(rng: np.random.Generator, shape: tuple[int, ...], predictor: Floats, cutpoints: Floats) -> Any:
        return np.sum((predictor + noise(rng, size=shape))[..., None] > cutpoints, axis=-1)

    def chances_above(predictor: Floats, cutpoints: Floats) -> Any:
        return above(np.asarray(predictor)[..., None] - cutpoints)

    def of_values(y: Node, predictor: Node, cutpoints: Value, values: Value) -> Node:
        rank = sum((y >= value for value in elements(values)[1:]), constant(0))
        return log_density(rank, predictor, cutpoints)

    def draw_value(rng: np.random.Generator, shape: tuple[int, ...], *arrays: Floats) -> Any:
        ranks, values = draw(rng, shape, *arrays[:2])[..., None], arrays[2]
        return np.take_along_axis(np.broadcast_to(values, (*shape, values.shape[-1])), ranks, -1)[..., 0]

    def mean_value(predictor: Floats, cutpoints: Floats, values: Floats) -> Any:
        return values[..., 0] + (chances_above(predictor, cutpoints) * np.diff(values)).sum(axis=-1)

    arguments = {"predictor": REAL, "cutpoints": _CUTPOINTS}
    return (
        Distribution(
            name,
            arguments,
            _CLASS,
            log_density,
            draw=draw,
            mean=lambda predictor, cutpoints: chances_above(predictor, cutpoints).sum(axis=-1),
            summary=f"How many cutpoints lie below the predictor plus {what}.",
        ),
        Distribution(
            f"{name}_of",
            arguments | {"values": _VALUES},
            Domain("one of the values", among=lambda predictor, cutpoints, values: elements(values)),
            of_values,
            draw=draw_value,
            mean=mean_value,
            summary=f"values[k] for class k of {name}, such as a rating from 1 to 5.",
        ),
    )


DEFINITIONS = (
    *_ordered(
        "ordered_logistic", _logistic, np.random.Generator.logistic, scipy_special("expit"), "logistic noise"
    ),
    *_ordered(
        "ordered_probit", _probit, np.random.Generator.normal, scipy_special("ndtr"), "standard normal noise"
    ),
    *_ordered(
        "ordered_cloglog",
        _cloglog,
        lambda rng, size: -rng.gumbel(size=size),
        lambda x: np.exp(-np.exp(-x)),
        "noise whose cdf is 1 − exp(−exp(x))",
    ),
)
