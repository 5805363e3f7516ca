"""Whether the chains moved between the modes often enough to weigh them."""

import math
from dataclasses import dataclass

import numpy as np

from mixwell.engine.posterior import Posterior
from mixwell.engine.stages.search.found import Found
from mixwell.engine.stages.stays import Stays
from mixwell.numerics.arrays import Flags, Floats

# With fewer arrivals than this, a mode's share of the draws says less than Laplace's approximation does.
_ENOUGH_ARRIVALS = 10
# The error that the modes' weights may leave in a variance, as a share of it. That in the sd is half as much.
_VARIANCE_ERROR = 0.1
# Leaving a mode out causes bias and not noise, so it is allowed this many standard errors.
_SDS_OF_NOISE = 2
# Several modes this light are ripples on a plateau. Its own mass is unknown, as jumps seldom land there.
_FAINT, _RIPPLES = 1e-3, 2
# Modes that no chain reached may hold no more mass than this many draws would.
_UNVISITED_DRAWS = 20
# Jumps are refused if chains arrive at modes this much less often than independent draws would.
_REFUSED = 0.03
# Jumps are taken to switch modes half as often as independent draws would.
_JUMP_EFFICIENCY = 0.5
_MOST_DOUBLINGS = 12
# A column tells modes apart if they differ in it by this many times its spread within the heaviest.
_DIFFERING = 2.0


@dataclass(frozen=True)
class Weighing:
    weights: Floats
    doubtful_columns: Flags
    """Those whose summary the weights leave in doubt."""
    jumps_refused: bool = False
    draws_needed: float = 0.0
    """Over all chains, if jumps are accepted. A mode that is very light and very far can need too many."""


def weigh_modes(posterior: Posterior, found: Found, stays: Stays, means: Floats, sds: Floats) -> Weighing:
    """From the chains' stays in each mode, and the summary of each column."""
    visits, arrivals = stays.draws, stays.arrivals
    total, laplace = visits.sum(), found.mixture.weights
    weights = np.where(arrivals >= _ENOUGH_ARRIVALS, visits / total, np.maximum(visits / total, laplace))
    weights /= weights.sum()
    values = found.values_around_modes(posterior)
    with np.errstate(all="ignore"):
        parts = weights[:, None] * ((values - means) ** 2).mean(axis=0)
        shares = np.nan_to_num(
            parts / np.maximum(np.maximum(sds, posterior.least_sds) ** 2, parts.sum(axis=0))
        )
        differ = np.ptp(values, axis=(0, 1)) > _DIFFERING * np.ptp(values[:, 0], axis=0)

    # The most visited mode has what the others leave.
    shares[visits.argmax()] = 0
    shares, differ = shares * posterior.checked_columns, differ & posterior.checked_columns

    ripples = (laplace < _FAINT) & ((laplace < _FAINT).sum() >= _RIPPLES)

    def errors(arrivals: Floats) -> Floats:
        """A mode without arrivals is left out of a variance. One with n has its share wrong by 1 / √n."""
        left_out = shares[(arrivals < 1) | ripples].sum(axis=0)
        return np.asarray(
            left_out / _SDS_OF_NOISE
            + np.sqrt(np.where(arrivals >= 1, 1 / np.maximum(arrivals, 1), 0) @ shares**2)
        )

    allowed = _VARIANCE_ERROR * posterior.criteria.weighing_slack
    doubtful = errors(stays.effective_arrivals) > allowed
    expected = total * weights * (1 - weights)
    unreached = (arrivals == 0) & (np.arange(len(visits)) != visits.argmax())
    if total * weights[unreached].sum() > _UNVISITED_DRAWS:
        doubtful |= differ if differ.any() else True
    sizes = total * 2.0 ** np.arange(1, _MOST_DOUBLINGS)
    enough = (size for size in sizes if (errors(_JUMP_EFFICIENCY * expected * size / total) <= allowed).all())
    return Weighing(
        weights=weights,
        doubtful_columns=doubtful & posterior.checked_columns,
        jumps_refused=bool(arrivals.sum() + 1 < _REFUSED * expected.sum()),
        draws_needed=next(enough, math.inf) if doubtful.any() else 0.0,
    )
