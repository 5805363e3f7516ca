"""No key, request or slow reader can take what the others need."""

import contextlib
import fcntl
import io
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow.parquet
import pytest
from fastapi.testclient import TestClient

from benchmarks.stack import PATIENCE_SECONDS, eventually, persist
from mixwell_service.api.app import create_app
from mixwell_service.checks import pool, requests
from mixwell_worker.store.jobs import OUTPUT_STREAM, Jobs
from mixwell_worker.store.leases import Commit, Leases
from mixwell_worker.store.records import StoreError
from mixwell_worker.store.streams import StreamChanges
from tests.service.held_check import held_check
from tests.service.store_support import DONE, accept, round_of, slice_of
from tests.service.support import ENDLESS, SMALL, fit, problem

pytestmark = pytest.mark.slow

FIRST, SECOND = ({"Authorization": f"Bearer {key}"} for key in ("first", "second"))


@pytest.fixture(scope="module")
def no_workers(external_redis, start_api):
    limits = {"max_check_bytes": 10**8, "max_store_bytes": 10**9, "max_queued_jobs": 20}
    with start_api(redis_url=external_redis.url(6), api_keys=["first", "second"], **limits) as client:
        yield client


@pytest.fixture
def shared(no_workers, new_store):
    new_store(6)
    return no_workers


@pytest.mark.parametrize(
    ("draws", "accepted", "status", "kind"), [(500_000, 3, 507, "store-full"), (10, 10, 429, "queue-full")]
)
def test_one_key_cannot_fill_the_store_or_the_queue(shared, draws, accepted, status, kind):
    request = SMALL | {"sampler": {"draws": draws}}
    answers = [shared.post("/v1/jobs", json=request, headers=FIRST) for _ in range(12)]
    assert [answer.status_code for answer in answers].count(202) == accepted
    assert "max_key_share" in problem(answers[-1], status, kind)["detail"]
    assert shared.post("/v1/jobs", json=request, headers=SECOND).status_code == 202


def test_keys_are_served_in_turn_however_many_jobs_each_has(new_store):
    store = new_store()
    leases, served = Leases(store, "a"), []

    def serve(count):
        for _ in range(count):
            claim = leases.claim()
            time.sleep(0.002)
            # So much more than the real time that each job costs the same, however busy the machine is.
            store.redis.hincrby("mixwell:cpu", claim.job.owner, 10**7)
            leases.commit(claim.unit.lease, DONE)
            served.append(claim.job.owner)

    for _ in range(30):
        accept(store, owner="many")
    serve(15)
    assert int(store.redis.hget("mixwell:cpu", "many")) > 15 * 10**7
    for _ in range(15):
        accept(store, owner="late")
    serve(14)
    # The late key neither waits for the older jobs, nor has saved up the time that it was away.
    assert served[15] == "late"
    assert 6 <= served[15:].count("many") <= 7


def test_a_running_job_gives_way_to_another_keys_new_one(new_store):
    store = new_store()
    accept(store, owner="first")
    leases = Leases(store, "a")
    unit = leases.commit(leases.claim().unit.lease, round_of(1))
    accept(store, owner="second")
    time.sleep(0.01)
    assert leases.commit(unit.lease, slice_of(b"more", 0.1)) is None
    assert leases.claim().job.owner == "second"


def make_output(store, size):
    output, leases = accept(store, kind="output", ttl=10**6), Leases(store, "a")
    changes = StreamChanges(chunks=[(OUTPUT_STREAM, bytes(size))])
    leases.commit(leases.claim().unit.lease, Commit.of_finish("succeeded", {}, changes))
    return Jobs(store).get(output.id).state


def test_outputs_stay_within_the_store_and_one_that_is_being_downloaded_is_not_evicted(new_store):
    store = new_store(max_store_bytes=10**6)
    jobs = Jobs(store)
    outputs = [make_output(store, 300_000) for _ in range(6)]
    assert [output.failure for output in outputs] == 3 * [None] + 3 * ["store-full"]
    assert jobs.stats().used_bytes <= 10**6
    # As when they are no longer new.
    store.redis.zadd("mixwell:outputs:o", {output.id: index for index, output in enumerate(outputs)})
    jobs.pin_output(outputs[0].id, 3600)
    assert make_output(store, 300_000).status == "succeeded"
    assert jobs.get(outputs[0].id)
    with pytest.raises(StoreError):
        jobs.get(outputs[1].id)


