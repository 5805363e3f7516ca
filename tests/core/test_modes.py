"""Separate modes are found, crossed and weighed, or the fit does not converge."""

import numpy as np
import pytest
from scipy import stats

import mixwell
from benchmarks.agreement import EXACT_CASES, disagreements, load_case
from benchmarks.generated_cases import KINDS
from benchmarks.hard import SEPARATE_MODES
from mixwell.analysis.diagnostics import summarise
from mixwell.data import from_python
from mixwell.engine.stages.search import effort, mode_set
from mixwell.frontends.stan.language.shape import shape_of
from mixwell.frontends.stan.language.source import Source
from mixwell.frontends.text.text_model import TextModel
from mixwell.model.form import Shape

FAR_APART = "param x ~ mixture([0.1, 0.9], normal(0, 0.5), normal(60, 0.5))"


def codes(fit):
    return {warning.code for warning in fit.result.diagnostics.warnings}


def errors_in_mcse(series, exact):
    found = summarise(np.stack(series, axis=-1).astype(float))
    return np.abs(found.mean - exact) / found.mcse_mean


@pytest.mark.parametrize("name", SEPARATE_MODES)
def test_separate_modes_are_weighed(name):
    model, data, reference = SEPARATE_MODES[name]
    fit = mixwell.sample(model, data, seed=1)
    assert fit.converged and not disagreements(fit.result.summary, reference)


def test_the_result_lists_the_modes():
    model = "param x ~ mixture([0.3, 0.7], normal(-20, 1), normal(20, 2)); param b[2] ~ normal(3, 1)"
    heavy, light = mixwell.sample(model, seed=1).result.modes
    assert (heavy.weight, light.weight) == pytest.approx((0.7, 0.3), abs=0.04)
    assert (heavy.location["x"], light.location["x"]) == pytest.approx((20, -20), abs=0.01)
    assert light.location["b"] == pytest.approx([3, 3], abs=0.01)


@pytest.mark.parametrize("method", ["nuts", "rotation_hmc", "spectral_rwm", "tempering"])
def test_crossing_is_exact_where_laplace_is_not(method):
    """Skewed modes of different widths that overlap, so both the weights and the labels' shares are wrong."""
    model = "param x ~ mixture([0.35, 0.65], skew_normal(0, 0.4, 6), student_t(4, 5, 1.5))"
    x = mixwell.sample(model, method=method, draws=30_000, seed=1)["x"]
    edges = np.array([0.1, 0.5, 2, 5, 9])
    exact = 0.35 * stats.skewnorm(6, 0, 0.4).cdf(edges) + 0.65 * stats.t(4, 5, 1.5).cdf(edges)
    assert errors_in_mcse([x < edge for edge in edges], exact).max() < 4


@pytest.mark.parametrize("settings", [{"chains": 1}, {"init": {"x": 0}}, {"method": "spectral_rwm"}])
def test_settings_do_not_hide_a_second_mode(settings):
    fit = mixwell.sample(FAR_APART, seed=1, **settings)
    assert fit.converged and errors_in_mcse([fit["x"]], 54) < 4


@pytest.mark.parametrize("settings", [{"keep_proposals": True}, {"method": "metropolis"}])
def test_a_walk_that_cannot_jump_is_told_of_the_mode_that_it_missed(settings):
    fit = mixwell.sample(FAR_APART, seed=1, chains=1, init={"x": 60}, **settings)
    assert not fit.converged and "multiple_modes" in codes(fit)


def test_a_light_far_mode_gets_the_draws_that_it_needs():
    fit = mixwell.sample("param x ~ mixture([0.998, 0.002], normal(0, 1), normal(90, 1))", seed=1)
    assert fit.converged and fit["x"].std() == pytest.approx(np.sqrt(1 + 0.002 * 0.998 * 90**2), rel=0.15)


def test_a_mode_too_light_to_visit_is_not_excused_if_it_dominates_the_sd():
    fit = mixwell.sample("param x ~ mixture([1 - 1e-7, 1e-7], normal(0, 0.001), normal(50, 0.001))", seed=1)
    assert not fit.converged and "multiple_modes" in codes(fit)
    assert fit.result.modes[1].weight == pytest.approx(1e-7, rel=0.1)


def test_init_shows_the_search_a_needle():
    needle = "log(0.3) + sum(normal_lpdf(x, [3, -7, 1, 9, -4, 6], 1e-4))"
    model = f"param x[6]; target += log_sum_exp([log(0.7) + sum(normal_lpdf(x, 0, 1)), {needle}])"
    fit = mixwell.sample(model, init={"x": [3.001, -7, 1, 9, -4, 6]}, seed=1)
    assert fit.converged and errors_in_mcse([fit["x"][..., 0]], 0.9) < 4


