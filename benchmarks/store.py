"""The store's costs: Redis's memory for a job, huge draws, event streams and heavy checks. Linux only."""

import argparse
import asyncio
import io
import re
import resource
import time
from pathlib import Path

import numpy as np
import redis

from benchmarks.load import SMALL, Rows, client_of, fit_job, probing, run_parts, spread
from benchmarks.stack import Stack

_README_JOB = {
    "model": "param mu ~ normal(0, 5); param sigma ~ half_normal(2); y ~ normal(mu, sigma)",
    "data": {"y": [1.2, 0.4, 2.2, 1.9, 0.8, 1.1, 1.6, 0.2]},
}


def _peak_megabytes(stack: Stack, role: str) -> int:
    statuses = (Path(f"/proc/{process.pid}/status").read_text() for process in stack.processes(role))
    return max(int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) for status in statuses) // 1000


def memory(stack: Stack, _: argparse.Namespace) -> Rows:
    jobs, server = 100, redis.from_url(stack.redis_url)

    def used() -> int:
        figures = server.info("memory")
        return figures["used_memory"] - figures["mem_clients_normal"] - figures["mem_aof_buffer"]

    with client_of(stack) as client:
        for _ in range(10):
            fit_job(client, _README_JOB)
        before = used()
        for _ in range(jobs):
            fit_job(client, _README_JOB)
    yield "Redis's memory for the README's job", f"{(used() - before) / jobs / 1000:.1f} KB"


def streams(stack: Stack, options: argparse.Namespace) -> Rows:
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)

    async def hold(paths: list[str]) -> list[float]:
        readers = []
        for path in paths:
            reader, writer = await asyncio.open_connection("127.0.0.1", stack.settings.port)
            writer.write(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
            await reader.readuntil(b"event: progress")
            readers.append((reader, writer))
        with probing(stack, "/v1/jobs?limit=1") as seconds:
            await asyncio.sleep(20)
        for _, writer in readers:
            writer.close()
        return seconds

    # With the workers stopped, so that the jobs stay queued and the cores are the API's.
    workers = stack.processes("pool", "child")
    for process in workers:
        process.suspend()
    with client_of(stack) as client:
        paths = [client.post("/v1/jobs", json=SMALL).headers["location"] for _ in range(options.streams)]
        seconds = asyncio.run(hold([f"{path}/events" for path in paths]))
        for path in paths:
            client.delete(path)
    for process in workers:
        process.resume()
    yield f"Listing jobs beside {options.streams:,} event streams, each on its own job", spread(seconds)


def checks(stack: Stack, _: argparse.Namespace) -> Rows:
    import pyarrow
    from pyarrow import parquet

    file = io.BytesIO()
    parquet.write_table(pyarrow.table({"y": np.zeros(50_000_000)}), file)
    numbers = np.random.default_rng(0).normal(size=5_000_000).tolist()
    bodies = {
        "a Parquet file of 50 million rows": {
            "files": {"model": SMALL["model"].encode(), "data": ("y.parquet", file.getvalue())}
        },
        "5 million numbers as JSON": {
            "content": f'{{"model": "{SMALL["model"]}", "data": {{"y": {numbers}}}}}'.encode()
        },
    }
    with client_of(stack) as client:
        for name, body in bodies.items():
            with probing(stack, "/v1/jobs?limit=1") as seconds:
                client.post("/v1/models/check", **body).raise_for_status()
            yield (
                f"Checking {name}",
                f"other calls: {spread(seconds)}; API's peak {_peak_megabytes(stack, 'api')} MB",
            )


def huge(stack: Stack, options: argparse.Namespace) -> Rows:
    # Few parameters and many reported values, so that the time goes to storing and not to sampling.
    width = 10_000
    request = {
        "model": "param a ~ normal(0, 1); param b ~ normal(0, 1); report line = a + b * x",
        "data": {"x": np.linspace(0, 1, width).tolist()},
        "sampler": {"draws": round(options.gigabytes * 1e9 / (8 * 4 * width)), "seed": 1},
    }
    with client_of(stack) as client:
        began = time.monotonic()
        job = fit_job(client, request)
        peak = _peak_megabytes(stack, "child")
        name, path = f"{job['size_bytes'] / 1e9:.1f} GB of draws", job["links"]["self"]
        yield (
            name,
            f"{job['status']} in {time.monotonic() - began:.0f} s; worker's peak {peak} MB",
        )
        for what, part in (
            ("One variable of them", "draws?variables=a"),
            ("Their diagnostics", "diagnostics"),
        ):
            yield what, f"{client.get(f'{path}/{part}').raise_for_status().elapsed.total_seconds():.3f} s"
        began = time.monotonic()
        with client.stream("GET", f"{path}/draws?format=parquet") as answer:
            size = sum(map(len, answer.raise_for_status().iter_raw()))
        took = f"{size / 1e9:.1f} GB in {time.monotonic() - began:.0f} s"
        yield "All of them, as Parquet", f"{took}; API's peak {_peak_megabytes(stack, 'api')} MB"
        client.delete(path)


PARTS = {part.__name__: part for part in (memory, checks, streams, huge)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, default=2000)
    parser.add_argument("--gigabytes", type=float, default=4)
    run_parts(parser, PARTS)


if __name__ == "__main__":
    main()
