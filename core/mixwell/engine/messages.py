"""What passes between a run and whatever stores it. States are opaque bytes, never pickles."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from mixwell.schema.result import Result
from mixwell.storage.draws import Layout

Phase = Literal["starts", "warmup", "sampling", "bagging"]
SLICE_BYTES = 2**25
"""A slice also ends once it holds this much."""


@dataclass(frozen=True)
class Slice:
    """A task after some work. Store `state` and `chunks` together, or neither."""

    state: bytes
    fraction: float
    """How much of the task is done; exactly 1 when all of it is."""
    chunks: dict[str, bytes] = field(default_factory=dict)
    """To append, by stream."""
    discard: list[str] = field(default_factory=list)
    """Streams to delete first."""

    @property
    def done(self) -> bool:
        return self.fraction >= 1


@dataclass(frozen=True)
class Round:
    """What the coordinator decided. Store all of it, or nothing: discard first, then append.

    The tasks replace those of the last round and may run anywhere, in any order. Once all are done, or at
    once if there are none, coordinate again. A round with a result is the last.
    """

    plan: bytes
    tasks: list[Slice]
    discard: list[str]
    """Streams to delete."""
    chunks: dict[str, list[bytes]]
    """To append, by stream. They may be all of a job's draws, which joining would copy."""
    phase: Phase
    progress: tuple[float, float]
    """The job's estimated fraction with none of the tasks done, and with all of them."""
    expected_bytes: int
    """What the job's streams will hold once the tasks are done."""
    result: Result | None = None
    layout: Layout | None = None
    save_ending: Callable[[], bytes] | None = None
    """Gives the stream from which another job can extend this one."""
