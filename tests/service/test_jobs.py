"""Submitting, following, listing, cancelling and deleting."""

import json
import uuid
from datetime import datetime

import pytest

from benchmarks.load import own_answers
from benchmarks.stack import eventually, metric
from tests.service.support import (
    ENDLESS,
    ENDLESS_WARMUP,
    SMALL,
    WAIT,
    draws_of,
    ended,
    fit,
    newest_job,
    problem,
    reach,
    run_out_of_time,
    sample_on,
    submit,
)

pytestmark = pytest.mark.usefixtures("tidy")


def test_submit_then_poll(api):
    accepted = api.post("/v1/jobs", json=SMALL | {"metadata": {"order": "A-17"}})
    assert (accepted.status_code, accepted.json()["status"]) == (202, "queued")
    assert accepted.headers["location"] == f"/v1/jobs/{accepted.json()['id']}"
    job = ended(api, accepted.headers["location"])
    assert (job["status"], job["error"], job["metadata"]) == ("succeeded", None, {"order": "A-17"})
    assert job["progress"] == {"fraction": 1, "phase": "done"}
    assert [row["name"] for row in job["result"]["summary"]] == ["mu", "sigma"]
    assert job["size_bytes"] > 4 * 1000 * 2 * 8


def test_waiting_answers_201_with_the_result_and_a_new_seed(api):
    answers = [api.post("/v1/jobs", json=SMALL | {"sampler": {}}, headers=WAIT) for _ in range(2)]
    assert [answer.status_code for answer in answers] == [201, 201]
    assert len({answer.json()["result"]["seed"] for answer in answers}) == 2


def test_a_wait_that_runs_out_gives_the_job_as_it_stands(api):
    accepted = api.post("/v1/jobs", json=ENDLESS, headers={"Prefer": "respond-async, wait=0.2"})
    assert (accepted.status_code, accepted.json()["result"]) == (202, None)
    path = accepted.headers["location"]
    assert api.get(path).headers["retry-after"] == "1"
    for part in ("summary", "diagnostics", "draws", "loo", "plots/trace"):
        problem(api.get(f"{path}/{part}"), 409, "not-ended")
    assert "refresh" in api.get(f"{path}/report").text


def test_lists_page_newest_first_and_filter(api):
    ids = [fit(api, SMALL)["id"] for _ in range(3)]
    cancelled = api.post(submit(api, ENDLESS) + "/cancel").json()["id"]
    first = api.get("/v1/jobs", params={"limit": 2}).json()
    second = api.get("/v1/jobs", params={"limit": 2, "cursor": first["next_cursor"]}).json()
    assert [job["id"] for job in first["jobs"] + second["jobs"]] == [cancelled, *reversed(ids)]
    assert "result" not in first["jobs"][1]
    assert api.get("/v1/jobs?status=succeeded").json()["jobs"][0]["id"] == ids[-1]


@pytest.mark.parametrize(
    ("body", "phase"), [(ENDLESS, None), (ENDLESS_WARMUP, "warmup"), (ENDLESS, "sampling")]
)
def test_cancelling_frees_the_workers_and_is_final(api, stack, body, phase):
    path = submit(api, body)
    if phase:
        reach(api, path, phase)
    job = api.post(f"{path}/cancel").json()
    assert (job["status"], job["error"]["type"]) == ("cancelled", "urn:mixwell:cancelled")
    eventually(stack.is_idle)
    eventually(lambda: metric(api, "busy_processes") == 0)
    assert api.get(path).json() == job
    problem(api.get(f"{path}/draws"), 409, "no-result")


def test_cancelling_as_the_job_ends_gives_one_lasting_outcome(api):
    for step in range(8):
        path = submit(api, SMALL, headers={"Prefer": f"wait={step * 0.02}"})
        job = api.post(f"{path}/cancel").json()
        assert (job["status"], job["result"] is None) in [("cancelled", True), ("succeeded", False)]
        fit(api, SMALL)
        assert api.get(path).json() == job


