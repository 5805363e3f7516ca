"""Effective sample size from autocovariances.

The sum over lags is cut off by the initial monotone sequence of Geyer (1992), "Practical Markov chain Monte
Carlo", extended to several chains as in Vehtari et al. (2021), which `diagnostics` cites.
"""

import math

import numpy as np

from mixwell.numerics.arrays import Floats
from mixwell.numerics.jit import jit_leaf

_DIRECT_LAGS = 200  # About where summing lag by lag has cost as much as one FFT.
NEEDS_MORE_LAGS = -1.0


@jit_leaf
def centre_chains(chains: Floats) -> tuple[float, float]:
    """Subtract each chain's mean in place. Gives the variance within chains and that of their means."""
    count, length = chains.shape
    squares = grand_mean = between = 0.0
    for c in range(count):
        total = 0.0
        for i in range(length):
            total += chains[c, i]
        mean = total / length
        for i in range(length):
            chains[c, i] -= mean
            squares += chains[c, i] * chains[c, i]
        step = mean - grand_mean
        grand_mean += step / (c + 1)
        between += step * (mean - grand_mean)
    return squares / (count * (length - 1)), between / (count - 1)


@jit_leaf
def _autocovariance(centred: Floats, lag: int, known: Floats) -> float:
    if len(known):
        return float(known[lag])
    total = 0.0
    for c in range(len(centred)):
        early, late = centred[c], centred[c, lag:]
        for i in range(len(late)):
            total += early[i] * late[i]
    return total / centred.size


@jit_leaf
def effective_size(centred: Floats, within: float, between: float, known: Floats) -> float:
    """`known` is every autocovariance, or empty: then a slowly mixing series gives `NEEDS_MORE_LAGS`."""
    length = centred.shape[1]
    variance = within * (length - 1) / length + between
    if variance == 0:  # The 95% indicator of a discrete variable may never change; that is no fault.
        return float(centred.size)
    even, odd = 1.0, 1 - (within - _autocovariance(centred, 1, known)) / variance
    total, smallest_pair, lag = 0.0, math.inf, 1
    while lag < length - 3 and even + odd > 0:
        # If it would not decay to exp(−3) within the direct lags, go to the FFT now.
        late = lag > _DIRECT_LAGS or (lag > 1 and even > math.exp(-3 * lag / _DIRECT_LAGS))
        if late and length > 2 * _DIRECT_LAGS and not len(known):
            return NEEDS_MORE_LAGS
        smallest_pair = min(smallest_pair, even + odd)
        total += smallest_pair
        even = 1 - (within - _autocovariance(centred, lag + 1, known)) / variance
        odd = 1 - (within - _autocovariance(centred, lag + 2, known)) / variance
        lag += 2
    # Half of the next pair steadies the estimate for antithetic chains.
    time = 2 * total - 1 + (even if even > 0 or even + odd >= 0 else 0.0)
    return centred.size / max(time, 1 / math.log10(centred.size))


def autocovariances(centred: Floats) -> Floats:
    """At every lag, averaged over chains × draws that have their means removed."""
    from scipy import fft

    length = centred.shape[1]
    padded = fft.next_fast_len(2 * length, real=True)
    power = np.zeros(padded // 2 + 1)
    for chain in centred:
        spectrum = fft.rfft(chain, padded)
        power += spectrum.real**2 + spectrum.imag**2
    return np.asarray(fft.irfft(power, padded)[:length] / centred.size)
