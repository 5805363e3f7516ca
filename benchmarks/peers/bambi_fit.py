"""Runs in Bambi's environment: fits the case on standard input and writes its summary to the path given."""

import json
import sys
import time
from pathlib import Path

import arviz as az
import bambi as bmb
import pandas as pd
import pymc as pm


def fit_bambi(case, settings):
    priors = {}
    for name, arguments in case["priors"].items():
        if len(arguments) == 2:
            priors[name] = bmb.Prior("Normal", mu=arguments[0], sigma=arguments[1])
        elif name.endswith("_sigma"):
            sigma = bmb.Prior("HalfNormal", sigma=arguments[0])
            priors[name.removesuffix("_sigma")] = bmb.Prior("Normal", mu=0, sigma=sigma)
        else:
            priors[name] = bmb.Prior("HalfNormal", sigma=arguments[0])
    formula, data = case["formula"].replace("||", "|"), pd.DataFrame(case["data"])
    # Otherwise Bambi would apply the intercept's prior at the predictors' means.
    model = bmb.Model(formula, data, family=case["family"], priors=priors, center_predictors=False)
    return model.fit(**settings).posterior


def fit_correlated_slopes(case, settings):
    data, priors = pd.DataFrame(case["data"]), case["priors"]
    subject, days = data["subject"].to_numpy(), data["days"].to_numpy()
    with pm.Model():
        sds = [pm.HalfNormal(name, *priors[name]) for name in ("1|subject_sigma", "days|subject_sigma")]
        # In two dimensions, LKJ(2) is a Beta(2, 2) stretched over (-1, 1).
        rho = pm.Deterministic("subject_corr[1, days]", 2 * pm.Beta(".rho", 2, 2) - 1)
        z = pm.Normal(".z", shape=(2, subject.max() + 1))
        level = pm.Deterministic("1|subject", sds[0] * z[0])
        slope = pm.Deterministic("days|subject", sds[1] * (rho * z[0] + pm.math.sqrt(1 - rho**2) * z[1]))
        mu = pm.Normal("Intercept", *priors["Intercept"]) + level[subject]
        mu += (pm.Normal("days", *priors["days"]) + slope[subject]) * days
        pm.Normal("y", mu, pm.HalfNormal("sigma", *priors["sigma"]), observed=data["y"])
        return pm.sample(**settings).posterior.drop_vars([".rho", ".z"])


def main():
    case = json.load(sys.stdin)
    settings = {"draws": case["draws"], "chains": 4, "cores": 1, "random_seed": 1, "progressbar": False}
    start = time.perf_counter()
    posterior = (fit_bambi if case["peer"] == "Bambi" else fit_correlated_slopes)(case, settings)
    seconds = time.perf_counter() - start
    table = az.summary(posterior, round_to="none")[["mean", "sd", "mcse_mean"]]
    summary = {name: row.tolist() for name, row in table.iterrows()}
    Path(sys.argv[1]).write_text(json.dumps({"seconds": seconds, "summary": summary}))


if __name__ == "__main__":
    main()
