"""One model fitted to each group of a table."""

import csv
import io
import json
import time

import numpy as np
import pyarrow.parquet
import pytest

from benchmarks.stack import eventually
from mixwell_service.client import Client
from mixwell_worker.store.backup import write_backup
from mixwell_worker.store.jobs import Jobs
from mixwell_worker.store.leases import Leases
from tests.service.store_support import DONE, blob_names, work_until_idle
from tests.service.support import ENDLESS, SMALL, WAIT, draws_of, ended, fit, problem
from tests.service.test_operator import mixwell

FIRST, SECOND = ({"Authorization": f"Bearer {key}"} for key in ("first", "second"))
MODEL = {"formula": "sold ~ price", "family": "poisson"}


def sales():
    """The stores' rows are mixed, and one store has a count that cannot be."""
    rng, stores = np.random.default_rng(0), ["=b"] * 30 + ["a"] * 41 + ["bad"] * 20 + ["c"] * 52
    rows = [{"store": store, "price": rng.normal()} for store in rng.permutation(stores).tolist()]
    for row in rows:
        row["sold"] = (
            -1 if row["store"] == "bad" else int(rng.poisson(np.exp(len(row["store"]) - row["price"] / 2)))
        )
    return rows


def many(groups, **fields):
    data = {"g": [k for k in range(groups) for _ in range(3)], "y": [0.1, 0.5, 0.9] * groups}
    return {"model": "param mu ~ normal(0, 5); y ~ normal(mu, 1)", "data": data, "by": "g"} | fields


def submit(api, request, **options):
    response = api.post("/v1/batches", json=request, **options)
    assert response.status_code in (201, 202), response.text
    return response.headers["location"]


def counts(batch):
    return {status: count for status, count in batch["counts"].items() if count}


@pytest.fixture(scope="module")
def batch(api):
    return ended(api, submit(api, {"model": MODEL, "data": sales(), "by": "store", "sampler": {"seed": 1}}))


def test_each_group_is_the_fit_sent_alone_and_a_failure_spoils_no_other(api, batch):
    assert (batch["status"], counts(batch)) == ("failed", {"succeeded": 3, "failed": 1})
    groups = api.get(batch["links"]["groups"]).json()["groups"]
    assert [group["group"] for group in groups] == ["=b", "a", "bad", "c"]
    assert "sold" in groups.pop(2)["error"]["detail"]
    summary, seeds = api.get(batch["links"]["summary"]).json()["rows"], set()
    for group in groups:
        job = api.get(f"/v1/jobs/{group['job']}").json()
        assert (job["batch"], job["group"], job["status"]) == (batch["id"], group["group"], "succeeded")
        rows = [row for row in sales() if row["store"] == group["group"]]
        alone = fit(api, {"model": MODEL, "data": rows, "sampler": {"seed": job["result"]["seed"]}})
        assert job["result"] | {"timing": None} == alone["result"] | {"timing": None}
        assert draws_of(api, job) == draws_of(api, alone)
        del group["error"]
        own = [row for row in summary if row["job"] == job["id"]]
        assert own == [group | row for row in job["result"]["summary"]]
        seeds.add(job["result"]["seed"])
    assert len(seeds) == 3
    assert [(row["group"], row["mean"]) for row in summary if row["status"] == "failed"] == [("bad", None)]
    problem(api.delete(job["links"]["self"]), 409, "part-of-batch")
    assert job["id"] not in [each["id"] for each in api.get("/v1/jobs").json()["jobs"]]


def test_the_summary_is_one_table_in_every_format(api, batch):
    path = batch["links"]["summary"]
    rows = api.get(path).json()["rows"]
    assert (
        pyarrow.parquet.read_table(
            io.BytesIO(api.get(path, params={"format": "parquet"}).content)
        ).to_pylist()
        == rows
    )
    text = list(csv.DictReader(io.StringIO(api.get(path, headers={"Accept": "text/csv"}).text)))
    assert text[0]["group"] == "'=b"
    assert [float(row["sd"]) if row["sd"] else None for row in text] == [row["sd"] for row in rows]


