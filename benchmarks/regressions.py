"""Seeded regressions of every family on awkward predictors, and their maximum-likelihood fits by SciPy."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import optimize, stats
from scipy.special import expit, gamma, log_expit

from mixwell.numerics.arrays import Floats

SHAPES = ("plain", "skewed", "outlying", "rare", "steep", "related")
TRIALS = 20
_ROWS = (30, 60, 150, 500, 2000)
# A quadratic log likelihood falls by 2 at two standard errors. One that falls by less than this on either
# side of a coefficient is too flat for a standard error to describe it, as under separation.
_LEAST_FALL = 1.0


@dataclass(frozen=True)
class Family:
    distribution: Callable[..., Any]
    """From the linear predictor and the other parameters, a distribution like SciPy's and its arguments."""
    auxiliaries: dict[str, tuple[float, float]]
    """The range that each is drawn from, on a log scale."""
    predictor_range: tuple[float, float] = (-np.inf, np.inf)
    """Keeps outcomes within what a float can hold."""
    fields: dict[str, Any] = field(default_factory=dict)
    """Of the request, besides the formula and the family."""


_SIGMA = {"sigma": (0.3, 3.0)}
FAMILIES = {
    "gaussian": Family(lambda eta, sigma: (stats.norm, eta, sigma), _SIGMA),
    "student_t": Family(lambda eta, sigma, nu: (stats.t, nu, eta, sigma), _SIGMA | {"nu": (1.5, 8)}),
    "skew_normal": Family(lambda eta, sigma, a: (stats.skewnorm, a, eta, sigma), _SIGMA | {"alpha": (2, 15)}),
    "lognormal": Family(lambda eta, sigma: (stats.lognorm, sigma, 0, np.exp(eta)), _SIGMA, (-30, 30)),
    "gamma": Family(lambda eta, a: (stats.gamma, a, 0, np.exp(eta) / a), {"alpha": (0.5, 100)}, (-30, 30)),
    "beta": Family(
        lambda eta, k: (stats.beta, k * expit(eta), k * expit(-eta)), {"kappa": (200, 2000)}, (-5.5, 5.5)
    ),
    "bernoulli": Family(lambda eta: (_Logit(), 1, eta), {}),
    "binomial": Family(lambda eta: (_Logit(), TRIALS, eta), {}),
    "poisson": Family(lambda eta: (stats.poisson, np.exp(eta)), {}, (-np.inf, 10)),
    "negative_binomial": Family(
        lambda eta, a: (stats.nbinom, a, a / (a + np.exp(eta))), {"alpha": (0.3, 10)}, (-np.inf, 10)
    ),
    "ordinal": Family(lambda eta, *thresholds: (_Cumulative(), eta, np.array(thresholds)), {}),
    "asym_laplace": Family(
        lambda eta, sigma: (stats.laplace_asymmetric, 2, eta, sigma / 0.4), _SIGMA, fields={"quantile": 0.8}
    ),
    "weibull": Family(
        lambda eta, k: (stats.weibull_min, k, 0, np.exp(eta) / gamma(1 + 1 / k)),
        {"shape": (0.5, 5)},
        (-30, 30),
    ),
    "exponential": Family(lambda eta: (stats.expon, 0, np.exp(eta)), {}, (-30, 30)),
    "beta_binomial": Family(
        lambda eta, k: (stats.betabinom, TRIALS, k * expit(eta), k * expit(-eta)),
        {"kappa": (2, 30)},
        (-20, 20),
    ),
}


class _WithZeros:
    def __init__(self, law: Any, is_hurdle: bool) -> None:
        self._law, self._is_count = law, hasattr(law, "logpmf")
        self._cuts_zeros = is_hurdle and self._is_count

    def rvs(self, share: float, *arguments: Any, random_state: np.random.Generator) -> Any:
        y = self._law.rvs(*arguments, random_state=random_state)
        if self._cuts_zeros:
            above = self._law.sf(0, *arguments) * random_state.random(len(y))
            y = np.where(y > 0, y, np.fmax(self._law.isf(np.maximum(above, 1e-15), *arguments), 1))
        return y * (random_state.random(len(y)) > share)

    def logpmf(self, y: Floats, share: float, *arguments: Any) -> Any:
        rest = np.log1p(-share) + (self._law.logpmf if self._is_count else self._law.logpdf)(y, *arguments)
        if self._is_count and not self._cuts_zeros:
            return np.where(y == 0, np.logaddexp(np.log(share), rest), rest)
        return np.where(
            y == 0, np.log(share), rest - (self._law.logsf(0, *arguments) if self._cuts_zeros else 0)
        )


