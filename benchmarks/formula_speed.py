"""Everyday formulas on real data, from request to result, beside Bambi with nutpie. Both use their defaults.

The tables are those of R's packages, as CSV files in one folder. Bambi needs an environment of its own:

    python -m venv /tmp/bambi && /tmp/bambi/bin/pip install bambi nutpie 'matplotlib<3.11'
    python -m benchmarks.formula_speed --python /tmp/bambi/bin/python --data FOLDER

Times are CPU seconds, in a process that has already fitted another model.
"""

import argparse
import json
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mixwell
from benchmarks.speed_report import table

PEER = Path(__file__).parent / "peers" / "bambi_time.py"


@dataclass(frozen=True)
class Case:
    table: str
    model: dict[str, Any]
    bambi: dict[str, Any]
    """`formula`, `family`, and any `columns`: an expression that prepares the table `t`."""


CASES = [
    Case(
        "lung",
        {"formula": "time | cens(status == 1) ~ age + sex + ph.ecog", "family": "weibull"},
        {
            "formula": ["censored(time, side) ~ age + sex + `ph.ecog`"],
            "family": "weibull",
            "columns": "t.assign(side=t.status.map({1: 'right', 2: 'none'}))",
        },
    ),
    Case(
        "kidney",
        {"formula": "time | cens(censored) ~ age + sex + disease + (1 | patient)", "family": "lognormal"},
        {
            "formula": ["censored(logs, side) ~ age + sex + disease + (1 | patient)"],
            "family": "gaussian",
            "columns": "t.assign(logs=np.log(t.time), side=t.censored.map({1: 'right', 0: 'none'}))",
        },
    ),
    Case(
        "fish",
        {
            "formula": ["fish_caught ~ persons + child + camper", "zi ~ child"],
            "family": "zero_inflated_poisson",
        },
        {
            "formula": ["fish_caught ~ persons + child + camper", "psi ~ child"],
            "family": "zero_inflated_poisson",
        },
    ),
    Case(
        "Chile",
        {"formula": "vote ~ statusquo + sex + age", "family": "categorical"},
        {"formula": ["vote ~ statusquo + sex + age"], "family": "categorical"},
    ),
    Case(
        "housing",
        {
            "formula": "Sat | weights(Freq) ~ Infl + Type + Cont",
            "family": "ordinal",
            "levels": ["Low", "Medium", "High"],
        },
        {
            "formula": ["Sat ~ Infl + Type + Cont"],
            "family": "cumulative",
            "columns": "t.assign(Sat=pd.Categorical(t.Sat, ['Low', 'Medium', 'High'], True))"
            ".loc[t.index.repeat(t.Freq)]",
        },
    ),
    Case(
        "mcycle",
        {"formula": ["accel ~ bs(times, df = 10)", "sigma ~ bs(times, df = 5)"]},
        {"formula": ["accel ~ bs(times, df=10)", "sigma ~ bs(times, df=5)"], "family": "gaussian"},
    ),
    Case(
        "mcycle",
        {"formula": "accel ~ gp(times)"},
        {"formula": ["accel ~ hsgp(times, m=40, c=2.5)"], "family": "gaussian"},
    ),
    Case(
        "ChickWeight",
        {"formula": "weight ~ poly(Time, 2) + S(Diet) + (1 | Chick)"},
        {"formula": ["weight ~ poly(Time, 2) + S(Diet) + (1 | Chick)"], "family": "gaussian"},
    ),
]


def main() -> None:
    import pandas as pd

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", nargs="*", help="only the cases on these")
    parser.add_argument("--python", required=True, help="a Python that has Bambi and nutpie")
    parser.add_argument("--data", required=True, type=Path)
    options = parser.parse_args()
    cases = [case for case in CASES if not options.tables or case.table in options.tables]
    files = [str(options.data / f"{case.table}.csv") for case in cases]
    request = json.dumps([case.bambi | {"file": file} for case, file in zip(cases, files, strict=True)])
    peer = subprocess.run(
        [options.python, "-P", PEER], input=request, text=True, check=True, stdout=subprocess.PIPE
    )
    mixwell.sample({"formula": "y ~ (1 | g)"}, {"y": [1, 2, 4, 3], "g": [0, 0, 1, 1]}, seed=1)
    rows = []
    for case, file, theirs in zip(cases, files, json.loads(peer.stdout.splitlines()[-1]), strict=True):
        data, start = pd.read_csv(file), time.process_time()
        fit = mixwell.sample(case.model, data, seed=1, missing="drop")
        ours, formula = time.process_time() - start, case.model["formula"]
        written = (formula if isinstance(formula, str) else "; ".join(formula)).replace("|", "\\|")
        beside = [f"{theirs:.1f}", f"{theirs / ours:.0f}×"] if theirs else ["fails", ""]
        cells = [f"`{case.table}`", f"`{written}`", f"`{case.model.get('family', 'gaussian')}`"]
        rows.append([*cells, "yes" if fit.converged else "no", f"{ours:.2f}", *beside])
    print(table(["Data", "Formula", "Family", "Converged", "CPU, s", "Bambi's", "Sooner"], rows))


if __name__ == "__main__":
    main()
