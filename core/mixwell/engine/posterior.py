"""One posterior to sample: a model, the settings, and the standard that the draws must meet."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mixwell.engine.groups import per_column
from mixwell.model.interface import Model
from mixwell.numerics.arrays import Flags, Floats
from mixwell.numerics.density import Density
from mixwell.schema.limits import Limits
from mixwell.schema.spec import LEAST_DRAWS, WALKS, SamplerSpec

# The first key of each random stream that is spawned from the seed.
SEARCH_STREAM, CHAIN_STREAM, VALUES_STREAM, BAG_STREAM = range(4)


@dataclass(frozen=True)
class Standard:
    max_r_hat: float = 1.01
    max_divergent_share: float = 0.001
    needs_tail_ess: bool = True
    least_draws: int = LEAST_DRAWS
    climbs: int = 16
    """How hard to look for other modes."""


class Posterior:
    def __init__(
        self, model: Model, sampler: SamplerSpec, limits: Limits, standard: Standard | None = None
    ) -> None:
        assert sampler.seed is not None
        self.model, self.sampler, self.limits, self.seed = model, sampler, limits, sampler.seed
        self.standard = standard or Standard()
        self.width = sum(variable.size for variable in model.variables)
        self.walks = sampler.method in WALKS or (
            sampler.method == "auto" and (model.has_jumps or sampler.keep_proposals)
        )
        left_open = sampler.method == "auto" and sampler.draws is None and not sampler.keep_proposals
        self.thin = max(sampler.thin, model.dimension if self.walks and left_open else 1)
        """A walk needs about d steps for a draw worth storing."""
        self._bound: tuple[bytes, Density] | None = None

    @cached_property
    def parameter_columns(self) -> Flags:
        return per_column(self.model.variables, lambda variable: variable.kind == "parameter")

    @cached_property
    def checked_columns(self) -> Flags:
        """Those that must converge."""
        return per_column(self.model.variables, lambda variable: variable.kind != "generated")

    def density(self, centring: Floats) -> Density:
        if self._bound is None or self._bound[0] != centring.tobytes():
            self._bound = centring.tobytes(), self.model.density(centring, gradient=not self.walks)
        return self._bound[1]

    def rng(self, *key: int) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=key))

    def spawn_seed(self, *key: int) -> int:
        return int(np.random.SeedSequence(self.seed, spawn_key=key).generate_state(1, np.uint64)[0]) >> 11
