"""A whole job as two pure functions of stored state: `coordinate` and `advance`."""

import math
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache
from typing import Any, cast

from threadpoolctl import ThreadpoolController

from mixwell.analysis import diagnostics
from mixwell.data import Data, from_python
from mixwell.engine.bagging import Bags, BagTask
from mixwell.engine.course import OUTPUT_CHARACTERS, ChainTask, Course
from mixwell.engine.groups import count_values, kept_groups, statistics
from mixwell.engine.messages import Phase, Round, Slice
from mixwell.engine.notices import notice
from mixwell.engine.posterior import Posterior
from mixwell.engine.prepare import check_model, model_and_text
from mixwell.engine.sampling import advance_chain, cut_short, decide
from mixwell.engine.search import new_search
from mixwell.engine.streams import Streams
from mixwell.engine.verdict import stored_statistics
from mixwell.schema.limits import Limits
from mixwell.schema.result import Result
from mixwell.schema.spec import BAG_DRAWS, FitSpec, SamplerSpec
from mixwell.storage import states
from mixwell.storage.draws import Group, Layout, Reader

Task = ChainTask | BagTask


@dataclass
class Plan:
    course: Course
    compile_seconds: float
    bagging: bool = False
    progress: tuple[float, float] = (0.0, 0.0)


@cache
def _thread_pools() -> Any:
    return ThreadpoolController()


def _one_thread() -> AbstractContextManager[object]:
    """Matrices here are small, and BLAS rounds differently with more threads."""
    return cast(AbstractContextManager[object], _thread_pools().limit(limits=1, user_api="blas"))


