import io
import json
from pathlib import Path
from typing import get_args
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pytest
from PIL import Image
from scipy import stats

import mixwell
from mixwell.analysis.plots import mixing, plot, posterior, predictive, proposals
from mixwell.analysis.plots.panels import ORANGE, RED, style
from mixwell.analysis.plots.source import PlotSource
from mixwell.errors import InputError
from mixwell.schema.outputs import PlotKind

DARK_ROOM = Path(__file__).parents[2] / "examples" / "dark_room"
NAME = r"$\bad{$<b>&男"
X = np.linspace(-2, 2, 200)
Y = X**2 + np.random.default_rng(0).normal(0, 0.3, 200)


def parts(fit):
    return {"model": fit.model, "data": fit.data, "result": fit.result, "draws": fit.draws}


def texts(kind, fit, **options):
    svg = ElementTree.fromstring(plot(kind, format="svg", **parts(fit), **options))
    return [text.text for text in svg.iter("{http://www.w3.org/2000/svg}text")]


def panels(draw, fit, **options):
    with style():
        return draw(PlotSource(**parts(fit), **options)).figure.axes


def points(axes, colour):
    (line,) = (line for line in axes.lines if line.get_color() == colour)
    return line.get_data()


@pytest.fixture(scope="module")
def walk():
    """A straight line through a parabola, fitted so that it can give every plot."""
    model = f"param `{NAME}` ~ normal(0, 5); param s ~ half_normal(2); y ~ normal(`{NAME}` + 0 * x, s)"
    data = {"x": X, "y": Y, "side": np.where(X < 0, "$l\x01ft$", "right").tolist(), "Z": np.c_[X, -X], "n": 3}
    options = {"method": "spectral_rwm", "draws": 3000, "keep_proposals": True, "bagging": {"bags": 3}}
    return mixwell.sample(model, data, seed=1, **options)


@pytest.fixture(scope="module")
def dark_room():
    data = json.loads((DARK_ROOM / "data.json").read_text())
    options = {"method": "metropolis", "step_size": 2, "draws": 2000, "keep_proposals": True}
    return mixwell.sample((DARK_ROOM / "model.txt").read_text(), data, seed=1, **options)


@pytest.mark.parametrize("kind", get_args(PlotKind))
def test_every_plot_in_both_formats_with_names_as_text(walk, kind):
    image = Image.open(io.BytesIO(plot(kind, **parts(walk))))
    assert (image.format, image.width) == ("PNG", 1200)
    assert np.array(image.convert("L")).std() > 10
    assert {"adaptation": "Spectrum", "predictive": "y", "effect": "x"}.get(kind, NAME) in texts(kind, walk)


def test_matplotlibs_settings_are_neither_used_nor_changed(walk):
    plain = plot("adaptation", format="svg", **parts(walk))
    with mpl.rc_context({"axes.facecolor": "black", "text.usetex": True}):
        before = mpl.rcParams.copy()
        assert plot("adaptation", format="svg", **parts(walk)) == plain
        assert all(mpl.rcParams[key] == before[key] for key in before if key != "backend")


def test_the_exact_target_of_a_discrete_model(dark_room):
    (axes,) = panels(posterior.histogram, dark_room)
    outcomes, target = axes.lines[0].get_data()
    weights = dark_room.data["weights"].numbers()
    assert list(outcomes) == list(range(6))
    np.testing.assert_allclose(target, weights, atol=1e-3)
    np.testing.assert_allclose([bar.get_height() for bar in axes.patches], weights, atol=0.04)


def test_the_exact_target_is_on_the_parameters_own_scale():
    (axes,) = panels(posterior.histogram, mixwell.sample("param r ~ gamma(3, 2e-6)", seed=1))
    x, density = axes.lines[0].get_data()
    np.testing.assert_allclose(density, stats.gamma.pdf(x, 3, scale=5e5), rtol=0.01)


def test_the_exact_target_shows_a_mode_that_the_draws_missed():
    model = "param x ~ mixture([0.5, 0.5], normal(0, 1), normal(30, 1))"
    fit = mixwell.sample(model, method="metropolis", step_size=1, init={"x": 0}, draws=500, seed=1)
    x, density = panels(posterior.histogram, fit)[0].lines[0].get_data()
    assert fit["x"].max() < 10
    assert density[x > 20].max() == pytest.approx(0.2, abs=0.005)


