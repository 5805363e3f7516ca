"""A worker process's loop: lease a unit of a job, run it for a time slice, commit, and go on with that job
until it ends, has no unit ready, or is preempted."""

import logging
import time
from typing import Any

from mixwell.engine.messages import Round
from mixwell.engine.refits.base import Refits
from mixwell.errors import InputError, LimitError, MixwellError, Problem
from mixwell.storage.draws import Reader
from mixwell_worker.last_commit import last_commit
from mixwell_worker.outputs import REQUEST, make_output
from mixwell_worker.refits import refits_of
from mixwell_worker.run_cache import RunCache
from mixwell_worker.store.blobs.base import BlobMissing, BlobStoreFull
from mixwell_worker.store.connection import Connection
from mixwell_worker.store.faults import STORE_FAULTS, FaultLog
from mixwell_worker.store.jobs import OUTPUT_STREAM, Jobs
from mixwell_worker.store.leases import COORDINATE, Claim, Commit, Leases, Unit
from mixwell_worker.store.opening import check_marker
from mixwell_worker.store.records import Failure, Stop, StoreError
from mixwell_worker.store.streams import StreamChanges

SLICE_SECONDS = 0.1
_CROWDED_SLICE_SECONDS = 0.04  # Long enough for most small fits to end, with one commit.
_LONGEST_SLICE_SECONDS = 0.2
_QUANTUM_SECONDS = 2.0  # How long a long job keeps a process before another long job gets it.
_QUANTUM_PER_COMPILE = 10  # A quantum is at least this many times the first unit, which compiles the model.
_SLICE_PER_COMMIT = 30  # Slices lengthen until they are this many times the cost of a commit.
# At the time limit chains are cut to the shortest, so chains that share a process are run round-robin.
_ROTATION_SECONDS = 0.5
_ROTATIONS_PER_TIME_LIMIT = 50
_FAULT_PAUSE_SECONDS = 1.0
_GROUPS_PER_WAKE_UP = 50  # Bounded, since Celery replaces a process after so many wake-ups.

log = logging.getLogger(__name__)


def _failure_of(error: MixwellError, stop: Stop | None) -> Failure:
    if isinstance(error, LimitError):
        return "limit-exceeded"
    return "invalid-input" if isinstance(error, InputError) else stop or "sampling-failed"


