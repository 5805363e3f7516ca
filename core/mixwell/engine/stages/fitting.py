"""Takes one posterior through its stages: search, warm-up and sampling, as often as the policy asks."""

import time
from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np

from mixwell.engine import policy
from mixwell.engine.posterior import CHAIN_KEY, SEARCH_KEY, Posterior
from mixwell.engine.stages import sampling, warmup, warping
from mixwell.engine.stages.base import OUTPUT_CHARACTERS, Stage, Task, Work
from mixwell.engine.stages.chains import Attempt, ChainStates, DrawTask
from mixwell.engine.stages.checks import Review
from mixwell.engine.stages.results import result_of
from mixwell.engine.stages.search.chain_starts import around_modes, away_from_modes, recentred, reference_for
from mixwell.engine.stages.search.found import Found
from mixwell.engine.stages.search.gibbs_pilots import gibbs_memories
from mixwell.engine.streams import Streams
from mixwell.errors import Problem, SamplingError
from mixwell.inference.adaptation.windows import for_chains
from mixwell.inference.chain import random_state
from mixwell.inference.methods import SPECTRAL_RWM, Method
from mixwell.inference.mixture import Mixture
from mixwell.inference.preconditioner import Preconditioner
from mixwell.inference.warp import Warp
from mixwell.schema.result import Result, Timing
from mixwell.storage.states import AnyKindOf

# An improper posterior gets only a glimpse, by the cheapest method, to show where it runs to.
_GLIMPSE_STEPS = 200
# The multiple of a method's usual warm-up where steps are very cheap.
_CHEAP_WARMUP = 4
# Steps of warm-up, for each dimension and at most, in a walk that takes over another fit's tuning.
_RETUNING_STEPS, _MOST_RETUNING_STEPS = 100, 10_000


@dataclass(frozen=True)
class Fitted:
    result: Result
    attempt: Attempt
    """With the chains' last positions as its starts."""
    chains: list[DrawTask]


@dataclass(frozen=True)
class Fitting(Stage):
    """A whole fit as one stage, whose output is `Fitted`."""

    current: AnyKindOf[Stage]
    timing: Timing = field(
        default_factory=lambda: Timing(compile_seconds=0, sampling_seconds=0, diagnostics_seconds=0)
    )
    output: str = ""

    def conclude(self, posterior: Posterior, tasks: list[Task], streams: Streams) -> Work | Fitted:
        started = time.perf_counter()
        outcome = self.current.conclude(posterior, tasks, streams)
        checking = time.perf_counter() - started if isinstance(outcome, Review) else 0.0
        following: Work | Attempt
        match outcome:
            case Work():
                following = outcome
            case Found():
                following = warping.begin(posterior, outcome) or _first_attempt(posterior, outcome)
            case warping.Warped():
                following = _first_attempt(posterior, outcome.found)
            case warmup.WindowEnded():
                following = _after_window(posterior, outcome)
            case Review():
                assert isinstance(self.current, sampling.Sampling)
                following = _after_draws(posterior, self.current, outcome, tasks, streams)
        fitting = self._adding(posterior, tasks, time.perf_counter() - started - checking, checking)
        if isinstance(following, Work):
            return Work(replace(fitting, current=following.stage), following.tasks)
        assert isinstance(outcome, Review)
        return fitting._ended(posterior, following, outcome, tasks)

    def cut_short(self, posterior: Posterior, tasks: list[Task], streams: Streams) -> Fitted:
        """End at the time limit, with the draws that there are."""
        stage = self.current
        if not isinstance(stage, sampling.Sampling) or min(task.fraction for task in tasks) * stage.draws < 1:
            raise SamplingError(Problem(detail="The job was stopped before every chain had a draw."))
        review, fitting = stage.conclude(posterior, tasks, streams), self._adding(posterior, tasks, 0.0, 0.0)
        ending = policy.Accept if review.findings.converged else policy.GiveUp
        attempt = stage.attempt.noting(ending("The time limit came.").decision)
        return fitting._ended(posterior, attempt, review, tasks)

    def _ended(self, posterior: Posterior, attempt: Attempt, review: Review, tasks: list[Task]) -> Fitted:
        chains = cast(list[DrawTask], tasks)
        result = result_of(posterior, attempt, review, self.timing, self.output)
        result.tuning.thin = chains[0].chain.window.thin  # Inherited chains keep their own.
        return Fitted(result, attempt, chains)

    def _adding(self, posterior: Posterior, tasks: list[Task], seconds: float, checking: float) -> "Fitting":
        """With the time that a round took, and what the model printed in it."""
        timing = Timing(
            compile_seconds=self.timing.compile_seconds,
            sampling_seconds=self.timing.sampling_seconds + seconds + sum(task.seconds for task in tasks),
            diagnostics_seconds=self.timing.diagnostics_seconds + checking,
        )
        printed = "".join([self.output, *(task.output for task in tasks), posterior.model.take_output()])
        return replace(self, timing=timing, output=printed[:OUTPUT_CHARACTERS])


