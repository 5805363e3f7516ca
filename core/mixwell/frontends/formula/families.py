"""The families: each one's likelihood, link and further parameters."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from mixwell.frontends.formula.code import Code, call
from mixwell.schema.spec import Family as FamilyName

Link = Literal["identity", "log", "logit"]
OutcomeKind = Literal["number", "count", "binary", "successes", "ordered"]


@dataclass(frozen=True)
class Auxiliary:
    """A parameter of a family other than its location, `mu`."""

    name: str
    default_prior: Callable[[float], Code]
    """Given the outcome's spread on the scale of `mu`."""
    constraint: str = "positive"
    link: Link = "log"
    """That of its own formula, if it is given one."""
    typical: float | None = 1
    """The centre of that formula's default priors. None for the outcome's spread."""


@dataclass(frozen=True)
class Family:
    likelihood: Callable[..., Code]
    """Takes by name `mu` on the link's scale, the auxiliary parameters, and the outcome's `arguments`."""
    link: Link
    auxiliaries: tuple[Auxiliary, ...] = ()
    outcome: OutcomeKind = "number"
    """An ordered outcome has thresholds in place of an intercept, which `likelihood` takes as `threshold`."""
    of_logs: bool = False
    """Whether `mu` describes the outcome's logarithm."""


def _precision(name: str) -> Auxiliary:
    return Auxiliary(name, lambda _: call("half_cauchy", 5))


def _beta(mu: Code, kappa: Code) -> Code:
    return call("beta", kappa * call("inv_logit", mu), kappa * call("inv_logit", -mu))


def _cumulative_logit(mu: Code, threshold: Code, scores: Code | None = None) -> Code:
    if scores is None:
        return call("ordered_logistic", mu, threshold)
    return call("ordered_logistic_of", mu, threshold, scores)


_SIGMA = Auxiliary("sigma", lambda spread: call("student_t", 4, 0, spread), typical=None)
_NU = Auxiliary("nu", lambda _: call("gamma", 2, 0.1), typical=10)
_SKEW = Auxiliary("alpha", lambda _: call("student_t", 4, 0, 4), constraint="", link="identity", typical=0)

FAMILIES: dict[FamilyName, Family] = {
    "gaussian": Family(lambda mu, sigma: call("normal", mu, sigma), "identity", (_SIGMA,)),
    "student_t": Family(lambda mu, sigma, nu: call("student_t", nu, mu, sigma), "identity", (_SIGMA, _NU)),
    "skew_normal": Family(
        lambda mu, sigma, alpha: call("skew_normal", mu, sigma, alpha), "identity", (_SIGMA, _SKEW)
    ),
    "lognormal": Family(lambda mu, sigma: call("lognormal", mu, sigma), "identity", (_SIGMA,), of_logs=True),
    "gamma": Family(
        lambda mu, alpha: call("gamma", alpha, alpha * call("exp", -mu)), "log", (_precision("alpha"),)
    ),
    "beta": Family(_beta, "logit", (_precision("kappa"),)),
    "bernoulli": Family(lambda mu: call("bernoulli_logit", mu), "logit", outcome="binary"),
    "binomial": Family(lambda mu, trials: call("binomial_logit", trials, mu), "logit", outcome="successes"),
    "poisson": Family(lambda mu: call("poisson_log", mu), "log", outcome="count"),
    "negative_binomial": Family(
        lambda mu, alpha: call("neg_binomial_2_log", mu, alpha), "log", (_precision("alpha"),), "count"
    ),
    "ordinal": Family(_cumulative_logit, "logit", outcome="ordered"),
}
