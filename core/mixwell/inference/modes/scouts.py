"""Scouts: they look for thin regions far from the draws, which may hold much of a variance and no mode.

Random walks on a heated density (Kirkpatrick, Gelatt and Vecchi, 1983) reach such regions often. Population
Monte Carlo (Cappé, Guillin, Marin and Robert, 2004) then weighs what they found.
"""

import math
from collections.abc import Callable

import numpy as np

from mixwell.inference.target import values_at
from mixwell.numerics.arrays import Floats
from mixwell.numerics.density import Density

SCOUTS = 128
MOST_DIMENSIONS = 12
"""Importance sampling fails in more."""
# The powers of the density in each sweep over the coordinates, on the way out and on the way back.
_HEATING, _COOLING = np.geomspace(1, 0.02, 13)[1:], np.repeat([0.05, 0.1, 0.2, 0.4, 0.7, 1.0], 2)
# Steps are of three kinds: local; up to e⁶ times as long; and stretching the distance from the centre.
_LONG_SHARE, _LOG_LONGEST, _STRETCH_SHARE, _LOG_STRETCH_SD = 0.25, 6.0, 0.25, 2.0
_ROUNDS, _PROPOSALS, _KERNELS = 3, 768, 32
# A kernel is Student's t in each coordinate, with this share of the sd of the kernels' centres.
_DEGREES_OF_FREEDOM, _LOG_T_AT_ZERO, _BANDWIDTH = 4, math.log(3 / 8), 0.4
_NEIGHBOUR = 3

Importance = Callable[[Floats], Floats]
"""How much each position would add to a variance; 0 unless it is far from the draws."""


def evaluations(dimension: int) -> int:
    return SCOUTS * (len(_HEATING) + len(_COOLING)) * dimension + _ROUNDS * _PROPOSALS


class Scouts:
    """`draws` are distinct positions from the posterior, and vary in every coordinate."""

    def __init__(self, density: Density, draws: Floats, rng: np.random.Generator) -> None:
        self._density, self._draws, self._rng = density, draws, rng
        low, self._centre, high = np.quantile(draws, [0.16, 0.5, 0.84], axis=0)
        self._sds = (high - low) / 2

    def heated(self) -> Floats:
        """In a heavy tail they spread over many orders of magnitude."""
        positions = self._rng.choice(self._draws, SCOUTS)
        values = values_at(self._density, positions)
        for power in _HEATING:
            positions, values = self._sweep(positions, values, power)
        return positions

    def along_axes(self, length: float) -> Floats:
        """Positions this far out along each coordinate, both ways; in sds where those exceed 1."""
        offsets = np.diag(length * np.maximum(self._sds, 1))
        return np.asarray(self._centre + np.vstack([offsets, -offsets]))

    def weigh(self, positions: Floats, importance: Importance) -> tuple[Floats, Floats]:
        """Positions around those of some far scouts, and the posterior probability that each stands for."""
        # Few get very far, where a small island can hold the variance. So more set out from those.
        distances = np.sqrt(np.nan_to_num(importance(positions)))
        positions = np.vstack([positions, self._rng.choice(positions, SCOUTS, p=distances / distances.sum())])
        values, importances = values_at(self._density, positions), importance(positions)
        for power in _COOLING:
            moved, moved_values = self._sweep(positions, values, power)
            # They cool towards density times importance, or they would all drift back to the bulk's edge.
            reached = importance(moved)
            kept = reached > importances * self._rng.random(len(moved))
            positions[kept], values[kept], importances[kept] = moved[kept], moved_values[kept], reached[kept]
        log_masses = values + np.log(importances)
        rounds = []
        for _ in range(_ROUNDS):
            chosen = np.argsort(-log_masses - self._rng.gumbel(size=len(log_masses)))[:_KERNELS]
            positions, log_weights = self._around(positions[chosen])
            log_masses = log_weights + np.log(importance(positions))
            rounds.append((positions, log_weights))
        # The first round only places the kernels.
        positions, log_weights = map(np.concatenate, zip(*rounds[1:], strict=True))
        return positions, np.exp(log_weights - self._log_total_mass()) / (_ROUNDS - 1)

    def _sweep(self, positions: Floats, values: Floats, power: float) -> tuple[Floats, Floats]:
        """A Metropolis–Hastings step in each coordinate."""
        rng, shape = self._rng, positions.shape[::-1]
        kinds, normals = rng.random(shape), rng.standard_normal(shape)
        lengths = np.exp(_LOG_LONGEST * rng.random(shape) * (kinds < _LONG_SHARE))
        stretches = kinds > 1 - _STRETCH_SHARE
        steps = 2 * self._sds[:, None] / math.sqrt(power) * lengths * normals * ~stretches
        log_factors = _LOG_STRETCH_SD * normals * stretches
        for i, (step, log_factor) in enumerate(zip(steps, log_factors, strict=True)):
            moved = positions.copy()
            moved[:, i] += step + (moved[:, i] - self._centre[i]) * np.expm1(log_factor)
            moved_values = values_at(self._density, moved)
            accepted = np.log(rng.random(len(moved))) < power * (moved_values - values) + log_factor
            positions = np.where(accepted[:, None], moved, positions)
            values = np.where(accepted, moved_values, values)
        return positions, values

    def _around(self, centres: Floats) -> tuple[Floats, Floats]:
        """Draws from kernels at these centres, and the log of the mass that each stands for."""
        widths = _BANDWIDTH * np.maximum(centres.std(axis=0), self._sds)
        noise = self._rng.standard_t(_DEGREES_OF_FREEDOM, (_PROPOSALS, len(widths)))
        positions = np.resize(centres, noise.shape) + widths * noise
        spreads = 1 + ((positions.T[:, None] - centres.T[..., None]) / widths[:, None, None]) ** 2 / 4
        kernels = spreads.prod(axis=0) ** (-(_DEGREES_OF_FREEDOM + 1) / 2)
        log_proposal = np.log(_PROPOSALS * kernels.mean(axis=0)) + (_LOG_T_AT_ZERO - np.log(widths)).sum()
        return positions, values_at(self._density, positions) - log_proposal

    def _log_total_mass(self) -> float:
        """The mean log density plus the entropy, which neighbours' distances give (Kozachenko–Leonenko)."""
        count, d = self._draws.shape
        standard = (self._draws - self._draws.mean(axis=0)) / self._sds
        whitened, sizes, _ = np.linalg.svd(standard, full_matrices=False)
        squares = (whitened**2).sum(axis=1)
        distances = np.partition(squares[:, None] + squares - 2 * whitened @ whitened.T, _NEIGHBOUR)
        log_balls = d / 2 * np.log(math.pi * distances[:, _NEIGHBOUR]).mean() - math.lgamma(d / 2 + 1)
        entropy = log_balls + math.log((count - 0.5) / (_NEIGHBOUR - 0.5)) + np.log(sizes * self._sds).sum()
        return float(values_at(self._density, self._draws).mean() + entropy)