def test_steps_shows_the_stored_verdicts(dark_room):
    (axes,) = panels(proposals.steps, dark_room)
    path, accepted, rejected, outside = (dict(zip(*line.get_data(), strict=True)) for line in axes.lines)
    draws = dark_room["outcome"][0]
    assert len(accepted | rejected | outside) == 20
    assert all(path[step] == draws[step] == value for step, value in accepted.items())
    assert all(path[step] == draws[step] != value and 0 <= value <= 5 for step, value in rejected.items())
    assert all(path[step] == draws[step] and not 0 <= value <= 5 for step, value in outside.items())
    assert min(len(accepted), len(rejected | outside)) >= 4


def test_a_long_trace_keeps_its_extremes_and_shows_rejections(walk):
    axes = panels(mixing.trace, walk)[1]
    for line, chain in zip(axes.lines, walk["s"], strict=False):
        y = line.get_ydata()
        assert (len(y) <= 1000, y.min(), y.max()) == (True, chain.min(), chain.max())
    assert points(axes, ORANGE)[1].std() > 1.5 * walk["s"].std()


def test_pairs_marks_divergences():
    model = "param v ~ normal(0, 1); param x ~ normal(0, 1); target += -1e9 * maximum(v - 2, 0)^2"
    fit = mixwell.sample(model, method="nuts", draws=200, seed=1)
    diverging = PlotSource(**parts(fit)).load_named("sample_stats", ["diverging"])[0] == 1
    assert 0 < diverging.sum() <= 500
    np.testing.assert_array_equal(points(panels(posterior.pairs, fit)[1], RED)[0], fit["v"][diverging])


def test_residuals_expose_a_wrong_model(walk):
    x, means = points(panels(predictive.predictive, walk, against="Z[0]")[1], ORANGE)
    np.testing.assert_allclose(means, x**2 - Y.mean(), atol=0.35)
    assert "$l<U+0001>ft$" in texts("predictive", walk, against="side")


def test_censoring_does_not_make_a_right_model_look_wrong():
    x = np.linspace(-2, 2, 2000)
    y = x + np.random.default_rng(0).normal(size=2000)
    data = {"x": x, "y": y.clip(-1, 0.5), "low": y < -1, "high": y > 0.5}
    model = "param b ~ normal(0, 5); y ~ censored(normal(b * x, 1), left=low, right=high)"
    _, means = points(panels(predictive.predictive, mixwell.sample(model, data, seed=1))[1], ORANGE)
    assert np.abs(means).max() < 0.35  # 3.5 standard errors. The bounds themselves would give over 1.


def test_intervals_and_weights_do_not_make_a_right_model_look_wrong():
    y = np.random.default_rng(0).normal(size=2000)
    # A negative value stands for three, and is known only to lie in a wide interval.
    y = y[(y > 0) | (np.arange(2000) % 3 == 0)]
    data = {"y": np.where(y > 0, y, -9), "low": y <= 0, "x": np.arange(len(y))}
    model = "param b ~ normal(0, 5); y ~ weighted(censored(normal(b, 1), interval=low, upper=0), 1 + 2 * low)"
    fit = mixwell.sample(model, data, seed=1)
    _, means = points(panels(predictive.predictive, fit, against="x")[1], ORANGE)
    assert abs(np.mean(means)) < 0.15  # Without the weights it would be 0.4.
    assert fit.loo().r_squared is None


def test_residuals_stay_with_their_rows_when_some_are_dropped():
    data = {"y": [None, 1, 2, None, 9], "t": [10, 20, 30, 40, 50]}
    fit = mixwell.sample("param m ~ normal(4, 0.001); y ~ normal(m, 1)", data, missing="drop", seed=1)
    drawn = points(panels(predictive.predictive, fit, against="t")[1], ORANGE)
    np.testing.assert_allclose(drawn, [[20, 30, 50], [-3, -2, 5]], atol=0.01)


