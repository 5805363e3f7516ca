"""Measures a mode: where it is, its shape, and whether the density falls away from it at all."""

from dataclasses import dataclass

import numpy as np

from mixwell.inference.climb import climb
from mixwell.inference.frame import Frame
from mixwell.inference.metric import affords_dense, fisher_frame
from mixwell.inference.target import evaluate_rows, target_of
from mixwell.numerics.arrays import Floats
from mixwell.numerics.density import Density

CLIMB_EVALUATIONS = 300
_ROUNDS = 8
_RANDOM_PROBES = 64
_MOST_SHRINKS = 16


@dataclass(frozen=True)
class Peak:
    frame: Frame
    value: float
    settled: bool
    """False if the climb was still gaining or the shape still changing: a centred hierarchy has no mode."""

    @property
    def log_mass(self) -> float:
        return self.value + self.frame.log_volume

    def log_density(self, positions: Floats) -> Floats:
        """Of the normal that stands for this mode."""
        return np.asarray(self.value - 0.5 * (self.frame.whiten(positions) ** 2).sum(axis=-1))


def measure_peak(density: Density, frame: Frame, rng: np.random.Generator, *, shaped: bool = False) -> Peak:
    """Fit a frame around its centre and climb on in it, in turns, until neither changes much.

    `shaped` says that the frame already has roughly the mode's size.
    """
    origin = np.zeros((1, density.dimension))
    value = float(evaluate_rows(target_of(density, frame), origin)[0][0])
    for _ in range(_ROUNDS):
        # Probes a whole sd out get the scale of a kink or a plateau right, where the curvature misleads.
        fitted = _probe(density, frame, rng, 1.0 if shaped else 1e-4)
        if fitted is None:
            break
        change = np.abs(np.log(fitted.variances() / frame.variances())).max()
        ends, values = climb(target_of(density, fitted), origin, CLIMB_EVALUATIONS // 3)
        frame, value = fitted.moved_to(fitted.positions(ends[0])), float(values[0])
        if shaped and change < 1 and ends[0] @ ends[0] < 0.25:
            return Peak(frame, value, settled=True)
        shaped = True
    return Peak(frame, value, settled=False)


def _probe(density: Density, frame: Frame, rng: np.random.Generator, reach: float) -> Frame | None:
    d = density.dimension
    design = np.eye(d) if affords_dense(density) else rng.choice([-1.0, 1.0], (_RANDOM_PROBES, d))
    both_ways: Floats = np.vstack([design, -design])
    points = np.vstack([both_ways, np.zeros(d)])
    for _ in range(_MOST_SHRINKS):
        values, gradients = evaluate_rows(target_of(density, frame), reach * points)
        # A probe far down a wall that rises exponentially would make the mode look far too narrow.
        with np.errstate(invalid="ignore"):
            falls = np.abs(values[:-1] - values[-1]).reshape(2, -1).max(axis=0)
        too_far = ~(falls < 20 + 2 * (design[0] @ design[0]))
        if not too_far.any():
            slopes = (gradients[: len(design)] - gradients[len(design) : -1]) / (2 * reach)
            slopes = np.vstack([slopes, -slopes])
            return fisher_frame(frame, both_ways[None], slopes[None], density, exact=True)
        if affords_dense(density) and not len(frame.axes):
            frame = Frame.diagonal(frame.centre, frame.scale * np.where(too_far, 0.03, 1))
        else:
            reach *= 0.1
    return None


def is_typical(density: Density, peak: Peak, rng: np.random.Generator) -> bool:
    """Whether the mode's normal lies where the posterior does. At the tip of a funnel it does not."""
    z = rng.standard_normal((16, density.dimension))
    values, _ = evaluate_rows(target_of(density, peak.frame), np.vstack([z, -z]))
    misses = np.abs(values - peak.value + 0.5 * np.tile((z**2).sum(axis=1), 2))
    # A wall nearby is no reason to doubt a mode.
    return bool(np.where(np.isfinite(misses), misses, 0).mean() < 5 + density.dimension / 2)
