"""Sampling: the draws that are kept, with a fixed kernel, and then their check."""

import math
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from mixwell.engine.policy import Progress
from mixwell.engine.posterior import Posterior
from mixwell.engine.stages.base import Stage, Task, Work
from mixwell.engine.stages.chains import Attempt, ChainStates, DrawTask
from mixwell.engine.stages.checks import Review, check_draws
from mixwell.engine.stages.stays import Stays
from mixwell.engine.stages.thin_regions import may_have_thin_regions
from mixwell.engine.streams import Streams
from mixwell.inference.chain import Window
from mixwell.inference.kernels import statistics as stat
from mixwell.inference.methods import Method


@dataclass(frozen=True)
class Sampling(Stage):
    phase = "sampling"
    attempt: Attempt
    draws: int
    """That each chain is to reach."""
    earlier: tuple[Progress, ...] = ()
    """At the checks that these chains have had."""

    def conclude(self, posterior: Posterior, tasks: list[Task], streams: Streams) -> Review:
        return check_draws(posterior, self.attempt, cast(list[DrawTask], tasks), streams)


def begin(posterior: Posterior, attempt: Attempt, states: ChainStates, draws: int) -> Work:
    found, thin = attempt.found, posterior.thin(attempt.method)
    keep_proposals = posterior.sampler.keep_proposals
    window = Window(
        attempt.method_name,
        attempt.mixture,
        draws * thin,
        thin,
        keep_proposals=keep_proposals,
        warp=found.warp,
    )
    stays = Stays.none(found.mixture) if len(found.modes) > 1 else None
    sample, chains = np.empty((0, posterior.model.dimension)), enumerate(states.chains(window))
    scouted = may_have_thin_regions(posterior, found)
    tasks: list[Task] = [
        DrawTask(n, chain, found.centring, sample, stays, is_scouted=scouted) for n, chain in chains
    ]
    return Work(Sampling(attempt, draws), tasks)


def extend(stage: Sampling, tasks: list[Task]) -> Work:
    """The same chains go on to the stage's new length. One that a time limit left beyond it stays."""
    longer: list[Task] = []
    for task in cast(list[DrawTask], tasks):
        window = replace(task.chain.window, steps=max(stage.draws * task.chain.window.thin, task.chain.step))
        longer.append(replace(task, chain=replace(task.chain, window=window), seconds=0.0, output=""))
    return Work(stage, longer)


def first_draws(posterior: Posterior, method: Method) -> int:
    """For each chain: about enough for the target ESS."""
    sampler = posterior.sampler
    if sampler.draws is not None:
        return sampler.draws
    draws_for_one = max(method.kernel.steps_per_draw(posterior.model.dimension) / posterior.thin(method), 1)
    wanted = max(posterior.criteria.least_draws, sampler.target_ess * draws_for_one / sampler.chains)
    return min(math.ceil(wanted), storable_draws(posterior))


def storable_draws(posterior: Posterior) -> int:
    sampler = posterior.sampler
    values = posterior.width * (1 + 2 * sampler.thin * sampler.keep_proposals) + len(stat.STORED_NAMES)
    return max(posterior.limits.max_draw_values // (sampler.chains * values), 1)