def test_of_many_variables_the_scalars_and_the_worst_elements_are_shown():
    model = "param a[1000] ~ normal(0, 1); param z ~ normal(0, 1); param `.h` ~ normal(0, 1)"
    source = PlotSource(**parts(fit := mixwell.sample(model, draws=50, seed=1)))
    shown = source.scalars_to_show(4)
    worst = sorted(fit.result.summary[:1000], key=lambda row: row.ess_bulk)[:3]
    assert {scalar.name for scalar in shown.scalars} == {"z", *(row.name for row in worst)}
    assert "4 of 1,001" in shown.note
    assert [axes.get_title("left") for axes in panels(mixing.rank, fit, variables=[".h", "a[7]"])] == [
        ".h",
        "a[7]",
    ]


@pytest.mark.parametrize("draws", [1, 30])
@pytest.mark.parametrize("kind", ["trace", "histogram", "pairs", "rank", "autocorrelation"])
def test_degenerate_draws_still_plot(kind, draws):
    model = "param x ~ normal(0, 1); report fixed = 1e-20 + 0 * x; report never = log(-abs(x))"
    model += "; report huge = 1e200 + 0 * x; report coarse = 1e16 + x; report tiny = 1e-310 * x"
    assert {"fixed", "never", "coarse", "tiny"} <= set(
        texts(
            kind,
            mixwell.sample(model, draws=draws, chains=1, seed=1),
            variables=["fixed", "never", "huge", "coarse", "tiny"],
        )
    )


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("trace", {"variables": ["ss"]}, "Did you mean 's'"),
        ("predictive", {"against": "sides"}, "Did you mean 'side'"),
        ("predictive", {"against": "n"}, "each of the 200 rows"),
        ("predictive", {"against": "Z"}, r"as in Z\[1\]"),
        ("predictive", {"against": "Z[2]"}, r"shape \(200, 2\)"),
    ],
)
def test_a_bad_choice_is_refused(walk, kind, options, message):
    with pytest.raises(InputError, match=message):
        plot(kind, **parts(walk), **options)


@pytest.mark.parametrize(
    ("kind", "message"), [("steps", "keep_proposals"), ("bagging", "bagging"), ("predictive", "observ")]
)
def test_a_plot_that_the_job_cannot_give_is_refused(kind, message):
    with pytest.raises(InputError, match=message):
        plot(kind, **parts(mixwell.sample("param x ~ normal(0, 1)", seed=1)))


def test_a_count_with_a_long_tail_keeps_a_bar_for_each_value():
    y = np.array([0] * 140 + [1] * 30 + [2] * 20 + list(range(3, 12)) + [900])
    fit = mixwell.sample("param r ~ gamma(2, 1); y ~ poisson(r)", {"y": y}, draws=100, seed=1)
    axes = panels(predictive.predictive, fit)[0]
    rows = {round(bar.get_center()[0]): round(200 * bar.get_height()) for bar in axes.patches}
    assert [rows[value] for value in (0, 1, 2, 3, max(rows))] == [140, 30, 20, 1, 1]
    assert axes.xaxis.get_major_formatter().seq[-1] == f"≥{max(rows)}"


def test_zeros_stay_apart_among_counts_too_spread_for_bars():
    y = np.r_[np.zeros(20), np.arange(1, 8000, 100)]
    fit = mixwell.sample("param r ~ normal(0, 10); y ~ poisson_log(r)", {"y": y}, draws=100, seed=1)
    x, density = panels(predictive.predictive, fit)[0].lines[-1].get_data()
    assert (x[0], density[0]) == (0, 0.2)


def test_unordered_categories_have_no_residuals():
    fit = mixwell.sample("param p[3]: simplex; y ~ categorical(p)", {"y": [0, 2, 2, 1]}, draws=20, seed=1)
    (axes,) = panels(predictive.predictive, fit)
    assert [bar.get_height() for bar in axes.patches] == [0.25, 0.25, 0.5]


def test_ticks_are_labelled_and_spines_lie_at_the_edges(walk):
    assert {"−2", "0", "2", "x"} <= set(texts("predictive", walk, against="x"))
    _, axes = panels(predictive.predictive, walk, against="x")
    for side in ("left", "bottom"):
        spine = axes.spines[side]
        corner = spine.get_transform().transform(spine.get_path().vertices)[0]
        np.testing.assert_allclose(corner[int(side == "bottom")], axes.bbox.p0[int(side == "bottom")])
