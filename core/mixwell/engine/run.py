"""A whole job as two pure functions of stored state: `coordinate` and `advance`."""

import importlib
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

from mixwell.analysis import diagnostics
from mixwell.data import Data, from_python
from mixwell.engine.extension import resume, save_ending
from mixwell.engine.groups import count_bytes, kept_groups, statistics
from mixwell.engine.messages import SLICE_BYTES, Phase, Round, Slice
from mixwell.engine.posterior import Posterior
from mixwell.engine.prepare import check_model, model_and_text
from mixwell.engine.stages import bags, search
from mixwell.engine.stages.base import OUTPUT_CHARACTERS, Stage, Task, Work
from mixwell.engine.stages.chains import Attempt
from mixwell.engine.stages.fitting import Fitted, Fitting
from mixwell.engine.stages.sampling import Sampling
from mixwell.engine.streams import Streams
from mixwell.engine.warnings import notice
from mixwell.inference.methods import METHODS
from mixwell.inference.modes import profiles
from mixwell.model.interface import Model
from mixwell.model.rows import native_terms
from mixwell.numerics.blas import one_thread
from mixwell.schema.limits import Limits
from mixwell.schema.result import Result, Timing
from mixwell.schema.spec import BAG_DRAWS, FitSpec, Formula, SamplerSpec
from mixwell.storage import states
from mixwell.storage.draws import Draws, Group, Layout, Reader

# No one knows how many rounds are to come, so each is taken to cover this share of what is left.
_PROGRESS_SHARES: dict[Phase, float] = {"starts": 0.005, "warmup": 0.04, "sampling": 0.9, "bagging": 0.99}
_PROGRESS_BEFORE_BAGS = 0.4


@dataclass(frozen=True)
class Plan(states.State):
    stage: states.AnyKindOf[Stage]
    progress: float
    """As it will be when the stage's tasks are done."""


