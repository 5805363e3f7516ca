"""What each site's prior integrates to, as it is sampled. Samplers leave out constants of truncation."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mixwell.compiler.evaluate import evaluate
from mixwell.errors import InputError
from mixwell.model.places import error_at
from mixwell.model.sites import Site
from mixwell.numerics.arrays import Floats

# A mass without a formula is simulated in batches, whose spread gives its standard error.
_BATCHES = 32
_BATCH_VALUES = 2**15
_FEWEST_BATCH_DRAWS = 64
_LARGEST_ERROR = 0.1
_MOST_SUMMED_VALUES = 2**22


class LogMass(NamedTuple):
    value: float
    se: float = 0.0
    """0 unless it was simulated."""


def log_prior_mass(site: Site) -> LogMass:
    """Refuses a prior that is improper, or whose mass cannot be had."""
    prior, constraint, shape = site.prior, site.constraint, site.tensor.shape
    if prior is None:
        return LogMass(_log_volume(site))
    support = prior.distribution.support
    if constraint.structure == "ordered":
        if prior.is_alike:
            return LogMass(-math.prod(shape[:-1]) * math.lgamma(shape[-1] + 1))
        return _simulated(site, _share_inside if support.rank else _share_in_order)
    if prior.varies or any(bound.varies for bound in constraint.bounds):
        return LogMass(0)  # The sampled density is already divided by a mass that varies.
    if constraint.structure == "simplex" and support.structure != "simplex":
        return _simulated(site, _integral_over_simplex)
    if site.is_whole and not support.whole:
        return LogMass(_log_sum_over_range(site))
    if not constraint.bounds or constraint.is_circular:
        return LogMass(0)
    masses = prior.log_masses(site.tensor, constraint.lower, constraint.upper)
    if masses is None:
        return _simulated(site, _share_inside)
    rows = prior.batch[0].size if prior.batch else 1
    return LogMass(sum(float(mass.mean()) * rows for mass in evaluate(masses)))


def log_simplex_volume(size: int) -> float:
    """Over all shares but the last, as the Dirichlet's density is."""
    return -math.lgamma(size)


def _log_volume(site: Site) -> float:
    """Of the values that a site without a prior may take."""
    constraint, shape = site.constraint, site.tensor.shape
    if constraint.structure == "simplex":
        return math.prod(shape[:-1]) * log_simplex_volume(shape[-1])
    if constraint.structure == "cholesky_corr":
        # The entries left of the diagonal in row k fill a unit ball of k dimensions.
        return sum(k / 2 * math.log(math.pi) - math.lgamma(k / 2 + 1) for k in range(shape[0]))
    if not (constraint.lower and constraint.upper):
        raise error_at(
            site.place,
            f"`{site.name}` has an improper prior: it is flat over an endless range, so there is no "
            f"evidence. Give it a prior where it is declared, such as `param {site.name} ~ normal(0, 1)`.",
        )
    if any(bound.varies for bound in constraint.bounds):
        raise error_at(
            site.place,
            f"`{site.name}` is flat between bounds that depend on other parameters, so the prior does not "
            "integrate to a known constant, and may be improper. Write `~ uniform(lower, upper)` for it.",
        )
    lower, upper = site.bounds({})
    widths = np.floor(upper) - np.ceil(lower) + 1 if site.is_whole else upper - lower
    return float(np.log(np.broadcast_to(widths, shape)).sum())


def _log_prior(site: Site, values: Floats) -> Floats:
    """For draws × shape, of a prior that has a term for each element."""
    assert site.prior
    terms = site.prior.log_density(site.tensor)
    return np.broadcast_to(terms.assemble(evaluate(terms.lines, site.given(values))), values.shape)


def _log_sum_over_range(site: Site) -> float:
    """Of a continuous prior's density at whole numbers."""
    shape = site.tensor.shape
    lower, upper = (np.broadcast_to(bound, shape) for bound in site.bounds({}))
    first, last = np.ceil(lower.min()), np.floor(upper.max())
    if site.prior and site.prior.distribution.support.rank:
        raise _unknown_mass(site)
    if (last - first + 1) * math.prod(shape) > _MOST_SUMMED_VALUES:
        raise _unknown_mass(site)
    values = np.add.outer(np.arange(first, last + 1), np.zeros(shape))
    terms = np.where((lower <= values) & (values <= upper), _log_prior(site, values), -math.inf)
    return float(np.logaddexp.reduce(terms).sum())


Estimator = Callable[[Site, np.random.Generator, int], Floats]
"""From a number of draws, unbiased estimates of independent masses whose product is the site's."""


def _simulated(site: Site, estimator: Estimator) -> LogMass:
    rng = np.random.default_rng(0)
    count = max(_BATCH_VALUES // math.prod(site.tensor.shape), _FEWEST_BATCH_DRAWS)
    with np.errstate(all="ignore"):
        batches = np.array([estimator(site, rng, count) for _ in range(_BATCHES)])
        masses = batches.mean(axis=0)
        se = math.sqrt((np.var(batches / masses, axis=0, ddof=1) / _BATCHES).sum())
    if not se <= _LARGEST_ERROR:
        raise _unknown_mass(site)
    return LogMass(float(np.log(masses).sum()), se)


def _unconstrained_draws(site: Site, rng: np.random.Generator, count: int) -> Floats:
    prior, shape = site.prior, (count, *site.tensor.shape)
    if prior is None or prior.distribution.draw is None:
        raise _unknown_mass(site)
    batch = shape[: len(shape) - prior.distribution.support.rank]
    return np.asarray(prior.distribution.draw(rng, batch, *prior.arrays({})))


def _share_inside(site: Site, rng: np.random.Generator, count: int) -> Floats:
    assert site.prior
    draws, (lower, upper) = _unconstrained_draws(site, rng, count), site.bounds({})
    inside = (lower <= draws) & (draws <= upper)
    if site.constraint.structure == "ordered":
        inside[..., 1:] &= np.diff(draws) > 0
    return np.asarray((inside.all(axis=-1) if site.prior.distribution.support.rank else inside).mean(axis=0))


def _share_in_order(site: Site, rng: np.random.Generator, count: int) -> Floats:
    """Counts every combination of the independent elements' draws, so that a tiny share is measured too."""
    draws = np.sort(_unconstrained_draws(site, rng, count), axis=0).reshape(count, -1, site.tensor.shape[-1])
    shares = []
    for row in draws.transpose(1, 2, 0):
        # The chance that the elements so far are in order and end at each draw.
        chances = np.full(count, 1 / count)
        for earlier, later in pairwise(row):
            chances = np.append(0, chances.cumsum())[np.searchsorted(earlier, later)] / count
        shares.append(chances.sum())
    return np.array(shares)


def _integral_over_simplex(site: Site, rng: np.random.Generator, count: int) -> Floats:
    if site.prior and site.prior.distribution.support.rank:
        raise _unknown_mass(site)
    *rows, size = site.tensor.shape
    terms = _log_prior(site, rng.dirichlet(np.ones(size), (count, *rows)))
    return np.asarray(np.exp(terms.sum(axis=-1) + log_simplex_volume(size)).mean(axis=0))


def _unknown_mass(site: Site) -> InputError:
    return error_at(
        site.place,
        f"The evidence needs the share of the prior of `{site.name}` that its constraint leaves, and that "
        "cannot be computed. Use a prior whose support fits the constraint.",
    )
