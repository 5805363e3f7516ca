"""Normal effects under a normal likelihood, integrated out: against the plain model's own density."""

import numpy as np
import pytest

import mixwell
from mixwell.data import from_python
from mixwell.errors import InputError
from mixwell.frontends.text.text_model import TextModel
from mixwell.model.graph_model import gradients_at
from mixwell.model.normal.model import IntegratedModel, integrated
from mixwell.numerics.density import log_density
from mixwell.schema.limits import Limits
from mixwell.schema.variables import spans

rng = np.random.default_rng(0)
SCHOOL_OF = np.r_[np.arange(5), rng.integers(5, size=15)]
# Unbalanced and unsorted, with some children seen only once.
CHILD = rng.permutation(np.r_[np.arange(20), rng.integers(14, size=70)])
X = rng.normal(size=90)
DATA = {
    "child": CHILD,
    "school": SCHOOL_OF[CHILD],
    "item": rng.integers(6, size=90),
    "x": X,
    "se": rng.uniform(0.5, 2, 90),
    "y": 1 + X + rng.normal(size=20)[CHILD] + rng.normal(size=90),
}
SCALES = "param s ~ half_normal(2)\nparam t ~ half_normal(2)\nparam m ~ student_t(3, 0, 2)\n"
CHILDREN = "param a[child] ~ normal(0, t)\n"
FACTOR = "param L[2, 2]: cholesky_corr ~ lkj_corr_cholesky(2)\nF = diag_pre_multiply([t, s], L)\n"
MODELS = {
    "intercepts": (CHILDREN + "y ~ normal(m * x + a[child], s)", "a"),
    "non-centred": ("param a[child] ~ normal(0, 1)\ny ~ normal(m + t * a[child], s)", "a"),
    "known errors": (CHILDREN + "y ~ normal(m + a[child], se)", "a"),
    "a scale for each row": (CHILDREN + "y ~ normal(a[child], s * exp(m * x))", "a"),
    "a curve": (CHILDREN + "y ~ normal(a[child] * inv_logit(m * x) + sin(m * x), s)", "a"),
    "an effect for each row": (CHILDREN + "param e[90] ~ normal(a[child], t)\ny ~ normal(m + e, s)", "e a"),
    "independent slopes": (
        CHILDREN + "param b[child] ~ normal(m, s)\ny ~ normal(a[child] + b[child] * x, s)",
        "b a",
    ),
    "nested correlated slopes": (
        FACTOR + "param a[child, 2] ~ multi_normal_cholesky([0, m], F)\n"
        "param b[school, 2] ~ multi_normal_cholesky([0, 0], F)\n"
        "y ~ normal(a[child, 0] + b[school, 0] + (a[child, 1] + b[school, 1]) * x, s)",
        "a b",
    ),
    "non-centred correlated slopes": (
        FACTOR + "param z[child, 2] ~ normal(0, 1)\na = z @ transpose(F)\n"
        "y ~ normal(m + a[child, 0] + a[child, 1] * x, s)",
        "z",
    ),
    "crossed with a few items": (
        CHILDREN + "param b[item] ~ normal(m, s)\ny ~ normal(a[child] + b[item], s)",
        "a",
    ),
    "two outcomes": (CHILDREN + "y ~ normal(a[child], s)\nse ~ lognormal(m * a[child], 1)", "a"),
    "an outcome that is not normal beside": (
        CHILDREN + "y ~ normal(a[child], s)\nse ~ gamma(t, exp(m))",
        "a",
    ),
}
CROSSED = {
    "intercepts": ("y ~ normal(m * x + a[child] + b[rater], s)", "b"),
    "one is nested": (
        "param c[school] ~ normal(m, t)\ny ~ normal(a[child] + b[rater] + c[school], s)",
        "a c",
    ),
    "slopes": (
        "param c[school] ~ normal(m, t)\nparam d[child] ~ normal(0, s)\nparam e[rater] ~ normal(0, s)\n"
        "y ~ normal(a[child] + b[rater] + (c[school] + d[child] + e[rater]) * x, s)",
        "d a c",
    ),
}
UNSUITED = {
    "heavy-tailed noise": CHILDREN + "y ~ student_t(4, m + a[child], s)",
    "heavy-tailed effects": "param a[child] ~ student_t(4, m, t)\ny ~ normal(a[child], s)",
    "bounded effects": "param a[child]: positive ~ normal(m, t)\ny ~ normal(a[child], s)",
    "effects in the scale": CHILDREN + "y ~ normal(m + a[child], s * exp(a[child]))",
    "one effect in the scale": CHILDREN + "y ~ normal(m + a[child], s * exp(a[child][0]))",
    "a link": CHILDREN + "y ~ normal(m + exp(a[child]), s)",
    "a product": CHILDREN + "y ~ normal(m + a[child] * a[child], s)",
    "a sum over effects": CHILDREN + "y ~ normal(m + a[child] - mean(a), s)",
    "another prior uses them": CHILDREN + "param b[child] ~ cauchy(a, 1)\ny ~ normal(m + b[child], s)",
    "a penalty": CHILDREN + "y ~ normal(m + a[child], s)\ntarget += -abs(a)",
}


def plain(text):
    return TextModel(SCALES + text, from_python(DATA, Limits()))


def exact(full, model, values):
    """By dense algebra on the plain density, which is quadratic in the effects' coordinates."""
    centring, joint = full.first_centring, full.joint(values)
    (position,) = joint.positions(values, centring)
    density = full.density(centring, gradient=True)
    layout = [entry for entry in full.space.layout if entry.site.name in model.integrated_sites]
    own = np.concatenate([np.arange(full.dimension)[entry.coordinates] for entry in layout])
    value, gradient = log_density(density, position)
    precision = (gradient - gradients_at(density, position + np.eye(full.dimension)[own]))[:, own]
    step = np.linalg.solve(precision, gradient[own])
    log_integral = value + (step @ gradient[own] - np.linalg.slogdet(precision / (2 * np.pi))[1]) / 2
    return log_integral, own, position[own] + step, precision


