"""Simulation-based calibration of each curve, of the horseshoe and of angles (Talts et al. 2018).

A formula's model text is made once, so that its priors are fixed. Parameters and outcomes are then drawn from
that text, and fitted with default settings. The tests check the bases themselves against R and the kernels.
"""

import argparse
from typing import Any

import numpy as np

import mixwell
from benchmarks.family_calibration import verdict
from benchmarks.speed_report import table
from mixwell.data import from_python
from mixwell.frontends.formula import lower
from mixwell.frontends.text.text_model import TextModel
from mixwell.model.prior import independent_draws
from mixwell.schema.limits import Limits
from mixwell.schema.spec import Formula

ROWS = 150
_rng = np.random.default_rng(0)
X, Z, G, RANK = (
    _rng.uniform(0, 6, ROWS),
    _rng.normal(size=ROWS),
    _rng.choice(["a", "b"], ROWS),
    _rng.integers(0, 4, ROWS),
)
DATA = {"x": X, "z": Z, "g": G, "rank": RANK + 1, "word": np.array(["low", "mid", "high", "top"])[RANK]}
STEPS = np.array([0, 1.5, 1.6, 2])[RANK]
# Each term, and a curve that it must find.
TERMS = {
    "s(x)": np.sin(X),
    "s(x, bs = 'cr', k = 8)": np.sin(X),
    "s(x, bs = 'cc', knots = c(0, 6))": np.sin(np.pi * X / 3),
    "g + s(x, by = g, k = 20)": np.where(G == "a", np.sin(X), 0.3 * X),
    "s(x, by = z)": Z * (1 + np.sin(X)),
    "gp(x)": np.sin(X),
    "bs(x, df = 6)": np.sin(X),
    "poly(x, 2) * g": 0.2 * (X - 3) ** 2 * (G == "a"),
    "fourier(x, 3, 2)": np.sin(2 * np.pi * X / 3),
    "mo(rank) * z": STEPS + Z * (RANK == 3),
    "mo(word, levels = c('low', 'mid', 'high', 'top'))": STEPS,
}
_OTHERS: dict[str, dict[str, Any]] = {
    "s(x), bernoulli": {"formula": "y ~ s(x)", "family": "bernoulli"},
    "s(x), sigma ~ s(x)": {
        "formula": ["y ~ s(x)", "sigma ~ s(x)"],
        "priors": {
            "sigma_s(x)_sigma": "half_normal(0.5)",
            "sigma_*": "normal(0, 0.2)",
            "sigma_Intercept": "normal(0, 1)",
        },
    },
    "horseshoe": {"formula": "y ~ poly(x, 10) + z + word", "priors": {"*": "horseshoe"}},
}
_ANGLES = """
param mu ~ von_mises(3, 1)
param kappa ~ lognormal(-1, 1)
y ~ von_mises(mu + 0 * x, kappa)
"""


def texts() -> dict[str, str]:
    def text(model: dict[str, Any], y: Any) -> str:
        return lower(Formula(**model), from_python(DATA | {"y": y}), Limits()).text

    found = {term: text({"formula": f"y ~ {term}"}, curve + 0.3 * Z) for term, curve in TERMS.items()}
    return found | {name: text(model, Z > 0) for name, model in _OTHERS.items()} | {"von_mises": _ANGLES}


def calibration_row(name: str, text: str, runs: int) -> list[str]:
    """The ranks are of every variable, hidden ones too."""
    rng, ranks, converged = np.random.default_rng(list(name.encode())), [], 0
    model = TextModel(text, from_python(DATA | {"y": np.zeros(ROWS)}))
    truths = independent_draws(model.checked, rng, runs)
    assert truths is not None
    outcomes = model.predictor(truths, None, rng).draw(0, ROWS, rng)[0]
    for seed, (truth, y) in enumerate(zip(truths, outcomes, strict=True)):
        fit = mixwell.sample(text, DATA | {"y": y}, seed=seed)
        converged += fit.converged
        ranks.append((fit.draws.array("posterior") < truth).mean(axis=(0, 1)))
    return [f"`{name}`", f"{converged}/{runs}", *verdict(np.array(ranks))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only the cases whose names hold one of these")
    parser.add_argument("--runs", type=int, default=100)
    options = parser.parse_args()
    rows = []
    for name, text in texts().items():
        if not options.names or any(part in name for part in options.names):
            rows.append(calibration_row(name, text, options.runs))
            print(*rows[-1], flush=True)
    print(table(["Case", "Converged", "In the 90% interval", "p"], rows))


if __name__ == "__main__":
    main()
