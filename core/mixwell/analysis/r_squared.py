"""The share of an outcome's variance that a model explains in rows that it has not seen.

Gelman, Goodrich, Gabry and Vehtari (2019), "R-squared for Bayesian regression models", with the interval from
a Bayesian bootstrap of the rows, as in its supplement.
"""

from collections.abc import Callable

import numpy as np

from mixwell.analysis.psis import smoothed_weights
from mixwell.analysis.rows import row_ranges
from mixwell.analysis.spreads import fields, spreads
from mixwell.errors import InputError
from mixwell.model.interface import Model, Pointwise
from mixwell.numerics.arrays import Floats
from mixwell.schema.questions import IntervalOptions, Spread

_FEWEST_ROWS = 5
# Over many rows the errors of their expectations cancel, so fewer draws do.
_MOST_VALUES, _FEWEST_DRAWS = 2**19, 64
_HEAVY_TAIL = 0.3  # Below this Pareto k, smoothing a row's weights changes nothing that shows.
_RESAMPLES, _MOST_BLOCKS = 1000, 500


def expectations(model: Model, values: Floats) -> Callable[[int, int], Floats] | None:
    """Gives draws × rows for a range of the fitted rows. None unless the outcome is one measured quantity."""
    if len(model.observed) != 1:
        return None
    try:
        predictor = model.replicator(next(iter(model.observed)), values)
    except InputError:
        return None
    if len(predictor.levels) > 2 or (predictor.censoring is not None and predictor.censoring.any()):
        return None
    if predictor.weights is not None and np.ptp(predictor.weights):
        return None
    return predictor.expected


def left_out_expectations(
    model: Model, pointwise: Pointwise, values: Floats, efficiency: float, pareto_k: Floats
) -> Floats | None:
    """Each row's expected outcome had it been left out, by importance sampling."""
    step = max(len(values) // max(_MOST_VALUES // pointwise.rows, _FEWEST_DRAWS), 1)
    values, efficiency = values[::step], min(efficiency * step, max(efficiency, 1))
    if pointwise.rows < _FEWEST_ROWS or not (expect := expectations(model, values)):
        return None
    found = np.empty(pointwise.rows)
    for start, stop in row_ranges(pointwise.rows, len(values)):
        terms = pointwise.log_likelihood(values, start, stop)
        weights = np.exp(terms.min(axis=0) - terms)
        if (heavy := pareto_k[start:stop] > _HEAVY_TAIL).any():
            weights[:, heavy] = smoothed_weights(terms[:, heavy].T, efficiency).T
        found[start:stop] = np.einsum("ij,ij->j", weights, expect(start, stop)) / weights.sum(axis=0)
    return found


@np.errstate(all="ignore")
def r_squared(observed: Floats, expected: Floats) -> Spread | None:
    """None if the outcome is constant, or has no expectation in some row."""
    centred, errors = observed.ravel() - observed.mean(), observed.ravel() - expected
    errors -= errors.mean()
    if not (np.isfinite(errors).all() and np.ptp(centred) > 0):
        return None
    # Sums over random blocks of rows vary under the bootstrap as sums over the rows do, and cost less.
    rng = np.random.default_rng(0)
    blocks = rng.permutation(len(errors)) % _MOST_BLOCKS
    sums = [np.bincount(blocks, each) for each in (None, centred, centred**2, errors, errors**2)]
    total, *moments = np.array(sums) @ rng.exponential(size=(len(sums[0]), _RESAMPLES))
    y, y_squared, error, error_squared = moments / total
    shares = np.maximum(1 - (error_squared - error**2) / (y_squared - y**2), -1)
    plain = IntervalOptions()
    return Spread(**fields(spreads(shares[:, None], plain)[0].tolist(), plain))
