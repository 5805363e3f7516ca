"""What netCDF's group `posterior_predictive` is drawn from."""

from dataclasses import dataclass

import numpy as np

from mixwell.errors import InputError
from mixwell.model.interface import Model
from mixwell.numerics.arrays import Floats
from mixwell.storage.draws import Draws


@dataclass(frozen=True)
class Replication:
    model: Model
    seed: int
    observed: dict[str, Floats]
    """The outcomes that can be replicated."""

    @staticmethod
    def of(model: Model, draws: Draws, seed: int) -> "Replication":
        """Raises `InputError` with the reason if none can."""
        some, observed, refusals = next(draws.blocks("posterior", 0))[:1], {}, []
        for name in model.outcomes:
            try:
                values = model.replicator(name, some).observed
            except InputError as error:
                refusals.append(error)
            else:
                observed[name] = np.asarray(model.observed.get(name, values))
        if not observed:
            raise refusals[0]
        return Replication(model, seed, observed)
