"""The sizes of things in the data, from which default priors follow. All are finite and positive."""

import math
from dataclasses import dataclass

import numpy as np

from mixwell.frontends.formula.code import Code, number
from mixwell.numerics.arrays import Floats

_ROUNDING = 1e-13
_NEGLIGIBLE_CENTRE = 1e-6
_ROWS_FOR_QUANTILES = 2_000
# The bulk's spread is twice the upper quartile of the distances from the median. For a normal column that is
# 2.3 sds, so it is less than the sd only for a column that is very skewed or has outliers.
_BULK_QUANTILE = 0.75
_BULK_MULTIPLE = 2


@dataclass(frozen=True)
class Scale:
    centre: float
    spread: float
    is_constant: bool = False
    has_outliers: bool = False

    @classmethod
    def of(cls, values: Floats) -> "Scale":
        """The mean and sd. A constant counts its own size as its sd, or 1 if it is 0."""
        size = float(max(values.max(), -values.min())) or 1.0
        scaled = values / size  # Squares of large values would overflow.
        scaled -= (mean := float(scaled.mean()))
        sd = math.sqrt(np.vdot(scaled, scaled) / scaled.size)
        return (
            cls(size * mean, size * sd) if sd > _ROUNDING else cls(float(values[0]), size, is_constant=True)
        )

    @classmethod
    def of_bulk(cls, values: Floats) -> "Scale":
        """The same, unless a few far values make up most of the sd: then the scale of the others."""
        whole = cls.of(values)
        sample = np.sort(values[:: math.ceil(len(values) / _ROWS_FOR_QUANTILES)])
        median = float(sample[len(sample) // 2])
        distances = np.sort(np.abs(sample - median))
        distances = distances[distances > _ROUNDING * (whole.spread + abs(median))]
        if whole.is_constant or not len(distances):
            return whole
        spread = _BULK_MULTIPLE * float(distances[int(_BULK_QUANTILE * (len(distances) - 1))])
        return cls(median, spread, has_outliers=True) if spread < whole.spread else whole

    def printed(self, value: float) -> Code:
        """With the digits that matter beside the spread."""
        digits = math.ceil(math.log10(1 + abs(value) / self.spread))
        return number(value if abs(value) > _NEGLIGIBLE_CENTRE * self.spread else 0, 3 + digits)
