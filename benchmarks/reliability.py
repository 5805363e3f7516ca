"""With no sampler settings: how often the reference cases succeed, and whether anything wrong ever does."""

import argparse
import math
import os
import sys
from pathlib import Path
from time import process_time

import numpy as np

import mixwell
from benchmarks.agreement import EXACT_CASES, disagreements, load_case
from benchmarks.hard import UNTRUSTWORTHY
from benchmarks.speed_report import table
from mixwell.engine.run import warm_up


def reference_cases(folder: Path, seeds: range, least_share: float) -> bool:
    rows, succeeded, wrong = [], 0, []
    for case in (load_case(path.parent) for path in sorted(folder.glob("*/reference.json"))):
        start = process_time()
        results = [mixwell.sample(case.model, case.data, seed=seed).result for seed in seeds]
        seconds, good = (process_time() - start) / len(seeds), [r for r in results if r.diagnostics.converged]
        faults = [(result.seed, disagreements(result.summary, case.reference)) for result in good]
        faults = [f"`{case.name}`, seed {seed}: {'; '.join(found)}" for seed, found in faults if found]
        errors = [
            (row.mean - exact["mean"]) / math.hypot(row.mcse_mean, exact["mcse"])
            for result in good
            for row in result.summary
            if (exact := case.reference.get(row.name)) and row.mcse_mean
        ]
        methods = ", ".join(sorted({result.method for result in results}))
        figures = [f"{len(good)}/{len(seeds)}", len(faults), f"{np.sqrt(np.mean(np.square(errors))):.2f}"]
        rows.append([f"`{case.name}`", methods, *map(str, figures), f"{seconds:.2f}"])
        succeeded, wrong = succeeded + len(good), wrong + faults
    header = ["Case", "Chosen", "Succeeded", "Wrong", "RMS error, in MCSEs", "CPU seconds"]
    print(table(header, rows), *wrong, "", sep="\n", flush=True)
    return bool(rows) and succeeded >= least_share * len(rows) * len(seeds) and not wrong


def untrustworthy(seeds: range) -> bool:
    rows = []
    for name, (model, data, _) in UNTRUSTWORTHY.items():
        succeeded, longest = 0, 0.0
        for seed in seeds:
            start = process_time()
            succeeded += mixwell.sample(model, data, seed=seed).converged
            longest = max(longest, process_time() - start)
        rows.append([name, str(succeeded), f"{longest:.2f}"])
    print(table(["Must not succeed", "Succeeded", "Longest, seconds"], rows), sep="\n")
    return all(row[1] == "0" for row in rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path, nargs="?", default=os.environ.get("MIXWELL_CASES", "examples"))
    parser.add_argument("--seeds", type=int, default=20)
    arguments = parser.parse_args()
    warm_up()
    seeds = range(1, arguments.seeds + 1)
    passed = [reference_cases(EXACT_CASES, seeds, 0.95), reference_cases(arguments.cases, seeds, 0.98)]
    sys.exit(not all([*passed, untrustworthy(seeds)]))


if __name__ == "__main__":
    main()
