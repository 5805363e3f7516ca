"""The Laplace approximation of a mode: where it is, its shape and its mass."""

import math
from dataclasses import dataclass

import numpy as np

from mixwell.inference.adaptation.metric import affords_dense, fisher_preconditioner
from mixwell.inference.modes.lbfgs import optimise
from mixwell.inference.preconditioner import Preconditioner
from mixwell.inference.target import evaluate_rows, target_of
from mixwell.numerics.arrays import Floats
from mixwell.numerics.density import Density

OPTIMISER_EVALUATIONS = 300
_ROUNDS = 8
_RANDOM_PROBES = 64
_MOST_SHRINKS = 16
# Probes this close measure the curvature. Later ones go a whole sd out, where that could mislead.
_FIRST_REACH = 1e-4
# A mode has settled when a round changes neither its height nor a log variance, and moves it by no more sds,
# than this.
_SETTLED_CHANGE, _SETTLED_MOVE = 1.0, 0.5
# Slopes this near to a standard normal's show that a preconditioner fits as well as warm-up needs.
_FITTING_SLOPE = 0.02
# A probe at which the log density has fallen by this much more than a normal's has gone too far.
_STEEPEST_FALL = 20
_SPIKE_FALL = 2.5
_SHRINK_ONE, _SHRINK_ALL = 0.03, 0.1
# Two modes in one place are the same if neither the height nor any log variance differs by more than this.
_SAME_SIZE = 4.0
_MOST_ROUGH_DIMENSIONS, _ROUGH_VALUES = 150, 2**20
# The neck of a funnel can seem to settle where doubles run out of digits. Most draws then miss by far more.
_HOPELESS_MISFITS = 10
_TYPICAL_PROBES = 16
_TYPICAL_MISFIT = 5


@dataclass(frozen=True)
class Mode:
    preconditioner: Preconditioner
    value: float
    settled: bool
    """False if it was still moving or changing shape, as in a centred hierarchy, which has no mode."""
    is_typical: bool = True
    """Whether its normal lies where the posterior does. At the tip of a funnel it does not."""

    @property
    def log_mass(self) -> float:
        return self.value + self.preconditioner.log_volume

    def is_like(self, other: "Mode") -> bool:
        """Whether the two lie in one place and have one size."""
        mine, theirs = self.preconditioner, other.preconditioner
        if abs(self.value - other.value) > _SAME_SIZE or not (mine.whiten(theirs.centre) ** 2).sum() < 1:
            return False
        return bool(np.abs(np.log(mine.variances() / theirs.variances())).max() < _SAME_SIZE)


def laplace_mode(
    density: Density,
    preconditioner: Preconditioner,
    rng: np.random.Generator,
    *,
    shaped: bool = False,
    max_move: float = math.inf,
) -> Mode:
    """Fit a preconditioner around its centre and optimise in it, in turns, until neither changes much.

    `shaped` says that the preconditioner already has roughly the mode's size.
    """
    origin = np.zeros((1, density.dimension))
    value = float(evaluate_rows(target_of(density, preconditioner), origin)[0][0])
    for _ in range(_ROUNDS):
        # Probes a whole sd out get the scale of a kink or a plateau right, where the curvature misleads.
        fitted = _probe(density, preconditioner, rng, 1.0 if shaped else _FIRST_REACH)
        if fitted is None:
            break
        change = np.abs(np.log(fitted.variances() / preconditioner.variances())).max()
        ends, values, *_ = optimise(
            target_of(density, fitted), origin, OPTIMISER_EVALUATIONS // 3, max_move=max_move
        )
        gain, value = values[0] - value, float(values[0])
        preconditioner = fitted.moved_to(fitted.positions(ends[0]))
        if shaped and max(change, gain) < _SETTLED_CHANGE and ends[0] @ ends[0] < _SETTLED_MOVE**2:
            return _tested(density, preconditioner, value, rng)
        shaped = True
    return Mode(preconditioner, value, settled=False)


