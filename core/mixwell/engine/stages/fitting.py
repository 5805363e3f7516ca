"""Takes one posterior through its stages: search, warm-up and sampling, as often as the policy asks."""

import time
from dataclasses import dataclass, field, replace

import numpy as np

from mixwell.engine import policy
from mixwell.engine.posterior import CHAIN_STREAM, SEARCH_STREAM, Posterior
from mixwell.engine.stages import sampling, warmup
from mixwell.engine.stages.base import OUTPUT_CHARACTERS, Stage, Task, Work
from mixwell.engine.stages.chains import Attempt, ChainStates
from mixwell.engine.stages.checks import Review
from mixwell.engine.stages.results import result_of
from mixwell.engine.stages.starts import Found, around_modes, away_from_modes
from mixwell.engine.streams import Streams
from mixwell.engine.warnings import notice
from mixwell.errors import Problem, SamplingError
from mixwell.inference.adaptation.windows import for_chains
from mixwell.inference.chain import random_state
from mixwell.inference.methods import SPECTRAL_RWM
from mixwell.inference.preconditioner import Preconditioner
from mixwell.schema.result import Result, Timing
from mixwell.storage.states import AnyKindOf

# An improper posterior gets only a glimpse, by the cheapest method, to show where it runs to.
_GLIMPSE_STEPS = 200
# Multiples of a method's usual warm-up: for chains that start far from any mode, and for very cheap steps.
_COLD_WARMUP, _CHEAP_WARMUP = 2, 4
# Steps of warm-up, for each dimension and at most, in a walk that takes over another fit's tuning.
_RETUNING_STEPS, _MOST_RETUNING_STEPS = 100, 10_000
# Chains whose mean log densities differ by this, and this for each dimension, are in different modes.
_DENSITY_GAP, _DENSITY_GAP_PER_DIMENSION = 10, 5


@dataclass(frozen=True)
class Fitted:
    result: Result
    attempt: Attempt
    """With the chains' last positions as its starts."""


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
                following = _first_attempt(posterior, outcome)
            case warmup.WindowEnded():
                following = _after_window(posterior, outcome)
            case Review():
                assert isinstance(self.current, sampling.Sampling)
                following = _after_draws(posterior, self.current, outcome, tasks, streams)
        fitting = self._adding(posterior, tasks, time.perf_counter() - started - checking, checking)
        if isinstance(following, Work):
            return Work(replace(fitting, current=following.stage), following.tasks)
        assert isinstance(outcome, Review)
        return Fitted(result_of(posterior, following, outcome, fitting.timing, fitting.output), following)

    def cut_short(self, posterior: Posterior, tasks: list[Task], streams: Streams) -> Fitted:
        """End at the time limit, with the draws that there are."""
        stage = self.current
        if not isinstance(stage, sampling.Sampling) or min(task.fraction for task in tasks) * stage.draws < 1:
            raise SamplingError(Problem(detail="The job was stopped before every chain had a draw."))
        review, fitting = stage.conclude(posterior, tasks, streams), self._adding(posterior, tasks, 0.0, 0.0)
        ending = policy.Accept if review.findings.converged else policy.GiveUp
        attempt = stage.attempt.noting(ending("The time limit came.").decision)
        result = result_of(posterior, attempt, review, fitting.timing, fitting.output)
        result.diagnostics.warnings.append(notice("time_limit", draws=result.draws))
        return Fitted(result, attempt)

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
    method = posterior.method or policy.first_method(
        uses_gradient=posterior.uses_gradient, at_modes=found.at_modes
    )
    if found.flat_towards is not None:
        method, windows = SPECTRAL_RWM, (_GLIMPSE_STEPS,)
        return _set_off(
            posterior, Attempt(found, method.name, found.preconditioner, windows), found.step_size
        )
    if found.is_tuned and not method.windows:
        steps: tuple[int, ...] = (
            min(_RETUNING_STEPS * (posterior.model.dimension + 1), _MOST_RETUNING_STEPS),
        )
    elif found.is_tuned:
        steps = warmup.windows_for(posterior, method, 1)
    elif not found.at_modes:
        steps = warmup.windows_for(posterior, method, _COLD_WARMUP)
    else:
        cheap = found.preconditioner.step_cost(posterior.density(found.centring)) < method.cheap_step_cost
        steps = warmup.windows_for(posterior, method, _CHEAP_WARMUP if cheap else 1)
    return _set_off(posterior, Attempt(found, method.name, found.preconditioner, steps), found.step_size)


def _set_off(posterior: Posterior, attempt: Attempt, step_size: float | None = None) -> Work:
    """Start new chains from the search's starts."""
    sampler, restarts = posterior.sampler, attempt.restarts
    step_size = step_size or (None if restarts else sampler.step_size)
    step_size = step_size or attempt.method.kernel.first_step_size(posterior.model.dimension)
    states = [random_state(posterior.seed, CHAIN_STREAM, restarts, n) for n in range(sampler.chains)]
    return _go_on(
        posterior, attempt, ChainStates(attempt.found.starts, np.full(sampler.chains, step_size), states)
    )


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
        automatic=posterior.method is None,
        chains=sampler.chains,
        target_ess=sampler.target_ess,
        first_draws=sampling.first_draws(posterior, attempt.method),
        most_draws=sampler.draws or sampling.storable_draws(posterior),
        caution=attempt.caution,
        restarts=attempt.restarts,
        has_mode=bool(attempt.found.modes),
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
        found = away_from_modes(posterior, attempt.found, posterior.rng(SEARCH_STREAM))
        return _restart(posterior, attempt, action, found, found.preconditioner)
    if isinstance(action, policy.Switch):
        # The first window's work is done.
        method, fixed = action.method, sampler.warmup is not None
        windows = attempt.windows if fixed else for_chains(method.windows[1:], sampler.chains)
        attempt = replace(attempt.noting(action.decision), method_name=method.name, windows=windows)
        step_size = method.kernel.first_step_size(posterior.model.dimension)
        chains = replace(chains, step_sizes=np.full(sampler.chains, step_size))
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
    preconditioner = attempt.preconditioner
    gap = _DENSITY_GAP + _DENSITY_GAP_PER_DIMENSION * posterior.model.dimension
    if found.modes and not found.at_modes and np.ptp(review.mean_log_densities) > gap:
        # A chain is caught in a poor mode, in which the search found no weight.
        found = around_modes(posterior, found, posterior.rng(SEARCH_STREAM))
        preconditioner = found.preconditioner
    elif len(found.centring) and len(found.modes) <= 1 and action.caution == 1:
        # Centre hierarchical priors for where the chains are, which may be far from the mode.
        starts, centring = posterior.model.recentre(found.starts, found.centring)
        found = replace(found, starts=starts, centring=centring)
        preconditioner = Preconditioner.diagonal(starts.mean(axis=0), np.sqrt(preconditioner.variances()))
    return _restart(posterior, attempt, action, found, preconditioner)


def _restart(
    posterior: Posterior, old: Attempt, action: policy.Restart, found: Found, preconditioner: Preconditioner
) -> Work:
    attempt = replace(
        old.noting(action.decision),
        found=found,
        method_name=action.method.name,
        preconditioner=preconditioner,
        windows=warmup.windows_for(posterior, action.method, action.warmup_length),
        caution=action.caution,
        windows_done=0,
        steps_done=0,
    )
    return _set_off(posterior, attempt)
