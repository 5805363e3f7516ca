"""The outcome as a rough generalised linear model sees it, which is all that default priors need.

The model language refuses values outside a family's support. Here they only must not overflow.
"""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.special import expit, logit

from mixwell.frontends.formula.design.scales import Scale
from mixwell.frontends.formula.families import Auxiliary, Family
from mixwell.frontends.formula.outcome import Outcome
from mixwell.numerics.arrays import Floats, Ints

# Thresholds lie on both sides of the latent variable's centre, so they spread wider than an intercept.
_THRESHOLD_SPREAD = 2
_MOST_SPLITS = 8


@dataclass(frozen=True)
class Response:
    kind: Literal["normal", "poisson", "binomial"]
    y: Floats
    """Splits × rows. An ordered outcome is split in two at several places, and any other is one line."""
    trials: Floats
    offset: Floats
    intercept: Scale
    """The scale of the intercept, or of the thresholds."""
    spread: float
    """How far the linear predictor is expected to vary."""
    is_ordered: bool = False

    def take(self, rows: Ints) -> "Response":
        return replace(self, y=self.y[:, rows], trials=self.trials[rows], offset=self.offset[rows])

    def log_likelihood(self, eta: Floats) -> float:
        """Up to a constant. `eta` includes the offset, and has the shape of `y`."""
        if self.kind == "normal":
            return -0.5 * float(np.square((self.y - eta) / self.spread).sum())
        cumulant = np.exp(eta) if self.kind == "poisson" else self.trials * np.logaddexp(0, eta)
        return float((self.y * eta - cumulant).sum())

    def is_separated_by(self, eta: Floats) -> bool:
        """Whether its sign, less the offset, tells every trial's result, so the likelihood can reach 1."""
        return self.kind == "binomial" and np.array_equal(self.y, self.trials * (eta > self.offset))

    def derivatives(self, eta: Floats) -> tuple[Floats, Floats]:
        """The log likelihood's slope in `eta`, and minus its curvature: the working weight."""
        if self.kind == "normal":
            weights = np.full(eta.shape, np.float64(self.spread) ** -2)
            return (self.y - eta) * weights, weights
        mean = np.exp(eta) if self.kind == "poisson" else self.trials * expit(eta)
        return self.y - mean, mean if self.kind == "poisson" else mean * expit(-eta)


def response_of(outcome: Outcome, family: Family, offset: Floats) -> Response:
    y, trials, shift = outcome.values, np.broadcast_to(outcome.trials, offset.shape), float(offset.mean())
    if family.outcome == "number":
        linked = _on_link_scale(y, family)
        scale = Scale.of(linked - offset)
        if family.link != "identity":  # These links have a unit of their own.
            scale = Scale(scale.centre, 1 if scale.is_constant else max(1, scale.spread))
        return Response("normal", linked[None], trials, offset, scale, scale.spread)
    if family.outcome == "ordered":
        present = np.unique(y)
        lower = present[: max(1, len(present) - 1)]
        splits = lower[np.linspace(0, len(lower) - 1, min(len(lower), _MOST_SPLITS)).round().astype(int)]
        above, scale = 1.0 * (y > splits[:, None]), Scale(shift, _THRESHOLD_SPREAD)
        return Response("binomial", above, trials, offset, scale, 1, is_ordered=True)
    y = np.abs(y)
    if family.outcome == "count":
        centre = math.log(float(y.sum()) or 0.5) - float(np.logaddexp.reduce(offset))
        spread = max(1, float(np.log(y + 0.5).std()))
        return Response("poisson", y[None], trials, offset, Scale(centre, spread), spread)
    trials = np.maximum(trials, y)
    centre = math.log((float(y.sum()) + 0.5) / (float((trials - y).sum()) + 0.5)) - shift
    return Response("binomial", y[None], trials, offset, Scale(centre, 1), 1)


def auxiliary_response(auxiliary: Auxiliary, spread: float, offset: Floats) -> Response:
    """No pilot fits a scale or a shape. Its priors lie about its typical value, in the link's own unit."""
    typical = spread if auxiliary.typical is None else auxiliary.typical
    centre = math.log(typical) if auxiliary.link == "log" else typical
    scale = Scale(centre - float(offset.mean()), 1)
    return Response("normal", (scale.centre + offset)[None], np.ones(len(offset)), offset, scale, 1)


def _on_link_scale(y: Floats, family: Family) -> Floats:
    if family.link == "logit":
        return np.asarray(logit(np.where((y > 0) & (y < 1), y, 0.5)))
    return np.log(np.where(y > 0, y, 1)) if family.link == "log" or family.of_logs else y
