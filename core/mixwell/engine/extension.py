"""More draws for a job that has ended: another job takes over its streams and its chains."""

import math
from dataclasses import dataclass, replace

import numpy as np

from mixwell.engine import policy
from mixwell.engine.posterior import Posterior
from mixwell.engine.stages import sampling
from mixwell.engine.stages.base import Task, Work
from mixwell.engine.stages.chains import Attempt, DrawTask
from mixwell.engine.stages.fitting import Fitted
from mixwell.engine.streams import Streams
from mixwell.inference.mixture import Mixture
from mixwell.inference.warp import Warp
from mixwell.storage import states

CHAINS_STREAM = "chains"
"""Holds `Ending`. Like any checkpoint, only the release that wrote it can read it."""


@dataclass(frozen=True)
class Ending(states.State):
    attempt: Attempt
    chains: list[DrawTask]
    """Each is at the end of its streams, which after a time limit may be past the job's last draw."""


def _under(task: DrawTask, mixture: Mixture, warp: Warp) -> DrawTask:
    window = replace(task.chain.window, mixture=mixture, warp=warp)
    return replace(task, chain=replace(task.chain, window=window))


def save_ending(fitted: Fitted) -> bytes:
    """The attempt has the chains' mixture and warp too, which may be as large as their draws."""
    none = Mixture((), np.empty(0))
    return states.dump(Ending(fitted.attempt, [_under(task, none, Warp()) for task in fitted.chains]))


def resume(posterior: Posterior, streams: Streams) -> Work | None:
    """The rest of the sampling, if the streams are an earlier job's."""
    if not (stored := b"".join(streams.read(CHAINS_STREAM))):
        return None
    ending: Ending = states.load(stored)
    streams.discarded.append(CHAINS_STREAM)
    if posterior.bagging:  # Bags start from where the chains end, so they are made anew.
        streams.discard("bagged", posterior.bagging.bags)
    longest = max(math.ceil(task.chain.step / task.chain.window.thin) for task in ending.chains)
    draws = posterior.sampler.draws or max(longest, sampling.first_draws(posterior, ending.attempt.method))
    action = policy.Extend(f"The chains of an earlier job go on to {draws:,} draws.", draws)
    attempt = replace(ending.attempt.noting(action.decision), inherited_draws=longest)
    tasks: list[Task] = [_under(task, attempt.mixture, attempt.found.warp) for task in ending.chains]
    return sampling.extend(sampling.Sampling(attempt, draws), tasks)