class Run:
    """Holds the model and its machine code. All else comes in and goes out as bytes.

    The same input gives the same draws however the work is sliced, so a call can safely be repeated.
    """

    def __init__(self, spec: FitSpec, data: Data, limits: Limits, model: Model | None = None) -> None:
        """A `model` that is given stands in for that of the spec and the data."""
        started = time.perf_counter()
        self.model, self._model_text = (model, None) if model else model_and_text(spec, data, limits)
        check_model(self.model, spec, limits)
        self.keep = spec.keep
        """For whoever stores the draws to apply. A run makes them all."""
        self._posterior = Posterior(self.model, spec.sampler, limits, spec.bagging)
        self.stored_width = self._posterior.packing.width
        with one_thread():
            self._posterior.compile()
        # Every process that builds the model hears this, and only the first passes it on.
        self._printed_on_building = self.model.take_output()[:OUTPUT_CHARACTERS]
        self._compile_seconds = time.perf_counter() - started

    def coordinate(
        self,
        plan: bytes | None,
        tasks: Sequence[bytes],
        read: Reader,
        seconds: float,
        stop: bool = False,
        extends: bool = False,
    ) -> Round:
        """Decide what follows the last round, and work on it for about `seconds` before handing it out.

        First call it with no plan and no tasks. `stop` ends the job with the draws so far, and raises
        `SamplingError` if there are none. With `extends` it goes on from an earlier job's streams, if
        `read` has them.
        """
        deadline, streams = time.perf_counter() + seconds, Streams(read)
        with one_thread():
            if plan is None:
                work, before = self._first_work(streams, extends), 0.0
                after = self._progress(before, work.stage)
            else:
                stored: Plan = states.load(plan)
                work = Work(stored.stage, [states.load(task) for task in tasks])
                before = after = stored.progress
            if stop:
                return self._last_round(self._cut_short(work, streams), streams)
            while all(self._work_on(task, streams, deadline) for task in work.tasks):
                outcome = self._conclude(work, streams)
                if isinstance(outcome, Fitted):
                    return self._last_round(outcome, streams)
                work, before, after = outcome, after, self._progress(after, outcome.stage)
                if time.perf_counter() > deadline:
                    break
        return Round(
            plan=states.dump(Plan(work.stage, after)),
            tasks=[Slice(states.dump(task), task.fraction) for task in work.tasks],
            discard=streams.discarded,
            chunks=streams.added,
            phase=_running(work.stage).phase,
            progress=(before, after),
            expected_bytes=count_bytes(self._expected_groups(_running(work.stage))),
        )

    def advance(self, task: bytes, seconds: float) -> Slice:
        """Work on one task for about `seconds`, and at least a little."""
        state: Task = states.load(task)
        deadline, streams = time.perf_counter() + seconds, Streams()
        with one_thread():
            if state.fraction < 1:
                state.advance(self._posterior, streams)
            while state.fraction < 1 and time.perf_counter() < deadline and streams.size < SLICE_BYTES:
                state.advance(self._posterior, streams)
        return Slice(states.dump(state), state.fraction, streams.chunks())

    def finish(self) -> tuple[Result, Draws]:
        """All of the job, in this process."""
        end = self.coordinate(None, [], lambda name: (), math.inf)
        assert end.result is not None and end.layout is not None
        return end.result, Draws(end.layout, lambda name: end.chunks.get(name, []))

    def _first_work(self, streams: Streams, extends: bool) -> Work:
        first = (resume(self._posterior, streams) if extends else None) or search.begin(self._posterior)
        timing = Timing(compile_seconds=self._compile_seconds, sampling_seconds=0, diagnostics_seconds=0)
        return Work(Fitting(first.stage, timing, self._printed_on_building), first.tasks)

    def _work_on(self, task: Task, streams: Streams, deadline: float) -> bool:
        """Whether the task is done by the deadline."""
        while task.fraction < 1 and time.perf_counter() < deadline:
            task.advance(self._posterior, streams)
        return task.fraction >= 1

    def _conclude(self, work: Work, streams: Streams) -> Work | Fitted:
        outcome = cast(Work | Fitted, work.stage.conclude(self._posterior, work.tasks, streams))
        if isinstance(outcome, Fitted) and self._posterior.bagging and outcome.result.bagging is None:
            return bags.begin(self._posterior, outcome)
        return outcome

    def _cut_short(self, work: Work, streams: Streams) -> Fitted:
        """The bags that are not done by then count as unconverged."""
        if isinstance(work.stage, Fitting):
            fitted = work.stage.cut_short(self._posterior, work.tasks, streams)
            work = bags.begin(self._posterior, fitted) if self._posterior.bagging else work
        if isinstance(work.stage, bags.Bags):
            fitted = work.stage.conclude(self._posterior, work.tasks, streams)
        return replace(
            fitted, result=fitted.result.with_warning(notice("time_limit", draws=fitted.result.draws))
        )

    def _last_round(self, fitted: Fitted, streams: Streams) -> Round:
        result = fitted.result.model_copy(
            update={"model_text": self._model_text, "prior_only": self.model.prior_only}
        )
        groups = self._groups(fitted.attempt, result.draws, result.bagging.bags if result.bagging else 0)
        return Round(
            plan=b"",
            tasks=[],
            discard=streams.discarded,
            chunks=streams.added,
            phase="bagging" if result.bagging else "sampling",
            progress=(1.0, 1.0),
            expected_bytes=count_bytes(groups),
            result=result,
            layout=Layout(groups=groups),
            save_ending=partial(save_ending, fitted),
        )

    def _progress(self, before: float, stage: Stage) -> float:
        phase = _running(stage).phase
        end = _PROGRESS_BEFORE_BAGS if self._posterior.bagging and phase != "bagging" else 1.0
        return before + (end - before) * _PROGRESS_SHARES[phase]

    def _expected_groups(self, stage: Stage) -> dict[str, Group]:
        """As they will be when the stage's tasks are done."""
        count = self._posterior.bagging.bags if self._posterior.bagging else 0
        if isinstance(stage, bags.Bags):
            return self._groups(stage.ordinary.attempt, stage.ordinary.result.draws, count)
        if isinstance(stage, Sampling):
            return self._groups(stage.attempt, stage.draws, count)
        return self._groups(None, 0, count)

    def _groups(self, attempt: Attempt | None, draws: int, bag_count: int) -> dict[str, Group]:
        sampler, names = self._posterior.sampler, attempt.method.kernel.statistics if attempt else ()
        groups = kept_groups(self.model.variables, names, sampler, draws)
        traced, rows = (
            statistics("step", "step_size", "acceptance_rate"),
            attempt.trace_rows if attempt else 0,
        )
        groups["adaptation"] = Group(variables=traced, chains=sampler.chains, draws=rows)
        if self._posterior.bagging:
            variables = list(self._posterior.resampler.variables)
            groups["bagged"] = Group(variables=variables, chains=bag_count, draws=BAG_DRAWS)
        return groups


def _running(stage: Stage) -> Stage:
    return stage.current if isinstance(stage, Fitting) else stage


def warm_up() -> None:
    """Compile or load everything that a job needs, so that the first one is as quick as the rest."""
    diagnostics.warm_up()
    native_terms.warm_up()
    importlib.import_module("mixwell.frontends.stan.centring.native")
    importlib.import_module("mixwell.frontends.stan.translated")
    profiles.warm_up()
    # `gibbs` and the walk move the whole number, and the other methods sum it out.
    model = "param mu ~ normal(0, 1); param k ~ bernoulli(0.5); y ~ skew_normal(mu, 1, k)"
    data = from_python({"y": [0.0, 1.0]})
    for name in {method.kernel.module: name for name, method in METHODS.items()}.values():
        sampler = SamplerSpec(method=name, seed=0, warmup=50, draws=100)
        Run(FitSpec(model=model, sampler=sampler), data, Limits()).finish()
    model_and_text(FitSpec(model=Formula(formula="y ~ 1")), data, Limits())  # A grammar is slow to load.
    states.build_schemas()