def _first_attempt(posterior: Posterior, found: Found) -> Work:
    if found.flat_towards is not None:
        glimpse = Attempt(found, SPECTRAL_RWM.name, Mixture.of_one(found.preconditioner), (_GLIMPSE_STEPS,))
        return _set_off(posterior, glimpse)
    method, decisions = posterior.method, []
    if method is None:
        choice = policy.first_method(_survey(posterior, found))
        method, decisions = choice.method, [choice.decision]
    is_tuned = found.tuned_by is not None and method.fits_the_posterior
    if is_tuned and not method.windows:
        windows: tuple[int, ...] = (
            min(_RETUNING_STEPS * (posterior.model.dimension + 1), _MOST_RETUNING_STEPS),
        )
    elif is_tuned or not method.fits_the_posterior:
        windows = warmup.windows_for(posterior, method, 1)
    elif not found.at_modes:
        windows = warmup.windows_for(posterior, method, policy.COLD_WARMUP)
    else:
        cheap = (
            found.preconditioner.step_cost(posterior.search_density(found.centring)) < method.cheap_step_cost
        )
        windows = warmup.windows_for(posterior, method, _CHEAP_WARMUP if cheap else 1)
    attempt = Attempt(
        found, method.name, _first_mixture(posterior, found, method), windows, decisions=tuple(decisions)
    )
    return _set_off(posterior, attempt, found.step_size if found.tuned_by == method.name else None)


def _survey(posterior: Posterior, found: Found) -> policy.Survey:
    return policy.Survey(
        dimension=posterior.model.dimension,
        cost=posterior.search_density(found.centring).cost,
        suits_gradients=found.suits_gradients(posterior),
        keeps_proposals=posterior.sampler.keep_proposals,
        modes=len(found.modes),
        is_highest_at_a_wall=found.is_highest_at_a_wall,
        can_recentre=bool(len(found.centring)) and not posterior.moves_whole_numbers,
        at_modes=found.at_modes,
        has_heavy_tail=found.has_heavy_tail,
        too_many_modes=found.ended == "too_many_modes",
        moves_whole_numbers=posterior.moves_whole_numbers,
        is_subsampled=posterior.search_density(found.centring).remainder is not None,
    )


def _first_mixture(posterior: Posterior, found: Found, method: Method) -> Mixture:
    if method.crosses_modes == "by_tempering":
        return Mixture.of_one(reference_for(posterior, found))
    jumps = method.crosses_modes == "by_jumps" and found.at_modes and len(found.modes) > 1
    return found.mixture if jumps else Mixture.of_one(found.preconditioner)


def _set_off(posterior: Posterior, attempt: Attempt, step_size: float | None = None) -> Work:
    """Start new chains from the search's starts."""
    sampler, restarts = posterior.sampler, attempt.restarts
    step_size = step_size or (None if restarts else sampler.step_size)
    step_size = step_size or attempt.method.kernel.first_step_size(posterior.model.dimension)
    states = [random_state(posterior.seed, CHAIN_KEY, restarts, n) for n in range(sampler.chains)]
    starts, step_sizes = attempt.found.starts, np.full(sampler.chains, step_size)
    memories = (
        gibbs_memories(posterior, starts, sum(attempt.windows[:-1]))
        if attempt.method.kernel.moves_whole_numbers
        else None
    )
    return _go_on(posterior, attempt, ChainStates(starts, step_sizes, states, memories))


