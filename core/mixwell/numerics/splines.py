"""Splines as sums of B-splines (de Boor 1978, "A Practical Guide to Splines", chapter 10).

SciPy has them too, but importing that part of it takes ten times as long as fitting a smooth.
"""

from dataclasses import dataclass

import numpy as np

from mixwell.numerics.arrays import Floats


@dataclass(frozen=True)
class Splines:
    """Several on the same knots. Past the ends, their last polynomials go on."""

    knots: Floats
    """With each boundary once."""
    degree: int
    coefficients: Floats
    """B-splines × splines."""

    @classmethod
    def basis(cls, knots: Floats, degree: int) -> "Splines":
        return cls(knots, degree, np.eye(len(knots) + degree - 1))

    @classmethod
    def natural(cls, knots: Floats, heights: Floats) -> "Splines":
        """The cubic ones through these heights at the knots, with no curvature at the ends."""
        basis = cls.basis(knots, 3)
        bends = basis.derivative().derivative().at(knots[[0, -1]])
        conditions = np.vstack([basis.at(knots), bends / np.abs(bends).max(axis=1, keepdims=True)])
        return cls(knots, 3, np.linalg.solve(conditions, np.pad(heights, ((0, 2), (0, 0)))))

    def derivative(self) -> "Splines":
        padded = np.pad(self.knots, self.degree - 1, mode="edge")
        widths = (padded[self.degree :] - padded[: -self.degree])[:, None]
        rises = self.degree * np.diff(self.coefficients, axis=0)
        return Splines(self.knots, self.degree - 1, rises / np.where(widths > 0, widths, np.inf))

    def at(self, x: Floats) -> Floats:
        """A row for each x."""
        first = np.clip(np.searchsorted(self.knots, x, side="right") - 1, 0, len(self.knots) - 2)
        padded, piece = np.pad(self.knots, self.degree, mode="edge"), first + self.degree
        # The B-splines that are not 0 on each x's piece, for one degree after another.
        values = [np.ones(len(x))]
        for degree in range(1, self.degree + 1):
            raised = [np.zeros(len(x))]
            for k, value in enumerate(values):
                low, high = padded[piece + k + 1 - degree], padded[piece + k + 1]
                raised[-1] += value * (high - x) / (high - low)
                raised.append(value * (x - low) / (high - low))
            values = raised
        total = np.zeros((len(x), self.coefficients.shape[1]))
        for k, value in enumerate(values):
            total += value[:, None] * self.coefficients[first + k]
        return total

    def straight_past_ends(self, x: Floats) -> Floats:
        """As `at`, but along the tangent past either end."""
        inside = np.clip(x, self.knots[0], self.knots[-1])
        values, outside = self.at(inside), np.flatnonzero(inside != x)
        values[outside] += (x - inside)[outside, None] * self.derivative().at(inside[outside])
        return values
