"""Reads the values of `sampler.init`, for any front end, and moves a position to them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mixwell.errors import InputError, pointer, refusal, suggestion
from mixwell.model.sites import Site
from mixwell.model.unconstrained import UnconstrainedSpace
from mixwell.numerics.arrays import Floats

# A start that its transform gives back less exactly than this breaks the constraint.
_RELATIVE_ERROR, _ABSOLUTE_ERROR = 1e-5, 1e-6
_STRUCTURES = {
    "ordered": "strictly increasing",
    "simplex": "positive shares that sum to 1",
    "cholesky_corr": "the lower Cholesky factor of a correlation matrix",
    "circular": "in radians",
    "integer": "whole",
}


def init_refusal(name: str, detail: str) -> InputError:
    return refusal(detail, pointer("sampler", "init", name))


def init_array(name: str, given: Any, shape: tuple[int, ...], other_forms: str = "") -> Floats:
    """One number stands for every element. `other_forms` ends the refusal's list of what may be given."""
    try:
        value = np.asarray(given, float)
    except (TypeError, ValueError, OverflowError):
        value = np.array(np.nan)
    if value.shape not in ((), shape) or not np.isfinite(value).all():
        wanted = "a finite number" + (f", or an array of shape {shape}" if shape else "")
        raise init_refusal(name, f"The start of `{name}` must be {wanted}{other_forms}.")
    return np.broadcast_to(value, shape)


def place_at_init(
    space: UnconstrainedSpace, init: Mapping[str, Any], position: Floats, centring: Floats
) -> Floats:
    names = [entry.site.name for entry in space.layout]
    for name in init.keys() - set(names):
        advice = suggestion(name, names) or " Give a whole parameter's value, by its name without an index."
        raise init_refusal(name, f"`{name}` is not a parameter.{advice}")
    position = position.astype(float)
    for entry in space.layout:
        site = entry.site
        if site.name in init:
            value = _array(site, init[site.name])
            with np.errstate(all="ignore"):
                space.move(entry, value, position, centring)
            reached = space.value_of(entry, position[None], centring)[0]
            is_exact = site.is_whole
            close = (
                (reached == value).all()
                if is_exact
                else np.allclose(reached, value, _RELATIVE_ERROR, _ABSOLUTE_ERROR)
            )
            if not entry.partials and not (np.isfinite(position[entry.coordinates]).all() and close):
                raise init_refusal(site.name, f"The start of `{site.name}` must be {_allowed(site)}.")
    return position


def _array(site: Site, given: Any) -> Floats:
    axes, shape = site.tensor.axes, site.tensor.shape
    levels = axes[0].levels if axes else None
    if levels and isinstance(given, Mapping) and given.keys() == set(levels.labels):
        given = [given[label] for label in levels.labels]
    by_label = ", or an object with a value for each label" if levels else ""
    return init_array(site.name, given, shape, by_label)


def _allowed(site: Site) -> str:
    constraint = site.constraint
    words = ("at least", "at most") if site.is_whole else ("above", "below")
    parts = [_STRUCTURES[constraint.structure]] if constraint.structure else []
    for word, bound in zip(words, (constraint.lower, constraint.upper), strict=True):
        if bound:
            number = None if bound.rank else bound.node.number
            parts.append(f"{word} its bound" if number is None else f"{word} {number:g}")
    moving = any(bound.varies for bound in constraint.bounds)
    return " and ".join(parts) + ("; give starts for the parameters in its bounds too" if moving else "")
