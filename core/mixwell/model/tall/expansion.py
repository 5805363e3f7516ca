"""The second-order expansion of a logistic or Poisson likelihood about the posterior's mode."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from mixwell.numerics.arrays import Floats
from mixwell.numerics.density import Remainder

_BLOCK_ROWS = 4096
_MOST_PASSES = 30
# A prime, so that a design whose rows repeat in a cycle keeps all its kinds.
_THINNING, _FEWEST_THINNED_ROWS = 23, 20_000
# Newton's method ends once its step is this short, in squared posterior sds.
_NEAR_THE_MODE = 0.25
# In no direction may the curvature change by a larger share over one posterior sd. The expansion then has
# the true tails. Separation and rare levels fail this.
_MOST_SKEWNESS = 0.25
ROW_COST = 1000
"""Of reading a row at random, for the test of a step."""
# A pass over all rows costs at least this for each element of the design.
_ELEMENT_COST = 2

Derivatives = tuple[float, Floats, Floats]
"""A log density, its gradient, and minus its Hessian."""


@dataclass(frozen=True)
class Regression:
    """Row i has the log likelihood `counts * η - trials * A(η)`, with `η = design @ position + offsets`."""

    design: Floats
    offsets: Floats
    counts: Floats
    trials: Floats
    is_logistic: bool
    """Whether A is softplus. Otherwise it is exp."""

    def cumulant(self, predictors: Floats) -> tuple[Floats, Floats, Floats]:
        """A and its first two derivatives."""
        if not self.is_logistic:
            rates = np.exp(predictors)
            return rates, rates, rates
        small = np.exp(-np.abs(predictors))
        large = 1 / (1 + small)
        means = np.where(predictors > 0, large, small * large)
        return np.maximum(predictors, 0) + np.log1p(small), means, small * large**2

    def thinned(self) -> "Regression":
        """Some of the rows. Their mode is a cheap start for that of all."""
        arrays = (self.design, self.offsets, self.counts, self.trials)
        design, offsets, counts, trials = (each[::_THINNING] for each in arrays)
        return Regression(design, offsets, counts, trials, self.is_logistic)

    def derivatives(self, position: Floats) -> Derivatives:
        value, gradient, curvature = 0.0, np.zeros(len(position)), np.zeros((len(position),) * 2)
        for rows in blocks(len(self.design)):
            design, counts, trials = self.design[rows], self.counts[rows], self.trials[rows]
            predictors = design @ position + self.offsets[rows]
            cumulants, means, variances = self.cumulant(predictors)
            value += float(counts @ predictors - trials @ cumulants)
            gradient += (counts - trials * means) @ design
            scaled = design * np.sqrt(trials * variances)[:, None]
            curvature += scaled.T @ scaled
        return value, gradient, curvature


@dataclass(frozen=True)
class Expansion:
    """The log likelihood is about `gradient @ δ - δ @ curvature @ δ / 2`, with the δ of `remainder`."""

    gradient: Floats
    curvature: Floats
    remainder: Remainder
    tested_rows: float
    """In a typical step."""


def blocks(rows: int) -> list[slice]:
    return [slice(start, start + _BLOCK_ROWS) for start in range(0, rows, _BLOCK_ROWS)]


@np.errstate(all="ignore")
def expansion_of(regression: Regression, prior: Callable[[Floats], Derivatives]) -> Expansion | None:
    """Overwrites the design. None if the expansion would not be close, or its test not pay."""
    try:
        centre, precision = _mode(regression, prior)
        whitening = np.ascontiguousarray(np.linalg.cholesky(precision).T, float)
    except np.linalg.LinAlgError:
        return None
    design, colouring = regression.design, np.linalg.inv(whitening)
    predictors = design @ centre + regression.offsets
    for rows in blocks(len(design)):
        design[rows] = design[rows] @ colouring
    sds = np.sqrt(np.einsum("ij,ij->i", design, design)) * (regression.trials > 0)
    curvatures, typical = regression.trials * regression.cumulant(predictors)[2], math.sqrt(len(centre))
    bounds = np.cumsum(curvatures * sds**3 / 6)
    tested_rows = float(2 * bounds[-1] * typical**3 * np.exp(sds.max() * typical))
    if not (0 < ROW_COST * tested_rows < _ELEMENT_COST * design.size and _is_close(design, curvatures, sds)):
        return None
    # From the very numbers that the remainder is computed from, so that the two add up to the likelihood.
    _, gradient, curvature = replace(regression, offsets=predictors).derivatives(np.zeros(len(centre)))
    figures = np.array([predictors, regression.trials, bounds])
    remainder = Remainder(centre, whitening, design, figures, float(sds.max()), regression.is_logistic)
    return Expansion(gradient, curvature, remainder, tested_rows)


def _is_close(rows: Floats, curvatures: Floats, sds: Floats) -> bool:
    """A row's curvature changes, over one posterior sd, by at most its predictor's sd as a share."""
    if sds.max() < _MOST_SKEWNESS:
        return True
    scaled = (rows[block] * np.sqrt(curvatures[block] * sds[block])[:, None] for block in blocks(len(rows)))
    return bool(np.linalg.eigvalsh(sum(each.T @ each for each in scaled))[-1] < _MOST_SKEWNESS)


def _mode(regression: Regression, prior: Callable[[Floats], Derivatives]) -> tuple[Floats, Floats]:
    """And the precision near it, by Newton's method. A step that does not climb is shortened."""
    position = step = np.zeros(regression.design.shape[1])
    if len(regression.design) >= _THINNING * _FEWEST_THINNED_ROWS:
        with suppress(np.linalg.LinAlgError):
            position = _mode(regression.thinned(), prior)[0]
    best = -np.inf
    for _ in range(_MOST_PASSES):
        data, own = regression.derivatives(position + step), prior(position + step)
        value, gradient, precision = data[0] + own[0], data[1] + own[1], data[2] + own[2]
        if not value > best:
            step /= 4
            continue
        position, step, best = position + step, np.asarray(np.linalg.solve(precision, gradient), float), value
        if 0 <= step @ gradient < _NEAR_THE_MODE:
            return position + step, precision
    raise np.linalg.LinAlgError("Newton's method found no mode.")
