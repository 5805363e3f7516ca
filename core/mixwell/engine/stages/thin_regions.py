"""Whether a variance rests on thin regions far from the bulk, which the chains have seldom or never seen."""

import math
from dataclasses import dataclass

import numpy as np

from mixwell.analysis.diagnostics import Statistics
from mixwell.engine.kept_draws import KeptDraws
from mixwell.engine.posterior import SCOUT_KEY, Posterior
from mixwell.engine.stages.search.found import Found
from mixwell.inference.modes import scouts
from mixwell.model.form import Shape
from mixwell.numerics.arrays import Flags, Floats

# A variance rests on rare draws if its Monte Carlo error is more than this share of it. That is looked for in
# at most so many values.
_RARE_VARIANCE_ERROR, _MOST_VALUES = 0.15, 4_000_000
# A check cannot be interrupted.
_MOST_OPERATIONS, _MOST_COLUMNS = 7e9, 256
_FEWEST_POSITIONS = 100
# A value is far beyond this many widths of the 90% interval from the median: five sds of a normal.
_FAR = 1.5
# A value is in a thin region unless this share of so many draws lies within this many sds of it.
_CROWD, _CROWD_DRAWS, _REACH = 0.01, 1000, 2
# Far values may put this share of a variance in doubt, which is 15% of an sd, at so many standard errors.
_DOUBT, _STANDARD_ERRORS = 0.3, 2
# A tail is heavy if the farthest scout is this many times as far as the one of this rank.
_HEAVY_RATIO, _HEAVY_RANK = 10, 8
# Within this factor of that ratio, luck may decide. So this many parties go, and the ranks grow with them.
_CLOSE_CALL, _PARTIES = 3, 4
# A bounded value has none. It grows by less than this factor between these distances, where `exp` is finite.
_BOUNDED_GROWTH = 3
_LENGTHS = (40, 300)
# The scouts' variance is good to about this factor.
_AGREEMENT = 1.3
# They more often find too little than too much, so this multiple of the draws' variance is worth more draws.
_SHORTFALL = 1.1


@dataclass(frozen=True)
class ThinRegions:
    doubtful_columns: Flags
    growth_needed: float = 0.0
    """The multiple of the draws that would end the doubt."""
    exceed_the_draws: bool = False


