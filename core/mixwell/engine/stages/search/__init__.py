"""The search for modes that comes before the chains, and says where they start."""

from dataclasses import dataclass
from typing import cast

from mixwell.engine.posterior import Posterior
from mixwell.engine.stages.base import Stage, Task, Work
from mixwell.engine.stages.search.found import Found, SearchTask
from mixwell.engine.stages.search.gibbs_pilots import GibbsPilots
from mixwell.engine.stages.search.multistart import Multistart
from mixwell.engine.stages.search.walk_pilots import WalkPilots
from mixwell.engine.streams import Streams


@dataclass(frozen=True)
class Searching(Stage):
    phase = "starts"

    def conclude(self, posterior: Posterior, tasks: list[Task], streams: Streams) -> Found:
        return cast(SearchTask, tasks[0]).found


def begin(posterior: Posterior, inherited: Found | None = None) -> Work:
    """A bag may inherit what was found for the ordinary fit."""
    kind = Multistart if posterior.is_smooth else GibbsPilots if posterior.moves_whole_numbers else WalkPilots
    return Work(Searching(), [kind(inherited or Found.nothing(posterior.model))])
