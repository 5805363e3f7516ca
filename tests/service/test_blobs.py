"""Segments, tails and garbage, on a folder, on S3 and in Redis alone."""

import secrets

import numpy as np
import pytest

from mixwell.analysis.diagnostics import summarise
from mixwell.engine import kept_draws
from mixwell.engine.messages import Slice
from mixwell.engine.streams import Streams
from mixwell.schema.variables import Axis, Variable
from mixwell.storage.draws import Packing, column_blocks
from mixwell_worker.store.faults import Misconfigured, StoreUnavailable
from mixwell_worker.store.garbage import collect_garbage, mark_orphans
from mixwell_worker.store.jobs import Jobs
from mixwell_worker.store.leases import Commit, Leases
from mixwell_worker.store.opening import Store
from mixwell_worker.store.streams import FLUSH_BYTES, StreamChanges, write_changes
from tests.service.store_support import accept, blob_names, round_of, slice_of, stored
from tests.service.support import SMALL, WAIT, fit

LARGE = secrets.token_bytes(FLUSH_BYTES)


@pytest.fixture(params=["folder", "redis", pytest.param("s3", marks=pytest.mark.s3)])
def store(request, new_store, tmp_path):
    if request.param == "s3":
        return new_store(blob_url=request.getfixturevalue("s3").blob_url)
    return new_store(blob_url=(tmp_path / "a folder").as_uri() if request.param == "folder" else None)


def reopened(store, **changes):
    return Store(store.settings.model_copy(update=changes))


def first_task(store, data=b"data"):
    job, leases = accept(store, data), Leases(store, "a")
    return job, leases, leases.commit(leases.claim().unit.lease, round_of(1))


def test_draws_come_back_whole_and_by_column_and_a_column_is_read_alone(store, monkeypatch):
    draws = np.random.default_rng(0).normal(size=(2500, 500))
    job, leases, unit = first_task(store)
    streams = Jobs(store).streams(job.id)

    def check(rows):
        assert stored(store, job) == draws[:rows].tobytes()
        for columns in ([7], [499, 0, 1, 250, 0], slice(None)):
            blocks = column_blocks(streams, "s", 500, rows - 1, columns)
            np.testing.assert_array_equal(np.concatenate(list(blocks)), draws[: rows - 1, columns])

    # A tail, a longer one, a tail flushed into two segments, a segment, and a tail again.
    for start, stop in ((0, 3), (3, 100), (100, 1800), (1800, 2490), (2490, 2500)):
        unit = leases.commit(unit.lease, slice_of(draws[start:stop].tobytes(), stop / 2500, 500))
        check(stop)
    assert len(blob_names(store)) == 2
    leases.commit(unit.lease, Commit.of_finish("succeeded", {}, StreamChanges(widths={"s": 500})))
    check(2500)
    assert Jobs(store).stats().redis_bytes < 10_000

    blobs, asked = store.location().blobs, []
    read = blobs.read
    monkeypatch.setattr(blobs, "read", lambda ranges: asked.extend(ranges) or read(ranges))
    list(column_blocks(streams, "s", 500, 2500, [7]))
    assert sum(wanted.size for wanted in asked) == 2500 * 8


def test_a_summary_by_blocks_of_stored_columns_equals_one_of_the_whole(new_store, monkeypatch):
    draws, store = np.random.default_rng(0).normal(size=(1, 3000, 100)), new_store()
    job, leases, unit = first_task(store)
    piece = Slice(b"", 0.5, {"posterior/0": draws[0, :2900].tobytes()})
    leases.commit(unit.lease, Commit.of_slice(piece, {"posterior": 100}, rotate=False))
    streams = Streams(Jobs(store).streams(job.id))
    streams.append("posterior", 0, draws[0, 2900:])
    monkeypatch.setattr(kept_draws, "BLOCK_VALUES", 30 * 3000)
    kept = kept_draws.KeptDraws(streams, 1, 3000, Packing([Variable(name="x", axes=(Axis(size=100),))]))
    np.testing.assert_equal(vars(kept.summarise()), vars(summarise(draws)))
    np.testing.assert_array_equal(kept.extremes, [draws[0].min(0), draws[0].max(0)])
    assert "_packed" not in vars(kept)


