"""With no settings, on newly generated hard posteriors: how many succeed, and how many of those are wrong."""

import argparse
import collections
import statistics
import sys
import time

import numpy as np

import mixwell
from benchmarks.agreement import disagreements
from benchmarks.generated_cases import KINDS
from benchmarks.speed_report import table
from mixwell.engine.run import warm_up


def run_kind(kind: str, seeds: range) -> tuple[list[str], int]:
    """A row of the table, and the number that were wrong."""
    seconds, errors, wrong, causes = [], [], 0, collections.Counter()
    for seed in seeds:
        model, data, reference = KINDS[kind](np.random.default_rng([seed, *kind.encode()]))
        started = time.process_time()
        result = mixwell.sample(model, data, seed=seed).result
        seconds.append(time.process_time() - started)
        if not result.diagnostics.converged:
            causes[result.diagnostics.warnings[0].code] += 1
            print(kind, seed, "unconverged:", result.tuning.decisions[-1].reason, file=sys.stderr)
        elif faults := disagreements(result.summary, reference):
            wrong += 1
            print(kind, seed, "WRONG:", *faults, file=sys.stderr)
        if result.diagnostics.converged:
            row = next(row for row in result.summary if row.name in reference)
            errors.append((row.mean - reference[row.name]["mean"]) / row.mcse_mean)
    unconverged = ", ".join(f"{count} `{code}`" for code, count in causes.most_common()) or "0"
    figures = [len(seeds), len(errors), wrong, unconverged, f"{np.sqrt(np.mean(np.square(errors))):.2f}"]
    return [
        f"`{kind}`",
        *map(str, figures),
        f"{statistics.median(seconds):.2f}",
        f"{max(seconds):.1f}",
    ], wrong


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", metavar="KIND", help=f"any of {', '.join(KINDS)} (default: all)")
    parser.add_argument("--each", type=int, default=170, help="cases of each kind")
    parser.add_argument("--first-seed", type=int, default=10_000, help="seeds below 10,000 served for tuning")
    arguments = parser.parse_args()
    warm_up()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.each)
    rows, wrong = zip(*(run_kind(kind, seeds) for kind in arguments.kinds or KINDS), strict=True)
    header = [
        "Kind",
        "Cases",
        "Succeeded",
        "Wrong",
        "Unconverged",
        "RMS error, in MCSEs",
        "Median seconds",
        "Longest",
    ]
    print(table(header, list(rows)))
    sys.exit(any(wrong))


if __name__ == "__main__":
    main()
