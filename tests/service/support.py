"""What the tests of the service share, besides fixtures.

No test may depend on the speed of the machine. One that needs a running job ends an endless one itself.
"""

import json
from pathlib import Path

from benchmarks.agreement import load_case
from benchmarks.stack import PATIENCE_SECONDS, eventually, persist

WAIT = {"Prefer": f"wait={PATIENCE_SECONDS}"}
SMALL = {
    "model": "param mu ~ normal(0, 5); param sigma ~ half_normal(2); y ~ normal(mu, sigma)",
    "data": {"y": [1.2, 0.4, 2.2, 1.9, 0.8, 1.1, 1.6, 0.2, 1.4, 2.5]},
    "sampler": {"seed": 1},
}
# These would run for hours, and store little.
ENDLESS = SMALL | {"sampler": {"method": "metropolis", "warmup": 0, "draws": 10**6, "thin": 10**4, "seed": 5}}
ENDLESS_WARMUP = SMALL | {"sampler": {"method": "adaptive_rwm", "warmup": 10**9, "draws": 10}}
_RUN_OUT = """
local job = cjson.decode(redis.call('HGET', KEYS[1], 'state'))
job.time_limit = 1
redis.call('HSET', KEYS[1], 'state', cjson.encode(job))
"""


def example(name):
    return load_case(Path(__file__).parents[2] / "examples" / name)


def submit(api, request, **options):
    response = api.post("/v1/jobs", json=request, **options)
    assert response.status_code in (201, 202), response.text
    return response.headers["location"]


def ended(api, path):
    job = persist(api, "GET", path, headers=WAIT).raise_for_status().json()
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


def _key(path):
    return "mixwell:job:" + path.rpartition("/")[2]


def sample_on(client, path, draws=ENDLESS["sampler"]["draws"]):
    """Waits until each chain of an endless job has made more draws. `client` is its Redis's."""

    def counts():
        state, fractions = (
            client.pipeline().hget(_key(path), "state").hgetall(f"{_key(path)}:fractions").execute()
        )
        assert "ended" not in json.loads(state), state
        is_sampling = json.loads(state)["phase"] == "sampling"
        return is_sampling and {chain: draws * float(fraction) for chain, fraction in fractions.items()}

    before = eventually(counts)
    eventually(lambda: all(count >= before[chain] + 2 for chain, count in counts().items()))


def run_out_of_time(api, client, path):
    """The job as its time limit ends it. The limit is moved to now, as none suits every machine."""
    client.eval(_RUN_OUT, 1, _key(path))
    return ended(api, path)


def leases_of(client, path):
    """Each with the `pid` of its holder."""
    leases = map(json.loads, client.hvals("mixwell:leases"))
    held = [lease for lease in leases if path.endswith(lease["job"]) and "lost" not in lease]
    return [lease | {"pid": int(lease["holder"].rpartition(".")[2])} for lease in held]


def newest_job(api):
    return [job["id"] for job in api.get("/v1/jobs?limit=1").json()["jobs"]]


def problem(response, status, kind):
    assert (response.status_code, response.headers["content-type"]) == (status, "application/problem+json"), (
        response.text
    )
    document = response.json()
    assert (document["type"], document["status"]) == (f"urn:mixwell:{kind}", status), document
    return document
