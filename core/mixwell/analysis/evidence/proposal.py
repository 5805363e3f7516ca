"""A density that is like the posterior, can be drawn from, and integrates to 1."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from mixwell.analysis.evidence.components import Warp, fit_component
from mixwell.analysis.evidence.mixture import GOOD_FIT, Mixture, Sample, grow_mixture
from mixwell.inference.adaptation.metric import fisher_preconditioner
from mixwell.inference.preconditioner import Preconditioner
from mixwell.inference.target import evaluate_rows, target_of
from mixwell.numerics.arrays import Flags, Floats
from mixwell.numerics.density import Density

_MOST_CATEGORIES = 8
# Beyond this many dimensions the draws cannot pay for correlations, or for more than one component.
_MOST_CORRELATED = 1000
_MOST_MIXED = 400
_ONE = np.ones(1)


class Coding:
    """Between positions and a proposal's points.

    A whole number that takes few values is a category. One that takes many is spread evenly over the reals
    that round to it, so that it can be correlated with the rest.
    """

    def __init__(self, positions: Floats, whole: Flags) -> None:
        least, most = positions.min(axis=0), positions.max(axis=0)
        categorical = whole & (most - least < _MOST_CATEGORIES)
        self._order = np.argsort(categorical, kind="stable")
        self._origin, self._spread = np.where(categorical, least, 0), whole & ~categorical
        highest = (most - least)[categorical]
        self.allowed: Floats = (np.arange(highest.max(initial=0) + 1) <= highest[:, None]).astype(float)

    def points(self, positions: Floats, rng: np.random.Generator) -> Floats:
        points = positions - self._origin
        points[:, self._spread] += rng.uniform(-0.5, 0.5, (len(points), self._spread.sum()))
        return points.take(self._order, axis=1)

    def positions(self, points: Floats) -> Floats:
        positions = points.take(np.argsort(self._order), axis=1) + self._origin
        positions[:, self._spread] = np.rint(positions[:, self._spread])
        return positions


@dataclass(frozen=True)
class Proposal:
    mixture: Mixture
    warp: Warp | None = None

    def log_density(self, points: Floats) -> Floats:
        warped, log_jacobian = self.warp.apply(points) if self.warp else (points, 0)
        return self.mixture.log_density(warped) + log_jacobian

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        points = self.mixture.draw(rng, count)
        return self.warp.undo(points) if self.warp else points


def fit_proposal(train: Sample, held_out: Sample, allowed: Floats, smooth: Density | None) -> Proposal | None:
    """The candidate that explains the held-out points best. `smooth` is the density if it has a gradient."""
    best, best_score = None, -np.inf
    for proposal in _candidates(train, held_out, allowed, smooth):
        log_density = proposal.log_density(held_out.points)
        if log_density.mean() > best_score:
            best, best_score = proposal, log_density.mean()
            if np.var(held_out.log_density - log_density) < GOOD_FIT:
                break
    return best


def _candidates(
    train: Sample, held_out: Sample, allowed: Floats, smooth: Density | None
) -> Iterator[Proposal]:
    points, weights = train.points, np.ones(len(train.points))
    d = points.shape[1] - len(allowed)
    correlated = d <= _MOST_CORRELATED
    whole = fit_component(points, weights, allowed, correlated)
    yield Proposal(Mixture([whole], _ONE))
    if smooth and np.isfinite(whole.normal.log_volume):
        # Gradients tell a normal posterior's shape exactly, from far fewer draws than its covariance takes.
        scaling = Preconditioner.diagonal(whole.normal.centre, whole.normal.scale)
        z = scaling.whiten(points)
        values, gradients = evaluate_rows(target_of(smooth, scaling), z)
        if np.isfinite(values).all():
            # Called costly, so that every axis that stands out from the noise is kept.
            normal = fisher_preconditioner(scaling, z[None], gradients[None], replace(smooth, cost=np.inf))
            yield Proposal(Mixture([replace(whole, normal=normal)], _ONE))
    if d:
        warp = Warp.fitted(points[:, :d])
        warped = fit_component(warp.apply(points)[0], weights, allowed, correlated)
        yield Proposal(Mixture([warped], _ONE), warp)
    if d <= _MOST_MIXED:
        yield Proposal(grow_mixture(whole, train, held_out, allowed))
