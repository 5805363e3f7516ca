"""With no settings, a fit is right or does not converge."""

import numpy as np
import pytest
from scipy import stats

import mixwell
from benchmarks.agreement import disagreements, load_case
from benchmarks.hard import UNTRUSTWORTHY, hierarchical_logistic
from mixwell.analysis.diagnostics import summarise
from mixwell.errors import SamplingError

CASES = ["ar5", "dark_room", "diamonds", "eight_schools", "eight_schools_centred", "gauss_mixture"]
CASES += ["kidiq", "logit", "radon", "skew_linear", "skew_quadratic"]


def codes(fit):
    return {warning.code for warning in fit.result.diagnostics.warnings}


def assert_mean(draws, exact):
    found = summarise(draws[..., None].astype(float))
    assert abs(found.mean[0] - exact) < 4 * found.mcse_mean[0]


@pytest.mark.cases
@pytest.mark.parametrize("name", CASES)
def test_reference_cases(cases, name):
    case = load_case(cases / name)
    fit = mixwell.sample(case.model, case.data, seed=1)
    assert fit.converged
    assert not disagreements(fit.result.summary, case.reference)


@pytest.mark.parametrize("name", UNTRUSTWORTHY)
def test_what_cannot_be_trusted_does_not_converge_and_ends_early(name):
    model, data, code = UNTRUSTWORTHY[name]
    fit = mixwell.sample(model, data, seed=1)
    assert not fit.converged and code in codes(fit)
    assert fit.result.draws <= 20_000


@pytest.mark.parametrize(
    "curve", ["1 / (1 + (dose / half)^slope)", "inv_logit(-slope * (log(dose) - log(half)))"]
)
def test_a_dose_of_zero_is_no_wall(curve):
    dose = np.repeat([0, 0.1, 0.3, 1, 3, 10, 30], 4)
    data = {"dose": dose, "y": 1 / (1 + (dose / 2) ** 0.7) + np.random.default_rng(0).normal(0, 0.03, 28)}
    model = f"param half ~ lognormal(0, 2); param slope ~ lognormal(0, 1); y ~ normal({curve}, 0.03)"
    fit = mixwell.sample(model, data, seed=1)
    assert fit.converged and abs(fit["slope"].mean() - 0.7) < 3 * fit["slope"].std()


@pytest.mark.parametrize("method", ["auto", "metropolis"])
def test_an_init_of_no_density_fails(method):
    with pytest.raises(SamplingError, match="at `init`"):
        mixwell.sample("param x; target += log(x) - x", init={"x": -1}, method=method, seed=1)


def test_modes_that_overlap_get_their_weights():
    fit = mixwell.sample("param x ~ mixture([0.3, 0.7], normal(-2, 1), normal(2, 1))", seed=1)
    assert fit.converged
    assert_mean(fit["x"], 0.8)


def test_neals_funnel():
    fit = mixwell.sample("param v ~ normal(0, 3); param x[9] ~ normal(0, exp(v / 2))", seed=1)
    assert fit.converged
    assert_mean(fit["v"] < -5, stats.norm.cdf(-5 / 3))


def test_a_hierarchical_logistic_regression_of_1000_parameters():
    model, data, truth = hierarchical_logistic(997, 10)
    fit = mixwell.sample(model, data, seed=1)
    assert fit.converged and fit.model.dimension == 1000
    for name, value in truth.items():
        assert abs(fit[name].mean() - value) < 4 * fit[name].std()


@pytest.mark.parametrize(("rows", "low", "high"), [(1, 0, 0.5), (400, 0.9, 1)])
def test_rich_groups_are_centred_and_sparse_ones_are_not(rows, low, high):
    """Under a normal likelihood the effects would be integrated out."""
    rng = np.random.default_rng(1)
    g = np.repeat(np.arange(30), rows)
    data = {"g": g, "y": rng.normal(0, 0.5, 30)[g] + rng.normal(size=len(g))}
    fit = mixwell.sample(
        "param tau ~ half_normal(1); param a[g] ~ normal(0, tau); y ~ student_t(30, a[g], 1)", data, seed=1
    )
    assert fit.converged and low <= fit.result.tuning.centring["a"] <= high


@pytest.mark.parametrize("method", ["auto", "spectral_rwm"])
@pytest.mark.parametrize(("mean", "sd"), [(1e5, 2.5e4), (1e5, 1), (0, 1e-6), (-3e9, 1e8)])
def test_scale_does_not_matter(mean, sd, method):
    fit = mixwell.sample(f"param mu ~ normal({mean}, {sd}); param z ~ normal(0, 1)", method=method, seed=1)
    assert fit.converged
    assert_mean(fit["mu"], mean)
    assert_mean((fit["mu"] - mean) ** 2, sd**2)


def test_an_sd_of_1e_minus_20():
    fit = mixwell.sample("param mu ~ normal(0, 1e-20)", seed=1)
    assert fit.converged
    assert_mean(fit["mu"] ** 2, 1e-40)


