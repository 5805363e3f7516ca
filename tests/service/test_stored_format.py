"""Stores of earlier releases open whole, and those of later ones are left untouched."""

import itertools
import json
import os
import signal

import pytest

from mixwell_service.launcher import launch
from mixwell_worker.store.blobs.folder import FolderBlobs
from mixwell_worker.store.connection import Connection
from mixwell_worker.store.garbage import collect_garbage, mark_orphans
from mixwell_worker.store.jobs import Jobs
from mixwell_worker.store.opening import Store
from mixwell_worker.store.records import FORMAT
from tests.service.store_support import blob_names, work_until_idle
from tests.service.stored_format import FOLDER, restore
from tests.service.support import SMALL, draws_of, problem

FORMAT_1, CURRENT = FOLDER / "format-1.json.gz", FOLDER / f"format-{FORMAT}.json.gz"


@pytest.fixture(scope="module")
def old_api(external_redis, start_api):
    with start_api(redis_url=external_redis.url(3)) as client:
        yield client


@pytest.fixture
def store(new_store, old_api):
    return new_store(3)


def holds(now, then):
    """A later release may add fields, and change nothing else."""
    if isinstance(then, dict):
        return all(holds(now[name], value) for name, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


@pytest.mark.parametrize(
    ("version", "has_folder"), [(1, False), *((number + 1, True) for number in range(FORMAT))]
)
def test_every_released_format_opens(old_api, new_store, tmp_path, version, has_folder):
    store = new_store(3, blob_url=tmp_path.as_uri() if has_folder else None)
    answers = restore(FOLDER / f"format-{version}.json.gz", store.redis, tmp_path)
    store.check()
    old_api.get("/readyz")  # It finds that its Redis holds another store.
    listed = old_api.get("/v1/jobs").json()["jobs"]
    assert [job["id"] for job in reversed(listed)] == [answer["job"]["id"] for answer in answers]
    outputs = []
    for answer in answers:
        path = answer["job"]["links"]["self"]
        job = old_api.get(path).json()
        assert holds(
            job, {name: answer["job"][name] for name in ("status", "result", "metadata", "ended_at")}
        )
        assert holds(job["error"], answer["job"]["error"] and {"type": answer["job"]["error"]["type"]})
        if answer["draws"]:
            assert draws_of(old_api, job) == answer["draws"]
            outputs.append(old_api.get(f"{path}/loo", headers={"Prefer": "wait=0"}).headers["location"])
    work_until_idle(store)
    assert [old_api.get(location).json()["rows"] for location in outputs][:2] == [10, 10]
    assert old_api.get(listed[0]["links"]["self"]).json()["status"] == "succeeded"
    for job in listed:
        old_api.delete(job["links"]["self"])
    assert (Jobs(store).stats().used_bytes, blob_names(store)) == (0, set())
    assert store.redis.keys("mixwell:job:*") + store.redis.keys("mixwell:data*") == []


def contents(store):
    jobs = Jobs(store)
    found = {"used": jobs.stats().used_bytes, "statuses": jobs.stats().statuses}
    for job in jobs.each("local"):
        names = sorted(store.redis.hkeys(f"mixwell:job:{job.state.id}:segments"))
        streams = [b"".join(jobs.streams(job.state.id)(name.decode())) for name in names]
        found[job.state.id] = (job, jobs.data(job.state), streams)
    return found


def open_and_die(store, step):
    """Whether a process that opens the store was killed, before that many calls and writes of blobs."""
    if not (pid := os.fork()):
        steps = itertools.count()

        def dying(function):
            def wrapped(*arguments, **named):
                if next(steps) == step:
                    os.kill(os.getpid(), signal.SIGKILL)
                return function(*arguments, **named)

            return wrapped

        try:
            Connection.run, FolderBlobs.put = dying(Connection.run), dying(FolderBlobs.put)
            Store(store.settings).location()
        finally:
            os._exit(0)
    return os.WIFSIGNALED(os.waitpid(pid, 0)[1])


def test_a_migration_that_is_killed_at_any_step_is_finished_by_the_next_start(new_store, tmp_path):
    outcomes = []
    for step in itertools.count():
        store = new_store(blob_url=(tmp_path / str(step)).as_uri())
        restore(FORMAT_1, store.redis, tmp_path)
        was_killed = open_and_die(store, step)
        outcomes.append(contents(store))
        store.redis.delete("mixwell:uploads")  # As when they have expired.
        mark_orphans(store)
        collect_garbage(store)
        assert len(blob_names(store)) == 2
        if not was_killed:
            break
    assert len(outcomes) > 15
    assert all(outcome == outcomes[-1] for outcome in outcomes)


def test_a_job_that_was_running_in_format_1_starts_again_from_its_request(store, tmp_path):
    job_id = restore(FORMAT_1, store.redis, tmp_path)[-1]["job"]["id"]
    name = f"mixwell:job:{job_id}"
    state = json.loads(store.redis.hget(name, "state"))
    state |= {"status": "running", "started": state["created"], "held": 1, "tasks": 1, "stream_bytes": 8}
    store.redis.hset(name, mapping={"state": json.dumps(state), "plan": "[{}]"})
    store.redis.zrem("mixwell:jobs:local:queued", job_id)
    store.redis.hset(f"{name}:tasks", 0, "[{}]")
    store.redis.hset(f"{name}:streams", "posterior/0", 8)
    store.redis.rpush(f"{name}:stream:posterior/0", bytes(8))
    work_until_idle(store)
    assert Jobs(store).get(job_id).state.status == "succeeded"
    assert store.redis.keys(f"{name}:stream*") == []


def test_a_stored_formula_keeps_the_model_that_it_was_fitted_with(old_api, store, tmp_path):
    """Release 0.1.0 wrote this store and its answers: one job has an empty cell, and one narrower priors."""

    def output(method, path, **options):
        response = old_api.request(method, path, headers={"Prefer": "wait=0"}, **options)
        work_until_idle(store)
        return (
            old_api.get(response.headers["location"]) if response.status_code == 202 else response
        ).raise_for_status()

    answers = restore(FOLDER / "format-1-formulas.json.gz", store.redis, tmp_path)
    for answer in answers:
        path = answer["path"]
        assert output("GET", f"{path}/loo").json()["elpd"] == pytest.approx(answer["loo"]["elpd"])
        predicted = output("POST", f"{path}/predictions", json={"data": answer["rows"]}).json()
        now, then = (
            [row["expected"]["mean"] for row in p["predictions"]] for p in (predicted, answer["predictions"])
        )
        assert now == pytest.approx(then)
    path = answers[0]["path"]
    assert output("GET", f"{path}/plots/predictive").headers["content-type"].startswith("image/")
    assert "a:b[q, w]" in output("GET", f"{path}/report").text


def snapshot(store):
    return {key: store.redis.dump(key) for key in store.redis.scan_iter()}


def test_a_newer_store_is_refused_and_left_untouched(old_api, store, tmp_path):
    restore(CURRENT, store.redis, tmp_path)
    store.redis.set("mixwell:format", FORMAT + 1)
    before = snapshot(store)
    problem(old_api.post("/v1/jobs", json=SMALL), 409, "newer-format")
    problem(old_api.delete("/v1/jobs?ended_before=2999-01-01T00:00:00Z"), 409, "newer-format")
    with (tmp_path / "log").open("wb") as log, launch("worker", store.settings, log) as worker:
        assert worker.wait() == 1
    assert "newer release" in (tmp_path / "log").read_text()
    assert snapshot(store) == before


def test_a_newer_record_is_refused_and_left_untouched(old_api, store, tmp_path):
    job = restore(CURRENT, store.redis, tmp_path)[0]["job"]
    key = f"mixwell:job:{job['id']}"
    store.redis.hset(
        key, "state", json.dumps(json.loads(store.redis.hget(key, "state")) | {"format": FORMAT + 1})
    )
    before = store.redis.hgetall(key)
    for method in ("GET", "DELETE"):
        problem(old_api.request(method, job["links"]["self"]), 409, "newer-format")
    assert old_api.delete("/v1/jobs?ended_before=2999-01-01T00:00:00Z").json()["deleted"] == 4
    assert store.redis.hgetall(key) == before
