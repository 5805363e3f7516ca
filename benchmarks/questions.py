"""Small questions through the client, what they leave in the store, and the memory of 100,000 predictions.

python -m benchmarks.questions
"""

import argparse
import statistics
import time
import tracemalloc
from collections.abc import Callable

import httpx
import numpy as np
import psutil

import mixwell
from benchmarks.stack import metric, running_stack
from mixwell_service.client import Client

_CALLS, _MANY_ROWS = 200, 100_000
_rng = np.random.default_rng(0)
_x, _g = _rng.normal(size=200), np.arange(200) % 10
DATA = {"x": _x, "g": _g, "y": 1 + 2 * _x + 0.2 * _g + _rng.normal(size=200)}
MODEL = {"formula": "y ~ x + (1 | g)"}


def cpu_seconds() -> float:
    """Of this process, which is the client, and of the whole service."""
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def milliseconds(call: Callable[[int], object]) -> tuple[float, float, float]:
    """The first call's time, and then the median time and mean CPU time. No answer can be reused."""
    times, cpu = [], 0.0
    for number in range(_CALLS + 1):
        start = time.perf_counter()
        call(number)
        times.append(1000 * (time.perf_counter() - start))
        cpu = cpu or cpu_seconds()
    return times[0], statistics.median(times[1:]), 1000 * (cpu_seconds() - cpu) / _CALLS


def small_questions() -> None:
    with (
        running_stack(webhooks=False) as stack,
        Client(stack.url) as client,
        httpx.Client(base_url=stack.url) as http,
    ):
        job = client.fit(MODEL, DATA, seed=1)
        before = metric(http, "store_used_bytes")
        calls: dict[str, Callable[[int], object]] = {
            "one-row prediction": lambda k: client.predict(job, {"x": [k], "g": [3]}),
            "for a new group": lambda k: client.predict(job, {"x": [k], "g": [99]}),
            "evaluation": lambda k: client.evaluate(job, {"ratio": f"x / sigma + {k}", "up": "x > 0"}),
            "summary with an interval": lambda k: client.summary(job, "x", hdi=0.5 + k / 1000),
            "the job itself, for scale": lambda k: client.get(job),
        }
        for name, call in calls.items():
            first, median, cpu = milliseconds(call)
            print(f"{name}: first {first:.0f} ms, median {median:.1f} ms, CPU {cpu:.1f} ms")
        growth = metric(http, "store_used_bytes") - before
        print(f"The store grew by {growth:.0f} bytes.")


def many_rows() -> None:
    fit = mixwell.sample(MODEL, DATA, seed=1)
    for groups in (10, _MANY_ROWS):
        rows = {"x": _rng.normal(size=_MANY_ROWS), "g": np.arange(_MANY_ROWS) % groups}
        tracemalloc.start()
        start = time.process_time()
        size = len(fit.predict(rows, format="parquet"))
        seconds, peak = time.process_time() - start, tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(f"{groups:,} groups: {seconds:.0f} s, {peak / 1e6:.0f} MB for {size / 1e6:.0f} MB")


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    small_questions()
    many_rows()
