"""A whole fit inside one task, as a bag or a fold of cross-validation is."""

from dataclasses import dataclass
from typing import cast

from mixwell.engine.posterior import Posterior
from mixwell.engine.stages import search
from mixwell.engine.stages.base import Stage, Task, Work
from mixwell.engine.stages.fitting import Fitted, Fitting
from mixwell.engine.stages.search.found import Found
from mixwell.engine.streams import Streams
from mixwell.schema.result import Result
from mixwell.storage.states import AnyKindOf


@dataclass
class NestedFit:
    stage: AnyKindOf[Stage]
    tasks: list[AnyKindOf[Task]]

    @staticmethod
    def begin(posterior: Posterior, inherited: Found | None = None) -> "NestedFit":
        first = search.begin(posterior, inherited)
        return NestedFit(Fitting(first.stage), first.tasks)

    def advance(self, posterior: Posterior, streams: Streams) -> Result | None:
        """Do one piece. After the last, the draws are in `streams`."""
        if unfinished := [task for task in self.tasks if task.fraction < 1]:
            unfinished[0].advance(posterior, streams)
            return None
        outcome = self.stage.conclude(posterior, self.tasks, streams)
        if isinstance(outcome, Work):
            self.stage, self.tasks = outcome
            return None
        return cast(Fitted, outcome).result
