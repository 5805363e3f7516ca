"""The model language's distributions. `terms` has what the language does with them."""

from mixwell.distributions import bounded, circular, discrete, multivariate, ordinal, positive, real
from mixwell.distributions.base import Distribution
from mixwell.distributions.drawing import with_checked_draws

DISTRIBUTIONS: dict[str, Distribution] = {
    definition.name: with_checked_draws(definition)
    for module in (real, positive, bounded, discrete, ordinal, multivariate, circular)
    for definition in module.DEFINITIONS
}
