"""A turn: one process works on one job until it ends, has no unit ready, or must give way."""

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
from mixwell_worker.runs import Runs
from mixwell_worker.store.connection import Connection
from mixwell_worker.store.jobs import OUTPUT_STREAM, Jobs, observed_stream
from mixwell_worker.store.leases import COORDINATE, Claim, Leases, Outcome, Unit, chunks_of
from mixwell_worker.store.records import Failure, Refused, Status, Stop

SLICE_SECONDS = 0.1
_LONGEST_SLICE_SECONDS = 0.3
_TURN_SECONDS = 2.0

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


def _ending(run: Run, last: Round, stop: Stop | None) -> Outcome:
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
    return Outcome.of_ending(status, fields, [*chunks_of(last), *chunks], last.discard)


class Turns:
    """The work of one process."""

    def __init__(self, connection: Connection, holder: str) -> None:
        self._settings = connection.settings
        self._jobs = Jobs(connection)
        self._leases = Leases(connection, holder)
        self._runs = Runs(self._jobs, self._settings)

    def take(self, *, unattended: bool = False) -> bool:
        """Take one turn. False if there was nothing to do.

        A live process's lease is renewed for ever, so if this raises, the process must end.
        """
        claim = self._leases.claim(unattended=unattended)
        if claim is not None:
            with self._runs.in_use():
                self._work(claim)
        return claim is not None

    def _work(self, claim: Claim) -> None:
        unit: Unit | None = claim.unit
        began = rotated = time.monotonic()
        seconds, turn_seconds = SLICE_SECONDS, 0.0
        # Chains are cut to the shortest at the time limit, so those that share a process take turns.
        rotation_seconds = min(0.5, claim.job.time_limit / 1000 / 50)
        while unit is not None:
            rotate = time.monotonic() - rotated + seconds >= rotation_seconds
            outcome = self._attempt(claim, unit, seconds, rotate)
            computed = time.monotonic()
            # The first unit pays for compiling, which should stay a small part of a turn.
            turn_seconds = turn_seconds or max(_TURN_SECONDS, 10 * (computed - began))
            unit = self._leases.commit(unit.lease, outcome, had_turn=computed - began > turn_seconds)
            committed = time.monotonic()
            rotated = committed if rotate else rotated
            seconds = min(max(SLICE_SECONDS, 30 * (committed - computed)), _LONGEST_SLICE_SECONDS)
            if status := outcome.arguments.get("status"):
                self._runs.forget(claim.job.id)
                log.info("job ended", extra={"job": claim.job.id, "kind": claim.job.kind, "status": status})

    def _attempt(self, claim: Claim, unit: Unit, seconds: float, rotate: bool) -> Outcome:
        try:
            return self._compute(claim, unit, seconds, rotate)
        except MixwellError as error:
            return Outcome.of_failure(_failure_of(error, unit.lease.stop), error.problems)
        except MemoryError:
            self._runs.clear()
            return Outcome.of_failure("out-of-memory")
        except Refused:
            # The job was deleted meanwhile, and the commit will be ignored.
            return Outcome.of_failure("cancelled")
        except RedisError:
            raise  # No fault of the job's: another process will try again.
        except Exception:
            log.exception("job failed", extra={"job": claim.job.id})
            return Outcome.of_failure("internal")

    def _compute(self, claim: Claim, unit: Unit, seconds: float, rotate: bool) -> Outcome:
        if claim.job.kind == "output":
            media_type, content = make_output(self._jobs, claim.job, claim.request, self._settings)
            self._settings.enforce("max_output_bytes", len(content), "The output's size in bytes")
            fields = {"media_type": media_type.encode()}
            return Outcome.of_ending("succeeded", fields, [(OUTPUT_STREAM, content)])
        run = self._runs.get(claim)
        if unit.lease.unit != COORDINATE:
            return Outcome.of_slice(run.advance(unit.states[0], seconds), rotate=rotate)
        plan, *tasks = unit.states
        read = partial(self._jobs.read, claim.job.id)
        decided = run.coordinate(plan, tasks, read, SLICE_SECONDS, stop=unit.lease.stop is not None)
        return Outcome.of_round(decided) if decided.result is None else _ending(run, decided, unit.lease.stop)
