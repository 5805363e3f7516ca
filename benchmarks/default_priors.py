"""Whether formulas' default priors yield to the data: posterior means against maximum likelihood."""

import argparse
import time
from collections.abc import Iterable

import mixwell
from benchmarks.regressions import FAMILIES, SHAPES, generate, maximum_likelihood
from benchmarks.speed_report import table

HEADINGS = [
    "Family",
    "Converged",
    "Well defined",
    "Within 1 SE",
    "Largest gap",
    "Others within 1 SE",
    "CPU, ms",
]


def family_row(family: str, seeds: Iterable[int]) -> list[str]:
    """Prints each fit that fails, or that has a coefficient more than a standard error away."""
    converged, gaps, other_gaps, seconds = [], [], [], 0.0
    for seed, shape in ((seed, shape) for seed in seeds for shape in SHAPES):
        case, started = generate(family, shape, seed), time.process_time()
        fit = mixwell.sample(case.model, case.data, seed=seed)
        seconds += time.process_time() - started
        converged.append(fit.converged)
        label = f"{family}, {shape}, seed {seed}, {len(case.y)} rows"
        if not fit.converged:
            print(f"{label}: {', '.join(warning.code for warning in fit.result.diagnostics.warnings)}")
        if estimates := maximum_likelihood(case):
            means = {row.name: row.mean or 0.0 for row in fit.result.summary}
            gap = {name: abs(means[name] - value) / error for name, (value, error) in estimates.items()}
            gaps.append(max(gap[name] for name in case.coefficients))
            other_gaps += [gap[name] for name in gap.keys() - case.coefficients]
            if gaps[-1] > 1:
                print(f"{label}: {gaps[-1]:.2f} standard errors")
    return [
        f"`{family}`",
        f"{sum(converged)}/{len(converged)}",
        str(len(gaps)),
        str(sum(gap <= 1 for gap in gaps)),
        f"{max(gaps, default=0):.2f}",
        f"{sum(gap <= 1 for gap in other_gaps)}/{len(other_gaps)}" if other_gaps else "",
        f"{1000 * seconds / len(converged):.0f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=list(FAMILIES))
    parser.add_argument("--first-seed", type=int, default=1000, help="the priors were tuned on 0 to 7")
    parser.add_argument("--seeds", type=int, default=15)
    arguments = parser.parse_args()
    mixwell.sample({"formula": "y ~ 1"}, {"y": [1, 2, 4]}, seed=1)  # Loads the kernels.
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    print(table(HEADINGS, [family_row(family, seeds) for family in arguments.families]))


if __name__ == "__main__":
    main()