def _probe(
    density: Density, preconditioner: Preconditioner, rng: np.random.Generator, reach: float
) -> Preconditioner | None:
    d = density.dimension
    design = np.eye(d) if affords_dense(density) else rng.choice([-1.0, 1.0], (_RANDOM_PROBES, d))
    both_ways: Floats = np.vstack([design, -design])
    points = np.vstack([both_ways, np.zeros(d)])
    for _ in range(_MOST_SHRINKS):
        values, gradients = evaluate_rows(target_of(density, preconditioner), reach * points)
        # A probe far down a wall that rises exponentially would make the mode look far too narrow.
        with np.errstate(invalid="ignore"):
            falls = np.abs(values[:-1] - values[-1]).reshape(2, -1).max(axis=0)
            # Where the density has fallen by more than its slope there explains, the probe has left a spike.
            unexplained = values[-1] - values[:-1] - reach * np.abs((gradients[:-1] * both_ways).sum(axis=1))
        too_far = ~(falls < _STEEPEST_FALL + 2 * (design[0] @ design[0]))
        too_far |= unexplained.reshape(2, -1).min(axis=0) > _SPIKE_FALL
        if not too_far.any():
            slopes = (gradients[: len(design)] - gradients[len(design) : -1]) / (2 * reach)
            if reach == 1 and np.abs(slopes + design).max() < _FITTING_SLOPE:
                return preconditioner
            slopes = np.vstack([slopes, -slopes])
            return fisher_preconditioner(preconditioner, both_ways[None], slopes[None], density, exact=True)
        if affords_dense(density) and not len(preconditioner.axes):
            preconditioner = Preconditioner.diagonal(
                preconditioner.centre, preconditioner.scale * np.where(too_far, _SHRINK_ONE, 1)
            )
        else:
            reach *= _SHRINK_ALL
    return None


def _tested(density: Density, preconditioner: Preconditioner, value: float, rng: np.random.Generator) -> Mode:
    """By how far the density is from the normal, at draws from that normal."""
    d, z = density.dimension, rng.standard_normal((_TYPICAL_PROBES, density.dimension))
    values, _ = evaluate_rows(target_of(density, preconditioner), np.vstack([z, -z]))
    misses = np.abs(values - value + 0.5 * np.tile((z**2).sum(axis=1), 2))
    # A wall nearby is no reason to doubt a mode.
    misses = np.sort(np.where(np.isfinite(misses), misses, 0))
    allowed = _TYPICAL_MISFIT + d / 2
    is_real = misses[_TYPICAL_PROBES] < _HOPELESS_MISFITS * allowed
    return Mode(preconditioner, value, settled=bool(is_real), is_typical=bool(misses.mean() < allowed))


def rough_log_volumes(density: Density, near: Preconditioner, optima: Floats) -> Floats:
    """Of modes at many optima at once, from their curvature. NaN where that fails or costs too much."""
    d, volumes = density.dimension, np.full(len(optima), np.nan)
    if d > _MOST_ROUGH_DIMENSIONS:
        return volumes
    target, steps = target_of(density, near), _FIRST_REACH * np.vstack([np.zeros(d), np.eye(d)])
    count = _ROUGH_VALUES // steps.size
    for start in range(0, len(optima), count):
        points = near.whiten(optima[start : start + count])[:, None] + steps
        gradients = evaluate_rows(target, points.reshape(-1, d))[1].reshape(points.shape)
        precisions = (gradients[:, :1] - gradients[:, 1:]) / _FIRST_REACH
        curvatures = np.linalg.eigvalsh(np.nan_to_num((precisions + precisions.mT) / 2, posinf=0, neginf=0))
        volumes[start : start + count] = (
            near.log_volume - np.log(np.where(curvatures > 0, curvatures, np.nan)).sum(axis=1) / 2
        )
    return volumes
