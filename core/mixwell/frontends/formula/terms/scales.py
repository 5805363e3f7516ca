"""The sizes of things in the data, from which default priors follow. All are finite and positive."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from mixwell.frontends.formula.code import FORMULA, Code, number
from mixwell.frontends.formula.families import Family
from mixwell.frontends.formula.frame import ModelFrame
from mixwell.frontends.formula.outcome import Outcome
from mixwell.frontends.formula.terms.design import DesignColumn
from mixwell.numerics.arrays import Floats

PRIOR_WIDTH = 2.5
"""A default prior lets one sd of a predictor move the outcome by about this many of its own."""
_SAMPLE_CELLS = 2_000_000
_MOST_COLUMNS_COMPARED = 300
_LEAST_ROWS_PER_COLUMN = 2
_ROUNDING = 1e-13
_NEGLIGIBLE_CENTRE = 1e-6


@dataclass(frozen=True)
class Scale:
    centre: float
    spread: float

    @classmethod
    def of(cls, values: Floats) -> "Scale":
        size = float(np.abs(values).max()) or 1.0
        scaled = values / size  # Squares of large values would overflow.
        sd = float(scaled.std())
        return cls(size * float(scaled.mean()), size * sd if sd > _ROUNDING else size)

    @property
    def printed_centre(self) -> Code:
        """With the digits that matter beside the spread."""
        digits = math.ceil(math.log10(1 + abs(self.centre) / self.spread))
        return number(self.centre if abs(self.centre) > _NEGLIGIBLE_CENTRE * self.spread else 0, 3 + digits)


def outcome_scale(outcome: Outcome, family: Family, offset: Floats) -> Scale:
    """On the scale of the linear predictor. The language refuses values outside the support."""
    y = outcome.values
    if family.link == "identity":
        return Scale.of((np.log(np.where(y > 0, y, 1)) if family.of_logs else y) - offset)
    total = float(np.abs(y).sum())
    if family.link == "log":
        return Scale(math.log(total or 0.5) - float(np.logaddexp.reduce(offset)), 1)
    failures = float(np.abs(outcome.trials - y).sum())
    return Scale(math.log((total + 0.5) / (failures + 0.5)) - float(offset.mean()), 1)


def column_scales(
    columns: list[DesignColumn], frame: ModelFrame, *, intercept: bool = True
) -> tuple[list[Scale], list[float]]:
    """Each column's scale, and its unit: the coefficient with which its own part moves the outcome by 1.

    Its own part is what the other columns leave of it. With a year and its square that is far less than the
    column's sd, and a prior scaled to the sd would bend the fit.
    """
    frame.limits.enforce("max_array_elements", frame.rows * len(columns), "The design's size", FORMULA)
    compared = 1 < len(columns) <= _MOST_COLUMNS_COMPARED
    sampled = min(frame.rows, _SAMPLE_CELLS // len(columns)) if compared else 0
    rows = np.random.default_rng(0).choice(frame.rows, sampled, replace=False)
    scales, sample = [], np.empty((len(columns), sampled))
    for index, column in enumerate(columns):
        values = frame.values(column.code, column.name)
        scales.append(Scale.of(values))
        sample[index] = values[rows] / scales[-1].spread
    inflation = np.ones(len(columns))
    # With few rows to a column, columns look alike by chance, and the prior is all that holds them.
    if sampled and sampled >= _LEAST_ROWS_PER_COLUMN * len(columns):
        centred = sample - sample.mean(axis=1, keepdims=True)
        centred[np.ptp(sample, axis=1) == 0] = 0  # Not the rounding error of the mean.
        for version in [centred] if intercept else [centred, sample]:
            inverse = np.linalg.pinv(version @ version.T / sampled, rcond=_ROUNDING, hermitian=True)
            inflation = np.maximum(inflation, np.diag(inverse))
    return scales, [math.sqrt(factor) / scale.spread for factor, scale in zip(inflation, scales, strict=True)]


def distance_from_zero(scales: Iterable[Scale]) -> float:
    """In sds, and at least 1. An intercept lies where predictors are 0, which may be far from the data."""
    return math.hypot(1, *(scale.centre / scale.spread for scale in scales))
