"""Every program of a checkout of Stan's example-models that has JSON data beside it, with a cap on CPU time.

Mixwell has no settings. stanli's own sampler has its defaults, and converges by the same R-hat and ESS.
"""

import argparse
import collections
import json
import multiprocessing
import signal
import statistics
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import stanli

import mixwell
from benchmarks.efficiency import use_one_core
from benchmarks.speed_report import table
from mixwell.analysis.diagnostics import summarise
from mixwell.engine.findings import Criteria
from mixwell.engine.run import warm_up
from mixwell.schema.spec import SamplerSpec

Sampler = Callable[[str, dict[str, Any]], bool]
"""From a program and its data to whether the draws converged."""
OUTCOMES = ("converged", "unconverged", "out of time", "refused")


class Outcome(NamedTuple):
    name: str
    seconds: float


def by_mixwell(program: str, data: dict[str, Any]) -> bool:
    return mixwell.sample({"stan": program}, data, seed=1).converged


def by_stanli(program: str, data: dict[str, Any]) -> bool:
    model = stanli.Model(stan_code=program, data=data, fast_math=True)
    fit = model.sample(seed=1, parallel_chains=1, refresh=0)
    found = summarise(fit.draws())
    # Its generated quantities cannot be told apart here, and those that are undefined do not count.
    ess = np.minimum(found.ess_bulk, found.ess_tail)
    return not ((found.r_hat > Criteria.max_r_hat) | (ess < SamplerSpec().target_ess)).any()


def _attempt(sampler: Sampler, path: Path, cap: float, pipe: Connection) -> None:
    program, data = path.read_text(encoding="utf-8"), json.loads(path.with_suffix(".data.json").read_bytes())
    signal.setitimer(signal.ITIMER_PROF, cap)  # Which ends the process.
    started = time.process_time()
    try:
        name = "converged" if sampler(program, data) else "unconverged"
    except Exception:
        name = "refused"
    pipe.send(Outcome(name, time.process_time() - started))


def attempt(sampler: Sampler, path: Path, cap: float) -> Outcome:
    """In a process of its own, since native code cannot be interrupted."""
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    process = context.Process(target=_attempt, args=(sampler, path, cap, theirs))
    process.start()
    process.join()
    if ours.poll():
        return ours.recv()
    return Outcome("out of time" if process.exitcode == -signal.SIGPROF else "refused", cap)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--seconds", type=float, default=10, help="of CPU time, with compiling")
    parser.add_argument("--only", nargs="+", default=[""], help="paths that hold one of these words")
    parser.add_argument("--without-stanli", action="store_true")
    arguments = parser.parse_args()
    paths = [
        path
        for path in sorted(arguments.checkout.rglob("*.stan"))
        if path.with_suffix(".data.json").exists() and any(word in str(path) for word in arguments.only)
    ]
    samplers = {"Mixwell": by_mixwell} | ({} if arguments.without_stanli else {"stanli": by_stanli})
    use_one_core()
    warm_up()
    for sampler in samplers.values():
        sampler("parameters { real x; } model { x ~ std_normal(); }", {})
    print(table(["Program", *samplers], []))
    rows = []
    for path in paths:
        rows.append([attempt(sampler, path, arguments.seconds) for sampler in samplers.values()])
        cells = (f"{outcome.name}, {outcome.seconds:.2f} s" for outcome in rows[-1])
        print(f"| `{path.relative_to(arguments.checkout)}` | {' | '.join(cells)} |", flush=True)
    counts = [collections.Counter(outcome.name for outcome in column) for column in zip(*rows, strict=True)]
    print("", table(["Outcome", *samplers], [[n, *(str(c[n]) for c in counts)] for n in OUTCOMES]), sep="\n")
    if rivalled := [row for row in rows if len(row) > 1 and row[1].name == "converged"]:
        ratios = [theirs.seconds / ours.seconds for ours, theirs in rivalled if ours.name == "converged"]
        print(
            f"\nOf the {len(rivalled)} on which stanli converged, Mixwell converged on {len(ratios)}, and "
            f"sooner on {sum(ratio > 1 for ratio in ratios)}: {statistics.geometric_mean(ratios):.1f} times "
            "sooner as a geometric mean."
        )


if __name__ == "__main__":
    main()
