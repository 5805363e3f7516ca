"""Learns a preconditioner: from draws alone, or from draws and their gradients.

The second minimises the Fisher divergence to a standard normal, as nutpie does (Seyboldt and others).
"""

import math

import numpy as np

from mixwell.inference.preconditioner import Preconditioner
from mixwell.numerics.arrays import Floats
from mixwell.numerics.density import Density

_ALWAYS_DENSE = 150
_NEVER_DENSE = 1000
_LOW_RANK = 32
_LOW_RANK_DRAWS = 200
# No one fit may change a variance by more than this factor, so that a flat direction stays finite.
_MOST_CHANGE = 1e8
# Factorising costs about d³ operations, and a warm-up at least this many gradients.
_WARMUP_GRADIENTS = 150
# The covariance of the draws weighs as much as the last estimate once they hold this many moves a dimension.
_MOVES_TO_TRUST = 5
# With fewer draws a dimension than this, a dense fit needs a ridge.
_DRAWS_FOR_DENSE = 3
_RIDGE = 1e-5
# An axis is kept if it changes a log variance by more than this: little, where axes are cheap to apply.
_CHEAP_AXIS_GAIN, _COSTLY_AXIS_GAIN = 0.02, 0.25
_ALWAYS_CHEAP_AXES = 32
# The share of the gradients' variance that a normal may leave unexplained, for them to correct its mean.
_NEARLY_NORMAL = 0.5


def affords_dense(density: Density) -> bool:
    """Whether factorising a d × d matrix costs little beside the gradients of a warm-up."""
    d = density.dimension
    return d <= _ALWAYS_DENSE or (d <= _NEVER_DENSE and d**3 < _WARMUP_GRADIENTS * density.cost)


def covariance_preconditioner(
    preconditioner: Preconditioner, z: Floats, moves: float, resized: float
) -> Preconditioner:
    """From whitened draws (chains × draws × d) that hold this many moves.

    The estimate is shrunk towards the last, whose sds are first multiplied by `resized`.
    """
    d = z.shape[-1]
    deviations = _deviations(z)
    trust = moves / (moves + _MOVES_TO_TRUST * d)
    implied = (1 - trust) * resized**2
    centre = preconditioner.positions(z.mean(axis=(0, 1)))
    if d > _NEVER_DENSE:
        return Preconditioner.diagonal(
            centre, preconditioner.scale * np.sqrt(trust * (deviations**2).mean(axis=0) + implied)
        )
    whitened = trust * deviations.T @ deviations / len(deviations) + implied * np.eye(d)
    covariance = preconditioner.offsets(preconditioner.offsets(whitened).T)
    scale = np.sqrt(np.diag(covariance))
    variances, axes = _eigen(covariance / np.outer(scale, scale))
    return Preconditioner(centre, scale, axes, np.sqrt(variances))


def fisher_preconditioner(
    preconditioner: Preconditioner, z: Floats, gradients: Floats, density: Density, *, exact: bool = False
) -> Preconditioner:
    """The normal whose gradients best match those seen, from whitened chains × draws × d of each.

    `exact` says that the points are a design around a mode and not draws, so there is no noise to allow for.
    """
    d = z.shape[-1]
    mean_z, mean_gradient = z.mean(axis=(0, 1)), gradients.mean(axis=(0, 1))
    z, gradients = _deviations(z), _deviations(gradients)
    x, g = preconditioner.offsets(z), preconditioner.position_gradients(gradients)
    variances = preconditioner.variances()
    with np.errstate(all="ignore"):
        ratio = np.sqrt(np.einsum("ij,ij->j", x, x) / np.einsum("ij,ij->j", g, g)) / variances
    scale = np.sqrt(variances * np.where(ratio > 0, np.clip(ratio, 1 / _MOST_CHANGE, _MOST_CHANGE), 1))

    if affords_dense(density):
        # In whitened coordinates, a ridge shrinks towards the present preconditioner.
        whitened, misfit = _fisher_covariance(
            z, gradients, _RIDGE if len(z) < _DRAWS_FOR_DENSE * d and not exact else 0
        )
        stretches, axes = _eigen(
            preconditioner.offsets(preconditioner.offsets(whitened).T) / np.outer(scale, scale)
        )
    else:
        every = -(-len(x) // _LOW_RANK_DRAWS)
        x, g = x[::every] / scale, g[::every] * scale
        basis = _directions_of_misfit(x + g)
        within, misfit = _fisher_covariance(x @ basis.T, g @ basis.T, 0)
        stretches, axes = _eigen(within)
        axes = axes @ basis

    # An axis is kept if it stands out from the noise, and is worth what it costs to apply in every step.
    noise = 0 if exact else min(2 * math.sqrt(misfit * len(stretches) / len(x)), math.log(3))
    cheap = d <= _ALWAYS_CHEAP_AXES or 12 * d * d < density.cost
    worthwhile = _CHEAP_AXIS_GAIN if cheap else _COSTLY_AXIS_GAIN
    kept = np.abs(np.log(stretches)) > max(noise, worthwhile)
    fitted = Preconditioner(preconditioner.positions(mean_z), scale, axes[kept], np.sqrt(stretches[kept]))
    if exact or misfit > _NEARLY_NORMAL:
        return fitted
    # The true mean of the gradients is 0, so their sample mean is a control variate for that of the draws.
    error = fitted.offsets(fitted.whitened_gradients(preconditioner.position_gradients(mean_gradient)))
    return fitted.moved_to(fitted.centre + error)


def _deviations(chains: Floats) -> Floats:
    """From each chain's own mean, so that chains in different places do not count as spread."""
    return np.asarray(chains - chains.mean(axis=1, keepdims=True)).reshape(-1, chains.shape[-1])


def _eigen(matrix: Floats) -> tuple[Floats, Floats]:
    """Eigenvalues, kept above what rounding can tell from 0, and eigenvectors as rows."""
    values, vectors = np.linalg.eigh(matrix)
    return np.maximum(values, 1e-15 * values[-1] + 1e-300), vectors.T


def _fisher_covariance(x: Floats, g: Floats, ridge: float) -> tuple[Floats, float]:
    """G with G Cov(g) G = Cov(x), and the mean square of what it leaves unexplained: 0 for a normal."""
    spread = x.T @ x
    size = np.trace(spread) / len(spread) + 1e-300
    cushion = np.eye(len(spread))
    root = np.linalg.cholesky(spread / size + (ridge + 1e-12) * cushion)
    squares, vectors = _eigen(root.T @ (g.T @ g / size + (ridge + _MOST_CHANGE**-2) * cushion) @ root)
    factor = root @ vectors.T * squares**-0.25
    explained = -np.vdot(x, g) / size / np.sqrt(squares).sum()
    return factor @ factor.T, max(2 * (1 - float(explained)), 0)


def _directions_of_misfit(residuals: Floats) -> Floats:
    """Position plus gradient is 0 where the diagonal is right, so its main directions are those to mend."""
    _, vectors = _eigen(residuals @ residuals.T)
    basis, _ = np.linalg.qr((vectors[-min(_LOW_RANK, len(vectors) // 4 + 1) :] @ residuals).T)
    return np.asarray(basis.T)