def test_scales_that_differ_by_twenty_orders():
    fit = mixwell.sample(
        "param a ~ normal(0, 1e-17); param b ~ normal(50, 1e3); param s ~ lognormal(-20, 1)", seed=1
    )
    assert fit.converged
    assert_mean(fit["a"] ** 2, 1e-34)


def test_a_mode_that_its_chain_leaves_is_no_alarm():
    """Nested groups have a second, shallow mode where the outer sd is near 0."""
    rng = np.random.default_rng(0)
    a, b = np.divmod(np.arange(300) // 5, 4)
    for seed in range(6):
        y = rng.normal(size=15)[a] + rng.normal(size=60)[4 * a + b] + rng.normal(size=300)
        assert mixwell.sample({"formula": "y ~ (1 | a/b)"}, {"y": y, "a": a, "b": b}, seed=seed).converged


def test_a_poisson_predictor_near_ten_thousand():
    rng = np.random.default_rng(1)
    x = rng.normal(size=200)
    y = rng.poisson(np.exp(1 + 0.3 * x))
    model = "param a; param b; y ~ poisson_log(a + b * x)"
    far, near = (mixwell.sample(model, {"x": x + shift, "y": y}, seed=1) for shift in (1e4, 0))
    assert far.converged and near.converged
    slope = near.result.summary[1]
    assert not disagreements(
        far.result.summary, {"b": {"mean": slope.mean, "sd": slope.sd, "mcse": slope.mcse_mean}}
    )


def test_a_wall_that_was_not_declared_is_left_to_a_walk():
    fit = mixwell.sample("param x; target += 0.1 * log(x) - x", seed=1)
    assert fit.converged and fit.result.method == "spectral_rwm"
    assert_mean(fit["x"], 1.1)


def test_a_kink_is_not_taken_for_a_narrow_mode():
    fit = mixwell.sample("param x[3] ~ double_exponential(0, 1)", seed=1)
    assert fit.converged
    assert_mean(fit["x"][..., 0] ** 2, 2)


def test_sampling_goes_on_to_the_target():
    fit = mixwell.sample("param x[3] ~ normal(0, 1)", target_ess=20_000, seed=1)
    assert fit.converged and fit.result.diagnostics.min_ess_tail >= 20_000


def test_constants_are_no_alarm_but_a_stuck_parameter_is():
    model = "param L[2, 2]: cholesky_corr ~ lkj_corr_cholesky(2); report one = 0 * L[1, 0] + 1"
    assert mixwell.sample(model, seed=1).converged
    stuck = mixwell.sample(
        "param x ~ normal(0, 1)", method="metropolis", step_size=1e12, init={"x": 0}, seed=1
    )
    assert not stuck.converged and "stuck_parameter" in codes(stuck)


def test_a_change_point():
    t = np.arange(100)
    data = {"t": t, "y": np.random.default_rng(1).poisson(np.where(t < 40, 3, 1))}
    fit = mixwell.sample("param k: integer(1, 99); y ~ poisson(where(t < k, 3, 1))", data, seed=1)
    lp = np.cumsum(stats.poisson.logpmf(data["y"], 3) - stats.poisson.logpmf(data["y"], 1))[:99]
    assert fit.converged
    assert_mean(fit["k"], np.average(t[1:], weights=np.exp(lp - lp.max())))


def test_a_log_probability_may_be_minus_infinity_always_but_not_sometimes():
    program = """parameters { real x; } transformed parameters { real lp = %s ? negative_infinity() : x; }
    model { x ~ std_normal(); }"""
    assert mixwell.sample({"stan": program % "1"}, seed=1).converged
    fit = mixwell.sample({"stan": program % "x < 2"}, seed=1)
    assert "not_finite" in codes(fit) and not fit.converged and fit.result.tuning.restarts == 0


def test_a_reported_nan_never_passes():
    fit = mixwell.sample("param x ~ normal(0, 1); report root = sqrt(x)", seed=1)
    assert not fit.converged and "not_finite" in codes(fit)


@pytest.mark.parametrize("seed", range(12))
def test_no_start_names_the_statement_and_the_row(seed):
    model = "param p ~ beta(1, 1)\ny ~ uniform(0, p)"
    with pytest.raises(SamplingError) as failure:
        mixwell.sample(model, {"y": [0.1, 0.99, 7.0]}, seed=seed)
    problem = failure.value.problems[0]
    assert (problem.line, problem.row) == (2, 2)


def test_chains_do_not_start_at_the_tip_of_a_funnel():
    """As the noise goes to 0 and the path to the data, this density grows without bound but holds no mass."""
    rng = np.random.default_rng(3)
    y = np.cumsum(rng.normal(0, 0.3, 100)) + rng.normal(0, 0.5, 100)
    model = """
    param drift ~ half_normal(1)
    param noise ~ half_normal(1)
    param path[100]
    target += normal_lpdf(path[1:], path[:-1], drift)
    y ~ normal(path, noise)
    """
    fit = mixwell.sample(model, {"y": y}, seed=1)
    assert fit.converged and 0.3 < fit["noise"].mean() < 0.7