@pytest.mark.parametrize("name", sorted(path.parent.name for path in EXACT_CASES.glob("*/data.json")))
def test_hard_posteriors_are_right(name):
    case = load_case(EXACT_CASES / name)
    fit = mixwell.sample(case.model, case.data, seed=1)
    assert fit.converged and not disagreements(fit.result.summary, case.reference)


@pytest.mark.parametrize("kind", KINDS)
def test_generated_posteriors_are_right(kind):
    model, data, reference = KINDS[kind](np.random.default_rng(1))
    fit = mixwell.sample(model, data, seed=1)
    assert fit.converged and not disagreements(fit.result.summary, reference)


@pytest.mark.parametrize("period", [2.13, 2.56, 2.92])
def test_a_short_period_is_found_under_a_wide_prior(period):
    """Nearly half of the ripples lie in the first fiftieth of the prior, and a long cycle draws runs away."""
    rng = np.random.default_rng(3)
    t = np.sort(rng.uniform(-200, 200, 150))
    y = 2.5 * np.sin(2 * np.pi * t / period + 1) + 1.5 * np.sin(t / 5) + rng.normal(size=len(t))
    model = """param period ~ uniform(2, 80); param b[2] ~ normal(0, 5); param s ~ half_normal(3)
        y ~ normal(b[0] * sin(2 * pi * t / period) + b[1] * cos(2 * pi * t / period), s)"""
    fit = mixwell.sample(model, {"t": t, "y": y}, draws=200, seed=1)
    assert fit["period"].mean() == pytest.approx(period, abs=0.01)


RNG = np.random.default_rng(0)
GROUPS, PREDICTORS = np.repeat(np.arange(12), 2), RNG.normal(size=(24, 8))
FAR = {
    "N": 24,
    "g": GROUPS + 1,
    "X": PREDICTORS,
    "y": 5000 + RNG.normal(0, 30, 12)[GROUPS] + RNG.normal(0, 20, 24),
}
FAR_PRIORS = "param mu ~ student_t(3, 0, 10); param s ~ half_cauchy(5)"
FAR_MODELS = {
    "plain": f"{FAR_PRIORS}; y ~ normal(mu, s)",
    "hierarchy": f"""{FAR_PRIORS}; param t ~ half_cauchy(5)
        param a[g] ~ normal(mu, t); y ~ student_t(5, a[g], s)""",
    "indicators": f"""{FAR_PRIORS}; param z[8] ~ bernoulli(0.3); param b[8] ~ normal(0, 9)
        y ~ normal(mu + X @ (z * b), s)""",
    "a step": f"{FAR_PRIORS}; param c ~ uniform(0, 13); y ~ normal(mu + 9 * (g < c), s)",
    "centred, in Stan": {
        "stan": """data { int N; array[N] int g; vector[N] y; }
        parameters { real mu; real<lower=0> t, s; vector[12] a; }
        model { mu ~ student_t(3, 0, 10); t ~ cauchy(0, 5); s ~ cauchy(0, 5);
                a ~ normal(mu, t); y ~ normal(a[g], s); }"""
    },
}


@pytest.mark.parametrize("name", FAR_MODELS)
def test_data_far_from_the_prior_is_found(name):
    """A wide scale excuses the data in a mode near 0, which has under e⁻³⁰ of the mass."""
    for seed in (1, 2):
        mu = mixwell.sample(FAR_MODELS[name], FAR, draws=200, seed=seed)["mu"]
        assert np.abs(mu.mean(axis=1) - FAR["y"].mean()).max() < 15


def test_every_combination_of_spikes_and_slabs_is_a_mode():
    fit = mixwell.sample("param x[3] ~ mixture([0.5, 0.5], normal(0, 0.001), normal(0, 10))", seed=1)
    assert fit.converged and len(fit.result.modes) == 8
    assert errors_in_mcse([np.abs(fit["x"]).max(axis=-1) < 0.01], 1 / 8) < 4


def test_equally_high_modes_are_all_found_however_costly_a_run_is(monkeypatch):
    monkeypatch.setitem(effort._USUAL_OPERATIONS, Shape.GENERAL, 1)
    fit = mixwell.sample("param x[6] ~ normal(0, 2); target += -20 * sum((x^2 - 1)^2)", draws=50, seed=1)
    assert len(fit.result.modes) > 60