def test_predictions_go_to_each_rows_group(api, service, batch):
    rows = [{"store": store, "price": price} for store, price in [("c", 0), ("bad", 0), ("a", 1), ("c", 2)]]
    with Client(service) as client:
        found = client.predict_batch(batch["id"], dataset=client.create_dataset(rows)).predictions
        own = client.predict(found[0].job, [rows[0], rows[3]]).predictions
        assert [each.group for each in client.batch_groups(batch["id"], "failed")] == ["bad"]
    assert [row.group for row in found] == ["c", "bad", "a", "c"]
    assert [(row.mean, row.expected) for row in found[::3]] == [(row.mean, row.expected) for row in own]
    assert (found[1].status, found[1].mean) == ("failed", None)
    for wrong in ({"store": "z", "price": 0}, {"store": "a", "price": "dear"}):
        response = api.post(
            batch["links"]["self"] + "/predictions", json={"data": [*rows, wrong]}, headers=WAIT
        )
        assert problem(response, 422, "invalid-input")["errors"][0]["row"] == 4


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"by": "stor"}, "Did you mean `store`"),
        ({"model": {"formula": "sold ~ prize"}}, "prize"),
        ({"data": {"store": ["a", None], "sold": [1, 2], "price": [1, 2]}}, "no value in row 1"),
        ({"data": {"store": ["a", "A"], "sold": [1, 2], "price": [1, 2]}}, "C(store)"),
        ({"by": None}, "`by`"),
    ],
)
def test_what_is_wrong_for_all_groups_is_refused(api, change, said):
    response = api.post("/v1/batches", json={"model": MODEL, "data": sales(), "by": "store"} | change)
    assert said in problem(response, 422, "invalid-input")["detail"]


def test_a_stan_programs_row_count_is_each_groups_and_there_is_one_webhook(api, service, receiver):
    program = "data { int N; vector[N] y; } parameters { real mu; } model { y ~ normal(mu, 1); }"
    data = {"N": 5, "g": [7, 7, 8, 8, 8], "y": [1, 1, 5, 5, 5]}
    with Client(service) as client:
        batch = client.fit_batch({"stan": program}, data, by="g", seed=1, webhook=receiver.url)
        rows = client.batch_summary(batch).rows
        assert [(row.group, round(row.mean)) for row in rows] == [(7, 1), (8, 5)]
        eventually(lambda: client.get_batch(batch).webhook.state == "delivered")
        assert [json.loads(body)["type"] for _, _, body in receiver.requests] == ["batch.succeeded"]
        assert next(client.batches("succeeded")).id == batch.id
        client.delete_batch(batch)
    problem(api.get(f"/v1/jobs/{rows[0].job}"), 404, "not-found")


def test_a_stan_batch_predicts_with_each_groups_row_count(service):
    program = """data { int N; vector[N] x; vector[N] y; } parameters { real b; }
    model { y ~ normal(b * x, 0.1); } generated quantities { vector[N] m = b * x; real top = max(m); }"""
    data = {"N": 4, "g": [7, 7, 8, 8], "x": [1, 2, 1, 2], "y": [1, 2, 5, 10]}
    new = {"N": 3, "g": [8, 7, 8], "x": [1, 2, 3]}
    with Client(service) as client:
        batch = client.fit_batch({"stan": program}, data, by="g", seed=1)
        found = client.predict_batch(batch, new).predictions
        assert [(each.row, round(each.mean)) for each in found] == [(0, 5), (1, 2), (2, 15)]
        with pytest.raises(Exception, match="one value for each row"):
            client.predict_batch(batch, new, outcome="top")


def test_each_prediction_has_the_levels_of_its_group(service):
    sizes = {
        "categories": ["S", "M", "L", "XL"],
        "values": ["S", "M", "L", "M", "L", "XL"] * 5,
        "ordered": True,
    }
    data = {"size": sizes, "g": list("aaabbb") * 5}
    with Client(service) as client:
        batch = client.fit_batch({"formula": "size ~ 1", "family": "cumulative"}, data, by="g", seed=1)
        for each in client.predict_batch(batch, {"g": ["b", "a"]}).predictions:
            assert each.levels and each.levels == client.predict(each.job).levels


def test_a_batch_expires_with_its_groups(api, stack):
    path = submit(api, many(2, ttl_seconds=0.01, sampler=ENDLESS["sampler"]))
    job = api.get(path + "/groups").json()["groups"][0]["job"]
    api.post(path + "/cancel")
    eventually(lambda: api.get(path).status_code == api.get(f"/v1/jobs/{job}").status_code == 404)


@pytest.fixture(scope="module")
def no_workers(external_redis, start_api):
    settings = {"api_keys": ["first", "second"], "max_store_bytes": 10**9, "max_queued_jobs": 8}
    with start_api(redis_url=external_redis.url(12), **settings) as client:
        client.headers.update(FIRST)
        yield client


