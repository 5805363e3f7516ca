"""Families and additions on real data, against independent fits.

The estimates and standard errors are maximum likelihood's, by R's survival, nnet and MASS. The posteriors are
PyMC's, from 20,000 draws under the priors given here.
"""

import math
import os
from pathlib import Path

import pytest

import mixwell


def fitted(name, model):
    file = Path(os.environ.get("MIXWELL_CASES", "examples")).parent / "data" / f"{name}.csv"
    if not file.exists():
        pytest.skip(f"The {name} data is not ours to include. Put it in data/ beside MIXWELL_CASES.")
    fit = mixwell.sample(model, pytest.importorskip("pandas").read_csv(file), seed=1, missing="drop")
    assert fit.converged
    return {row.name: row for row in fit.result.summary}


def of_levels(level, *figures):
    names = (f"mu{level}_{name}" for name in ("Intercept", "statusquo", "sex[M]", "age"))
    return dict(zip(names, figures, strict=True))


LUNG = "time | cens(2 - status) ~ age + sex + ph.ecog"
HOUSING = {"formula": "Sat | weights(Freq) ~ Infl + Type + Cont", "levels": ["Low", "Medium", "High"]}
SHAPE = math.exp(0.31319)


@pytest.mark.parametrize(
    ("name", "model", "estimates"),
    [
        (
            "lung",
            {"formula": LUNG, "family": "weibull"},
            {
                "Intercept": (6.27344 + math.lgamma(1 + 1 / SHAPE), 0.45358),
                "age": (-0.00748, 0.00676),
                "sex": (0.40109, 0.12373),
                "ph.ecog": (-0.33964, 0.08348),
                "shape": (SHAPE, 0.06135 * SHAPE),
            },
        ),
        (
            "lung",
            {"formula": LUNG, "family": "exponential"},
            {"Intercept": (6.37342, 0.62076), "sex": (0.50906, 0.16716), "ph.ecog": (-0.40502, 0.1127)},
        ),
        (
            "Chile",
            {"formula": "vote ~ statusquo + sex + age", "family": "categorical"},
            of_levels("N", (-0.07444, 0.26237), (-1.78964, 0.12998), (0.70004, 0.17302), (0.00481, 0.00639))
            | of_levels("U", (0.17974, 0.25201), (0.33433, 0.10515), (-0.29815, 0.17273), (0.02984, 0.00629))
            | of_levels(
                "Y", (-0.13136, 0.26587), (1.88978, 0.11937), (-0.11361, 0.18027), (0.02476, 0.00656)
            ),
        ),
        (
            "housing",
            HOUSING | {"family": "cumulative"},
            {
                "Infl[Low]": (-1.2888, 0.1272),
                "Type[Tower]": (0.5724, 0.1192),
                "threshold[0]": (-1.5729, 0.1257),
            },
        ),
        (
            "housing",
            HOUSING | {"family": "cumulative", "link": "probit"},
            {
                "Infl[Low]": (-0.7829, 0.0764),
                "Cont[Low]": (-0.2224, 0.0581),
                "threshold[1]": (-0.231, 0.0728),
            },
        ),
        (
            "housing",
            HOUSING | {"family": "cumulative", "link": "cloglog"},
            {
                "Infl[Low]": (-0.9154, 0.0926),
                "Cont[Low]": (-0.2092, 0.0651),
                "threshold[1]": (-0.662, 0.0899),
            },
        ),
    ],
)
def test_default_priors_give_maximum_likelihood(name, model, estimates):
    rows = fitted(name, model)
    for coefficient, (estimate, error) in estimates.items():
        assert rows[coefficient].mean == pytest.approx(estimate, abs=0.35 * error), coefficient
        assert rows[coefficient].sd == pytest.approx(error, rel=0.15), coefficient


@pytest.mark.parametrize(
    ("name", "model", "slopes", "posterior"),
    [
        (
            "kidney",
            {
                "formula": "time | cens(censored) ~ age + sex + disease + (1 | patient)",
                "family": "lognormal",
                "priors": {"sigma": "half_normal(2)", "1|patient_sigma": "half_normal(2)"},
            },
            ("age", "sex", "disease"),
            {
                "Intercept": (4.4165, 0.755, 0.0156),
                "age": (-0.0022, 0.0135, 0.0003),
                "sex[male]": (-1.5221, 0.3779, 0.0033),
                "disease[PKD]": (1.1734, 0.61, 0.0056),
                "sigma": (1.1593, 0.1289, 0.0013),
                "1|patient_sigma": (0.3893, 0.2426, 0.0043),
            },
        ),
        (
            "fish",
            {
                "formula": ["fish_caught ~ persons + child + camper", "zi ~ child"],
                "family": "zero_inflated_poisson",
            },
            ("persons", "child", "camper", "zi_Intercept", "zi_child"),
            {
                "Intercept": (-1.0729, 0.1806, 0.0023),
                "persons": (0.8917, 0.0466, 0.0006),
                "child": (-1.1734, 0.0948, 0.0006),
                "camper": (0.774, 0.0922, 0.0008),
                "zi_Intercept": (-0.9493, 0.2566, 0.0023),
                "zi_child": (1.2106, 0.2738, 0.0023),
            },
        ),
    ],
)
def test_posterior_is_pymcs(name, model, slopes, posterior):
    priors = model.get("priors", {}) | {"Intercept": "normal(0, 10)"} | dict.fromkeys(slopes, "normal(0, 5)")
    rows = fitted(name, model | {"priors": priors})
    for parameter, (mean, sd, mcse) in posterior.items():
        row = rows[parameter]
        assert abs(row.mean - mean) < 5 * math.hypot(mcse, row.mcse_mean), parameter
        assert row.sd == pytest.approx(sd, rel=0.15), parameter
