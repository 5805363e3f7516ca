"""Models with whole numbers beside JAGS, in least ESS for each CPU second. It needs the program `jags`."""

import argparse
import resource
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

import mixwell
from benchmarks.agreement import EXACT_CASES, Case, disagreements, load_case
from benchmarks.efficiency import use_one_core
from benchmarks.speed_report import table
from mixwell.analysis.diagnostics import summarise
from mixwell.numerics.arrays import Floats

# By case: the model, the data that it reads, and the parameters to keep with their starts.
MODELS: dict[str, tuple[str, tuple[str, ...], dict[str, Any]]] = {
    "variable_selection": (
        """for (j in 1:14) { z[j] ~ dbern(0.25); b[j] ~ dnorm(0, 1); effect[j] <- z[j] * b[j] }
        sigma ~ dnorm(0, 0.25) T(0,)
        for (i in 1:length(y)) { y[i] ~ dnorm(inprod(X[i,], effect), 1 / sigma^2) }""",
        ("X", "y"),
        {"z": [1] * 14, "b": [0] * 14, "sigma": 1},
    ),
    "occupancy": (
        """psi ~ dbeta(1, 1); p ~ dbeta(1, 1)
        for (i in 1:300) { z[i] ~ dbern(psi); seen[i] ~ dbin(z[i] * p, 4) }""",
        ("seen",),
        {"psi": 0.5, "p": 0.5, "z": [1] * 300},
    ),
    "unknown_trials": (
        """N ~ dnegbin(3 / 103, 3); p ~ dbeta(2, 2)
        for (i in 1:length(counts)) { counts[i] ~ dbin(p, N) }""",
        ("counts",),
        {"N": 100, "p": 0.3},
    ),
}
_CHAINS, _WARMUP = 4, 1000
# Enough for an ESS of several hundred, so that JAGS's start-up hardly counts.
_DRAWS = {"variable_selection": 2000, "occupancy": 1500, "unknown_trials": 30_000}


def _as_r(values: dict[str, Any]) -> str:
    lines = []
    for name, value in values.items():
        array = np.asarray(value)
        numbers = f"c({', '.join(map(str, array.ravel('F').tolist()))})"
        lines.append(
            f"{name} <- " + (f"structure({numbers}, .Dim = c{array.shape})" if array.ndim > 1 else numbers)
        )
    return "\n".join(lines) + "\n"


def _least_ess(draws: Floats) -> float:
    figures = summarise(draws)
    return float(figures.ess_bulk[~figures.constant].min())


def by_jags(case: Case, seed: int) -> tuple[float, float]:
    """The least ESS, and the seconds without those of writing the draws out."""
    model, names, starts = MODELS[case.name]
    script = ['model in "model"', 'data in "data"', f"compile, nchains({_CHAINS})"]
    script += [f'parameters in "start{n}", chain({n + 1})' for n in range(_CHAINS)]
    script += ["initialize", f"update {_WARMUP}", *(f"monitor {name}" for name in starts)]
    script += [f"update {_DRAWS[case.name]}"]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "model").write_text(f"model {{\n{model}\n}}\n")
        (folder / "data").write_text(_as_r({name: case.data[name] for name in names}))
        for n in range(_CHAINS):
            stream = f'".RNG.name" <- "base::Mersenne-Twister"\n".RNG.seed" <- {_CHAINS * seed + n}\n'
            (folder / f"start{n}").write_text(_as_r(starts) + stream)
        # The seed makes both runs the same. The first writes the draws, and the second is timed.
        for ending in (["coda *", "exit"], ["exit"]):
            (folder / "script").write_text("\n".join([*script, *ending, ""]))
            before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
            subprocess.run(["jags", "script"], cwd=folder, check=True, capture_output=True)
            seconds = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before
        chains = [np.loadtxt(folder / f"CODAchain{n + 1}.txt", usecols=1) for n in range(_CHAINS)]
    draws = np.array(chains).reshape(_CHAINS, -1, _DRAWS[case.name]).transpose(0, 2, 1)
    return _least_ess(np.ascontiguousarray(draws)), seconds


def by_mixwell(case: Case, seed: int) -> tuple[float, float, bool]:
    """The seconds are those of the whole fit, from checking the text to the diagnostics."""
    started = time.process_time()
    fit = mixwell.sample(case.model, case.data, seed=seed)
    seconds = time.process_time() - started
    kept = MODELS[case.name][2]
    draws = np.concatenate([fit[name].reshape(*fit[name].shape[:2], -1) for name in kept], axis=2)
    return _least_ess(draws), seconds, fit.converged and not disagreements(fit.result.summary, case.reference)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "cases", type=Path, nargs="?", default=EXACT_CASES, help=f"a folder that holds {', '.join(MODELS)}"
    )
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    use_one_core()
    rows = []
    for name in MODELS:
        case, seeds = load_case(args.cases / name), range(1, args.seeds + 1)
        by_mixwell(case, 0)  # Loads the kernels, as a worker does when it starts.
        ours, theirs = zip(*((by_mixwell(case, seed), by_jags(case, seed)) for seed in seeds), strict=True)
        speed, peer = (statistics.median(run[0] / run[1] for run in runs) for runs in (ours, theirs))
        right = f"{sum(run[2] for run in ours)}/{len(ours)}"
        seconds = statistics.median(run[1] for run in ours)
        rows.append(
            [f"`{name}`", right, f"{seconds:.2f}", f"{speed:,.0f}", f"{peer:,.0f}", f"{speed / peer:.1f}×"]
        )
    print(table(["Case", "Succeeded and agreed", "Seconds", "ESS/s", "JAGS", "Ratio"], rows))


if __name__ == "__main__":
    main()
