"""What LOO's refits and k-fold share: a task that fits with weights on the rows, and a run of such tasks."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, Protocol, TypeVar

from mixwell.engine.kept_draws import KeptDraws
from mixwell.engine.messages import SLICE_BYTES, Round, Slice
from mixwell.engine.posterior import REFIT_KEY, Posterior, as_sampled, spawn_seed
from mixwell.engine.stages.nested import NestedFit
from mixwell.engine.streams import Streams
from mixwell.errors import SamplingError
from mixwell.model.interface import Model, Pointwise
from mixwell.numerics.arrays import Floats
from mixwell.numerics.blas import one_thread
from mixwell.schema.limits import Limits
from mixwell.schema.result import Result
from mixwell.schema.spec import LEAST_DRAWS, FitSpec, SamplerSpec
from mixwell.storage import states
from mixwell.storage.draws import Draws, Reader

_CHAINS = 4
_GROUPS = ("warmup", "adaptation", "posterior", "sample_stats")
_SCORED_VALUES = 2**26  # Of a refit's draws, at most so many numbers are held at once.
_LEAST_SCORED_DRAWS = LEAST_DRAWS // 4

Output = TypeVar("Output")
Kind = TypeVar("Kind", bound="RefitTask")


class Finished(Protocol):
    """A job with a result, as `Fit` holds it."""

    @property
    def model(self) -> Model: ...
    @property
    def result(self) -> Result: ...
    @property
    def draws(self) -> Draws: ...
    @property
    def spec(self) -> FitSpec: ...
    @property
    def limits(self) -> Limits: ...


class Refittable:
    """A finished job's model with other weights on its rows. All weights share one compiled density."""

    def __init__(self, job: Finished) -> None:
        self.job = job
        self._latest: tuple[tuple[int, ...], Posterior] | None = None

    @cached_property
    def pointwise(self) -> Pointwise:
        return self.job.model.pointwise()

    @cached_property
    def _sampled(self) -> Model:
        return as_sampled(self.job.model, SamplerSpec())

    def posterior(self, key: tuple[int, ...], weights: Callable[[], Floats]) -> Posterior:
        """`key` tells refits apart. Each is an ordinary job by `auto`, whatever method this one named."""
        if self._latest is None or self._latest[0] != key:
            given, seed = self.job.spec.sampler, spawn_seed(self.job.result.seed, REFIT_KEY, *key)
            sampler = SamplerSpec(chains=_CHAINS, seed=seed, init=given.init, search=given.search)
            self._latest = key, Posterior(self._sampled.weighted(weights()), sampler, self.job.limits)
        return self._latest[1]


@dataclass(kw_only=True)
class RefitTask(states.State):
    """Fits a job again, once or several times in turn."""

    job: int = 0
    """Its place among those of the run."""
    number: int
    """Of the row or the fold."""
    fits: int = 0
    """How many have ended."""
    fit: NestedFit | None = None
    done: bool = False
    fault: str | None = None
    """Why its scores cannot be trusted."""

    def weights(self, source: Refittable) -> Floats:
        """Of the rows, in the fit that is under way."""
        raise NotImplementedError

    def take_in(self, source: Refittable, chains: Floats) -> None:
        """Scores a fit's chains × draws × columns, and sets `done` unless another fit is needed."""
        raise NotImplementedError

    def work(self, source: Refittable, streams: Streams) -> None:
        """One piece, which ends by a count of operations and never by the clock."""
        posterior = source.posterior((self.number, self.fits), lambda: self.weights(source))
        self.fit = self.fit or NestedFit.begin(posterior)
        try:
            if (result := self.fit.advance(posterior, streams)) is None:
                return
        except SamplingError as error:
            self.fault, self.done = str(error), True
        else:
            if not result.diagnostics.converged:
                self.fault = result.diagnostics.warnings[0].message
            kept = min(result.draws, max(_SCORED_VALUES // (_CHAINS * posterior.width), _LEAST_SCORED_DRAWS))
            self.take_in(source, KeptDraws(streams, _CHAINS, kept, posterior.packing).whole)
        self.fits, self.fit = self.fits + 1, None
        for group in _GROUPS:
            streams.discard(group, _CHAINS)


class Refits(Generic[Kind, Output]):
    """One round of tasks that may run anywhere. The output is the same however the work is sliced."""

    def __init__(self, jobs: Sequence[Finished]) -> None:
        self.sources = [Refittable(job) for job in jobs]

    def begin(self) -> tuple[bytes, list[Kind]]:
        """What `conclude` will need, and the tasks."""
        raise NotImplementedError

    def conclude(self, plan: bytes, tasks: Sequence[Kind]) -> Output:
        raise NotImplementedError

    def finish(self) -> Output:
        """All of it, in this process."""
        with one_thread():
            plan, tasks = self.begin()
            for task in tasks:
                streams = Streams()
                while not task.done:
                    task.work(self.sources[task.job], streams)
            return self.conclude(plan, tasks)

    def coordinate(self, plan: bytes | None, tasks: Sequence[bytes]) -> Round | Output:
        """First call it with no plan, and then with the round's plan and finished tasks."""
        with one_thread():
            if plan is not None:
                return self.conclude(plan, [states.load(task) for task in tasks])
            plan, work = self.begin()
            if not work:
                return self.conclude(plan, work)
        width = max(source.job.draws.layout.groups["posterior"].width for source in self.sources)
        slices = [Slice(states.dump(task), 0.0) for task in work]
        return Round(plan, slices, [], {}, "sampling", (0.0, 1.0), 8 * _CHAINS * LEAST_DRAWS * width)

    def advance(self, stored: bytes, read: Reader, seconds: float) -> Slice:
        """Work on one task for about `seconds`. It has streams of its own, and leaves none when it ends."""
        task: Kind = states.load(stored)
        prefix, deadline = f"refit-{task.job}-{task.number}-", time.perf_counter() + seconds
        source, streams = self.sources[task.job], Streams(lambda name: read(prefix + name))
        with one_thread():
            task.work(source, streams)
            while not task.done and time.perf_counter() < deadline and streams.size < SLICE_BYTES:
                task.work(source, streams)
        chunks = {prefix + name: chunk for name, chunk in streams.chunks().items()}
        return Slice(
            states.dump(task), float(task.done), chunks, [prefix + name for name in streams.discarded]
        )
