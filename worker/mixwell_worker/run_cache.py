"""The compiled models that a process keeps between jobs' units."""

import contextlib
import gc
import threading
from collections import OrderedDict
from collections.abc import Iterator

from mixwell import data as tables
from mixwell.engine.run import Run
from mixwell.schema.limits import Limits
from mixwell.schema.spec import FitSpec
from mixwell_worker.store.jobs import Jobs
from mixwell_worker.store.leases import Claim

_MAX_RUNS = 4
_MAX_DATA_BYTES = 2**29
_IDLE_SECONDS = 15


class RunCache:
    """An LRU cache. A job's rounds come back to the same processes, which then need not compile."""

    def __init__(self, jobs: Jobs, limits: Limits) -> None:
        self._jobs, self._limits = jobs, limits
        self._runs: OrderedDict[str, tuple[Run, int]] = OrderedDict()
        self._timer: threading.Timer | None = None

    def get(self, claim: Claim) -> Run:
        job = claim.job
        if job.id not in self._runs:
            while len(self._runs) >= _MAX_RUNS:
                self._runs.popitem(last=False)
            if job.data_bytes + sum(size for _, size in self._runs.values()) > _MAX_DATA_BYTES:
                self.clear()
            spec = FitSpec.model_validate_json(claim.request)
            # A batch's group is checked here for the first time.
            data = tables.decode(self._jobs.data(job), as_written=job.batch is None)
            self._runs[job.id] = Run(spec, data, self._limits), job.data_bytes
        self._runs.move_to_end(job.id)
        return self._runs[job.id][0]

    def forget(self, job_id: str) -> None:
        self._runs.pop(job_id, None)

    def clear(self) -> None:
        self._runs.clear()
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
