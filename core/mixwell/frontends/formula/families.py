"""The families: each one's likelihood, links and further parameters."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from mixwell.frontends.formula.code import Code, call, concatenate, listed, number
from mixwell.frontends.formula.links import Linked, over
from mixwell.schema.families import Family as FamilyName
from mixwell.schema.families import Link

OutcomeKind = Literal["number", "count", "binary", "successes", "ordered", "nominal"]


@dataclass(frozen=True)
class Auxiliary:
    """A parameter of a family other than its location, `mu`."""

    name: str
    default_prior: Callable[[float], Code]
    """Given the outcome's spread."""
    constraint: str = "positive"
    link: Link = "log"
    """That of its own formula, if it is given one."""
    typical: float | None = 1
    """The centre of that formula's default priors. None for the outcome's spread."""
    aliases: tuple[str, ...] = ()
    """Its names in brms or Bambi. It takes the one that a formula or a prior uses."""
    complement: str | None = None
    """The same for 1 less it."""

    @property
    def spellings(self) -> tuple[str, ...]:
        return (self.name, *self.aliases, *filter(None, [self.complement]))


@dataclass(frozen=True)
class Family:
    likelihood: Callable[..., Code]
    """Takes by name `mu` as a `Linked`, the auxiliary parameters, and the outcome's `arguments`."""
    links: tuple[Link, ...]
    """The default comes first."""
    auxiliaries: tuple[Auxiliary, ...] = ()
    outcome: OutcomeKind = "number"
    """An ordered outcome has thresholds in place of an intercept, which `likelihood` takes as `threshold`.
    A nominal one has a `mu` for each level but the first, and `likelihood` takes them side by side."""
    of_logs: bool = False
    """Whether `mu` describes the outcome's logarithm."""
    zeros: Literal["zi", "hu"] | None = None
    """Whether it has zero inflation or a hurdle."""
    takes_se: bool = False


def _precision(name: str, alias: str) -> Auxiliary:
    return Auxiliary(name, lambda _: call("half_cauchy", 5), aliases=(alias,))


def _beta_shapes(mu: Linked, kappa: Code) -> tuple[Code, Code]:
    return kappa * mu.value, kappa * mu.complement


def _weibull(mu: Linked, shape: Code) -> Code:
    """`mu` is the mean, as in brms and Bambi."""
    return call("weibull", shape, call("exp", mu.log - call("lgamma", number(1) + over(number(1), shape))))


def _on_scale(name: str, link: Link, mu: Linked) -> tuple[str, Code]:
    """A distribution that takes the linear predictor as it is, if it has a form for that link."""
    return (f"{name}_{link}", mu.code) if mu.link == link else (name, mu.value)


def _binomial(mu: Linked, trials: Code) -> Code:
    name, chance = _on_scale("binomial", "logit", mu)
    return call(name, trials, chance)


def _cumulative(mu: Linked, threshold: Code, scores: Code | None = None) -> Code:
    name = "ordered_logistic" if mu.link == "logit" else f"ordered_{mu.link}"
    return (
        call(name, mu.code, threshold) if scores is None else call(f"{name}_of", mu.code, threshold, scores)
    )


def _with_zeros(base: Family, name: Literal["zi", "hu"]) -> Family:
    """Zero inflation adds zeros to the family's own. Under a hurdle it has none of its own."""

    def likelihood(**arguments: Code) -> Code:
        share, rest = arguments.pop(name), base.likelihood(**arguments)
        if name == "hu" and base.outcome == "count":
            rest = call("truncated", rest, concatenate("lower=1"))
        return call("mixture", listed("[", [share, number(1) - share], "]"), call("poisson", 0), rest)

    zeros = Auxiliary(name, lambda _: call("beta", 1, 1), "interval(0, 1)", "logit", complement="psi")
    return replace(base, likelihood=likelihood, auxiliaries=(*base.auxiliaries, zeros), zeros=name)


