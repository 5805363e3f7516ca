"""How the time of a whole fit grows with the number of statements."""

import argparse
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import mixwell

Job = tuple[str, dict[str, Any]]
REPEATS = 3


def scalar_parameters(count: int) -> Job:
    return "\n".join(f"param a{i} ~ normal({i % 7}, 1)" for i in range(count)), {}


def observations(count: int) -> Job:
    rng = np.random.default_rng(0)
    text = "param mu ~ normal(0, 5); param sigma ~ half_normal(2)\n"
    text += "\n".join(f"y{i} ~ normal(mu, sigma)" for i in range(count))
    return text, {f"y{i}": rng.normal(size=10) for i in range(count)}


def observations_with_own_scales(count: int) -> Job:
    """The compiler keeps these apart, since each has sufficient statistics of its own."""
    rng = np.random.default_rng(0)
    text = "param mu ~ normal(0, 5)\n"
    text += "\n".join(f"param s{i} ~ half_normal(2); y{i} ~ normal(mu, s{i})" for i in range(count))
    return text, {f"y{i}": rng.normal(size=500) for i in range(count)}


CASES: dict[str, tuple[Callable[[int], Job], int]] = {
    "Scalar parameters": (scalar_parameters, 3000),
    "Observations of 10 rows": (observations, 2000),
    "Observations of 500 rows, each with its own scale": (observations_with_own_scales, 1000),
}


def cpu_seconds(job: Callable[[int], Job], count: int) -> float:
    """The least of a few fits. Their sizes differ by one, so that none reuses another's machine code."""
    times = []
    for extra in range(REPEATS):
        text, data = job(count + extra)
        start = time.process_time()
        mixwell.sample(text, data, seed=1)
        times.append(time.process_time() - start)
    return min(times)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    mixwell.sample(*scalar_parameters(3), seed=1)  # Loads the kernels.
    print("| Statements | Count | A tenth, s | All, s | Ratio |\n|---|--:|--:|--:|--:|")
    for name, (job, count) in CASES.items():
        small, large = cpu_seconds(job, count // 10), cpu_seconds(job, count)
        print(f"| {name} | {count:,} | {small:.2f} | {large:.1f} | {large / small:.1f} |", flush=True)


if __name__ == "__main__":
    main()
