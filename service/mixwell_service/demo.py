"""The two studies that `mixwell demo` runs. The tutorials in docs/ do the same with curl."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any

from mixwell.schema.result import Result
from mixwell_service.client import Client
from mixwell_service.terminal import SPREAD_HEADERS, figure, follow, say, spread, table

# A wheel carries the examples inside the package; a checkout has them at its root.
_PACKAGED = Path(__file__).with_name("examples")
_EXAMPLES = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[2] / "examples"
_SKEW_DATA = _EXAMPLES / "skew_quadratic" / "data.json"
_KEPT_SECONDS = 24 * 3600
_REPORTED = ("dark-room", "adaptive_rwm", "spectral_rwm", "linear-bagged")


class NoResult(Exception):
    """One of the demo's jobs failed or was cancelled."""


@dataclass(frozen=True)
class _Fit:
    id: str
    status: str
    result: Result


def _walk_row(fit: _Fit) -> list[str]:
    diagnostics, seconds = fit.result.diagnostics, fit.result.timing.sampling_seconds
    accepted = sum(chain.acceptance_rate or 0 for chain in diagnostics.chains) / len(diagnostics.chains)
    ess = diagnostics.min_ess_bulk or 0
    figures = [f"{accepted:.3f}", figure(diagnostics.max_r_hat, ".3f"), f"{ess:,.0f}", f"{seconds:.2f}"]
    return [fit.result.method, fit.status, *figures, f"{ess / seconds:,.1f}"]


class _Studies:
    """Each study gives its paragraphs as they become known."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self.fits: dict[str, _Fit] = {}

    def _fit(self, name: str, example: str, data: Path, **options: Any) -> _Fit:
        model = _EXAMPLES / example / "model.txt"
        job = follow(
            self._client.wait, self._client.submit(model, data, seed=1, ttl_seconds=_KEPT_SECONDS, **options)
        )
        if job.result is None:
            raise NoResult(f"The {name} job has no result. {job.error.detail if job.error else ''}")
        self.fits[name] = _Fit(job.id, job.status, job.result)
        return self.fits[name]

    def dark_room(self) -> Iterator[list[str]]:
        yield [
            "1. The dark room",
            "Metropolis walks over six outcomes, and never sees more than two weights at once.",
        ]
        data = _EXAMPLES / "dark_room" / "data.json"
        walk = {"method": "metropolis", "chains": 1, "warmup": 0, "draws": 10_000, "step_size": 1}
        fit = self._fit("dark-room", "dark_room", data, init={"outcome": 3}, keep_proposals=True, **walk)
        visits = Counter(self._client.draws(fit.id)["outcome"][0])
        weights = json.loads(data.read_bytes())["weights"]
        yield table(
            ["outcome", "true share", "share of visits"],
            (
                [str(outcome), f"{weight / sum(weights):.3f}", f"{visits[outcome] / visits.total():.3f}"]
                for outcome, weight in enumerate(weights)
            ),
        )
        accepted = figure(fit.result.diagnostics.chains[0].acceptance_rate, ".0%")
        yield [f"It accepted {accepted} of {fit.result.draws:,} proposals. Status: {fit.status}."]

    def three_walks(self) -> Iterator[list[str]]:
        yield [
            "2. Three random walks on hard data",
            "1,000 rows, five nearly collinear predictors and skewed noise. Each walk runs",
            "4 chains of 20,000 + 25,000 steps. ESS is their worth in independent draws.",
        ]
        steps = {"warmup": 20_000, "draws": 25_000}
        fits = [
            self._fit(method, "skew_quadratic", _SKEW_DATA, method=method, step_size=step_size, **steps)
            for method, step_size in (("metropolis", 0.003), ("adaptive_rwm", None), ("spectral_rwm", None))
        ]
        yield table(
            ["method", "status", "accepted", "max R-hat", "min ESS", "seconds", "ESS/s"], map(_walk_row, fits)
        )

    def wrong_model(self) -> Iterator[list[str]]:
        yield [
            "3. The right model and a wrong one, by the default sampler",
            "The data was made with 0.25 * x^2. The models have gamma * x^2 and gamma * x.",
        ]
        quadratic = self._fit("quadratic", "skew_quadratic", _SKEW_DATA)
        linear = self._fit("linear-bagged", "skew_linear", _SKEW_DATA, bagging={"bags": 50})
        assert linear.result.bagging is not None
        estimates = [
            *(("quadratic", quadratic, row) for row in quadratic.result.summary),
            *(("linear", linear, row) for row in linear.result.summary),
            *(("linear, bagged", linear, row) for row in linear.result.bagging.summary),
        ]
        yield table(
            ["gamma under", "status", *SPREAD_HEADERS],
            ([name, fit.status, *spread(row)] for name, fit, row in estimates if row.name == "gamma"),
        )
        names = {quadratic.id: "quadratic", linear.id: "linear"}
        ranking = self._client.compare(list(names)).ranking
        yield table(
            ["by LOO", "elpd", "difference", "its se"],
            (
                [names[row.job], *(f"{value:.1f}" for value in (row.elpd, row.elpd_diff, row.se_diff))]
                for row in ranking
            ),
        )
        yield [f"Leave-one-out cross-validation prefers the {names[ranking[0].job]} model."]


def run_studies(client: Client, output: Path) -> None:
    """Print the results, and leave them in `output` with the jobs' reports."""
    studies, results = _Studies(client), output / "results.txt"
    with results.open("w", encoding="utf-8") as file:
        for study in (studies.dark_room, studies.three_walks, studies.wrong_model):
            for paragraph in study():
                say("", *paragraph)
                print(*paragraph, "", sep="\n", file=file)
    say("", f"These tables are in {results}. Reports, with the plots:")

    def save_report(name: str) -> Path:
        return client.save_report(studies.fits[name].id, output / f"{name}.html")

    # Unlike an executor, this pool does not wait for its threads on Ctrl-C.
    with ThreadPool(len(_REPORTED)) as pool:
        saving = pool.map_async(save_report, _REPORTED)
        while not saving.ready():
            saving.wait(0.1)  # An endless wait would miss a Ctrl-C that came just before it.
        say(*map(str, saving.get()))
