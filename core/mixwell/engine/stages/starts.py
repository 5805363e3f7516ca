"""Where the search and the chains start."""

from dataclasses import dataclass, replace

import numpy as np

from mixwell.engine.posterior import Posterior
from mixwell.errors import SamplingError
from mixwell.inference.modes.laplace import Mode
from mixwell.inference.modes.lbfgs import optimise
from mixwell.inference.preconditioner import Preconditioner
from mixwell.inference.target import evaluate_rows, target_of
from mixwell.numerics.arrays import Floats
from mixwell.storage.states import Array

PRIOR = 0.0
"""In place of a radius: draw from the prior where there is one."""

USUAL_RADIUS = 2.0
# Starts come in opposite pairs, so each radius stands twice.
_SEARCH_RADII = np.repeat([USUAL_RADIUS, 1e-5, PRIOR, 10.0, USUAL_RADIUS, PRIOR, 100.0, 0.5], 2)
_RETRY_RADII = (PRIOR, 2.0, 0.2, 20.0, 0.01, 200.0, 1e-4, 2e3, 1e-7, 1e5)
_RETRY_POINTS, _RETRY_OPERATIONS = 4000, 1e10
_FEW_DIMENSIONS = 3
_OVERDISPERSION = 1.5
# A start is pulled towards its mode until its log density is within this, and this for each dimension.
_START_FALL, _START_FALL_PER_DIMENSION = 5, 1.5
_PULL, _MOST_PULLS = 0.7, 60
# A long optimisation would end in the neck of a funnel.
_SHORT_OPTIMISATION = 15


@dataclass(frozen=True)
class Found:
    """The output of the search."""

    centring: Array
    preconditioner: Preconditioner
    starts: Array
    """A position for each chain."""
    modes: tuple[Mode, ...] = ()
    """Those of some weight, heaviest first."""
    candidates: tuple[tuple[float, Array], ...] = ()
    """The log density and position of places that might hold mass too: lesser modes, or pilots' ends."""
    flat_towards: Array | None = None
    """A far position that shows the posterior to be improper."""
    at_modes: bool = False
    """Whether the starts lie around the modes."""
    is_tuned: bool = False
    """Whether the preconditioner comes from sampling a posterior much like this one."""
    step_size: float | None = None

    def with_mode(self, mode: Mode) -> "Found":
        return replace(self, modes=tuple(sorted([*self.modes, mode], key=lambda each: -each.log_mass)))


def around_modes(posterior: Posterior, found: Found, rng: np.random.Generator) -> Found:
    """With starts spread over the modes and wider than each, so that R-hat shows chains that do not mix."""
    chains, dimension = posterior.sampler.chains, posterior.model.dimension
    density, starts = posterior.density(found.centring), np.empty((chains, dimension))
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
    target = target_of(posterior.density(centring), Preconditioner.identity(posterior.model.dimension))
    if not posterior.sampler.init:
        starts = optimise(target, starts, _SHORT_OPTIMISATION)[0]
    slopes = np.abs(evaluate_rows(target, starts)[1]).mean(axis=0)
    preconditioner = Preconditioner.diagonal(starts.mean(axis=0), 1 / np.sqrt(1 + slopes))
    return replace(
        found, centring=centring, preconditioner=preconditioner, starts=starts, at_modes=False, is_tuned=False
    )


def _usual_starts(posterior: Posterior, centring: Floats, rng: np.random.Generator) -> Floats:
    return finite_starts(posterior, np.full(posterior.sampler.chains, USUAL_RADIUS), rng, centring)[0]


def search_starts(posterior: Posterior, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Starts at many scales. Only the first pair follows `init`, which must not hide the other modes."""
    # In few dimensions a search is cheap, and home-made targets with several modes are common.
    radii = np.resize(
        _SEARCH_RADII,
        posterior.criteria.search_starts * (4 if posterior.model.dimension <= _FEW_DIMENSIONS else 1),
    )
    return finite_starts(posterior, radii, rng, posterior.model.first_centring, at_init=2)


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
    density = posterior.density(centring)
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
