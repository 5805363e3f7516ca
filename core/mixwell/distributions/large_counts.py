"""Log probabilities of large counts, in the saddle-point form: a Stirling term less a deviance.

The usual terms are each about y log y, and their sum is small: its digits are lost. These cost more for each
row, so they serve only where the data needs them.
Loader 2000, "Fast and accurate computation of binomial probabilities".
"""

from mixwell.compiler import ops
from mixwell.compiler.evaluate import value_of
from mixwell.compiler.graph import Node
from mixwell.distributions.special import log_poisson_peak
from mixwell.distributions.vectors import is_constant

# Above this, the usual terms have a rounding error of about 1e-10.
_LARGE = 50_000


def are_large(counts: Node) -> bool:
    return is_constant(counts) and bool((value_of(counts) > _LARGE).any())


def poisson(y: Node, log_rate: Node) -> Node:
    near_peak = log_poisson_peak(y) - _deviance(y, log_rate - ops.log(y))
    return ops.where(y, near_peak, -ops.exp(log_rate))


def binomial(y: Node, trials: Node, log_p: Node, log_q: Node) -> Node:
    """Successes and failures are two Poisson counts, given their sum."""
    log_trials = ops.log(trials)
    both = poisson(y, log_trials + log_p) + poisson(trials - y, log_trials + log_q)
    return ops.where(trials, both - log_poisson_peak(trials), 0)


def neg_binomial(y: Node, log_mean: Node, log1p_ratio: Node, phi: Node) -> Node:
    """A binomial of y against phi, times phi / (y + phi). The ratio is mean / phi."""
    log1p_share = ops.log1p(y * (1 / phi))
    shift = log1p_share - log1p_ratio
    peaks = log_poisson_peak(phi) - log_poisson_peak(y + phi)
    return poisson(y, log_mean + shift) - _deviance(phi, shift) + peaks - log1p_share


def _deviance(count: Node, log_ratio: Node) -> Node:
    """How far a Poisson's log probability falls as its rate moves away from the count by this ratio."""
    return count * (ops.expm1(log_ratio) - log_ratio)
