import numpy as np
import pytest
from scipy import special

import mixwell
from mixwell.engine.stages.search.mode_set import ModeSet
from mixwell.inference.modes import ridges
from mixwell.inference.modes.laplace import Mode
from mixwell.inference.modes.ridges import lie_on_one_ridge
from mixwell.inference.preconditioner import Preconditioner
from mixwell.inference.target import values_at
from tests.core.text_models import build

RINGS = "r = sqrt(x @ x); target += log(exp(-((r - 1) / 0.1)^2 / 2) + exp(-((r - 3) / 0.1)^2 / 2))"


@pytest.mark.parametrize(
    ("text", "optima", "is_ridge"),
    [
        (RINGS, [[3, 0], [0, 3], [-1.8, -2.4]], True),
        (RINGS, [[3, 0], [0, 3], [0.6, 0.8]], False),
        (RINGS, [[1, 0], [0, 3]], False),
        ("target += 9 * cos(x[0]) + 9 * cos(x[1])", [[0, 0], [48 * np.pi, 0]], False),
    ],
)
def test_optima_share_a_ridge_only_if_a_level_path_joins_them(text, optima, is_ridge):
    model = build(f"param x[2]; {text}")
    density, optima = model.density(model.first_centring, gradient=True), np.array(optima, float)
    values = values_at(density, optima)
    modes = [Mode(Preconditioner.diagonal(x, 0.1), v, True) for x, v in zip(optima, values, strict=True)]
    assert lie_on_one_ridge(density, modes) == is_ridge


def test_the_tip_of_a_non_centred_funnel_is_not_taken_for_modes(untranslated):
    program = """data { vector[100] y; vector[100] w; }
    parameters { real<lower=0> v; vector[100] z; vector[100] m; }
    model {
      v ~ inv_gamma(0.001, 0.001); z ~ std_normal(); m ~ normal(0, 1000);
      w ~ normal(m, 1); y ~ normal(m + sqrt(v) * z, 1);
    }"""
    y, w = np.random.default_rng(0).normal(0, 1.2, (2, 100))
    fit = mixwell.sample({"stan": program}, {"y": y, "w": w}, seed=1)
    v, squares = np.geomspace(1e-5, 1e2, 4000), (y - w) @ (y - w)
    weights = special.softmax(-0.001 * (np.log(v) + 1 / v) - 50 * np.log(2 + v) - squares / (2 + v) / 2)
    row = fit.result.summary[0]
    assert fit.converged and not fit.result.modes
    assert abs(row.mean - weights @ v) < 4 * row.mcse_mean


def test_the_path_to_each_mode_is_walked_once(monkeypatch):
    model, walked, walk = build(f"param x[2]; {RINGS}"), [], ridges._can_walk
    density, known = model.density(model.first_centring, gradient=True), ModeSet()
    monkeypatch.setattr(ridges, "_can_walk", lambda *given: walked.append(len(given[-1])) or walk(*given))
    verdicts = []
    for x in np.array([[3, 0], [0, 3], [-1.8, -2.4], [0.6, 0.8], [0, -3]]):
        known.add(Mode(Preconditioner.diagonal(x, 0.1), values_at(density, x), True))
        verdicts.append((known.is_one_ridge(density), known.is_one_ridge(density)))
    assert verdicts == [(is_ridge, is_ridge) for is_ridge in (False, True, True, False, False)]
    assert walked == [1, 1, 1]