def test_deleting_a_running_job_frees_its_bytes(api):
    before = metric(api, "store_used_bytes")
    path = submit(api, ENDLESS | {"data": {"y": [41.5, 42.5]}})
    reach(api, path, "sampling")
    assert metric(api, "store_used_bytes") > before + 10**6
    assert api.delete(path).status_code == 204
    problem(api.get(path), 404, "not-found")
    assert metric(api, "store_used_bytes") <= before


def test_a_ttl_removes_the_job(api):
    lasting = fit(api, SMALL | {"ttl_seconds": 3600})
    kept = datetime.fromisoformat(lasting["expires_at"]) - datetime.fromisoformat(lasting["ended_at"])
    assert kept.total_seconds() == 3600
    path = submit(api, SMALL | {"ttl_seconds": 0.01})
    eventually(lambda: api.get(path).status_code == 404)
    assert api.get(lasting["links"]["self"]).status_code == 200


def test_an_idempotency_key_gives_the_first_job(api):
    headers, request = {"Idempotency-Key": str(uuid.uuid4())}, SMALL | {"sampler": {}}
    path = submit(api, request, headers=headers)
    assert submit(api, dict(reversed(request.items())), headers=headers) == path
    for change in ({"data": {"y": [1, 2, 3]}}, {"metadata": {"a": 1}}, {"sampler": {"seed": 3}}):
        problem(api.post("/v1/jobs", json=request | change, headers=headers), 422, "idempotency-key-reused")


def test_a_time_limit_keeps_the_draws_of_every_chain(api, stack):
    path = submit(api, ENDLESS)
    sample_on(stack.redis(), path)  # Four chains on two processes, which must take turns.
    job = run_out_of_time(api, stack.redis(), path)
    assert "time_limit" in [warning["code"] for warning in job["result"]["diagnostics"]["warnings"]]
    lengths = [len(chain) for chain in draws_of(api, job)["mu"]]
    assert lengths == [job["result"]["draws"]] * 4
    assert 0 < lengths[0] < 10**6


def test_small_jobs_pass_endless_ones(api):
    endless = [submit(api, ENDLESS) for _ in range(3)]
    for path in endless:
        reach(api, path, "sampling")
    assert fit(api, SMALL)["status"] == "succeeded"
    assert {api.get(path).json()["status"] for path in endless} == {"running"}


def test_many_waiting_clients_get_their_own_answers(stack):
    assert own_answers(stack, 40) == 40


def test_one_changed_number_changes_the_answer(api, small_job):
    changed = fit(api, SMALL | {"data": {"y": [11.2, *SMALL["data"]["y"][1:]]}})
    assert changed["result"]["summary"][0]["mean"] > small_job["result"]["summary"][0]["mean"] + 0.5


def test_events_follow_progress_to_one_last_event(api):
    path = submit(api, ENDLESS)
    names, jobs = [], []
    with api.stream("GET", f"{path}/events") as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        for line in response.iter_lines():
            field, _, value = line.partition(": ")
            if field == "event":
                names.append(value)
            elif field == "data":
                jobs.append(json.loads(value))
                if len(jobs) == 3:
                    api.post(f"{path}/cancel")
    assert (set(names[:-1]), names[-1], jobs[-1]["status"]) == ({"progress"}, "end", "cancelled")
    fractions = [job["progress"]["fraction"] for job in jobs]
    assert fractions == sorted(fractions)
    assert api.get(f"{path}/events", headers={"Last-Event-ID": "end"}).status_code == 204


def test_checking_a_model_stores_nothing(api):
    before = newest_job(api)
    checked = api.post("/v1/models/check", json={"model": "param b[3] ~ normal(0, 1)"}).json()
    assert (checked["parameters"], checked["dimension"]) == ([{"name": "b", "shape": [3]}], 3)
    assert newest_job(api) == before
