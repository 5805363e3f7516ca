"""What is wrong is refused at submission, with its place, and nothing is queued."""

import gzip
import json

import pytest

from tests.service.support import SMALL, WAIT, ended, newest_job, problem, submit


@pytest.fixture(autouse=True)
def nothing_is_queued(request, api):
    before = newest_job(api)
    yield
    if "refused" in request.node.name:
        assert newest_job(api) == before


def first_error(response):
    return problem(response, 422, "invalid-input")["errors"][0]


def test_a_misspelt_name_is_refused_with_its_line_and_column(api):
    model = "param mu ~ normal(0, 1)\ny ~ normal(muu, 1)"
    error = first_error(api.post("/v1/jobs", json=SMALL | {"model": model}))
    assert (error["pointer"], error["line"], error["column"]) == ("/model", 2, 12)


@pytest.mark.parametrize("cell", ["NaN", "Infinity", "-Infinity", "1e999", "null", '"NA"', "1" + "0" * 400])
def test_a_cell_that_is_no_number_is_refused_with_its_column_and_row(api, cell):
    body = f'{{"model": "param mu; y ~ normal(mu, 1)", "data": {{"y": [1, 2, {cell}]}}}}'
    error = first_error(api.post("/v1/jobs", content=body))
    assert (error["column"], error["row"]) == ("y", 2)


@pytest.mark.parametrize(
    ("change", "pointer", "hint"),
    [
        ({"sampler": {"chain": 2}}, "/sampler/chain", "`chains`"),
        ({"sampler": {"method": "slice"}}, "/sampler/method", "nuts"),
        ({"sampler": {"step_size": float("nan")}}, "/sampler/step_size", "finite"),
        ({"sampler": {"init": {"sigma": -1}}}, "/sampler/init/sigma", "sigma"),
        ({"sampler": {"init": {"sigma": float("inf")}}}, "/sampler/init/sigma", "sigma"),
        ({"model": {"formula": "y ~ 1", "family": "gauss"}}, "/model/family", "gaussian"),
        ({"model": 3}, "/model", "string"),
        ({"data": 3}, "/data", ""),
        ({"time_limit_seconds": 1e300}, "/time_limit_seconds", "max_time_limit_seconds"),
        ({"webhook": "ftp://127.0.0.1/"}, "/webhook/url", "http"),
        ({"webhook": {"url": "http://127.0.0.1/", "secret": "short"}}, "/webhook/secret", "whsec_"),
    ],
)
def test_a_bad_field_is_refused_with_its_pointer(api, change, pointer, hint):
    error = first_error(api.post("/v1/jobs", content=json.dumps(SMALL | change)))
    assert error["pointer"] == pointer
    assert hint in error["detail"]


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"{",
        b"[]",
        b"null",
        b"\xff\xfe",
        b"[" * 100_000,
        b'{"model": "\\ud800"}',
        b'{"model": "param a", "data": {"y": 1, "y": 2}}',
    ],
    ids=range(8),
)
def test_a_body_that_is_no_job_is_refused(api, body):
    assert first_error(api.post("/v1/jobs", content=body))["detail"]


@pytest.mark.parametrize(
    ("files", "hint"),
    [
        ({"spec": (None, "{")}, "not valid JSON"),
        ({"spec": (None, "[]")}, "JSON object"),
        ({"table": ("a.csv", "y\n1")}, "`table`"),
        ({"spec": (None, '{"model": "a"}'), "model": ("m.txt", "b")}, "once"),
        ({"model": ("m.txt", "param é".encode("latin-1"))}, "UTF-8"),
    ],
)
def test_bad_parts_are_refused(api, files, hint):
    assert hint in first_error(api.post("/v1/jobs", files=files))["detail"]


@pytest.mark.parametrize(
    ("headers", "body", "status", "kind"),
    [
        ({"content-encoding": "gzip"}, b"plain", 400, "malformed-body"),
        ({"content-encoding": "gzip"}, gzip.compress(b"{}", mtime=0)[:-4], 400, "malformed-body"),
        ({"content-encoding": "br"}, b"{}", 415, "unsupported-encoding"),
        ({"content-type": "multipart/form-data"}, b"{}", 400, "malformed-body"),
        ({"content-type": "multipart/form-data; boundary=b"}, b"{}", 400, "malformed-body"),
    ],
)
def test_an_unreadable_body_is_refused(api, headers, body, status, kind):
    problem(api.post("/v1/jobs", content=body, headers=headers), status, kind)


def test_unknown_paths_methods_and_queries_are_refused(api, small_job):
    path = small_job["links"]["self"]
    for missing in ("/v2", "/v1/jobs/nothing", f"{path}:streams", f"/v1/outputs/{small_job['id']}"):
        problem(api.get(missing), 404, "not-found")
    problem(api.put(path), 405, "method-not-allowed")
    problem(api.get(f"{path}/draws", headers={"Accept": "image/gif"}), 406, "not-acceptable")
    for query in ("thin=0", "chains=9", "variables=nu", "group=bagged", "format=xml", "varaibles=mu"):
        assert first_error(api.get(f"{path}/draws?{query}"))["detail"]


def test_a_density_that_is_nowhere_finite_fails_the_job_with_its_line(api):
    job = ended(api, submit(api, {"model": "param x ~ normal(0, 1)\ntarget += log(-1 - x^2)"}))
    assert (job["status"], job["error"]["type"]) == ("failed", "urn:mixwell:sampling-failed")
    assert job["error"]["errors"][0]["line"] == 2


def test_every_way_to_send_a_job_gives_the_same_posterior(api, small_job):
    as_json = json.dumps(SMALL).encode()
    table = "\ufeffy\r\n" + "\r\n".join(map(str, SMALL["data"]["y"]))
    files = {
        "spec": (None, json.dumps({"sampler": SMALL["sampler"]})),
        "model": ("model.txt", "\ufeff" + SMALL["model"]),
        "data": ("y.csv", table),
    }
    answers = [
        api.post("/v1/jobs", files=files, headers=WAIT),
        api.post("/v1/jobs", json=SMALL | {"metadata": None, "missing": None}, headers=WAIT),
        api.post("/v1/jobs", content=gzip.compress(as_json), headers=WAIT | {"content-encoding": "gzip"}),
        api.post("/v1/jobs", content=iter([b"\xef\xbb\xbf", as_json[:9], as_json[9:]]), headers=WAIT),
        api.post("/v1/jobs", json=SMALL | {"data": [{"y": y} for y in SMALL["data"]["y"]]}, headers=WAIT),
    ]
    for answer in answers:
        assert answer.json()["result"]["summary"] == small_job["result"]["summary"]
