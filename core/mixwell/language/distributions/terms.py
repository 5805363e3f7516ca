"""What the language does with a distribution."""

from mixwell.language.distributions.combining import censored, mixture
from mixwell.language.distributions.domains import shape_problem, violation
from mixwell.language.distributions.drawing import draw_truncated
from mixwell.language.distributions.guards import log_terms
from mixwell.language.distributions.truncation import log_mass

__all__ = ["censored", "draw_truncated", "log_mass", "log_terms", "mixture", "shape_problem", "violation"]
