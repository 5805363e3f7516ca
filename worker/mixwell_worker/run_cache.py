"""What a process keeps between units: compiled models, and the fit that was last asked about."""

import contextlib
import gc
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

from mixwell import data as tables
from mixwell.engine.keeping import check_keep
from mixwell.engine.refits.base import Refits
from mixwell.engine.run import Run
from mixwell.fit import Fit
from mixwell.schema.limits import Limits
from mixwell.schema.spec import FitSpec
from mixwell_worker.outputs import stored_fit
from mixwell_worker.store.jobs import Jobs
from mixwell_worker.store.leases import Claim

_MAX_RUNS = 4
_MAX_DATA_BYTES = 2**29
_IDLE_SECONDS = 15

Kept = TypeVar("Kept")


class RunCache:
    """An LRU cache. A job's rounds come back to the same processes, which then need not compile."""

    def __init__(self, jobs: Jobs, limits: Limits) -> None:
        self._jobs, self._limits = jobs, limits
        self._runs: OrderedDict[str, tuple[object, int]] = OrderedDict()
        self._fit: Fit | None = None
        self._timer: threading.Timer | None = None

    def get(self, claim: Claim) -> Run:
        def build() -> Run:
            # A batch's group is checked here for the first time.
            data = tables.decode(self._jobs.data(claim.job), as_written=claim.job.batch is None)
            run = Run(FitSpec.model_validate_json(claim.request), data, self._limits)
            check_keep(run.model.variables, run.keep)  # A Stan program's are not known before.
            return run

        return self._kept(claim.job.id, lambda: claim.job.data_bytes, build)

    def refits(self, claim: Claim, build: Callable[[list[Fit]], Refits[Any, Any]]) -> Refits[Any, Any]:
        sources = claim.job.sources or []
        return self._kept(
            claim.job.id,
            lambda: sum(self._jobs.get(source).state.data_bytes for source in sources),
            lambda: build([stored_fit(self._jobs, source, self._limits) for source in sources]),
        )

    def fit(self, job_id: str) -> Fit:
        """Questions come in series, and reading a large job's data and model costs more than most answers."""
        if self._fit is None or self._fit.job_id != job_id:
            self._fit = None  # Its memory is freed first.
            self._fit = stored_fit(self._jobs, job_id, self._limits)
        return self._fit

    def _kept(self, job_id: str, measure: Callable[[], int], build: Callable[[], Kept]) -> Kept:
        if job_id not in self._runs:
            self._fit = None
            while len(self._runs) >= _MAX_RUNS:
                self._runs.popitem(last=False)
            if (data_bytes := measure()) + sum(size for _, size in self._runs.values()) > _MAX_DATA_BYTES:
                self.clear()
            self._runs[job_id] = build(), data_bytes
        self._runs.move_to_end(job_id)
        return cast(Kept, self._runs[job_id][0])

    def forget(self, job_id: str) -> None:
        self._runs.pop(job_id, None)

    def clear(self) -> None:
        self._runs.clear()
        self._fit = None
        gc.collect()

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """A process that stays idle after this block gives its memory back."""
        if self._timer is not None:
            self._timer.cancel()
            self._timer.join()
        yield
        self._timer = threading.Timer(_IDLE_SECONDS, self.clear)
        self._timer.daemon = True
        self._timer.start()
