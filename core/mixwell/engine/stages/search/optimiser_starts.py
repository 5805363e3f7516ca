"""Where the optimiser starts. Each kind of start reaches modes that the others miss."""

from dataclasses import dataclass, field

import numpy as np

from mixwell.engine.posterior import Posterior
from mixwell.inference.modes.laplace import OPTIMISER_EVALUATIONS, Mode
from mixwell.inference.modes.lbfgs import optimise
from mixwell.inference.modes.tails import scales_and_bounded
from mixwell.inference.preconditioner import Preconditioner
from mixwell.inference.target import target_of, values_at
from mixwell.model.form import Shape
from mixwell.model.interface import Model
from mixwell.numerics.arrays import Floats, Ints
from mixwell.numerics.density import Density

_PROBE_OPERATIONS, _SOME_COORDINATES, _MOST_KEY_COORDINATES = 2e8, 16, 256

# Dispersed starts come in these kinds, in turn.
# A plain box disregards what kind each coordinate seems to be, in case that misleads.
_PRIOR, _BOX, _PLAIN_BOX, _SHARED, _DATA = range(5)
_KINDS = (_PRIOR, _BOX, _DATA, _PRIOR, _PLAIN_BOX, _DATA, _PRIOR, _SHARED)
_RADII = (0.5, 100.0)
_SOLVER_RADIUS = 1.5
# At the data's scale, a scale starts up to this far below a column's sd, in logs.
_DATA_SCALE_RANGE = 3

# A scale is held this far from its value at the mode, in logs, for so many evaluations.
_HELD_DISTANCE, _HELD_EVALUATIONS = 7.0, 40
MOST_HELD_SCALES = 12
_SHORT_RUN = 30
# `best_of_many` makes as many runs of about so many evaluations as fit in so many operations, up to a cap.
_BEST_OF_EVALUATIONS, _BEST_OF_OPERATIONS, _BEST_OF_MOST = 50, 2e8, 1024


@dataclass(frozen=True)
class CoordinateKinds:
    scales: list[int] = field(default_factory=list)
    """Those that are logarithms."""
    bounded: list[int] = field(default_factory=list)
    """Those that are logits."""


def to_probe(posterior: Posterior, density: Density, mode: Mode) -> Ints:
    """All the coordinates, or else some of each parameter's, the narrowest and the widest."""
    d, form = density.dimension, posterior.model.form
    affordable = (
        d * Preconditioner.identity(d).step_cost(density) < _PROBE_OPERATIONS * posterior.sampler.search
    )
    if d <= 2 * _SOME_COORDINATES or (form.shape is Shape.GENERAL and affordable):
        return np.arange(d)
    by_width, some = np.argsort(mode.preconditioner.variances()), _SOME_COORDINATES
    key = form.key_coordinates[:_MOST_KEY_COORDINATES] or [*range(some), *range(d - some, d)]
    return np.unique([*key, *by_width[:some], *by_width[-some:]])


def dispersed(model: Model, count: int, coordinates: CoordinateKinds, rng: np.random.Generator) -> Floats:
    """From the prior, from boxes of many sizes, with all coordinates alike, and at values in the data."""
    shape, form = (count, model.dimension), model.form
    kinds = np.resize(_KINDS, count)
    if form.has_solver:
        return rng.uniform(-_SOLVER_RADIUS, _SOLVER_RADIUS, shape)
    if not form.data_values:
        kinds[kinds == _DATA] = _BOX
    radii = log_uniform(_RADII, count, rng)[:, None]
    # Where there is no prior to draw from, logistic draws cover a bounded parameter evenly.
    points = rng.logistic(size=shape)
    from_prior = (kinds == _PRIOR) | (kinds == _DATA)
    draws = model.prior_positions(rng, int(from_prior.sum()))
    points[from_prior] = np.where(np.isfinite(draws), draws, points[from_prior])

    within_bounds = points[:, coordinates.bounded]
    is_location = np.ones(model.dimension, bool)
    is_location[coordinates.scales] = False
    box, shared = kinds == _BOX, kinds == _SHARED
    wide = radii[box] * rng.uniform(-1, 1, points[box].shape)
    points[box] = np.where(is_location, wide, wide / np.sqrt(np.maximum(radii[box], 1)))
    points[shared] = points[shared] / 4 + is_location * radii[shared] * rng.uniform(
        -1, 1, radii[shared].shape
    )
    rows = np.flatnonzero(kinds == _DATA)
    columns = rng.integers(len(form.data_values) or 1, size=len(rows))
    for column in np.unique(columns):
        own, cells = rows[columns == column], form.data_values[column]
        values = np.interp(rng.random((len(own), shape[1])), np.linspace(0, 1, len(cells)), cells)
        spread = np.log(cells.std() + (cells[0] == cells[-1])) - _DATA_SCALE_RANGE * rng.random(values.shape)
        # In a regression few coordinates are at the data's scale, and in a mixture most are.
        taken = rng.random(values.shape) < rng.uniform(1 / shape[1], 1, (len(own), 1))
        points[own] = np.where(taken, np.where(is_location, values, spread), points[own])
    points[:, coordinates.bounded] = within_bounds
    plain = kinds == _PLAIN_BOX
    points[plain] = radii[plain] * rng.uniform(-1, 1, points[plain].shape)
    return points


