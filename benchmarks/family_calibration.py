"""Simulation-based calibration of each family, and of each addition to the outcome.

Parameters are drawn from their priors, and data from SciPy. The truth then has a uniform rank among the
draws (Talts et al. 2018). A case's p-value is the least over its parameters' ranks and their distances from
the middle, times the number of those tests.
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from scipy import stats
from scipy.special import ndtr

import mixwell
from benchmarks.regressions import FAMILIES, TRIALS, has_trials
from benchmarks.speed_report import table
from mixwell.numerics.arrays import Floats

_ROWS = 50
Truth = dict[str, float]
Simulator = Callable[[Truth, Floats, np.random.Generator], dict[str, Any]]
Prior = tuple[str, float, float]

_COEFFICIENTS: dict[str, Prior] = {"Intercept": ("normal", 0.5, 0.3), "x": ("normal", 0, 0.4)}
_SIGMA: dict[str, Prior] = {"sigma": ("lognormal", 0, 0.3)}


@dataclass(frozen=True)
class Case:
    model: dict[str, Any]
    simulate: Simulator
    """From the parameters and `x`, the other columns."""
    priors: dict[str, Prior] = field(default_factory=_COEFFICIENTS.copy)
    """The name of one of NumPy's generators, which is the distribution's too, and its arguments."""


def _eta(truth: Truth, x: Floats, prefix: str = "") -> Floats:
    return truth[f"{prefix}Intercept"] + truth[f"{prefix}x"] * x


def _draw(family: str, truth: Truth, x: Floats, rng: np.random.Generator) -> Floats:
    record = FAMILIES[family]
    law, *arguments = record.distribution(_eta(truth, x), *(truth[name] for name in record.auxiliaries))
    return np.asarray(law.rvs(*arguments, random_state=rng), float)


def _plain(family: str, truth: Truth, x: Floats, rng: np.random.Generator) -> dict[str, Any]:
    return {"y": _draw(family, truth, x, rng)}


def _censored(family: str, truth: Truth, x: Floats, rng: np.random.Generator) -> dict[str, Any]:
    """A third of the rows are seen only to lie on one side of two inspections, or between them."""
    y, (first, second) = _draw(family, truth, x, rng), (0.6, 0.7) if family == "beta" else (1, 3)
    status = np.select([np.arange(len(y)) % 3 > 0, y <= first, y > second], [0, -1, 1], 2)
    recorded = np.select([status == 0, status == 1], [y, second], first)
    return {"y": recorded, "status": status, "end": np.full(len(y), second)}


def _truncated(family: str, truth: Truth, x: Floats, rng: np.random.Generator) -> dict[str, Any]:
    record = FAMILIES[family]
    law, *arguments = record.distribution(_eta(truth, x), *(truth[name] for name in record.auxiliaries))
    shares = rng.uniform(law.sf(20, *arguments), law.sf(1 - 1e-9, *arguments))
    return {"y": np.clip(law.isf(shares, *arguments), 1, 20)}


def _with_errors(truth: Truth, x: Floats, rng: np.random.Generator) -> dict[str, Any]:
    se = rng.uniform(0.2, 2, len(x))
    return {"y": rng.normal(_eta(truth, x), np.hypot(se, truth["sigma"])), "se": se}


def _counted(truth: Truth, x: Floats, rng: np.random.Generator) -> dict[str, Any]:
    """Each row of 8 trials becomes one of successes and one of failures, with their counts as weights."""
    successes = rng.binomial(8, -np.expm1(-np.exp(_eta(truth, x))))
    return {"x": np.tile(x, 2), "y": np.repeat([1, 0], len(x)), "n": np.append(successes, 8 - successes)}


def _voted(truth: Truth, x: Floats, rng: np.random.Generator) -> dict[str, Any]:
    utilities = np.array([0 * x, _eta(truth, x, "mub_"), _eta(truth, x, "muc_")])
    return {"y": np.array(list("abc"))[rng.gumbel(utilities).argmax(axis=0)]}


def _ranked(noise: Any, truth: Truth, x: Floats, rng: np.random.Generator) -> dict[str, Any]:
    latent = noise.rvs(truth["x"] * x, random_state=rng)
    return {"y": np.searchsorted([truth["threshold[0]"], truth["threshold[1]"]], latent)}


def _of_family(family: str, left: str = "", simulate: Callable[..., dict[str, Any]] = _plain) -> Case:
    record, priors = FAMILIES[family], dict(_COEFFICIENTS)
    for name, (low, high) in record.auxiliaries.items():
        is_share = name in ("zi", "hu")
        priors[name] = ("beta", 3, 7) if is_share else ("lognormal", round(np.log(low * high) / 2, 1), 0.4)
    additions = " + ".join(filter(None, [f"trials({TRIALS})" * has_trials(family), left]))
    model = {"formula": f"y {'|' * bool(additions)} {additions} ~ x", "family": family} | record.fields
    return Case(model, partial(simulate, family), priors)


def _prefixed(*prefixes: str) -> dict[str, Prior]:
    return {prefix + name: prior for prefix in prefixes for name, prior in _COEFFICIENTS.items()}


def cases() -> Iterator[tuple[str, Case]]:
    """First one for each family, under its name."""
    yield from ((family, _of_family(family)) for family in FAMILIES if family != "ordinal")
    categorical = {"formula": "y ~ x", "family": "categorical", "levels": list("abc")}
    yield "categorical", Case(categorical, _voted, _prefixed("mub_", "muc_"))
    for link, noise in (("logit", stats.logistic), ("probit", stats.norm), ("cloglog", stats.gumbel_l)):
        model = {"formula": "y ~ x", "family": "ordinal", "link": link, "levels": [0, 1, 2]}
        priors = {"x": _COEFFICIENTS["x"], "threshold": ("normal", 0, 1)}
        yield "ordinal" + f", {link}" * (link != "logit"), Case(model, partial(_ranked, noise), priors)
    for family in ("student_t", "skew_normal", "weibull", "beta", "poisson", "negative_binomial"):
        yield f"{family}, cens", _of_family(family, "cens(status, end)", _censored)
    for family in ("gaussian", "gamma", "negative_binomial", "beta_binomial"):
        yield f"{family}, trunc", _of_family(family, "trunc(lb = 1, ub = 20)", _truncated)
    yield (
        "gaussian, se",
        Case({"formula": "y | se(se, sigma = TRUE) ~ x"}, _with_errors, _COEFFICIENTS | _SIGMA),
    )
    yield (
        "bernoulli, cloglog, weights",
        Case({"formula": "y | weights(n) ~ x", "family": "bernoulli(cloglog)"}, _counted),
    )
    yield (
        "bernoulli, probit",
        Case(
            {"formula": "y ~ x", "family": "bernoulli(probit)"},
            lambda truth, x, rng: {"y": rng.binomial(1, ndtr(_eta(truth, x)))},
        ),
    )
    yield (
        "gaussian, sigma ~ x",
        Case(
            {"formula": ["y ~ x", "sigma ~ x"]},
            lambda truth, x, rng: {"y": rng.normal(_eta(truth, x), np.exp(_eta(truth, x, "sigma_")))},
            _prefixed("", "sigma_"),
        ),
    )
    yield (
        "zero_inflated_poisson, zi ~ x",
        Case(
            {"formula": ["y ~ x", "zi ~ x"], "family": "zero_inflated_poisson"},
            lambda truth, x, rng: {
                "y": rng.poisson(np.exp(_eta(truth, x))) * (rng.logistic(_eta(truth, x, "zi_")) < 0)
            },
            _prefixed("", "zi_"),
        ),
    )


def simulated(case: Case, rows: int, rng: np.random.Generator) -> tuple[Truth, dict[str, Any]]:
    truth = {name: float(getattr(rng, law)(a, b)) for name, (law, a, b) in case.priors.items()}
    if "threshold" in truth:
        cuts = sorted([truth.pop("threshold"), rng.normal(*case.priors["threshold"][1:])])
        truth |= {f"threshold[{k}]": cut for k, cut in enumerate(cuts)}
    x = rng.normal(size=rows)
    return truth, {"x": x} | case.simulate(truth, x, rng)


def calibration_row(name: str, case: Case, runs: int) -> list[str]:
    rng, ranks, converged = np.random.default_rng(list(name.encode())), [], 0
    priors = {key: f"{law}({a}, {b})" for key, (law, a, b) in case.priors.items()}
    for seed in range(runs):
        truth, data = simulated(case, _ROWS, rng)
        fit = mixwell.sample(case.model | {"priors": priors}, data, seed=seed)
        converged += fit.converged
        names = [row.name for row in fit.result.summary]
        draws = fit.draws.array("posterior").reshape(-1, len(names))
        ranks.append([(draws[:, names.index(key)] < value).mean() for key, value in truth.items()])
    return [name, f"{converged}/{runs}", *verdict(np.array(ranks))]


def verdict(ranks: Floats) -> list[str]:
    """From runs × parameters: how often the 90% interval holds the truth, and the p-value."""
    distances = np.abs(2 * ranks - 1)
    both = np.hstack([ranks, distances])
    p_value = min(1, stats.kstest(both, "uniform").pvalue.min() * both.shape[1])
    return [f"{np.mean(distances < 0.9):.2f}", f"{p_value:.3f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only the cases whose names hold one of these")
    parser.add_argument("--runs", type=int, default=200)
    options = parser.parse_args()
    rows = []
    for name, case in cases():
        if not options.names or any(part in name for part in options.names):
            rows.append(calibration_row(name, case, options.runs))
            print(*rows[-1], flush=True)
    print(table(["Case", "Converged", "In the 90% interval", "p"], rows))


if __name__ == "__main__":
    main()