class Executor:
    """Runs jobs in one process."""

    def __init__(self, connection: Connection, holder: str) -> None:
        self._connection = connection
        self._settings = connection.settings
        self._faults = FaultLog()
        self._jobs = Jobs(connection)
        self._leases = Leases(connection, holder)
        self._runs = RunCache(self._jobs, self._settings)

    def run_next(self, *, starved: bool = False) -> bool:
        """Work on the job that is next in the queue. False if there was nothing to do.

        A live process's lease is renewed for ever, so if this raises, the process must end.
        """
        try:
            claim = None if self._connection.is_disk_full() else self._leases.claim(starved=starved)
            if claim is not None:
                with self._runs.in_use():
                    following, more = claim, 0 if starved else _GROUPS_PER_WAKE_UP
                    while further := self._work(following, may_claim=more > 0):
                        following, more = further, more - 1
        except STORE_FAULTS as error:
            self._faults.report(error)
            self._give_up_lease()
            return False
        return claim is not None

    def _give_up_lease(self) -> None:
        """The job goes on from its last commit when the store is back. Ending would count as its crash."""
        while True:
            try:
                self._leases.release("store-fault")
                return
            except STORE_FAULTS as error:
                self._faults.report(error)
            finally:
                time.sleep(_FAULT_PAUSE_SECONDS)

    def _work(self, claim: Claim, *, may_claim: bool) -> Claim | None:
        """The commit that ends a batch's group also claims what is next, to spare a wake-up and a sync."""
        unit: Unit | Claim | None = claim.unit
        began = rotated = time.monotonic()
        seconds, quantum = _CROWDED_SLICE_SECONDS if claim.is_crowded else SLICE_SECONDS, 0.0
        rotation_seconds = min(_ROTATION_SECONDS, claim.job.time_limit / 1000 / _ROTATIONS_PER_TIME_LIMIT)
        while isinstance(unit, Unit):
            rotate = time.monotonic() - rotated + seconds >= rotation_seconds
            commit = self._attempt(claim, unit, seconds, rotate)
            computed = time.monotonic()
            quantum = quantum or max(_QUANTUM_SECONDS, _QUANTUM_PER_COMPILE * (computed - began))
            if self._connection.is_disk_full():
                raise BlobStoreFull  # Redis may be on the same disk, and stops if it cannot write.
            unit = self._leases.commit(
                unit.lease, commit, quantum_spent=computed - began > quantum, may_claim=may_claim
            )
            committed = time.monotonic()
            rotated = committed if rotate else rotated
            seconds = min(
                max(SLICE_SECONDS, _SLICE_PER_COMMIT * (committed - computed)), _LONGEST_SLICE_SECONDS
            )
            if status := commit.arguments.get("status"):
                self._runs.forget(claim.job.id)
                log.info("job ended", extra={"job": claim.job.id, "kind": claim.job.kind, "status": status})
        return unit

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
        except BlobMissing as error:
            check_marker(self._connection.location())  # If all are missing, they may come back.
            log.error("blob missing", extra={"job": claim.job.id})
            return Commit.of_failure("internal", [Problem(detail=str(error))])
        except STORE_FAULTS:
            raise
        except Exception:
            log.exception("job failed", extra={"job": claim.job.id})
            return Commit.of_failure("internal")

    def _compute(self, claim: Claim, unit: Unit, seconds: float, rotate: bool) -> Commit:
        if claim.job.kind == "output":
            request = REQUEST.validate_json(claim.request)
            if build := refits_of(request):
                return self._refit(self._runs.refits(claim, build), claim, unit, seconds)
            return self._output(*make_output(self._jobs, claim.job, request, self._runs.fit))
        run = self._runs.get(claim)
        widths = {"posterior": run.stored_width}
        if unit.lease.unit != COORDINATE:
            return Commit.of_slice(run.advance(unit.states[0], seconds), widths, rotate=rotate)
        plan, *tasks = unit.states
        # A small job ends in its first unit, and need not ask the store for streams that it has not made.
        read: Reader = self._jobs.streams(claim.job.id) if plan or claim.job.stream_bytes else lambda _: ()
        alone = min(seconds, SLICE_SECONDS)  # Other processes can help only once it hands out tasks.
        decided = run.coordinate(
            plan, tasks, read, alone, stop=unit.lease.stop is not None, extends=claim.job.inherits
        )
        return (
            Commit.of_round(decided, widths)
            if decided.result is None
            else last_commit(claim.job, run, decided, read, unit.lease.stop)
        )

    def _refit(self, run: Refits[Any, Any], claim: Claim, unit: Unit, seconds: float) -> Commit:
        if unit.lease.stop:  # A part of the refits answers nothing.
            return Commit.of_failure(unit.lease.stop)
        if unit.lease.unit != COORDINATE:
            piece = run.advance(unit.states[0], self._jobs.streams(claim.job.id), seconds)
            # Without rotation few refits are under way at once, and only those hold draws in the store.
            return Commit.of_slice(piece, {}, rotate=False)
        plan, *tasks = unit.states
        decided = run.coordinate(plan, tasks)
        if isinstance(decided, Round):
            return Commit.of_round(decided, {})
        return self._output("application/json", decided.model_dump_json().encode())

    def _output(self, media_type: str, content: bytes) -> Commit:
        self._settings.enforce("max_output_bytes", len(content), "The output's size in bytes")
        fields = {"media_type": media_type.encode()}
        return Commit.of_finish("succeeded", fields, StreamChanges(chunks=[(OUTPUT_STREAM, content)]))
