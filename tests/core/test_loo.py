import io
import json
import math
import tracemalloc
from pathlib import Path

import arviz as az
import numpy as np
import pytest
import xarray as xr
from scipy import stats
from scipy.special import logsumexp

import mixwell
from mixwell.analysis.export import export_draws
from mixwell.analysis.loo import compare, loo
from mixwell.analysis.psis import leave_one_out
from mixwell.errors import InputError
from mixwell.schema.outputs import Loo

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

EXAMPLES = Path(__file__).parents[2] / "examples"
MEAN = "param mu ~ normal(0, 10); y ~ normal(mu, 1)"
Y = np.random.default_rng(0).normal(1, 1, 30)


def loo_of(model, data, **options):
    fit = mixwell.sample(model, data, seed=1, **options)
    return loo(fit.model, fit.draws)


def arviz_psis(log_likelihood, efficiency):
    """ArviZ's own tail fit, under the name that it has in each major version."""
    if hasattr(az, "psislw"):
        weights, k = az.psislw(-log_likelihood, efficiency)
    else:
        from arviz_stats.base import array_stats

        weights, k = array_stats.psislw(log_likelihood, r_eff=efficiency)
    return logsumexp(weights + log_likelihood, axis=1), k


@pytest.mark.parametrize(("draws", "efficiency"), [(100, 1), (3600, 1), (3600, 0.25)])
def test_smoothing_equals_arviz(draws, efficiency):
    rng = np.random.default_rng(0)
    spreads = np.geomspace(1e-4, 3, 40)[:, None]
    log_likelihood = -0.5 * (rng.normal(size=(40, 1)) - spreads * rng.normal(size=(40, draws))) ** 2 - 800
    elpd, in_sample, k = leave_one_out(log_likelihood, efficiency)
    expected_elpd, expected_k = arviz_psis(log_likelihood, efficiency)
    assert k.min() < 0.3 < 1 < k.max()
    np.testing.assert_allclose(k, expected_k, atol=1e-7)
    np.testing.assert_allclose(elpd, expected_elpd, rtol=1e-11)
    np.testing.assert_allclose(in_sample, logsumexp(log_likelihood, axis=1) - math.log(draws))


def test_weights_that_underflow_give_an_alarm_and_a_finite_estimate():
    elpd, _, k = leave_one_out(-(np.random.default_rng(0).normal(0, [[30], [1000]], (2, 4000)) ** 2), 1)
    assert np.isfinite(elpd).all()
    assert (k > 1).all()


@pytest.mark.parametrize(
    ("options", "used"),
    [
        ({"draws": 5000}, [20_000]),
        ({"draws": 25_000, "method": "metropolis", "step_size": 0.08}, range(10_000, 25_000)),
    ],
)
def test_loo_equals_refitting_without_each_row(options, used):
    precision = len(Y) - 1 + 1 / 100
    exact = stats.norm.logpdf(Y, (Y.sum() - Y) / precision, math.sqrt(1 + 1 / precision))
    ours = loo_of(MEAN, {"y": Y}, **options)
    np.testing.assert_allclose(ours.pointwise.elpd, exact, atol=0.03)
    assert (ours.rows, ours.warnings) == (30, [])
    assert ours.draws in used
    assert ours.se == pytest.approx(math.sqrt(30) * exact.std(ddof=1), rel=0.02)
    assert "pointwise" not in ours.brief().model_dump()


@pytest.fixture(scope="module")
def skew():
    def fit(name):
        data = json.loads((EXAMPLES / name / "data.json").read_text())
        return mixwell.sample((EXAMPLES / name / "model.txt").read_text(), data, seed=1, draws=500)

    return {name: fit(f"skew_{name}") for name in ("linear", "quadratic")}