@pytest.mark.parametrize("name", MODELS)
def test_the_density_and_the_draws_are_those_of_the_plain_model(name):
    text, sites = MODELS[name]
    check_against(plain(text), sites)


def check_against(full, sites):
    model = integrated(full)
    assert list(model.integrated_sites) == sites.split()
    centring, position = model.first_centring, np.random.default_rng(1).normal(0, 0.5, model.dimension)
    values = model.values(np.tile(position, (2000, 1)), centring, 5, 0)
    log_integral, own, mean, precision = exact(full, model, values[:1])
    density = model.density(centring, gradient=True)
    value, gradient = log_density(density, position)
    assert value == pytest.approx(log_integral, rel=1e-9)
    steps = 1e-6 * np.eye(model.dimension)
    slopes = [
        (log_density(density, position + h)[0] - log_density(density, position - h)[0]) / 2e-6 for h in steps
    ]
    assert gradient == pytest.approx(slopes, rel=1e-5, abs=1e-5)
    drawn = full.joint(values).positions(values, full.first_centring)[:, own]
    white = (drawn - mean) @ np.linalg.cholesky(precision)
    assert np.abs(white.mean(axis=0)).max() < 4.5 / np.sqrt(2000)
    assert np.abs(np.cov(white.T) - np.eye(len(own))).max() < 6 / np.sqrt(2000)


@pytest.mark.parametrize("name", CROSSED)
def test_two_large_groupings_that_cross(name):
    text, sites = CROSSED[name]
    rng = np.random.default_rng(4)
    child, rater = (np.r_[np.arange(size), rng.integers(size - 5, size=400 - size)] for size in (40, 50))
    data = {
        "child": child,
        "school": child % 5,
        "rater": rater,
        "x": rng.normal(size=400),
        "y": rng.normal(size=400),
    }
    full = TextModel(f"{SCALES}{CHILDREN}param b[rater] ~ normal(0, t)\n{text}", from_python(data, Limits()))
    check_against(full, sites)


@pytest.mark.parametrize("name", UNSUITED)
def test_other_models_stay_as_they_are(name):
    assert not isinstance(integrated(plain(UNSUITED[name])), IntegratedModel)


@pytest.mark.parametrize("mean", ["m * x", "sin(m * x)"])
def test_a_bag_weights_its_rows(mean):
    full = plain(f"param a[child] ~ normal(0, 3)\ny ~ normal(a[child] + {mean}, s)")
    bags = [each.resampler(None).bag(np.random.default_rng(2), 90) for each in (full, integrated(full))]
    position, centring = np.full(bags[1].dimension, 0.3), bags[1].first_centring
    log_integral = exact(*bags, bags[1].values(position[None], centring, 1, 0))[0]
    assert log_density(bags[1].density(centring, gradient=True), position)[0] == pytest.approx(log_integral)


def test_a_draw_depends_only_on_its_position_seed_and_number():
    model = integrated(plain(MODELS["nested correlated slopes"][0]))
    positions, centring = np.random.default_rng(3).normal(size=(1000, model.dimension)), model.first_centring
    whole = model.values(positions, centring, 7, 0)
    assert (model.values(positions[321:700], centring, 7, 321) == whole[321:700]).all()
    assert (model.values(positions, centring, 8, 0) != whole).any()


def test_no_digits_are_lost_where_the_noise_vanishes():
    model = integrated(plain("param e[90] ~ normal(m, t)\ny ~ normal(e, s)"))
    density = model.density(model.first_centring, gradient=True)
    # Only the Jacobian of the log scale still changes.
    near, far = (log_density(density, np.array([log_s, 0, 0]))[0] - log_s for log_s in (-20, -100))
    assert near == pytest.approx(far, rel=1e-12)


def test_variances_that_only_their_sum_tells_of():
    text = "param q ~ half_normal(2)\nparam s ~ half_normal(2)\nparam e[90] ~ normal(0, q)\nx ~ normal(e, s)"
    fit = mixwell.sample(text, DATA, seed=1)
    grid = np.linspace(0.001, 2, 1000)
    variance = grid[:, None] ** 2 + grid**2
    weights = np.exp(-45 * np.log(variance) - (X @ X) / variance / 2 - variance / 8).sum(axis=1)
    assert fit.converged
    for row in fit.result.summary[:2]:
        assert abs(row.mean - weights @ grid / weights.sum()) < 4 * row.mcse_mean


def test_init_is_checked_and_bags_run():
    text = SCALES + MODELS["intercepts"][0]
    fit = mixwell.sample(text, DATA, seed=1, init={"a": 0.5, "s": 1}, bagging={"bags": 4, "by": "child"})
    assert fit.converged and fit.result.bagging.bags == 4
    with pytest.raises(InputError, match="shape"):
        mixwell.sample(text, DATA, seed=1, init={"a": [1, 2]})


def test_a_start_may_have_a_bound_that_moves():
    text = "param low ~ normal(0, 5); param high: lower(low) ~ normal(0, 5)\n"
    text += MODELS["intercepts"][0]
    model = integrated(plain(text))
    assert isinstance(model, IntegratedModel)
    centring = model.first_centring
    position = model.place({"low": -5, "high": -4}, np.zeros(model.dimension), centring)
    assert model.values(position[None], centring, 0, 0)[0, spans(model.variables)["high"]] == pytest.approx(
        -4
    )
