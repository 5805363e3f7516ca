import asyncio

import pytest

from benchmarks.stack import PATIENCE_SECONDS
from mixwell_service.api import waiting
from mixwell_worker.store.jobs import Jobs
from mixwell_worker.store.records import StoreError, key
from tests.service.store_support import accept


def test_what_was_not_announced_is_seen_when_the_subscription_is_renewed(new_store, monkeypatch):
    for name in ("_POLL_SECONDS", "_UNSUBSCRIBED_POLL_SECONDS"):
        monkeypatch.setattr(waiting, name, 10**6)
    monkeypatch.setattr(waiting, "_RESUBSCRIBE_SECONDS", 1)
    store = new_store()
    jobs, job_id = Jobs(store), accept(store).id

    async def follow():
        watcher = waiting.JobWatcher(store.settings, jobs, lambda: False)
        running = asyncio.create_task(watcher.run())
        try:
            async for _ in watcher.follow(jobs.get(job_id), every=0.3):
                if watcher._watches[job_id].due_at > 10**6:
                    store.redis.delete(key("job", job_id))
        finally:
            running.cancel()

    with pytest.raises(StoreError, match="not-found"):
        asyncio.run(asyncio.wait_for(follow(), PATIENCE_SECONDS))
