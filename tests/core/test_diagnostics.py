import dataclasses
import re
from pathlib import Path

import numpy as np
import pytest
from arviz_stats.base import array_stats
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from mixwell.analysis.diagnostics import summarise
from mixwell.engine.warnings import MESSAGES


def autoregressive(correlation, chains=4, length=1000, seed=0):
    noise = np.random.default_rng(seed).normal(size=(chains, length))
    return lfilter([1], [1, -correlation], noise)


def figures(column):
    return {name: value[0] for name, value in dataclasses.asdict(summarise(column[:, :, None])).items()}


def assert_matches_arviz(column):
    with np.errstate(all="ignore"):
        expected = {
            "mean": column.mean(),
            "sd": column.std(ddof=1),
            **dict(zip(("q5", "q50", "q95"), np.quantile(column, (0.05, 0.5, 0.95)), strict=True)),
            "mcse_mean": array_stats.mcse(column, method="mean"),
            "ess_bulk": array_stats.ess(column, method="bulk"),
            "ess_tail": array_stats.ess(column, method="tail", prob=(0.05, 0.95)),
        }
        if len(column) > 1:
            expected["r_hat"] = array_stats.rhat(column)
    ours = figures(column)
    assert {name: ours[name] for name in expected} == pytest.approx(
        {name: float(value) for name, value in expected.items()}, rel=1e-9, abs=1e-13
    )


COLUMNS = {
    "independent": autoregressive(0),
    "antithetic": autoregressive(-0.8),
    "slow": autoregressive(0.9),
    "slow enough for the FFT": autoregressive(0.998, length=20_000),
    "odd length": autoregressive(0.5, length=333),
    "one chain": autoregressive(0.5, chains=1),
    "heavy tails": autoregressive(0.3) / autoregressive(0, seed=1),
    "ties": autoregressive(0.7).round(1),
    "six values": np.digitize(autoregressive(0.3), [-2, -1.2, -0.7, -0.2, 0.5]).astype(float),
    "zero or one": (autoregressive(0.2) > 0.5).astype(float),
    "zero and one equally often": (autoregressive(0.2) > np.median(autoregressive(0.2))).astype(float),
    "one chain apart": autoregressive(0.2) + np.array([[0], [0], [0], [3]]),
    "one chain wider": autoregressive(0.2) * np.array([[1], [1], [1], [4]]),
}


@pytest.mark.parametrize("name", COLUMNS)
def test_figures_equal_arviz(name):
    assert_matches_arviz(COLUMNS[name])


@given(st.integers(1, 5), st.integers(4, 60), st.floats(-0.9, 0.99), st.integers(0, 1000))
def test_short_chains_equal_arviz(chains, length, correlation, seed):
    assert_matches_arviz(autoregressive(correlation, chains, length, seed))


@pytest.mark.parametrize("name", ["six values", "zero or one", "zero and one equally often"])
def test_a_discrete_variable_that_mixes_passes(name):
    ours = figures(COLUMNS[name])
    assert 400 < ours["ess_tail"] <= 4000
    assert ours["r_hat"] < 1.01


def test_columns_do_not_affect_each_other():
    draws = np.random.default_rng(0).normal(size=(3, 1001, 50)).cumsum(axis=1)
    draws[0, 0, 7], draws[:, :, 8] = np.nan, 2.0
    before = draws.copy()
    together = dataclasses.asdict(summarise(draws))
    for column in range(50):
        np.testing.assert_equal({k: v[column] for k, v in together.items()}, figures(draws[:, :, column]))
    np.testing.assert_array_equal(draws, before)


@pytest.mark.parametrize("scale", [1e-20, 1e-250, 1e250])
def test_scale_does_not_matter(scale):
    plain, scaled = figures(COLUMNS["slow"]), figures(COLUMNS["slow"] * scale)
    for name in ("ess_bulk", "ess_tail", "r_hat"):
        assert scaled[name] == pytest.approx(plain[name], rel=1e-5)
    for name in ("mean", "sd", "mcse_mean"):
        assert scaled[name] / scale == pytest.approx(plain[name])
    assert not scaled["constant"]


def test_one_chain_is_compared_with_itself():
    steady = autoregressive(0, chains=1)
    assert figures(steady)["r_hat"] < 1.01
    assert figures(steady + np.linspace(0, 3, 1000))["r_hat"] > 1.1


def test_chains_stuck_at_different_values_fail():
    ours = figures(np.arange(4.0)[:, None].repeat(1000, axis=1))
    assert ours["r_hat"] > 100
    assert ours["ess_bulk"] < 10
    assert not ours["constant"]


def test_a_constant_is_marked_and_has_no_diagnostics():
    ours = figures(np.full((4, 100), 0.1))
    assert (ours["constant"], ours["mean"], ours["q95"], ours["sd"], ours["mcse_mean"]) == (
        True,
        0.1,
        0.1,
        0,
        0,
    )
    assert np.isnan([ours["ess_bulk"], ours["ess_tail"], ours["r_hat"]]).all()


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("where", [np.s_[2, 50], np.s_[0, 0], np.s_[:]])
def test_a_draw_that_is_not_finite_never_passes(bad, where):
    column = autoregressive(0, length=101)
    column[where] = bad
    ours = figures(column)
    assert np.isnan([ours[name] for name in ("mean", "mcse_mean", "ess_bulk", "ess_tail", "r_hat")]).all()
    assert not ours["constant"]


@pytest.mark.parametrize("chains", [1, 4])
@pytest.mark.parametrize("length", [0, 1, 2, 3])
def test_very_short_chains_have_no_diagnostics(chains, length):
    column = np.random.default_rng(0).normal(size=(chains, length))
    ours = figures(column)
    assert np.isnan([ours["ess_bulk"], ours["ess_tail"], ours["r_hat"]]).all()
    assert ours["mean"] == pytest.approx(column.mean() if length else np.nan, nan_ok=True)
    assert not ours["constant"]


# These leave a job `succeeded`.
ADVISORY = {
    "few_divergences",
    "max_tree_depth",
    "low_e_bfmi",
    "undefined_density",
    "time_limit",
    "model_mismatch",
    # The front ends word these themselves.
    "aliased_coefficients",
    "undefined_generated",
}


def test_the_manual_explains_every_warning_in_the_right_table():
    page = (Path(__file__).parents[2] / "docs" / "diagnostics.md").read_text()
    tables = page.split("## Warnings")[1].split("\n## ")[0].split("| Code |")[1:]
    failing, advisory = (set(re.findall(r"^\| `(\w+)`", table, re.MULTILINE)) for table in tables)
    assert (failing, advisory) == (MESSAGES.keys() - ADVISORY, ADVISORY)
