"""Means, quantiles and highest-density intervals of columns of draws, and the choice of draws to hand out."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from mixwell.errors import refusal
from mixwell.numerics.arrays import Floats, Ints
from mixwell.schema.questions import IntervalOptions

FIGURES = ("mean", "sd", "q5", "q50", "q95")
_LEVELS = (0.05, 0.5, 0.95)


def spreads(draws: Floats, options: IntervalOptions) -> Floats:
    """For each column of draws × columns, what `headers` names. All is NaN if a draw is."""
    ordered = np.array(draws.T, np.float64, order="C")
    ordered.sort()
    with np.errstate(all="ignore"):
        parts = [*_mean_and_sd(ordered), _quantiles(ordered, [*_LEVELS, *map(float, options.quantiles)])]
        figures = np.column_stack(parts + ([_shortest(ordered, options.hdi)] if options.hdi else []))
    figures[np.isnan(ordered[:, -1])] = np.nan
    return figures


def headers(options: IntervalOptions) -> list[str]:
    """The names of the figures in a flat table."""
    levels = [f"quantile_{level}" for level in options.quantiles]
    return [*FIGURES, *levels, *(["hdi_low", "hdi_high"] if options.hdi else [])]


def fields(figures: Sequence[float], options: IntervalOptions) -> dict[str, Any]:
    """One row of `spreads`, as the fields of a `Spread`."""
    return dict(zip(FIGURES, figures, strict=False)) | intervals(figures, options)


def intervals(figures: Sequence[float], options: IntervalOptions) -> dict[str, Any]:
    """Only those fields that were asked for."""
    found: dict[str, Any] = {}
    if options.quantiles:
        found["quantiles"] = dict(zip(options.quantiles, figures[len(FIGURES) :], strict=False))
    if options.hdi:
        found["hdi"] = figures[-2:]
    return found


def chosen_draws(wanted: int | None, kept: int, seed: int) -> Ints:
    """At random, so that one draw for each seed is Thompson sampling. In order, so that all are the job's."""
    if wanted is None:
        return np.empty(0, np.int64)
    if wanted > kept:
        detail = f"The job kept {kept:,} draws, so it cannot give {wanted:,}. Fit it with more `draws`."
        raise refusal(detail, "/draws")
    # A stream of its own, so that asking for draws changes no other figure.
    return np.sort(np.random.default_rng([seed, 1]).choice(kept, wanted, replace=False))


def _mean_and_sd(ordered: Floats) -> tuple[Floats, Floats]:
    """About the median and in units of the span, so that no square overflows and a constant stays exact."""
    count = ordered.shape[1]
    centre, span = ordered[:, count // 2], ordered[:, -1] - ordered[:, 0]
    deviations = ordered - centre[:, None]
    deviations /= np.where(span > 0, span, 1)[:, None]
    total, squares = deviations.sum(axis=1), np.einsum("ij,ij->i", deviations, deviations)
    return centre + span * (total / count), span * np.sqrt((squares - total * total / count) / (count - 1))


def _quantiles(ordered: Floats, levels: Sequence[float]) -> Floats:
    places = (ordered.shape[1] - 1) * np.array(levels)
    below = places.astype(np.int64)
    low, high = ordered[:, below], ordered[:, np.ceil(places).astype(np.int64)]
    return np.where(low == high, low, low + (high - low) * (places - below))


def _shortest(ordered: Floats, share: float) -> Floats:
    """Chen and Shao (1999), "Monte Carlo estimation of Bayesian credible and HPD intervals"."""
    count = ordered.shape[1]
    inside = min(math.floor(share * count), count - 1)
    widths = ordered[:, inside:] - ordered[:, : count - inside]
    first = np.where(np.isnan(widths), math.inf, widths).argmin(axis=1)
    return np.take_along_axis(ordered, first[:, None] + [0, inside], axis=1)
