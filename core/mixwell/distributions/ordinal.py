"""Distributions of ordered classes."""

import math
from itertools import pairwise
from typing import Any

import numpy as np

from mixwell.compiler import ops
from mixwell.compiler.graph import Node, Operand, as_node, constant
from mixwell.distributions.base import REAL, Distribution, Domain, Value
from mixwell.distributions.special import log1m_exp
from mixwell.distributions.vectors import elements, length, select
from mixwell.numerics.arrays import Floats

_CUTPOINTS = Domain("a strictly increasing vector", rank=1, structure="ordered")


def _ordered_logistic(y: Node, predictor: Node, cutpoints: Value) -> Node:
    """A difference of two logistic cdfs, written as a product so that neither tail cancels."""

    def of_class(values: list[Operand]) -> Node:
        if isinstance(cutpoints, Node):
            return select(ops.concat(values), y)
        return select(tuple(map(as_node, values)), y)

    cuts = elements(cutpoints)
    below, above = of_class([-math.inf, *cuts]), of_class([*cuts, math.inf])
    if isinstance(cutpoints, Node):
        width = of_class([0, *(log1m_exp(a - b) for a, b in pairwise(cuts)), 0])
    else:
        width = log1m_exp(below - above)
    return width - ops.softplus(below - predictor) - ops.softplus(predictor - above)


def _of_values(y: Node, predictor: Node, cutpoints: Value, values: Value) -> Node:
    rank = sum((y >= value for value in elements(values)[1:]), constant(0))
    return _ordered_logistic(rank, predictor, cutpoints)


def _draw(rng: np.random.Generator, shape: tuple[int, ...], predictor: Floats, cutpoints: Floats) -> Any:
    return np.sum((predictor + rng.logistic(size=shape))[..., None] > cutpoints, axis=-1)


def _draw_value(
    rng: np.random.Generator, shape: tuple[int, ...], predictor: Floats, cutpoints: Floats, values: Floats
) -> Any:
    ranks = _draw(rng, shape, predictor, cutpoints)[..., None]
    return np.take_along_axis(np.broadcast_to(values, (*shape, values.shape[-1])), ranks, -1)[..., 0]


def _chances_above(predictor: Floats, cutpoints: Floats) -> Any:
    from scipy.special import expit

    return expit(np.asarray(predictor)[..., None] - cutpoints)


def _mean_value(predictor: Floats, cutpoints: Floats, values: Floats) -> Any:
    return values[..., 0] + (_chances_above(predictor, cutpoints) * np.diff(values)).sum(axis=-1)


DEFINITIONS = (
    Distribution(
        "ordered_logistic",
        {"predictor": REAL, "cutpoints": _CUTPOINTS},
        Domain(
            "a whole number from 0 to the number of cutpoints",
            lower=0,
            upper=lambda predictor, cutpoints: constant(length(cutpoints)),
            whole=True,
        ),
        _ordered_logistic,
        draw=_draw,
        mean=lambda predictor, cutpoints: _chances_above(predictor, cutpoints).sum(axis=-1),
        summary="How many cutpoints lie below the predictor plus logistic noise.",
    ),
    Distribution(
        "ordered_logistic_of",
        {
            "predictor": REAL,
            "cutpoints": _CUTPOINTS,
            "values": Domain(
                "a strictly increasing vector, one longer than the cutpoints",
                rank=1,
                structure="ordered",
                length=lambda predictor, cutpoints, values: length(cutpoints) + 1,
            ),
        },
        Domain("one of the values", among=lambda predictor, cutpoints, values: elements(values)),
        _of_values,
        draw=_draw_value,
        mean=_mean_value,
        summary="values[k] for class k of ordered_logistic, such as a rating from 1 to 5.",
    ),
)
