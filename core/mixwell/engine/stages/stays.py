"""The tally of a chain's stays in each mode."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mixwell.inference.mixture import Mixture
from mixwell.numerics.arrays import Floats
from mixwell.storage.states import Array


@dataclass(frozen=True)
class Stays:
    """Each array has an entry for each mode. A tour ends on entering or leaving the first mode."""

    modes: Mixture
    draws: Array
    arrivals: Array
    """Draws that followed one in another mode."""
    squared_draws: Array
    """Squared within each tour, and summed."""
    draws_this_tour: Array
    last_mode: int | None = None

    @staticmethod
    def none(modes: Mixture) -> "Stays":
        zeros = np.zeros(len(modes.components))
        return Stays(modes, draws=zeros, arrivals=zeros, squared_draws=zeros, draws_this_tour=zeros)

    @staticmethod
    def pooled(chains: Sequence["Stays"], shares: Floats) -> "Stays":
        """Of each chain, only a share counts."""
        return replace(
            chains[0],
            draws=shares @ [stays.draws for stays in chains],
            arrivals=np.floor(shares @ [stays.arrivals for stays in chains]),
            squared_draws=shares @ [stays.squared_draws for stays in chains],
        )

    def adding(self, positions: Floats) -> "Stays":
        """With the chain's next draws."""
        labels, modes = self.modes.labels(positions), len(self.draws)
        before = np.r_[labels[0] if self.last_mode is None else self.last_mode, labels[:-1]]
        tours = np.cumsum((labels == 0) != (before == 0))
        pairs, counts = np.unique(tours * modes + labels, return_counts=True)
        earlier = self.draws_this_tour[pairs % modes] * (pairs < modes)
        squares = np.bincount(pairs % modes, (earlier + counts) ** 2 - earlier**2, modes)
        latest = np.bincount(labels[tours == tours[-1]], minlength=modes)
        return Stays(
            self.modes,
            draws=self.draws + np.bincount(labels, minlength=modes),
            arrivals=self.arrivals + np.bincount(labels[labels != before], minlength=modes),
            squared_draws=self.squared_draws + squares,
            draws_this_tour=latest + self.draws_this_tour * (tours[-1] == 0),
            last_mode=int(labels[-1]),
        )

    @property
    def effective_arrivals(self) -> Floats:
        """Kish's effective count. A chain that wanders among light modes arrives often, but on one tour."""
        return np.minimum(self.arrivals, np.maximum(self.draws**2 / np.maximum(self.squared_draws, 1), 1))
