"""Each feature in process, over HTTP, through the client and by the command, on a small and a large table.

A figure is the least of several rounds. The service has one worker, as `mixwell.sample` has one core.
"""

import argparse
import contextlib
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
from pyarrow import csv, parquet

import mixwell
from benchmarks import large
from benchmarks.load import ENDLESS, SMALL, WAIT, fit_job, spread
from benchmarks.stack import Stack, eventually, running_stack
from mixwell.data import from_python, read_table
from mixwell.engine.run import warm_up
from mixwell_service.client import Client

SIZES = {"small": (200, 10), "large": (100_000, 500)}
"""Rows and groups."""
_PREDICTORS = [f"x{k}" for k in range(8)]
_ROWS_FOR_EACH_PREDICTION, _BAGS, _FOLDS, _EXTENDED_DRAWS = 20, 10, 3, 2000
_FORMULA = f"y ~ {' + '.join(_PREDICTORS)} + (1 | g)"
_LINE = "y ~ x0"
_TEXT = f"""
param tau ~ half_normal(1); param a[g] ~ normal(0, tau); param b[8] ~ normal(0, 1)
param sigma ~ half_normal(1)
y ~ normal(a[g] + {" + ".join(f"b[{k}] * {name}" for k, name in enumerate(_PREDICTORS))}, sigma)
"""
# It fits the rows' mean, so that sampling does not hide the cost of sending them.
_STAN = """
data { int N; vector[N] y; }
transformed data { real m = mean(y); real s = sd(y); }
parameters { real mu; }
model { mu ~ normal(0, 5); m ~ normal(mu, s / sqrt(N)); }
"""
_EXPRESSIONS = {"ratio": "x0 / sigma", "up": "x1 > 0"}
_LONG_FITS, _ARRIVALS, _SMALL_JOBS = 4, 5, 5
_ONCE_SECONDS = 4  # A call that takes longer is not repeated.
_DRAW_SUFFIXES = {"json": "json", "csv": "csv", "parquet": "parquet", "netcdf": "nc"}


