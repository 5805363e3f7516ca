"""Counts how often each local optimum was reached, which tells whether more are to be expected.

The share of runs that reached an optimum which no other run did estimates the chance that the next run
finds a new one (Good, 1953). Boender and Rinnooy Kan (1987) stop a multistart search on the same counts.
"""

from dataclasses import dataclass, field

import numpy as np

from mixwell.numerics.arrays import Floats, Ints
from mixwell.storage.states import Array

# Optima are told apart by their log densities, which the optimiser finds to better than this.
SAME_VALUE = 2e-3


def group_by_value(values: Floats) -> Ints:
    """A number for each, from 0 for the highest, that is shared by those which are equal."""
    order = np.argsort(-values)
    groups = np.empty(len(values), np.int64)
    groups[order] = np.cumsum(np.diff(values[order], prepend=values[order[:1]]) < -SAME_VALUE)
    return groups


@dataclass(frozen=True)
class Tally:
    values: Array = field(default_factory=lambda: np.empty(0))
    hits: Array = field(default_factory=lambda: np.empty(0))
    runs: int = 0
    """With those that reached no optimum."""

    def adding(self, values: Floats, runs: int) -> "Tally":
        every = np.concatenate([self.values, values])
        groups = group_by_value(every)
        hits = np.bincount(groups, np.concatenate([self.hits, np.ones(len(values))])).astype(float)
        return Tally(every[np.unique(groups, return_index=True)[1]], hits, self.runs + runs)

    @property
    def unseen_share(self) -> float:
        """Among optima that are higher than most runs reach. Those below are mostly runs that stalled."""
        is_high = np.cumsum(self.hits) <= max(self.hits.sum() / 2, 1)
        return float((is_high & (self.hits == 1)).sum() / max(self.runs, 1))
