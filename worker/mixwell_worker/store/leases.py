"""Claiming a job's units of work, and committing their output."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from mixwell.engine.messages import Round, Slice
from mixwell.errors import Problem
from mixwell_worker.release import VERSION, release_fingerprint
from mixwell_worker.store.connection import Connection
from mixwell_worker.store.records import PROBLEMS, Failure, JobState, Lease, Status
from mixwell_worker.store.streams import StreamChanges, Widths, write_changes

COORDINATE = "coordinate"
_NO_CHANGES = StreamChanges()


@dataclass(frozen=True)
class Unit:
    """Leased work: a task with its state, or the coordinator with the plan and all the tasks' states."""

    lease: Lease
    states: list[bytes]


@dataclass(frozen=True)
class Claim:
    job: JobState
    request: bytes
    unit: Unit
    is_crowded: bool
    """Whether new jobs are waiting for this unit to end."""


@dataclass(frozen=True)
class Commit:
    """What a unit produced, as the script's `commit` takes it."""

    arguments: dict[str, Any]
    changes: StreamChanges
    payloads: Sequence[bytes]

    @classmethod
    def of_slice(cls, piece: Slice, widths: Widths, *, rotate: bool) -> "Commit":
        """With `rotate`, an unfinished task goes behind the job's others."""
        arguments = {"kind": "slice", "fraction": float(piece.fraction), "rotate": rotate}
        return cls(arguments, StreamChanges(piece.discard, list(piece.chunks.items()), widths), [piece.state])

    @classmethod
    def of_round(cls, decided: Round, widths: Widths) -> "Commit":
        states = [decided.plan, *(task.state for task in decided.tasks)]
        arguments = {
            "kind": "round",
            "fractions": [float(task.fraction) for task in decided.tasks],
            "phase": decided.phase,
            "low": float(decided.progress[0]),
            "high": float(decided.progress[1]),
            "expected_bytes": int(decided.expected_bytes),
            "working_bytes": sum(map(len, states)),
        }
        return cls(arguments, StreamChanges(decided.discard, chunks_of(decided), widths), states)

    @classmethod
    def of_finish(
        cls,
        status: Status,
        fields: Mapping[str, bytes],
        changes: StreamChanges = _NO_CHANGES,
        failure: Failure | None = None,
    ) -> "Commit":
        arguments = {"kind": "finish", "status": status, "failure": failure}
        # A job that fails keeps no draws, so its tails need no blob.
        return cls(
            arguments | {"fields": list(fields)}, replace(changes, is_last=not failure), list(fields.values())
        )

    @classmethod
    def of_failure(cls, failure: Failure, problems: Sequence[Problem] = ()) -> "Commit":
        return cls.of_finish("failed", {"problems": PROBLEMS.dump_json(list(problems))}, failure=failure)


def chunks_of(decided: Round) -> list[tuple[str, bytes]]:
    own = [(name, chunk) for name, chunks in decided.chunks.items() for chunk in chunks]
    return [*own, *(item for task in decided.tasks for item in task.chunks.items())]


def _claim_of(answer: dict[str, Any], payloads: list[bytes]) -> Claim | None:
    if "lease" not in answer:
        return None
    unit = Unit(Lease(**answer["lease"]), payloads[1:])
    return Claim(JobState(**answer["job"]), payloads[0], unit, answer["crowded"])


def holder_name(worker: str, pid: int) -> str:
    return f"{worker}{pid}"


class Leases:
    """One process's access to the queue. It holds at most one lease."""

    def __init__(self, connection: Connection, holder: str, release: str | None = None) -> None:
        self._connection = connection
        self._holder: dict[str, Any] = {
            "holder": holder,
            "release": release or release_fingerprint(),
            "version": VERSION,
        }

    def claim(self, *, starved: bool = False) -> Claim | None:
        """Lease a unit of the job with the highest priority; with `starved`, of one that has no process."""
        answer, payloads = self._connection.call("claim", **self._holder, starved=starved)
        self._take_stalls()
        return _claim_of(answer, payloads)

    def commit(
        self, lease: Lease, commit: Commit, *, quantum_spent: bool = False, may_claim: bool = False
    ) -> Unit | Claim | None:
        """Store all of it, or nothing if the lease was lost. Gives the job's next unit, if any.

        With `may_claim`, ending a batch's group gives the next job instead.
        """
        arguments, tails = write_changes(self._connection, lease, commit.changes)
        arguments |= commit.arguments | self._holder | {"token": lease.token, "quantum_spent": quantum_spent}
        arguments |= {"stalled": self._take_stalls(), "may_claim": may_claim}
        answer, states = self._connection.call("commit", [*tails, *commit.payloads], **arguments)
        if "claimed" in answer:
            return _claim_of(answer, states)
        return Unit(Lease(**answer["lease"]), states) if "lease" in answer else None

    def _take_stalls(self) -> int:
        """The milliseconds for which the blob store has hung, since this was last asked."""
        blobs = self._connection.location().blobs
        seconds, blobs.stalled_seconds = blobs.stalled_seconds, 0
        return round(1000 * seconds)

    def release(self, cause: str | None = None) -> None:
        """Put back what is held. The causes `crashed` and `overran` may fail the job; `store-fault` not."""
        self._connection.call("release", **self._holder, cause=cause)
