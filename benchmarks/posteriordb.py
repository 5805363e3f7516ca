"""Conformance: every posterior of a posteriordb checkout that has a reference, through the API with defaults.

Exits with 1 unless every job succeeds and agrees with its reference.
"""

import argparse
import contextlib
import json
import math
import statistics
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from benchmarks.agreement import Case, Reference, disagreements
from benchmarks.efficiency import as_reference, measure, use_one_core
from benchmarks.speed_report import table
from mixwell.errors import MixwellError
from mixwell.schema.result import Result

Fitter = Callable[[Case, int], tuple[str, Result | str]]
"""From a case and a seed to the job's status, and its result or its error."""


def load_posteriors(checkout: Path, words: Sequence[str]) -> tuple[list[Case], list[str]]:
    """The cases whose names hold one of the words, and notes on what the checkout lacks."""
    root = checkout / "posterior_database"
    if not root.is_dir():
        raise SystemExit(f"{checkout} is not a checkout of posteriordb: it has no {root.name}.")
    cases, notes = [], []
    for path in sorted(root.glob("posteriors/*.json")):
        posterior = json.loads(path.read_bytes())
        name, referred = path.stem, posterior["reference_posterior_name"]
        if not referred or not any(word in name for word in words):
            continue
        data = root / f"data/data/{posterior['data_name']}.json.zip"
        draws = root / f"reference_posteriors/draws/draws/{referred}.json.zip"
        reference = _from_draws(draws) if zipfile.is_zipfile(draws) else _from_moments(root, referred)
        if not reference or not zipfile.is_zipfile(data):
            notes.append(
                f"`{name}` is left out: the checkout lacks its {'data' if reference else 'reference'}."
            )
            continue
        if not zipfile.is_zipfile(draws):
            notes.append(
                f"`{name}` has no reference draws in the checkout, so its summary statistics are used."
            )
        program = (root / f"models/stan/{posterior['model_name']}.stan").read_text(encoding="utf-8")
        cases.append(Case(name, program, _unzip(data), reference))
    return cases, notes


def _unzip(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read(archive.namelist()[0]))


def _from_draws(path: Path) -> Reference:
    chains = _unzip(path)
    names = list(chains[0])
    draws = np.array([[chain[name] for name in names] for chain in chains], np.float64)
    return as_reference(measure(draws.transpose(0, 2, 1), names, 0, 0))


def _from_moments(root: Path, name: str) -> Reference:
    folder = root / "reference_posteriors/summary_statistics"
    paths = [folder / kind / kind / f"{name}.json" for kind in ("mean_value", "mean_squared_value")]
    if not all(path.exists() for path in paths):
        return {}
    first, second = (json.loads(path.read_bytes()) for path in paths)
    rows = zip(
        first["names"], first["mean_value"], second["mean_squared_value"], first["mcse_mean"], strict=True
    )
    return {
        n: {"mean": mean, "sd": math.sqrt(square - mean**2), "mcse": mcse} for n, mean, square, mcse in rows
    }


@contextlib.contextmanager
def in_process() -> Iterator[Fitter]:
    import mixwell
    from mixwell.engine.run import warm_up

    def fit(case: Case, seed: int) -> tuple[str, Result | str]:
        try:
            done = mixwell.sample({"stan": case.model}, case.data, seed=seed)
        except MixwellError as error:
            return "failed", str(error)
        return "succeeded" if done.converged else "unconverged", done.result

    warm_up()
    yield fit


@contextlib.contextmanager
def through_api(workers: int) -> Iterator[Fitter]:
    import httpx

    from mixwell_service.launcher import local_service
    from mixwell_service.settings import Settings

    def fit(case: Case, seed: int) -> tuple[str, Result | str]:
        request = {"model": {"stan": case.model}, "data": case.data, "sampler": {"seed": seed}}
        answer = client.post("/v1/jobs", json=request)
        while answer.is_success and answer.json()["status"] in ("queued", "running"):
            answer = client.get(f"/v1/jobs/{answer.json()['id']}")
        if not answer.is_success:
            return f"HTTP {answer.status_code}", answer.text
        job = answer.json()
        client.delete(f"/v1/jobs/{job['id']}")
        return job["status"], Result.model_validate(job["result"]) if job["result"] else str(job["error"])

    with (
        tempfile.TemporaryDirectory() as folder,
        local_service(Settings(data_dir=Path(folder), workers=workers, log_level="warning")) as url,
        httpx.Client(base_url=url, headers={"Prefer": "wait=60"}, timeout=120) as client,
    ):
        yield fit