def _go_on(posterior: Posterior, attempt: Attempt, chains: ChainStates) -> Work:
    """The next window of warm-up or, after the last, the kept draws."""
    if attempt.windows:
        return warmup.next_window(posterior, attempt, chains)
    glimpse = attempt.found.flat_towards is not None and posterior.sampler.draws is None
    draws = _GLIMPSE_STEPS if glimpse else sampling.first_draws(posterior, attempt.method)
    return sampling.begin(posterior, attempt, chains, draws)


def _situation(
    posterior: Posterior, attempt: Attempt, earlier: tuple[policy.Progress, ...] = ()
) -> policy.Situation:
    sampler = posterior.sampler
    return policy.Situation(
        method=attempt.method,
        automatic=posterior.method is None and not attempt.inherited_draws,
        chains=sampler.chains,
        target_ess=sampler.target_ess,
        first_draws=max(sampling.first_draws(posterior, attempt.method), attempt.inherited_draws),
        most_draws=sampler.draws or sampling.storable_draws(posterior),
        caution=attempt.caution,
        restarts=attempt.restarts,
        survey=_survey(posterior, attempt.found),
        earlier=earlier,
    )


def _after_window(posterior: Posterior, ended: warmup.WindowEnded) -> Work:
    attempt, chains, sampler = ended.attempt, ended.chains, posterior.sampler
    first_at_mode = attempt.windows_done == 1 and not attempt.restarts and attempt.found.at_modes
    by_default = len(attempt.found.modes) == 1 and sampler.step_size is None and not sampler.init
    step_size = ended.largest_step_size if first_at_mode and by_default else None
    action = policy.after_window(
        _situation(posterior, attempt), unsuited=ended.unsuited, step_size_at_mode=step_size
    )
    if isinstance(action, policy.Restart):
        found = away_from_modes(posterior, attempt.found, posterior.rng(SEARCH_KEY))
        return _restart(posterior, attempt, action, found, _first_mixture(posterior, found, action.method))
    if isinstance(action, policy.Switch):
        # The first window's work is done.
        method, fixed = action.method, sampler.warmup is not None
        windows = attempt.windows if fixed else for_chains(method.windows[1:], sampler.chains)
        attempt = replace(attempt.noting(action.decision), method_name=method.name, windows=windows)
        step_size = method.kernel.first_step_size(posterior.model.dimension)
        chains = replace(chains, step_sizes=np.full(sampler.chains, step_size), memories=None)
    return _go_on(posterior, attempt, chains)


def _after_draws(
    posterior: Posterior, stage: sampling.Sampling, review: Review, tasks: list[Task], streams: Streams
) -> Work | Attempt:
    """More work, or the attempt as it ended."""
    attempt, findings = stage.attempt, review.findings
    action = policy.after_draws(_situation(posterior, attempt, stage.earlier), findings)
    if isinstance(action, policy.Extend):
        earlier = (*stage.earlier, policy.Progress(findings.draws, findings.ess))
        return sampling.extend(
            sampling.Sampling(attempt.noting(action.decision), action.draws, earlier), tasks
        )
    found = replace(attempt.found, starts=review.positions)
    if not isinstance(action, policy.Restart):
        return replace(attempt.noting(action.decision), found=found)
    for group in ("posterior", "sample_stats"):
        streams.discard(group, len(tasks))
    mixture = attempt.mixture
    if action.method.crosses_modes != attempt.method.crosses_modes:
        mixture = _first_mixture(posterior, found, action.method)
    elif action.start == "at_modes":
        found = around_modes(posterior, found, posterior.rng(SEARCH_KEY))
        mixture = _first_mixture(posterior, found, action.method)
    elif action.start == "recentred":
        found = recentred(posterior, found)
        sds = np.sqrt(attempt.preconditioner.variances())
        mixture = Mixture.of_one(Preconditioner.diagonal(found.starts.mean(axis=0), sds))
    return _restart(posterior, attempt, action, found, mixture)


def _restart(
    posterior: Posterior, old: Attempt, action: policy.Restart, found: Found, mixture: Mixture
) -> Work:
    attempt = replace(
        old.noting(action.decision),
        # A warp belongs with the preconditioner that was learnt under it.
        found=found if mixture is old.mixture else replace(found, warp=Warp()),
        method_name=action.method.name,
        mixture=mixture,
        windows=warmup.windows_for(posterior, action.method, action.warmup_length),
        caution=action.caution,
        windows_done=0,
        steps_done=0,
    )
    return _set_off(posterior, attempt)
