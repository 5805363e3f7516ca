"""What the language does with a distribution."""

from mixwell.distributions.domains import shape_problem, violation
from mixwell.distributions.drawing import draw_truncated
from mixwell.distributions.guards import log_terms, scored_by_mass
from mixwell.distributions.mixtures import mixture
from mixwell.distributions.recording import censored, weighted
from mixwell.distributions.truncated import truncated
from mixwell.distributions.truncation import as_divisor, log_mass

__all__ = [
    "as_divisor",
    "censored",
    "draw_truncated",
    "log_mass",
    "log_terms",
    "mixture",
    "scored_by_mass",
    "shape_problem",
    "truncated",
    "violation",
    "weighted",
]
