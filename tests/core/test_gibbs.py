"""Whole numbers that cannot be summed out, against answers by enumeration."""

import numpy as np
import pytest

import mixwell
from benchmarks import whole_cases
from benchmarks.whole_numbers import WRONG, errors
from mixwell.data import from_python
from mixwell.errors import InputError
from mixwell.frontends.text.text_model import TextModel
from mixwell.inference.kernels import partners

RNG = np.random.default_rng(0)
X = RNG.normal(size=(80, 4))
DATA = {"X": X, "y": 2 * X[:, 0] + RNG.normal(size=80), "g": [0, 0, 1, 1]}
SELECTION = "param z[4] ~ bernoulli(0.1); param b[4] ~ normal(0, 1000); y ~ normal(X @ (z * b), 1)"


@pytest.mark.parametrize("kind", ["indicators", "spike and slab", "indicators of groups"])
def test_generated_posteriors_come_out_right(kind):
    made = whole_cases.KINDS[kind](np.random.default_rng(1))
    fit = mixwell.sample(made.model, made.data, seed=1, method="gibbs")
    assert fit.converged
    assert max(map(abs, errors(fit, made).values())) < WRONG


@pytest.mark.parametrize(
    ("statements", "owners"),
    [
        ("param b[4] ~ normal(0, 9); y ~ normal(X @ (z * b), s)", [0, 1, 2, 3]),
        ("param b[4] ~ normal(0, 9); y ~ normal(X @ ((1 - z[g]) * b), s)", [0, 0, 1, 1]),
        ("param b[4] ~ normal(0, where(z, 9, 0.1)); y ~ normal(X @ b, s)", [0, 1, 2, 3]),
        ("param b[4] ~ normal(0, 9); y ~ normal(X @ (z + b), s)", [-1] * 4),
    ],
)
def test_partners_are_found_however_they_are_written(statements, owners):
    model = TextModel(f"param z[4] ~ bernoulli(0.5); param s ~ gamma(2, 1); {statements}", from_python(DATA))
    density = model.density(model.first_centring, gradient=True)
    memory = partners.first_memory(density, np.arange(4), np.zeros(4), np.ones(4), np.zeros(9), 0)
    assert memory[partners.OWNER, 4:].tolist() == [partners.NONE, *owners]


def test_indicators_that_are_certain_pass_but_not_by_a_walk():
    fit = mixwell.sample(SELECTION, DATA, seed=1)
    assert fit.converged and fit.result.method == "gibbs"
    assert (fit["z"][..., 0] == 1).all() and fit["z"][..., 1:].mean() < 0.002
    assert fit["b"][..., 1].std() == pytest.approx(1000, rel=0.1)
    walk = mixwell.sample(SELECTION, DATA, seed=1, method="spectral_rwm", draws=2000)
    assert "stuck_parameter" in [warning.code for warning in walk.result.diagnostics.warnings]


@pytest.mark.parametrize("settings", [{}, {"chains": 1}, {"init": {"z": 0}}])
def test_whole_numbers_that_are_trapped_do_not_pass(settings):
    """All must agree, so no change of one or two is ever accepted."""
    text = "param z[8]: integer(0, 1); target += 50 * (z[1:] == z[:-1])"
    assert not mixwell.sample(text, seed=1, method="gibbs", draws=1000, **settings).converged


def test_bags_of_indicators():
    fit = mixwell.sample(SELECTION, DATA, seed=1, bagging={"bags": 2})
    assert fit.converged
    assert {row.name: row.mean for row in fit.result.bagging.summary}["b[0]"] == pytest.approx(2, abs=0.5)


@pytest.mark.parametrize(("text", "method"), [(SELECTION, "nuts"), ("param x ~ normal(0, 1)", "gibbs")])
def test_a_method_that_does_not_fit_is_refused(text, method):
    with pytest.raises(InputError, match="whole"):
        mixwell.sample(text, DATA, method=method)
