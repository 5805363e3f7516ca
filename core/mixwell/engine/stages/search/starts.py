"""Where the search and the chains start."""

from dataclasses import replace

import numpy as np

from mixwell.engine.posterior import SEARCH_STREAM, Posterior
from mixwell.engine.stages.search.found import Found
from mixwell.engine.stages.search.proposals import CoordinateKinds, dispersed
from mixwell.errors import SamplingError
from mixwell.inference.modes.lbfgs import optimise
from mixwell.inference.preconditioner import Preconditioner
from mixwell.inference.target import evaluate_rows, target_of
from mixwell.numerics.arrays import Floats

PRIOR = 0.0
"""In place of a radius: draw from the prior where there is one."""

USUAL_RADIUS = 2.0
# Starts come in opposite pairs, so each radius stands twice.
_SEARCH_RADII = np.repeat([USUAL_RADIUS, 1e-5, PRIOR, 10.0, USUAL_RADIUS, PRIOR, 100.0, 0.5], 2)
_RETRY_RADII = (PRIOR, 2.0, 0.2, 20.0, 0.01, 200.0, 1e-4, 2e3, 1e-7, 1e5)
_RETRY_POINTS, _RETRY_OPERATIONS = 4000, 1e10
_SOLVER_RADIUS = 1.0
# A pilot chain is near the top if its log density is within this, plus the dimension, of the best.
_NEAR_THE_TOP = 10
_REFERENCE_SDS, _PRIOR_DRAWS = 3.0, 200
_OVERDISPERSION = 1.5
# A start is pulled towards its mode until its log density is within this, and this for each dimension.
_START_FALL, _START_FALL_PER_DIMENSION = 5, 1.5
_PULL, _MOST_PULLS = 0.7, 60
# A long optimisation would end in the neck of a funnel.
_SHORT_OPTIMISATION, _WIDER_STARTS = 15, 32


def with_starts(posterior: Posterior, found: Found, rng: np.random.Generator) -> Found:
    """What the search found, with a start for each chain and the preconditioner to begin with."""
    sampler, method, identity = (
        posterior.sampler,
        posterior.method,
        Found.nothing(posterior.model).preconditioner,
    )
    # A walk that was asked for shows how it finds its own way, unless that could end in the wrong mode.
    by_itself = sampler.keep_proposals or (method is not None and method.kernel.keeps_proposals)
    can_jump = not sampler.keep_proposals and method is not None and method.crosses_modes != "never"
    if by_itself and found.tuned_by and not (can_jump and len(found.modes) > 1):
        return (
            replace(found, starts=found.starts[:1]) if posterior.is_smooth else _at_strays(posterior, found)
        )
    if by_itself and not (can_jump and len(found.modes) + len(found.lesser_optima) > 1):
        radii = np.full(sampler.chains, PRIOR if posterior.model.has_jumps else USUAL_RADIUS)
        return replace(
            found, preconditioner=identity, starts=finite_starts(posterior, radii, rng, found.centring)[0]
        )
    if not found.suits_gradients(posterior):
        return (
            _at_strays(posterior, found)
            if not sampler.init
            else replace(found, starts=_usual_starts(posterior, found.centring, rng))
        )
    trusted = len(found.modes) > 1 or (found.modes and (found.tuned_by or found.modes[0].is_typical))
    if not trusted and found.tuned_by:
        return replace(found, starts=found.starts[:1])
    return (around_modes if trusted else away_from_modes)(posterior, found, rng)


def _at_strays(posterior: Posterior, found: Found) -> Found:
    """Of those near the top, the best, and then always the farthest from those taken."""
    values, ends = map(np.array, zip(*found.strays, strict=True))
    chosen, ends = [ends[np.argmax(values)]], ends[values > values.max() - _NEAR_THE_TOP - ends.shape[1]]
    while len(chosen) < posterior.sampler.chains:
        distances = np.min([np.abs(ends - end).sum(axis=1) for end in chosen], axis=0)
        chosen.append(ends[np.argmax(distances)])
    return replace(found, starts=np.array(chosen))


