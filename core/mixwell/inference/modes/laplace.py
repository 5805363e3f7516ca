"""The Laplace approximation of a mode: where it is, its shape and its mass."""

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
# A mode has settled when a round changes no log variance, and moves it by no more sds, than this.
_SETTLED_CHANGE, _SETTLED_MOVE = 1.0, 0.5
# A probe at which the log density has fallen by this much more than a normal's has gone too far.
_STEEPEST_FALL = 20
_TYPICAL_PROBES = 16
_TYPICAL_MISFIT = 5


@dataclass(frozen=True)
class Mode:
    preconditioner: Preconditioner
    value: float
    settled: bool
    """False if it was still moving or changing shape, as in a centred hierarchy, which has no mode."""

    @property
    def log_mass(self) -> float:
        return self.value + self.preconditioner.log_volume

    def log_density(self, positions: Floats) -> Floats:
        """Of the normal that stands for this mode."""
        return np.asarray(self.value - 0.5 * (self.preconditioner.whiten(positions) ** 2).sum(axis=-1))


def laplace_mode(
    density: Density, preconditioner: Preconditioner, rng: np.random.Generator, *, shaped: bool = False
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
        ends, values = optimise(target_of(density, fitted), origin, OPTIMISER_EVALUATIONS // 3)
        preconditioner, value = fitted.moved_to(fitted.positions(ends[0])), float(values[0])
        if shaped and change < _SETTLED_CHANGE and ends[0] @ ends[0] < _SETTLED_MOVE**2:
            return Mode(preconditioner, value, settled=True)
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
        too_far = ~(falls < _STEEPEST_FALL + 2 * (design[0] @ design[0]))
        if not too_far.any():
            slopes = (gradients[: len(design)] - gradients[len(design) : -1]) / (2 * reach)
            slopes = np.vstack([slopes, -slopes])
            return fisher_preconditioner(preconditioner, both_ways[None], slopes[None], density, exact=True)
        if affords_dense(density) and not len(preconditioner.axes):
            preconditioner = Preconditioner.diagonal(
                preconditioner.centre, preconditioner.scale * np.where(too_far, 0.03, 1)
            )
        else:
            reach *= 0.1
    return None


def is_typical(density: Density, mode: Mode, rng: np.random.Generator) -> bool:
    """Whether the mode's normal lies where the posterior does. At the tip of a funnel it does not."""
    z = rng.standard_normal((_TYPICAL_PROBES, density.dimension))
    values, _ = evaluate_rows(target_of(density, mode.preconditioner), np.vstack([z, -z]))
    misses = np.abs(values - mode.value + 0.5 * np.tile((z**2).sum(axis=1), 2))
    # A wall nearby is no reason to doubt a mode.
    return bool(np.where(np.isfinite(misses), misses, 0).mean() < _TYPICAL_MISFIT + density.dimension / 2)
