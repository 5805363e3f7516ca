"""What a job was asked, repeating and extending it, and finding it again."""

import base64

import pytest

from mixwell_service.client import Client
from mixwell_worker.store.backup import write_backup
from mixwell_worker.store.jobs import Jobs
from tests.service.store_support import blob_names, work_until_idle
from tests.service.stored_format import FOLDER, restore
from tests.service.support import (
    ENDLESS,
    SMALL,
    draws_of,
    ended,
    fit,
    problem,
    run_out_of_time,
    sample_on,
    submit,
)
from tests.service.test_operator import mixwell

pytestmark = pytest.mark.usefixtures("tidy")
SECRET = "whsec_" + base64.b64encode(b"0123456789" * 3).decode()


@pytest.fixture(scope="module")
def client(service):
    with Client(service) as client:
        yield client


@pytest.fixture(scope="module")
def no_workers(external_redis, start_api):
    with start_api(redis_url=external_redis.url(14)) as api:
        yield api


def request_of(api, job):
    return api.get(job["links"]["self"] + "/request").raise_for_status().json()


def extend(api, job, **body):
    answer = api.post(job["links"]["self"] + "/extend", json=body).raise_for_status()
    return ended(api, answer.headers["location"])


def assert_begins_with(api, longer, shorter, group="posterior"):
    first, draws = draws_of(api, shorter, group=group), draws_of(api, longer, group=group)
    assert first == {name: [chain[: len(first[name][0])] for chain in draws[name]] for name in draws}


def codes(job):
    return [warning["code"] for warning in job["result"]["diagnostics"]["warnings"]]


def test_the_request_has_its_seed_digest_and_version_and_no_secret(api, receiver):
    url = receiver.url.replace("//", "//user:hidden@") + "?token=hidden"
    job = fit(api, SMALL | {"sampler": {}, "webhook": {"url": url, "secret": SECRET}, "metadata": {"n": 1}})
    shown = request_of(api, job)
    assert (shown["model"], shown["metadata"], shown["from"]) == (SMALL["model"], {"n": 1}, None)
    assert (shown["sampler"]["seed"], shown["time_limit_seconds"]) == (job["result"]["seed"], 3600)
    assert shown["webhook"] == {"url": receiver.url}
    assert shown["data_digest"] == api.post("/v1/datasets", json={"data": SMALL["data"]}).json()["digest"]
    assert shown["mixwell_version"] == api.get("/openapi.json").json()["info"]["version"]


def test_from_repeats_a_job_with_any_field_replaced(api, client, small_job, tmp_path):
    first = fit(api, SMALL | {"sampler": {"chains": 3}, "keep": ["mu"], "metadata": {"n": 1}})
    again = fit(api, {"from": first["id"]})
    assert (draws_of(api, again), again["metadata"]) == (draws_of(api, first), {"n": 1})
    assert request_of(api, again) == request_of(api, first) | {"from": first["id"]}

    longer = client.wait(client.repeat(first["id"], draws=1200, keep=None)).result
    assert (longer.draws, longer.chains, longer.seed) == (1200, 3, first["result"]["seed"])
    assert client.request(client.repeat(first["id"], seed=None, keep=None)).sampler.seed != longer.seed
    (tmp_path / "y.csv").write_text("y\n" + "20\n21\n" * 9)
    for data in (tmp_path / "y.csv", {"y": [20, 21] * 9}):
        moved = client.wait(client.repeat(first["id"], data=data))
        assert moved.result.summary[0].mean == pytest.approx(20.5, abs=0.1)
    remodelled = client.wait(client.repeat(small_job["id"], {"formula": "y ~ 1"}))
    assert remodelled.result.summary[0].name == "Intercept"
    assert client.request(remodelled).data_digest == request_of(api, first)["data_digest"]

    for body, status, kind, pointer in [
        ({"from": "0" * 32}, 404, "not-found", "/from"),
        ({"from": 7}, 422, "invalid-input", "/from"),
        ({"from": first["id"], "sampler": {"chain": 2}}, 422, "invalid-input", "/sampler/chain"),
        ({"from": first["id"], "model": "param mu; z ~ normal(mu, 1)"}, 422, "invalid-input", "/model"),
    ]:
        assert problem(api.post("/v1/jobs", json=body), status, kind)["errors"][0]["pointer"] == pointer


