"""Whether a translation has the program's own density, but for a constant.

Smooth functions that agree at random points are the same. So what is left to get wrong is where each is
defined, which a second set of points probes.
"""

import numpy as np

from mixwell.compiler.evaluate import evaluate
from mixwell.frontends.stan import trampolines
from mixwell.frontends.stan.runtime import Program
from mixwell.frontends.stan.translation.positions import Positions
from mixwell.model.graph_model import GraphModel
from mixwell.numerics.arrays import Floats

# Of so many points near the origin, at least so many must be inside Stan's support.
_POINTS, _FEWEST_POINTS, _RADIUS = 8, 4, 0.5
# Each coordinate of a far point has a size in this range.
_FAR = 1.5, 4.0
# As a share of the sizes of all terms, and in nats. Without the second, one huge term would hide the others.
_RELATIVE_ERROR, _ABSOLUTE_ERROR = 1e-10, 1e-4
# Rounding stays well within that for a log density up to this size.
_MODERATE = 1e8
# Factors and shifts of a site's coordinates: for slopes of large predictors, and scales of large outcomes.
_MOVES = (0.01, 0), (1, 5), (1, 10), (1, 15)
_LEAST_GAIN = 4


class Comparison:
    def __init__(self, model: GraphModel, positions: Positions, program: Program) -> None:
        self._model, self._positions, self._program = model, positions, program

    def agrees(self) -> bool:
        # A prior can give model text a constraint that the program does not declare, such as a simplex.
        if self._model.dimension != self._program.dimension:
            return False
        rng, shape = np.random.default_rng(0), (_POINTS, self._model.dimension)
        near = self._values(self._moderated(rng.uniform(-_RADIUS, _RADIUS, shape)))
        (ours, sizes), theirs = self._ours(near), self._theirs(near)
        inside = np.isfinite(theirs)
        if inside.sum() < _FEWEST_POINTS or not _reject_alike(ours, theirs):
            return False
        if not np.ptp((ours - theirs)[inside]) < min(_RELATIVE_ERROR * sizes[inside].max(), _ABSOLUTE_ERROR):
            return False
        # In opposite pairs, so that every coordinate takes both signs.
        half = (rng.uniform(*_FAR, shape) * rng.choice([-1, 1], shape))[::2]
        far = self._values(np.vstack([half, -half]))
        return _reject_alike(self._ours(far)[0], self._theirs(far))

    def _moderated(self, points: Floats) -> Floats:
        """Moved site by site, if data on a large scale make the log density huge there."""

        def size(at: Floats) -> float:
            sizes = np.sort(np.abs(self._theirs(self._values(at))))
            return float(sizes[max(np.isfinite(sizes).sum(), _FEWEST_POINTS) - 1])

        least = size(points)
        for entry in self._model.space.layout:
            start = points
            for factor, shift in _MOVES:
                if least <= _MODERATE:
                    return points
                moved = start.copy()
                moved[:, entry.coordinates] = factor * start[:, entry.coordinates] + shift
                if _LEAST_GAIN * (reached := size(moved)) < np.nan_to_num(least, nan=np.inf):
                    points, least = moved, reached
        return points

    def _values(self, points: Floats) -> Floats:
        return self._model.values(points, self._model.first_centring, 0, 0)

    def _ours(self, values: Floats) -> tuple[Floats, Floats]:
        """The log density at each point, and the sum of the sizes of its terms."""
        checked = self._model.checked
        nodes = [node for site in checked.sites for node in site.log_prior()]
        nodes += [
            line for each in (*checked.observations, *checked.potentials) for line in each.log_density.lines
        ]
        terms = [*evaluate(nodes, checked.given(values)), *self._positions.log_jacobian(values)]
        return (
            sum((term.sum(axis=-1) for term in terms), np.zeros(len(values))),
            sum((np.abs(term).sum(axis=-1) for term in terms), np.ones(len(values))),
        )

    def _theirs(self, values: Floats) -> Floats:
        own = self._positions(values)
        with trampolines.Output().capturing():
            return np.array([self._program.log_density(position) for position in own])


def _reject_alike(ours: Floats, theirs: Floats) -> bool:
    """Stan's minus infinity does not count, since it is often a probability that was rounded to 0 or 1."""
    return bool((np.isfinite(ours) == np.isfinite(theirs))[~np.isneginf(theirs)].all())
