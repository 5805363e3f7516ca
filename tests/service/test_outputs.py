"""Draws in every format, and the outputs that workers make."""

import csv
import io

import numpy as np
import pyarrow.parquet
import pytest

import mixwell
from benchmarks.stack import eventually, metric
from mixwell_service.client import Client
from mixwell_service.settings import Settings
from mixwell_worker.run_cache import RunCache
from mixwell_worker.store.jobs import Jobs
from mixwell_worker.store.opening import Store
from tests.service.support import SMALL, WAIT, draws_of, fit, problem

X = np.linspace(-2, 2, 40)
DATA = {"x": X.tolist(), "y": (1 + X**2 + np.random.default_rng(0).normal(0, 0.3, 40)).tolist()}
MODEL = "param b[2] ~ normal(0, 3); param s ~ half_normal(2); y ~ normal(b[0] + b[1] * x^{}, s)"


@pytest.fixture(scope="module")
def curve(api):
    return fit(api, {"model": MODEL.format(2), "data": DATA, "sampler": {"seed": 1}})


@pytest.fixture(scope="module")
def line(api):
    return fit(api, {"model": MODEL.format(1), "data": DATA, "sampler": {"seed": 1}, "bagging": {"bags": 5}})


def get(api, job, part, **headers):
    return api.get(f"{job['links']['self']}/{part}", headers=WAIT | headers).raise_for_status()


def test_parts_of_the_result(api, curve):
    assert get(api, curve, "summary").json() == curve["result"]["summary"]
    assert get(api, curve, "diagnostics").json() == curve["result"]["diagnostics"]
    rows = csv.DictReader(io.StringIO(get(api, curve, "summary", Accept="text/csv").text))
    assert [float(row["mean"]) for row in rows] == [row["mean"] for row in curve["result"]["summary"]]


def test_every_format_holds_the_same_digits(api, curve):
    expected = np.ravel(draws_of(api, curve)["s"]).tolist()
    rows = csv.DictReader(io.StringIO(get(api, curve, "draws", Accept="text/csv, */*;q=0.1").text))
    assert [float(row["s"]) for row in rows] == expected
    table = pyarrow.parquet.read_table(io.BytesIO(get(api, curve, "draws?format=parquet").content))
    assert table["s"].to_pylist() == expected


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_arviz_opens_the_netcdf_file_and_finds_our_loo(api, curve, tmp_path):
    import arviz

    for query in ("", "&log_likelihood=true&posterior_predictive=true"):
        file = tmp_path / f"draws{len(query)}.nc"
        file.write_bytes(get(api, curve, f"draws?format=netcdf{query}").content)
        opened = arviz.from_netcdf(file)
        assert opened.posterior["b"].values.tolist() == draws_of(api, curve)["b"]
        assert opened.observed_data["y"].values.tolist() == DATA["y"]
    assert opened.posterior_predictive["y"].shape == (*opened.posterior["s"].shape, 40)
    theirs = arviz.loo(opened)
    elpd = theirs.elpd if hasattr(theirs, "elpd") else theirs.elpd_loo
    assert get(api, curve, "loo").json()["elpd"] == pytest.approx(elpd, abs=0.01)


def test_draws_can_be_selected(api, curve, line):
    whole = draws_of(api, curve)
    some = draws_of(api, curve, variables="s", chains="1,3", thin=10)
    assert some == {"s": [whole["s"][1][::10], whole["s"][3][::10]]}
    assert draws_of(api, curve, variables="b,s") == draws_of(api, curve, variables=["b", "s"]) == whole
    assert "lp" in draws_of(api, curve, group="sample_stats")
    assert len(draws_of(api, line, group="bagged")["s"]) == 5


def test_commas_in_names_and_indices_do_not_separate(api):
    job = fit(
        api, {"model": "param `a,b` ~ normal(0, 1); param m[2, 2] ~ normal(0, 1); param c ~ normal(0, 1)"}
    )
    assert list(draws_of(api, job, variables="a,b,m[1,0]")) == ["a,b", "m[1,0]"]


def test_a_comparison_prefers_the_right_model(api, curve, line, small_job):
    answer = api.post("/v1/comparisons", json={"jobs": [line["id"], curve["id"]]}, headers=WAIT)
    best, other = answer.raise_for_status().json()["ranking"]
    assert (best["job"], best["elpd_diff"], other["job"]) == (curve["id"], 0, line["id"])
    assert other["elpd_diff"] < -4 * other["se_diff"]
    for ids in ([curve["id"], small_job["id"]], [curve["id"], curve["id"]]):
        problem(api.post("/v1/comparisons", json={"jobs": ids}, headers=WAIT), 422, "invalid-input")


def test_evidence_ranks_jobs_and_names_one_that_has_none(api, curve, line, small_job):
    def compared(*jobs):
        body = {"jobs": [job["id"] for job in jobs], "by": "evidence"}
        return api.post("/v1/comparisons", json=body, headers=WAIT)

    found = get(api, curve, "evidence").json()
    assert found == mixwell.sample(MODEL.format(2), DATA, seed=1).evidence().model_dump()
    best, other = compared(line, curve).raise_for_status().json()["ranking"]
    assert (best["job"], best["log_evidence"]) == (curve["id"], found["log_evidence"])
    assert other["log_bayes_factor"] == other["log_evidence"] - best["log_evidence"] < -10
    problem(compared(curve, small_job), 422, "invalid-input")
    flat = fit(api, {"model": "param level; y ~ normal(level, 1)", "data": DATA, "sampler": {"seed": 1}})
    (error,) = compared(curve, flat).json()["errors"]
    assert error["pointer"] == "/jobs/1"
    assert error["detail"].startswith(f"Job {flat['id']}: `level` has an improper prior")


