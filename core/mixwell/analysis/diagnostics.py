"""Posterior summaries, rank-normalised split R-hat, and bulk and tail ESS.

Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021), "Rank-normalization, folding, and localization: an
improved R-hat for assessing convergence of MCMC".

A column is sorted once. Its quantiles, normal scores and folded normal scores all come from that order.
"""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mixwell.analysis.autocorrelation import NEEDS_MORE_LAGS, autocovariances, centre_chains, effective_size
from mixwell.analysis.psis import leave_one_out
from mixwell.analysis.sorting import Sorter
from mixwell.numerics.arrays import Flags, Floats, Ints
from mixwell.numerics.jit import jit_leaf

FEWEST_DRAWS = 4  # A variance within each half of a chain needs two.
_BLOCK_VALUES = 2**16
_CACHED_SCORES = 2**17
# Indices into a column's statistics. The first four are the ESS of four series, which they also index:
# the rank-normalised draws, the raw draws, and the indicators of the 5% and 95% quantiles.
_BULK, _RAW, _LOWER_TAIL, _UPPER_TAIL, _R_HAT, _MEAN, _SD, _Q5, _Q50, _Q95 = range(10)
_SERIES = 4


@dataclass(frozen=True)
class Statistics:
    """One entry for each column.

    ESS and R-hat are NaN for a column that is constant, has a draw that is not finite, or is too short.
    R-hat is infinite, or nearly, for chains stuck at different values.
    """

    mean: Floats
    sd: Floats
    q5: Floats
    q50: Floats
    q95: Floats
    mcse_mean: Floats
    ess_bulk: Floats
    ess_tail: Floats
    r_hat: Floats
    constant: Flags
    """Two or more draws, all the same finite number."""


def summarise(draws: Floats) -> Statistics:
    """Of chains × draws × columns. Extra memory is about a dozen columns' worth."""
    statistics = np.full((draws.shape[2], _Q95 + 1), np.nan)
    if draws.size:
        _fill(draws, statistics)
    ess, raw, low, high, r_hat, mean, sd, q5, q50, q95 = np.ascontiguousarray(statistics.T)
    constant = sd == 0
    mcse = np.where(constant, 0.0, sd / np.sqrt(raw))
    return Statistics(mean, sd, q5, q50, q95, mcse, ess, np.minimum(low, high), r_hat, constant)


def warm_up() -> None:
    """Compile or load this package's kernels, and import what they need."""
    summarise(np.arange(1000.0).reshape(1, -1, 1))
    leave_one_out(np.linspace(-1, 0, 100).reshape(1, -1), 1.0)