def _with_zeros(base: Family, name: str) -> Family:
    def distribution(eta: Floats, *others: float) -> Any:
        law, *arguments = base.distribution(eta, *others[:-1])
        return _WithZeros(law, name == "hu"), others[-1], *arguments

    return Family(distribution, base.auxiliaries | {name: (0.1, 0.6)}, base.predictor_range)


FAMILIES |= {
    f"{kind}_{base}": _with_zeros(FAMILIES[base], name)
    for kind, name, bases in (
        ("zero_inflated", "zi", ("poisson", "negative_binomial", "binomial", "beta")),
        ("hurdle", "hu", ("poisson", "negative_binomial", "gamma", "lognormal")),
    )
    for base in bases
}


def has_trials(family: str) -> bool:
    return family.endswith("binomial") and "negative" not in family


class _Logit:
    def rvs(self, trials: int, eta: Floats, random_state: np.random.Generator) -> Any:
        return random_state.binomial(trials, expit(eta))

    def logpmf(self, y: Floats, trials: int, eta: Floats) -> Any:
        return y * log_expit(eta) + (trials - y) * log_expit(-eta)


class _Cumulative:
    def rvs(self, eta: Floats, thresholds: Floats, random_state: np.random.Generator) -> Any:
        return np.searchsorted(thresholds, random_state.logistic(eta))

    def logpmf(self, y: Floats, eta: Floats, thresholds: Floats) -> Any:
        edges = np.concatenate([[-np.inf], thresholds, [np.inf]])
        below, above = edges[y.astype(int)], edges[y.astype(int) + 1]
        return log_expit(above - eta) + log_expit(eta - below) + np.log(-np.expm1(below - above))


@dataclass(frozen=True)
class Regression:
    family: str
    design: dict[str, Floats]
    """The predictors, and `Intercept` unless the outcome is ordinal."""
    y: Floats
    truth: dict[str, float]
    """The coefficients, and then the family's other parameters."""

    @property
    def coefficients(self) -> list[str]:
        return [name for name in self.truth if name not in FAMILIES[self.family].auxiliaries]

    @property
    def model(self) -> dict[str, Any]:
        left = f"y | trials({TRIALS})" if has_trials(self.family) else "y"
        right = " + ".join(name for name in self.design if name != "Intercept")
        return {"formula": f"{left} ~ {right}", "family": self.family} | FAMILIES[self.family].fields

    @property
    def data(self) -> dict[str, Floats]:
        return self.design | {"y": self.y}

    def log_likelihoods(self, values: Floats) -> Floats:
        """Of each row."""
        count = len(self.design)
        eta = values[:count] @ np.array(list(self.design.values()))
        law, *arguments = FAMILIES[self.family].distribution(eta, *values[count:])
        terms = (law.logpmf if hasattr(law, "logpmf") else law.logpdf)(self.y, *arguments)
        return np.nan_to_num(terms, nan=-1e10, neginf=-1e10)  # type: ignore[no-any-return]


def generate(family: str, shape: str, seed: int) -> Regression:
    """`x` has the shape named. Up to three more predictors are ordinary, and all have arbitrary units."""
    rng = np.random.default_rng([seed, list(FAMILIES).index(family), SHAPES.index(shape)])
    rows, record = int(rng.choice(_ROWS)), FAMILIES[family]
    columns = {f"z{k}": rng.normal(size=rows) for k in range(rng.integers(shape == "related", 4))}
    eta = rng.normal() + sum(rng.normal(0, 0.7) * column for column in columns.values())
    x, slope = _predictor(shape, rows, columns, rng)
    columns["x"] = x
    # A predictor's far values may saturate a probability, but must not overflow a mean.
    low, high = record.predictor_range
    if np.isfinite(high) and not np.isfinite(low) and shape in ("skewed", "outlying"):
        slope = -abs(slope)
    while (eta + slope * x).min() < low or (eta + slope * x).max() > high:
        slope, eta = 0.9 * slope, 0.99 * eta
    eta = eta + slope * x
    others = {name: _log_uniform(*bounds, rng) for name, bounds in record.auxiliaries.items()}
    if family == "ordinal":
        shares = np.linspace(0, 1, rng.integers(4, 9 if rows < 100 else 12))[1:-1]
        cuts = np.quantile(rng.logistic(eta), shares * (0.6 if shape == "skewed" else 1) + 0.01)
        others = {f"threshold[{k}]": float(cut) for k, cut in enumerate(cuts)}
    while True:
        law, *arguments = record.distribution(eta, *others.values())
        y = law.rvs(*arguments, random_state=rng).astype(float)
        if family != "ordinal" or len(np.unique(y)) > len(others):
            break
        others.pop(f"threshold[{len(others) - 1}]")  # A class that never occurs has no threshold.
    design = {n: 10 ** rng.uniform(-2, 2) * (c + rng.choice([0, 0, 20])) for n, c in columns.items()}
    *slopes, level = np.linalg.lstsq(np.column_stack([*design.values(), np.ones(rows)]), eta)[0]
    truth = dict(zip(design, slopes, strict=True))
    if family == "ordinal":
        return Regression(family, design, y, truth | {name: cut - level for name, cut in others.items()})
    return Regression(family, design | {"Intercept": np.ones(rows)}, y, truth | {"Intercept": level} | others)


