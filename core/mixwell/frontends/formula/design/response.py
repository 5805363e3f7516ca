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
from mixwell.frontends.formula.links import LINKS
from mixwell.frontends.formula.outcome import Outcome
from mixwell.numerics.arrays import Floats, Ints
from mixwell.schema.families import Link

# Thresholds lie on both sides of the latent variable's centre, so they spread wider than an intercept.
_THRESHOLD_SPREAD = 2
_MOST_SPLITS = 8
# What is left of a truncated outcome varies less than the whole, and lies off its centre.
_TRUNCATED_WIDENING = 3
# So do the values of a censored one, by at most the share that is not censored. This is its floor.
_LEAST_EXACT_SHARE = 0.05
# A value outside a link's domain counts as this share of the typical one.
_STAND_IN_SHARE = 0.1
# The pilot's chance of an extra zero. Any keeps such zeros from flattening a steep slope.
_EXTRA_ZEROS = 0.3
# Below this log rate a positive count is surely 1.
_LEAST_LOG_RATE = -30


@dataclass(frozen=True)
class Response:
    kind: Literal["normal", "poisson", "positive_poisson", "binomial"]
    y: Floats
    """Splits × rows. An ordered outcome is split in two at several places, and any other is one line."""
    trials: Floats
    """Times each row's weight, which a count in `y` is multiplied by too."""
    offset: Floats
    intercept: Scale
    """The scale of the intercept, or of the thresholds."""
    spread: float
    """How far the linear predictor is expected to vary."""
    is_ordered: bool = False
    is_inflated: bool = False

    def take(self, rows: Ints | slice) -> "Response":
        return replace(self, y=self.y[:, rows], trials=self.trials[rows], offset=self.offset[rows])

    def log_likelihood(self, eta: Floats) -> float:
        """Up to a constant. `eta` includes the offset, and has the shape of `y`."""
        if self.kind == "normal":
            return -0.5 * float((self.trials * np.square((self.y - eta) / self.spread)).sum())
        terms = self.y * eta - self.trials * self._cumulant(eta)
        if self.is_inflated:
            terms = np.where(self.y == 0, np.log(_EXTRA_ZEROS + (1 - _EXTRA_ZEROS) * np.exp(terms)), terms)
        return float(terms.sum())

    def _cumulant(self, eta: Floats) -> Floats:
        if self.kind == "positive_poisson":
            rate = np.exp(np.maximum(eta, _LEAST_LOG_RATE))
            return np.where(self.trials > 0, eta + rate + np.log(-np.expm1(-rate) / rate), 0)
        return np.exp(eta) if self.kind == "poisson" else np.logaddexp(0, eta)

    def is_separated_by(self, eta: Floats) -> bool:
        """Whether its sign, less the offset, tells every trial's result, so the likelihood can reach 1."""
        return self.kind == "binomial" and np.array_equal(self.y, self.trials * (eta > self.offset))

    def derivatives(self, eta: Floats) -> tuple[Floats, Floats]:
        """The log likelihood's slope in `eta`, and minus its curvature: the working weight."""
        if self.kind == "normal":
            weights = np.broadcast_to(self.trials * np.float64(self.spread) ** -2, eta.shape)
            return (self.y - eta) * weights, weights
        if self.kind == "binomial":
            mean = expit(eta)
            variance = mean * expit(-eta)
        elif self.kind == "poisson":
            mean = variance = np.exp(eta)
        else:
            rate = np.exp(np.maximum(eta, _LEAST_LOG_RATE))
            mean = rate / -np.expm1(-rate)
            variance = mean * np.maximum(1 + rate - mean, 0)
        shares = self.trials
        if self.is_inflated:  # A zero counts by its chance of being the family's own, as in the EM algorithm.
            own = expit(logit(1 - _EXTRA_ZEROS) - self.trials * self._cumulant(eta))
            shares = np.where(self.y == 0, own * shares, shares)
        return self.y - np.where(shares > 0, shares * mean, 0), np.where(shares > 0, shares * variance, 0)


