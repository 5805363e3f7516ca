"""Importance sampling with a smoothed tail, for leaving out one row at a time.

Vehtari, Simpson, Gelman, Yao and Gabry (2024), "Pareto smoothed importance sampling". The tail is fitted as
in Zhang and Stephens (2009), "A new and efficient estimation method for the generalized Pareto distribution".
"""

import math

import numpy as np

from mixwell.numerics.arrays import Floats
from mixwell.numerics.jit import jit_inline, jit_leaf

_TINY = float(np.finfo(float).tiny)
_LOG_TINY, _LOG_2 = math.log(_TINY), math.log(2)
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(11, -1, -1))
_MIN_TAIL_LENGTH = 5
_FACTORS_PER_LOG = 256
_SMALL_SHAPE, _LARGE_SHAPE = 1e-3, 30  # Between these, exp(shape × depth) - 1 neither cancels nor overflows.
_ROUNDING = 1e-8  # Weights that differ by less are equal for every purpose here.


def leave_one_out(log_likelihood: Floats, efficiency: float) -> tuple[Floats, Floats, Floats]:
    """Each row's log predictive density with the row left out, the same with it in, and its Pareto k.

    `log_likelihood` is rows × draws. If a row's is not finite, one of its two densities is not.
    `efficiency` is the draws' ESS over their number.
    k is NaN where the weights have no tail, and infinite where too few draws lie in it.
    """
    lowest = log_likelihood.min(axis=1)
    weights, in_sample = np.empty(log_likelihood.shape), np.empty(len(log_likelihood))
    _weigh_rows(np.ascontiguousarray(log_likelihood), lowest, weights, in_sample)
    tail = _tail_length(log_likelihood.shape[1], efficiency)
    weights.partition(-tail - 1, axis=1)  # The order of the draws no longer matters.
    log_ratio, k = np.empty((2, len(weights)))
    _smooth_rows(weights, np.sort(weights[:, -tail - 1 :], axis=1), np.empty((2, tail)), log_ratio, k)
    return lowest + log_ratio, in_sample, k


def smoothed_weights(log_likelihood: Floats, efficiency: float) -> Floats:
    """Rows × draws, as its argument. Each row's weights sum to 1."""
    weights = np.ascontiguousarray(np.exp(log_likelihood.min(axis=1, keepdims=True) - log_likelihood))
    tail, rows = _tail_length(weights.shape[1], efficiency), np.arange(len(weights))[:, None]
    places = weights.argpartition(-tail - 1, axis=1)[:, -tail - 1 :]
    places = places[rows, weights[rows, places].argsort(axis=1)]
    largest = np.ascontiguousarray(weights[rows, places])
    _smooth_rows(weights, largest, np.empty((2, tail)), *np.empty((2, len(weights))))
    weights[rows, places] = largest
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def _tail_length(count: int, efficiency: float) -> int:
    return min(math.ceil(min(count / 5, 3 * math.sqrt(count / efficiency))), count - 1)


@jit_inline
def _exp(x: float) -> float:
    """For x below 700, to a relative 1e-13. Unlike the C library's, it vectorises."""
    clipped = x if x > _LOG_TINY else _LOG_TINY
    power = np.rint(clipped * (1 / _LOG_2))
    r = clipped - power * _LOG_2
    series = 0.0
    for coefficient in _EXP_SERIES:
        series = series * r + coefficient
    # Adding 2^52 leaves a whole number in a double's low bits, from where it is shifted into the exponent.
    scale = np.int64(np.float64(power + (2.0**52 + 1023)).view(np.int64) << 52).view(np.float64)
    return float(series * scale) if x > _LOG_TINY else 0.0


@jit_leaf
def _weigh_rows(log_likelihood: Floats, lowest: Floats, weights: Floats, in_sample: Floats) -> None:
    """Raw weights, 1 ÷ likelihood, scaled so that the largest is 1; and the log of the mean likelihood."""
    rows, count = weights.shape
    for row in range(rows):
        values, own, reference, total = log_likelihood[row], weights[row], lowest[row], 0.0
        for i in range(count):
            weight = _exp(reference - values[i])
            own[i] = weight
            total += 1 / weight
        if not math.isfinite(total):  # A weight underflowed.
            total = 0.0
            for value in values:
                reference = max(reference, value)
            for i in range(count):
                total += _exp(values[i] - reference)
        in_sample[row] = reference + math.log(total / count)