def test_arviz_opens_the_netcdf_and_its_summary_and_loo_match(skew, tmp_path):
    fit = skew["quadratic"]
    chunks = export_draws(
        fit.draws, format="netcdf", observed=fit.model.observed, pointwise=fit.model.pointwise()
    )
    content = b"".join(chunks)
    (tmp_path / "fit.nc").write_bytes(content)
    opened = az.from_netcdf(tmp_path / "fit.nc")
    assert xr.load_dataset(io.BytesIO(content), group="observed_data").y.shape == (1000,)
    assert opened.sample_stats["diverging"].dtype == bool
    summary = az.summary(opened, round_to="none")
    assert list(summary.index) == [row.name for row in fit.result.summary]
    for field in ("mean", "sd", "mcse_mean", "ess_bulk", "r_hat"):
        np.testing.assert_allclose(
            summary[field], [getattr(row, field) for row in fit.result.summary], rtol=1e-6
        )
    # Version 1 of ArviZ rounds the tail's length down, not up. This efficiency gives it our length.
    count = 4 * fit.result.draws
    efficiency = np.mean([(row.sd / row.mcse_mean) ** 2 for row in fit.result.summary]) / count
    tail = math.ceil(3 * math.sqrt(count / efficiency))
    options = {} if hasattr(az, "psislw") else {"reff": 9 * count / (tail + 0.5) ** 2}
    ours, theirs = loo(fit.model, fit.draws), az.loo(opened, pointwise=True, **options)
    elpd, p_loo = (theirs.elpd_loo, theirs.p_loo) if hasattr(theirs, "elpd_loo") else (theirs.elpd, theirs.p)
    # Before version 1, ArviZ divided the variance by n and not n - 1.
    rows = len(ours.pointwise.elpd)
    se = theirs.se * math.sqrt(rows / (rows - 1)) if hasattr(theirs, "elpd_loo") else theirs.se
    assert (ours.elpd, ours.se, ours.p_loo) == pytest.approx((elpd, se, p_loo), abs=0.01)
    # A rejection repeats a draw, and the versions differ on whether a tie at the tail's start is in it.
    (terms,) = opened.log_likelihood.data_vars.values()
    lowest = np.sort(terms.values.reshape(count, rows), axis=0)
    untied = lowest[tail - 1] < lowest[tail]
    assert untied.mean() > 0.5
    np.testing.assert_allclose(np.array(ours.pointwise.pareto_k)[untied], theirs.pareto_k[untied], atol=1e-6)


def test_the_true_model_ranks_first(skew):
    fits = {
        name: Loo.model_validate_json(loo(f.model, f.draws).model_dump_json()) for name, f in skew.items()
    }
    comparison = compare(fits)
    best, other = comparison.ranking
    assert (best.job, best.elpd_diff, best.se_diff, comparison.warnings) == ("quadratic", 0, 0, [])
    differences = np.subtract(fits["linear"].pointwise.elpd, fits["quadratic"].pointwise.elpd)
    assert (other.elpd_diff, other.se_diff) == pytest.approx(
        (differences.sum(), differences.std(ddof=1) * 1000**0.5)
    )
    assert other.elpd_diff < -10 * other.se_diff


def test_models_that_predict_alike_have_no_clear_winner():
    comparison = compare({"a": loo_of(MEAN, {"y": Y}), "b": loo_of(MEAN.replace("10", "5"), {"y": Y})})
    assert [warning.code for warning in comparison.warnings] == ["no_clear_winner"]


@pytest.mark.parametrize("other", [Y[:-1], Y[::-1], Y * 2], ids=["fewer", "reordered", "rescaled"])
def test_different_observations_are_refused(other):
    with pytest.raises(InputError, match="same observations"):
        compare({"a": loo_of(MEAN, {"y": Y}), "b": loo_of(MEAN, {"y": other})})


