"""Learns a frame from warm-up: from draws and their gradients, or from draws alone."""

import math

import numpy as np

from mixwell.inference.frame import Frame
from mixwell.numerics.arrays import Floats
from mixwell.numerics.density import Density

_ALWAYS_DENSE = 150
_NEVER_DENSE = 1000
_LOW_RANK = 32
_LOW_RANK_DRAWS = 200
# No one fit may change a variance by more than this factor, so that a flat direction stays finite.
_MOST_CHANGE = 1e8


def affords_dense(density: Density) -> bool:
    """Whether factorising a d × d matrix costs little beside the gradients of a warm-up."""
    d = density.dimension
    return d <= _ALWAYS_DENSE or (d <= _NEVER_DENSE and d**3 < 150 * density.cost)


def covariance_frame(frame: Frame, z: Floats, moves: float, resized: float) -> Frame:
    """From whitened draws (chains × draws × d) that hold this many moves.

    The estimate is shrunk towards the last, whose sds are first multiplied by `resized`.
    """
    d = z.shape[-1]
    deviations = _deviations(z)
    trust = moves / (moves + 5 * d)
    implied = (1 - trust) * resized**2
    centre = frame.positions(z.mean(axis=(0, 1)))
    if d > _NEVER_DENSE:
        return Frame.diagonal(centre, frame.scale * np.sqrt(trust * (deviations**2).mean(axis=0) + implied))
    whitened = trust * deviations.T @ deviations / len(deviations) + implied * np.eye(d)
    covariance = frame.offsets(frame.offsets(whitened).T)
    scale = np.sqrt(np.diag(covariance))
    variances, axes = _eigen(covariance / np.outer(scale, scale))
    return Frame(centre, scale, axes, np.sqrt(variances))


def fisher_frame(
    frame: Frame, z: Floats, gradients: Floats, density: Density, *, exact: bool = False
) -> Frame:
    """The normal whose gradients best match those seen, from whitened chains × draws × d of each.

    `exact` says that the points are a design around a mode and not draws, so there is no noise to allow for.
    """
    d = z.shape[-1]
    mean_z, mean_gradient = z.mean(axis=(0, 1)), gradients.mean(axis=(0, 1))
    z, gradients = _deviations(z), _deviations(gradients)
    x, g = frame.offsets(z), frame.position_gradients(gradients)
    variances = frame.variances()
    with np.errstate(all="ignore"):
        ratio = np.sqrt(np.einsum("ij,ij->j", x, x) / np.einsum("ij,ij->j", g, g)) / variances
    scale = np.sqrt(variances * np.where(ratio > 0, np.clip(ratio, 1 / _MOST_CHANGE, _MOST_CHANGE), 1))

    if affords_dense(density):
        # In the present frame, a ridge shrinks towards that frame.
        whitened, misfit = _fisher_covariance(z, gradients, 1e-5 if len(z) < 3 * d and not exact else 0)
        stretches, axes = _eigen(frame.offsets(frame.offsets(whitened).T) / np.outer(scale, scale))
    else:
        every = -(-len(x) // _LOW_RANK_DRAWS)
        x, g = x[::every] / scale, g[::every] * scale
        basis = _directions_of_misfit(x + g)
        within, misfit = _fisher_covariance(x @ basis.T, g @ basis.T, 0)
        stretches, axes = _eigen(within)
        axes = axes @ basis

    # An axis is kept if it stands out from the noise, and is worth what it costs to apply in every step.
    noise = 0 if exact else min(2 * math.sqrt(misfit * len(stretches) / len(x)), math.log(3))
    worthwhile = 0.02 if d <= 32 or 12 * d * d < density.cost else 0.25
    kept = np.abs(np.log(stretches)) > max(noise, worthwhile)
    fitted = Frame(frame.positions(mean_z), scale, axes[kept], np.sqrt(stretches[kept]))
    if exact or misfit > 0.5:
        return fitted
    # Gradients have a mean of 0, so theirs tells the error in the draws' mean, and for a normal tells all.
    error = fitted.offsets(fitted.whitened_gradients(frame.position_gradients(mean_gradient)))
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
