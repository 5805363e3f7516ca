"""A mixture that follows separate modes, nested ones and curved ridges.

It grows from one component by splitting: each split is refined by EM, and kept if it explains held-out points
better.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mixwell.analysis.evidence.components import Component, fit_component
from mixwell.numerics.arrays import Flags, Floats, Ints

_MOST_COMPONENTS = 128
_EM_STEPS = 3
_FEWEST_POINTS = 8
_NEGLIGIBLE_WEIGHT = 1e-3
# In nats for each held-out point of the whole sample.
_LEAST_GAIN = 0.005
# A component needs no split if the log ratio of the posterior to it has less variance than this.
GOOD_FIT = 0.4
# Nor does a light one, if that variance times its weight is less than this.
_HARMLESS_MISFIT = 0.05


class Sample(NamedTuple):
    points: Floats
    log_density: Floats
    """Of the posterior."""

    def where(self, chosen: Flags) -> "Sample":
        return Sample(self.points[chosen], self.log_density[chosen])


@dataclass(frozen=True)
class Mixture:
    components: list[Component]
    weights: Floats

    def log_terms(self, points: Floats) -> Floats:
        """Components × points."""
        densities = [each.log_density(points) for each in self.components]
        return np.asarray(densities + np.log(self.weights)[:, None])

    def log_density(self, points: Floats) -> Floats:
        return _log_sum(self.log_terms(points))

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        counts = rng.multinomial(count, self.weights)
        return np.vstack([each.draw(rng, n) for each, n in zip(self.components, counts, strict=True)])


def grow_mixture(whole: Component, train: Sample, held_out: Sample, allowed: Floats) -> Mixture:
    """`whole` is fitted to all of `train`."""
    pending = deque([(whole, train, held_out)])
    components: list[Component] = []
    sizes = []
    while pending:
        component, own, test = pending.popleft()
        has_room = len(components) + len(pending) + 2 <= _MOST_COMPONENTS
        misfit = np.var(own.log_density - component.log_density(own.points))
        is_good = misfit < max(GOOD_FIT, _HARMLESS_MISFIT * len(train.points) / len(own.points))
        pair = _split(component, own.points, allowed) if has_room and not is_good else None
        if pair:
            terms = pair.log_terms(test.points)
            gain = (_log_sum(terms) - component.log_density(test.points)).sum()
            sides, test_sides = pair.log_terms(own.points).argmax(axis=0), terms.argmax(axis=0)
            if gain > _LEAST_GAIN * len(held_out.points) and 0 < sides.mean() < 1:
                for k, part in enumerate(pair.components):
                    pending.append((part, own.where(sides == k), test.where(test_sides == k)))
                continue
        components.append(component)
        sizes.append(len(own.points))
    mixture = Mixture(components, np.array(sizes) / sum(sizes))
    if len(components) == 1:
        return mixture
    # The splits have cut overlapping components short.
    points = np.vstack([train.points, held_out.points])
    return _refitted(points, _responsibilities(mixture, points), allowed) or mixture


def _split(component: Component, points: Floats, allowed: Floats) -> Mixture | None:
    if len(points) < 2 * _FEWEST_POINTS:
        return None
    best, best_score = None, -np.inf
    for side in _first_guesses(component, points):
        shares = np.array([side, ~side], float)
        for _ in range(_EM_STEPS):
            if not (pair := _refitted(points, shares, allowed)):
                break
            terms = pair.log_terms(points)
            density = _log_sum(terms)
            shares = np.exp(terms - density)
            if density.sum() > best_score:
                best, best_score = pair, density.sum()
            if (shares.min(axis=0) < _NEGLIGIBLE_WEIGHT).all():
                return best  # The two lie apart, and nothing will change.
    return best


def _first_guesses(component: Component, points: Floats) -> Iterator[Flags]:
    """The best cut along a coordinate or the widest axis; then halves of that axis, for a curved ridge."""
    normal = component.normal
    x = (points[:, : normal.dimension] - normal.centre) / normal.scale
    if len(normal.axes):
        x = np.column_stack([x, x @ normal.axes[-1]])
    if x.shape[1]:
        yield _best_cut(x)
        yield x[:, -1] < np.median(x[:, -1])
    if len(component.chances):
        column = points[:, normal.dimension + component.chances.max(axis=1).argmin()]
        yield column <= column.mean()


def _best_cut(x: Floats) -> Flags:
    """That which two normals explain best in one column: side by side, or one inside the other."""
    count, width = x.shape
    columns = np.hstack([x, abs(x - np.median(x, axis=0))])
    ordered = np.sort(columns, axis=0)
    sums, squares = ordered.cumsum(axis=0), (ordered**2).cumsum(axis=0)
    sums[:, width:] = 0  # Nested normals share their centre.
    sizes = np.arange(_FEWEST_POINTS, count - _FEWEST_POINTS + 1, 1 + count // 500)
    n, below = sizes[:, None], (sums[sizes - 1], squares[sizes - 1])

    def score(n: Ints | int, total: Floats, square: Floats) -> Floats:
        return np.asarray(n * (np.log(n) - np.log(square / n - (total / n) ** 2) / 2))

    gains = score(n, *below) + score(count - n, sums[-1] - below[0], squares[-1] - below[1])
    gains -= np.tile(score(count, sums[-1, :width], squares[-1, :width]), 2)
    row, column = divmod(int(np.where(np.isfinite(gains), gains, -np.inf).argmax()), 2 * width)
    return np.asarray(columns[:, column] <= ordered[sizes[row] - 1, column])


def _refitted(points: Floats, shares: Floats, allowed: Floats) -> Mixture | None:
    """None if a component has too few points."""
    sizes = shares.sum(axis=1)
    if not (sizes >= _FEWEST_POINTS / 2).all():
        return None
    kept = shares > _NEGLIGIBLE_WEIGHT
    components = [
        fit_component(points[own], weights[own], allowed) for weights, own in zip(shares, kept, strict=True)
    ]
    if not all(np.isfinite(each.normal.log_volume) for each in components):
        return None
    return Mixture(components, sizes / sizes.sum())


def _responsibilities(mixture: Mixture, points: Floats) -> Floats:
    terms = mixture.log_terms(points)
    return np.exp(terms - _log_sum(terms))


def _log_sum(terms: Floats) -> Floats:
    top = terms.max(axis=0)
    return np.asarray(top + np.log(np.exp(terms - top).sum(axis=0)))