def _fill(draws: Floats, statistics: Floats) -> None:
    chains, length, _ = draws.shape
    series = np.empty((_SERIES, 2 * chains, length // 2))
    kept = series[0].size
    scores = (_cached_scores if kept <= _CACHED_SCORES else _normal_scores)(kept)
    sorter, distances, folded_order = Sorter(chains * length), np.empty(kept), np.empty(kept, np.int64)
    order, ordered = sorter.order, sorter.ordered
    variances = np.empty((_SERIES, 2))
    for column, out in zip(_split_columns(draws), statistics, strict=True):
        sorter.sort(column)
        if not _describe_sorted(ordered, out) or length < FEWEST_DRAWS:
            continue
        if _diagnose(column, order, ordered, scores, distances, folded_order, series, variances, out):
            for slow in np.flatnonzero(out[:_SERIES] == NEEDS_MORE_LAGS):
                within, between = variances[slow]
                out[slow] = effective_size(series[slow], within, between, autocovariances(series[slow]))


def _split_columns(draws: Floats) -> Iterator[Floats]:
    """Each column as one vector: the half chains in turn, then the middle draws of chains of odd length."""
    chains, length, width = draws.shape
    half = length // 2
    step = min(width, max(4, _BLOCK_VALUES // (chains * length)))
    block = np.empty((step, chains * length))
    for start in range(0, width, step):
        source = draws[:, :, start : start + step].transpose(2, 0, 1)
        columns = block[: len(source)]
        for chain in range(chains):
            columns[:, 2 * chain * half : (2 * chain + 1) * half] = source[:, chain, :half]
            columns[:, (2 * chain + 1) * half : (2 * chain + 2) * half] = source[:, chain, length - half :]
        if length % 2:
            columns[:, -chains:] = source[:, :, half]
        yield from columns


def _normal_scores(count: int) -> Floats:
    """Blom's scores of the ranks 1, 1.5, 2, … `count`; the halves are for ties."""
    from scipy.special import ndtri

    return np.asarray(ndtri((np.arange(2, 2 * count + 1) / 2 - 0.375) / (count + 0.25)))


_cached_scores = functools.lru_cache(maxsize=8)(_normal_scores)


@jit_leaf
def _quantile(ordered: Floats, probability: float) -> float:
    place = (len(ordered) - 1) * probability
    below = int(place)
    low, high = ordered[below], ordered[min(below + 1, len(ordered) - 1)]
    return float(low if low == high else low + (high - low) * (place - below))


@jit_leaf
def _describe_sorted(ordered: Floats, out: Floats) -> bool:
    """Quantiles, mean and sd. Says whether the column is finite and varies."""
    count = len(ordered)
    if math.isnan(ordered[-1]):
        return False
    out[_Q5] = _quantile(ordered, 0.05)
    out[_Q50] = _quantile(ordered, 0.5)
    out[_Q95] = _quantile(ordered, 0.95)
    centre, span = ordered[count // 2], ordered[-1] - ordered[0]
    if not math.isfinite(span):
        return False
    if span == 0:
        out[_MEAN], out[_SD] = centre, 0.0 if count > 1 else math.nan
        return False
    # In units of the span, so that no square overflows or underflows.
    total = squares = 0.0
    for i in range(count):
        deviation = (ordered[i] - centre) / span
        total += deviation
        squares += deviation * deviation
    out[_MEAN] = centre + span * (total / count)
    out[_SD] = span * math.sqrt((squares - total * total / count) / (count - 1))
    return True


@jit_leaf
def _rank_normalise(ordered: Floats, order: Ints, scores: Floats, out: Floats) -> None:
    """Put each draw's normal score in its place. Equal draws share the score of their mean rank."""
    first, count, ties = 0, len(ordered), 0
    for i in range(count - 1):
        ties += ordered[i] == ordered[i + 1]
    if not ties:
        for i in range(count):
            out[np.uint64(order[i])] = scores[2 * i]
        return
    while first < count:
        last = first
        while last + 1 < count and ordered[last + 1] == ordered[first]:
            last += 1
        for i in range(first, last + 1):
            out[np.uint64(order[i])] = scores[first + last]
        first = last + 1


@jit_leaf
def _fold(ordered: Floats, order: Ints, distances: Floats, folded_order: Ints) -> None:
    """Sort by distance from the median, by merging the draws below it with those above.

    Each step of a merge waits for the one before, so two run at once: one outwards and one inwards.
    """
    half, one = len(ordered) // 2, np.uint64(1)
    median = (ordered[half - 1] + ordered[half]) / 2
    near_low, near_high = np.uint64(half - 1), np.uint64(half)
    far_low, far_high = np.uint64(0), np.uint64(2 * half - 1)
    for i in range(half):
        below, above = median - ordered[near_low], ordered[near_high] - median
        low = np.uint64(below <= above)
        distances[i] = min(below, above)
        folded_order[i] = order[near_high - low * (near_high - near_low)]
        near_low, near_high = near_low - low, near_high + one - low

        below, above = median - ordered[far_low], ordered[far_high] - median
        low = np.uint64(below > above)
        distances[2 * half - 1 - i] = max(below, above)
        folded_order[2 * half - 1 - i] = order[far_high - low * (far_high - far_low)]
        far_low, far_high = far_low + low, far_high + low - one


@jit_leaf
def _r_hat(within: float, between: float, length: int) -> float:
    if within == 0:
        return math.inf if between > 0 else math.nan
    return math.sqrt(between / within + (length - 1) / length)


@jit_leaf
def _diagnose(
    column: Floats,
    order: Ints,
    ordered: Floats,
    scores: Floats,
    distances: Floats,
    folded_order: Ints,
    series: Floats,
    variances: Floats,
    out: Floats,
) -> bool:
    """R-hat and the effective sizes. Says whether a series, left centred in `series`, needs more lags."""
    _, halves, length = series.shape
    kept, count = halves * length, len(column)
    flat = series.reshape(_SERIES, kept)
    low, high = ordered[int((count - 1) * 0.05)], ordered[int((count - 1) * 0.95)]
    centre, span = ordered[count // 2], ordered[-1] - ordered[0]
    if kept < count:
        filled = 0
        for i in range(count):
            order[filled], ordered[filled] = order[i], ordered[i]
            filled += order[i] < kept

    _fold(ordered[:kept], order, distances, folded_order)
    _rank_normalise(distances, folded_order, scores, flat[_BULK])
    within, between = centre_chains(series[_BULK])
    folded_r_hat = _r_hat(within, between, length)

    _rank_normalise(ordered[:kept], order, scores, flat[_BULK])
    for i in range(kept):
        flat[_RAW, i] = (column[i] - centre) / span
        flat[_LOWER_TAIL, i] = column[i] <= low
        flat[_UPPER_TAIL, i] = column[i] <= high
    slow = False
    for s in range(_SERIES):
        within, between = centre_chains(series[s])
        variances[s, 0], variances[s, 1] = within, between
        out[s] = effective_size(series[s], within, between, scores[:0])
        slow |= out[s] == NEEDS_MORE_LAGS
    # Two values that are equally common fold into one, which leaves only the bulk R-hat.
    r_hat = _r_hat(variances[_BULK, 0], variances[_BULK, 1], length)
    out[_R_HAT] = folded_r_hat if folded_r_hat > r_hat else r_hat
    return slow
