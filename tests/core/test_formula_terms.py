"""Curves, codings and shrinkage: their columns are R's, and every analysis works on them."""

import numpy as np
import pytest

import mixwell
from benchmarks.term_calibration import DATA, ROWS, TERMS
from mixwell.analysis.diagnostics import summarise
from mixwell.data import from_python, read_table
from mixwell.errors import InputError
from tests.core.test_formula import TABLE, design_of, expected, model_of, names_of, text_of

SMALL = {"x": [0.3, 1.1, 1.9, 2.2, 3.7, 4.1, 5.6, 6.4, 7.7, 9.5, 9.9, 12], "g": list("abc") * 4}
SMALL |= {"y": SMALL["x"], "cuts": [3, 6], "cyl": [4, 6, 8] * 4}
NEW = {"x": [-1, 4.5, 13], "g": ["a", "b", "c"], "cyl": [4, 6, 8]}
AGAINST_B, SUMS = [[1, 0], [0, 0], [0, 1]], [[1, 0], [0, 1], [-1, -1]]
QUADRATIC = [
    [-1.3045989, 0.1098116, 0, 0],
    [0.1315789, 0.7850877, 0.0833333, 0],
    [0, 0.0185185, -0.3796296, 1.3611111],
]
# `model.matrix` of R 4.2.2 for the rows NEW, after `lm` on SMALL. Other spellings stand with R's.
COLUMNS = {
    "bs(x, df = 5); splines::bs(x, 5)": [
        [-2.3630899, 0.3352378, -0.0099109, 0, 0],
        [0.0819135, 0.6075633, 0.3027148, 0.0078084, 0],
        [0, -0.0018798, 0.0746185, -0.7730173, 1.7002786],
    ],
    "bs(x, knots = c(3, 6), degree = 2); bs(x, knots=cuts, degree=2, intercept=False)": QUADRATIC,
    "ns(x, df = 3)": [
        [0.118037, -0.3190806, 0.2010436],
        [0.0969362, 0.5640744, -0.3504874],
        [-0.3802334, 0.4472115, 0.9330219],
    ],
    "poly(x, 3); poly(x + 2000, degree = 3)": [
        [-0.5056946, 0.8588936, -1.4665572],
        [-0.068838, -0.2844083, 0.2356871],
        [0.606304, 0.9007835, 1.2381525],
    ],
    "poly(x, 2, raw = TRUE); poly(x, 2, raw = T)": [[-1, 1], [4.5, 20.25], [13, 169]],
    "relevel(g, ref = 'b'); C(g, ref = 'b'); relevel(factor(g), 'b'); relevel(g, 2); C(g, Treatment('b')); "
    "C(g, Treatment(reference='b')); T(g, 'b'); T(g, ref='b'); C(g, contr.treatment(3, base = 2)); "
    "C(g, base = 2); factor(g, levels = c('b', 'a', 'c', 'd')); C(g, levels=['b', 'a', 'c']); "
    "C(cyl, ref = 6); relevel(factor(cyl), ref = '6')": AGAINST_B,
    "C(g, contr.sum); C(g, sum); C(g, Sum); S(g); C(g, 'contr.sum'); C(g, contr.sum(3))": SUMS,
    "S(g, omit='a')": [[-1, -1], [1, 0], [0, 1]],
    "C(g, contr.SAS)": [[1, 0], [0, 1], [0, 0]],
    "fourier(x, 6, 1); fourier(x, period = 12 / 2, k = 1)": [[-0.8660254, 0.5], [-1, 0], [0.8660254, 0.5]],
}


@pytest.mark.parametrize(("terms", "columns"), COLUMNS.items(), ids=[terms[:24] for terms in COLUMNS])
def test_new_rows_get_the_columns_that_r_gives(terms, columns):
    for term in terms.split("; "):
        model = model_of(f"y ~ {term}", SMALL)
        values, means = expected(model, NEW)
        slopes = np.column_stack([values[name] for name in names_of(model)[:-2]])
        np.testing.assert_allclose(
            means - values["Intercept"][:, None], slopes @ np.array(columns).T, atol=1e-4
        )


def test_coefficients_are_named_as_in_bambi():
    names = names_of(model_of('y ~ bs(x, df = 4) + T(g, ref = "b") + S(h) + s(z, by = h, k = 5) + mo(k)'))
    assert {"bs(x, df=4)[0]", "T(g, ref='b')[a]", "S(h)[u]", "s(z)_slope:h[v]", "s(z):h_sigma[u]"} < set(
        names
    )
    assert {"mo(k)", "mo(k)_shares[7]"} < set(names)


