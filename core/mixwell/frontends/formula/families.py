"""Each family's likelihood, link and further parameters."""

from dataclasses import dataclass, field
from typing import Literal

from mixwell.schema.spec import Family as FamilyName

Link = Literal["identity", "log", "logit"]


@dataclass(frozen=True)
class Family:
    likelihood: str
    """Model text, where {mu} is the linear predictor."""
    link: Link
    parameters: dict[str, str] = field(default_factory=dict)
    """Default priors, where {spread} is the outcome's. All but those in `signed` are positive."""
    signed: tuple[str, ...] = ()
    of_logs: bool = False
    """The linear predictor describes the outcome's logarithm."""


_SIGMA = {"sigma": "student_t(4, 0, {spread})"}
_PRECISION = "half_cauchy(5)"

FAMILIES: dict[FamilyName, Family] = {
    "gaussian": Family("normal({mu}, {sigma})", "identity", _SIGMA),
    "student_t": Family("student_t({nu}, {mu}, {sigma})", "identity", _SIGMA | {"nu": "gamma(2, 0.1)"}),
    "skew_normal": Family(
        "skew_normal({mu}, {sigma}, {alpha})", "identity", _SIGMA | {"alpha": "normal(0, 4)"}, ("alpha",)
    ),
    "lognormal": Family("lognormal({mu}, {sigma})", "identity", _SIGMA, of_logs=True),
    "gamma": Family("gamma({alpha}, {alpha} * exp(-{mu}))", "log", {"alpha": _PRECISION}),
    "beta": Family(
        "beta({kappa} * inv_logit({mu}), {kappa} * inv_logit(-{mu}))", "logit", {"kappa": _PRECISION}
    ),
    "bernoulli": Family("bernoulli_logit({mu})", "logit"),
    "binomial": Family("binomial_logit({trials}, {mu})", "logit"),
    "poisson": Family("poisson_log({mu})", "log"),
    "negative_binomial": Family("neg_binomial_2_log({mu}, {alpha})", "log", {"alpha": _PRECISION}),
    "ordinal": Family("ordered_logistic({mu}, {threshold})", "logit"),
}
SCORED_ORDINAL = Family("ordered_logistic_of({mu}, {threshold}, {scores})", "logit")