class Run:
    """Holds the model and its machine code. All else comes in and goes out as bytes.

    The same input gives the same draws however the work is sliced, so a call can safely be repeated.
    """

    def __init__(self, spec: FitSpec, data: Data, limits: Limits) -> None:
        started = time.perf_counter()
        self.model, self._model_text = model_and_text(spec, data, limits)
        check_model(self.model, spec, limits)
        self._spec = spec
        self._posterior = Posterior(self.model, spec.sampler, limits)
        self._bags = Bags(self._posterior, spec.bagging) if spec.bagging else None
        # Every process that builds the model hears this, and only the first passes it on.
        self._printed_on_building = self.model.take_output()
        self._building_seconds = time.perf_counter() - started

    def coordinate(
        self, plan: bytes | None, tasks: Sequence[bytes], read: Reader, seconds: float, stop: bool = False
    ) -> Round:
        """Decide what follows the last round, and work on it for about `seconds` before handing it out.

        First call it with no plan and no tasks. `stop` ends the job with the draws so far.
        """
        deadline, streams = time.perf_counter() + seconds, Streams(read)
        with _one_thread():
            state = self._first_plan() if plan is None else states.load(Plan, plan)
            current = [self._load_task(task) for task in tasks]
            result = self._stop(state, current, streams) if stop else None
            while result is None:
                current, result = self._decide(state, current, streams)
                if not all(self._work(task, streams, deadline) for task in current):
                    break
                if not current and time.perf_counter() > deadline:
                    break
        phase: Phase = "bagging" if state.bagging else state.course.phase
        groups = self._groups(state, current, result)
        return Round(
            plan=b"" if result else states.dump(state),
            tasks=[Slice(states.dump(task), task.fraction) for task in current if result is None],
            discard=streams.discarded,
            chunks=streams.chunks(),
            phase=phase,
            progress=state.progress,
            expected_bytes=8 * count_values(groups),
            result=result,
            layout=Layout(groups=groups) if result else None,
        )

    def advance(self, task: bytes, seconds: float) -> Slice:
        """Work on one task for about `seconds`, and at least a little."""
        state, streams = self._load_task(task), Streams()
        deadline = time.perf_counter() + seconds
        with _one_thread():
            if state.fraction < 1:
                self._step(state, streams)
            self._work(state, streams, deadline)
        return Slice(states.dump(state), state.fraction, streams.chunks())

    @staticmethod
    def _load_task(stored: bytes) -> Task:
        return states.load(cast(type[Task], Task), stored)

    def _first_plan(self) -> Plan:
        started = time.perf_counter()
        self._posterior.density(self.model.first_centring)
        return Plan(
            Course(new_search(self._posterior), output=self._printed_on_building[:OUTPUT_CHARACTERS]),
            self._building_seconds + time.perf_counter() - started,
        )

    def _work(self, task: Task, streams: Streams, deadline: float) -> bool:
        """Whether the task is done by the deadline."""
        while task.fraction < 1 and time.perf_counter() < deadline:
            self._step(task, streams)
        return task.fraction >= 1

    def _step(self, task: Task, streams: Streams) -> None:
        if isinstance(task, ChainTask):
            advance_chain(self._posterior, task, streams)
        else:
            assert self._bags is not None
            self._bags.advance(task, streams)

    def _decide(self, plan: Plan, tasks: list[Any], streams: Streams) -> tuple[list[Any], Result | None]:
        course = plan.course
        if plan.bagging:
            return [], self._result(plan, tasks, streams)
        tasks = decide(self._posterior, course, tasks, streams)
        if course.result is not None:
            if self._bags is None:
                return [], self._result(plan, [], streams)
            plan.bagging, tasks = True, self._bags.tasks(course)
        self._estimate_progress(plan)
        return tasks, None

    def _stop(self, plan: Plan, tasks: list[Any], streams: Streams) -> Result:
        if not plan.bagging:
            cut_short(self._posterior, plan.course, tasks, streams)
            return self._result(plan, [], streams)
        result = self._result(plan, tasks, streams)
        result.diagnostics.warnings.append(notice("time_limit", draws=result.draws))
        return result

    def _result(self, plan: Plan, bag_tasks: list[BagTask], streams: Streams) -> Result:
        result = plan.course.result
        assert result is not None
        result.model_text = self._model_text
        result.timing.compile_seconds = plan.compile_seconds
        result.timing.diagnostics_seconds = plan.course.diagnostics_seconds
        if self._bags is not None:
            self._bags.add_to(result, bag_tasks, streams)
        plan.progress = (1.0, 1.0)
        return result

    def _estimate_progress(self, plan: Plan) -> None:
        """No one knows how many rounds are to come, so each covers a share of what is left."""
        before, end = plan.progress[1], 1.0 if plan.bagging or self._bags is None else 0.4
        share = {"starts": 0.005, "warmup": 0.04, "sampling": 0.9}[plan.course.phase]
        plan.progress = (before, before + (end - before) * (0.99 if plan.bagging else share))

    def _groups(self, plan: Plan, tasks: list[Any], result: Result | None) -> dict[str, Group]:
        """As they are at the end, or will be when the tasks are done."""
        course, sampler = plan.course, self._spec.sampler
        if course.result is not None:
            draws = course.result.draws
        else:
            draws = tasks[0].chain.stretch.steps // self._posterior.thin if course.phase == "sampling" else 0
        names = stored_statistics(course.warmup.kernel) if course.warmup else ()
        groups = kept_groups(self.model.variables, names, sampler, draws)
        traced = statistics("step", "step_size", "acceptance_rate")
        groups["adaptation"] = Group(variables=traced, chains=sampler.chains, draws=course.trace_rows)
        if self._bags is not None and self._spec.bagging is not None:
            bags = result.bagging.bags if result and result.bagging else self._spec.bagging.bags
            groups["bagged"] = Group(variables=self._bags.variables, chains=bags, draws=BAG_DRAWS)
        return groups


def warm_up() -> None:
    """Compile or load everything that a job needs, so that the first one is as quick as the rest."""
    diagnostics.warm_up()
    spec = FitSpec(
        model="param mu ~ normal(0, 1); y ~ skew_normal(mu, 1, 1)", sampler=SamplerSpec(seed=0, draws=100)
    )
    run = Run(spec, from_python({"y": [0.0, 1.0]}), Limits())
    # Through stored states first, since their schemas too are built on first use.
    first = run.coordinate(None, [], lambda name: (), 0)
    second = run.coordinate(first.plan, [], lambda name: (), 0)
    run.coordinate(
        second.plan, [run.advance(task.state, 0).state for task in second.tasks], lambda name: (), 0, True
    )
    run.coordinate(None, [], lambda name: (), math.inf)
