"""The shape of every stage: tasks that may run anywhere, and a conclusion once all of them are done."""

import time
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from mixwell.engine.messages import Phase
from mixwell.engine.posterior import Posterior
from mixwell.engine.streams import Streams
from mixwell.storage.states import State

OUTPUT_CHARACTERS = 10_000


@dataclass(kw_only=True)
class Task(State):
    """Resumable work, and the only state that changes in place."""

    seconds: float = 0.0
    output: str = ""
    """What the model printed meanwhile."""

    @property
    def fraction(self) -> float:
        """Exactly 1 when the task is done."""
        raise NotImplementedError

    def work(self, posterior: Posterior, streams: Streams) -> None:
        """Do one piece, which ends by a count of operations and never by the clock."""
        raise NotImplementedError

    def advance(self, posterior: Posterior, streams: Streams) -> None:
        started = time.perf_counter()
        self.work(posterior, streams)
        self.output = (self.output + posterior.model.take_output())[:OUTPUT_CHARACTERS]
        self.seconds += time.perf_counter() - started


@dataclass(frozen=True)
class Stage(State):
    """What the coordinator remembers while the stage's tasks run."""

    phase: ClassVar[Phase]

    def conclude(self, posterior: Posterior, tasks: list[Task], streams: Streams) -> object:
        """From the finished tasks, the stage's immutable output, or `Work` if it needs another round."""
        raise NotImplementedError


class Work(NamedTuple):
    stage: Stage
    tasks: list[Task]
