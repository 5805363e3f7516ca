"""The three random walks on `skew_quadratic`, and its compiled density beside SciPy."""

import argparse
import math
import statistics
import timeit
from pathlib import Path

import numpy as np
from scipy.special import log_ndtr

import mixwell
from benchmarks.agreement import Case, load_case
from benchmarks.efficiency import use_one_core
from benchmarks.speed_report import table
from mixwell.data import from_python
from mixwell.engine.run import warm_up
from mixwell.frontends.text.text_model import TextModel
from mixwell.inference.preconditioner import Preconditioner
from mixwell.inference.target import evaluate_rows, target_of
from mixwell.numerics.arrays import Floats


def walks(case: Case, seeds: range) -> str:
    rows, speeds = [], {}
    for method, step_size in ("metropolis", 0.003), ("adaptive_rwm", None), ("spectral_rwm", None):
        settings = {"method": method, "step_size": step_size, "warmup": 20_000, "draws": 25_000}
        results = [mixwell.sample(case.model, case.data, seed=seed, **settings).result for seed in seeds]
        ess = statistics.median(result.diagnostics.min_ess_bulk or 0 for result in results)
        seconds = statistics.median(result.timing.sampling_seconds for result in results)
        speeds[method] = ess / seconds
        accepted = statistics.mean(c.acceptance_rate or 0 for r in results for c in r.diagnostics.chains)
        converged = f"{sum(result.diagnostics.converged for result in results)}/{len(seeds)}"
        rows.append([f"`{method}`", converged, f"{accepted:.3f}", f"{ess:,.0f}", f"{seconds:.2f}"])
    for row, speed in zip(rows, speeds.values(), strict=True):
        row.append(f"{speed / speeds['adaptive_rwm']:,.1f}×")
    header = ["Method", "Converged", "Accepted", "Least ESS", "Seconds", "ESS/s against `adaptive_rwm`"]
    return table(header, rows)


def densities(case: Case) -> str:
    y = np.array(case.data["y"])
    predictors = np.column_stack([case.data["Z"], np.square(case.data["x"])])
    constant = len(y) * math.log(2) - (len(y) + 9) / 2 * math.log(2 * math.pi)

    def by_scipy(theta: Floats) -> float:
        z = (y - predictors @ theta[:7]) * math.exp(-theta[7])
        return float(
            constant - 0.5 * (z @ z + theta @ theta) - len(y) * theta[7] + log_ndtr(theta[8] * z).sum()
        )

    model = TextModel(case.model, from_python(case.data))
    density = model.density(model.first_centring, gradient=False)
    target = target_of(density, Preconditioner.identity(9))
    # Near the posterior, where a sampler spends its time.
    points = np.random.default_rng(1).normal(
        [row["mean"] for row in case.reference.values()], 0.001, (2000, 9)
    )
    np.testing.assert_allclose(evaluate_rows(target, points)[0], [by_scipy(point) for point in points], 1e-12)
    ours, theirs = (
        min(timeit.repeat(call, number=1, repeat=7)) / len(points) * 1e6
        for call in (lambda: evaluate_rows(target, points), lambda: [by_scipy(point) for point in points])
    )
    figures = [f"{ours:.1f}", f"{theirs:.1f}", f"{theirs / ours:.1f}×"]
    return table(["µs a density, compiled", "NumPy and SciPy", "Ratio"], [figures])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    seeds = range(1, parser.parse_args().seeds + 1)
    use_one_core()
    warm_up()
    case = load_case(Path(__file__).parents[1] / "examples/skew_quadratic")
    print(walks(case, seeds), densities(case), sep="\n\n")


if __name__ == "__main__":
    main()
