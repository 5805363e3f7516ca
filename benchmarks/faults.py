"""Jobs through random `kill -9`s: none may be lost or stuck, and each must equal its undisturbed twin."""

import argparse
import hashlib
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import httpx

from benchmarks.stack import Stack, eventually, kill_all, metric, running_stack

KINDS = ("child", "worker", "api", "redis", "everything")
_CLIENTS = 4
_PATIENCE_SECONDS = 180


def request_for(number: int) -> dict[str, Any]:
    """Every third job is long enough to be cut in the middle of its chains."""
    rng = random.Random(number)
    is_long = number % 3 == 0
    sampler = {"method": rng.choice(["nuts", "spectral_rwm", "adaptive_rwm"]), "seed": number}
    if is_long:
        sampler |= {"draws": 300, "warmup": 500, "thin": 10 if sampler["method"] == "nuts" else 60}
    return {
        "model": f"param mu ~ normal({number % 7}, 5); param s ~ half_normal(2); y ~ student_t(4, mu, s)",
        "data": {"y": [rng.gauss(3, 1) for _ in range(1000 if is_long else 30)]},
        "sampler": sampler,
        "bagging": {"bags": 4} if number % 10 == 1 else None,
    }


def _call(client: httpx.Client, method: str, path: str, **options: Any) -> httpx.Response:
    """As a careful caller would: repeats until the service itself answers."""

    def attempt() -> httpx.Response | None:
        try:
            response = client.request(method, path, **options)
        except httpx.TransportError:
            return None
        return None if response.status_code == 503 else response

    response = eventually(attempt, _PATIENCE_SECONDS)
    assert response is not None
    return response


def _follow(client: httpx.Client, number: int) -> str:
    """A digest of the job's result and draws, or what went wrong."""
    headers = {"Idempotency-Key": str(number)}
    accepted = _call(client, "POST", "/v1/jobs", json=request_for(number), headers=headers)
    path = accepted.raise_for_status().headers["location"]
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        response = _call(client, "GET", path, headers={"Prefer": "wait=5"})
        if response.status_code == 404:
            return "lost"
        job = response.raise_for_status().json()
        if job["error"]:
            return "failed"
        if job["result"]:
            draws = _call(client, "GET", f"{path}/draws").raise_for_status().content
            return hashlib.sha256(repr(job["result"] | {"timing": None}).encode() + draws).hexdigest()
    return "stuck"


def _kill(stack: Stack, kind: str, rng: random.Random) -> None:
    if kind == "child":
        kill_all([rng.choice(eventually(lambda: stack.processes("child")))])
    elif kind == "worker":
        kill_all(eventually(lambda: stack.processes("worker", "pool", "child", "courier", "spare")))
    elif kind == "api":
        kill_all(eventually(lambda: stack.processes("api")))
    elif kind == "redis":
        kill_all(eventually(stack.redis_server))
    else:
        kill_all(stack.processes())
        stack.start()


@dataclass(frozen=True)
class Outcome:
    kills: Counter[str]
    verdicts: Counter[str]
    """`same`, `different`, `lost`, `stuck` or `failed`, by how many jobs."""
    stored: int
    recoveries: int
    seconds: float


def run_jobs(stack: Stack, jobs: int, kinds: list[str], rng: random.Random) -> list[str]:
    with httpx.Client(base_url=stack.url, timeout=30) as client, ThreadPoolExecutor(_CLIENTS) as clients:
        futures = [clients.submit(_follow, client, number) for number in range(jobs)]
        # Paced by jobs done, so that the kills spread over the whole run on any machine.
        for count, kind in enumerate(kinds):
            due = (count + 0.5) * (jobs - _CLIENTS) / len(kinds)
            eventually(lambda due=due: sum(future.done() for future in futures) >= due, 2 * _PATIENCE_SECONDS)
            time.sleep(rng.uniform(0, 0.1))
            _kill(stack, kind, rng)
        return [future.result() for future in futures]


def run(calm: Stack, jobs: int, kills: int, seed: int, lease_seconds: float) -> Outcome:
    rng = random.Random(seed)
    kinds = [KINDS[count % len(KINDS)] for count in range(kills)]
    rng.shuffle(kinds)
    twins = run_jobs(calm, jobs, [], rng)
    with running_stack(lease_seconds=lease_seconds) as stack:
        began = time.monotonic()
        digests = run_jobs(stack, jobs, kinds, rng)
        with httpx.Client(base_url=stack.url) as client:
            _call(client, "GET", "/metrics")
            statuses = ("queued", "running", "succeeded", "unconverged", "failed")
            stored = sum(metric(client, f'jobs{{status="{status}"}}') for status in statuses)
            recoveries = metric(client, "recoveries_total")
        seconds = time.monotonic() - began
    verdicts = Counter(
        digest if digest in ("lost", "stuck", "failed") else "same" if digest == twin else "different"
        for digest, twin in zip(digests, twins, strict=True)
    )
    return Outcome(Counter(kinds), verdicts, int(stored), int(recoveries), seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1000)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--lease-seconds", type=float, default=10)
    options = parser.parse_args()
    with running_stack() as calm:
        outcome = run(calm, options.jobs, options.kills, options.seed, options.lease_seconds)
    rows = {
        "Jobs submitted": options.jobs,
        "Jobs stored": outcome.stored,
        "Kills": ", ".join(f"{outcome.kills[kind]} {kind}" for kind in KINDS),
        "Units of work taken back": outcome.recoveries,
        "Equal to the undisturbed twin": outcome.verdicts["same"],
        **{name.capitalize(): outcome.verdicts[name] for name in ("different", "lost", "stuck", "failed")},
        "Seconds": round(outcome.seconds),
    }
    print("| Figure | Value |\n|---|--:|")
    for name, value in rows.items():
        print(f"| {name} | {value} |")
    if outcome.verdicts["same"] != options.jobs or outcome.stored != options.jobs:
        raise SystemExit(1)


if __name__ == "__main__":
    main()
