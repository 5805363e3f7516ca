"""What the routes share."""

from collections.abc import Callable
from typing import Annotated

from anyio import CapacityLimiter
from fastapi import Depends, Request

from mixwell_service.api.waiting import JobWatcher
from mixwell_service.settings import Settings
from mixwell_worker.store.jobs import Jobs
from mixwell_worker.store.opening import Store


class Context:
    def __init__(self, settings: Settings, is_stopping: Callable[[], bool]) -> None:
        self.settings = settings
        self.owners_by_key = settings.owners_by_key()
        self.store = Store(settings)
        self.jobs = Jobs(self.store)
        self.watcher = JobWatcher(settings, self.jobs, is_stopping)
        # Apart, so that a small request never queues behind large ones.
        self.small_checks = CapacityLimiter(4)
        self.large_checks = CapacityLimiter(2)


async def _context(request: Request) -> Context:
    context: Context = request.state.context
    return context


AppContext = Annotated[Context, Depends(_context)]
