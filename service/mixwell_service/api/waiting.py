"""Waiting for jobs to end. One subscription serves every waiter; polling covers what it misses."""

import asyncio
import contextlib
import re
import time
from collections import defaultdict
from collections.abc import AsyncGenerator, Callable

import redis.asyncio
from fastapi import Request
from starlette.concurrency import run_in_threadpool

from mixwell_service.settings import Settings
from mixwell_worker.store.faults import STORE_FAULTS
from mixwell_worker.store.jobs import Jobs
from mixwell_worker.store.records import StoredJob, key


def preferred_wait(prefer: str | None) -> float | None:
    """The seconds in a `Prefer: wait=N` header (RFC 7240)."""
    found = re.search(r'(?:^|[,;])\s*wait\s*=\s*"?([0-9]+(?:\.[0-9]+)?)', prefer or "", re.IGNORECASE)
    return float(found[1]) if found else None


class JobWatcher:
    def __init__(self, settings: Settings, jobs: Jobs, is_stopping: Callable[[], bool]) -> None:
        self._settings, self._jobs, self._is_stopping = settings, jobs, is_stopping
        self._waiters: defaultdict[str, set[asyncio.Event]] = defaultdict(set)

    async def listen(self) -> None:
        assert self._settings.redis_url is not None
        while True:
            with contextlib.suppress(redis.RedisError, OSError):
                async with (
                    redis.asyncio.from_url(self._settings.redis_url) as client,
                    client.pubsub() as channel,
                ):
                    await channel.subscribe(key("changes"))
                    while True:
                        if message := await channel.get_message(ignore_subscribe_messages=True, timeout=2):
                            for waiter in self._waiters.get(
                                message["data"].decode().removeprefix("ended "), ()
                            ):
                                waiter.set()
            await asyncio.sleep(0.2)

    async def follow(self, job: StoredJob, every: float, seconds: float) -> AsyncGenerator[StoredJob, None]:
        """The job as it stands, again and again, until it ends, `seconds` pass or the API stops."""
        job_id, ended, deadline = job.state.id, asyncio.Event(), time.monotonic() + seconds
        self._waiters[job_id].add(ended)
        try:
            while True:
                # The job is safe through an outage, so its last known state is still a true answer.
                with contextlib.suppress(*STORE_FAULTS):
                    job = await run_in_threadpool(self._jobs.get, job_id)
                yield job
                left = deadline - time.monotonic()
                if job.state.ended or left <= 0 or self._is_stopping():
                    return
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(ended.wait(), min(every, left))
                ended.clear()
        finally:
            self._waiters[job_id].discard(ended)
            if not self._waiters[job_id]:
                del self._waiters[job_id]

    async def wait(self, request: Request, job: StoredJob, seconds: float | None) -> StoredJob:
        if job.state.ended or not seconds:
            return job
        states = self.follow(job, every=1, seconds=min(seconds, self._settings.max_wait_seconds))
        async with contextlib.aclosing(states):
            async for latest in states:
                job = latest
                if job.state.ended or await request.is_disconnected():
                    break
        return job