def test_a_chosen_baseline_holds_for_many_levels():
    design = design_of(model_of("y ~ C(many, ref = 'm07')"))
    np.testing.assert_allclose(design["C(many, ref='m07')[m00]"], TABLE["many"] == "m00", atol=1e-8)
    assert len(design) == 30 and "C(many, ref='m07')[m07]" not in design


def test_a_wave_that_whole_numbers_cannot_show_is_left_out():
    names = names_of(model_of("y ~ fourier(t, 4, 2)", {"y": TABLE["y"], "t": np.arange(240)}))
    assert [name[-5:-1] for name in names[:-2]] == ["sin1", "cos1", "cos2"]


rng = np.random.default_rng(0)


@pytest.mark.parametrize("term", TERMS)
def test_each_term_finds_its_curve_and_serves_new_rows(term):
    data = DATA | {"y": TERMS[term] + np.random.default_rng(1).normal(0, 0.3, ROWS)}
    fit = mixwell.sample({"formula": f"y ~ {term}"}, data, seed=1)
    assert fit.converged
    values = fit.draws.array("posterior")[0]
    means = fit.model.predictor(values, None, rng).draw(0, ROWS, rng)[1]
    assert np.sqrt(np.mean((means.mean(axis=0) - TERMS[term]) ** 2)) < 0.15
    # One row alone has no quantiles or mean of its own to build a basis from.
    alone = from_python({name: cells[7:8] for name, cells in DATA.items()})
    np.testing.assert_allclose(fit.model.predictor(values, alone, rng).draw(0, 1, rng)[1][:, 0], means[:, 7])
    assert fit.model.pointwise().log_likelihood(values, 0, ROWS).shape == (len(values), ROWS)
    assert fit.model.resampler(None).bag(rng, ROWS).dimension == fit.model.dimension


@pytest.mark.parametrize("term", ["s(x, by = g)", "gp(x)", "bs(x, 5) + poly(x, 1):z", "mo(rank)"])
def test_a_basis_is_that_of_the_complete_rows(term):
    data = DATA | {"y": DATA["z"]}
    gaps = {name: [*cells, None, cells[0]] for name, cells in data.items()}
    gaps["y"][-2:], gaps["x"][-1], gaps["rank"][-1] = [1, None], 99, 9
    assert text_of(f"y ~ {term}", gaps) == text_of(f"y ~ {term}", data)
    np.testing.assert_allclose(*(expected(model_of(f"y ~ {term}", d, "drop"))[1] for d in (gaps, data)))


@pytest.mark.parametrize(("term", "new"), [("mo(rank)", {"rank": [5]}), ("gp(x)", {"x": [12]})])
def test_a_row_past_what_a_basis_can_say_is_refused(term, new):
    with pytest.raises(InputError, match="only"):
        expected(model_of(f"z ~ {term}", DATA), new)


@pytest.mark.parametrize(
    ("cov", "kernel"),
    [
        ("exp_quad", lambda r: np.exp(-(r**2) / 2)),
        ("matern52", lambda r: (1 + 5**0.5 * r + 5 * r**2 / 3) * np.exp(-(5**0.5) * r)),
        ("matern32", lambda r: (1 + 3**0.5 * r) * np.exp(-(3**0.5) * r)),
        ("exponential", lambda r: np.exp(-r)),
    ],
)
def test_a_process_has_the_covariance_of_its_kernel(cov, kernel):
    model, x = model_of(f"z ~ 0 + gp(x, k = 500, cov = '{cov}')", DATA), np.array([0, 0.5, 2, 6])
    # Each draw has the sd 2, the length scale 1.5, and one weight of 1.
    values = np.column_stack([np.full((500, 2), [2, 1.5]), np.eye(500), np.ones(500)])
    curves = model.predictor(values, from_python({"x": x}), rng).draw(0, len(x), rng)[1]
    np.testing.assert_allclose(curves.T @ curves, 4 * kernel(np.abs(x[:, None] - x) / 1.5), atol=0.05)


