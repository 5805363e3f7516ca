"""The cases in PyMC. Each function runs inside a model's context."""

from types import SimpleNamespace as Data

import numpy as np
import pymc as pm


def skew_quadratic(d: Data) -> None:
    beta = pm.Normal("beta", shape=d.K)
    gamma, log_sigma, alpha = map(pm.Normal, ["gamma", "log_sigma", "alpha"])
    mean = pm.math.dot(d.X, beta) + gamma * d.x2
    pm.SkewNormal("y", mu=mean, sigma=pm.math.exp(log_sigma), alpha=alpha, observed=d.y)


def eight_schools(d: Data) -> None:
    theta = pm.Normal("mu", 0, 5) + pm.HalfCauchy("tau", 5) * pm.Normal("z", shape=d.N)
    pm.Normal("y", pm.Deterministic("theta", theta), d.se, observed=d.y)


def kidiq(d: Data) -> None:
    pm.Normal("y", pm.math.dot(d.X, pm.Flat("beta", shape=d.K)), pm.HalfCauchy("sigma", 2.5), observed=d.y)


def ar5(d: Data) -> None:
    mean = pm.Normal("alpha", 0, 10) + pm.math.dot(d.X, pm.Normal("beta", 0, 10, shape=d.K))
    pm.Normal("y", mean, pm.HalfCauchy("sigma", 2.5), observed=d.y)


def diamonds(d: Data) -> None:
    mean = pm.StudentT("Intercept", nu=3, mu=8, sigma=10) + pm.math.dot(d.X, pm.Normal("b", shape=d.K))
    pm.Normal("y", mean, pm.HalfStudentT("sigma", nu=3, sigma=10), observed=d.y)


def radon(d: Data) -> None:
    alpha = pm.Normal("alpha", pm.Normal("mu_alpha", 0, 10), pm.HalfNormal("sigma_alpha"), shape=d.J)
    beta = pm.Normal("beta", 0, 10, shape=2)
    mean = alpha[d.group - 1] + beta[0] * d.X[:, 0] + beta[1] * d.X[:, 1]
    pm.Normal("y", mean, pm.HalfNormal("sigma_y"), observed=d.y)


def logit(d: Data) -> None:
    pm.Bernoulli("y", logit_p=pm.math.dot(d.X, pm.Normal("beta", shape=d.K)), observed=d.y)


def hierarchical(d: Data) -> None:
    a, b = (
        pm.Deterministic(
            name,
            pm.Normal(f"mu_{name}", 0, 2) + pm.HalfNormal(f"tau_{name}") * pm.Normal(f"z_{name}", shape=d.J),
        )
        for name in "ab"
    )
    pm.Bernoulli("y", logit_p=a[d.group - 1] + b[d.group - 1] * d.x, observed=d.y)


def count(d: Data) -> None:
    eta = pm.Normal("alpha", 0, 2) + d.log_exposure + pm.math.dot(d.X, pm.Normal("beta", shape=d.K))
    pm.NegativeBinomial("y", mu=pm.math.exp(eta), alpha=pm.Gamma("phi", 2, 0.1), observed=d.y)


def ordinal(d: Data) -> None:
    ordered = pm.distributions.transforms.ordered
    cuts = pm.Normal("cuts", 0, 3, shape=4, transform=ordered, initval=np.arange(4) - 1.5)
    eta = pm.math.dot(d.X, pm.Normal("beta", shape=d.K))
    # Only each row's own class, where `pm.OrderedLogistic` would work out all five.
    edges = pm.math.concatenate([[-50.0], cuts, [50.0]])
    chance = pm.math.sigmoid(edges[d.y] - eta) - pm.math.sigmoid(edges[d.y - 1] - eta)
    pm.Potential("y", pm.math.log(chance).sum())


def heavy_tailed(d: Data) -> None:
    mean = pm.Normal("alpha", 0, 5) + pm.math.dot(d.X, pm.Normal("beta", 0, 2, shape=d.K))
    pm.StudentT("y", nu=pm.Gamma("nu", 2, 0.1), mu=mean, sigma=pm.HalfNormal("sigma", 2), observed=d.y)


def wide(d: Data) -> None:
    eta = pm.Normal("alpha", 0, 2) + pm.math.dot(d.X, pm.Normal("beta", 0, 0.3, shape=d.K))
    pm.Bernoulli("y", logit_p=eta, observed=d.y)
