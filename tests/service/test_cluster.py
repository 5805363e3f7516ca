"""Two APIs, two workers and a password-protected Redis as separate processes, with API keys."""

import contextlib
import json
from types import SimpleNamespace

import httpx
import psutil
import pytest
import redis

import mixwell
from benchmarks.stack import PATIENCE_SECONDS, eventually, family, kill_all, metric, persist
from mixwell_service.entrypoints import with_free_port
from mixwell_service.launcher import launch
from mixwell_service.settings import Settings
from tests.service.support import (
    ENDLESS,
    SMALL,
    WAIT,
    draws_of,
    ended,
    fit,
    leases_of,
    problem,
    reach,
    run_out_of_time,
    sample_on,
    submit,
)

pytestmark = pytest.mark.slow

KEYS = ["the-first-key", "the-second-key"]
EXPIRE = """
local lease = cjson.decode(redis.call('HGET', KEYS[1], ARGV[1]))
lease.expires = 0
redis.call('HSET', KEYS[1], ARGV[1], cjson.encode(lease))
"""


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


@pytest.fixture(scope="module")
def cluster(external_redis, start_api, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    shared = {"redis_url": external_redis.url(1), "workers": 1, "api_keys": KEYS}
    with contextlib.ExitStack() as closing:
        log = closing.enter_context((folder / "log").open("ab"))
        workers = [closing.enter_context(launch("worker", Settings(**shared), log)) for _ in range(2)]
        apis = [closing.enter_context(start_api(log, **shared)) for _ in range(2)]
        for api in apis:
            api.headers.update(bearer(KEYS[0]))
        eventually(lambda: metric(apis[0], "worker_processes") == 2, 6 * PATIENCE_SECONDS)
        client = closing.enter_context(redis.from_url(shared["redis_url"], socket_timeout=None))
        yield SimpleNamespace(redis=client, apis=apis, workers=workers, log=folder / "log")


def undisturbed(job):
    sampler = ENDLESS["sampler"] | {"draws": job["result"]["draws"]}
    return mixwell.sample(ENDLESS["model"], ENDLESS["data"], **sampler)["mu"].tolist()


@contextlib.contextmanager
def frozen(worker):
    processes = family(worker.pid)

    def tell(act):
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                act(process)

    tell(psutil.Process.suspend)
    try:
        yield {process.pid for process in processes}
    finally:
        tell(psutil.Process.resume)


def test_one_api_answers_for_the_others_job_with_the_librarys_draws(cluster):
    first, second = cluster.apis
    path = submit(first, ENDLESS)
    eventually(lambda: metric(second, "busy_processes") == 2)
    sample_on(cluster.redis, path)
    job = run_out_of_time(second, cluster.redis, path)
    assert draws_of(second, job)["mu"] == undisturbed(job)
    assert second.get(f"{path}/loo", headers=WAIT).json()["rows"] == 10


def test_a_frozen_worker_that_wakes_after_its_lease_was_taken_changes_nothing(cluster):
    api = cluster.apis[0]
    recoveries = metric(api, "recoveries_total")
    path = submit(api, ENDLESS)
    reach(api, path, "sampling")
    eventually(lambda: len(leases_of(cluster.redis, path)) == 2)
    with frozen(cluster.workers[0]) as pids:

        def expire():
            for lease in leases_of(cluster.redis, path):
                if lease["pid"] in pids:
                    cluster.redis.eval(EXPIRE, 1, "mixwell:leases", lease["holder"])
            return metric(api, "recoveries_total") > recoveries

        eventually(expire)
        sample_on(cluster.redis, path)
    eventually(lambda: len(leases_of(cluster.redis, path)) == 2)
    job = run_out_of_time(api, cluster.redis, path)
    assert draws_of(api, job)["mu"] == undisturbed(job)


def test_a_key_sees_only_its_own_jobs(cluster):
    api, stranger = cluster.apis[0], bearer(KEYS[1])
    job = ended(api, submit(api, SMALL, headers={"Idempotency-Key": "same"}))
    path = job["links"]["self"]
    for method, part in [
        ("GET", ""),
        ("DELETE", ""),
        ("POST", "/cancel"),
        ("GET", "/draws"),
        ("GET", "/report"),
    ]:
        problem(api.request(method, path + part, headers=stranger), 404, "not-found")
    assert api.get("/v1/jobs", headers=stranger).json()["jobs"] == []
    theirs = api.post("/v1/jobs", json=SMALL, headers=stranger | WAIT | {"Idempotency-Key": "same"}).json()
    assert theirs["id"] != job["id"]
    problem(api.post("/v1/comparisons", json={"jobs": [job["id"], theirs["id"]]}), 404, "not-found")
    for before, count in (("2001-01-01T00:00:00 02:00", 0), ("2999-01-01T00:00:00Z", 1)):
        assert (
            api.delete("/v1/jobs", params={"ended_before": before}, headers=stranger).json()["deleted"]
            == count
        )
    assert api.get(path).json() == job


def test_a_key_that_replaces_another_sees_its_jobs(cluster, external_redis, start_api):
    path = submit(cluster.apis[0], SMALL)
    owner = Settings(api_keys=KEYS).owners_by_key()[KEYS[0]]
    with start_api(redis_url=external_redis.url(1), owner_keys=[f"{owner}:the:new-key"]) as api:
        assert api.get(path, headers=bearer("the:new-key")).status_code == 200
        problem(api.get(path, headers=bearer(KEYS[0])), 401, "unauthorized")
        problem(api.get(path), 401, "unauthorized")


def test_without_a_key_only_probes_and_a_reports_own_link_answer(cluster):
    api = cluster.apis[0]
    path = submit(api, ENDLESS)
    link = api.post(f"{path}/cancel").json()["links"]["report"]
    assert KEYS[0] not in link
    with httpx.Client(base_url=api.base_url) as anyone:
        for public in ("/healthz", "/readyz", "/docs", link):
            assert persist(anyone, "GET", public).status_code == 200
        for private in ("/v1/jobs", "/metrics", f"{path}/report"):
            problem(anyone.get(private), 401, "unauthorized")
        problem(anyone.get(link.replace("report", "draws")), 422, "invalid-input")
        problem(anyone.get(link + "x"), 404, "not-found")
        problem(anyone.get("/v1/jobs", headers=bearer("another")), 401, "unauthorized")


def test_foreign_hosts_and_origins_are_refused(api, service):
    problem(api.get("/v1/jobs", headers={"Host": "elsewhere.test"}), 403, "foreign-host")
    for origin in ("http://elsewhere.test", "http://127.0.0.1:1", "null"):
        problem(api.post("/v1/jobs", json=SMALL, headers={"Origin": origin}), 403, "foreign-origin")
    for headers in ({"Origin": service}, {"Host": "localhost:80"}, {"Host": "[::1]:80"}, {"Host": "[::1]"}):
        assert api.get("/v1/jobs", headers=headers).status_code == 200


def test_another_address_needs_keys():
    with pytest.raises(SystemExit, match="needs API keys"):
        with_free_port(Settings(host="0.0.0.0", port=0))


def test_a_webhook_to_loopback_is_refused_by_default(cluster, receiver):
    api = cluster.apis[0]
    for host in ("127.0.0.1", "localhost", "2130706433"):
        hook = f"http://{host}:{receiver.port}/"
        problem(api.post("/v1/jobs", json=SMALL | {"webhook": hook}), 422, "invalid-input")
    assert receiver.requests == []


def test_a_job_that_loses_its_process_three_times_fails_alone(cluster):
    api = cluster.apis[0]
    loop = "transformed data { real a = 0; while (a < 2) a = sin(a + 1); } parameters { real x; }"
    path, killed = submit(api, {"model": {"stan": loop}}), set()
    for _ in range(3):
        [pid] = eventually(lambda: {lease["pid"] for lease in leases_of(cluster.redis, path)} - killed)
        kill_all([child for worker in cluster.workers for child in family(worker.pid) if child.pid == pid])
        killed.add(pid)
    assert ended(api, path)["error"]["type"] == "urn:mixwell:crashed"
    assert fit(api, SMALL)["status"] == "succeeded"


def test_kfold_on_two_workers_that_are_killed_gives_the_librarys_answer(cluster):
    api, groups = cluster.apis[0], list(range(150)) * 2
    model = "param s ~ half_normal(1); param a[g] ~ normal(0, s); y ~ poisson_log(a[g])"
    data = {"g": groups, "y": [(g % 4) * (1 + row % 3) for row, g in enumerate(groups)]}
    path = fit(api, {"model": model, "data": data, "sampler": {"seed": 1}})["links"]["self"]
    path += "/kfold?folds=4&pointwise=true"
    eventually(
        lambda: (
            api.get(path, headers={"Prefer": "wait=0"}).status_code == 200
            or metric(api, "busy_processes") == 2
        )
    )
    kill_all([child for worker in cluster.workers for child in family(worker.pid, "child")])
    assert api.get(path, headers=WAIT).json() == mixwell.sample(model, data, seed=1).kfold(4).model_dump()


def test_logs_are_json_with_job_ids_and_no_secrets(cluster, external_redis):
    api = cluster.apis[0]
    job = fit(api, SMALL | {"metadata": {"customer": "a-private-name"}})
    api.post("/v1/jobs", json={"model": "a_private_name ~"})

    def messages():
        entries = map(json.loads, cluster.log.read_text().splitlines())
        return {entry["message"] for entry in entries if entry.get("job") == job["id"]}

    eventually(lambda: messages() >= {"job accepted", "job ended"})
    for secret in (*KEYS, external_redis.password, "private", "token", "Traceback"):
        assert secret not in cluster.log.read_text()