def test_deleting_a_job_deletes_its_blobs(store):
    job, leases, unit = first_task(store, 5 * LARGE)
    leases.commit(unit.lease, slice_of(LARGE, 0.5))
    assert (Jobs(store).data(job), len(blob_names(store))) == (5 * LARGE, 2)
    Jobs(store).delete(job.id)
    collect_garbage(store)
    assert (blob_names(store), Jobs(store).stats().used_bytes) == (set(), 0)


def test_a_sweep_takes_orphans_and_spares_what_may_yet_be_committed(store):
    job, _, unit = first_task(store)
    store.location().blobs.put("0a-orphan", [b"left by a crash"])
    commit = slice_of(LARGE, 0.5)
    arguments, tails = write_changes(store, unit.lease, commit.changes)
    store.call("begin_upload", blob="0b-upload", size=1)
    store.location().blobs.put("0b-upload", [b"1"])
    mark_orphans(store)
    collect_garbage(store)
    assert blob_names(store) == {unit.lease.blob, "0b-upload"}
    for _ in range(2):  # As when the reply is lost.
        fence = {"holder": "a", "token": unit.lease.token}
        store.call("commit", [*tails, *commit.payloads], **arguments, **commit.arguments, **fence)
    mark_orphans(store)
    collect_garbage(store)
    assert stored(store, job) == LARGE


def test_the_blob_of_a_commit_that_came_too_late_is_deleted(store):
    job, leases, unit = first_task(store)
    leases.release("crashed")
    collect_garbage(store)
    assert leases.commit(unit.lease, slice_of(LARGE, 0.5)) is None
    collect_garbage(store)
    assert (blob_names(store), stored(store, job)) == (set(), b"")


def test_an_empty_redis_leaves_another_stores_blobs_alone(new_store, tmp_path):
    store = new_store(blob_url=tmp_path.as_uri())
    job = accept(store, LARGE)
    other = new_store(4, blob_url=tmp_path.as_uri())
    mark_orphans(other)
    collect_garbage(other)
    assert Jobs(store).data(job) == LARGE


def test_another_folder_is_refused_and_none_means_the_stores_own(new_store, tmp_path):
    store = new_store(blob_url=(tmp_path / "first").as_uri())
    job = accept(store, LARGE)
    with pytest.raises(Misconfigured, match="same blob_url"):
        reopened(store, blob_url=(tmp_path / "second").as_uri()).check()
    assert Jobs(reopened(store, blob_url=None)).data(job) == LARGE
    (tmp_path / "first").rename(tmp_path / "moved")
    reopened(store, blob_url=(tmp_path / "moved").as_uri()).check()
    assert Jobs(reopened(store, blob_url=None)).data(job) == LARGE


def test_blobs_leave_redis_when_the_store_is_first_given_a_blob_url(new_store, tmp_path):
    store = new_store()
    job, leases, unit = first_task(store, 3 * LARGE)
    unit = leases.commit(unit.lease, slice_of(LARGE, 0.5))
    moved = reopened(store, blob_url=tmp_path.as_uri())
    moved.check()
    assert store.redis.keys("mixwell:blob:*") == []
    # A process that has not heard yet writes to Redis, and must not commit that.
    with pytest.raises(StoreUnavailable):
        leases.commit(unit.lease, slice_of(LARGE, 0.7))
    leases.commit(unit.lease, slice_of(LARGE, 0.7))
    assert (Jobs(moved).data(job), stored(moved, job)) == (3 * LARGE, 2 * LARGE)


def test_a_small_job_takes_under_10_kb_of_redis(api, stack, small_job):
    client = Store(stack.settings.model_copy(update={"redis_url": stack.redis_url})).redis
    keys = client.keys(f"mixwell:job:{small_job['id']}*")
    assert 0 < sum(client.memory_usage(name, samples=0) for name in keys) < 9000


def test_a_blob_that_is_gone_is_an_error_and_not_fewer_draws(api, stack):
    job = fit(api, SMALL)
    for path in (stack.settings.data_dir / "blobs").rglob(f"{job['id']}*"):
        path.unlink(missing_ok=True)
    answer = api.get(job["links"]["self"] + "/loo", headers=WAIT)
    assert (answer.status_code, "backup" in answer.json()["detail"]) == (500, True)
    api.delete(job["links"]["self"])
