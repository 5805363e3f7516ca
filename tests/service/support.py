"""What the tests of the service share, besides fixtures."""

from pathlib import Path

from benchmarks.agreement import load_case
from benchmarks.stack import eventually

WAIT = {"Prefer": "wait=120"}
SMALL = {
    "model": "param mu ~ normal(0, 5); param sigma ~ half_normal(2); y ~ normal(mu, sigma)",
    "data": {"y": [1.2, 0.4, 2.2, 1.9, 0.8, 1.1, 1.6, 0.2, 1.4, 2.5]},
    "sampler": {"seed": 1},
}
# These would run for hours, and store little.
ENDLESS = SMALL | {"sampler": {"method": "metropolis", "warmup": 0, "draws": 10**6, "thin": 10**4}}
ENDLESS_WARMUP = SMALL | {"sampler": {"method": "adaptive_rwm", "warmup": 10**9, "draws": 10}}
# A few seconds of work, in many slices.
LONG = SMALL | {"sampler": {"method": "metropolis", "warmup": 0, "draws": 1000, "thin": 4000, "seed": 5}}


def example(name):
    return load_case(Path(__file__).parents[2] / "examples" / name)


def submit(api, request, **options):
    response = api.post("/v1/jobs", json=request, **options)
    assert response.status_code in (201, 202), response.text
    return response.headers["location"]


def ended(api, path):
    job = api.get(path, headers=WAIT).raise_for_status().json()
    assert job["ended_at"], job
    return job


def fit(api, request):
    job = ended(api, submit(api, request))
    assert job["result"], job["error"]
    return job


def draws_of(api, job, **params):
    return api.get(job["links"]["draws"], params=params).raise_for_status().json()


def reach(api, path, phase):
    eventually(lambda: api.get(path).json()["progress"]["phase"] == phase)


def problem(response, status, kind):
    assert (response.status_code, response.headers["content-type"]) == (status, "application/problem+json"), (
        response.text
    )
    document = response.json()
    assert (document["type"], document["status"]) == (f"urn:mixwell:{kind}", status), document
    return document
