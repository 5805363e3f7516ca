"""The affine map under which the posterior is as near to a standard normal as warm-up could make it.

Every kernel moves in its *whitened* coordinates. So it is both the metric (inverse mass matrix) of the
Hamiltonian methods and the proposal's covariance in the spectral random walk.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from mixwell.numerics.arrays import Floats
from mixwell.numerics.density import Density
from mixwell.storage.states import Array


@dataclass(frozen=True)
class Preconditioner:
    """position = centre + scale × (z, stretched by `lengths` along the orthonormal rows of `axes`).

    With no axes the preconditioner is diagonal, with a few it has low rank, and with all it is dense.
    """

    centre: Array
    scale: Array
    axes: Array
    lengths: Array

    def __post_init__(self) -> None:
        # Products round by the layout in memory, which must be the same after a checkpoint.
        object.__setattr__(self, "axes", np.ascontiguousarray(self.axes))

    @staticmethod
    def diagonal(centre: Floats, scale: Floats | float = 1.0) -> "Preconditioner":
        return Preconditioner(centre, scale * np.ones(len(centre)), np.empty((0, len(centre))), np.empty(0))

    @staticmethod
    def identity(dimension: int) -> "Preconditioner":
        return Preconditioner.diagonal(np.zeros(dimension))

    @property
    def dimension(self) -> int:
        return len(self.centre)

    @property
    def kind(self) -> Literal["isotropic", "diagonal", "low_rank", "dense"]:
        if len(self.axes):
            return "dense" if 2 * len(self.axes) > len(self.scale) else "low_rank"
        return "isotropic" if (self.scale == 1).all() else "diagonal"

    @cached_property
    def log_volume(self) -> float:
        return float(np.log(self.scale).sum() + np.log(self.lengths).sum())

    def step_cost(self, density: Density) -> float:
        """Operations in one evaluation of the density in these coordinates, with a kernel's own."""
        return density.cost + 300 + density.dimension * (20 + 6 * len(self.axes))

    def moved_to(self, centre: Floats) -> "Preconditioner":
        return Preconditioner(centre, self.scale, self.axes, self.lengths)

    def offsets(self, z: Floats) -> Floats:
        return self.scale * self._stretch(z, self.lengths)

    def positions(self, z: Floats) -> Floats:
        return self.centre + self.offsets(z)

    def whiten(self, positions: Floats) -> Floats:
        return self._stretch((positions - self.centre) / self.scale, 1 / self.lengths)

    def whitened_gradients(self, gradients: Floats) -> Floats:
        return self._stretch(gradients * self.scale, self.lengths)

    def position_gradients(self, whitened_gradients: Floats) -> Floats:
        return self._stretch(whitened_gradients, 1 / self.lengths) / self.scale

    def variances(self) -> Floats:
        return np.asarray(self.scale**2 * np.maximum(1 + (self.lengths**2 - 1) @ self.axes**2, 1e-16))

    def _stretch(self, vectors: Floats, factors: Floats) -> Floats:
        return vectors + (vectors @ self.axes.T * (factors - 1)) @ self.axes if len(factors) else vectors
