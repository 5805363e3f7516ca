"""A semaphore that no one owner can take all of."""

import contextlib
import math
from collections import defaultdict
from collections.abc import AsyncIterator

from anyio import Semaphore


class FairSlots:
    def __init__(self, count: int, share: float) -> None:
        self._all = Semaphore(count, fast_acquire=True)
        own_count = max(1, math.floor(count * share))
        self._own: dict[str, Semaphore] = defaultdict(lambda: Semaphore(own_count, fast_acquire=True))

    @contextlib.asynccontextmanager
    async def hold(self, owner: str) -> AsyncIterator[None]:
        async with self._own[owner], self._all:
            yield
