"""Fits generated posteriors with whole numbers, with no settings, and counts the right and the wrong."""

import argparse
import statistics
import time
from collections import Counter

import numpy as np

import mixwell
from benchmarks.efficiency import use_one_core
from benchmarks.speed_report import table
from benchmarks.whole_cases import KINDS, Made
from mixwell.fit import Fit

WRONG = 5.0
"""Standard errors."""
# A value that is too rare to be drawn this often may well not be drawn at all.
_FEW_DRAWS = 3


def errors(fit: Fit, made: Made) -> dict[str, float]:
    """Of the means, in their reported standard errors, or in those of independent draws if that is more."""
    rows, draws = {row.name: row for row in fit.result.summary}, fit.result.chains * fit.result.draws
    return {
        name: ((rows[name].mean or 0) - mean)
        / max(
            rows[name].mcse_mean or 0, sd / draws**0.5, _FEW_DRAWS / draws * (sd**2 * draws < 10 * _FEW_DRAWS)
        )
        for name, (mean, sd) in made.exact.items()
    }


def judge(kind: str, seeds: range) -> list[str]:
    found, seconds, wrong, methods = [], [], 0, Counter[str]()
    for seed in seeds:
        made, started = KINDS[kind](np.random.default_rng(seed)), time.process_time()
        fit = mixwell.sample(made.model, made.data, seed=seed)
        seconds.append(time.process_time() - started)
        own = errors(fit, made)
        is_wrong = fit.converged and max(map(abs, own.values())) > WRONG
        if fit.converged:
            found += own.values()
            wrong += is_wrong
            methods[fit.result.method] += 1
        if is_wrong or not fit.converged:
            warnings = [warning.code for warning in fit.result.diagnostics.warnings]
            print(
                f"{kind}, seed {seed}: {'WRONG' if is_wrong else warnings} by {fit.result.method}", flush=True
            )
    spread = f"{np.sqrt(np.mean(np.square(found))):.2f}" if found else ""
    used = ", ".join(f"`{name}`" for name, _ in methods.most_common())
    return [
        kind,
        f"{methods.total()}/{len(seeds)}",
        str(wrong),
        spread,
        f"{statistics.median(seconds):.2f}",
        used,
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=list(KINDS))
    parser.add_argument("--first", type=int, default=1000, help="the first seed")
    parser.add_argument("--seeds", type=int, default=20)
    args = parser.parse_args()
    use_one_core()
    rows = [judge(kind, range(args.first, args.first + args.seeds)) for kind in args.kinds]
    print(table(["Kind", "Succeeded", "Wrong", "RMS error in MCSEs", "Median CPU seconds", "Methods"], rows))


if __name__ == "__main__":
    main()
