"""Between a sampler's positions and the program's own, under a centring: each row's Q, and then its h."""

from collections.abc import Iterator, Sequence

import numpy as np

from mixwell.frontends.stan.centring.rows import Gradient, Rows
from mixwell.numerics.arrays import Floats

_MOST_POSITIONS, _RANDOM_DIRECTIONS = 4, 4
# In prior sds, and at most outright.
_STEP = 1e-3
# Below this, rounding in the prior's part of the gradient would hide the rest.
_LEAST_SD = 1e-3


class Coordinates:
    def __init__(self, hierarchies: Sequence[Rows], gradient: Gradient) -> None:
        self.hierarchies, self._gradient = hierarchies, gradient
        self.non_centred = np.zeros(2 * sum(len(rows.coordinates) for rows in hierarchies))

    @np.errstate(all="ignore")
    def to_program(self, positions: Floats, centring: Floats) -> Floats:
        x = positions.copy()
        for rows, q, h in self._each(centring):
            centre, spread = _conditional(rows, x, q, h)
            x[..., rows.coordinates] = centre + spread * positions[..., rows.coordinates]
        return x

    @np.errstate(all="ignore")
    def from_program(self, x: Floats, centring: Floats) -> Floats:
        positions = x.copy()
        for rows, q, h in self._each(centring):
            centre, spread = _conditional(rows, x, q, h)
            positions[..., rows.coordinates] = (x[..., rows.coordinates] - centre) / spread
        return positions

    @np.errstate(all="ignore")
    def centredness(self, x: Floats, centring: Floats) -> dict[str, float]:
        shares = dict[str, list[float]]()
        for rows, q, _ in self._each(centring):
            shares.setdefault(rows.name, []).extend(1 - 1 / (1 + q * rows.sds(x) ** 2))
        return {name: float(np.mean(each)) for name, each in shares.items()}

    @np.errstate(all="ignore")
    def estimate(self, x: Floats) -> Floats:
        """From the curvature and slope of all but each row's own prior, at the program's positions."""
        x = x[np.linspace(0, len(x) - 1, min(len(x), _MOST_POSITIONS)).astype(np.int64)]
        rng, estimates = np.random.default_rng(0), []
        for rows in self.hierarchies:
            here, own = x.copy(), rows.coordinates
            too_low = np.minimum(np.log(rows.sds(x).min(axis=1) / _LEAST_SD), 0)
            here[:, rows.scale] -= too_low / rows.power
            # Couplings between rows cancel where they move at random.
            signs = rng.choice([-1.0, 1.0], (_RANDOM_DIRECTIONS, 1, len(own)))
            steps = _STEP * signs * np.minimum(rows.sds(here), 1)
            moved = np.tile(here, (1 + len(steps), 1, 1))
            moved[1:, :, own] += steps
            gradients = self._gradient(moved.reshape(-1, x.shape[1])).reshape(moved.shape)[..., own]
            slopes = gradients + (moved[..., own] - rows.means(moved)) / rows.sds(moved) ** 2
            q = np.maximum(((slopes[0] - slopes[1:]) / steps).mean(axis=(0, 1)), 0)
            both = np.array([q, (slopes[0] + q * here[:, own]).mean(axis=0)])
            estimates.append(np.where(np.isfinite(both).all(axis=0) & (q > 0), both, 0))
        return np.hstack(estimates).ravel()

    def _each(self, centring: Floats) -> Iterator[tuple[Rows, Floats, Floats]]:
        start, (q, h) = 0, centring.reshape(2, -1)
        for rows in self.hierarchies:
            own = slice(start, start := start + len(rows.coordinates))
            yield rows, q[own], h[own]


def _conditional(rows: Rows, x: Floats, q: Floats, h: Floats) -> tuple[Floats, Floats]:
    """The mean and sd that the rows would have, if the rest of the density were as the centring says."""
    sds = rows.sds(x)
    share = 1 / (1 + q * sds**2)
    return share * (rows.means(x) + h * sds**2), sds * np.sqrt(share)
