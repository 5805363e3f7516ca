"""The store's leases and accounts, against a real Redis with no workers."""

import json
import secrets
import time

import pytest
import redis

from benchmarks.stack import eventually
from mixwell_worker.store.blobs.in_redis import CHUNK_BYTES
from mixwell_worker.store.garbage import collect_garbage
from mixwell_worker.store.jobs import Jobs
from mixwell_worker.store.leases import COORDINATE, Leases
from mixwell_worker.store.records import StoreError
from tests.service.store_support import DONE, accept, round_of, slice_of, stored


@pytest.fixture
def store(new_store):
    return new_store(lease_seconds=1, max_store_bytes=10**7)


def test_whoever_ends_the_last_task_coordinates(store):
    accept(store)
    first, second = Leases(store, "a"), Leases(store, "b")
    unit = first.claim().unit
    assert (unit.lease.unit, unit.states, second.claim()) == (COORDINATE, [None], None)
    one, two = first.commit(unit.lease, round_of(2)), second.claim().unit
    assert (one.states, two.states) == ([b"task 0"], [b"task 1"])
    assert second.commit(two.lease, slice_of(b"two", 1)) is None
    assert first.commit(one.lease, slice_of(b"one", 1)).states == [b"plan", b"one", b"two"]


def test_a_small_new_job_passes_large_ones_and_those_that_have_had_a_slice(store):
    accept(store, bytes(2**19))
    begun, leases = accept(store), Leases(store, "a")
    time.sleep(0.002)
    small = accept(store)
    first = leases.claim()
    assert (first.job.id, first.is_crowded) == (begun.id, True)
    time.sleep(0.002)
    assert leases.commit(first.unit.lease, round_of(1)) is None
    second = leases.claim()
    assert (second.job.id, second.is_crowded) == (small.id, False)


def test_new_jobs_do_not_pass_one_that_has_waited_for_long(store):
    begun, leases = accept(store), Leases(store, "a")
    time.sleep(2.05)
    lease = leases.claim().unit.lease
    accept(store)
    time.sleep(0.002)
    assert leases.commit(lease, round_of(1)).lease.job == begun.id


def test_a_repeated_commit_is_stored_once_and_leaves_no_lease_behind(store):
    job, leases = accept(store), Leases(store, "a")
    unit = leases.commit(leases.claim().unit.lease, round_of(1))
    leases.commit(unit.lease, slice_of(b"once", 0.5))
    assert leases.commit(unit.lease, slice_of(b"once", 0.5)) is None
    assert (stored(store, job), Leases(store, "b").claim().unit.states) == (b"once", [b"once"])


def test_an_expired_lease_cannot_commit(store):
    job, late, heir = accept(store), Leases(store, "a"), Leases(store, "b")
    old = late.commit(late.claim().unit.lease, round_of(1))

    def take_over():
        store.call("heartbeat", worker="b", release="r", alive=[], processes=0, reap=True)
        return heir.claim()

    new = eventually(take_over).unit
    assert late.commit(old.lease, slice_of(b"late", 0.5)) is None
    heir.commit(new.lease, slice_of(b"heir", 0.5))
    assert stored(store, job) == b"heir"


def test_a_commit_after_cancelling_changes_nothing(store):
    job, leases = accept(store), Leases(store, "a")
    lease = leases.claim().unit.lease
    Jobs(store).cancel(job.id)
    cancelled = Jobs(store).get(job.id)
    leases.commit(lease, DONE)
    assert Jobs(store).get(job.id) == cancelled


def test_only_crashes_without_progress_add_up(store):
    job, leases = accept(store), Leases(store, "a")
    leases.commit(leases.claim().unit.lease, round_of(1))
    for step in range(1, 4):
        leases.release("crashed")
        leases.commit(leases.claim().unit.lease, slice_of(b"more", step / 10))
    for _ in range(3):
        assert Jobs(store).get(job.id).state.status == "running"
        leases.release("crashed")
        leases.claim()
    assert Jobs(store).get(job.id).state.failure == "crashed"