def test_an_extension_begins_with_the_old_draws_and_is_judged_anew(api):
    old = fit(api, SMALL | {"sampler": {"seed": 1, "draws": 30}, "metadata": {"n": 2}})
    new = extend(api, old, draws=3000)
    assert (old["status"], new["status"], new["result"]["draws"]) == ("unconverged", "succeeded", 3000)
    assert (new["result"]["tuning"]["warmup"], new["metadata"]) == (
        old["result"]["tuning"]["warmup"],
        {"n": 2},
    )
    for group in ("posterior", "sample_stats"):
        assert_begins_with(api, new, old, group)
    assert api.get(old["links"]["self"]).json() == old
    assert (request_of(api, new)["extends"], request_of(api, new)["sampler"]["draws"]) == (old["id"], 3000)

    precise = extend(api, new, target_ess=20_000)
    assert precise["status"] == "succeeded" and precise["result"]["diagnostics"]["min_ess_tail"] >= 20_000
    assert_begins_with(api, precise, new)
    assert extend(api, new, draws=3001, target_ess=10**6)["status"] == "unconverged"
    for body in ({}, {"draws": 3000}, {"seed": 2}, {"draws": 4000, "keep": ["nu"]}):
        problem(api.post(new["links"]["self"] + "/extend", json=body), 422, "invalid-input")
    problem(api.post(new["links"]["self"] + "/extend", json={"draws": 10**9}), 413, "limit-exceeded")


@pytest.mark.parametrize(
    "change",
    [
        {"sampler": {"method": "spectral_rwm", "thin": 3, "keep_proposals": True}},
        {"bagging": {"bags": 2}},
        {
            "model": "param k ~ poisson(3); param m ~ normal(0, 1); y ~ normal(m + k, 3)",
            "sampler": {"method": "gibbs"},
        },
        {"model": "param m ~ normal(0, 5); y ~ normal(m * m, 0.5)"},
        {
            "model": {
                "stan": "parameters { real a; } model { a ~ std_normal(); } "
                "generated quantities { real b = normal_rng(a, 1); }"
            }
        },
    ],
    ids=["proposals", "bags", "gibbs", "two modes", "stan"],
)
def test_every_kind_of_job_goes_on_as_if_it_had_never_ended(api, change):
    def request(draws):
        return SMALL | change | {"sampler": change.get("sampler", {}) | {"seed": 1, "draws": draws}}

    old = fit(api, request(500))
    new, whole = extend(api, old, draws=900), fit(api, request(900))
    assert_begins_with(api, new, old)
    for group in ("posterior", *(["proposals"] if "keep_proposals" in change.get("sampler", {}) else [])):
        assert draws_of(api, new, group=group) == draws_of(api, whole, group=group)
    for part in ("summary", "modes", "bagging"):
        assert new["result"][part] == whole["result"][part]


def test_a_job_that_its_time_limit_cut_is_rescued(api, stack):
    path = submit(api, ENDLESS)
    problem(api.post(f"{path}/extend", json={"draws": 10}), 409, "not-ended")
    sample_on(stack.redis(), path)
    cut = run_out_of_time(api, stack.redis(), path)
    draws = cut["result"]["draws"] + 1
    rescued = extend(api, cut, draws=draws)
    assert (rescued["result"]["draws"], "time_limit" in codes(rescued)) == (draws, False)
    assert_begins_with(api, rescued, cut)
    to_its_goal = api.post(f"{path}/extend", json={}).json()
    assert request_of(api, to_its_goal)["sampler"]["draws"] == ENDLESS["sampler"]["draws"]
    api.post(to_its_goal["links"]["self"] + "/cancel")
    problem(api.post(to_its_goal["links"]["self"] + "/extend", json={"draws": 10}), 409, "no-result")
    assert_begins_with(api, rescued, cut)


