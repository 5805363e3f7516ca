"""What bagging repairs, and what it costs."""

import argparse
import statistics
from pathlib import Path
from time import perf_counter

import numpy as np

import mixwell
from benchmarks.agreement import load_case
from benchmarks.speed_report import table
from mixwell.engine.run import warm_up
from mixwell.numerics.arrays import Floats

REGRESSION = """
param intercept ~ normal(0, 5)
param slope ~ normal(0, 5)
param sigma ~ half_normal(5)
y ~ normal(intercept + slope * x, sigma)
"""
TRUE_SLOPE = 2.0


def widening_noise(rng: np.random.Generator, rows: int) -> dict[str, Floats]:
    x = rng.normal(size=rows)
    return {"x": x, "y": 1 + TRUE_SLOPE * x + (0.1 + np.abs(x)) * rng.normal(size=rows)}


def coverage(data_sets: int) -> str:
    rng, covered = np.random.default_rng(1), np.zeros(2)
    for seed in range(data_sets):
        result = mixwell.sample(REGRESSION, widening_noise(rng, 200), bagging={}, seed=seed).result
        covered += [
            rows[1].q5 < TRUE_SLOPE < rows[1].q95 for rows in (result.summary, result.bagging.summary)
        ]
    shares = [f"{count / data_sets:.1%}" for count in covered]
    return table(["Data sets", "90% interval covers, ordinary", "Bagged"], [[str(data_sets), *shares]])


def cost(seeds: int) -> str:
    case = load_case(Path(__file__).parents[1] / "examples/skew_linear")
    whole, sampling = [], []
    for seed in range(seeds):
        seconds = []
        for bagging in None, {"bags": 50}:
            start = perf_counter()
            timing = mixwell.sample(case.model, case.data, bagging=bagging, seed=seed).result.timing
            seconds.append(perf_counter() - start)
        whole.append(seconds[1] / seconds[0])
        sampling.append(timing.bagging_seconds / timing.sampling_seconds)
    ratios = [f"{statistics.median(ratio):.1f}×" for ratio in (whole, sampling)]
    return table(["50 bags on `skew_linear`, against one fit: whole call", "Sampling alone"], [ratios])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-sets", type=int, default=400)
    parser.add_argument("--seeds", type=int, default=9)
    arguments = parser.parse_args()
    warm_up()
    print(cost(arguments.seeds), coverage(arguments.data_sets), sep="\n\n")


if __name__ == "__main__":
    main()