def test_slow_checks_are_stopped_and_hold_no_other_key_up(new_store, tmp_path, monkeypatch):
    settings = new_store().settings.model_copy(
        update={"api_keys": ["first", "second"], "max_check_seconds": 3600}
    )
    cpu_seconds = pool._Checker.cpu_seconds

    def hastened(checker):
        """Only the endless check's clock runs fast, so no machine is too slow for the others."""
        is_spinning = (tmp_path / f"spinning-{checker._process.pid}").exists()
        return cpu_seconds(checker) * (10**5 if is_spinning else 1)

    monkeypatch.setattr(pool._Checker, "cpu_seconds", hastened)
    monkeypatch.setattr(requests, "model_check", held_check)
    monkeypatch.setenv("PYTHONSAFEPATH", "")  # The API sets it, and later tests' processes must not have it.
    with (
        TestClient(create_app(settings), "http://localhost") as api,
        ThreadPoolExecutor(4) as threads,
        (tmp_path / "gate").open("w") as gate,
    ):
        fcntl.flock(gate, fcntl.LOCK_EX)
        bodies = [SMALL | {"metadata": {"folder": str(tmp_path), "endless": n == 0}} for n in range(4)]
        checks = [threads.submit(api.post, "/v1/models/check", json=body, headers=FIRST) for body in bodies]
        eventually(lambda: len(list(tmp_path.glob("began-*"))) >= 2)
        with ThreadPoolExecutor(1) as thread, gate:
            other = thread.submit(api.post, "/v1/jobs", json=SMALL, headers=SECOND)
            assert other.result(PATIENCE_SECONDS).status_code == 202
            assert len(list(tmp_path.glob("began-*"))) == 2
    assert "max_check_seconds" in problem(checks[0].result(), 413, "limit-exceeded")["detail"]
    assert [check.result().status_code for check in checks[1:]] == [200] * 3


def test_a_small_file_of_many_rows_is_stopped_at_the_limit_on_memory(shared):
    file = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table({"y": np.zeros(30_000_000, np.int8)}), file)
    files = {"model": ("model.txt", SMALL["model"]), "data": ("y.parquet", file.getvalue())}
    refused = shared.post("/v1/jobs", files=files, headers=FIRST)
    assert "max_check_bytes" in problem(refused, 413, "limit-exceeded")["detail"]
    assert shared.post("/v1/jobs", json=SMALL, headers=FIRST).status_code == 202


@contextlib.contextmanager
def stalled(api, path, headers):
    """A client that reads the answer's first bytes, and then nothing."""
    with socket.socket() as reader:
        reader.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        reader.settimeout(PATIENCE_SECONDS)
        reader.connect((api.base_url.host, api.base_url.port))
        lines = [f"GET {path} HTTP/1.1", "Host: localhost", *map(": ".join, headers.items())]
        reader.sendall("\r\n".join([*lines, "", ""]).encode())
        assert reader.recv(12) == b"HTTP/1.1 200"
        yield reader


def test_idle_event_streams_share_their_reads_of_redis(shared, external_redis):
    def reads():
        return sum(each["calls"] for each in external_redis.client.info("commandstats").values())

    job = shared.post("/v1/jobs", json=ENDLESS, headers=FIRST).json()
    with contextlib.ExitStack() as stack:
        streams = [stack.enter_context(stalled(shared, job["links"]["events"], FIRST)) for _ in range(100)]
        lines = [stream.makefile("rb") for stream in streams]
        assert all(any(b"event: progress" in line for line in each) for each in lines)
        began, before = time.monotonic(), reads()
        time.sleep(0.5)
        # Polling for each stream makes 500 a second.
        assert reads() - before < 100 * (time.monotonic() - began)
        shared.post(job["links"]["self"] + "/cancel", headers=FIRST)
        assert all(any(b"event: end" in line for line in each) for each in lines)


def test_stalled_downloads_are_capped_for_each_key_and_dropped(stack, start_api):
    large = SMALL | {"sampler": {"method": "metropolis", "draws": 60_000}}
    settings = {"redis_url": stack.redis_url, "api_keys": ["first", "second"], "max_downloads": 2}
    with start_api(**settings, max_stall_seconds=3600) as api:
        paths = []
        for key in (FIRST, SECOND):
            api.headers.update(key)
            paths.append(fit(api, large)["links"]["draws"] + "?format=csv")
        with stalled(api, paths[0], FIRST), ThreadPoolExecutor(1) as thread:
            another = thread.submit(api.get, paths[0], headers=FIRST)
            assert api.get(paths[1] + "&thin=1000", headers=SECOND).status_code == 200
            problem(another.result(), 429, "too-many-downloads")
    with start_api(**settings, max_stall_seconds=1) as api, stalled(api, paths[0], FIRST):
        eventually(lambda: persist(api, "GET", paths[0] + "&thin=1000", headers=FIRST).status_code == 200)


def test_diagnostics_are_read_without_the_summary(api, stack):
    job = fit(api, SMALL)
    stack.redis().hset(f"mixwell:job:{job['id']}", "result", "unreadable")
    assert api.get(job["links"]["self"] + "/diagnostics").json() == job["result"]["diagnostics"]
    api.delete(job["links"]["self"])
