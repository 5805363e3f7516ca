"""The simple densities that a proposal is made of, each fitted to points."""

import math
from dataclasses import dataclass

import numpy as np

from mixwell.inference.preconditioner import Preconditioner
from mixwell.numerics.arrays import Floats, Ints

# A sample covariance of d dimensions from n points is off by about d² / 4n nats. Up to this, it will do.
_TOLERATED_NATS = 0.1
_LEAST_VARIANCE = 1e-14
_PSEUDO_COUNT = 0.5

_LEVELS = np.linspace(0.01, 0.99, 33)
_SKEWS, _TAILS = (
    grid.ravel() for grid in np.meshgrid(np.linspace(-0.8, 0.8, 33), np.geomspace(0.25, 2, 19), indexing="ij")
)
_WARPED_AT_ONCE = 64


@dataclass(frozen=True)
class Component:
    """A normal density for the real coordinates, times a table of chances for each categorical one.

    A point has its real coordinates first, and then its categories, counted from 0.
    """

    normal: Preconditioner
    chances: Floats
    """Coordinates × categories."""

    def log_density(self, points: Floats) -> Floats:
        d = self.normal.dimension
        z = self.normal.whiten(points[:, :d])
        density = -0.5 * np.vecdot(z, z) - (self.normal.log_volume + d * math.log(2 * math.pi) / 2)
        if len(self.chances):
            cells = _cells(points[:, d:], self.chances.shape[1])
            density += np.log(self.chances).take(cells).sum(axis=1)
        return np.asarray(density)

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        real = self.normal.positions(rng.standard_normal((count, self.normal.dimension)))
        uniform = rng.random((count, len(self.chances), 1))
        return np.hstack([real, (self.chances.cumsum(axis=1)[:, :-1] < uniform).sum(axis=2)])


def fit_component(points: Floats, weights: Floats, allowed: Floats, correlated: bool = True) -> Component:
    """`allowed` is 1 for each category that a coordinate has, and is laid out as `chances`."""
    d, counts = points.shape[1] - len(allowed), _PSEUDO_COUNT * allowed
    if len(allowed):
        cells = _cells(points[:, d:], allowed.shape[1]).ravel()
        counts += np.bincount(cells, weights.repeat(len(allowed)), allowed.size).reshape(allowed.shape)
    return Component(
        _fit_normal(points[:, :d], weights, correlated), counts / counts.sum(axis=1, keepdims=True)
    )


def _cells(categories: Floats, width: int) -> Ints:
    return categories.astype(np.int64) + width * np.arange(categories.shape[1])


def _fit_normal(points: Floats, weights: Floats, correlated: bool) -> Preconditioner:
    total, d = weights.sum(), points.shape[1]
    centre = weights @ points / total
    rows = (points - centre) * np.sqrt(weights / total)[:, None]
    scale = np.sqrt(np.einsum("ij,ij->j", rows, rows))
    rows /= scale
    if not (correlated and np.isfinite(rows).all()):
        return Preconditioner.diagonal(centre, scale)
    if d * d <= 4 * _TOLERATED_NATS * total or d <= 3:
        variances, vectors = np.linalg.eigh(rows.T @ rows)
        return Preconditioner(centre, scale, vectors.T, np.sqrt(np.maximum(variances, _LEAST_VARIANCE)))
    # Some points choose the axes and the others measure them, so that a chance correlation is not believed:
    # Lam (2016), "Nonparametric eigenvalue-regularized precision or covariance matrix estimator".
    cut = int(np.searchsorted(weights.cumsum(), total * 2 / 3))
    axes = _principal_axes(rows[:cut])
    variances = ((rows[cut:] @ axes.T) ** 2).sum(axis=0) * total / weights[cut:].sum()
    return Preconditioner(centre, scale, axes, np.sqrt(np.maximum(_smoothed(variances), _LEAST_VARIANCE)))


def _principal_axes(rows: Floats) -> Floats:
    """As rows, from the narrowest to the widest."""
    if len(rows) < rows.shape[1]:
        return np.asarray(np.linalg.svd(rows, full_matrices=False).Vh[::-1])
    return np.asarray(np.linalg.eigh(rows.T @ rows).eigenvectors.T)


def _smoothed(variances: Floats) -> Floats:
    from scipy.optimize import isotonic_regression

    return np.asarray(isotonic_regression(variances).x)


@dataclass(frozen=True)
class Warp:
    """Takes the skew and the heavy tails out of each of the first coordinates.

    Jones and Pewsey (2009), "Sinh-arcsinh distributions". Mixtures cannot do this for hundreds at once.
    """

    centre: Floats
    scale: Floats
    skew: Floats
    tail: Floats

    @staticmethod
    def fitted(points: Floats) -> "Warp":
        """The shapes on a grid that put each coordinate's quantiles nearest to a normal's."""
        from scipy.special import ndtri

        quantiles, scores = np.quantile(points, _LEVELS, axis=0).T, ndtri(_LEVELS)
        centre, scale = quantiles[:, len(_LEVELS) // 2], quantiles @ scores / (scores @ scores)
        angles = np.arcsinh((quantiles - centre[:, None]) / scale[:, None])
        best = np.zeros(len(angles), np.int64)
        for start in range(0, len(angles), _WARPED_AT_ONCE):
            block = slice(start, start + _WARPED_AT_ONCE)
            warped = np.sinh(_TAILS[:, None] * angles[block, None] - _SKEWS[:, None])
            best[block] = (warped @ scores / warped.std(axis=2)).argmax(axis=1)
        return Warp(centre, scale, _SKEWS[best], _TAILS[best])

    def apply(self, points: Floats) -> tuple[Floats, Floats]:
        """The warped points, and the log Jacobian of each."""
        d = len(self.centre)
        x = (points[:, :d] - self.centre) / self.scale
        z = np.sinh(self.tail * np.arcsinh(x) - self.skew)
        slopes = np.log((1 + z * z) / (1 + x * x)).sum(axis=1) / 2 + np.log(self.tail / self.scale).sum()
        return np.hstack([z, points[:, d:]]), slopes

    def undo(self, warped: Floats) -> Floats:
        d = len(self.centre)
        x = np.sinh((np.arcsinh(warped[:, :d]) + self.skew) / self.tail)
        return np.hstack([self.centre + self.scale * x, warped[:, d:]])