def test_faults_of_the_store_are_not_crashes_and_take_none_of_the_time_limit(store):
    job, leases = accept(store, time_limit=40), Leases(store, "a")
    for _ in range(4):
        assert leases.claim().unit.lease.stop is None
        time.sleep(0.02)
        leases.release("store-fault")
    assert Jobs(store).get(job.id).state.status == "running"


@pytest.mark.parametrize("outcome", ["answers", "fails"])
def test_a_time_limit_that_came_while_the_blob_store_hung_is_taken_back(store, outcome):
    job, leases = accept(store), Leases(store, "a")
    unit = leases.commit(leases.claim().unit.lease, round_of(3))
    name = f"mixwell:job:{job.id}"
    store.redis.hset(name, "state", json.dumps(json.loads(store.redis.hget(name, "state")) | {"ran": 10**6}))
    answer, _ = store.call("heartbeat", worker="a", release="r", alive=["a"], processes=0, reap=False)
    assert answer["leases"]["a"]["stopping"]
    if outcome == "answers":
        store.location().blobs.stalled_seconds = 2000
        leases.commit(unit.lease, slice_of(b"more", 0.5))
    leases.release("store-fault")
    following = [Leases(store, holder).claim().unit.lease for holder in "abc"]
    assert sorted((lease.unit, lease.stop) for lease in following) == [("0", None), ("1", None), ("2", None)]


def test_a_checkpoint_stays_with_its_release_and_starts_over_once_that_is_gone(store):
    job, old, new = accept(store), Leases(store, "a", release="old"), Leases(store, "b", release="new")
    store.call("heartbeat", worker="a", release="old", alive=[], processes=1, reap=False)
    store.redis.zadd("mixwell:processes", {"old a1": 1e13}, xx=True)  # As if its heartbeats went on.
    unit = old.commit(old.claim().unit.lease, round_of(2))
    unit = old.commit(unit.lease, slice_of(b"old", 0.5))
    assert new.claim() is None
    store.call("deregister", worker="a", release="old", processes=1)
    restarted = new.claim().unit
    assert (restarted.lease.unit, restarted.states) == (COORDINATE, [None])
    assert old.commit(unit.lease, slice_of(b"late", 0.9)) is None
    assert stored(store, job) == b""


def test_a_round_that_does_not_fit_stops_the_job(store):
    accept(store)
    leases = Leases(store, "a")
    unit = leases.commit(leases.claim().unit.lease, round_of(2, expected_bytes=10**8))
    assert (unit.lease.unit, unit.lease.stop) == (COORDINATE, "store-full")


def test_deleting_leaves_nothing_of_a_job(store):
    data = secrets.token_bytes(8 * CHUNK_BYTES + 5)
    job, leases = accept(store, data, idempotency_key="k", ttl=10**6), Leases(store, "a")
    assert Jobs(store).data(job) == data
    unit = leases.commit(leases.claim().unit.lease, round_of(1))
    leases.commit(leases.commit(unit.lease, slice_of(b"draws", 1)).lease, DONE)
    Jobs(store).delete(job.id)
    collect_garbage(store)
    assert Jobs(store).stats().used_bytes == 0
    counters = {"format", "numbers", "statuses", "store", "token", "totals", "cpu", "cpu_floor"}
    assert {name.decode().removeprefix("mixwell:") for name in store.redis.scan_iter()} <= counters
    with pytest.raises(StoreError):
        stored(store, job)


def test_a_redis_at_its_own_limit_refuses_jobs_but_ends_and_deletes_them(store):
    job, leases = accept(store), Leases(store, "a")
    store.redis.config_set("maxmemory", 1)
    try:
        with pytest.raises(redis.OutOfMemoryError):
            store.redis.set("plain", 1)
        with pytest.raises(StoreError, match="store-full"):
            accept(store)
        leases.commit(leases.claim().unit.lease, DONE)
        assert Jobs(store).get(job.id).state.status == "succeeded"
        Jobs(store).delete(job.id)
    finally:
        store.redis.config_set("maxmemory", 0)
    assert Jobs(store).stats().used_bytes == 0