def test_a_row_whose_likelihood_is_constant_gives_no_alarm():
    ours = loo_of("param b ~ normal(0, 10); y ~ normal(b * x, 1)", {"y": Y, "x": [0.0] + [1.0] * 29})
    assert ours.pointwise.pareto_k[0] is None
    assert ours.pointwise.elpd[0] == pytest.approx(stats.norm.logpdf(Y[0]))
    assert (ours.pareto_k.above_threshold, ours.warnings) == (0, [])


def test_a_discrete_parameter_gives_no_alarm():
    ours = loo_of("param k: integer(0, 3); y ~ normal(0.8 + k / 10, 1)", {"y": Y})
    assert (ours.pareto_k.above_threshold, ours.warnings) == (0, [])


def test_an_outlier_is_named_by_its_row_in_the_data_as_sent():
    ours = loo_of(MEAN, {"y": [None, *Y[:5], None, 60.0, *Y[5:10]]}, missing="drop")
    assert ours.pareto_k.worst_rows[0] == 7
    assert ours.rows == 11
    assert [warning.code for warning in ours.warnings] == ["high_pareto_k"]


def test_censored_rows_count_like_any_other():
    model = "param mu ~ normal(0, 10); y ~ censored(normal(mu, 1), right=cut)"
    fit = mixwell.sample(model, {"y": np.minimum(Y, 1.2), "cut": Y > 1.2}, seed=1)
    mu = fit["mu"].ravel()
    terms = np.where(Y[:, None] > 1.2, stats.norm.logsf(1.2, mu), stats.norm.logpdf(Y[:, None], mu))
    np.testing.assert_allclose(loo(fit.model, fit.draws).pointwise.elpd, arviz_psis(terms, 1)[0], atol=0.005)


def test_chains_that_have_not_mixed_are_flagged():
    ours = loo_of(MEAN, {"y": Y}, method="metropolis", step_size=1e-3, draws=100, warmup=0)
    assert "chains_not_mixed" in [warning.code for warning in ours.warnings]


def test_what_loo_cannot_do_is_refused():
    with pytest.raises(InputError, match="at least 25 draws"):
        loo_of(MEAN, {"y": Y}, draws=2)
    with pytest.raises(InputError, match="observ"):
        loo_of("param mu ~ normal(0, 1)", None)


def test_memory_stays_level_as_rows_grow():
    fit = mixwell.sample(MEAN, {"y": np.random.default_rng(0).normal(size=5000)}, seed=1, draws=1000)
    tracemalloc.start()
    loo(fit.model, fit.draws)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5000 * 4000 * 8 / 10


@pytest.mark.parametrize(
    "model",
    [
        {"formula": "y ~ x + (x | g)", "family": "student_t"},
        {"formula": "k ~ x + C(g)", "family": "ordinal"},
        "param n ~ poisson(3); param a; k ~ poisson(n + 1); y ~ normal(a * x, 1)",
    ],
)
def test_machine_code_and_a_choice_of_rows_give_the_same_log_likelihood(model, monkeypatch):
    from mixwell.model.rows import native_terms, pointwise

    rng = np.random.default_rng(0)
    data = {
        "x": rng.normal(size=61),
        "y": rng.normal(size=61),
        "g": np.arange(61) % 5,
        "k": np.arange(61) % 3,
    }
    fit = mixwell.sample(model, data, seed=1, draws=50, warmup=50)
    rows, values = fit.model.pointwise(), np.concatenate(fit.draws.array("posterior"))
    exact = rows.log_likelihood(values, 0, 61)
    monkeypatch.setattr(pointwise, "_WORTH_COMPILING", 0)
    for block_values in (200 * 25, 1):
        monkeypatch.setattr(native_terms, "_BLOCK_VALUES", block_values)
        np.testing.assert_allclose(np.vstack([b.copy() for b in rows.by_row(values, 8)]).T, exact, rtol=1e-10)
    for chosen in ([60, 3, 4], [7]):
        some = rows.only(np.array(chosen))
        np.testing.assert_allclose(some.log_likelihood(values, 0, len(chosen)), exact[:, chosen])
