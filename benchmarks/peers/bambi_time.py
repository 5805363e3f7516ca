"""Runs in Bambi's environment: fits the cases on standard input, and prints each one's CPU seconds."""

import json
import os
import sys
import traceback

import bambi as bmb
import numpy as np
import pandas as pd


def seconds(formula, family, table):
    start = sum(os.times()[:4])  # With the compilers that it starts.
    try:
        model = bmb.Model(bmb.Formula(*formula), table, family=family, dropna=True)
        # nutpie cannot return the draws of a term with a comma in its name.
        aliases = {
            name: {term: f"{name}_term{k}" for k, term in enumerate(component.terms) if "," in term}
            for name, component in model.distributional_components.items()
        }
        if any(aliases.values()):
            model.set_alias(aliases if len(aliases) > 1 else next(iter(aliases.values())))
        model.fit(inference_method="nutpie", chains=4, cores=1, random_seed=1, progressbar=False)
    except Exception:
        traceback.print_exc()
        return None
    return sum(os.times()[:4]) - start


def prepared(case):
    return eval(case.get("columns", "t"), {"t": pd.read_csv(case["file"]), "pd": pd, "np": np})


if __name__ == "__main__":
    seconds(["y ~ x"], "gaussian", pd.DataFrame({"y": [1, 2, 4, 3], "x": [0, 1, 2, 3]}))
    print(
        json.dumps(
            [seconds(case["formula"], case["family"], prepared(case)) for case in json.load(sys.stdin)]
        )
    )
