"""Stores of earlier releases open whole, and those of later ones are left untouched."""

import json

import pytest

from mixwell_service.launcher import launch
from mixwell_service.settings import Settings
from mixwell_worker.executor import Executor
from mixwell_worker.store.connection import Connection
from mixwell_worker.store.records import FORMAT
from tests.service.stored_format import FOLDER, restore
from tests.service.support import SMALL, draws_of, problem


@pytest.fixture(scope="module")
def old_api(external_redis, start_api):
    with start_api(redis_url=external_redis.url(3)) as client:
        yield client


@pytest.fixture
def store(external_redis):
    connection = Connection(Settings(redis_url=external_redis.url(3)))
    connection.redis.flushdb()
    return connection


def holds(now, then):
    """A later release may add fields, and change nothing else."""
    if isinstance(then, dict):
        return all(holds(now[name], value) for name, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_every_released_format_opens(old_api, store, version):
    answers = restore(FOLDER / f"format-{version}.json.gz", store.redis)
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
    executor = Executor(store, "test")
    while executor.run_next():
        pass
    assert [old_api.get(location).json()["rows"] for location in outputs] == [10, 10]
    assert old_api.get(listed[0]["links"]["self"]).json()["status"] == "succeeded"


def test_a_stored_formula_keeps_the_model_that_it_was_fitted_with(old_api, store):
    """Release 0.1.0 wrote this store and its answers: one job has an empty cell, and one narrower priors."""
    executor = Executor(store, "test")

    def output(method, path, **options):
        location = old_api.request(method, path, headers={"Prefer": "wait=0"}, **options).headers["location"]
        while executor.run_next():
            pass
        return old_api.get(location).raise_for_status()

    answers = restore(FOLDER / "format-1-formulas.json.gz", store.redis)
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
    restore(FOLDER / f"format-{FORMAT}.json.gz", store.redis)
    store.redis.set("mixwell:format", FORMAT + 1)
    before = snapshot(store)
    problem(old_api.post("/v1/jobs", json=SMALL), 409, "newer-format")
    problem(old_api.delete("/v1/jobs?ended_before=2999-01-01T00:00:00Z"), 409, "newer-format")
    with (tmp_path / "log").open("wb") as log, launch("worker", store.settings, log) as worker:
        assert worker.wait() == 1
    assert "newer release" in (tmp_path / "log").read_text()
    assert snapshot(store) == before


def test_a_newer_record_is_refused_and_left_untouched(old_api, store):
    job = restore(FOLDER / f"format-{FORMAT}.json.gz", store.redis)[0]["job"]
    key = f"mixwell:job:{job['id']}"
    store.redis.hset(
        key, "state", json.dumps(json.loads(store.redis.hget(key, "state")) | {"format": FORMAT + 1})
    )
    before = store.redis.hgetall(key)
    for method in ("GET", "DELETE"):
        problem(old_api.request(method, job["links"]["self"]), 409, "newer-format")
    assert old_api.delete("/v1/jobs?ended_before=2999-01-01T00:00:00Z").json()["deleted"] == 3
    assert store.redis.hgetall(key) == before
