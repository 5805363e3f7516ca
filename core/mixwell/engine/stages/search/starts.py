"""Dispersed positions at which the density is finite."""

import numpy as np

from mixwell.engine.posterior import Posterior
from mixwell.errors import SamplingError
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
_MANY_EFFECTS, _NEAR_ORIGIN = 100, 0.001


def first_radii(count: int) -> Floats:
    return np.resize(_SEARCH_RADII, count)


def first_start(posterior: Posterior, rng: np.random.Generator) -> Floats:
    """The best of some positions at many scales. Only two follow `init`, which must not hide other modes."""
    model = posterior.model
    radii = np.full(4, _SOLVER_RADIUS) if model.form.has_solver else _SEARCH_RADII[_SEARCH_RADII != PRIOR]
    if len(model.first_centring) and model.dimension >= _MANY_EFFECTS:
        # Many random effects are only noise. The optimiser would shrink their scale to nothing, where no
        # centring can be measured.
        radii = np.full(4, _NEAR_ORIGIN)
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
