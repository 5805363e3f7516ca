"""A design matrix in numbers, in which a factor of many levels takes no more room than one column."""

import itertools
from dataclasses import dataclass, replace

import numpy as np

from mixwell.numerics.arrays import Floats, Ints


@dataclass(frozen=True)
class Indicators:
    """Columns of which each row has at most one that is not 0."""

    codes: Ints
    """Which column that is."""
    values: Floats
    size: int

    def sums(self, weights: Floats) -> Floats:
        """Of each column times `weights`."""
        return np.bincount(self.codes, self.values * weights, self.size).astype(np.float64, copy=False)

    def cross(self, other: "Indicators", weights: Floats | float) -> Floats:
        cells, products = self.codes * other.size + other.codes, self.values * other.values * weights
        sums = np.bincount(cells, products, self.size * other.size).astype(np.float64, copy=False)
        return sums.reshape(self.size, other.size)

    def take(self, rows: Ints | slice) -> "Indicators":
        return replace(self, codes=self.codes[rows], values=self.values[rows])


@dataclass(frozen=True)
class Gram:
    """X'WX with the absorbed columns eliminated, as regressions with many fixed effects are solved."""

    own: Floats
    """Of the other columns, before the elimination."""
    reduced: Floats
    """Of what the absorbed columns leave of the others: the Schur complement."""
    projection: Floats
    """Absorbed × other columns: the regression of each other column on the absorbed ones."""
    absorbed: Floats
    """The diagonal, which is all that the absorbed columns have."""

    def solve(self, right: Floats) -> Floats:
        first, last = right[: len(self.own)], right[len(self.own) :]
        solved = np.linalg.solve(self.reduced, first - last @ self.projection)
        return np.concatenate([solved, last / self.absorbed - self.projection @ solved])


@dataclass(frozen=True)
class Matrix:
    """Its columns are those of `dense`, then of each of `sparse`."""

    dense: Floats
    """Columns × rows."""
    sparse: tuple[Indicators, ...] = ()
    absorbs_last: bool = False

    @property
    def bounds(self) -> list[int]:
        """Where each of `sparse` starts, and then the number of columns."""
        return list(itertools.accumulate([len(self.dense), *(block.size for block in self.sparse)]))

    def times(self, coefficients: Floats) -> Floats:
        total: Floats = coefficients[: len(self.dense)] @ self.dense
        for start, block in zip(self.bounds, self.sparse, strict=False):
            total += coefficients[start + block.codes] * block.values
        return total

    def sums(self, weights: Floats) -> Floats:
        """Of each column times `weights`."""
        return np.concatenate([self.dense @ weights, *(block.sums(weights) for block in self.sparse)])

    def largest(self) -> Floats:
        """For each column, a bound on its absolute values."""
        bounds = (np.full(block.size, np.abs(block.values).max()) for block in self.sparse)
        return np.concatenate([np.maximum(self.dense.max(axis=1), -self.dense.min(axis=1)), *bounds])

    def take(self, rows: Ints | slice) -> "Matrix":
        return replace(self, dense=self.dense[:, rows], sparse=tuple(b.take(rows) for b in self.sparse))

    def gram(self, weights: Floats | None = None, ridge: Floats | None = None) -> Gram:
        """`ridge` is added to the diagonal."""
        bounds, explicit = self.bounds, self.sparse[: len(self.sparse) - self.absorbs_last]
        size, by_row = bounds[len(explicit)], 1.0 if weights is None else weights
        ridge = np.zeros(bounds[-1]) if ridge is None else ridge
        weighted = self.dense if weights is None else self.dense * weights
        # Each column's products with the columns that are not absorbed.
        products = np.zeros((bounds[-1], size))
        products[: bounds[0], : bounds[0]] = weighted @ self.dense.T
        for start, block in zip(bounds, self.sparse, strict=False):
            parts = [block.sums(column)[:, None] for column in weighted]
            parts += [block.cross(other, by_row) for other in explicit]
            products[start : start + block.size] = np.hstack([np.empty((block.size, 0)), *parts])
        products[: bounds[0], bounds[0] :] = products[bounds[0] : size, : bounds[0]].T
        own, cross, diagonal = products[:size] + np.diag(ridge[:size]), products[size:], ridge[size:]
        if self.absorbs_last:
            diagonal = diagonal + self.sparse[-1].sums(self.sparse[-1].values * by_row)
        projection = cross / diagonal[:, None]
        return Gram(own, own - cross.T @ projection, projection, diagonal)