def reference_for(posterior: Posterior, found: Found) -> Preconditioner:
    """Where tempering begins: about as wide as the prior, and wide enough to cover all that was found."""
    top = max((value for value, _ in found.strays), default=0.0) - _NEAR_THE_TOP - posterior.model.dimension
    points = [*found.starts, *(position for value, position in found.strays if value > top)]
    for mode in found.modes:
        reach = _REFERENCE_SDS * np.sqrt(mode.preconditioner.variances())
        points += [mode.preconditioner.centre - reach, mode.preconditioner.centre + reach]
    centre, draws = (
        np.mean(points, axis=0),
        posterior.model.prior_positions(posterior.rng(SEARCH_STREAM), _PRIOR_DRAWS),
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
            too_low = ~(evaluate_rows(target, z)[0] > lowest)
            if not too_low.any():
                break
            z[too_low] *= _PULL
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
        starts, values, *_ = optimise(target, starts, _SHORT_OPTIMISATION)
        # With no mode to go by, half the chains start at the data's scale if the density is far higher there.
        wider = optimise(
            target, dispersed(posterior.model, _WIDER_STARTS, CoordinateKinds(), rng), _SHORT_OPTIMISATION
        )
        highest = np.argsort(-np.fmax(wider.values, -np.inf))[: len(starts) // 2]
        highest = highest[wider.values[highest] > values.max() + _NEAR_THE_TOP + posterior.model.dimension]
        starts[: len(highest)] = wider.points[highest]
    slopes = np.abs(evaluate_rows(target, starts)[1]).mean(axis=0)
    preconditioner = Preconditioner.diagonal(starts.mean(axis=0), 1 / np.sqrt(1 + slopes))
    return replace(
        found, centring=centring, preconditioner=preconditioner, starts=starts, at_modes=False, tuned_by=None
    )


def _usual_starts(posterior: Posterior, centring: Floats, rng: np.random.Generator) -> Floats:
    return finite_starts(posterior, np.full(posterior.sampler.chains, USUAL_RADIUS), rng, centring)[0]


def first_radii(count: int) -> Floats:
    return np.resize(_SEARCH_RADII, count)


def first_start(posterior: Posterior, rng: np.random.Generator) -> Floats:
    """The best of some positions at many scales. Only two follow `init`, which must not hide other modes."""
    model = posterior.model
    radii = np.full(4, _SOLVER_RADIUS) if model.form.has_solver else _SEARCH_RADII[_SEARCH_RADII != PRIOR]
    starts, values = finite_starts(posterior, radii, rng, model.first_centring, at_init=2)
    return np.asarray(starts[values.argmax()])


def finite_starts(
    posterior: Posterior,
    radii: Floats,
    rng: np.random.Generator,
    centring: Floats,
    at_init: int | None = None,
) -> tuple[Floats, Floats]:
    """A position within about each radius of 0, and the density there.

    All follow `init`, or only the first `at_init`. Where the density is not finite, other scales are tried.
    """
    model = posterior.model
    density = posterior.density(centring, gradient=posterior.uses_gradient)
    target = target_of(density, Preconditioner.identity(model.dimension))
    points = _scatter(posterior, radii, rng)
    points[:at_init] = with_init(posterior, points[:at_init], centring)
    values = evaluate_rows(target, points)[0]
    first_pass = [points.copy()]
    tried = attempt = 0
    while (missing := np.flatnonzero(~np.isfinite(values))).size:
        # Having found some, a pass through the scales is enough. A heavy model gets no more than that.
        enough = (
            len(missing) < len(points) or tried > _RETRY_POINTS or tried * density.cost > _RETRY_OPERATIONS
        )
        if enough and attempt >= len(_RETRY_RADII):
            break
        radius = _RETRY_RADII[attempt % len(_RETRY_RADII)]
        points[missing] = _scatter(posterior, np.full(len(missing), radius), rng)
        following = missing[missing < (at_init or len(points))]
        points[following] = with_init(posterior, points[following], centring)
        values[missing] = evaluate_rows(target, points[missing])[0]
        if len(missing) == len(points) and attempt < len(_RETRY_RADII):
            first_pass.append(points.copy())
        tried, attempt = tried + len(missing), attempt + 1
    found = np.flatnonzero(np.isfinite(values))
    if not found.size:
        problem = model.explain(np.concatenate(first_pass), centring)
        where = "at `init`" if posterior.sampler.init else f"at any of {tried:,} starts"
        detail = f"The density or its gradient is not finite {where}. {problem.detail}"
        raise SamplingError(problem.model_copy(update={"detail": detail}))
    stand_ins = np.resize(found, len(missing))
    points[missing], values[missing] = points[stand_ins], values[stand_ins]
    return points, values


def with_init(posterior: Posterior, points: Floats, centring: Floats) -> Floats:
    if not (init := posterior.sampler.init) or not len(points):
        return points
    return np.array([posterior.model.place(init, point, centring) for point in points])


def _scatter(posterior: Posterior, radii: Floats, rng: np.random.Generator) -> Floats:
    model = posterior.model
    half = rng.uniform(-1, 1, (-(-len(radii) // 2), model.dimension))
    # Opposite pairs, so that no side of a symmetric posterior is left out by chance.
    points = np.stack([half, -half], axis=1).reshape(-1, model.dimension)[: len(radii)]
    points *= np.where(radii == PRIOR, USUAL_RADIUS, radii)[:, None]
    if (from_prior := radii == PRIOR).any():
        draws = model.prior_positions(rng, int(from_prior.sum()))
        points[from_prior] = np.where(np.isfinite(draws), draws, points[from_prior])
    return points
