"""What the service adds to a job, and how jobs scale with workers, rows and parameters. Linux only."""

import argparse
import io
import json
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from time import perf_counter
from typing import Any

import httpx
import numpy as np
import pyarrow
from pyarrow import parquet

import mixwell
from benchmarks.agreement import load_case
from benchmarks.hard import hierarchical_logistic
from benchmarks.load import SMALL, WAIT, Rows
from benchmarks.stack import Stack, running_stack
from mixwell.engine.run import warm_up

SKEW = load_case(Path(__file__).parents[1] / "examples/skew_quadratic")


def _timed(call: Callable[..., Any], *args: Any, **keywords: Any) -> float:
    start = perf_counter()
    call(*args, **keywords)
    return perf_counter() - start


def _post(client: httpx.Client, **request: Any) -> dict[str, Any]:
    job: dict[str, Any] = client.post("/v1/jobs", headers=WAIT, **request).raise_for_status().json()
    assert job["status"] == "succeeded", job["error"] or job["result"]["diagnostics"]["warnings"]
    return job


def _client(stack: Stack) -> httpx.Client:
    return httpx.Client(base_url=stack.url, timeout=900)


def latency() -> Rows:
    with running_stack() as stack, _client(stack) as client:
        # Each has a prior of its own, so that each is compiled.
        models = [
            SKEW.model.replace("gamma ~ normal(0, 1)", f"gamma ~ normal(0, 1.00{n})") for n in range(1, 10)
        ]
        seconds = [_timed(_post, client, json={"model": model, "data": SKEW.data}) for model in models]
        yield (
            "A new model, POST to converged result (`skew_quadratic`)",
            f"{1000 * statistics.median(seconds):.0f} ms",
        )
        pairs = [
            (
                _timed(_post, client, json=SMALL | {"sampler": {"seed": seed}}),
                _timed(mixwell.sample, SMALL["model"], SMALL["data"], seed=seed),
            )
            for seed in range(30)
        ]
        served, direct = 1000 * np.median(pairs, axis=0)
        yield "A small job over HTTP, and in process", f"{served:.0f} ms and {direct:.0f} ms"


def workers() -> Rows:
    with (
        running_stack(workers=1) as one,
        running_stack(workers=2) as two,
        _client(one) as a,
        _client(two) as b,
    ):
        request = {"model": SKEW.model, "data": SKEW.data, "sampler": {"draws": 1000, "thin": 250}}
        pairs = [[_timed(_post, client, json=request) for client in (a, b)] for _ in range(5)]
    alone, together = np.median(pairs, axis=0)
    yield (
        "Four chains on one worker, and on two",
        f"{alone:.1f} s and {together:.1f} s: {alone / together:.2f}×",
    )


def _peak_megabytes(stack: Stack) -> Iterator[float]:
    for process in stack.processes("child"):
        found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
        assert found
        yield int(found[1]) * 1024 / 1e6


def rows() -> Rows:
    rng, names = np.random.default_rng(1), [f"x{i}" for i in range(19)]
    spec = {"model": {"formula": "y ~ " + " + ".join(names), "family": "bernoulli"}}
    for count in 100_000, 500_000, 1_000_000:
        x, file = rng.normal(size=(19, count)), io.BytesIO()
        y = rng.logistic(size=count) < rng.normal(0, 0.3, 19) @ x
        parquet.write_table(pyarrow.table({"y": 1.0 * y} | dict(zip(names, x, strict=True))), file)
        with running_stack(workers=1) as stack, _client(stack) as client:
            idle = max(_peak_megabytes(stack))
            job = _post(client, files={"data": ("table.parquet", file)}, data={"spec": json.dumps(spec)})
            peak, size = max(_peak_megabytes(stack)), count * 20 * 8 / 1e6
        yield (
            f"Logistic regression, {count:,} × 20 ({size:.0f} MB)",
            f"{job['result']['timing']['sampling_seconds']:.1f} s of sampling; "
            f"the worker's peak is {peak:.0f} MB, {idle:.0f} MB of it before the job",
        )


def parameters() -> Rows:
    model, data, _ = hierarchical_logistic(9997, 5)
    result = mixwell.sample(model, data, seed=1).result
    yield (
        "Hierarchical logistic regression, 10,000 parameters",
        f"{'converged' if result.diagnostics.converged else 'NOT converged'}, {result.tuning.metric} metric; "
        f"{result.timing.sampling_seconds:.1f} s of sampling, "
        f"{result.timing.diagnostics_seconds:.1f} s of summary",
    )


def command_line() -> Rows:
    with running_stack() as stack, tempfile.TemporaryDirectory() as folder:
        model, data = Path(folder, "model.txt"), Path(folder, "data.json")
        model.write_text(SKEW.model)
        data.write_text(json.dumps(SKEW.data))
        command = [str(Path(sys.executable).with_name("mixwell")), "submit", model, data, "--url", stack.url]
        seconds = [_timed(subprocess.run, command, check=True, capture_output=True) for _ in range(5)]
    yield "`mixwell submit` on `skew_quadratic`, start to exit", f"{statistics.median(seconds):.2f} s"


PARTS = {part.__name__: part for part in (latency, command_line, workers, parameters, rows)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    names = parser.parse_args().parts
    warm_up()
    print("| Measure | Outcome |\n|---|---|")
    for name in names:
        for measure, outcome in PARTS[name]():
            print(f"| {measure} | {outcome} |", flush=True)


if __name__ == "__main__":
    main()
