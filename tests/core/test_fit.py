import arviz as az
import numpy as np
import pandas as pd
import pytest

import mixwell
from mixwell.errors import InputError

RNG = np.random.default_rng(0)
X = RNG.normal(size=40)


@pytest.fixture(scope="module")
def fit():
    return mixwell.sample({"formula": "y ~ `<b>`"}, {"<b>": X, "y": X + RNG.normal(size=40)}, seed=1)


def test_predict_takes_data_as_sample_does(fit):
    columns = {"<b>": [1.0, 2.0]}
    assert fit.predict(columns) == fit.predict(pd.DataFrame(columns)) == fit.predict([{"<b>": 1}, {"<b>": 2}])
    assert fit.predict() == fit.predict({"<b>": X})


def test_arviz_gets_the_draws_and_agrees_on_loo(fit):
    opened = fit.to_arviz()
    assert (opened.posterior["sigma"].values == fit["sigma"]).all()
    assert az.loo(opened).elpd_loo == pytest.approx(fit.loo().elpd, abs=0.01)
    assert "log_likelihood" not in fit.to_arviz(log_likelihood=False)


def test_arviz_gets_a_model_without_observations():
    fit = mixwell.sample("param a ~ normal(0, 1)", seed=1)
    assert "log_likelihood" not in fit.to_arviz()
    with pytest.raises(InputError, match="observation"):
        fit.to_arviz(log_likelihood=True)


def test_a_plot_is_written_in_the_format_of_its_path(fit, tmp_path):
    image = fit.plot("trace", "sigma", path=tmp_path / "trace.svg")
    assert image == (tmp_path / "trace.svg").read_bytes() and "<svg" in image._repr_svg_()
    assert fit.plot("trace", ["sigma"])._repr_png_().startswith(b"\x89PNG")
    with pytest.raises(InputError, match="png or svg"):
        fit.plot("trace", path=tmp_path / "trace.gif")


def test_a_notebook_shows_names_as_text(fit, tmp_path):
    shown = fit._repr_html_()
    assert "Converged" in shown and "&lt;b&gt;" in shown and "<b>" not in shown
    page = fit.report(tmp_path / "report.html")
    assert page == (tmp_path / "report.html").read_text() and page._repr_html_().count("<") == 2