def log_uniform(bounds: tuple[float, float], count: int, rng: np.random.Generator) -> Floats:
    return np.asarray(bounds[0] * (bounds[1] / bounds[0]) ** rng.random(count))


def best_of_many(
    posterior: Posterior,
    centring: Floats,
    count: int,
    rng: np.random.Generator,
    whole_numbers_of: Floats | None = None,
    above_necks: bool = False,
) -> tuple[Floats, Floats]:
    """The highest ends of many runs, and their log densities, where there are no modes to measure.

    Whole numbers are taken from the given positions, and stay as they are. `above_necks` keeps the runs
    short, and lifts their scales back out of any funnel.
    """
    model, effort = posterior.model, posterior.sampler.search * posterior.criteria.search_effort
    density, identity = posterior.search_density(centring), Preconditioner.identity(model.dimension)
    target, whole = target_of(density, identity), model.whole_numbers.coordinates
    evaluations = _SHORT_RUN if above_necks else OPTIMISER_EVALUATIONS
    follows = model.has_gradient or posterior.moves_whole_numbers
    affordable = min(_BEST_OF_OPERATIONS / identity.step_cost(density) / _BEST_OF_EVALUATIONS, _BEST_OF_MOST)
    around = np.zeros(model.dimension) if whole_numbers_of is None else whole_numbers_of[0]
    probed = np.setdiff1d(
        model.form.key_coordinates or np.arange(min(model.dimension, _MOST_KEY_COORDINATES)), whole
    )
    scales, bounded = scales_and_bounded(density, around, probed.astype(np.int64))
    points = dispersed(
        model, max(int(effort * affordable), count), CoordinateKinds(scales.tolist(), bounded.tolist()), rng
    )
    if whole_numbers_of is not None:
        points[:, whole] = np.resize(whole_numbers_of[:, whole], (len(points), len(whole)))
        points = np.vstack([whole_numbers_of, points])
    if follows:
        ends = optimise(target, points, evaluations)
        best = identity.moved_to(ends.points[np.argmax(np.fmax(ends.values, -np.inf))])
        held = with_scales_held(density, best, far_moves(scales[:MOST_HELD_SCALES], model.dimension))
        points = np.vstack([ends.points, optimise(target, held, evaluations).points])
    if above_necks:
        sds = [sd for cells in model.form.data_values if (sd := cells.std())]
        points[:, scales] = np.maximum(points[:, scales], np.log(min(sds, default=1)) - _DATA_SCALE_RANGE)
    values = values_at(density, points)
    highest = np.argsort(-values)[: min(count, np.isfinite(values).sum())]
    return points[highest], values[highest]


def far_moves(scales: Ints, dimension: int) -> Floats:
    """Each scale far below its value, each far above, and all far below.

    Where priors and data conflict, a wide scale excuses the data in one mode and the prior in another. With
    the scales held small, the other parameters go to the likelihood's optimum, however far away that is.
    """
    units = unit_moves(scales, dimension)
    return (
        _HELD_DISTANCE * np.vstack([-units, units, -units.sum(axis=0)])[: 2 * len(units) + (len(units) > 1)]
    )


def unit_moves(scales: Ints, dimension: int) -> Floats:
    return np.equal.outer(scales, np.arange(dimension)).astype(float)


def with_scales_held(density: Density, around: Preconditioner, moves: Floats) -> Floats:
    """The best position after each move from the centre, with the scales that it changed held there."""
    held = np.zeros((len(moves), np.count_nonzero(moves, axis=1).max(initial=0), density.dimension))
    for move, vectors in zip(moves, held, strict=True):
        along = around.whitened_gradients(unit_moves(np.flatnonzero(move), density.dimension))
        vectors[: len(along)] = np.linalg.qr(along.T)[0].T
    starts = around.whiten(around.centre + moves)
    return around.positions(optimise(target_of(density, around), starts, _HELD_EVALUATIONS, held=held).points)
