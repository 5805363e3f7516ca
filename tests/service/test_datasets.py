"""Data that is stored once, and named by jobs and predictions."""

import numpy as np
import pytest

from benchmarks.stack import eventually
from mixwell_service.client import Client
from mixwell_worker.store.backup import write_backup
from mixwell_worker.store.jobs import Jobs
from tests.service.store_support import blob_names, work_until_idle
from tests.service.support import WAIT, fit, problem
from tests.service.test_operator import mixwell

FIRST, SECOND = ({"Authorization": f"Bearer {key}"} for key in ("first", "second"))
X = np.linspace(0, 1, 2000)
TABLE = {"x": X.tolist(), "y": (2 * X + np.sin(99 * X)).tolist(), "g": ["b"] * 1990 + ["a"] * 10}
MODEL = {"model": {"formula": "y ~ x + g"}, "sampler": {"seed": 1}}


def rows(start, stop):
    return {name: cells[start:stop] for name, cells in TABLE.items()}


def create(api, body, **options):
    response = api.post("/v1/datasets", json=body, **options)
    assert response.status_code == 201, response.text
    return response.json()


def test_a_job_on_appended_rows_is_the_job_on_the_whole_table(api, service):
    with Client(service) as client:
        first = client.create_dataset(rows(0, 1990))
        both = client.create_dataset(rows(1990, 2000), append_to=first)
        assert (first.rows, both.rows, both.columns, both.base) == (1990, 2000, ["x", "y", "g"], first.id)
        assert [each.id for each in client.datasets()][:2] == [both.id, first.id]
        assert client.get_dataset(both) == both
        client.delete_dataset(first)
        job = client.fit(MODEL["model"], dataset=both, seed=1)
        new = client.create_dataset(rows(0, 3))
        assert client.predict(job, dataset=new) == client.predict(job, rows(0, 3))
        client.delete_dataset(both)
        assert client.loo(job).rows == 2000
    assert job.model_dump()["result"]["summary"] == fit(api, MODEL | {"data": TABLE})["result"]["summary"]
    assert create(api, {"data": TABLE})["digest"] == both.digest


def test_a_file_is_stored_and_expires(api):
    files = {"data": ("a.csv", b"x;y\n1,5;2\n"), "spec": (None, '{"ttl_seconds": 0.01}')}
    response = api.post("/v1/datasets", files=files)
    assert (response.json()["rows"], response.json()["columns"]) == (1, ["x", "y"])
    eventually(lambda: api.get(response.headers["location"]).status_code == 404)


def test_bad_requests_name_their_cause(api, small_job):
    stored = create(api, {"data": {"y": [1, 2, 3, 4], "g": ["North", "north", "a", "a"]}})["id"]
    for path, body, status, said in [
        ("jobs", MODEL | {"dataset": small_job["id"]}, 404, "no such data set"),
        ("jobs", MODEL | {"dataset": stored, "data": TABLE}, 422, "not both"),
        ("jobs", {"model": {"formula": "y ~ g"}, "dataset": stored}, 422, "spell them alike"),
        ("datasets", {"data": {}}, 422, "no columns"),
        ("datasets", {"from": "0" * 32, "data": TABLE}, 404, "no such data set"),
        ("datasets", {"from": stored, "data": {"y": [1]}}, 422, "`g`"),
    ]:
        response = api.post(f"/v1/{path}", json=body, headers=WAIT)
        assert said in problem(response, status, "not-found" if status == 404 else "invalid-input")["detail"]
    problem(api.get(f"/v1/jobs/{stored}"), 404, "not-found")


@pytest.fixture(scope="module")
def no_workers(external_redis, start_api):
    settings = {"api_keys": ["first", "second"], "max_store_bytes": 2_000_000}
    with start_api(redis_url=external_redis.url(13), **settings) as client:
        client.headers.update(FIRST)
        yield client


def test_rows_are_stored_once_and_for_as_long_as_anything_uses_them(no_workers, new_store, tmp_path):
    api, store, other = no_workers, new_store(13), new_store(4)

    def used(store=store):
        return Jobs(store).stats().used_bytes

    first = create(api, {"data": rows(0, 1990)})
    assert used() == first["size_bytes"] > 1990 * 20
    appending = {"from": first["id"], "data": rows(1990, 2000)}
    both = create(api, appending, headers={"Idempotency-Key": "rows"})
    assert used() - first["size_bytes"] == both["size_bytes"] < 6000
    request = {"json": MODEL | {"dataset": both["id"]}, "headers": {"Idempotency-Key": "job"}}
    problem(api.post("/v1/jobs", json=request["json"], headers=SECOND), 404, "not-found")
    job = api.post("/v1/jobs", **request).json()
    api.delete("/v1/jobs", params={"ended_before": "2100-01-01T00:00:00Z"})
    assert len(api.get("/v1/datasets").json()["datasets"]) == 2
    assert api.get("/v1/datasets", headers=SECOND).json()["datasets"] == []
    assert mixwell("jobs", "list", "--redis-url", store.settings.redis_url).count("dataset") == 2
    write_backup(store, tmp_path / "file")
    mixwell("restore", tmp_path / "file", "--redis-url", other.settings.redis_url)
    assert used(other) == used()

    api.delete(f"/v1/datasets/{first['id']}")
    assert create(api, appending, headers={"Idempotency-Key": "rows"}) == both
    api.delete(f"/v1/datasets/{both['id']}")
    assert api.post("/v1/jobs", **request).json()["id"] == job["id"]
    for each in (store, other):
        work_until_idle(each)
    assert Jobs(store).result(job["id"]).summary == Jobs(other).result(job["id"]).summary
    api.delete(job["links"]["self"])
    assert (used(), blob_names(store), store.redis.keys("mixwell:dataset*")) == (0, set(), [])


def test_data_sets_count_in_a_keys_share(no_workers, new_store):
    new_store(13)
    answers = [no_workers.post("/v1/datasets", json={"data": {"x": [k] * 50_000}}) for k in range(3)]
    assert "max_key_share" in problem(answers[2], 507, "store-full")["detail"]
    create(no_workers, {"data": {"x": [1] * 50_000}}, headers=SECOND)
