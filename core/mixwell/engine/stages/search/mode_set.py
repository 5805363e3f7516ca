"""The modes that a search has measured, and what it makes of the places where the optimiser ends."""

import math
from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np

from mixwell.engine.posterior import Posterior
from mixwell.engine.stages.search.found import Found, Point
from mixwell.inference.modes import lbfgs
from mixwell.inference.modes.laplace import Mode, laplace_mode, rough_log_volumes
from mixwell.inference.modes.optima import group_by_value
from mixwell.inference.modes.ridges import lie_on_one_ridge
from mixwell.inference.modes.tails import has_overflowed
from mixwell.inference.preconditioner import Preconditioner
from mixwell.inference.target import values_at
from mixwell.numerics.arrays import Flags, Floats, Ints
from mixwell.numerics.density import Density

MOST_MODES = 400
# A mode matters with this weight, or with this weight times its squared distance in the heaviest mode's sds.
LEAST_WEIGHT, LEAST_VARIANCE_SHARE = 1e-4, 0.01

# How far a rough log volume may be out. Without one, a mode may be this much wider than the best.
_VOLUME_MARGIN, _UNKNOWN_VOLUME_MARGIN = 3.0, 80.0
# Measurements do not settle in the neck of a funnel. After the first number of those, only runs that
# converged are measured; and after the second, only one more from each batch.
_SOME_FAILURES, _MANY_FAILURES = 3, 6
_MOST_LESSER_OPTIMA, _MOST_TO_COVER = 16, 8
# Two points are in one basin if, on the line between them, the log density dips by less than this.
_SHALLOW_DIP, _DIP_POINTS = 1.0, 9
# A point that is this much higher than a mode is not part of it.
_HIGHER = 0.5


