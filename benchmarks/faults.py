"""Jobs, batches and data sets through random `kill -9`s:
none may be lost or stuck, and each must equal its undisturbed twin."""

import argparse
import contextlib
import hashlib
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import httpx

from benchmarks.s3_server import S3Server, running_s3
from benchmarks.stack import (
    PATIENCE_SECONDS,
    RedisServer,
    Stack,
    eventually,
    kill_all,
    metric,
    persist,
    running_redis,
    running_stack,
)

KINDS = ("child", "worker", "api", "redis", "everything")
STORES = ("folder", "redis", "s3")
_CLIENTS = 4
_MISHAPS = ("different", "lost", "stuck", "failed")
_GROUPS = 12


def request_for(number: int) -> dict[str, Any]:
    """Every third job is long enough to be cut in the middle of its chains. A few write blobs as they go."""
    rng = random.Random(number)
    if number % 20 == 10:
        sampler = {"method": "nuts", "chains": 2, "draws": 1000, "thin": 20, "seed": number}
        return {"model": "param w[300] ~ normal(0, 1)", "sampler": sampler}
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


def is_batch(number: int) -> bool:
    return number % 8 == 5


def is_extended(number: int) -> bool:
    """Among these are long jobs, bagged ones, and those that write blobs as they go."""
    return number % 9 in (1, 3) and not is_batch(number)


def fits_in(jobs: int) -> int:
    """How many the store should hold in the end. Each of a batch's groups is one."""
    return sum(_GROUPS if is_batch(number) else 1 + is_extended(number) for number in range(jobs))


def _create(client: httpx.Client, path: str, body: dict[str, Any], key: str) -> str:
    made = persist(client, "POST", path, json=body, headers={"Idempotency-Key": key})
    return made.raise_for_status().headers["location"]


def _submit(client: httpx.Client, number: int) -> str:
    """Some name a data set that was sent in two parts. Both are deleted as soon as they have been named."""
    request, datasets = request_for(number), list[str]()
    if is_batch(number):
        rng = random.Random(number)
        groups = [group for group in range(_GROUPS) for _ in range(rng.randint(20, 60))]
        request |= {"by": "g", "data": {"g": groups, "y": [rng.gauss(group, 1) for group in groups]}}
    if number % 16 in (5, 6, 7) and "data" in request:
        columns, base = request.pop("data"), None
        for part in (slice(10), slice(10, None)):
            body = {"from": base, "data": {name: cells[part] for name, cells in columns.items()}}
            datasets.append(_create(client, "/v1/datasets", body, f"{number} {part.start}"))
            request["dataset"] = base = datasets[-1].rpartition("/")[2]
    path = _create(client, "/v1/batches" if is_batch(number) else "/v1/jobs", request, str(number))
    for dataset in datasets:
        persist(client, "DELETE", dataset)
    return path


def _digest(client: httpx.Client, job: dict[str, Any]) -> str:
    """Of a job's result and draws, or of those of all of a batch's groups."""
    if "counts" in job:
        groups = persist(client, "GET", job["links"]["groups"]).raise_for_status().json()["groups"]
        fits = (
            persist(client, "GET", f"/v1/jobs/{group['job']}").raise_for_status().json() for group in groups
        )
        content = repr((job["counts"], [_digest(client, fit) for fit in fits])).encode()
    else:
        draws = persist(client, "GET", job["links"]["draws"]).raise_for_status().content
        content = repr(job["result"] | {"timing": None}).encode() + draws
    return hashlib.sha256(content).hexdigest()


def _follow(client: httpx.Client, number: int) -> str:
    """A digest of what came of it, or what went wrong."""
    path = _submit(client, number)
    outcome = _outcome(client, path)
    if outcome in _MISHAPS or not is_extended(number):
        return outcome
    first = persist(client, "GET", f"{path}/draws").json()
    count = len(next(iter(first.values()))[0])
    longer = _create(client, f"{path}/extend", {"draws": 2 * count}, f"{number} more")
    if (extended := _outcome(client, longer)) in _MISHAPS:
        return extended
    draws = persist(client, "GET", f"{longer}/draws").json()
    begins_alike = first == {name: [chain[:count] for chain in chains] for name, chains in draws.items()}
    return outcome + extended if begins_alike and _outcome(client, path) == outcome else "different"


def _outcome(client: httpx.Client, path: str) -> str:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        response = persist(client, "GET", path, headers={"Prefer": "wait=5"})
        if response.status_code == 404:
            return "lost"
        job = response.raise_for_status().json()
        if job["ended_at"]:
            return "failed" if job["error"] else _digest(client, job)
    return "stuck"


