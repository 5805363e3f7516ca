"""Separate modes, each with a preconditioner and a weight of its own."""

from dataclasses import dataclass

import numpy as np

from mixwell.inference.preconditioner import Preconditioner
from mixwell.numerics.arrays import Floats, Ints
from mixwell.storage.states import Array

DEGREES_OF_FREEDOM = 8.0
"""Each mode takes responsibility for positions as Student's t would, and so keeps its own long tail."""


@dataclass(frozen=True)
class Mixture:
    """The weights need only be rough. They guide jumps, and never change the posterior."""

    components: tuple[Preconditioner, ...]
    log_weights: Array

    @staticmethod
    def of_one(preconditioner: Preconditioner) -> "Mixture":
        return Mixture((preconditioner,), np.zeros(1))

    @property
    def weights(self) -> Floats:
        return np.asarray(np.exp(self.log_weights - np.logaddexp.reduce(self.log_weights)))

    def positions(self, z: Floats, labels: Floats) -> Floats:
        """Each row of `z` is whitened by the component that its label names."""
        if len(self.components) == 1:
            return self.components[0].positions(z)
        positions = np.empty_like(z)
        for label in np.unique(labels):
            positions[labels == label] = self.components[int(label)].positions(z[labels == label])
        return positions

    def labels(self, positions: Floats) -> Ints:
        """The component most responsible for each."""
        power = (DEGREES_OF_FREEDOM + positions.shape[1]) / 2
        with np.errstate(over="ignore"):
            densities = [
                weight
                - each.log_volume
                - power * np.log1p((each.whiten(positions) ** 2).sum(axis=1) / DEGREES_OF_FREEDOM)
                for each, weight in zip(self.components, self.log_weights, strict=True)
            ]
        return np.asarray(np.argmax(densities, axis=0))
