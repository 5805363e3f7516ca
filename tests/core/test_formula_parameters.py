"""Formulas for a family's other parameters."""

import numpy as np
import pytest

import mixwell
from mixwell.data import from_python
from mixwell.errors import InputError
from mixwell.frontends.formula import FormulaModel
from mixwell.schema.limits import Limits
from mixwell.schema.spec import Formula
from tests.core.test_formula_fits import assert_recovers

DATA = {"y": [1.2, 0.3, 2.5, 3.1, 2.2, 4.0], "g": list("ababab"), "x": [1, 2, 3, 4, 5, 7]}


def model_of(formula, data=DATA, missing="refuse", **fields):
    return FormulaModel(Formula(formula=formula, **fields), from_python(data), missing, Limits())


def test_a_scale_that_varies_is_recovered():
    rng = np.random.default_rng(0)
    x, g = rng.normal(5, 2, 900), np.arange(900) % 30
    y = rng.normal(3 + 2 * x, np.exp(-1 + 0.4 * x + rng.normal(0, 0.5, 30)[g]))
    fit = mixwell.sample({"formula": ["y ~ x", "sigma ~ x + (1 | g)"]}, {"y": y, "x": x, "g": g}, seed=1)
    assert_recovers(fit, {"x": 2, "sigma_Intercept": -1, "sigma_x": 0.4, "sigma_1|g_sigma": 0.5})


def test_names_and_priors_carry_the_parameter():
    model = model_of(["y ~ x", "sigma ~ x + g + I(2 * x)"], priors={"sigma_g": "normal(0, 7)"})
    shown = [variable.name for variable in model.variables if not variable.hidden]
    assert shown == ["x", "Intercept", "sigma_x", "sigma_g[b]", "sigma_Intercept"]
    assert "param `sigma_g[b]` ~ normal(0, 7)" in model.text
    assert "`sigma_I(2 * x)`" in model.warnings[0].message


def test_a_gap_in_any_formula_drops_the_row():
    assert model_of(["y ~ 1", "sigma ~ x"], DATA | {"x": [1, None, 3, 4, 5, 7]}, "drop").dropped_rows == [1]


@pytest.mark.parametrize(
    ("formulas", "words", "place"),
    [
        (["y ~ x", "nu ~ x"], "which has `sigma`", (1, 1)),
        (["y ~ x", "sigma ~ x", "sigma ~ g"], "two formulas", (2, 1)),
        (["y ~ x", "sigma ~ x + z"], "no column `z`", (1, 13)),
        (["y ~ x", "sigma ~ x +"], "ends too soon", (1, 11)),
        (["y ~ x", "sigma ~ y"], "on both sides", (0, 1)),
    ],
)
def test_an_error_points_at_its_formula(formulas, words, place):
    with pytest.raises(InputError, match=words) as caught:
        model_of(formulas)
    (problem,) = caught.value.problems
    assert (problem.pointer, problem.column) == (f"/model/formula/{place[0]}", place[1])