class Case:
    """A table in each form, and a way into the service for each interface."""

    def __init__(self, rows: int, groups: int, folder: Path, stack: Stack) -> None:
        rng = np.random.default_rng(0)
        x, g = rng.normal(size=(len(_PREDICTORS), rows)), np.arange(rows) % groups
        y = rng.normal(size=groups)[g] + x.sum(axis=0) + rng.normal(size=rows)
        self.data = {"y": y, "g": g} | dict(zip(_PREDICTORS, x, strict=True))
        self.stan_data = {"N": rows, "y": y}
        self.new_rows = {
            name: cells[: rows // _ROWS_FOR_EACH_PREDICTION] for name, cells in self.data.items()
        }
        self.one_row = {name: cells[:1].tolist() for name, cells in self.data.items()}
        self.folder, self.url, self.http, self.client = folder, stack.url, stack.client(), Client(stack.url)
        parquet.write_table(pyarrow.table(self.data), folder / "data.parquet")
        parquet.write_table(pyarrow.table(self.new_rows), folder / "new.parquet")
        csv.write_csv(pyarrow.table(self.data), folder / "data.csv")
        for name, data in {"data.json": self.data, "stan.json": self.stan_data}.items():
            (folder / name).write_text(json.dumps(data, default=np.ndarray.tolist))
        (folder / "model.txt").write_text(_TEXT)
        (folder / "model.stan").write_text(_STAN)
        self.fit = mixwell.sample({"formula": _FORMULA}, self.data, seed=1)
        self.job = ""

    def get(self, path: str, **query: Any) -> bytes:
        url = f"/v1/jobs/{self.job}/{path}"
        return self.http.get(url, params=query, headers=WAIT).raise_for_status().content

    def post(self, path: str, file: str | None = None, **fields: Any) -> Any:
        files = {"spec": ("spec.json", json.dumps(fields).encode())}
        if file:
            files["data"] = (file, (self.folder / file).read_bytes())
        return self.http.post(f"/v1/{path}", files=files, headers=WAIT).raise_for_status()

    def sample(self, model: Any, file: str = "data.parquet", path: str = "jobs", **fields: Any) -> str:
        work = self.post(path, file, model=model, sampler={"seed": 1}, **fields).json()
        assert work["status"] in ("succeeded", "unconverged"), work["error"]
        return work["id"]

    def command(self, *arguments: str) -> None:
        program = Path(sys.executable).with_name("mixwell")
        variables = os.environ | {"MIXWELL_URL": self.url, "MIXWELL_SEED": "1"}
        done = subprocess.run([program, *arguments], cwd=self.folder, env=variables, capture_output=True)
        assert done.returncode in (0, 3), done.stderr

    def clear(self) -> None:
        """The service would reuse stored data and outputs."""
        self.http.delete("/v1/jobs", params={"ended_before": "3000-01-01T00:00:00Z"}).raise_for_status()
        for dataset in self.client.datasets():
            self.client.delete_dataset(dataset)


Way = Callable[[Case], object] | None


@dataclass(frozen=True)
class Feature:
    name: str
    process: Way
    http: Way
    client: Way
    command: Way = None


INTERFACES = {"process": "In process", "http": "HTTP", "client": "Client", "command": "Command"}


def _upload(kind: str) -> Feature:
    file = f"data.{kind}"
    return Feature(
        f"upload {kind}",
        lambda c: read_table((c.folder / file).read_bytes(), file),
        lambda c: c.post("datasets", file),
        lambda c: c.client.create_dataset(c.folder / file),
    )


def _draws(format: str) -> Feature:
    file = f"draws.{_DRAW_SUFFIXES[format]}"
    return Feature(
        f"draws as {format}",
        lambda c: b"".join(c.fit.export(format=format)),
        lambda c: c.get("draws", format=format),
        lambda c: c.client.save_draws(c.job, c.folder / file),
        lambda c: c.command("get", c.job, "--save-draws", file),
    )


def _each_group(c: Case) -> None:
    for group in np.unique(c.data["g"]):
        rows = c.data["g"] == group
        mixwell.sample({"formula": _LINE}, {name: cells[rows] for name, cells in c.data.items()}, seed=1)


FROM_DATA = [
    Feature(
        "fit by text",
        lambda c: mixwell.sample(_TEXT, c.data, seed=1),
        lambda c: c.sample(_TEXT),
        lambda c: c.client.fit(_TEXT, c.data, seed=1),
        lambda c: c.command("submit", "model.txt", "data.parquet"),
    ),
    Feature(
        "fit by formula",
        lambda c: mixwell.sample({"formula": _FORMULA}, c.data, seed=1),
        lambda c: c.sample({"formula": _FORMULA}),
        lambda c: c.client.fit({"formula": _FORMULA}, c.data, seed=1),
        lambda c: c.command("submit", "--formula", _FORMULA, "data.parquet"),
    ),
    Feature(
        "fit by Stan",
        lambda c: mixwell.sample({"stan": _STAN}, c.stan_data, seed=1),
        lambda c: c.sample({"stan": _STAN}, "stan.json"),
        lambda c: c.client.fit({"stan": _STAN}, c.stan_data, seed=1),
        lambda c: c.command("submit", "model.stan", "stan.json"),
    ),
    Feature(
        "bagging",
        lambda c: mixwell.sample({"formula": _LINE}, c.data, seed=1, bagging={"bags": _BAGS}),
        lambda c: c.sample({"formula": _LINE}, bagging={"bags": _BAGS}),
        lambda c: c.client.fit({"formula": _LINE}, c.data, seed=1, bagging={"bags": _BAGS}),
        lambda c: c.command("submit", "--formula", _LINE, "data.parquet", "--bags", str(_BAGS)),
    ),
    Feature(
        "batch",
        _each_group,
        lambda c: c.http.get(f"/v1/batches/{c.sample({'formula': _LINE}, path='batches', by='g')}/summary"),
        lambda c: c.client.batch_summary(c.client.fit_batch({"formula": _LINE}, c.data, by="g", seed=1)),
        lambda c: c.command("submit", "--formula", _LINE, "data.parquet", "--by", "g"),
    ),
    *map(_upload, ("csv", "parquet", "json")),
    Feature("upload arrays", lambda c: from_python(c.data), None, lambda c: c.client.create_dataset(c.data)),
]
FROM_A_FIT = [
    Feature(
        "summary",
        lambda c: c.fit.summary(),
        lambda c: c.get("summary"),
        lambda c: c.client.summary(c.job),
        lambda c: c.command("get", c.job),
    ),
    *map(_draws, _DRAW_SUFFIXES),
    Feature(
        "LOO", lambda c: c.fit.loo(pointwise=False), lambda c: c.get("loo"), lambda c: c.client.loo(c.job)
    ),
    Feature(
        "k-fold",
        lambda c: c.fit.kfold(_FOLDS, pointwise=False),
        lambda c: c.get("kfold", folds=_FOLDS),
        lambda c: c.client.kfold(c.job, _FOLDS),
    ),
    Feature(
        "predictions",
        lambda c: c.fit.predict(c.new_rows),
        lambda c: c.post(f"jobs/{c.job}/predictions", "new.parquet"),
        lambda c: c.client.predict(c.job, c.new_rows),
    ),
    Feature(
        "one prediction",
        lambda c: c.fit.predict(c.one_row),
        lambda c: c.post(f"jobs/{c.job}/predictions", data=c.one_row),
        lambda c: c.client.predict(c.job, c.one_row),
    ),
    Feature(
        "effects",
        lambda c: c.fit.effects("x0", c.new_rows, values=[0, 1]),
        lambda c: c.post(f"jobs/{c.job}/effects", "new.parquet", of="x0", values=[0, 1]),
        lambda c: c.client.effects(c.job, "x0", c.new_rows, values=[0, 1]),
    ),
    Feature(
        "evaluation",
        lambda c: c.fit.evaluate(_EXPRESSIONS),
        lambda c: c.post(f"jobs/{c.job}/evaluations", expressions=_EXPRESSIONS),
        lambda c: c.client.evaluate(c.job, _EXPRESSIONS),
    ),
    Feature(
        "evidence",
        lambda c: c.fit.evidence(),
        lambda c: c.get("evidence"),
        lambda c: c.client.evidence(c.job),
    ),
    Feature(
        "trace plot",
        lambda c: c.fit.plot("trace"),
        lambda c: c.get("plots/trace"),
        lambda c: c.client.save_plot(c.job, "trace", c.folder / "trace.png"),
    ),
    Feature(
        "report",
        lambda c: c.fit.report(),
        lambda c: c.get("report"),
        lambda c: c.client.save_report(c.job, c.folder / "report.html"),
        lambda c: c.command("get", c.job, "--save-report", "report.html"),
    ),
    # A `Fit` cannot be extended, so in process it is fitted again.
    Feature(
        "extension",
        lambda c: mixwell.sample({"formula": _FORMULA}, c.data, seed=1, draws=_EXTENDED_DRAWS),
        lambda c: c.post(f"jobs/{c.job}/extend", draws=_EXTENDED_DRAWS),
        lambda c: c.client.wait(c.client.extend(c.job, draws=_EXTENDED_DRAWS)),
    ),
]


def cpu_clock(stack: Stack) -> Callable[[], float]:
    """The CPU seconds of this process, the commands that it has run and the service, from an earlier time."""
    seconds: dict[int, float] = {}  # A process that has ended keeps its last reading.
    own = 0.0

    def read() -> float:
        nonlocal own
        began = time.process_time()
        for process in stack.processes():
            with contextlib.suppress(OSError):
                seconds[process.pid] = time.clock_gettime(~process.pid << 3 | 2)  # `clock_getcpuclockid`
        own += time.process_time() - began
        commands = resource.getrusage(resource.RUSAGE_CHILDREN)
        return sum(seconds.values()) + commands.ru_utime + commands.ru_stime + time.process_time() - own

    return read


def _calls(case: Case, interface: str, only: list[str]) -> Iterator[tuple[str, Callable[[], object]]]:
    """What one round times of one interface, each with the service in its state for that."""
    for feature in (*FROM_DATA, *FROM_A_FIT):
        if (way := getattr(feature, interface)) and any(text in feature.name for text in only):
            if feature in FROM_A_FIT and interface != "process":
                case.job = case.job or case.sample({"formula": _FORMULA})
            yield feature.name, partial(way, case)
            if feature in FROM_DATA:
                case.clear()
    case.clear()
    case.job = ""


def features(stack: Stack, size: str, options: argparse.Namespace) -> None:
    cpu = cpu_clock(stack)
    times: dict[str, dict[str, list[tuple[float, float]]]] = defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory() as folder:
        case = Case(*SIZES[size], Path(folder), stack)
        for interface in options.rounds * list(INTERFACES):
            for name, call in _calls(case, interface, options.only):
                if any(seconds > _ONCE_SECONDS for seconds, _ in times[name][interface]):
                    continue
                used, began = cpu(), time.perf_counter()
                call()
                times[name][interface].append((time.perf_counter() - began, cpu() - used))
    print(f"\n| {size}: ms on the clock (of CPU) |", " | ".join(INTERFACES.values()), "|")
    print("|---|" + "--:|" * len(INTERFACES))
    for name, row in times.items():
        least = (1000 * np.min(row[each], axis=0) if row[each] else None for each in INTERFACES)
        cells = ("" if ms is None else "{:,.0f} ({:,.0f})".format(*ms) for ms in least)
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


def waits(stack: Stack) -> None:
    """From a small job's acceptance to its start, just after long fits have arrived together."""
    http, stores = stack.client(), large.MODELS["stores_alike"]
    dataset = Client(stack.url).create_dataset(stores.data(1)).id
    multilevel = {"model": {"formula": stores.formula, "family": stores.family}, "dataset": dataset}
    print(f"\n| A small job behind {_LONG_FITS} new fits | Its wait |\n|---|---|")
    for name, request in {"endless": ENDLESS, "multilevel, of 52,000 rows": multilevel}.items():
        seconds = []
        for _ in range(_ARRIVALS):
            with ThreadPoolExecutor(_LONG_FITS) as threads:
                ahead = list(
                    threads.map(lambda body: http.post("/v1/jobs", json=body), _LONG_FITS * [request])
                )
            for _ in range(_SMALL_JOBS):
                job = fit_job(http, SMALL)
                created, started = (datetime.fromisoformat(job[at]) for at in ("created_at", "started_at"))
                seconds.append((started - created).total_seconds())
            for answer in ahead:
                http.delete(answer.headers["location"])
            eventually(stack.is_idle)
        print(f"| {name} | {spread(seconds)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=[*SIZES, "waits"], default=[*SIZES, "waits"])
    parser.add_argument("--only", nargs="+", default=[""], help="the features whose names hold these texts")
    parser.add_argument("--rounds", type=int, default=2)
    options = parser.parse_args()
    warm_up()
    with running_stack(workers=1) as stack:
        for part in options.parts:
            waits(stack) if part == "waits" else features(stack, part, options)


if __name__ == "__main__":
    main()
