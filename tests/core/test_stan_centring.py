"""A Stan program's centred normal priors are sampled in other coordinates, with the same posterior."""

import numpy as np
import pytest

import mixwell
from mixwell.analysis.diagnostics import summarise
from mixwell.data import from_python
from mixwell.frontends.stan.model import StanModel
from mixwell.numerics.density import log_density
from mixwell.schema.limits import Limits

pytestmark = pytest.mark.usefixtures("untranslated")

DATA = {"y": [0.3, -1.2, 2.0, 0.7], "g": [1, 2, 2, 1]}
HEAD = "data { vector[4] y; array[4] int g; }"
# The parameters before `a`, their part of the model, and the names that are recentred.
PROGRAMS = {
    "an sd": ("real mu; real<lower=0> s;", "a ~ normal(mu, s);", {"a"}),
    "a bounded sd": ("real mu; real<lower=0, upper=9> s;", "a ~ normal(3 * mu + y, 2 * s);", {"a"}),
    "a precision": ("real<lower=0> t;", "real s = inv_sqrt(t); for (i in 1:4) a[i] ~ normal(1, s);", {"a"}),
    "a log variance": ("simplex[3] p; real v;", "target += normal_lpdf(a | 0, exp(v / 2));", {"a"}),
    "an sd for each group": ("vector<lower=0>[2] s;", "a ~ normal(0, s[g]);", {"a"}),
    "nested": ("vector[2] b; real<lower=0> s, t;", "a ~ normal(b[g], s); b ~ normal(0, t);", {"a", "b"}),
    "a fixed sd": ("real mu;", "a ~ normal(mu, 2);", set()),
    "a curved location": ("real mu; real<lower=0> s;", "a ~ normal(exp(mu), s);", set()),
    "two scales": ("real<lower=0> s, t;", "a ~ normal(0, s * t);", set()),
    "a random walk": ("real<lower=0> s;", "a[2:4] ~ normal(a[1:3], s);", set()),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_density_is_the_programs_with_a_jacobian(name):
    parameters, prior, recentred = PROGRAMS[name]
    program = f"{HEAD} parameters {{ {parameters} vector[4] a; }} model {{ {prior} y ~ normal(a, 0.5); }}"
    model, rng = StanModel(program, from_python(DATA), Limits(), 1), np.random.default_rng(0)
    (u,), centring = model.recentre(rng.normal(size=(1, model.dimension)), model.first_centring)
    assert model.centredness(u, centring).keys() == recentred

    def own(position):
        return model._coordinates.to_program(position, centring)

    density, steps = model.density(centring, gradient=True), 1e-6 * np.eye(len(u))
    value, gradient = log_density(density, u)
    jacobian = np.linalg.slogdet((own(u + steps) - own(u - steps)) / 2e-6)[1]
    assert value == pytest.approx(model._program.log_density(own(u)) + jacobian, abs=1e-6)
    slopes = [
        (log_density(density, u + step)[0] - log_density(density, u - step)[0]) / 2e-6 for step in steps
    ]
    assert gradient == pytest.approx(slopes, rel=1e-5, abs=1e-5)
    if recentred:
        # Only the likelihood's precision is left.
        assert centring.reshape(2, -1)[0, -4:] == pytest.approx(4, rel=1e-4)


FUNNEL = {
    "stan": "parameters { real v; vector[9] x; } model { v ~ normal(0, 3); x ~ normal(0, exp(v / 2)); }"
}


@pytest.mark.parametrize("method", ["auto", "spectral_rwm"])
def test_the_neck_of_a_funnel_is_reached(method):
    neck = summarise(1.0 * (mixwell.sample(FUNNEL, method=method, draws=8000, seed=1)["v"][..., None] < -5))
    assert abs(neck.mean[0] - 0.0478) < 4.5 * neck.mcse_mean[0]


def test_init_is_in_the_programs_own_terms():
    settings = {"method": "metropolis", "step_size": 1e-12, "warmup": 0, "draws": 4, "seed": 1}
    fit = mixwell.sample(FUNNEL, init={"v": 2, "x": list(range(9))}, **settings)
    assert fit["x"][0, 0] == pytest.approx(np.arange(9), abs=1e-6)


def test_the_evidence_counts_the_jacobian():
    program = f"""{HEAD} parameters {{ real<lower=0> s; vector[4] a; }}
        model {{ s ~ exponential(1); a ~ normal(0, s); y ~ normal(a, 1); }}"""
    s, y = np.linspace(0, 40, 40_001), np.array(DATA["y"])
    exact = np.trapezoid(np.exp(-s - y @ y / 2 / (1 + s**2)) / (2 * np.pi * (1 + s**2)) ** 2, s)
    evidence = mixwell.sample({"stan": program}, DATA, seed=1).evidence()
    assert evidence.log_evidence == pytest.approx(np.log(exact), abs=0.06)