@dataclass
class ModeSet:
    max_move: float = math.inf
    """Of the optimiser."""
    modes: list[Mode] = field(default_factory=list)
    """In the order of finding."""
    hits: list[int] = field(default_factory=list)
    """The runs that ended in each."""
    unsettled: list[Mode] = field(default_factory=list)
    lesser_optima: list[Point] = field(default_factory=list)
    to_cover: list[Point] = field(default_factory=list)
    is_full: bool = False
    probed: tuple[int, int] = (0, 0)
    """How many of the unsettled and of the modes have had their tails probed."""
    on_ridge: int | None = 1
    """How many of the modes are known to lie on one ridge with the first; None once one does not."""

    @property
    def best(self) -> Mode | None:
        return max(self.modes, key=lambda mode: mode.log_mass, default=None)

    def add(self, mode: Mode, hits: int = 0) -> None:
        if not mode.settled:
            self.unsettled.append(mode)
        elif len(self.modes) >= MOST_MODES:
            self.is_full = True
        elif not any(known.is_like(mode) for known in self.modes):
            self.modes.append(mode)
            self.hits.append(hits)

    def next_to_probe(self) -> Mode | None:
        """Gives each once."""
        unsettled, modes = self.probed
        if unsettled < len(self.unsettled):
            self.probed = unsettled + 1, modes
            return self.unsettled[unsettled]
        self.probed = unsettled, min(modes + 1, len(self.modes))
        return self.modes[modes] if modes < len(self.modes) else None

    def is_one_ridge(self, density: Density) -> bool:
        """The path to each mode is walked only once."""
        if self.on_ridge is not None and self.on_ridge < len(self.modes):
            joined = lie_on_one_ridge(density, self.modes, self.on_ridge)
            self.on_ridge = len(self.modes) if joined else None
        return len(self.modes) > 1 and self.on_ridge is not None

    def conclude(self, posterior: Posterior, found: Found) -> tuple[Found, int]:
        """With the modes that matter; and the fewest hits that one of them had."""
        order = np.argsort([-mode.log_mass for mode in self.modes], kind="stable").tolist()
        found = replace(
            found, modes=tuple(self.modes[number] for number in order), to_cover=tuple(self.to_cover)
        )
        top = max((mode.value for mode in self.modes), default=-math.inf)
        found = replace(found, is_highest_at_a_wall=any(value > top for value, _ in self.to_cover))
        matters = _which_matter(posterior, found)
        light = [(mode.value, mode.preconditioner.centre) for mode in compress(found.modes, ~matters)]
        lesser = tuple(_highest_distinct([*light, *self.lesser_optima]))
        fewest_hits = min((self.hits[number] for number in compress(order, matters)), default=0)
        return replace(found, modes=tuple(compress(found.modes, matters)), lesser_optima=lesser), fewest_hits

    @property
    def lone_twins(self) -> int:
        """Modes that one run reached, and that are as high as another. The tally takes such modes for one."""
        if len(self.modes) < 2 or (best := self.best) is None:
            return 0
        groups = group_by_value(np.array([mode.value for mode in self.modes]))
        heavy = np.array([mode.log_mass for mode in self.modes]) > best.log_mass + math.log(LEAST_WEIGHT)
        return int((heavy & (np.bincount(groups)[groups] > 1) & (np.array(self.hits) <= 1)).sum())

    def any_could_matter(self, modes: list[Mode]) -> bool:
        centres = np.array([mode.preconditioner.centre for mode in modes])
        return bool(modes) and bool(
            self.could_matter(np.array([mode.log_mass for mode in modes]), centres).any()
        )

    def measure(self, density: Density, end: Point, status: int, rng: np.random.Generator) -> None:
        """A highest point at a wall has no Laplace approximation, though it may lead a posterior."""
        value, position = end
        if status == lbfgs.AT_WALL and not has_overflowed(position):
            self.to_cover.append((float(value), position.copy()))
        else:
            self.add(laplace_mode(density, Preconditioner.diagonal(position), rng, max_move=self.max_move))

    def could_matter(self, log_masses: Floats, positions: Floats) -> Flags:
        if (best := self.best) is None:
            return np.ones(len(positions), bool)
        squares = (best.preconditioner.whiten(positions) ** 2).sum(axis=1)
        least = np.minimum(math.log(LEAST_WEIGHT), math.log(LEAST_VARIANCE_SHARE) - np.log1p(squares))
        return np.asarray(log_masses - best.log_mass > least)

    def take_in(self, density: Density, ends: lbfgs.Ends, rng: np.random.Generator) -> None:
        """Measure each of these positions that is in no known mode and could matter, the heaviest first."""
        positions, values, status, _ = ends
        if (best := self.best) is not None:
            self.hits[[mode is best for mode in self.modes].index(True)] += int(
                (status == lbfgs.AT_ORIGIN).sum()
            )
        rows = self._outside(ends, np.flatnonzero((status != lbfgs.AT_ORIGIN) & np.isfinite(values)), 0)
        if not rows.size:
            return
        converged, masses = status == lbfgs.CONVERGED, self._most_mass(density, ends, rows)
        rows = everything = rows[np.lexsort([-masses[rows], ~converged[rows]])]
        while not self.is_full:
            rows = rows[self.could_matter(masses[rows], positions[rows])]
            if len(self.unsettled) >= _SOME_FAILURES or len(self.to_cover) >= _MOST_TO_COVER:
                rows = rows[
                    converged[rows]
                    | ((status[rows] == lbfgs.AT_WALL) & (len(self.to_cover) < _MOST_TO_COVER))
                ]
            if not rows.size:
                break
            row, rows, known, failures = rows[0], rows[1:], len(self.modes), len(self.unsettled)
            end = (values[row], positions[row])
            if converged[row] or not self._is_in_a_known_basin(density, end):
                self.measure(density, end, status[row], rng)
            if not converged[row]:
                # Runs stop anywhere along a wall or a ridge, all in one basin.
                rows = rows[~_connected(density, end, values[rows], positions[rows])]
            if len(self.unsettled) > max(failures, _MANY_FAILURES):
                break
            rows = self._outside(ends, rows, known)
        light = everything[
            converged[everything] & ~self.could_matter(masses[everything], positions[everything])
        ]
        self.lesser_optima = _highest_distinct(
            [*self.lesser_optima, *zip(values[light], positions[light], strict=True)]
        )

    def _outside(self, ends: lbfgs.Ends, rows: Ints, first_mode: int) -> Ints:
        """The rows that lie in none of the modes from this one on. The others count as hits."""
        for number, mode in enumerate(self.modes[first_mode:], first_mode):
            if not rows.size:
                break
            inside = (mode.preconditioner.whiten(ends.points[rows]) ** 2).sum(axis=1) < 1
            inside &= ends.values[rows] < mode.value + _HIGHER
            rows, self.hits[number] = rows[~inside], self.hits[number] + int(inside.sum())
        return rows

    def _most_mass(self, density: Density, ends: lbfgs.Ends, rows: Ints) -> Floats:
        """The highest log mass to be expected of a mode at each end. Equal optima are taken to be alike."""
        if (best := self.best) is None:
            return ends.values
        volumes = np.full(len(ends.values), np.nan)
        rows = rows[ends.status[rows] == lbfgs.CONVERGED]
        _, first, group = np.unique(group_by_value(ends.values[rows]), return_index=True, return_inverse=True)
        volumes[rows] = rough_log_volumes(density, best.preconditioner, ends.points[rows[first]])[group]
        unknown = best.preconditioner.log_volume + min(
            _VOLUME_MARGIN * (density.dimension + 2), _UNKNOWN_VOLUME_MARGIN
        )
        return np.asarray(ends.values + np.where(np.isnan(volumes), unknown, volumes + _VOLUME_MARGIN))

    def _is_in_a_known_basin(self, density: Density, end: Point) -> bool:
        tops = [(mode.value, mode.preconditioner.centre) for mode in self.modes] + self.to_cover
        if not tops:
            return False
        values, positions = map(np.array, zip(*tops, strict=True))
        connected = _connected(density, end, values, positions)
        # Along a wall, a point to cover moves up to the highest point that is met.
        for number in np.flatnonzero(connected[len(self.modes) :] & (values[len(self.modes) :] < end[0])):
            self.to_cover[number], values[len(self.modes) + number] = (float(end[0]), end[1].copy()), end[0]
        return bool((connected & (values > end[0] - _HIGHER)).any())