def response_of(outcome: Outcome, family: Family, link: Link, offset: Floats) -> Response:
    y, weights = outcome.values, _weights(outcome, family)
    if family.outcome == "number" or not LINKS[link].has_unit:
        linked = _on_link_scale(y / np.maximum(outcome.trials, 1), "log" if family.of_logs else link)
        scale = _widened(Scale.of((linked - offset)[weights > 0]), outcome, link)
        if LINKS[link].has_unit:
            scale = Scale(scale.centre, 1 if scale.is_constant else max(1, scale.spread))
        return Response("normal", linked[None], weights, offset, scale, scale.spread)
    if family.outcome == "ordered":
        present = np.unique(y)
        lower = present[: max(1, len(present) - 1)]
        splits = lower[np.linspace(0, len(lower) - 1, min(len(lower), _MOST_SPLITS)).round().astype(int)]
        above, scale = weights * (y > splits[:, None]), Scale(float(offset.mean()), _THRESHOLD_SPREAD)
        return Response("binomial", above, weights, offset, scale, 1, is_ordered=True)
    y = np.abs(y)
    if family.outcome == "count":
        exposure = np.logaddexp.reduce(offset[weights > 0] + np.log(weights[weights > 0]))
        centre = math.log(float((weights * y).sum()) or 0.5) - float(exposure)
        spread = max(1, _widened(Scale(0, float(np.log(y + 0.5).std())), outcome, link).spread)
        kind: Literal["poisson", "positive_poisson"] = (
            "positive_poisson" if family.zeros == "hu" else "poisson"
        )
        response = Response(kind, (weights * y)[None], weights, offset, Scale(centre, spread), spread)
    else:
        response = _binomial(weights * y, weights * np.maximum(outcome.trials, y), offset, link)
    return replace(response, is_inflated=family.zeros == "zi")


def level_response(outcome: Outcome, rank: int, offset: Floats) -> Response:
    """A category against the baseline, in the rows that have either (Begg and Gray 1984)."""
    weights, y = outcome.recording.row_weights * np.ones(len(offset)), outcome.values
    return _binomial(weights * (y == rank), weights * np.isin(y, (0, rank)), offset, "logit")


def zeros_response(outcome: Outcome, offset: Floats, *, of_others: bool) -> Response:
    """Which rows are 0, or which are not. Under zero inflation only some of those zeros are extra."""
    weights = outcome.recording.row_weights * np.ones(len(offset))
    return _binomial(weights * ((outcome.values == 0) != of_others), weights, offset, "logit")


def auxiliary_response(auxiliary: Auxiliary, spread: float, offset: Floats) -> Response:
    """No pilot fits a scale or a shape. Its priors lie about its typical value, in the link's own unit."""
    typical = spread if auxiliary.typical is None else auxiliary.typical
    scale = Scale(float(LINKS[auxiliary.link].apply(np.array(typical)) - offset.mean()), 1)
    return Response("normal", (scale.centre + offset)[None], np.ones(len(offset)), offset, scale, 1)


def _binomial(successes: Floats, trials: Floats, offset: Floats, link: Link) -> Response:
    """The pilot is logistic whatever the link, since the others' coefficients are smaller."""
    share = (successes.sum() + 0.5) / (trials.sum() + 1)
    centre = float(LINKS[link].apply(share) - offset.mean())
    return Response("binomial", successes[None], trials, offset, Scale(centre, 1), 1)


def _weights(outcome: Outcome, family: Family) -> Floats:
    """Zeros under a hurdle, or beside a density, say nothing of the rest's mean."""
    weights = outcome.recording.row_weights * np.ones(len(outcome.values))
    informative = weights * (outcome.values != 0)
    is_apart = family.zeros == "hu" or (family.zeros == "zi" and family.outcome == "number")
    return informative if is_apart and informative.any() else weights


def _widened(scale: Scale, outcome: Outcome, link: Link) -> Scale:
    recording = outcome.recording
    spread = scale.spread / max(recording.exact_share, _LEAST_EXACT_SHARE)
    spread *= _TRUNCATED_WIDENING if recording.bounds else 1
    # Estimates may agree by chance more closely than their standard errors.
    return replace(scale, spread=max(spread, recording.typical_se * (link == "identity")))


def _on_link_scale(y: Floats, link: Link) -> Floats:
    lower, upper = LINKS[link].bounds
    inside = (y > lower) & (y < upper)
    stand_in = 0.5 if upper == 1 else _STAND_IN_SHARE * (float(np.abs(y).mean()) or 1)
    return LINKS[link].apply(y if inside.all() else np.where(inside, y, stand_in))
