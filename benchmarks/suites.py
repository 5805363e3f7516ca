"""The cases that `benchmarks.speed` times, as Mixwell and as the peers take them."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from benchmarks.agreement import Case, load_case


@dataclass(frozen=True)
class SpeedCase:
    case: Case
    """If its reference is empty, a further run of the best peer stands in for one."""
    variables: list[str]
    """Those whose ESS counts. Every sampler's model has them under these names."""
    peer_data: dict[str, Any]
    """The same data, with what depends on no parameter worked out beforehand."""


def regression(predictors: Any, y: Any, **further: Any) -> dict[str, Any]:
    rows, columns = predictors.shape
    return {"N": rows, "K": columns, "X": predictors, "y": y, **further}


def _radon(d: SimpleNamespace) -> dict[str, Any]:
    predictors = np.column_stack([d.log_uppm, d.floor_measure])
    return regression(predictors, d.log_radon, J=d.J, group=d.county_idx)


def _kidiq(d: SimpleNamespace) -> dict[str, Any]:
    return regression(np.column_stack([np.ones(d.N), d.mom_hs, d.mom_iq, d.mom_hs * d.mom_iq]), d.kid_score)


REFERENCE_CASES: dict[str, tuple[str, Callable[[SimpleNamespace], dict[str, Any]]]] = {
    "skew_quadratic": ("beta gamma log_sigma alpha", lambda d: regression(d.Z, d.y, x2=d.x**2)),
    "eight_schools": ("mu tau z theta", lambda d: {"N": d.J, "y": d.y, "se": d.sigma}),
    "kidiq": ("beta sigma", _kidiq),
    "ar5": (
        "alpha beta sigma",
        lambda d: regression(np.column_stack([d.y[5 - lag : -lag] for lag in range(1, 6)]), d.y[5:]),
    ),
    "diamonds": ("b Intercept sigma", lambda d: regression(d.X[:, 1:] - d.X[:, 1:].mean(axis=0), d.Y)),
    "radon": ("mu_alpha sigma_alpha sigma_y beta alpha", _radon),
    "logit": ("beta", lambda d: regression(d.X, d.y)),
}


def reference_case(name: str) -> SpeedCase:
    folder = Path(os.environ.get("MIXWELL_CASES", "examples"), name)
    if not folder.is_dir():
        raise SystemExit(f"There is no {folder}. Set MIXWELL_CASES to the folder of reference cases.")
    case = load_case(folder)
    variables, prepare = REFERENCE_CASES[name]
    arrays = SimpleNamespace(**{key: np.asarray(value) for key, value in case.data.items()})
    return SpeedCase(case, variables.split(), prepare(arrays))
