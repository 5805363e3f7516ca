"""The effect and forest plots, and the order in which a formula's estimates are shown."""

import re

import numpy as np
import pytest
from scipy.special import expit

import mixwell
from mixwell.analysis.effects.curves import curves
from mixwell.errors import InputError
from mixwell.schema.ordering import in_reading_order
from mixwell_service.cli.display import print_result

RNG = np.random.default_rng(0)
X, Z, G = RNG.normal(size=600), RNG.normal(size=600), np.arange(600) % 12
DATA = {"x": X, "z": Z, "g": G, "arm": RNG.choice(["<a>", "b"], 600), "t": RNG.integers(1, 9, 600)}


def fitted(formula, y, **fields):
    return mixwell.sample({"formula": formula, **fields}, DATA | {"y": y}, seed=1, draws=100)


def texts(svg):
    return re.findall(r"<text[^>]*>([^<]*)", svg.decode())


@pytest.fixture(scope="module")
def counts():
    y = RNG.poisson(DATA["t"] * np.exp(0.5 * X + Z + 0.05 * G))
    return fitted("y ~ x + z + arm + offset(log(t)) + (1 + x | g)", y, family="negative_binomial")


def test_the_curve_from_few_rows_is_that_of_all(counts):
    drawn = curves(counts.model, counts.draws, "x", "arm", 1)
    exact = counts.effects("x", values=drawn.x[[0, 60, -1]], by="arm").predictions
    for middle, row in zip(drawn.bands[1, :, 0][:, [0, 60, -1]].ravel(), exact, strict=True):
        assert abs(middle - row.q50) < 0.5 * row.sd


@pytest.mark.parametrize("seed", range(3))
def test_so_it_is_where_the_groups_have_their_own_slopes(seed):
    rng = np.random.default_rng(seed)
    y = rng.poisson(DATA["t"] * np.exp(rng.normal(0.5, 0.3, 12)[G] * X + Z))
    fit = fitted("y ~ x + z + arm + offset(log(t)) + (1 + x | g)", y, family="poisson")
    test_the_curve_from_few_rows_is_that_of_all(fit)


def test_a_formulas_report_and_table_open_with_coefficients_and_end_with_groups(counts, capsys):
    page = counts.report()
    names = re.findall(r'<th scope="row">([^<]*)', page)
    scales = ["1|g_sigma", "x|g_sigma", "g_corr[1, x]", "alpha"]
    assert names[:9] == ["Intercept", "x", "z", "arm[b]", *scales, "1|g[0]"]
    assert re.findall(r'alt="The effect plot of (\w+)', page) == ["x", "z", "arm"]
    print_result(counts.result)
    lines = capsys.readouterr().out.splitlines()[1 : 1 + len(names)]
    assert all(line.startswith(name) for line, name in zip(lines, names, strict=True))


def test_each_parameters_formula_has_its_intercept_first():
    fit = fitted(["y ~ x + (1 | g)", "sigma ~ z"], X + Z, family="skew_normal")
    names = [row.name for row in in_reading_order(fit.result.summary, fit.result.model_text)]
    assert names[:6] == ["Intercept", "x", "sigma_Intercept", "sigma_z", "1|g_sigma", "alpha"]


def test_plots_use_the_outcomes_own_labels():
    levels = ["poor", "fair", "good"]
    y = np.array(levels)[np.digitize(X + RNG.logistic(size=600), [-1, 1])]
    fit = fitted("y ~ x + arm", y, family="ordinal", levels=levels)
    for kind, options in (("effect", {"of": "x", "by": "arm"}), ("effect", {}), ("predictive", {})):
        shown = texts(fit.plot(kind, format="svg", **options))
        assert set(levels) <= set(shown) and "y_rank" not in shown


def test_successes_are_plotted_as_shares_of_their_trials():
    fit = fitted("y | trials(t) ~ x", RNG.binomial(DATA["t"], expit(X)), family="binomial")
    drawn = curves(fit.model, fit.draws, "x", None, 1)
    exact = np.median(expit(fit["Intercept"] + fit["x"] * drawn.x[0]))
    assert drawn.bands[1, 0, 0, 0] == pytest.approx(exact) and drawn.data_y.max() == 1
    assert "Effect of x" in texts(fit.plot("effect", format="svg"))


def test_a_forest_sorts_a_long_vector_and_states_each_interval(counts):
    shown = texts(counts.plot("forest", "1|g", format="svg"))
    highest = np.median(counts["1|g"], axis=(0, 1)).argmax()
    assert next(text for text in shown if text.startswith("1|g[")) == f"1|g[{highest}]"
    assert sum(" to " in text for text in shown) == 12


@pytest.mark.parametrize(
    ("kind", "options", "words"),
    [
        ("effect", {"of": "w"}, "no predictor"),
        ("effect", {"of": "x", "by": "w"}, "no column"),
        ("trace", {"by": "g"}, "effect"),
    ],
)
def test_a_plot_that_cannot_be_made_says_why(counts, kind, options, words):
    with pytest.raises(InputError, match=words):
        counts.plot(kind, **options)