class _Crowds:
    """Where each column's draws are many: the bulk, and any lesser mode that the chains often visit.

    Values are in sds from the median.
    """

    def __init__(self, values: Floats) -> None:
        ranked = np.sort(values[:: max(len(values) // _CROWD_DRAWS, 1)].T)
        crowd = math.ceil(_CROWD * ranked.shape[1])
        # Each run of so many ranks covers an interval, and both ends of those rise with the rank.
        self._starts = ranked[:, crowd:] - _REACH
        self._ends = np.insert(ranked[:, :-crowd] + _REACH, 0, -np.inf, axis=1)

    def miss(self, values: Floats) -> Flags:
        missed = np.abs(values) > _REACH
        for each, flags, starts, ends in zip(values.T, missed.T, self._starts, self._ends, strict=True):
            outer = each[flags]
            flags[flags] = outer > ends[starts.searchsorted(outer)]
        return missed


def rests_on_rare_draws(draws: KeptDraws, statistics: Statistics, columns: Flags) -> bool:
    """As in a heavy tail, or where chains have only begun to see a thin region. Then the kurtosis is high."""
    if draws.size > _MOST_VALUES:
        return False
    with np.errstate(all="ignore"):
        squares = np.square((draws.whole - statistics.mean) / statistics.sd).reshape(-1, len(columns))
        kurtosis = np.einsum("ij,ij->j", squares, squares) / len(squares)
        return bool((columns & (kurtosis / _ess(statistics) > _RARE_VARIANCE_ERROR**2)).any())


def may_have_thin_regions(posterior: Posterior, found: Found) -> bool:
    """And whether scouts could weigh them. A regression's density falls steadily, but for a shoulder."""
    model = posterior.model
    return (
        (model.form.shape is Shape.GENERAL or found.has_shoulder)
        and model.dimension <= scouts.MOST_DIMENSIONS
        and posterior.width <= _MOST_COLUMNS
        and posterior.criteria.needs_light_modes
        and not (model.form.has_solver or posterior.moves_whole_numbers)
    )


@np.errstate(all="ignore")
def scout(
    posterior: Posterior, centring: Floats, positions: Floats, draws: KeptDraws, statistics: Statistics
) -> ThinRegions:
    """From some positions of the chains. A heavy tail is excused, since its sd may not exist."""
    model, density, positions = (
        posterior.model,
        posterior.search_density(centring),
        np.unique(positions, axis=0),
    )
    nothing = ThinRegions(np.zeros(posterior.width, bool))
    too_costly = scouts.evaluations(model.dimension) * density.cost > _MOST_OPERATIONS
    if too_costly or len(positions) < _FEWEST_POSITIONS or not positions.std(axis=0).all():
        return nothing
    least_sd = posterior.least_sds
    radius = np.maximum(_FAR * (statistics.q95 - statistics.q5), least_sd)

    def distances(positions: Floats) -> Floats:
        return np.abs(model.values(positions, centring, posterior.seed, 0) - statistics.q50)

    party = scouts.Scouts(density, positions, posterior.rng(SCOUT_KEY))
    heated = party.heated()
    reached = np.sort(distances(heated), axis=0)
    ratios = reached[-1] / reached[-_HEAVY_RANK]
    if (posterior.checked_columns & (np.abs(np.log(ratios / _HEAVY_RATIO)) < np.log(_CLOSE_CALL))).any():
        more = np.vstack([heated, *(party.heated() for _ in range(_PARTIES - 1))])
        ranked = np.sort(distances(more), axis=0)
        ratios = ranked[-_PARTIES] / ranked[-_PARTIES * _HEAVY_RANK]
    near_end, far_end = (np.fmax.reduce(distances(party.along_axes(length))) for length in _LENGTHS)
    is_bounded = (far_end < _BOUNDED_GROWTH * near_end) & (reached[-1] < _BOUNDED_GROWTH * far_end)
    has_heavy_tail = ~(is_bounded | (ratios < _HEAVY_RATIO))
    sd = np.maximum(statistics.sd, least_sd)
    columns = posterior.checked_columns & ~has_heavy_tail & (reached[-1] > _REACH * sd) & (radius > 0)
    columns &= ~posterior.circular_columns  # Across the cut, a near angle would look far.
    if not columns.any():
        return nothing
    centre, unit = statistics.q50[columns], sd[columns]
    drawn = (draws.whole.reshape(-1, posterior.width)[:, columns] - centre) / unit
    crowds = _Crowds(drawn)

    def thin_squares(positions: Floats) -> Floats:
        """In variances. Crowds count for 0, or a far mode would draw all the scouts to itself."""
        values = (model.values(positions, centring, posterior.seed, 0)[:, columns] - centre) / unit
        return np.where(crowds.miss(values) & np.isfinite(values), values**2, 0)

    def importance(positions: Floats) -> Floats:
        return np.asarray(thin_squares(positions).max(axis=1))

    if not (is_thin := importance(heated) > 0).any():
        return nothing
    around, weights = party.weigh(heated[is_thin], importance)
    thin = thin_squares(around)
    in_thin = crowds.miss(drawn)
    seen = _moments(drawn, in_thin)
    crowded = _moments(drawn, ~in_thin & (np.abs(drawn) > radius[columns] / unit))
    near = np.maximum(1 - seen[0] - crowded[0], (least_sd / sd)[columns] ** 2)
    # Scouts may miss a narrow mode that the chains did reach, so the larger of the two figures counts.
    far_variance, far_fourth = crowded + np.maximum([weights @ thin, weights @ thin**2], seen)
    variance = near + far_variance
    # Leaving the regions out errs by their share. Visiting them errs by the noise in the visits.
    share = far_variance / variance
    kurtosis = far_fourth / variance**2
    growth = (_STANDARD_ERRORS / _DOUBT) ** 2 * kurtosis / _ess(statistics)[columns]
    # Draws that still fall short of the scouts' variance have not seen the regions enough.
    growth = np.maximum(growth, np.where(variance > _AGREEMENT, variance, 0))
    columns[columns] = in_doubt = (share > _DOUBT) & (growth > 1)
    return ThinRegions(columns, float(growth[in_doubt].max(initial=0)), bool((variance > _SHORTFALL).any()))


def _moments(values: Floats, chosen: Flags) -> Floats:
    """What a few chosen draws add to each column's second and fourth moment, as two rows."""
    columns, squares = np.nonzero(chosen)[1], values[chosen] ** 2
    sums = [np.bincount(columns, each, values.shape[1]) for each in (squares, squares**2)]
    return np.array(sums) / len(values)


def _ess(statistics: Statistics) -> Floats:
    """Far draws come in runs, which the mean's error shows and ranks do not."""
    return np.fmin(statistics.ess_tail, (statistics.sd / statistics.mcse_mean) ** 2)
