"""Where the chains start, once the search has ended."""

from dataclasses import replace

import numpy as np

from mixwell.engine.posterior import SEARCH_KEY, Posterior
from mixwell.engine.stages.search.found import Found
from mixwell.engine.stages.search.optimiser_starts import best_of_many
from mixwell.engine.stages.search.starts import PRIOR, USUAL_RADIUS, finite_starts, with_init
from mixwell.inference.modes.laplace import Mode
from mixwell.inference.modes.lbfgs import optimise
from mixwell.inference.preconditioner import Preconditioner
from mixwell.inference.target import evaluate_rows, target_of
from mixwell.numerics.arrays import Floats
from mixwell.schema.variables import spans

# A pilot chain is near the top if its log density is within this, plus the dimension, of the best.
_NEAR_THE_TOP = 10
_REFERENCE_SDS, _PRIOR_DRAWS = 3.0, 200
_OVERDISPERSION = 1.5
# A start is pulled towards its mode until its log density is within this, and this for each dimension.
_START_FALL, _START_FALL_PER_DIMENSION = 5, 1.5
_PULL, _MOST_PULLS = 0.7, 60
# A long optimisation would end in the neck of a funnel.
_SHORT_OPTIMISATION = 15


def with_starts(posterior: Posterior, found: Found, rng: np.random.Generator) -> Found:
    """What the search found, with a start for each chain and the preconditioner to begin with."""
    sampler, method = posterior.sampler, posterior.method
    # A walk that was asked for starts from dispersed points, unless it can jump between several optima.
    is_walk = sampler.keep_proposals or (method is not None and method.kernel.is_random_walk)
    can_jump = not sampler.keep_proposals and method is not None and method.crosses_modes != "never"
    if is_walk and found.tuned_by and not (can_jump and len(found.modes) > 1):
        return (
            replace(found, starts=found.starts[:1])
            if posterior.is_smooth
            else _at_points_to_cover(posterior, found)
        )
    if is_walk and not (can_jump and len(found.modes) + len(found.lesser_optima) > 1):
        radii = np.full(sampler.chains, PRIOR if posterior.model.has_steps else USUAL_RADIUS)
        starts = finite_starts(posterior, radii, rng, found.centring)[0]
        return replace(found, preconditioner=Preconditioner.identity(starts.shape[1]), starts=starts)
    if not found.suits_gradients(posterior):
        return (
            replace(found, starts=_usual_starts(posterior, found.centring, rng))
            if sampler.init
            else _at_points_to_cover(posterior, found)
        )
    if len(found.modes) > 1 or (found.modes and (found.tuned_by or found.modes[0].is_typical)):
        return around_modes(posterior, found, rng)
    return (
        replace(found, starts=found.starts[:1]) if found.tuned_by else away_from_modes(posterior, found, rng)
    )


def above_the_modes(posterior: Posterior, found: Found, rng: np.random.Generator) -> Found | None:
    """With starts in a basin that is far higher than every mode, if there is one.

    A centred hierarchy may have only a funnel where its mass lies, and a true mode somewhere else.
    The modes then become points to cover: the draws must reach them, or else lie far above them.
    """
    higher = _far_above(posterior, found.centring, max(mode.value for mode in found.modes), rng)
    if higher is None:
        return None
    to_cover = tuple((mode.value, mode.preconditioner.centre) for mode in found.modes)
    return _cold(posterior, replace(found, modes=(), to_cover=found.to_cover + to_cover), higher)


def _far_above(
    posterior: Posterior, centring: Floats, value: float, rng: np.random.Generator
) -> Floats | None:
    """A start for each chain, if short runs from the data's scale reach far above this log density."""
    if posterior.sampler.init or posterior.model.form.has_solver:
        return None
    points, values = best_of_many(posterior, centring, posterior.sampler.chains, rng, above_necks=True)
    points = points[values > value + _NEAR_THE_TOP]
    return np.resize(points, (posterior.sampler.chains, points.shape[1])) if len(points) else None


def _at_points_to_cover(posterior: Posterior, found: Found) -> Found:
    """Of those near the top, the best, and then always the farthest from those taken."""
    values, ends = map(np.array, zip(*found.to_cover, strict=True))
    chosen, ends = [ends[np.argmax(values)]], ends[values > values.max() - _NEAR_THE_TOP - ends.shape[1]]
    while len(chosen) < posterior.sampler.chains:
        distances = np.min([np.abs(ends - end).sum(axis=1) for end in chosen], axis=0)
        chosen.append(ends[np.argmax(distances)])
    return replace(found, starts=np.array(chosen))


