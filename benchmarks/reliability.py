"""With no sampler settings: how often the reference cases succeed, and whether anything wrong ever does."""

import argparse
import os
import sys
from pathlib import Path
from time import perf_counter

import mixwell
from benchmarks.agreement import disagreements, load_case
from benchmarks.hard import UNTRUSTWORTHY
from benchmarks.speed_report import table
from mixwell.engine.run import warm_up


def reference_cases(folder: Path, seeds: range) -> bool:
    rows, succeeded, wrong = [], 0, []
    for case in (load_case(path.parent) for path in sorted(folder.glob("*/model.txt"))):
        fits = [mixwell.sample(case.model, case.data, seed=seed) for seed in seeds]
        good = [fit.result for fit in fits if fit.converged]
        faults = [(result.seed, disagreements(result.summary, case.reference)) for result in good]
        faults = [f"`{case.name}`, seed {seed}: {'; '.join(found)}" for seed, found in faults if found]
        methods = ", ".join(sorted({fit.result.method for fit in fits}))
        rows.append([f"`{case.name}`", methods, f"{len(good)}/{len(seeds)}", str(len(faults))])
        succeeded, wrong = succeeded + len(good), wrong + faults
    print(table(["Case", "Chosen", "Succeeded", "Succeeded, but wrong"], rows), *wrong, sep="\n")
    return bool(rows) and succeeded >= 0.98 * len(rows) * len(seeds) and not wrong


def untrustworthy(seeds: range) -> bool:
    rows = []
    for name, (model, data, _) in UNTRUSTWORTHY.items():
        succeeded, longest = 0, 0.0
        for seed in seeds:
            start = perf_counter()
            succeeded += mixwell.sample(model, data, seed=seed).converged
            longest = max(longest, perf_counter() - start)
        rows.append([name, str(succeeded), f"{longest:.2f}"])
    print("", table(["Must not succeed", "Succeeded", "Longest, seconds"], rows), sep="\n")
    return all(row[1] == "0" for row in rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path, nargs="?", default=os.environ.get("MIXWELL_CASES", "examples"))
    parser.add_argument("--seeds", type=int, default=20)
    arguments = parser.parse_args()
    warm_up()
    seeds = range(1, arguments.seeds + 1)
    sys.exit(not all([reference_cases(arguments.cases, seeds), untrustworthy(seeds)]))


if __name__ == "__main__":
    main()
