"""The service under load: many waiting clients, many different models, long jobs and large tables."""

import argparse
import contextlib
import io
import statistics
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import httpx
import numpy as np

from benchmarks.stack import Stack, eventually, metric, running_stack

Rows = Iterator[tuple[str, str]]
WAIT = {"Prefer": "wait=600"}
SMALL = {"model": "param mu ~ normal(0, 5); y ~ normal(mu, 1)", "data": {"y": [0.3, 1.2, 0.8]}}
ENDLESS = SMALL | {"sampler": {"method": "metropolis", "draws": 10**5, "thin": 10**6, "warmup": 0}}


def client_of(stack: Stack) -> httpx.Client:
    return httpx.Client(base_url=stack.url, timeout=900, limits=httpx.Limits(max_connections=None))


def fit_job(client: httpx.Client, request: dict[str, Any]) -> dict[str, Any]:
    job: dict[str, Any] = client.post("/v1/jobs", json=request, headers=WAIT).raise_for_status().json()
    assert job["result"], job["error"]
    return job


def spread(seconds: list[float]) -> str:
    return f"median {1000 * statistics.median(seconds):.0f} ms, worst {1000 * max(seconds):.0f} ms"


@contextlib.contextmanager
def probing(stack: Stack, path: str) -> Iterator[list[float]]:
    """The seconds that each call of `path` took while the block ran."""
    seconds: list[float] = []
    done = threading.Event()

    def probe() -> None:
        with client_of(stack) as client:
            while not seconds or not done.wait(0.02):
                seconds.append(client.get(path).raise_for_status().elapsed.total_seconds())

    with ThreadPoolExecutor(1) as thread:
        prober = thread.submit(probe)
        try:
            yield seconds
        finally:
            done.set()
        prober.result()


def own_answers(stack: Stack, count: int) -> int:
    """How many of `count` clients, all waiting at once, get the mean that only their job has."""

    def is_own(number: int) -> bool:
        request = {"model": "param mu ~ normal(m, 0.1)", "data": {"m": number}, "metadata": {"n": number}}
        job = fit_job(client, request)
        return job["metadata"] == {"n": number} and abs(job["result"]["summary"][0]["mean"] - number) < 0.05

    with client_of(stack) as client, ThreadPoolExecutor(count) as threads:
        return sum(threads.map(is_own, range(count)))


def waiters(stack: Stack, options: argparse.Namespace) -> Rows:
    began = time.monotonic()
    with probing(stack, "/healthz") as seconds:
        right = own_answers(stack, options.waiters)
    yield f"{options.waiters} waiting clients", f"{right} right answers in {time.monotonic() - began:.1f} s"
    yield "`/healthz` meanwhile", spread(seconds)


def _megabytes(stack: Stack, *roles: str) -> float:
    return sum(process.memory_info().rss for process in stack.processes(*roles)) / 1e6


def models(stack: Stack, options: argparse.Namespace) -> Rows:
    def fit(number: int) -> None:
        model = f"param mu ~ normal({number}e-4, 2); y ~ student_t({3 + number / 1000}, mu, 1)"
        client.delete(fit_job(client, SMALL | {"model": model})["links"]["self"])

    step = max(1, options.models // 10)
    with client_of(stack) as client, ThreadPoolExecutor(4) as threads:
        for start in range(0, options.models, step):
            began = time.monotonic()
            list(threads.map(fit, range(start, start + step)))
            rate = step / (time.monotonic() - began)
            sizes = (
                _megabytes(stack, "child"),
                _megabytes(stack, "api"),
                stack.redis_server()[0].memory_info().rss / 1e6,
            )
            memory = "pool {:.0f} MB, API {:.0f} MB, Redis {:.0f} MB".format(*sizes)
            yield f"After {start + step:,} different models", f"{memory}; {rate:.0f} jobs/s"


def fairness(stack: Stack, _: argparse.Namespace) -> Rows:
    def small_jobs() -> list[float]:
        return [client.post("/v1/jobs", json=SMALL, headers=WAIT).elapsed.total_seconds() for _ in range(20)]

    with client_of(stack) as client:
        small_jobs()
        yield "A small job, alone", spread(small_jobs())
        paths = [
            client.post("/v1/jobs", json=ENDLESS).raise_for_status().headers["location"] for _ in range(4)
        ]
        yield "A small job, behind four endless ones", spread(small_jobs())
        began = time.monotonic()
        for path in paths:
            client.post(f"{path}/cancel")
        eventually(stack.is_idle)
        assert metric(client, "busy_processes") == 0
        yield "From cancelling them to idle workers", f"{1000 * (time.monotonic() - began):.0f} ms"


def table_file(rows: int, kind: str) -> bytes:
    import pyarrow
    from pyarrow import csv, parquet

    x = np.random.default_rng(0).normal(size=(20, rows))
    table = pyarrow.table({"y": x[1:].sum(0) + x[0]} | {f"x{i}": x[i] for i in range(1, 20)})
    file = io.BytesIO()
    (parquet.write_table if kind == "parquet" else csv.write_csv)(table, file)
    return file.getvalue()


def tables(stack: Stack, options: argparse.Namespace) -> Rows:
    spec = '{"model": {"formula": "y ~ ' + " + ".join(f"x{i}" for i in range(1, 20)) + '"}}'
    with client_of(stack) as client:
        for kind in ("parquet", "csv"):
            for rows in (options.rows // 10, options.rows):
                files = {"data": (f"table.{kind}", io.BytesIO(table_file(rows, kind)))}
                with probing(stack, "/v1/jobs?limit=1") as seconds:
                    accepted = client.post("/v1/jobs", files=files, data={"spec": spec}).raise_for_status()
                    began = time.monotonic()
                    job = client.get(accepted.headers["location"], headers=WAIT).json()
                yield (
                    f"{rows:,} × 20 as {kind}",
                    f"accepted in {accepted.elapsed.total_seconds():.1f} s, {job['status']} "
                    f"{time.monotonic() - began:.1f} s later; other requests: {spread(seconds)}",
                )
                client.delete(job["links"]["self"])


PARTS = {part.__name__: part for part in (fairness, waiters, models, tables)}


def run_parts(parser: argparse.ArgumentParser, parts: dict[str, Any]) -> None:
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    print("| Load | Outcome |\n|---|---|")
    with running_stack() as stack:
        for name in options.parts:
            for load, outcome in parts[name](stack, options):
                print(f"| {load} | {outcome} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--waiters", type=int, default=200)
    parser.add_argument("--models", type=int, default=5000)
    parser.add_argument("--rows", type=int, default=1_000_000)
    run_parts(parser, PARTS)


if __name__ == "__main__":
    main()
