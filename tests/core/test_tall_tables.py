"""Tall tables: equal rows evaluated once, and steps corrected on a subsample."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

import mixwell
from mixwell.compiler.equal_rows import merge_equal_rows
from mixwell.compiler.evaluate import evaluate
from mixwell.data import from_python
from mixwell.frontends.text.text_model import TextModel
from mixwell.inference.kernels import subsampling
from mixwell.model.tall.model import subsampled
from mixwell.numerics.density import log_density
from mixwell.schema.limits import Limits

ROWS = 12_000
rng = np.random.default_rng(0)
X, GROUP = rng.normal(size=ROWS), rng.integers(4, size=ROWS)
DATA = {
    "x": X,
    "g": GROUP,
    "arm": rng.integers(2, size=ROWS),
    "rare": (np.arange(ROWS) < 3).astype(int),
    "y": rng.binomial(1, expit(0.5 * X - 1)),
    "n": GROUP + 2,
    "k": rng.binomial(GROUP + 2, expit(0.3 * X)),
}
PRIORS = "param a ~ normal(0, 2)\nparam b ~ normal(0, 2)\n"


def plain(text, data=DATA):
    return TextModel(PRIORS + text, from_python(data, Limits()))


@pytest.mark.parametrize(
    ("text", "kinds"),
    [
        ("param u[g] ~ normal(0, exp(a))\ny ~ bernoulli_logit(b * arm + u[g])", 16),
        ("y ~ student_t(4, columns(arm, n) @ [a, b], 1)", 16),
        ("y ~ bernoulli_logit(a + b * x)", ROWS),
        (f"param e[{ROWS}] ~ normal(0, 1)\ny ~ bernoulli_logit(a + b * arm + e)", ROWS),
        (
            "y ~ bernoulli_logit(a + b * cumsum(arm) / 1000)",
            len(set(zip(DATA["y"], DATA["arm"].cumsum(), strict=True))),
        ),
    ],
)
@pytest.mark.parametrize("weighted", [False, True])
def test_equal_rows_give_the_sum_over_all_rows(text, kinds, weighted):
    model, weights = plain(text), rng.poisson(1, ROWS).astype(float) if weighted else np.ones(ROWS)
    space, position = model.space, np.linspace(-1, 1, model.dimension)
    *priors, rows = (node for term in space.terms for node in term.nodes)
    assert merge_equal_rows(rows, None)[0].size == kinds
    *prior, terms = evaluate(
        [*priors, rows], {space.position: position, space.centring: model.first_centring}
    )
    density = (model.weighted(weights) if weighted else model).density(model.first_centring, gradient=True)
    assert log_density(density, position)[0] == pytest.approx(sum(map(np.sum, prior)) + terms @ weights)


@pytest.mark.parametrize(
    "text",
    [
        "y ~ bernoulli_logit(a + b * x)",
        "param u[g] ~ normal(0, 1)\nk ~ binomial_logit(n, a * arm + b * (x + 3) + u[g])",
        "k ~ poisson_log(log(n) + columns(1 + 0 * x, x) @ [a, b])",
    ],
)
@pytest.mark.parametrize("weighted", [False, True])
def test_the_expansion_and_its_bounded_remainder_add_up_to_the_density(text, weighted):
    full = plain(text)
    full = full.weighted(rng.poisson(1, ROWS).astype(float)) if weighted else full
    exact, near = (model.density(np.empty(0), gradient=True) for model in (full, subsampled(full)))
    remainder = near.remainder
    for distance in (1, 30):
        offset = distance * rng.normal(size=full.dimension)
        position = remainder.centre + np.linalg.solve(remainder.whitening, offset)
        rests = np.array([subsampling._of_row(remainder, row, offset) for row in range(ROWS)])
        assert log_density(near, position)[0] + rests.sum() == pytest.approx(
            log_density(exact, position)[0], abs=1e-6
        )
        norm = np.linalg.norm(offset)
        bounds = np.diff(remainder.figures[2], prepend=0) * norm**3 * np.exp(remainder.longest * norm)
        assert (np.abs(rests) <= bounds + 1e-14).all()


@pytest.mark.parametrize(
    "text",
    [
        "y ~ bernoulli_logit(a + x + b * rare)",
        "y ~ bernoulli_logit(a + b * arm)",
        "y ~ bernoulli_logit(a * b * x)",
        "param c ~ cauchy(0, 1)\ny ~ bernoulli_logit(a + b * x + c * arm)",
    ],
)
def test_other_models_use_all_rows(text):
    model = plain(text)
    assert subsampled(model) is model


def test_the_correction_removes_the_expansions_bias(monkeypatch):
    """So few successes make the posterior skewed. Without the correction, its mean would be its mode."""
    data = {"x": 1 + X / 10, "y": (np.arange(ROWS) < 40).astype(int)}
    text = "param a ~ normal(0, 10)\ny ~ bernoulli_logit(a * x)"
    grid = np.linspace(-7.5, -4.5, 301)
    logs = np.array([-np.logaddexp(0, (1 - 2 * data["y"]) * a * data["x"]).sum() - a**2 / 200 for a in grid])
    weights = np.exp(logs - logs.max())

    def error():
        result = mixwell.sample(text, data, seed=1, draws=10_000).result
        assert "tall" in result.tuning.decisions[0].reason
        return abs(result.summary[0].mean - weights @ grid / weights.sum()) / result.summary[0].mcse_mean

    assert error() < 4
    monkeypatch.setattr("mixwell.model.tall.model.replace", _uncorrected)
    assert error() > 10


def test_a_step_and_its_way_back_are_kept_in_the_ratio_of_the_remainders():
    data = {"x": X, "y": (np.arange(ROWS) < 100).astype(int)}
    remainder = subsampled(plain("y ~ bernoulli_logit(a + b * x)", data))._remainder
    here, there, draws = np.array([0.5, -1.0]), np.array([3.5, 1.0]), np.random.default_rng(0)
    reach = sum(r**3 * np.exp(remainder.longest * r) for r in map(np.linalg.norm, (here, there)))
    gain = sum(
        subsampling._of_row(remainder, i, there) - subsampling._of_row(remainder, i, here)
        for i in range(ROWS)
    )
    forth, back = (
        np.mean([subsampling._accepts(remainder, *way, reach, draws) for _ in range(5000)])
        for way in ((here, there), (there, here))
    )
    se = np.sqrt(sum((1 - share) / share / 5000 for share in (forth, back)))
    assert abs(np.log(forth / back) - gain) < 4 * se < abs(gain) / 4


@pytest.mark.parametrize(("rows", "columns", "intercept"), [(30_000, 40, 0), (60_000, 8, -5)])
def test_many_coefficients_and_rare_outcomes_are_subsampled_and_right(rows, columns, intercept):
    draws = np.random.default_rng(1)
    x = draws.normal(size=(rows, columns))
    data = {"x": x, "y": draws.binomial(1, expit(intercept + x @ draws.normal(0, 0.1, columns)))}
    text = f"param a ~ normal(0, 5)\nparam b[{columns}] ~ normal(0, 1)\ny ~ bernoulli_logit(a + x @ b)"
    fast, full = (mixwell.sample(text, data, seed=1, method=name).result for name in ("auto", "rotation_hmc"))
    assert "tall" in fast.tuning.decisions[0].reason and fast.diagnostics.converged
    for one, other in zip(fast.summary, full.summary, strict=True):
        assert abs(one.mean - other.mean) < 4.5 * np.hypot(one.mcse_mean, other.mcse_mean)
        assert one.sd == pytest.approx(other.sd, rel=0.1)


def _uncorrected(density, cost, remainder):
    return replace(density, remainder=subsampling.NO_REMAINDER)


def test_a_far_start_and_bags():
    fit = mixwell.sample(
        PRIORS + "y ~ bernoulli_logit(a + b * x)", DATA, seed=1, init={"a": 9}, bagging={"bags": 3}
    )
    assert fit.converged
    assert [row.mean for row in fit.result.bagging.summary] == pytest.approx([-1, 0.5], abs=0.1)