@pytest.mark.parametrize(("sd", "ell"), [(0.01, 4), (1, 4), (1, 7)])
def test_sines_with_no_variance_are_not_centred_by_rounding_error(sd, ell):
    """That would keep the length scale from ever falling again."""
    model = model_of("z ~ gp(x)", DATA)
    starts = np.random.default_rng(0).normal(size=(8, model.dimension))
    init = {"gp(x)_sigma": sd, "gp(x)_ell": ell, "sigma": 1}
    positions = np.array([model.place(init, start, model.first_centring) for start in starts])
    # A centring holds the roots of the weights' precisions, and no sine exceeds 1.
    assert np.abs(model.recentre(positions, model.first_centring)[1]).max() < np.sqrt(ROWS)


def test_a_length_scale_that_the_data_says_little_of_has_its_exact_posterior():
    priors = {"gp(x)_sigma": "lognormal(-1, 0.01)", "gp(x)_ell": "lognormal(2, 1)"}
    fit = mixwell.sample({"formula": ["z ~ 0 + gp(x)", "sigma = 1"], "priors": priors}, DATA, seed=1)
    logs, span = np.linspace(-3, 7, 200), np.ptp(DATA["x"])
    frequencies = np.arange(1, 41) * np.pi / (2.5 * span)
    sines = np.sin((DATA["x"] - DATA["x"].min() + 0.75 * span)[:, None] * frequencies) / np.sqrt(1.25 * span)
    log_posterior = -0.5 * (logs - 2) ** 2
    for place, ell in enumerate(np.exp(logs)):
        basis = sines * np.exp(-1 - (ell * frequencies) ** 2 / 4) * (2 * np.pi * ell**2) ** 0.25
        precision, pull = np.eye(40) + basis.T @ basis, basis.T @ DATA["z"]
        log_posterior[place] += (
            pull @ np.linalg.solve(precision, pull) - np.linalg.slogdet(precision)[1]
        ) / 2
    exact = np.average(logs, weights=np.exp(log_posterior - log_posterior.max()))
    found = summarise(np.log(fit["gp(x)_ell"])[..., None])
    assert fit.converged and abs(found.mean[0] - exact) < 4 * found.mcse_mean[0]


def test_a_process_gets_enough_sines_for_a_fast_wave():
    text = text_of("y ~ gp(x)", DATA | {"y": np.sin(12 * DATA["x"]) + 0.3 * DATA["z"]})
    sines = int(text.split("_weights`[")[1].split("]")[0])
    assert 12 < sines * np.pi / (2.5 * 6) < 3 * 12


# mgcv 1.8-41 on Silverman's motorcycle data, by REML: the estimates at TIMES, and their standard errors.
TIMES = [5, 10, 15, 20, 25, 30, 35, 40, 50]
MGCV = {
    "accel ~ s(times)": (
        [-4.365, 2.045, -26.396, -115.727, -68.727, 29.352, 23.034, 3.425, -7.449],
        [6.718, 6.205, 4.238, 5.502, 5.013, 6.092, 5.724, 6.354, 9.309],
    ),
    "accel ~ s(times, k = 20)": (
        [-2.578, -0.573, -25.044, -112.698, -68.877, 29.366, 22.338, 3.908, -7.562],
        [9.227, 7.308, 4.663, 6.368, 5.764, 7.454, 6.495, 7.843, 10.482],
    ),
    "accel ~ s(times, k = 20); sigma ~ s(times)": (
        [-2.605, -3.206, -21.97, -113.633, -68.815, 25.801, 23.796, 4.06, -7.805],
        [0.573, 0.62, 2.589, 6.902, 6.195, 9.188, 9.064, 7.429, 5.612],
    ),
}
# The posterior mean and sd, from 100,000 steps of `gam.mh`. The estimate is a joint mode, which lies lower.
MGCV_LOG_SIGMA = (
    [0.007, 0.592, 2.55, 3.32, 3.263, 3.48, 3.606, 3.164, 2.561],
    [0.241, 0.249, 0.136, 0.185, 0.165, 0.196, 0.172, 0.204, 0.303],
)


@pytest.mark.cases
@pytest.mark.parametrize("formulas", MGCV)
def test_smooths_agree_with_mgcv(formulas, cases):
    data = read_table((cases.parent / "data" / "mcycle.csv").read_bytes())
    fit = mixwell.sample({"formula": formulas.split("; ")}, data, seed=1)
    assert fit.converged
    values = np.concatenate(fit.draws.array("posterior"))
    new = fit.model.predictor(values, from_python({"times": TIMES}), rng)
    means, sigmas = new.bound.arrays(new.given)
    estimates, errors = map(np.array, MGCV[formulas])
    assert (np.abs(means.mean(axis=0) - estimates) < 0.3 * errors).all()
    # mgcv's errors are for a known smoothness, and a known sigma.
    np.testing.assert_allclose(means.std(axis=0), errors, rtol=0.5 if "sigma" in formulas else 0.12)
    if "sigma" in formulas:
        estimates, errors = map(np.array, MGCV_LOG_SIGMA)
        assert (np.abs(np.log(sigmas).mean(axis=0) - estimates) < 0.3 * errors).all()


