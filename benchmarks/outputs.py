"""CPU time and extra memory of everything that is made from a finished fit, on small and large fits."""

import argparse
import json
import time
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import get_args

import numpy as np

import mixwell
from mixwell.analysis.diagnostics import summarise
from mixwell.analysis.export import MEDIA_TYPES, export_draws
from mixwell.engine.run import warm_up
from mixwell.errors import InputError
from mixwell.schema.outputs import PlotKind
from mixwell.schema.questions import PredictionOptions

EXAMPLE = Path(__file__).parents[1] / "examples" / "skew_quadratic"
GROUPED = """
param tau ~ half_normal(1); param a[g] ~ normal(0, tau); param b ~ normal(0, 1); param sigma ~ half_normal(1)
y ~ normal(a[g] + b * x, sigma)
"""


def _skew(**options) -> mixwell.Fit:
    data = json.loads((EXAMPLE / "data.json").read_text())
    return mixwell.sample((EXAMPLE / "model.txt").read_text(), data, seed=1, **options)


def _grouped(groups: int, rows: int) -> mixwell.Fit:
    rng = np.random.default_rng(0)
    g, x = np.arange(rows) % groups, rng.normal(size=rows)
    y = rng.normal(size=groups)[g] + x + rng.normal(size=rows)
    return mixwell.sample(GROUPED, {"g": g, "x": x, "y": y}, seed=1, draws=1000)


FITS: dict[str, Callable[[], mixwell.Fit]] = {
    "small": lambda: _skew(draws=1000, bagging={"bags": 20}),
    "long": lambda: _skew(method="spectral_rwm", draws=25_000, keep_proposals=True),
    "wide": lambda: _grouped(997, 10_000),
    "tall": lambda: _grouped(10, 200_000),
}


def _download(fit: mixwell.Fit, format: str) -> int:
    return sum(map(len, export_draws(fit.draws, format=format, observed=fit.model.observed)))


def _features(fit: mixwell.Fit) -> Iterator[tuple[str, Callable[[], object]]]:
    rows = {name: c.take(np.arange(1000)) if c.shape else c for name, c in fit.data.items()}
    yield "summary", partial(summarise, fit.draws.array("posterior"))
    yield "LOO", fit.loo
    yield "1,000 predictions", partial(fit.answer, PredictionOptions(), rows)
    for format in MEDIA_TYPES:
        yield f"draws as {format}", partial(_download, fit, format)
    for kind in get_args(PlotKind):
        yield f"{kind} plot", partial(fit.plot, kind)
    yield "report", fit.report


def _measure(work: Callable[[], object], memory: bool) -> str:
    """The quickest of up to three runs, since the first may pay for imports."""
    seconds = []
    try:
        while len(seconds) < 3 and sum(seconds) < 3:
            started = time.process_time()
            work()
            seconds.append(time.process_time() - started)
    except InputError:
        return "–"
    cell = f"{min(seconds) * 1e3:,.{int(min(seconds) < 0.01)}f} ms"
    if memory:
        tracemalloc.start()
        work()
        cell += f", {tracemalloc.get_traced_memory()[1] / 1e6:,.0f} MB"
        tracemalloc.stop()
    return cell


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fits", nargs="+", choices=FITS, default=list(FITS))
    parser.add_argument("--only", default="", help="only the features whose name holds this text")
    parser.add_argument(
        "--memory", action="store_true", help="add the peak of Python's and NumPy's allocations"
    )
    options = parser.parse_args()
    warm_up()
    headings, table = [], {}
    for name in options.fits:
        fit = FITS[name]()
        group = fit.draws.layout.groups["posterior"]
        shape = f"{group.chains * group.draws:,} draws × {group.width:,}, {fit.model.pointwise().rows:,} rows"
        headings.append(f"{name}: {shape}")
        table.setdefault("sampling, for comparison", []).append(
            f"{fit.result.timing.sampling_seconds * 1e3:,.0f} ms"
        )
        for feature, work in _features(fit):
            if options.only in feature:
                table.setdefault(feature, []).append(_measure(work, options.memory))
    print("| Output |", " | ".join(headings), "|")
    print("|---|" + "--:|" * len(headings))
    for feature, cells in table.items():
        print(f"| {feature} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