_SIGMA = Auxiliary("sigma", lambda spread: call("student_t", 4, 0, spread), typical=None)
_NU = Auxiliary("nu", lambda _: call("gamma", 2, 0.1), typical=10)
_SKEW = Auxiliary("alpha", lambda _: call("student_t", 4, 0, 4), constraint="", link="identity", typical=0)
# Near 0 the scale that gives a mean underflows, so this prior keeps away from there.
_WEIBULL_SHAPE = Auxiliary("shape", lambda _: call("lognormal", 0.5, 1), aliases=("alpha",))
_ALPHA, _KAPPA = _precision("alpha", "shape"), _precision("kappa", "phi")

_REAL: tuple[Link, ...] = ("identity", "log", "inverse")
_POSITIVE: tuple[Link, ...] = ("log", "identity", "inverse")
_RATE: tuple[Link, ...] = ("log", "identity", "sqrt")
_SHARE: tuple[Link, ...] = ("logit", "probit", "cloglog")
_RISK: tuple[Link, ...] = (*_SHARE, "log", "identity")

_LOGNORMAL = Family(
    lambda mu, sigma: call("lognormal", mu.code, sigma), ("identity",), (_SIGMA,), of_logs=True
)
_GAMMA = Family(lambda mu, alpha: call("gamma", alpha, alpha * mu.reciprocal), _POSITIVE, (_ALPHA,))
_BETA = Family(lambda mu, kappa: call("beta", *_beta_shapes(mu, kappa)), _SHARE, (_KAPPA,))
_BINOMIAL = Family(_binomial, _RISK, outcome="successes")
_POISSON = Family(lambda mu: call(*_on_scale("poisson", "log", mu)), _RATE, outcome="count")
_NEGATIVE_BINOMIAL = Family(
    lambda mu, alpha: call(*_on_scale("neg_binomial_2", "log", mu), alpha), _RATE, (_ALPHA,), "count"
)

FAMILIES: dict[FamilyName, Family] = {
    "gaussian": Family(lambda mu, sigma: call("normal", mu.value, sigma), _REAL, (_SIGMA,), takes_se=True),
    "student_t": Family(
        lambda mu, sigma, nu: call("student_t", nu, mu.value, sigma), _REAL, (_SIGMA, _NU), takes_se=True
    ),
    "skew_normal": Family(
        lambda mu, sigma, alpha: call("skew_normal", mu.value, sigma, alpha), _REAL, (_SIGMA, _SKEW)
    ),
    "asym_laplace": Family(
        lambda mu, sigma, quantile: call("asym_laplace", mu.value, sigma, quantile), _REAL, (_SIGMA,)
    ),
    "lognormal": _LOGNORMAL,
    "gamma": _GAMMA,
    "weibull": Family(_weibull, _POSITIVE, (_WEIBULL_SHAPE,)),
    "exponential": Family(lambda mu: call("exponential", mu.reciprocal), _POSITIVE),
    "beta": _BETA,
    "bernoulli": Family(lambda mu: call(*_on_scale("bernoulli", "logit", mu)), _RISK, outcome="binary"),
    "binomial": _BINOMIAL,
    "beta_binomial": Family(
        lambda mu, kappa, trials: call("beta_binomial", trials, *_beta_shapes(mu, kappa)),
        _SHARE,
        (_KAPPA,),
        "successes",
    ),
    "poisson": _POISSON,
    "negative_binomial": _NEGATIVE_BINOMIAL,
    "ordinal": Family(_cumulative, _SHARE, outcome="ordered"),
    "categorical": Family(lambda mu: call("categorical_logit", mu.code), ("logit",), outcome="nominal"),
    "zero_inflated_poisson": _with_zeros(_POISSON, "zi"),
    "zero_inflated_negative_binomial": _with_zeros(_NEGATIVE_BINOMIAL, "zi"),
    "zero_inflated_binomial": _with_zeros(_BINOMIAL, "zi"),
    "zero_inflated_beta": _with_zeros(_BETA, "zi"),
    "hurdle_poisson": _with_zeros(_POISSON, "hu"),
    "hurdle_negative_binomial": _with_zeros(_NEGATIVE_BINOMIAL, "hu"),
    "hurdle_gamma": _with_zeros(_GAMMA, "hu"),
    "hurdle_lognormal": _with_zeros(_LOGNORMAL, "hu"),
}
