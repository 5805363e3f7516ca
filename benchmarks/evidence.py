"""The evidence against exact answers over many seeds, and the time that it takes against dynesty's.

The folder holds a folder for each case, with `model.txt`, `data.json`, `reference.json` and `evidence.json`.
"""

import argparse
import json
import os
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

import mixwell
from benchmarks.agreement import EXACT_CASES, Case, disagreements, load_case
from mixwell.errors import InputError

SEVERAL_MODES = ("period", "eggbox", "label_switching", "two_modes")
_PEER_SEEDS = 3


class Trial(NamedTuple):
    error: float
    se: float
    seconds: float
    """CPU time from the model's text to its evidence."""
    evidence_seconds: float = 0.0
    agrees: bool = True


def ours(case: Case, truth: float, seed: int) -> Trial | None:
    """None if the evidence is refused."""
    start = time.process_time()
    fit = mixwell.sample(case.model, case.data, seed=seed)
    fitted = time.process_time()
    try:
        found = fit.evidence()
    except InputError:
        return None
    end, agrees = time.process_time(), not disagreements(fit.result.summary, case.reference)
    return Trial(found.log_evidence - truth, found.se, end - start, end - fitted, agrees)


def dynestys(python: str, folder: Path, truth: float, seed: int) -> Trial:
    command = [python, "-m", "benchmarks.peers.dynesty_fit", folder.name, folder / "data.json", str(seed)]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    log_evidence, se, seconds = json.loads(subprocess.check_output(command, env=environment))
    return Trial(log_evidence - truth, se, seconds)


def row(folder: Path, seeds: int, peer: str | None) -> list[str]:
    case, truth = load_case(folder), json.loads((folder / "evidence.json").read_bytes())["log_evidence"]
    ours(case, truth, 0)  # Loads the kernels and compiles the density, as dynesty's likelihood is beforehand.
    trials = [trial for seed in range(1, seeds + 1) if (trial := ours(case, truth, seed))]
    cells = [f"`{case.name}`", str(len(trials)), str(sum(trial.agrees for trial in trials))]
    if not trials:
        return cells
    errors, ses, seconds, own, _ = np.array(trials).T
    cells += [f"{abs(errors).max():.3f}", f"{np.median(ses):.3f}"]
    cells += [f"{np.sqrt(np.mean((errors / ses) ** 2)):.2f}", f"{abs(errors / ses).max():.1f}"]
    cells += [f"{np.median(own):.3f}", f"{np.median(seconds):.3f}"]
    if not (peer and case.name in SEVERAL_MODES):
        return [*cells, "", "", ""]
    theirs = [dynestys(peer, folder, truth, seed) for seed in range(1, _PEER_SEEDS + 1)]
    their_seconds = np.median([trial.seconds for trial in theirs])
    worst = max(abs(trial.error) for trial in theirs)
    return [*cells, f"{their_seconds:.1f}", f"{worst:.2f}", f"{their_seconds / np.median(seconds):.0f}×"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=EXACT_CASES)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--only", nargs="+", help="The names of cases.")
    parser.add_argument("--peer", help="A Python that has dynesty and numba, such as .venv-peers/bin/python.")
    arguments = parser.parse_args()
    print(
        "| Case | Answered | Agree | Largest error | `se` | Error ÷ `se`: rms | Largest | Evidence, s "
        "| With the fit, s | dynesty, s | Its largest error | Sooner |\n|---|" + "--:|" * 11
    )
    for file in sorted(arguments.folder.glob("*/evidence.json")):
        if not arguments.only or file.parent.name in arguments.only:
            print("|", " | ".join(row(file.parent, arguments.seeds, arguments.peer)), "|", flush=True)


if __name__ == "__main__":
    main()
