"""Every program of a checkout of Stan's example-models that has JSON data beside it, with a cap on CPU time.

Mixwell has no settings. stanli's own sampler has its defaults, and converges by the same R-hat and ESS.
"""

import argparse
import collections
import gc
import json
import multiprocessing
import signal
import statistics
import sys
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
_WARM_UP = "parameters { real x; } model { x ~ std_normal(); }"


class Outcome(NamedTuple):
    name: str
    seconds: float

    def __str__(self) -> str:
        return f"{self.name}, {self.seconds:.3f} s"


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


def side_by_side(outcomes: dict[str, list[Outcome]]) -> str:
    """Where stanli converged: how often Mixwell did so sooner, and the other programs, the worst first."""
    rivalled = {name: row for name, row in outcomes.items() if row[1].name == "converged"}
    ratios = {name: b.seconds / a.seconds for name, (a, b) in rivalled.items() if a.name == "converged"}
    behind = sorted((ratio, name) for name in rivalled if (ratio := ratios.get(name, 0)) <= 1)
    mean = (
        f": {statistics.geometric_mean(ratios.values()):.1f} times sooner as a geometric mean"
        if ratios
        else ""
    )
    rows = [[f"`{name}`", *map(str, rivalled[name])] for _, name in behind]
    listed = table(["Not sooner", "Mixwell", "stanli"], rows)
    return (
        f"Of the {len(rivalled)} on which stanli converged, Mixwell converged on {len(ratios)}, and "
        f"sooner on {len(rivalled) - len(behind)}{mean}.\n\n{listed}"
    )


def run(checkout: Path, paths: list[Path], samplers: dict[str, Sampler], cap: float) -> None:
    warm_up()
    for sampler in samplers.values():
        sampler(_WARM_UP, {})
    gc.freeze()  # As a worker does. A collection in a forked process would copy all its objects.
    print(table(["Program", *samplers], []))
    outcomes = {}
    for path in paths:
        name = str(path.relative_to(checkout))
        outcomes[name] = [attempt(sampler, path, cap) for sampler in samplers.values()]
        print(f"| `{name}` | {' | '.join(map(str, outcomes[name]))} |", flush=True)
    columns = zip(*outcomes.values(), strict=True)
    counts = [collections.Counter(outcome.name for outcome in column) for column in columns]
    print("", table(["Outcome", *samplers], [[n, *(str(c[n]) for c in counts)] for n in OUTCOMES]), sep="\n")
    if len(samplers) > 1:
        print("", side_by_side(outcomes), sep="\n")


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
    # A new process starts BLAS with one thread. Here, each fork would start more, which spin for 30 ms.
    process = multiprocessing.get_context("spawn").Process(
        target=run, args=(arguments.checkout, paths, samplers, arguments.seconds)
    )
    process.start()
    process.join()
    sys.exit(process.exitcode)


if __name__ == "__main__":
    main()
