"""What the routes share."""

from collections.abc import Callable
from typing import Annotated

from fastapi import Depends, Request

from mixwell_service.api.slots import FairSlots
from mixwell_service.api.waiting import JobWatcher
from mixwell_service.checks.pool import CheckPool
from mixwell_service.settings import Settings
from mixwell_worker.store.jobs import Jobs
from mixwell_worker.store.opening import Store

_SMALL_CHECKS, _LARGE_CHECKS = 4, 2  # At once.


class Context:
    def __init__(self, settings: Settings, is_stopping: Callable[[], bool]) -> None:
        self.settings = settings
        self.owners_by_key = settings.owners_by_key()
        self.store = Store(settings)
        self.jobs = Jobs(self.store)
        self.watcher = JobWatcher(settings, self.jobs, is_stopping)
        # The part of anything that one owner may take.
        self.share = settings.max_key_share if len(set(self.owners_by_key.values())) > 1 else 1
        self.downloads = FairSlots(settings.max_downloads, self.share)
        self.checks = CheckPool(settings)
        # Apart, so that a small request never queues behind large ones.
        self.small_checks = FairSlots(_SMALL_CHECKS, self.share)
        self.large_checks = FairSlots(_LARGE_CHECKS, self.share)


async def _context(request: Request) -> Context:
    context: Context = request.state.context
    return context


AppContext = Annotated[Context, Depends(_context)]