def _predictor(
    shape: str, rows: int, others: dict[str, Floats], rng: np.random.Generator
) -> tuple[Floats, float]:
    x, sign = rng.normal(size=rows), rng.choice([-1, 1])
    match shape:
        case "skewed":
            return np.exp(rng.uniform(1, 3) * x), sign * _log_uniform(0.3, 5, rng)
        case "outlying":
            x[: rng.integers(1, 3)] = _log_uniform(30, 1e5, rng)
        case "rare":
            return 1.0 * (np.arange(rows) < rng.integers(3, 12)), sign * rng.uniform(0, 5)
        case "steep":
            return x, sign * _log_uniform(3, 40, rng)
        case "related":
            return others["z0"] + _log_uniform(0.01, 0.3, rng) * x, sign * rng.uniform(0.5, 5)
    return x, sign * rng.uniform(0.3, 2)


def _log_uniform(low: float, high: float, rng: np.random.Generator) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


@np.errstate(all="ignore")
def maximum_likelihood(case: Regression) -> dict[str, tuple[float, float]] | None:
    """Each parameter's estimate and standard error, or None where they are not well defined."""
    point = np.array(list(case.truth.values()))
    steps = np.diag(1e-7 * (np.abs(point) + 1e-3))
    scores = [case.log_likelihoods(point + h) - case.log_likelihoods(point - h) for h in steps]
    try:
        # The search runs in units of the standard errors, which the rows' scores give roughly at first.
        root = 2 * steps @ np.linalg.inv(np.linalg.qr(np.transpose(scores), mode="r"))
        for _ in range(6):

            def loss(step: Floats, point: Floats = point, root: Floats = root) -> float:
                return -float(case.log_likelihoods(point + root @ step).sum())

            best = optimize.minimize(loss, np.zeros(len(point)), options={"gtol": 1e-3, "eps": 1e-5}).x
            curvature = _hessian(loss, best)
            point, root = point + root @ best, root @ np.linalg.cholesky(np.linalg.inv(curvature))
            if np.abs(best).max() < 0.02 and np.abs(curvature - np.eye(len(point))).max() < 0.05:
                break
        else:
            return None
    except np.linalg.LinAlgError:
        return None
    covariance, top = root @ root.T, case.log_likelihoods(point).sum()
    errors = np.sqrt(np.diag(covariance))
    lines = (covariance / errors[:, None])[: len(case.coefficients)]
    ends = [point + side * 2 * line for line in lines for side in (-1, 1)]
    if min(top - case.log_likelihoods(end).sum() for end in ends) < _LEAST_FALL:
        return None
    return dict(zip(case.truth, zip(point.tolist(), errors.tolist(), strict=True), strict=True))


def _hessian(loss: Callable[[Floats], float], point: Floats, step: float = 0.01) -> Floats:
    steps, middle = step * np.eye(len(point)), loss(point)
    sums = np.zeros((len(point), len(point)))
    for i, j in zip(*np.triu_indices(len(point)), strict=True):
        both = steps[i] + steps[j]
        sums[i, j] = sums[j, i] = (loss(point + both) + loss(point - both) - 2 * middle) / step**2
    own = np.diag(sums) / 4
    return (sums - own - own[:, None]) / 2  # type: ignore[no-any-return]