Servers = dict[str, RedisServer | S3Server]
"""Those outside the stack, by the kind of kill that takes them."""


def _kill(stack: Stack, servers: Servers, kind: str, rng: random.Random) -> None:
    if kind in servers:
        servers[kind].kill()
        servers[kind].start()
    elif kind == "child":
        kill_all([rng.choice(eventually(lambda: stack.processes("child")))])
    elif kind == "worker":
        kill_all(
            eventually(lambda: stack.processes("worker", "pool", "child", "courier", "janitor", "spare"))
        )
    elif kind == "api":
        kill_all(eventually(lambda: stack.processes("api")))
    elif kind == "redis":
        kill_all(eventually(stack.redis_server))
    else:
        kill_all(stack.processes())
        for name in servers:
            _kill(stack, servers, name, rng)
        stack.start()


@dataclass(frozen=True)
class Outcome:
    kills: Counter[str]
    verdicts: Counter[str]
    """`same`, `different`, `lost`, `stuck` or `failed`, by how many jobs."""
    stored: int
    recoveries: int
    seconds: float


def run_jobs(stack: Stack, servers: Servers, jobs: int, kinds: list[str], rng: random.Random) -> list[str]:
    with httpx.Client(base_url=stack.url, timeout=30) as client, ThreadPoolExecutor(_CLIENTS) as clients:
        futures = [clients.submit(_follow, client, number) for number in range(jobs)]
        # Paced by jobs done, so that the kills spread over the whole run on any machine.
        for count, kind in enumerate(kinds):
            due = (count + 0.5) * (jobs - _CLIENTS) / len(kinds)
            eventually(lambda due=due: sum(future.done() for future in futures) >= due, 2 * PATIENCE_SECONDS)
            time.sleep(rng.uniform(0, 0.1))
            _kill(stack, servers, kind, rng)
        return [future.result() for future in futures]


def undisturbed(stack: Stack, jobs: int) -> list[str]:
    return run_jobs(stack, {}, jobs, [], random.Random())


def run(twins: list[str], kills: int, seed: int, lease_seconds: float, store: str = "folder") -> Outcome:
    rng = random.Random(seed)
    targets = (*KINDS, "s3") if store == "s3" else KINDS
    kinds = [targets[count % len(targets)] for count in range(kills)]
    rng.shuffle(kinds)
    with contextlib.ExitStack() as closing:
        servers: Servers = {}
        place = {}
        if store == "redis":
            servers["redis"] = redis = closing.enter_context(running_redis())
            place = {"redis_url": redis.url()}
        elif store == "s3":
            servers["s3"] = s3 = closing.enter_context(running_s3())
            place = {"blob_url": s3.blob_url}
        stack = closing.enter_context(running_stack(lease_seconds=lease_seconds, **place))
        began = time.monotonic()
        digests = run_jobs(stack, servers, len(twins), kinds, rng)
        with httpx.Client(base_url=stack.url) as client:
            statuses = ("queued", "running", "succeeded", "unconverged", "failed")
            stored = sum(metric(client, f'jobs{{status="{status}"}}') for status in statuses)
            recoveries = metric(client, "recoveries_total")
        seconds = time.monotonic() - began
    verdicts = Counter(
        digest if digest in _MISHAPS else "same" if digest == twin else "different"
        for digest, twin in zip(digests, twins, strict=True)
    )
    return Outcome(Counter(kinds), verdicts, int(stored), int(recoveries), seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1000)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--lease-seconds", type=float, default=10)
    parser.add_argument("--stores", nargs="+", choices=STORES, default=STORES, help="s3 needs `weed` on PATH")
    options = parser.parse_args()
    with running_stack() as calm:
        twins = undisturbed(calm, options.jobs)
    verdicts = ("same", *_MISHAPS)
    names = " | ".join(map(str.capitalize, verdicts))
    print(f"| Blobs in | Kills | Jobs stored | Units requeued | {names} | Seconds |")
    print("|---|---|" + "--:|" * (len(verdicts) + 3))
    all_same = True
    for store in options.stores:
        outcome = run(twins, options.kills, options.seed, options.lease_seconds, store)
        kills = ", ".join(f"{count} {kind}" for kind, count in sorted(outcome.kills.items()))
        counts = [outcome.stored, outcome.recoveries, *(outcome.verdicts[name] for name in verdicts)]
        print(f"| {store} | {kills} | {' | '.join(map(str, counts))} | {outcome.seconds:.0f} |", flush=True)
        all_same &= (outcome.verdicts["same"], outcome.stored) == (options.jobs, fits_in(options.jobs))
    if not all_same:
        raise SystemExit(1)


if __name__ == "__main__":
    main()