@pytest.mark.parametrize(
    ("statement", "shape"),
    [
        ("y ~ normal(a + b * x / 2, 1);", Shape.REGRESSION),
        ("for (i in 1:3) target += normal_lpdf(y[i] | a * x[i], b);", Shape.REGRESSION),
        ("y ~ normal(sin(a * x), b);", Shape.GENERAL),
        ("y ~ normal(x / a, b);", Shape.GENERAL),
        ("y[1] ~ normal(x[1] > a, b);", Shape.GENERAL),
        ("if (a) y ~ normal(0, b);", Shape.GENERAL),
    ],
)
def test_the_shape_of_a_stan_program(statement, shape):
    program = f"data {{ vector[3] x, y; }} parameters {{ real a; real<lower=0> b; }} model {{ {statement} }}"
    assert shape_of(Source(program)) is shape


def test_too_many_modes_to_list_are_left_to_tempering(monkeypatch):
    monkeypatch.setattr(mode_set, "MOST_MODES", 4)
    model = "param x ~ uniform(0, 20 * pi); target += 12 * cos(x - pi) - x / 30"
    fit, grid = mixwell.sample(model, seed=1), np.linspace(0, 20 * np.pi, 100_001)
    assert fit.converged and fit.result.method == "tempering"
    assert errors_in_mcse([fit["x"]], np.average(grid, weights=np.exp(-12 * np.cos(grid) - grid / 30))) < 4


def test_an_unfinished_search_never_converges(monkeypatch):
    monkeypatch.setattr(effort, "_MOST_OPERATIONS", 1e6)
    monkeypatch.setitem(effort._USUAL_OPERATIONS, Shape.GENERAL, 1e6)
    model = "param x[3] ~ uniform(0, 1); target += 400 * sum(sin(170 * x) * sin([13, 17, 19] * x + 1))"
    fit = mixwell.sample(model, seed=1)
    assert not fit.converged and "unfinished_search" in codes(fit)


def test_search_multiplies_the_effort():
    def runs(multiplier):
        return effort.Effort(multiplier, effort.Tally(runs=10**5)).next_batch(Shape.GENERAL, 1, 1e3)

    assert runs(1) == 0 < runs(100)


@pytest.mark.parametrize(
    ("model", "shape"),
    [
        ("param b[2] ~ normal(0, 1); k ~ poisson_log(b[0] + b[1] * x)", Shape.LOG_CONCAVE),
        ("param m ~ student_t(3, 0, 1); y ~ normal(m, 1)", Shape.REGRESSION),
        ("param m ~ normal(0, 1); y ~ cauchy(m, 1)", Shape.REGRESSION),
        ("param m; param s ~ half_normal(1); y ~ normal(m * x, s)", Shape.REGRESSION),
        ("param t ~ half_normal(1); param z[k] ~ normal(0, 1); y ~ normal(t * z[k], 1)", Shape.REGRESSION),
        ("param m; k ~ poisson(exp(m * x))", Shape.REGRESSION),
        ("param a ~ normal(0, 1); y ~ normal(a^2, 1)", Shape.GENERAL),
        ("param a ~ normal(0, 1); param b ~ normal(0, 1); y ~ normal(a * b, 1)", Shape.GENERAL),
        ("param f ~ uniform(0, 9); y ~ normal(sin(f * x), 1)", Shape.GENERAL),
        ("param r[2] ~ exponential(1); y ~ normal(exp(-r[0] * x) + exp(-r[1] * x), 1)", Shape.GENERAL),
        ("param m; y ~ mixture([0.5, 0.5], normal(m, 1), normal(0, 1))", Shape.GENERAL),
        ("param m; target += -m^2", Shape.GENERAL),
    ],
)
def test_the_shape_of_a_model(model, shape):
    data = from_python({"x": [0.5, 1.5, 2.0], "y": [1.0, 2.0, 0.3], "k": [0, 1, 1]})
    assert TextModel(model, data).form.shape is shape


@pytest.mark.parametrize("seed", [10_031, 20_066])
def test_a_variance_that_rests_on_a_faint_plateau_is_not_trusted(seed):
    """Beyond the data, a peak may lie anywhere. Chains stay there too long, or hardly get there."""
    model, data, reference = KINDS["peak"](np.random.default_rng([seed, *b"peak"]))
    fit = mixwell.sample(model, data, seed=seed)
    assert "multiple_modes" in codes(fit) or not disagreements(fit.result.summary, reference)


@pytest.mark.parametrize("seed", range(1, 9))
def test_slow_mixing_near_zero_is_not_called_improper(seed):
    case = load_case(EXACT_CASES / "vague_gamma")
    assert "improper_posterior" not in codes(mixwell.sample(case.model, case.data, seed=seed))


def test_chains_start_inside_the_wall_at_which_the_mode_lies():
    """With this seed, every start is first drawn beyond it."""
    case = load_case(EXACT_CASES / "shifted_exponential")
    fit = mixwell.sample(case.model, case.data, seed=120_008)
    assert fit.converged and not disagreements(fit.result.summary, case.reference)