def test_many_predictions_come_by_location(api, curve):
    path = curve["links"]["self"] + "/predictions"
    accepted = api.post(path, json={"data": {"x": [0, 3] * 500}}, headers={"Prefer": "wait=0"})
    assert (accepted.status_code, accepted.headers["retry-after"]) == (202, "1")
    rows = api.get(accepted.headers["location"], headers=WAIT).raise_for_status().json()["predictions"]
    assert [row["mean"] for row in rows[:2]] == pytest.approx([1, 10], abs=0.5)
    upload = {"data": ("new.csv", "x\n" + "0\n3\n" * 500)}
    assert api.post(path, files=upload, headers=WAIT).json()["predictions"] == rows
    problem(api.post(path, json={"data": {"z": [1]}}, headers=WAIT), 422, "invalid-input")


def test_plots_and_the_report(api, curve):
    assert get(api, curve, "plots/trace").content.startswith(b"\x89PNG")
    assert "<svg" in get(api, curve, "plots/predictive?against=x", Accept="image/svg+xml").text
    problem(api.get(curve["links"]["self"] + "/plots/bagging", headers=WAIT), 422, "invalid-input")
    report = get(api, curve, "report")
    assert report.headers["content-type"] == "text/html; charset=utf-8"
    assert "default-src 'none'" in report.headers["content-security-policy"]
    assert curve["id"] in report.text


def test_outputs_are_unlisted_and_go_with_their_job(api):
    job = fit(api, {"model": MODEL.format(2), "data": DATA})
    path = job["links"]["self"]
    accepted = api.post(f"{path}/predictions", json={"data": {"x": [1] * 1000}}, headers={"Prefer": "wait=0"})
    eventually(lambda: api.get(accepted.headers["location"]).status_code == 200)
    assert api.get("/v1/jobs?limit=1").json()["jobs"][0]["id"] == job["id"]
    api.delete(path)
    problem(api.get(accepted.headers["location"]), 404, "not-found")


def test_a_table_of_several_chunks_is_stored_once(api):
    y = np.random.default_rng(1).normal(7, 1, 400_000)
    files = {
        "model": ("m.txt", "param mu; y ~ normal(mu, 1)"),
        "data": ("y.csv", "y\n" + "\n".join(map(str, y))),
    }
    before = metric(api, "store_used_bytes")
    first, second = (api.post("/v1/jobs", files=files, headers=WAIT).json() for _ in range(2))
    shared = first["size_bytes"] + second["size_bytes"] - (metric(api, "store_used_bytes") - before)
    assert shared == pytest.approx(y.nbytes, rel=0.05)
    api.delete(first["links"]["self"])
    assert second["result"]["summary"][0]["mean"] == pytest.approx(y.mean(), abs=0.001)
    assert get(api, second, "plots/histogram").status_code == 200
    api.delete(second["links"]["self"])
    assert metric(api, "store_used_bytes") <= before


def test_refits_over_http_and_in_the_client_are_those_of_the_library(api, service, line):
    data = {"x": DATA["x"], "y": [*DATA["y"][:-1], 14.0], "g": list("abcd") * 10}
    jobs = [fit(api, {"model": MODEL.format(n), "data": data, "sampler": {"seed": 1}}) for n in (2, 1)]
    ids, local = [job["id"] for job in jobs], mixwell.sample(MODEL.format(2), data, seed=1)
    with Client(service) as client:
        refitted = client.loo(ids[0], pointwise=True, refit=True)
        assert refitted == local.loo(refit=True) and refitted.refitted_rows == [39]
        assert client.kfold(ids[0], by="g", pointwise=True) == local.kfold(by="g")
        assert {row.job: row.elpd for row in client.compare(ids, refit=True).ranking}[ids[0]] == refitted.elpd
    assert get(api, jobs[0], "kfold?folds=2&by=").json()["folds"] == 2
    for query, status, kind in [
        ("folds=1", 422, "invalid-input"),
        ("folds=41", 422, "invalid-input"),
        ("by=h", 422, "invalid-input"),
        ("folds=1001", 413, "limit-exceeded"),
    ]:
        problem(api.get(f"{jobs[0]['links']['self']}/kfold?{query}", headers=WAIT), status, kind)
    for body in ({"jobs": ids, "by": "evidence"}, {"jobs": [ids[0], line["id"]]}):
        problem(api.post("/v1/comparisons", json=body | {"refit": True}, headers=WAIT), 422, "invalid-input")


def test_a_worker_keeps_only_the_fit_that_it_was_last_asked_about(api, stack, small_job):
    store = Store(Settings(redis_url=stack.redis_url))
    cache, other = RunCache(Jobs(store), store.settings), fit(api, SMALL)["id"]
    first = cache.fit(small_job["id"])
    assert cache.fit(small_job["id"]) is first
    assert cache.fit(other).job_id == other
    assert cache.fit(small_job["id"]) is not first
