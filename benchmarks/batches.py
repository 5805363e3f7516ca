"""A batch of small Poisson regressions: its speed beside single jobs, and what a very large one holds up."""

import argparse
import statistics
import time
from collections import Counter
from typing import Any

import httpx
import numpy as np

from benchmarks.stack import Stack, running_stack

MODELS: dict[str, Any] = {
    "text": "param a ~ normal(0, 5); param b ~ normal(0, 1); param c ~ normal(0, 1); "
    "sold ~ poisson(exp(a + b * price + c * offer))",
    "formula": {"formula": "sold ~ price + offer", "family": "poisson"},
}
_WAIT = {"Prefer": "wait=3600"}
_SMALL_JOB = {"model": "param mu ~ normal(0, 5); y ~ normal(mu, 1)", "data": {"y": [1.2, 0.4, 2.2]}}

Table = dict[str, list[float]]


def stores(count: int, fewest: int = 52, most: int = 52) -> list[Table]:
    rng, tables = np.random.default_rng(0), []
    for store, rows in enumerate(rng.integers(fewest, most + 1, count).tolist()):
        price, offer = rng.normal(size=rows).round(3), rng.permutation(rows) % 2
        sold = rng.poisson(np.exp(rng.normal(2, 0.3) - 0.4 * price + 0.3 * offer))
        tables.append(
            {"store": [store] * rows, "price": price.tolist(), "offer": offer.tolist(), "sold": sold.tolist()}
        )
    return tables


def batch_of(model: Any, tables: list[Table], **fields: Any) -> dict[str, Any]:
    data = {name: [cell for table in tables for cell in table[name]] for name in tables[0]}
    return {"model": model, "data": data, "by": "store", "sampler": {"seed": 1}} | fields


def cpu_by_role(stack: Stack) -> Counter[str]:
    used: Counter[str] = Counter()
    for process in stack.processes():
        used[process.name().removeprefix("mixwell-")] += sum(process.cpu_times()[:2])
    return used


def one_by_one(url: str, model: Any, tables: list[Table]) -> float:
    """Milliseconds for each."""
    with httpx.Client(base_url=url, timeout=60) as client:
        began = 0.0
        for table in [tables[0], *tables]:
            job = (
                client.post("/v1/jobs", json={"model": model, "data": table}, headers=_WAIT)
                .raise_for_status()
                .json()
            )
            assert job["status"] == "succeeded", job
            began = began or time.perf_counter()
        return 1000 * (time.perf_counter() - began) / len(tables)


def as_batch(stack: Stack, model: Any, tables: list[Table]) -> tuple[float, float]:
    """Milliseconds for each group, from the POST to the summary: on the clock, and of all processes' CPU."""
    with httpx.Client(base_url=stack.url, timeout=3600) as client:
        client.post("/v1/batches", json=batch_of(model, tables[:8]), headers=_WAIT).raise_for_status()
        request, before, began = batch_of(model, tables), cpu_by_role(stack), time.perf_counter()
        batch = client.post("/v1/batches", json=request, headers=_WAIT).raise_for_status().json()
        client.get(batch["links"]["summary"]).raise_for_status()
        seconds, cpu = time.perf_counter() - began, (cpu_by_role(stack) - before).total()
        assert batch["counts"]["succeeded"] == len(tables), batch["counts"]
        client.delete(batch["links"]["self"])
    return 1000 * seconds / len(tables), 1000 * cpu / len(tables)


def speed(groups: int, baseline: str | None) -> None:
    cases = {f"{name}, 52 rows": (model, stores(groups)) for name, model in MODELS.items()}
    cases["formula, 20 to 200 rows"] = MODELS["formula"], stores(groups, 20, 200)
    print("| Model | Sent as | ms for each | CPU ms for each |\n|---|---|--:|--:|")
    for name, (model, tables) in cases.items() if baseline else ():
        print(
            f"| {name} | single jobs, to the baseline | {one_by_one(baseline or '', model, tables):.1f} | |",
            flush=True,
        )
    for workers in (1, 2):
        with running_stack(workers=workers) as stack:
            for name, (model, tables) in cases.items():
                wall, cpu = as_batch(stack, model, tables)
                print(f"| {name} | a batch, with {workers=} | {wall:.1f} | {cpu:.1f} |", flush=True)


def scale(groups: int) -> None:
    """Each line is a tenth of the batch, with the times of another key's small jobs meanwhile."""
    with (
        running_stack(api_keys=["large", "small"]) as stack,
        httpx.Client(base_url=stack.url, timeout=600) as client,
    ):
        large, small = ({"Authorization": f"Bearer {key}"} for key in ("large", "small"))
        request = batch_of(MODELS["text"], stores(groups))
        path = client.post("/v1/batches", json=request, headers=large).raise_for_status().headers["location"]
        print(
            "| Done | Workers' MB | API's MB | Redis's MB | Small job's ms: median | Most |\n"
            + "|--:" * 6
            + "|"
        )
        for tenth in range(1, 11):
            times: list[float] = []
            while not times or client.get(path, headers=large).json()["progress"]["fraction"] < tenth / 10:
                began = time.perf_counter()
                client.post("/v1/jobs", json=_SMALL_JOB, headers=small | _WAIT).raise_for_status()
                times.append(1000 * (time.perf_counter() - began))
                time.sleep(1)
            roles = (stack.processes("child"), stack.processes("api"), stack.redis_server())
            sizes = [sum(process.memory_info().rss for process in role) / 1e6 for role in roles]
            figures = (f"{each:.0f}" for each in (*sizes, statistics.median(times), max(times)))
            print(f"| {tenth * groups // 10:,} | {' | '.join(figures)} |", flush=True)
        print(client.get(path, headers=large).json()["counts"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["speed", "scale"])
    parser.add_argument("--groups", type=int, help="1,000 for speed and 20,000 for scale")
    parser.add_argument("--baseline", metavar="URL", help="a running service, to send the fits to one by one")
    options = parser.parse_args()
    if options.study == "speed":
        speed(options.groups or 1000, options.baseline)
    else:
        scale(options.groups or 20_000)


if __name__ == "__main__":
    main()
