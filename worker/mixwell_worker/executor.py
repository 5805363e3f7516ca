"""A worker process's loop: lease a unit of a job, run it for a time slice, commit, and go on with that job
until it ends, has no unit ready, or is preempted."""

import logging
import time
from functools import partial

import numpy as np
import orjson
from redis import RedisError

from mixwell.engine.messages import Round
from mixwell.engine.run import Run
from mixwell.errors import InputError, LimitError, MixwellError
from mixwell.schema.result import Notice
from mixwell_worker.outputs import make_output
from mixwell_worker.run_cache import RunCache
from mixwell_worker.store.connection import Connection
from mixwell_worker.store.jobs import OUTPUT_STREAM, Jobs, observed_stream
from mixwell_worker.store.leases import COORDINATE, Claim, Commit, Leases, Unit, chunks_of
from mixwell_worker.store.records import Failure, Status, Stop, StoreError

SLICE_SECONDS = 0.1
_LONGEST_SLICE_SECONDS = 0.3
_QUANTUM_SECONDS = 2.0  # How long a long job keeps a process before another long job gets it.
_QUANTUM_PER_COMPILE = 10  # A quantum is at least this many times the first unit, which compiles the model.
_SLICE_PER_COMMIT = 30  # Slices lengthen until they are this many times the cost of a commit.
# At the time limit chains are cut to the shortest, so chains that share a process are run round-robin.
_ROTATION_SECONDS = 0.5
_ROTATIONS_PER_TIME_LIMIT = 50

_STORE_FULL = Notice(
    code="store_full",
    message="Sampling stopped early because the store is full, not at the time limit. "
    "Delete old jobs, or raise max_store_bytes, and submit the job again.",
)

log = logging.getLogger(__name__)


def _failure_of(error: MixwellError, stop: Stop | None) -> Failure:
    if isinstance(error, LimitError):
        return "limit-exceeded"
    return "invalid-input" if isinstance(error, InputError) else stop or "sampling-failed"


def _finish_commit(run: Run, last: Round, stop: Stop | None) -> Commit:
    assert last.result is not None and last.layout is not None
    diagnostics = last.result.diagnostics
    if stop == "store-full":
        diagnostics.warnings.insert(0, _STORE_FULL)
    observed = {name: np.asarray(values, "<f8") for name, values in run.model.observed.items()}
    fields = {
        "result": last.result.model_dump_json().encode(),
        "layout": last.layout.model_dump_json().encode(),
        "observed": orjson.dumps({name: values.shape for name, values in observed.items()}),
    }
    chunks = [(observed_stream(index), values.tobytes()) for index, values in enumerate(observed.values())]
    status: Status = "succeeded" if diagnostics.converged else "unconverged"
    return Commit.of_finish(status, fields, [*chunks_of(last), *chunks], last.discard)


class Executor:
    """Runs jobs in one process."""

    def __init__(self, connection: Connection, holder: str) -> None:
        self._settings = connection.settings
        self._jobs = Jobs(connection)
        self._leases = Leases(connection, holder)
        self._runs = RunCache(self._jobs, self._settings)

    def run_next(self, *, starved: bool = False) -> bool:
        """Work on the job that is next in the queue. False if there was nothing to do.

        A live process's lease is renewed for ever, so if this raises, the process must end.
        """
        claim = self._leases.claim(starved=starved)
        if claim is not None:
            with self._runs.in_use():
                self._work(claim)
        return claim is not None

    def _work(self, claim: Claim) -> None:
        unit: Unit | None = claim.unit
        began = rotated = time.monotonic()
        seconds, quantum = SLICE_SECONDS, 0.0
        rotation_seconds = min(_ROTATION_SECONDS, claim.job.time_limit / 1000 / _ROTATIONS_PER_TIME_LIMIT)
        while unit is not None:
            rotate = time.monotonic() - rotated + seconds >= rotation_seconds
            commit = self._attempt(claim, unit, seconds, rotate)
            computed = time.monotonic()
            quantum = quantum or max(_QUANTUM_SECONDS, _QUANTUM_PER_COMPILE * (computed - began))
            unit = self._leases.commit(unit.lease, commit, quantum_spent=computed - began > quantum)
            committed = time.monotonic()
            rotated = committed if rotate else rotated
            seconds = min(
                max(SLICE_SECONDS, _SLICE_PER_COMMIT * (committed - computed)), _LONGEST_SLICE_SECONDS
            )
            if status := commit.arguments.get("status"):
                self._runs.forget(claim.job.id)
                log.info("job ended", extra={"job": claim.job.id, "kind": claim.job.kind, "status": status})

    def _attempt(self, claim: Claim, unit: Unit, seconds: float, rotate: bool) -> Commit:
        try:
            return self._compute(claim, unit, seconds, rotate)
        except MixwellError as error:
            return Commit.of_failure(_failure_of(error, unit.lease.stop), error.problems)
        except MemoryError:
            self._runs.clear()
            return Commit.of_failure("out-of-memory")
        except StoreError:
            # The job was deleted meanwhile, and the commit will be ignored.
            return Commit.of_failure("cancelled")
        except RedisError:
            raise  # No fault of the job's: another process will try again.
        except Exception:
            log.exception("job failed", extra={"job": claim.job.id})
            return Commit.of_failure("internal")

    def _compute(self, claim: Claim, unit: Unit, seconds: float, rotate: bool) -> Commit:
        if claim.job.kind == "output":
            media_type, content = make_output(self._jobs, claim.job, claim.request, self._settings)
            self._settings.enforce("max_output_bytes", len(content), "The output's size in bytes")
            fields = {"media_type": media_type.encode()}
            return Commit.of_finish("succeeded", fields, [(OUTPUT_STREAM, content)])
        run = self._runs.get(claim)
        if unit.lease.unit != COORDINATE:
            return Commit.of_slice(run.advance(unit.states[0], seconds), rotate=rotate)
        plan, *tasks = unit.states
        read = partial(self._jobs.read, claim.job.id)
        decided = run.coordinate(plan, tasks, read, SLICE_SECONDS, stop=unit.lease.stop is not None)
        return (
            Commit.of_round(decided)
            if decided.result is None
            else _finish_commit(run, decided, unit.lease.stop)
        )