def _highest_distinct(points: list[Point]) -> list[Point]:
    first = np.unique(group_by_value(np.array([value for value, _ in points])), return_index=True)[1]
    return [(float(points[row][0]), points[row][1].copy()) for row in first[:_MOST_LESSER_OPTIMA]]


def _which_matter(posterior: Posterior, found: Found) -> Flags:
    """By weight, or by weight times squared distance on the model's own scale."""
    if len(found.modes) <= 1:
        return np.ones(len(found.modes), bool)
    values, weights = (
        found.values_around_modes(posterior)[..., posterior.checked_columns],
        found.mixture.weights,
    )
    squares = ((values - values[:, 0].mean(axis=0)) ** 2).mean(axis=0)
    variances = np.maximum(weights @ squares, posterior.least_sds[posterior.checked_columns] ** 2)
    shares = np.nan_to_num(weights[:, None] * squares / variances, posinf=0).max(axis=1)
    far = (shares > LEAST_VARIANCE_SHARE) & posterior.criteria.needs_light_modes
    return np.asarray((weights > LEAST_WEIGHT) | far)


def _connected(density: Density, point: Point, values: Floats, positions: Floats) -> Flags:
    """The hill-valley test (Ursem, 1999) between a point and each of some others."""
    shares = np.linspace(0, 1, _DIP_POINTS + 2)[1:-1, None, None]
    lowest = values_at(density, point[1] + shares * (positions - point[1])).min(axis=0)
    return np.asarray(lowest > np.minimum(values, point[0]) - _SHALLOW_DIP)
