"""Chains as tasks, and the attempt that they belong to."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np

from mixwell.engine.posterior import VALUES_KEY, Posterior
from mixwell.engine.stages.base import Task
from mixwell.engine.stages.search.found import Found
from mixwell.engine.stages.stays import Stays
from mixwell.engine.streams import Streams
from mixwell.inference.chain import Chain, RandomState, Window, advance
from mixwell.inference.kernels import statistics as stat
from mixwell.inference.methods import METHODS, Method
from mixwell.inference.mixture import Mixture
from mixwell.inference.preconditioner import Preconditioner
from mixwell.numerics.arrays import Floats
from mixwell.numerics.density import Density
from mixwell.schema.result import Decision, Notice
from mixwell.schema.spec import MethodName
from mixwell.storage.states import Array

# A model may report far more values than it has parameters, and a block's are all in memory at once.
_MAX_BLOCK_VALUES = 2**20
# Scouts get about so many positions, from among the first so many draws of each chain.
_SAMPLE_SIZE, _SAMPLED_DRAWS = 250, 1000


@dataclass(frozen=True)
class Attempt:
    """One warm-up and the draws that follow it. A restart begins another."""

    found: Found
    method_name: MethodName
    mixture: Mixture
    windows: tuple[int, ...]
    """The steps in each window of warm-up that is left, the running one first."""
    caution: int = 0
    """How far along `policy.CAUTIOUS_ACCEPTANCE` divergences have pushed the target."""
    windows_done: int = 0
    steps_done: int = 0
    inherited_draws: int = 0
    """Those of an earlier job, which no restart may discard."""
    # These run on from one attempt to the next.
    warmup_steps: int = 0
    trace_rows: int = 0
    decisions: tuple[Decision, ...] = ()

    @property
    def method(self) -> Method:
        return METHODS[self.method_name]

    @property
    def preconditioner(self) -> Preconditioner:
        """That of the heaviest mode."""
        return self.mixture.components[0]

    @property
    def restarts(self) -> int:
        return sum(decision.action == "restart" for decision in self.decisions)

    def noting(self, decision: Decision) -> "Attempt":
        return replace(self, decisions=(*self.decisions, decision))


@dataclass(frozen=True)
class ChainStates:
    """What chains take from one window to the next."""

    positions: Floats
    step_sizes: Floats
    random_states: Sequence[RandomState]
    memories: Sequence[Floats] | None = None

    def chains(self, window: Window) -> list[Chain]:
        memories: Sequence[Floats | None] = self.memories or [None] * len(self.positions)
        each = zip(self.positions, self.step_sizes, self.random_states, memories, strict=True)
        return [Chain.at(window, *state) for state in each]


@dataclass
class ChainTask(Task):
    number: int
    chain: Chain
    centring: Array

    @property
    def fraction(self) -> float:
        return self.chain.step / self.chain.window.steps

    def density(self, posterior: Posterior) -> Density:
        return posterior.density(
            self.centring, gradient=METHODS[self.chain.window.method].kernel.uses_gradient
        )


@dataclass
class WarmupTask(ChainTask):
    def work(self, posterior: Posterior, streams: Streams) -> None:
        streams.append("warmup", self.number, advance(self.chain, self.density(posterior)).kept)


@dataclass
class DrawTask(ChainTask):
    sample: Array
    """Some of the first draws' positions, if scouts are to start from them."""
    stays: Stays | None = None
    """If the search found several modes."""
    warnings: list[Notice] = field(default_factory=list)
    """What the model had to say of the kept draws."""
    is_scouted: bool = False

    @property
    def draws(self) -> int:
        return self.chain.step // self.chain.window.thin

    def work(self, posterior: Posterior, streams: Streams) -> None:
        model, window, first_draw = posterior.model, self.chain.window, self.draws
        max_draws = _MAX_BLOCK_VALUES // max(posterior.width, 1)
        kept, proposals = advance(self.chain, self.density(posterior), max_draws)
        seed = posterior.spawn_seed(VALUES_KEY, self.number)
        if len(kept):
            points = window.mixture.positions(kept[:, stat.COUNT :], kept[:, stat.MODE])
            positions, log_jacobians = window.warp.apply(points)
            kept[:, stat.LP] -= log_jacobians
            kept[:, stat.ENERGY] += log_jacobians
            drawn = model.values(positions, self.centring, seed, first_draw)
            streams.append("posterior", self.number, posterior.packing.pack(drawn))
            self.warnings += [warning for warning in model.value_warnings() if warning not in self.warnings]
            streams.append(
                "sample_stats", self.number, kept[:, : len(METHODS[window.method].kernel.statistics)]
            )
            if self.stays:
                self.stays = self.stays.adding(positions)
            if self.is_scouted and first_draw < _SAMPLED_DRAWS:
                every = _SAMPLED_DRAWS * posterior.sampler.chains // _SAMPLE_SIZE
                chosen = positions[-first_draw % every : _SAMPLED_DRAWS - first_draw : every]
                self.sample = np.vstack([self.sample, chosen])
        if len(proposals):
            values = [
                model.values(window.mixture.components[0].positions(z), self.centring, seed, 0)[
                    :, posterior.parameter_columns
                ]
                for z in np.split(proposals[:, :-2], 2, axis=1)
            ]
            streams.append("proposals", self.number, np.hstack([*values, proposals[:, -2:]]))


def chains_of(tasks: Sequence[Task]) -> list[Chain]:
    return [cast(ChainTask, task).chain for task in tasks]