def reference_for(posterior: Posterior, found: Found) -> Preconditioner:
    """Where tempering begins: about as wide as the prior, and wide enough to cover all that was found."""
    top = max((value for value, _ in found.to_cover), default=0.0) - _NEAR_THE_TOP - posterior.model.dimension
    points = [*found.starts, *(position for value, position in found.to_cover if value > top)]
    for mode in found.modes:
        reach = _REFERENCE_SDS * np.sqrt(mode.preconditioner.variances())
        points += [mode.preconditioner.centre - reach, mode.preconditioner.centre + reach]
    centre, draws = (
        np.mean(points, axis=0),
        posterior.model.prior_positions(posterior.rng(SEARCH_KEY), _PRIOR_DRAWS),
    )
    below, middle, above = np.quantile(np.where(np.isfinite(draws), draws, centre), [0.16, 0.5, 0.84], axis=0)
    prior_sd = np.where(above > below, (above - below) / 2, 1.0)
    covering = np.hypot(prior_sd, np.minimum(np.abs(centre - middle), _REFERENCE_SDS * prior_sd))
    reaching = np.abs(np.array(points) - centre).max(axis=0) / _REFERENCE_SDS
    return Preconditioner.diagonal(centre, np.max([np.std(points, axis=0), reaching, covering], axis=0))


def around_modes(posterior: Posterior, found: Found, rng: np.random.Generator) -> Found:
    """With starts spread over the modes and wider than each, so that R-hat shows chains that do not mix."""
    chains, dimension = posterior.sampler.chains, posterior.model.dimension
    density, starts = posterior.search_density(found.centring), np.empty((chains, dimension))
    for number, mode in enumerate(found.modes[:chains]):
        own = starts[number :: len(found.modes)]
        z, target = _OVERDISPERSION * rng.standard_normal(own.shape), target_of(density, mode.preconditioner)
        lowest = mode.value - _START_FALL - _START_FALL_PER_DIMENSION * dimension
        for _ in range(_MOST_PULLS):
            values = evaluate_rows(target, z)[0]
            if not (too_low := ~(values > lowest)).any():
                break
            # A mode may lie at a wall. From beyond that, no pull comes inside, but the other side is.
            z[too_low] *= np.where(np.isfinite(values), _PULL, -_PULL)[too_low, None]
        own[:] = mode.preconditioner.positions(z)
    if posterior.sampler.init:
        starts = with_init(posterior, starts, found.centring)
        values, _ = evaluate_rows(target_of(density, Preconditioner.identity(dimension)), starts)
        if not np.isfinite(values).all():
            starts = _usual_starts(posterior, found.centring, rng)
    return replace(found, preconditioner=found.modes[0].preconditioner, starts=starts, at_modes=True)


def away_from_modes(posterior: Posterior, found: Found, rng: np.random.Generator) -> Found:
    """With dispersed starts, for a posterior that has no mode or whose mode holds no mass."""
    centring = found.centring if found.modes else posterior.model.first_centring
    starts = _usual_starts(posterior, centring, rng)
    target = target_of(posterior.search_density(centring), Preconditioner.identity(posterior.model.dimension))
    if not posterior.sampler.init:
        starts = optimise(target, starts, _SHORT_OPTIMISATION).points
        # Compared after as many evaluations, since in a funnel the density rises for as long as they last.
        value = optimise(target, starts, 2 * _SHORT_OPTIMISATION).values.max() + posterior.model.dimension
        higher = _far_above(posterior, centring, value, rng)
        starts = starts if higher is None else higher
    return _cold(posterior, replace(found, centring=centring), starts)


def _cold(posterior: Posterior, found: Found, starts: Floats) -> Found:
    target = target_of(posterior.search_density(found.centring), Preconditioner.identity(starts.shape[1]))
    slopes = np.abs(evaluate_rows(target, starts)[1]).mean(axis=0)
    preconditioner = Preconditioner.diagonal(starts.mean(axis=0), 1 / np.sqrt(1 + slopes))
    return replace(found, preconditioner=preconditioner, starts=starts, at_modes=False, tuned_by=None)


def _usual_starts(posterior: Posterior, centring: Floats, rng: np.random.Generator) -> Floats:
    return finite_starts(posterior, np.full(posterior.sampler.chains, USUAL_RADIUS), rng, centring)[0]


def recentred(posterior: Posterior, found: Found) -> Found:
    """The same starts and modes, under the centring that suits the starts best."""
    model, where = posterior.model, spans(posterior.model.variables)
    starts, centring = model.recentre(found.starts, found.centring)

    def moved(mode: Mode) -> Mode:
        centre = mode.preconditioner.centre
        values = model.values(centre[None], found.centring, posterior.seed, 0)[0]
        hierarchical = model.centredness(centre, found.centring)
        named = {
            v.name: values[where[v.name]].reshape(v.shape) for v in model.variables if v.name in hierarchical
        }
        return replace(
            mode, preconditioner=mode.preconditioner.moved_to(model.place(named, centre, centring))
        )

    modes = tuple(map(moved, found.modes))
    return replace(found, starts=starts, centring=centring, modes=modes, lesser_optima=(), to_cover=())
