"""Runs Mixwell and its peers on one case."""

import contextlib
import json
import signal
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from benchmarks.agreement import Reference, disagreements
from benchmarks.efficiency import Measurement, as_reference, columns, measure
from benchmarks.peers.engines import CHAINS, DRAWS
from benchmarks.suites import SpeedCase

ROOT = Path(__file__).parent.parent
PEERS_PYTHON = ROOT / ".venv-peers/bin/python"
MIXWELL = "Mixwell"
# The engine and its metric. Those that tend to be faster come first, so that slow ones are cut off early.
PEERS = {
    "nutpie, Stan, low rank": ("nutpie_stan", "low rank"),
    "stanli, dense": ("stanli", "dense"),
    "nutpie, Stan, diagonal": ("nutpie_stan", "diagonal"),
    "stanli, diagonal": ("stanli", "diagonal"),
    "nutpie, PyMC, low rank": ("nutpie_pymc", "low rank"),
    "nutpie, PyMC, diagonal": ("nutpie_pymc", "diagonal"),
    "NumPyro": ("numpyro", "by size"),
}
_LARGEST_ESS = CHAINS * DRAWS * np.log10(CHAINS * DRAWS)  # The estimator's own ceiling.
_SHORTEST_CAP = 2.0
_REFERENCE_SEED = 1000


@dataclass
class Entry:
    """One sampler on one case."""

    runs: list[Measurement] = field(default_factory=list)
    cut_off: float | None = None
    """The seconds after which a run was stopped, if one was."""

    @property
    def speed(self) -> float:
        return statistics.median([run.ess / run.seconds for run in self.runs] or [0.0])

    @property
    def speed_of_squares(self) -> float:
        return statistics.median([run.ess_squares / run.seconds for run in self.runs] or [0.0])

    @property
    def counts(self) -> bool:
        """Whether it has a figure, with most of its runs right."""
        return 2 * sum(not run.disagreements for run in self.runs) > len(self.runs)


@dataclass
class Contest:
    reference: Reference
    entries: dict[str, Entry]

    @property
    def rivals(self) -> dict[str, Entry]:
        return {name: entry for name, entry in self.entries.items() if name != MIXWELL and entry.counts}

    @property
    def best_speed(self) -> float:
        return max((entry.speed for entry in self.rivals.values()), default=0.0)

    def record(self, name: str, run: Measurement) -> None:
        run.disagreements = disagreements(run.summary, self.reference)
        self.entries.setdefault(name, Entry()).runs.append(run)
        print(f"  {name}: ESS {run.ess:,.0f} in {run.seconds:.3g} s", *run.disagreements[:1], file=sys.stderr)


def run_mixwell(case: SpeedCase, contest: Contest, seeds: Sequence[int]) -> None:
    import mixwell

    contest.entries[MIXWELL] = Entry()
    for seed in seeds:
        fit = mixwell.sample(case.case.model, case.case.data, chains=CHAINS, draws=DRAWS, seed=seed)
        timing = fit.result.timing
        draws = columns({name: fit[name] for name in case.variables})
        contest.record(MIXWELL, measure(*draws, timing.sampling_seconds, timing.compile_seconds))


def run_peers(case: SpeedCase, names: Sequence[str], seeds: Sequence[int], cap: float) -> Contest:
    contest = Contest(case.case.reference, {name: Entry() for name in names})
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(_Peers(case, Path(folder))) as peers:

        def attempt(name: str, seed: int, seconds: float) -> None:
            if run := peers.run(name, seed, seconds):
                contest.record(name, run)
            else:
                contest.entries[name].cut_off = seconds

        for name in names:
            # After this long, not even the largest possible ESS would match the best peer so far.
            hopeless = _LARGEST_ESS / contest.best_speed if contest.best_speed else cap
            attempt(name, seeds[0], min(cap, max(hopeless, _SHORTEST_CAP)))
        if not contest.reference and contest.rivals:
            fastest = max(contest.rivals, key=lambda name: contest.entries[name].speed)
            further = peers.run(fastest, _REFERENCE_SEED, 10 * cap)
            assert further, f"{fastest} gave no reference"
            contest.reference = as_reference(further)
            for entry in contest.entries.values():
                for run in entry.runs:
                    run.disagreements = disagreements(run.summary, contest.reference)
        for name in [n for n, entry in contest.entries.items() if _contends(entry, contest)]:
            for seed in seeds[1:]:
                attempt(name, seed, 2 * cap)
    return contest


def _contends(entry: Entry, contest: Contest) -> bool:
    squares = max((rival.speed_of_squares for rival in contest.rivals.values()), default=0.0)
    return bool(entry.runs) and (
        3 * entry.speed >= contest.best_speed or 3 * entry.speed_of_squares >= squares
    )


class _Peers:
    """A process for each engine, which keeps its compiled model from one run to the next."""

    def __init__(self, case: SpeedCase, folder: Path) -> None:
        self._case = case
        self._data, self._draws = folder / "data.npz", folder / "draws.npz"
        self._processes: dict[str, subprocess.Popen[str]] = {}
        np.savez(self._data, **case.peer_data)

    def run(self, name: str, seed: int, cap: float) -> Measurement | None:
        """None if it outlasted the cap."""
        engine, metric = PEERS[name]
        if engine not in self._processes:
            command = [
                str(PEERS_PYTHON),
                "-Wignore",
                "-m",
                "benchmarks.peers",
                engine,
                self._case.case.name,
                str(self._data),
            ]
            pipe = subprocess.PIPE
            self._processes[engine] = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, cwd=ROOT)
        process = self._processes[engine]
        assert process.stdin and process.stdout
        request = {"metric": metric, "seed": seed, "cap": cap, "file": str(self._draws)}
        print(json.dumps(request), file=process.stdin, flush=True)
        if answer := process.stdout.readline():
            with np.load(self._draws) as stored:
                draws = columns({variable: stored[variable] for variable in self._case.variables})
            return measure(*draws, *json.loads(answer))
        self._processes.pop(engine).communicate()
        if process.returncode != -signal.SIGALRM:
            raise SystemExit(f"{name} failed on {self._case.case.name}.")
        return None

    def close(self) -> None:
        for process in self._processes.values():
            process.kill()
            process.communicate()
