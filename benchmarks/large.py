"""Large multilevel models and tall tables: CPU seconds from the request to the result, with default settings.

    python -m benchmarks.large [--other CHECKOUT] [--lmer] [--bambi PYTHON] [--shares 0.1 1] [MODEL ...]

`--other` is a checkout of another commit, with its own `.venv`. `--lmer` needs Debian's `r-cran-lme4`.
`--bambi` names a Python that has Bambi and nutpie. Bambi leaves the correlations of effects out.
The real tables are read from the folder `data` beside `MIXWELL_CASES`, and are skipped without it.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
import pyarrow.csv

Columns = dict[str, Any]
_TABLES = Path(os.environ.get("MIXWELL_CASES", "cases")).parent / "data"
_BAMBI = Path(__file__).parent / "peers" / "bambi_time.py"
_LMER = """
suppressMessages(library(lme4)); arguments <- commandArgs(TRUE); table <- read.csv(arguments[1])
cat(sum(system.time(suppressWarnings(lmer(as.formula(arguments[2]), table)))[1:2]))
"""


def real(name: str, group: str, share: float) -> Columns:
    """The rows of a share of the groups."""
    table = pyarrow.csv.read_csv(_TABLES / f"{name}.csv")
    codes = np.unique(table[group].to_numpy(), return_inverse=True)[1]
    table = table.filter(codes % round(1 / share) == 0)
    return {column: table[column].to_numpy() for column in table.column_names}


def stores(share: float, slope_sd: float = 0.2, seed: int = 1, is_price: bool = False) -> Columns:
    """`x` is standard normal or, as a price, lies around 2."""
    rng, count = np.random.default_rng(seed), round(1000 * share)
    store = np.repeat(np.arange(count), 52)
    x, promo = rng.normal(size=len(store)), rng.integers(2, size=len(store))
    x = 2 + 0.3 * x if is_price else x
    covariance = [[0.25, 0.15 * slope_sd], [0.15 * slope_sd, slope_sd**2]]
    level, slope = rng.multivariate_normal([2, 0.3], covariance, count)[store].T
    mean = np.exp(level + slope * x + 0.2 * promo)
    return {"y": rng.negative_binomial(5, 5 / (5 + mean)), "x": x, "promo": promo, "store": store}


def pupils(share: float) -> Columns:
    """Counts of pupils in schools, both of unequal sizes."""
    rng, schools = np.random.default_rng(4), round(80 * share)
    school = np.repeat(np.arange(schools), rng.integers(5, 55, schools))
    pupil = np.repeat(np.arange(len(school)), rng.integers(1, 20, len(school)))
    x, level = (
        rng.normal(size=len(pupil)),
        rng.normal(0, 0.8, len(school)) + rng.normal(0, 0.4, schools)[school],
    )
    return {
        "y": rng.poisson(np.exp(1 + 0.3 * x + level[pupil])),
        "x": x,
        "pupil": pupil,
        "school": school[pupil],
    }


def tall(share: float) -> Columns:
    rng = np.random.default_rng(2)
    x = rng.normal(size=(20, round(1e6 * share)))
    y = rng.logistic(size=x.shape[1]) < rng.normal(0, 0.3, 20) @ x - 0.5
    return {"y": y.astype(int), **{f"x{j}": column for j, column in enumerate(x)}}


def cells(share: float) -> Columns:
    rng = np.random.default_rng(3)
    arm, device, region = (rng.integers(levels, size=round(1e6 * share)) for levels in (2, 5, 50))
    logit = -2 + 0.1 * arm + rng.normal(0, 0.3, 5)[device] + rng.normal(0, 0.4, 50)[region]
    y = rng.logistic(size=len(arm)) < logit
    return {"y": y.astype(int), "arm": arm, "device": device, "region": region}


@dataclass(frozen=True)
class Large:
    formula: str
    family: str
    data: Callable[[float], Columns]


MODELS = {
    "egsingle": Large(
        "math ~ year + (year|childid) + (year|schoolid)", "gaussian", partial(real, "egsingle", "schoolid")
    ),
    "gapminder": Large("lifeExp ~ year + (year||country)", "gaussian", partial(real, "gapminder", "country")),
    "InstEval": Large("y ~ service + (1|s) + (1|d) + (1|dept)", "gaussian", partial(real, "InstEval", "s")),
    "stores": Large("y ~ x + promo + (x|store)", "negative_binomial", stores),
    "stores_alike": Large("y ~ x + promo + (x|store)", "negative_binomial", partial(stores, slope_sd=0)),
    "stores_priced": Large("y ~ x + promo + (x|store)", "negative_binomial", partial(stores, is_price=True)),
    "pupils": Large("y ~ x + (1|pupil) + (1|school)", "poisson", pupils),
    "tall": Large("y ~ " + " + ".join(f"x{j}" for j in range(20)), "bernoulli", tall),
    "cells": Large("y ~ arm + C(device) + (1|region)", "bernoulli", cells),
}


def measure(name: str, share: float, seed: int) -> dict[str, Any]:
    """In this process, once it has loaded its kernels, as a worker has."""
    import mixwell
    from mixwell.engine.run import warm_up

    warm_up()
    model = MODELS[name]
    data, started = model.data(share), time.process_time()
    result = mixwell.sample({"formula": model.formula, "family": model.family}, data, seed=seed).result
    return {
        "seconds": round(time.process_time() - started, 2),
        "megabytes": int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) // 1024,
        "converged": result.diagnostics.converged,
        "method": result.method,
        "draws": result.draws,
        "ess": round(result.diagnostics.min_ess_bulk or 0),
    }


def peers(model: Large, share: float, options: argparse.Namespace) -> Iterator[tuple[str, str]]:
    """Each one that was asked for, with its seconds."""
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        pyarrow.csv.write_csv(pyarrow.table(model.data(share)), file.name)
        if options.lmer and model.family == "gaussian":
            yield "lmer", _output(["Rscript", "-e", _LMER, file.name, model.formula], options.cap)
        if options.bambi:
            family = model.family.replace("_", "")
            case = {"formula": [model.formula.replace("||", "|")], "family": family, "file": file.name}
            yield "nutpie", _output([options.bambi, "-P", str(_BAMBI)], options.cap, json.dumps([case]))


def _output(command: list[str], cap: float, given: str = "") -> str:
    """Its last line."""
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    try:
        printed = subprocess.check_output(command, input=given, text=True, env=environment, timeout=cap)
    except subprocess.TimeoutExpired:
        return f"over {cap:.0f} s"
    return printed.splitlines()[-1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="*", default=list(MODELS))
    parser.add_argument("--shares", nargs="+", type=float, default=[0.1, 1])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--other", type=Path)
    parser.add_argument("--lmer", action="store_true")
    parser.add_argument("--bambi", metavar="PYTHON")
    parser.add_argument("--cap", type=float, default=150, help="seconds for each run, with starting up")
    parser.add_argument("--here", action="store_true", help="one model and share, in this process")
    options = parser.parse_args()
    if options.here:
        print(json.dumps(measure(options.models[0], options.shares[0], options.seed)))
        return
    pythons = {"this": sys.executable}
    if options.other:
        pythons["other"] = str(options.other / ".venv/bin/python")
    for name in options.models:
        model = MODELS[name]
        if model.family == "gaussian" and not _TABLES.is_dir():
            print(f"{name}: skipped, since there is no folder {_TABLES}")
            continue
        for share in options.shares:
            for label, python in pythons.items():
                # -P keeps this folder's modules from hiding others of the same name.
                arguments = [name, "--here", f"--seed={options.seed}", f"--shares={share}"]
                print(
                    name, share, label, _output([python, "-P", __file__, *arguments], options.cap), flush=True
                )
            for label, seconds in peers(model, share, options) if options.lmer or options.bambi else ():
                print(name, share, label, seconds, flush=True)


if __name__ == "__main__":
    main()
