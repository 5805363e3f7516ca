"""Puts a position where the user's starting values say."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mixwell.errors import suggestion
from mixwell.frontends.text.parameters import Parameter
from mixwell.frontends.text.space import Space
from mixwell.model.init_values import init_array, init_refusal
from mixwell.numerics.arrays import Floats

_STRUCTURES = {
    "ordered": "strictly increasing",
    "simplex": "positive shares that sum to 1",
    "cholesky_corr": "the lower Cholesky factor of a correlation matrix",
    "integer": "whole",
}


def place(space: Space, init: Mapping[str, Any], position: Floats, centring: Floats) -> Floats:
    names = [block.parameter.name for block in space.blocks]
    for name in init.keys() - set(names):
        advice = suggestion(name, names) or " Give a whole parameter's value, by its name without an index."
        raise init_refusal(name, f"`{name}` is not a parameter.{advice}")
    position = position.astype(float)
    for block in space.blocks:
        parameter = block.parameter
        if parameter.name in init:
            value = _array(parameter, init[parameter.name])
            with np.errstate(all="ignore"):
                space.move(block, value, position, centring)
            reached = space.value_of(block, position[None], centring)[0]
            is_exact = parameter.constraint.structure == "integer"
            close = (
                (reached == value).all() if is_exact else np.allclose(reached, value, rtol=1e-5, atol=1e-6)
            )
            if not block.sites and not (np.isfinite(position[block.coordinates]).all() and close):
                raise init_refusal(
                    parameter.name, f"The start of `{parameter.name}` must be {_allowed(parameter)}."
                )
    return position


def _array(parameter: Parameter, given: Any) -> Floats:
    axes, shape = parameter.tensor.axes, parameter.tensor.shape
    levels = axes[0].levels if axes else None
    if levels and isinstance(given, Mapping) and given.keys() == set(levels.labels):
        given = [given[label] for label in levels.labels]
    by_label = ", or an object with a value for each label" if levels else ""
    return init_array(parameter.name, given, shape, by_label)


def _allowed(parameter: Parameter) -> str:
    constraint = parameter.constraint
    words = ("at least", "at most") if constraint.structure == "integer" else ("above", "below")
    parts = [_STRUCTURES[constraint.structure]] if constraint.structure else []
    for word, bound in zip(words, (constraint.lower, constraint.upper), strict=True):
        if bound:
            number = None if bound.rank else bound.node.number
            parts.append(f"{word} its bound" if number is None else f"{word} {number:g}")
    moving = any(bound.varies for bound in constraint.bounds)
    return " and ".join(parts) + ("; give starts for the parameters in its bounds too" if moving else "")
