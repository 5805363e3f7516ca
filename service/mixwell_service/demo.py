"""The two studies that `mixwell demo` runs. The tutorials in docs/ do the same with curl."""

import json
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mixwell.result import Estimate, Result
from mixwell_service.client import Client
from mixwell_service.terminal import SPREAD_HEADERS, figure, follow, print_table, say, spread

# A wheel carries the examples inside the package; a checkout has them at its root.
_PACKAGED = Path(__file__).with_name("examples")
_EXAMPLES = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[2] / "examples"
_KEPT_SECONDS = 24 * 3600


class NoResult(Exception):
    """One of the demo's jobs failed or was cancelled."""


@dataclass(frozen=True)
class _Fit:
    id: str
    status: str
    result: Result


def _fit(client: Client, model: str, data: Path, **options: Any) -> _Fit:
    job = client.submit(_EXAMPLES / model / "model.txt", data, seed=1, ttl_seconds=_KEPT_SECONDS, **options)
    job = follow(client, job)
    if job.result is None:
        raise NoResult(f"The {model} job has no result. {job.error.detail if job.error else ''}")
    return _Fit(job.id, job.status, job.result)


def _heading(title: str, *lines: str) -> None:
    say()
    say(title, "bold")
    for line in (*lines, ""):
        say(line)


def _dark_room(client: Client) -> dict[str, _Fit]:
    _heading(
        "1. The dark room",
        "Metropolis walks over six outcomes. It sees two weights at a time: here, and where it might step.",
    )
    data = _EXAMPLES / "dark_room" / "data.json"
    walk = {"method": "metropolis", "chains": 1, "draws": 10_000, "step_size": 1, "init": {"outcome": 3}}
    fit = _fit(client, "dark_room", data, keep_proposals=True, **walk)
    visits = Counter(client.draws(fit.id)["outcome"][0])
    weights = json.loads(data.read_bytes())["weights"]
    print_table(
        ["outcome", "true share", "share of visits"],
        (
            [str(outcome), f"{weight / sum(weights):.3f}", f"{visits[outcome] / visits.total():.3f}"]
            for outcome, weight in enumerate(weights)
        ),
    )
    accepted = figure(fit.result.diagnostics.chains[0].acceptance_rate, ".0%")
    say()
    say(f"It accepted {accepted} of {fit.result.draws:,} proposals. Status: {fit.status}.")
    return {"dark-room": fit}


def _walk_row(fit: _Fit) -> list[str]:
    diagnostics, seconds = fit.result.diagnostics, fit.result.timing.sampling_seconds
    accepted = sum(chain.acceptance_rate or 0 for chain in diagnostics.chains) / len(diagnostics.chains)
    ess = diagnostics.min_ess_bulk or 0
    figures = [f"{accepted:.3f}", figure(diagnostics.max_r_hat, ".3f"), f"{ess:,.0f}", f"{seconds:.2f}"]
    return [fit.result.method, fit.status, *figures, f"{ess / seconds:,.1f}"]


def _three_walks(client: Client, data: Path) -> dict[str, _Fit]:
    _heading(
        "2. Three random walks on hard data",
        "1,000 rows, five nearly collinear predictors, skewed noise. Each walk has 4 chains of 45,000 steps.",
    )
    steps = {"metropolis": 0.01, "adaptive_rwm": None, "spectral_rwm": None}
    fits = {
        method: _fit(
            client, "skew_quadratic", data, method=method, step_size=step, warmup=20_000, draws=25_000
        )
        for method, step in steps.items()
    }
    print_table(
        ["method", "status", "accepted", "max R-hat", "min ESS", "seconds", "ESS/s"],
        map(_walk_row, fits.values()),
    )
    return {"quadratic": fits["spectral_rwm"]}


def _wrong_model(client: Client, data: Path, quadratic: _Fit) -> dict[str, _Fit]:
    _heading(
        "3. The right model and a wrong one",
        "The data was made with gamma * x^2 and gamma = 0.25. The linear model has gamma * x instead.",
    )
    linear = _fit(client, "skew_linear", data, bagging={"bags": 50})
    assert linear.result.bagging is not None
    summaries: dict[str, tuple[str, Sequence[Estimate]]] = {
        "quadratic": (quadratic.status, quadratic.result.summary),
        "linear": (linear.status, linear.result.summary),
        "linear, bagged": (linear.status, linear.result.bagging.summary),
    }
    print_table(
        ["gamma under", "status", *SPREAD_HEADERS],
        (
            [name, status, *spread(row)]
            for name, (status, summary) in summaries.items()
            for row in summary
            if row.name == "gamma"
        ),
    )
    say()
    names = {quadratic.id: "quadratic", linear.id: "linear"}
    ranking = client.compare(list(names)).ranking
    print_table(
        ["by LOO", "elpd", "difference", "its se"],
        (
            [names[row.job], *(f"{value:.1f}" for value in (row.elpd, row.elpd_diff, row.se_diff))]
            for row in ranking
        ),
    )
    say()
    say(f"Leave-one-out cross-validation prefers the {names[ranking[0].job]} model.")
    return {"linear-bagged": linear}


def run_studies(client: Client, output: Path) -> None:
    data = _EXAMPLES / "skew_quadratic" / "data.json"
    fits = _dark_room(client) | _three_walks(client, data)
    fits |= _wrong_model(client, data, fits["quadratic"])
    _heading("Reports, with the plots")
    with ThreadPoolExecutor() as pool:
        for path in pool.map(lambda name: client.save_report(fits[name].id, output / f"{name}.html"), fits):
            say(str(path))