@dataclass
class Outcome:
    """One posterior, with an item in each list for each seed."""

    statuses: list[str] = field(default_factory=list)
    agreements: list[bool] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    speeds: list[float] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)


def run_mixwell(case: Case, seeds: Sequence[int], fit: Fitter) -> Outcome:
    outcome = Outcome()
    for seed in seeds:
        start = perf_counter()
        status, result = fit(case, seed)
        outcome.seconds.append(perf_counter() - start)
        if isinstance(result, str):
            faults, speed = [result], 0.0
        else:
            faults = disagreements(result.summary, case.reference)
            ess = min((row.ess_bulk or 0 for row in result.summary if row.name in case.reference), default=0)
            speed = ess / result.timing.sampling_seconds
        outcome.statuses.append(status)
        outcome.agreements.append(not faults)
        outcome.speeds.append(speed)
        if status == "unconverged" and isinstance(result, Result):
            faults += [warning.code for warning in result.diagnostics.warnings]
        if faults or status != "succeeded":
            outcome.faults.append(f"`{case.name}`, seed {seed}, {status}: {'; '.join(faults[:4])}")
    return outcome


def stanli_speed(case: Case, seeds: Sequence[int], metric: str) -> float:
    """Of stanli's own sampler with its defaults, on the same fast density that Mixwell calls."""
    import stanli

    model = stanli.Model(stan_code=case.model, data=case.data, fast_math=True)
    names, speeds = list(case.reference), []
    for seed in seeds:
        start = perf_counter()
        fit = model.sample(seed=seed, metric=metric, parallel_chains=1, refresh=0)
        seconds = perf_counter() - start
        speeds.append(
            measure(np.stack([fit.draws(n) for n in names], axis=2), names, seconds, 0).ess / seconds
        )
    return statistics.median(speeds)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument(
        "--only", nargs="+", default=[""], help="posteriors whose names hold one of these words"
    )
    parser.add_argument("--without", nargs="+", default=[], help="leave out those that hold one of these")
    parser.add_argument("--library", action="store_true", help="sample in this process, without the service")
    parser.add_argument(
        "--against-stanli", action="store_true", help="time stanli's sampler too, on one core"
    )
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    cases, notes = load_posteriors(arguments.checkout, arguments.only)
    cases = [case for case in cases if not any(word in case.name for word in arguments.without)]
    if not cases:
        raise SystemExit("\n".join(["No posterior with a reference matches.", *notes]))
    seeds = range(1, arguments.seeds + 1)
    header = ["Posterior", "Succeeded", "Agreed", "Seconds", "ESS/s"]
    if arguments.against_stanli:
        use_one_core()
        header += ["stanli, diagonal", "stanli, dense", "Against the better"]
    faults, ratios = [], []
    with in_process() if arguments.library else through_api(1 if arguments.against_stanli else 2) as fit:
        print(table(header, []))
        for case in cases:
            outcome = run_mixwell(case, seeds, fit)
            faults += outcome.faults
            speed = statistics.median(outcome.speeds)
            counts = outcome.statuses.count("succeeded"), sum(outcome.agreements)
            cells = [f"`{case.name}`", *(f"{count}/{len(seeds)}" for count in counts)]
            cells += [f"{statistics.median(outcome.seconds):.2f}", f"{speed:,.0f}"]
            if arguments.against_stanli:
                diagonal, dense = (stanli_speed(case, seeds, metric) for metric in ("diag_e", "dense_e"))
                ratios.append((speed / diagonal, speed / max(diagonal, dense)))
                cells += [f"{diagonal:,.0f}", f"{dense:,.0f}", f"{ratios[-1][1]:.1f}×"]
            print(f"| {' | '.join(cells)} |", flush=True)
    jobs = len(cases) * len(seeds)
    lines = [f"{jobs - len(faults)} of {jobs} jobs succeeded and agreed. Seconds and ESS/s are medians."]
    if ratios:
        default, better = np.exp(np.log(ratios).mean(axis=0))
        lines.append(
            f"Geometric means: {default:.2f}× stanli's default metric, {better:.2f}× its better one."
        )
    print("", *lines, *faults, *notes, sep="\n")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
