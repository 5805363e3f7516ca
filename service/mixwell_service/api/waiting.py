"""Following jobs. One subscription and one reader serve every follower, and polling covers lost messages."""

import asyncio
import contextlib
import math
import re
import time
from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass, field

import redis.asyncio
from fastapi import Request
from starlette.concurrency import run_in_threadpool

from mixwell_service.settings import Settings
from mixwell_worker.store.faults import STORE_FAULTS
from mixwell_worker.store.jobs import Jobs
from mixwell_worker.store.records import StoredJob, StoreError, key

_POLL_SECONDS, _UNSUBSCRIBED_POLL_SECONDS = 2, 1
_PROGRESS_SECONDS = 0.2  # The least time between two readings of a job's progress,
_SECONDS_PER_FOLLOWER = 0.001  # unless its followers cost more than that to tell.
_TICK_SECONDS = 0.1
_BATCH, _WAKE_BATCH = 100, 20
_RECONNECT_SECONDS = 0.5
_RESUBSCRIBE_SECONDS = 60  # A subscription to a server that is no longer the primary shows no error.
_DISCONNECT_CHECK_SECONDS = 1


def preferred_wait(prefer: str | None) -> float | None:
    """The seconds in a `Prefer: wait=N` header (RFC 7240)."""
    found = re.search(r'(?:^|[,;])\s*wait\s*=\s*"?([0-9]+(?:\.[0-9]+)?)', prefer or "", re.IGNORECASE)
    return float(found[1]) if found else None


@dataclass
class _Watch:
    """One job, however many follow it."""

    job: StoredJob | None
    """None once it is deleted."""
    began: float
    stored_state: bytes | None = b""
    read_at: float = 0
    due_at: float = 0
    followers: set[asyncio.Event] = field(default_factory=set)
    wants_progress: bool = False


class JobWatcher:
    def __init__(self, settings: Settings, jobs: Jobs, is_stopping: Callable[[], bool]) -> None:
        self._settings, self._jobs, self._is_stopping = settings, jobs, is_stopping
        self._watches: dict[str, _Watch] = {}
        self._is_due = asyncio.Event()
        self._is_subscribed = False

    async def run(self) -> None:
        await asyncio.gather(self._subscribe(), self._refresh())

    async def _subscribe(self) -> None:
        assert self._settings.redis_url is not None
        while True:
            with contextlib.suppress(redis.RedisError, OSError):
                async with (
                    asyncio.timeout(_RESUBSCRIBE_SECONDS),
                    redis.asyncio.from_url(self._settings.redis_url) as client,
                    client.pubsub() as channel,
                ):
                    await channel.subscribe(key("changes"))
                    while True:
                        if message := await channel.get_message(timeout=2):
                            self._is_subscribed = True
                            if message["type"] == "message":
                                self._note(*message["data"].decode().split())
                            else:  # The subscription has begun, and jobs may have ended just before.
                                for job_id in self._watches:
                                    self._note("ended", job_id)
            was_subscribed, self._is_subscribed = self._is_subscribed, False
            await asyncio.sleep(0 if was_subscribed else _RECONNECT_SECONDS)

    def _note(self, event: str, job_id: str) -> None:
        watch = self._watches.get(job_id)
        if watch and event == "ended":
            watch.due_at = 0
            self._is_due.set()
        elif watch and watch.wants_progress:
            gap = max(_PROGRESS_SECONDS, _SECONDS_PER_FOLLOWER * len(watch.followers))
            watch.due_at = min(watch.due_at, watch.read_at + gap)

    async def _refresh(self) -> None:
        while True:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._is_due.wait(), _TICK_SECONDS if self._watches else None)
            self._is_due.clear()
            now = time.monotonic()
            due = [(job_id, watch) for job_id, watch in self._watches.items() if watch.due_at <= now]
            for _, watch in due:
                unannounced = min(_UNSUBSCRIBED_POLL_SECONDS, (now - watch.began) / 4)
                watch.read_at = now
                watch.due_at = now + (_POLL_SECONDS if self._is_subscribed else unannounced)
            # A job is safe through an outage, so its last known state is still a true answer.
            with contextlib.suppress(StoreError, *STORE_FAULTS):
                for start in range(0, len(due), _BATCH):
                    await _wake(await run_in_threadpool(self._read, dict(due[start : start + _BATCH])))
            if self._is_stopping():
                await _wake(list(self._watches.values()))

    def _read(self, watches: dict[str, _Watch]) -> list[_Watch]:
        """Gives those that have changed."""
        states = dict(zip(watches, self._jobs.states(list(watches)), strict=True))
        changed = [job_id for job_id, watch in watches.items() if states[job_id] != watch.stored_state]
        for job_id, job in zip(changed, self._jobs.get_many(changed), strict=True):
            watches[job_id].job, watches[job_id].stored_state = job, states[job_id]
        return [watches[job_id] for job_id in changed]

    async def follow(
        self, job: StoredJob, every: float, *, progress: bool = False, seconds: float = math.inf
    ) -> AsyncGenerator[StoredJob, None]:
        """The job at each change, and `every` so often, until it ends, `seconds` pass or the API stops."""
        job_id, changed, now = job.state.id, asyncio.Event(), time.monotonic()
        watch = self._watches.setdefault(job_id, _Watch(job, now))
        watch.followers.add(changed)
        watch.wants_progress |= progress
        watch.due_at = 0  # It may have ended since it was read.
        self._is_due.set()
        try:
            while watch.job is not None:
                job = watch.job
                yield job
                left = now + seconds - time.monotonic()
                if job.state.ended or left <= 0 or self._is_stopping():
                    return
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(changed.wait(), min(every, left))
                changed.clear()
            raise StoreError("not-found")
        finally:
            watch.followers.discard(changed)
            if not watch.followers:
                del self._watches[job_id]

    async def wait(self, request: Request, job: StoredJob, seconds: float | None) -> StoredJob:
        if job.state.ended or not seconds:
            return job
        states = self.follow(
            job, _DISCONNECT_CHECK_SECONDS, seconds=min(seconds, self._settings.max_wait_seconds)
        )
        async with contextlib.aclosing(states):
            async for latest in states:
                job = latest
                if job.state.ended or await request.is_disconnected():
                    return job
        with contextlib.suppress(*STORE_FAULTS):
            return await run_in_threadpool(self._jobs.get, job.state.id)  # For its progress.
        return job


async def _wake(watches: list[_Watch]) -> None:
    """A few followers at a time, so that other requests are served between them."""
    for count, follower in enumerate([each for watch in watches for each in watch.followers], 1):
        follower.set()
        if count % _WAKE_BATCH == 0:
            await asyncio.sleep(_WAKE_BATCH * _SECONDS_PER_FOLLOWER / 2)
