"""A coordinate's profile: the best position for each of its values. It gives a layer of a `Warp`.

With the spreads of the coordinates that follow it, that is a Laplace approximation of its marginal (Tierney
and Kadane, 1986). Falls of the log density are measured as *roots*, √(2 × fall): for a normal, in sds.
"""

import importlib
import math

import numpy as np

from mixwell.inference.modes.laplace import Mode
from mixwell.inference.modes.lbfgs import optimise
from mixwell.inference.preconditioner import Preconditioner
from mixwell.inference.target import evaluate_rows, target_of, values_at
from mixwell.inference.warp import KNOTS, Warp, layer_of
from mixwell.numerics.arrays import Floats, Ints
from mixwell.numerics.density import Density

# Between these distances, a straight tail falls by amounts that differ by less than this share.
_TAIL, _STRAIGHT = (8, 12, 16), 0.1
_SCREENING_SDS = 4.0
_ROOT_STEP, _LAST_ROOT = 0.7, 5.5
_MOST_POINTS, _MOST_GROWTH, _EVALUATIONS = 20, 2.0, 12
# A follower moves by this many of its sds, or changes its log sd by as much, within the screening distance.
_FOLLOWING, _MOST_FOLLOWERS = 0.3, 12
_DIFFERENCE_SDS = 0.1
_GRID = 2000


def with_straight_tails(density: Density, centre: Floats, coordinates: Ints) -> Ints:
    """Those along which the log density falls in a straight line on one side, as for a log or a logit."""
    points = np.tile(centre, (2, len(_TAIL), len(coordinates), 1))
    points[..., np.arange(len(coordinates)), coordinates] += np.outer([-1, 1], _TAIL)[..., None]
    near, far = np.diff(values_at(density, points), axis=1).swapaxes(0, 1)
    return np.asarray(coordinates[(np.abs(far / near - 1) < _STRAIGHT).any(axis=0)])


class Profile:
    def __init__(self, density: Density, mode: Mode, coordinate: int) -> None:
        self._density, self._shape, self._top = density, mode.preconditioner, mode.value
        self._target, self._coordinate = target_of(density, self._shape), coordinate
        along = self._shape.whitened_gradients(np.eye(1, density.dimension, coordinate)[0])
        self._sd = float(np.linalg.norm(along))
        self._direction = along / self._sd

    def misfit(self) -> float:
        """In sds, how far its roots are from a normal's."""
        roots = (self._best(side * _SCREENING_SDS * self._direction)[0] for side in (-1, 1))
        return max(abs(root - _SCREENING_SDS) if root >= 0 else math.inf for root in roots)

    def layer(self, others: Ints) -> Floats | None:
        """With followers from among `others`. None if the profile does not fall steadily."""
        from scipy.interpolate import PchipInterpolator

        below, above = self._side(-1), self._side(1)
        if not (below and above):
            return None
        path = [*reversed(below), (0.0, np.zeros_like(self._direction)), *above]
        roots, points = map(np.array, zip(*path, strict=True))
        positions, mode = self._shape.positions(points), len(below)
        ends = positions[[np.abs(roots - root).argmin() for root in (0, -_SCREENING_SDS, _SCREENING_SDS)]]
        followers = self._followers(ends, others[others != self._coordinate])
        log_sds = self._log_sds(positions, followers)
        usable = np.isfinite(log_sds).all(axis=0)
        coordinates = np.r_[self._coordinate, followers[usable]]
        values, stretches = (
            PchipInterpolator(roots, each)
            for each in (positions[:, coordinates], np.c_[0 * roots, (log_sds - log_sds[mode])[:, usable]])
        )
        grid = np.linspace(roots[0], roots[-1], _GRID)
        log_marginal = stretches(grid).sum(axis=1) - grid**2 / 2
        at_knots, log_slopes = _normalising(grid, log_marginal, values(grid, 1)[:, 0] / self._sd)
        table = stretches(at_knots).T
        table[0] = log_slopes
        return layer_of(coordinates, self._shape.centre[coordinates], self._sd, values(at_knots).T, table)

    def _best(self, start: Floats) -> tuple[float, Floats]:
        """The root and the whitened point, with the coordinate held as it is at `start`."""
        end = optimise(self._target, start[None], _EVALUATIONS, held=self._direction[None, None])
        return math.sqrt(max(2 * (self._top - end.values[0]), 0)), end.points[0]

    def _side(self, sign: int) -> list[tuple[float, Floats]]:
        """Signed roots about a `_ROOT_STEP` apart, with their points. Empty if that fails."""
        path: list[tuple[float, Floats]] = []
        last, point, step, move = 0.0, np.zeros_like(self._direction), _ROOT_STEP, sign * self._direction
        for _ in range(_MOST_POINTS):
            root, reached = self._best(point + step * move)
            if not root - last < _MOST_GROWTH * _ROOT_STEP:
                step /= _MOST_GROWTH
                continue
            if root <= last and path:
                break
            move, point = (reached - point) / step, reached
            step *= _ROOT_STEP / max(root - last, _ROOT_STEP / _MOST_GROWTH)
            if root > last:
                last = root
                path.append((sign * root, point))
            if root > _LAST_ROOT:
                return path
        return []

    def _followers(self, positions: Floats, others: Ints) -> Ints:
        """Those that change most from the first position to the rest."""
        log_sds, moves = self._log_sds(positions, others), (positions - positions[0])[:, others]
        changes = np.maximum(np.abs(log_sds - log_sds[0]), np.abs(moves) / np.exp(log_sds)).max(axis=0)
        most = np.argsort(-changes)[:_MOST_FOLLOWERS]
        return np.asarray(others[most[changes[most] > _FOLLOWING]])

    def _log_sds(self, positions: Floats, coordinates: Ints) -> Floats:
        """Of each coordinate given all others, at each position."""
        steps, each = (
            _DIFFERENCE_SDS * np.sqrt(self._shape.variances()[coordinates]),
            np.arange(len(coordinates)),
        )
        target, rows = target_of(self._density, Preconditioner.identity(self._density.dimension)), []
        for position in positions:
            points = np.tile(position, (len(coordinates) + 1, 1))
            points[each, coordinates] += steps
            gradients = evaluate_rows(target, points)[1]
            rows.append((gradients[-1, coordinates] - gradients[each, coordinates]) / steps)
        return np.asarray(-np.log(rows) / 2)


def _normalising(grid: Floats, log_marginal: Floats, widths: Floats) -> tuple[Floats, Floats]:
    """The roots at the quantiles of the knots, and there the log slope of the quantiles by the normal's.

    `widths` are the slopes of the coordinate, in its sds, by the root.
    """
    from scipy.special import ndtri

    masses = np.exp(log_marginal) * widths * (grid[1] - grid[0])
    at_knots = np.interp(KNOTS, ndtri((masses.cumsum() - masses / 2) / masses.sum()), grid)
    log_densities = np.interp(at_knots, grid, log_marginal) - math.log(masses.sum())
    return at_knots, -(KNOTS**2 + math.log(2 * math.pi)) / 2 - log_densities


def warm_up() -> None:
    """Import and compile what a warp needs."""
    importlib.import_module("scipy.interpolate")
    table = np.zeros((1, len(KNOTS)))
    warp = Warp((layer_of(np.zeros(1, np.int64), np.zeros(1), 1.0, table, table),))
    warp.point(warp.position(np.zeros(1)))
