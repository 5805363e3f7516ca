"""Each limit is refused by name, and a full store still serves what it holds."""

import gzip

import pytest

from benchmarks.stack import metric
from tests.service.support import ENDLESS, SMALL, WAIT, draws_of, fit, problem, submit

pytestmark = pytest.mark.usefixtures("tidy")
BODY_BYTES, STORE_BYTES = 100_000, 10**9


@pytest.fixture(scope="module")
def tight(stack, start_api):
    limits = {"max_body_bytes": BODY_BYTES, "max_queued_jobs": 2, "max_table_bytes": 50_000}
    limits |= {"max_json_values": 22_000}
    with start_api(redis_url=stack.redis_url, max_store_bytes=STORE_BYTES, **limits) as client:
        yield client


@pytest.mark.parametrize(
    "body",
    [
        {"content": b" " * (BODY_BYTES + 1)},
        {"content": iter([b" " * 1000] * 101)},
        {"content": gzip.compress(b" " * 10**7), "headers": {"content-encoding": "gzip"}},
        {"files": {"data": ("a.csv", b"1\n" * BODY_BYTES)}},
    ],
    ids=["plain", "chunked", "compressed", "multipart"],
)
def test_a_large_body(tight, body):
    assert "max_body_bytes" in problem(tight.post("/v1/jobs", **body), 413, "too-large")["detail"]


@pytest.mark.parametrize(
    ("change", "limit"),
    [
        ({"data": {"y": [1] * 20_000}}, "max_table_bytes"),
        ({"data": {"y": [[]] * 12_000}}, "max_json_values"),
        ({"model": "param b[1000000]"}, "max_parameters"),
        ({"model": "param a; target += " + "exp(" * 500 + "a" + ")" * 500}, "max_model_nesting"),
        ({"sampler": {"draws": 10**9}}, "max_draw_values"),
        ({"metadata": {"a": "b" * 70_000}}, "max_metadata_bytes"),
    ],
)
def test_a_large_job(tight, change, limit):
    assert limit in problem(tight.post("/v1/jobs", json=SMALL | change), 413, "limit-exceeded")["detail"]


def test_a_full_queue(tight):
    first = submit(tight, ENDLESS, headers={"Idempotency-Key": "queued first"})
    submit(tight, SMALL | {"sampler": ENDLESS["sampler"] | {"draws": 10**5}})
    refused = tight.post("/v1/jobs", json=SMALL)
    assert "max_queued_jobs" in problem(refused, 429, "queue-full")["detail"]
    assert refused.headers["retry-after"]
    assert submit(tight, ENDLESS, headers={"Idempotency-Key": "queued first"}) == first


def test_a_full_store_refuses_jobs_but_reads_and_deletes(api, tight):
    job = fit(tight, SMALL)
    draws = draws_of(tight, job)
    # Room is reserved at submission, so this fills the store without writing much.
    hoarder = submit(api, SMALL | {"sampler": ENDLESS["sampler"] | {"draws": 5 * 10**6}})
    assert metric(tight, "store_used_bytes") > metric(tight, "store_limit_bytes")
    assert "max_store_bytes" in problem(tight.post("/v1/jobs", json=SMALL), 507, "store-full")["detail"]
    assert draws_of(tight, job) == draws
    assert tight.get(job["links"]["self"] + "/loo", headers=WAIT).status_code == 200
    assert tight.delete(hoarder).status_code == 204
    assert fit(tight, SMALL)["status"] == "succeeded"
