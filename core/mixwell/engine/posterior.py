"""One posterior to sample: a model, the settings, and the criteria that the draws must meet."""

from functools import cached_property

import numpy as np

from mixwell.engine.findings import Criteria
from mixwell.engine.groups import per_column
from mixwell.engine.policy import TEMPER_FIRST, Survey
from mixwell.inference.methods import METHODS, Method
from mixwell.model.graph_model import GraphModel
from mixwell.model.interface import Model, Resampler
from mixwell.model.normal.model import integrated
from mixwell.model.summed_model import summed
from mixwell.model.tall.model import subsampled
from mixwell.numerics.arrays import Flags, Floats
from mixwell.numerics.density import Density
from mixwell.schema.limits import Limits
from mixwell.schema.spec import BAG_DRAWS, BaggingSpec, SamplerSpec
from mixwell.storage.draws import Packing

# The first key of each random number generator that is spawned from the seed.
SEARCH_KEY, CHAIN_KEY, VALUES_KEY, BAG_KEY, SCOUT_KEY, REFIT_KEY, WARP_KEY = range(7)

_FAIR_COIN_SD = 0.5

# A bag is one short chain. The pool's error comes mostly from the number of bags.
_BAG_ESS = 100
_BAG_CRITERIA = Criteria(
    max_r_hat=1.05,
    max_divergent_share=0.01,
    needs_tail_ess=False,
    least_draws=BAG_DRAWS,
    search_effort=0.05,
    needs_light_modes=False,
    weighing_slack=3,
    round_trips=20,
)


def spawn_seed(seed: int, *key: int) -> int:
    return int(np.random.SeedSequence(seed, spawn_key=key).generate_state(1, np.uint64)[0]) >> 11


def as_sampled(model: Model, sampler: SamplerSpec, *, may_subsample: bool = False) -> Model:
    """With whole numbers summed out and normal effects integrated out, unless the method is to move them."""
    model = model.prior() if model.prior_only else model
    method = METHODS.get(sampler.method)
    moves_them = method is not None and (method.kernel.moves_whole_numbers or method.kernel.is_random_walk)
    if moves_them or sampler.keep_proposals:
        return model

    def reduced(text: Model) -> Model:
        text = summed(integrated(text))
        return subsampled(text) if may_subsample and not method and sampler.warmup is None else text

    if isinstance(model, GraphModel):
        return reduced(model)
    from mixwell.frontends.stan.translated import translated

    return translated(model, reduced)


class Posterior:
    def __init__(
        self,
        model: Model,
        sampler: SamplerSpec,
        limits: Limits,
        bagging: BaggingSpec | None = None,
        criteria: Criteria | None = None,
    ) -> None:
        assert sampler.seed is not None
        self.warnings = model.warnings
        """Of how the model was built."""
        model = as_sampled(model, sampler, may_subsample=True)
        self.model, self.sampler, self.limits, self.seed = model, sampler, limits, sampler.seed
        self.bagging, self.criteria = bagging, criteria or Criteria()
        self.width = sum(variable.size for variable in model.variables)
        self.packing = Packing(model.variables)
        self.method = METHODS.get(sampler.method)
        """None for `auto`."""
        self.is_smooth = model.has_gradient and not model.has_steps
        """Whether an optimiser can find its modes."""
        self.uses_gradient = (
            self.method.kernel.uses_gradient if self.method else self.is_smooth and not sampler.keep_proposals
        )
        """Whether the chains need a finite gradient where they start."""
        self._densities: dict[bool, tuple[bytes, Density]] = {}
        self._bag: tuple[int, Posterior] | None = None

    @cached_property
    def circular_columns(self) -> Flags:
        return per_column(self.model.variables, lambda variable: variable.circular)

    @cached_property
    def parameter_columns(self) -> Flags:
        return per_column(self.model.variables, lambda variable: variable.kind == "parameter")

    @cached_property
    def checked_columns(self) -> Flags:
        """Those that must converge."""
        return per_column(self.model.variables, lambda variable: variable.kind != "generated")

    @cached_property
    def least_sds(self) -> Floats:
        """By column. Errors in an sd are judged against no less, so that a certain whole number passes."""
        return np.where(per_column(self.model.variables, lambda v: v.dtype != "float"), _FAIR_COIN_SD, 0.0)

    @cached_property
    def moves_whole_numbers(self) -> bool:
        """Whether the first method will. It is settled before the search, whose pilot chains do too."""
        model, whole = self.model, self.model.whole_numbers
        if self.method or model.has_gradient or not whole.reals_are_smooth or self.sampler.keep_proposals:
            return self.method is not None and self.method.kernel.moves_whole_numbers
        cost = self.density(model.first_centring, gradient=True).cost
        return not (whole.are_few_and_wide and Survey(model.dimension, cost).can_temper(TEMPER_FIRST))

    def compile(self) -> None:
        """Build now what the search would on first use."""
        self.search_density(self.model.first_centring)
        _ = self.model.form

    def density(self, centring: Floats, *, gradient: bool) -> Density:
        if self._densities.get(gradient, (None,))[0] != centring.tobytes():
            self._densities[gradient] = centring.tobytes(), self.model.density(centring, gradient=gradient)
        return self._densities[gradient][1]

    def search_density(self, centring: Floats) -> Density:
        """The search follows the gradient wherever there is one, whichever method then samples."""
        return self.density(centring, gradient=self.model.has_gradient or self.moves_whole_numbers)

    def thin(self, method: Method) -> int:
        """Where nothing was asked for, a walk stores a draw every d steps, since more would add little."""
        sampler, d = self.sampler, self.model.dimension
        left_open = self.method is None and sampler.draws is None and not sampler.keep_proposals
        return max(sampler.thin, min(d, method.kernel.steps_per_draw(d)) if left_open else 1)

    def rng(self, *key: int) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=key))

    def spawn_seed(self, *key: int) -> int:
        return spawn_seed(self.seed, *key)

    @cached_property
    def resampler(self) -> Resampler:
        assert self.bagging is not None
        return self.model.resampler(self.bagging.by)

    @property
    def bag_size(self) -> int:
        assert self.bagging is not None
        return self.bagging.sample_size or self.resampler.units

    def bag(self, number: int) -> "Posterior":
        """That of one bootstrap sample."""
        if self._bag is None or self._bag[0] != number:
            model = self.resampler.bag(self.rng(BAG_KEY, number), self.bag_size)
            sampler = SamplerSpec(
                method=self.sampler.method,
                chains=1,
                thin=self.sampler.thin,
                search=self.sampler.search,
                seed=self.spawn_seed(BAG_KEY, number, 0),
                step_size=self.sampler.step_size,
                target_accept=self.sampler.target_accept,
                target_ess=_BAG_ESS,
            )
            self._bag = number, Posterior(model, sampler, self.limits, criteria=_BAG_CRITERIA)
        return self._bag[1]
