"""Effects of the same groups are centred together, and those of nested groups follow the outer ones."""

import numpy as np
import pytest

import mixwell
from mixwell.compiler.evaluate import evaluate
from tests.core.text_models import build, compiled, differences, named_values, row_of_values

rng = np.random.default_rng(0)
PUPIL = rng.permutation(np.r_[np.arange(12), rng.integers(12, size=48)])
DATA = {
    "p": PUPIL,
    "c": PUPIL // 2,
    "s": PUPIL // 6,
    "item": np.arange(60) % 5,
    "room": np.arange(12) // 2,
    "x": rng.normal(3, 1, 60),
    "y": rng.normal(size=60),
}
# The first five coordinates.
HEAD = "param m ~ normal(0, 9)\nparam w ~ normal(0, 9)\nparam t[3] ~ half_normal(1)\n"
JOINED = {
    "a slope": "param a[p] ~ normal(0, t[0]); param b[p] ~ normal(0, t[1]); mu = a[p] + b[p] * x",
    "declared apart": "param a[p] ~ normal(0, t[0]); param k ~ normal(0, 1); param b[p] ~ normal(k, t[1])\n"
    "mu = a[p] + b[p] * x",
    "by hand": "param a[p] ~ normal(0, 1); param b[p] ~ normal(0, 1); mu = t[0] * a[p] + t[1] * b[p] * x",
    "beside a matrix": "param a[p] ~ normal(0, t[0])\n"
    "param u[p, 2] ~ multi_normal_cholesky([0, 0], [[t[1], 0], [0.5, t[2]]])\n"
    "mu = a[p] + u[p, 0] * x + u[p, 1] * item",
}
NESTED = {
    "two levels": "param a[p] ~ normal(0, t[0]); param b[s] ~ normal(0, t[1]); mu = a[p] + b[s]",
    "three levels": "param b[s] ~ normal(0, t[1]); param a[p] ~ normal(0, t[0])\n"
    "param d[c] ~ normal(0, t[2]); mu = a[p] + b[s] + d[c] * x",
    "by hand": "param a[p] ~ normal(0, 1); param b[s] ~ normal(0, 1); mu = t[0] * a[p] + t[1] * b[s]",
    "summed by pupil": "param a[12] ~ normal(0, t[0]); param b[6] ~ normal(0, t[1])\n"
    "e = a + b[room]; mu = e[p]",
    "one for each row": "param a[60] ~ normal(0, t[0]); param b[c] ~ normal(0, t[1]); mu = a + b[c]",
    "joined outside": "param a[p] ~ normal(0, t[0]); param b[c] ~ normal(0, t[1])\n"
    "param d[c] ~ normal(0, t[2]); mu = a[p] + b[c] + d[c] * x",
}
CROSSED = "param a[p] ~ normal(0, t[0]); param b[s] ~ normal(0, t[1]); param d[item] ~ normal(0, t[2])\n"
CROSSED += "mu = a[p] + b[s] + d[item]"


def model_of(text):
    return build(f"{HEAD}{text}\ny ~ normal(m + w * x + mu, 0.3)", DATA)


def effects_of(model):
    return np.r_[tuple(entry.coordinates for entry in model.space.layout if entry.partials)]


def on_own_scale(model, values):
    checked = model.checked
    nodes = [node for site in checked.sites for node in site.log_prior()]
    nodes += [factor.log_density.node for factor in checked.observations]
    return sum(part.sum() for part in evaluate(nodes, checked.given(values[None])))


@pytest.mark.parametrize("text", [*JOINED.values(), *NESTED.values(), CROSSED])
def test_any_centring_gives_the_same_posterior(text):
    model, rng = model_of(text), np.random.default_rng(1)
    position, centring = rng.normal(size=model.dimension), rng.normal(0, 0.5, len(model.first_centring))
    values = row_of_values(model, position, centring)
    volume = np.linalg.slogdet(differences(lambda at: row_of_values(model, at, centring), position))[1]
    assert compiled(model, position, centring)[0] == pytest.approx(
        on_own_scale(model, values) + volume, abs=1e-5
    )
    assert model.joint(values[None]).positions(values[None], centring)[0] == pytest.approx(position)
    moved, new = model.recentre(position[None], centring)
    assert row_of_values(model, moved[0], new) == pytest.approx(values)
    init = {name: value.tolist() for name, value in named_values(model, position).items()}
    start = model.place(init, np.zeros(model.dimension), centring)
    assert row_of_values(model, start, centring) == pytest.approx(row_of_values(model, position))
    assert np.isfinite(model.prior_positions(rng, 3)).all()


@pytest.mark.parametrize(
    ("text", "scales_move"), [*((t, True) for t in JOINED.values()), *((t, False) for t in NESTED.values())]
)
def test_under_a_normal_likelihood_the_effects_become_standard_normal(text, scales_move):
    model, rng = model_of(text), np.random.default_rng(2)
    here, there = rng.normal(size=(2, model.dimension))
    there[2:5] = there[2:5] if scales_move else here[2:5]
    centring, effects = model.recentre(here[None], model.first_centring)[1], effects_of(model)
    assert compiled(model, there, centring)[1][effects] == pytest.approx(-there[effects], abs=1e-3)


def test_nested_counts_take_few_gradients():
    rng = np.random.default_rng(3)
    pupil = np.repeat(np.arange(1000), 5)
    effects = rng.normal(0, 0.8, 1000)[pupil] + rng.normal(0, 0.4, 50)[pupil // 20]
    data = {"p": pupil, "s": pupil // 20, "y": rng.poisson(np.exp(2 + effects))}
    fit = mixwell.sample({"formula": "y ~ (1|p) + (1|s)", "family": "poisson"}, data, seed=1)
    assert fit.converged and (fit.result.method, fit.result.draws) == ("rotation_hmc", 1000)
    for name, truth in {"Intercept": 2, "1|p_sigma": 0.8, "1|s_sigma": 0.4}.items():
        assert abs(fit[name].mean() - truth) < 4 * fit[name].std()
