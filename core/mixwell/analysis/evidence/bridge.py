"""The optimal bridge between a density that lacks its constant and a proposal that has it.

Meng and Wong (1996), "Simulating ratios of normalizing constants via a simple identity". The standard error
is from Frühwirth-Schnatter (2004), "Estimating marginal likelihoods for mixture and Markov switching models
using bridge sampling techniques".
"""

import math

import numpy as np

from mixwell.analysis.diagnostics import summarise
from mixwell.numerics.arrays import Floats

# Beyond this many nats from the estimate, a ratio gives a term that is 0 or 1 to within rounding.
_SATURATED = 300
_TOLERANCE = 1e-6


def bridge(at_draws: Floats, at_proposals: Floats) -> tuple[float, float]:
    """The log of the constant, and its standard error, which is infinite if the two do not overlap.

    Both arguments are log ratios of the density to the proposal's: at chains × draws of the density, and at
    independent draws of the proposal.
    """
    if not (np.isfinite(at_draws).any() and np.isfinite(at_proposals).any()):
        return math.nan, math.inf
    # Autocorrelated draws should weigh as their effective number, which the first round measures.
    effective = float(at_draws.size)
    for _ in range(2):
        log_odds = math.log(effective / at_proposals.size)
        estimate = _solve(at_draws, at_proposals, log_odds)
        of_draws, of_proposals = _terms(at_draws, at_proposals, estimate - log_odds)
        statistics = summarise(of_draws[..., None])
        error = 0.0 if statistics.constant[0] else float(statistics.mcse_mean[0])
        if error > 0:
            effective = min((statistics.sd[0] / error) ** 2, at_draws.size)
    proposal_error = of_proposals.std() / math.sqrt(of_proposals.size)
    se = math.hypot(error / of_draws.mean(), proposal_error / of_proposals.mean())
    # Where few points lie in the overlap, their spread says little, and the error is that of a count.
    in_overlap = of_proposals.sum()
    return estimate, se if in_overlap >= 1 else math.inf


def _terms(at_draws: Floats, at_proposals: Floats, threshold: float) -> tuple[Floats, Floats]:
    """For each point, the chance that it came from the other distribution."""
    of_draws, of_proposals = (
        1 / (1 + np.exp(np.clip(excess, -_SATURATED, _SATURATED)))
        for excess in (at_draws - threshold, threshold - at_proposals)
    )
    return of_draws, of_proposals


def _solve(at_draws: Floats, at_proposals: Floats, log_odds: float) -> float:
    """Newton's method on the fixed point's equation, which unlike the iteration is quick with any overlap."""
    estimate = float(np.median(at_draws[np.isfinite(at_draws)]))
    for _ in range(100):
        a, b = _terms(at_draws, at_proposals, estimate - log_odds)
        slope = (a * (1 - a)).sum() / a.sum() + (b * (1 - b)).sum() / b.sum()
        step = (math.log(b.mean() / a.mean()) - log_odds) / max(slope, 0.5)
        estimate += step
        if abs(step) < _TOLERANCE:
            return estimate
    return math.nan