def test_a_prior_for_all_yields_to_one_by_name_and_spares_the_rest():
    priors = {"*": "normal(0, 7)", "g[b]": "cauchy(0, 3)"}
    text = text_of(["y ~ x + g + many + I(2 * x) + (1 | s)", "sigma ~ z"], priors=priors)
    shared = [
        line.split(" ~")[0].removeprefix("param ") for line in text.split("\n") if "normal(0, 7)" in line
    ]
    assert shared == ["x", "`g[c]`", "`I(2 * x)`", "many[contrast(data.many)]"]
    assert "sigma_z ~ normal(0, 7)" in text_of(["y ~ 1", "sigma ~ z"], priors={"sigma_*": "normal(0, 7)"})


def test_a_horseshoe_shrinks_noise_and_keeps_signals_in_any_units():
    rng = np.random.default_rng(0)
    matrix, units = rng.normal(size=(80, 30)), np.geomspace(1e-3, 1e3, 30)
    y = matrix[:, 0] - matrix[:, -1] + rng.normal(0, 0.5, 80)
    fit = mixwell.sample(
        {"formula": "y ~ X", "priors": {"*": "horseshoe(1)"}}, {"y": y, "X": matrix * units}, seed=1
    )
    slopes = np.array([fit[f"X[{k}]"].mean() for k in range(30)]) * units
    plain = np.linalg.lstsq(np.column_stack([matrix, np.ones(80)]), y)[0][:-1]
    assert fit.converged
    np.testing.assert_allclose(slopes[[0, -1]], [1, -1], atol=0.2)
    assert np.linalg.norm(slopes[1:-1]) < 0.5 * np.linalg.norm(plain[1:-1])


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("te(x, z)", r"`te\(\)`.*not supported.*bs\(x"),
        ("t2(x, z)", r"`t2\(\)`"),
        ("(1 | mm(g, h))", "multiple membership"),
        ("me(x, z)", "measurement error"),
        ("x + ar(time = z, gr = g, p = 1)", r"`ar\(\)`.*rho"),
        ("a * exp(b * x), a + b ~ 1, nl = TRUE", "non-linear"),
        ("(1 | p | g)", "across formulas"),
        ("s(x, z)", "several predictors"),
        ("s(g, bs = 're')", r"\(1 \| g\)"),
        ("s(x, id = 1)", "`id` is not supported"),
        ("s(x, k = 2.5)", "whole number"),
        ("s(k, k = 5)", "3 distinct values"),
        ("s(x) * g", "by = g"),
        ("s(g)", "holds text"),
        ("s()", "needs the argument"),
        ("log(s(x))", "is a term"),
        ("gp(x, c = 0.4)", "covers the data"),
        ("poly(x, z)", "one predictor"),
        ("poly(k, 3)", "4 distinct"),
        ("bs(x, df = 2)", "from 3"),
        ("bs(x, knots = 99)", "numbers from"),
        ("bs(x, df = n)", "`n` is not in the data"),
        ("fourier(x)", "`period`"),
        ("mo(g)", "levels = c"),
        ("mo(x)", r"s\(x\)"),
        ("mo(k) + C(k)", "monotonic"),
        ("C(g, ref = 'B')", "No row of `g`"),
        ("C(g, contr.helmert)", "not supported"),
        ("factor(g, levels = c('a', 'b'))", '"c", which'),
    ],
)
def test_what_is_wrong_or_unsupported_is_named(right, message):
    with pytest.raises(InputError, match=message):
        model_of(f"y ~ {right}")


@pytest.mark.parametrize(
    "priors", [{"Intercept": "horseshoe"}, {"*": "horseshoe(df = 0)"}, {"*": "horseshoe(tau = 1)"}]
)
def test_a_bad_horseshoe_is_laid_to_its_prior(priors):
    with pytest.raises(InputError) as caught:
        text_of("y ~ x", priors=priors)
    assert caught.value.problems[0].pointer == f"/model/priors/{next(iter(priors))}"