def finish(store, count, seconds=0):
    """Ends the next jobs without running them."""
    leases, done = Leases(store, "by hand"), []
    for _ in range(count):
        claim = leases.claim()
        time.sleep(seconds)
        leases.commit(claim.unit.lease, DONE)
        done.append(claim.job)
    return done


def test_a_large_batch_keeps_the_queue_short_and_leaves_nothing(no_workers, new_store):
    api, store = no_workers, new_store(12)
    request = {"request": many(300), "headers": {"Idempotency-Key": "nightly"}}
    path = submit(api, **request)
    assert submit(api, **request) == path
    problem(api.get(path, headers=SECOND), 404, "not-found")
    problem(api.get(path + "/summary"), 409, "not-ended")
    assert "max_key_share" in problem(api.post("/v1/batches", json=many(2000)), 507, "store-full")["detail"]
    done = finish(store, 149) + finish(store, 1, 0.01)  # So that this key has used more CPU than the other.
    assert Jobs(store).stats().statuses["queued"] == 2
    others = {api.post("/v1/jobs", json=SMALL, headers=key).json()["id"] for key in (FIRST, SECOND)}
    done += finish(store, 4)
    assert others <= {job.id for job in done}

    running = Leases(store, "busy").claim()
    assert counts(api.get(path).json()) == {"succeeded": 152, "running": 1, "queued": 147}
    cancelled = api.post(path + "/cancel").json()
    Leases(store, "busy").commit(running.unit.lease, DONE)
    assert api.get(path).json() == cancelled
    assert (cancelled["status"], counts(cancelled)) == ("cancelled", {"succeeded": 152, "cancelled": 148})
    page = api.get(path + "/groups", params={"status": "cancelled", "limit": 100}).json()
    rest = api.get(path + "/groups", params={"status": "cancelled", "cursor": page["next_cursor"]}).json()[
        "groups"
    ]
    assert [group["group"] for group in page["groups"] + rest] == sorted(
        {*range(300)} - {job.group for job in done}
    )
    assert "Deleted 0" in mixwell(
        "jobs", "delete", "--status", "cancelled", "--redis-url", store.settings.redis_url
    )
    for key in (FIRST, SECOND):
        api.delete("/v1/jobs", params={"ended_before": "2100-01-01T00:00:00Z"}, headers=key)
    assert (store.redis.keys("mixwell:job*"), store.redis.keys("mixwell:usage*"), blob_names(store)) == (
        [],
        [],
        set(),
    )


def test_a_restored_batch_keeps_the_groups_that_had_ended_and_runs_the_rest(no_workers, new_store, tmp_path):
    api, store, other = no_workers, new_store(12), new_store(4)
    path = submit(api, many(20, sampler={"seed": 1}))
    held = Leases(store, "slow")
    held.claim()
    first = finish(store, 3)
    write_backup(store, tmp_path / "running")
    mixwell("restore", tmp_path / "running", "--redis-url", other.settings.redis_url)
    held.release()
    batch_id, found = path.rpartition("/")[2], []
    for each in (store, other):
        work_until_idle(each)
        state = Jobs(each).get(batch_id).state
        assert (state.status, state.counts["succeeded"], sum(state.counts.values())) == ("succeeded", 20, 20)
        groups = Jobs(each).groups(state).each(results=True)
        found.append({group.job: json.loads(group.result).get("summary") for group in groups})
    assert found[0] == found[1]
    assert {job for job, summary in found[1].items() if summary is None} == {job.id for job in first}

    before = api.get(path).json()
    write_backup(store, tmp_path / "ended")
    api.delete(path)
    mixwell("restore", tmp_path / "ended", "--redis-url", store.settings.redis_url)
    assert api.get(path).json() == before
    assert len(Jobs(store).draws(next(job for job in found[0] if found[0][job])).array("posterior")) == 4


def test_a_batch_that_is_sent_again_is_found_after_the_job_in_from_has_gone(api):
    job = fit(api, SMALL | {"data": SMALL["data"] | {"g": 5 * ["a", "b"]}})
    call = {"json": {"from": job["id"], "by": "g"}, "headers": {"Idempotency-Key": job["id"]}}
    first = api.post("/v1/batches", **call).json()
    api.delete(job["links"]["self"])
    assert api.post("/v1/batches", **call).json()["id"] == first["id"]
    problem(api.post("/v1/jobs", json={"from": job["id"]}, headers=call["headers"]), 404, "not-found")