def test_deleting_the_old_job_harms_neither_its_successors_nor_their_repeats(no_workers, new_store, tmp_path):
    api, store, other = no_workers, new_store(14, blob_url=tmp_path.as_uri()), new_store(4)
    store.check()
    path = submit(api, SMALL)
    work_until_idle(store)
    first = api.get(f"{path}/draws").json()
    calls = [
        {"url": f"{path}/extend", "json": {"draws": 5000}, "headers": {"Idempotency-Key": "more"}},
        {"url": "/v1/jobs", "json": {"from": path[-32:]}, "headers": {"Idempotency-Key": "again"}},
    ]
    jobs = [api.post(**call).json() for call in calls]
    api.delete(path)
    assert [api.post(**call).json() for call in calls] == jobs
    problem(api.post(f"{path}/extend", json={"draws": 5000}), 404, "not-found")
    write_backup(store, tmp_path / "file")
    work_until_idle(store)
    for job in jobs:
        assert [chain[:100] for chain in draws_of(api, job)["mu"]] == [chain[:100] for chain in first["mu"]]
        api.delete(job["links"]["self"])
    assert (Jobs(store).stats().used_bytes, blob_names(store)) == (0, set())

    mixwell("restore", tmp_path / "file", "--redis-url", other.settings.redis_url)
    work_until_idle(other)
    restored = Jobs(other).result(jobs[0]["id"])
    assert (restored.draws, restored.diagnostics.warnings[-1].code) == (5000, "started_over")


def test_a_job_of_the_first_release_is_found_shown_and_repeated_but_not_extended(
    no_workers, new_store, tmp_path
):
    api, store = no_workers, new_store(14)
    old = restore(FOLDER / "format-1.json.gz", store.redis, tmp_path)[0]["job"]
    store.check()
    api.get("/readyz")
    assert [job["id"] for job in api.get("/v1/jobs?metadata.n=1").json()["jobs"]] == [old["id"]]
    assert request_of(api, old)["mixwell_version"] == "0.1.0"
    problem(api.post(old["links"]["self"] + "/extend", json={"draws": 100}), 409, "not-extendable")
    path = submit(api, {"from": old["id"]})
    work_until_idle(store)
    assert api.get(path).json()["result"]["draws"] == old["result"]["draws"]


def test_jobs_are_found_by_their_metadata(no_workers, new_store):
    api, store = no_workers, new_store(14)
    every = [
        {"run": "a b&c", "n": 1, "by": {"team": "é"}},
        {"run": "a b&c", "n": 2.0, "ok": True},
        {"run": "other", "n": "1", "ok": None},
        {},
    ]
    ids = [submit(api, SMALL | {"metadata": metadata})[-32:] for metadata in every]
    api.post(f"/v1/jobs/{ids[0]}/cancel")

    def found(status=None, **metadata):
        with Client(str(api.base_url)) as client:
            return [ids.index(job.id) for job in client.jobs(status, metadata=metadata)]

    assert [found(run="a b&c"), found(n=1), found(n=2), found(run="a")] == [[1, 0], [2, 0], [1], []]
    assert [found(ok=True), found(ok=None), found(**{"by.team": "é"})] == [[1], [2], [0]]
    assert [found(run="a b&c", n=1), found("queued", n=1), found(absent="")] == [[0], [2], []]
    page = api.get("/v1/jobs?metadata.n=1&limit=1").json()
    rest = api.get(f"/v1/jobs?metadata.n=1&limit=1&cursor={page['next_cursor']}").json()
    assert ([job["id"] for job in page["jobs"] + rest["jobs"]], rest["next_cursor"]) == (
        [ids[2], ids[0]],
        None,
    )
    problem(api.get("/v1/jobs?metadata=n"), 422, "invalid-input")
    problem(api.delete("/v1/jobs?ended_before=2999-01-01T00:00:00Z&metadata.n=2"), 422, "invalid-input")
    for job_id in ids:
        api.delete(f"/v1/jobs/{job_id}")
    assert store.redis.keys("mixwell:jobs:*") == []
