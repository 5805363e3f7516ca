"""The cases in NumPyro."""

from types import SimpleNamespace as Data

import jax.numpy as jnp
from jax.nn import sigmoid
from jax.scipy.special import log_ndtr
from numpyro import deterministic, factor, sample
from numpyro import distributions as dist


def _normal(name: str, sd: float = 1, *shape: int) -> jnp.ndarray:
    return sample(name, dist.Normal(0, sd).expand(shape))


def skew_quadratic(d: Data) -> None:
    log_sigma = _normal("log_sigma")
    z = (d.y - d.X @ _normal("beta", 1, d.K) - _normal("gamma") * d.x2) / jnp.exp(log_sigma)
    factor("y", jnp.sum(log_ndtr(_normal("alpha") * z) - z**2 / 2) - d.N * log_sigma)


def eight_schools(d: Data) -> None:
    theta = _normal("mu", 5) + sample("tau", dist.HalfCauchy(5)) * _normal("z", 1, d.N)
    sample("y", dist.Normal(deterministic("theta", theta), d.se), obs=d.y)


def kidiq(d: Data) -> None:
    beta = sample("beta", dist.ImproperUniform(dist.constraints.real, (), (d.K,)))
    sample("y", dist.Normal(d.X @ beta, sample("sigma", dist.HalfCauchy(2.5))), obs=d.y)


def ar5(d: Data) -> None:
    mean = _normal("alpha", 10) + d.X @ _normal("beta", 10, d.K)
    sample("y", dist.Normal(mean, sample("sigma", dist.HalfCauchy(2.5))), obs=d.y)


def diamonds(d: Data) -> None:
    mean = sample("Intercept", dist.StudentT(3, 8, 10)) + d.X @ _normal("b", 1, d.K)
    sigma = sample("sigma", dist.FoldedDistribution(dist.StudentT(3, 0, 10)))
    sample("y", dist.Normal(mean, sigma), obs=d.y)


def radon(d: Data) -> None:
    population = dist.Normal(_normal("mu_alpha", 10), sample("sigma_alpha", dist.HalfNormal()))
    mean = sample("alpha", population.expand([d.J]))[d.group - 1] + d.X @ _normal("beta", 10, 2)
    sample("y", dist.Normal(mean, sample("sigma_y", dist.HalfNormal())), obs=d.y)


def logit(d: Data) -> None:
    sample("y", dist.Bernoulli(logits=d.X @ _normal("beta", 1, d.K)), obs=d.y)


def hierarchical(d: Data) -> None:
    a, b = (
        deterministic(
            name,
            _normal(f"mu_{name}", 2)
            + sample(f"tau_{name}", dist.HalfNormal()) * _normal(f"z_{name}", 1, d.J),
        )
        for name in "ab"
    )
    sample("y", dist.Bernoulli(logits=a[d.group - 1] + b[d.group - 1] * d.x), obs=d.y)


def count(d: Data) -> None:
    eta = _normal("alpha", 2) + d.log_exposure + d.X @ _normal("beta", 1, d.K)
    phi = sample("phi", dist.Gamma(2, 0.1))
    sample("y", dist.NegativeBinomialLogits(phi, eta - jnp.log(phi)), obs=d.y)


def ordinal(d: Data) -> None:
    cuts = sample("cuts", dist.ImproperUniform(dist.constraints.ordered_vector, (), (4,)))
    factor("prior", dist.Normal(0, 3).log_prob(cuts).sum())
    eta = d.X @ _normal("beta", 1, d.K)
    # Only each row's own class, where `dist.OrderedLogistic` would work out all five.
    edges = jnp.concatenate([jnp.array([-50.0]), cuts, jnp.array([50.0])])
    factor("y", jnp.log(sigmoid(edges[d.y] - eta) - sigmoid(edges[d.y - 1] - eta)).sum())


def heavy_tailed(d: Data) -> None:
    mean = _normal("alpha", 5) + d.X @ _normal("beta", 2, d.K)
    nu, sigma = sample("nu", dist.Gamma(2, 0.1)), sample("sigma", dist.HalfNormal(2))
    sample("y", dist.StudentT(nu, mean, sigma), obs=d.y)


def wide(d: Data) -> None:
    sample("y", dist.Bernoulli(logits=_normal("alpha", 2) + d.X @ _normal("beta", 0.3, d.K)), obs=d.y)