@jit_leaf
def _mean_log1p(factor: float, values: Floats) -> float:
    """The mean of log(1 + factor × value), as logs of products, which spares most of the logs."""
    total = 0.0
    for start in range(0, len(values), _FACTORS_PER_LOG):
        chunk, product = values[start : start + _FACTORS_PER_LOG], 1.0
        for i in range(len(chunk)):
            product *= 1 + factor * chunk[i]
        # Near 1 a product has lost the digits that matter, and far from it it may leave the doubles.
        if abs(product - 1) > 1e-3 and 1e-300 < product < 1e300:
            total += math.log(product)
        else:
            for value in chunk:
                total += math.log1p(factor * value)
    return total / len(values)


@jit_leaf
def _fit_pareto(excess: Floats) -> tuple[float, float]:
    """Generalised Pareto shape and scale of sorted positive values, with the shape shrunk towards 0.5."""
    count = len(excess)
    points = 30 + int(math.sqrt(count))
    quartile = excess[int(count / 4 + 0.5) - 1]
    # The mean over a grid, weighted by the profile likelihood relative to its highest value so far.
    highest, weighted, total = -math.inf, 0.0, 0.0
    for i in range(points):
        point = 1 / excess[-1] + (1 - math.sqrt(points / (i + 0.5))) / (3 * quartile)
        shape = _mean_log1p(-point, excess)
        profile = count * (math.log(-point / shape) - shape - 1)
        ratio = math.exp(-abs(profile - highest))
        decay, weight = (ratio, 1.0) if profile > highest else (1.0, ratio)
        highest, weighted, total = (
            max(highest, profile),
            weighted * decay + point * weight,
            total * decay + weight,
        )
    best = weighted / total
    shape = _mean_log1p(-best, excess)
    return (count * shape + 5) / (count + 10), -shape / best


@jit_leaf
def _smooth_rows(weights: Floats, largest: Floats, scratch: Floats, log_ratio: Floats, k: Floats) -> None:
    """For each row, log(Σ smoothed ÷ raw weight) − log(Σ smoothed weight), and k. The top raw weight is 1.

    `largest` is smoothed in place.
    """
    rows, count = weights.shape
    excess, depths, known_length = scratch[0], scratch[1], 0
    for row in range(rows):
        cutoff = max(largest[row, 0], _TINY)
        length = 0
        for raw in largest[row]:
            if raw > cutoff:
                excess[length] = raw - cutoff
                length += 1
        tail = largest[row, largest.shape[1] - length :]
        shape, scale = math.inf, 0.0
        if cutoff > 1 - _ROUNDING:
            shape = math.nan
        elif length >= _MIN_TAIL_LENGTH:
            shape, scale = _fit_pareto(excess[:length])
            shape = shape if scale > 0 and math.isfinite(shape) else math.inf
        total = 0.0
        for i in range(count):
            total += weights[row, i] if weights[row, i] <= cutoff else 0.0
        ratios = float(count - length)
        if length != known_length:  # The tail's quantiles on the exponential scale. Most rows share them.
            known_length = length
            for i in range(length):
                depths[i] = -math.log1p(-(i + 0.5) / length)
        smoothed = excess[:length]
        if not math.isfinite(shape):
            for i in range(length):
                smoothed[i] = tail[i]
        elif _SMALL_SHAPE < abs(shape) < _LARGE_SHAPE:
            for i in range(length):
                smoothed[i] = cutoff + scale / shape * (_exp(shape * depths[i]) - 1)
        else:
            for i in range(length):
                smoothed[i] = cutoff + scale * (math.expm1(shape * depths[i]) / shape if shape else depths[i])
        for i in range(length):
            weight = smoothed[i] if smoothed[i] < 1 else 1.0
            total += weight
            ratios += weight / tail[i]
            tail[i] = weight
        log_ratio[row], k[row] = math.log(ratios) - math.log(total), shape
