"""Distributions of counts and categories."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mixwell.compiler import ops
from mixwell.compiler.evaluate import value_of
from mixwell.compiler.graph import Node, constant
from mixwell.distributions import large_counts
from mixwell.distributions.base import (
    FLAG,
    NON_NEGATIVE,
    POSITIVE,
    REAL,
    SIMPLEX,
    VECTOR,
    Distribution,
    Domain,
    Value,
)
from mixwell.distributions.drawing import draw_binomial, draw_category, draw_poisson
from mixwell.distributions.special import (
    cloglog_of,
    complemented,
    log_choose,
    log_complement,
    log_inv_cloglog,
    log_of,
    log_rising_excess,
    log_sum,
    logit_of,
    probit_of,
    sum_of_shares,
)
from mixwell.distributions.tails.incomplete_beta import log_beta_tail, log_terms_below
from mixwell.distributions.tails.incomplete_gamma import log_gamma_tail
from mixwell.distributions.vectors import is_constant, length, select
from mixwell.numerics.arrays import Floats
from mixwell.numerics.distinct import distinct

# Below this, log(1 + ratio) rounds to the ratio.
_TINY_LOG_RATIO = -40

_PROBABILITY = Domain("from 0 to 1", lower=0, upper=1)
_COUNT = Domain("a whole number, 0 or more", lower=0, whole=True)
_SUCCESSES = Domain("a whole number from 0 to trials", lower=0, upper=lambda trials, *_: trials, whole=True)
_CATEGORY = Domain(
    "a whole number from 0 to one less than the number of categories",
    lower=0,
    upper=lambda vector: constant(length(vector) - 1),
    whole=True,
    nominal=True,
)


def _bernoulli_logit(y: Node, logit: Node) -> Node:
    return -ops.softplus((1 - 2 * y) * logit)


def _bernoulli(y: Node, p: Node) -> Node:
    if p.size == 1 or p.op in ("fill", "gather"):
        return ops.where(y, log_of(p), log_complement(p))  # The logs are taken once for many rows.
    if cloglog_of(p) is not None or complemented(p) is not None:
        return ops.where(y, log_of(p), log_complement(p))
    if p.op == "inv_logit":
        return _bernoulli_logit(y, p.args[0])
    if (z := probit_of(p)) is not None:
        return ops.log_ndtr((2 * y - 1) * z)
    return ops.log(ops.where(y, p, 1 - p))


def _binomial_logit(y: Node, trials: Node, logit: Node) -> Node:
    if large_counts.are_large(trials):
        return large_counts.binomial(y, trials, -ops.softplus(-logit), -ops.softplus(logit))
    linear = ops.times(ops.where(logit < 0, y, y - trials), logit)
    return linear - trials * ops.softplus(-abs(logit)) + log_choose(trials, y)


def _binomial(y: Node, trials: Node, p: Node) -> Node:
    if p.op == "inv_logit" and p.size > 1:
        return _binomial_logit(y, trials, p.args[0])
    if large_counts.are_large(trials):
        return large_counts.binomial(y, trials, log_of(p), log_complement(p))
    return ops.times(y, log_of(p)) + ops.times(trials - y, log_complement(p)) + log_choose(trials, y)


def _binomial_tail(y: Node, trials: Node, p: Node, *, upper: bool) -> Node:
    return log_beta_tail(y + 1, ops.maximum(trials - y, 1), logit_of(p), upper=not upper)


def _beta_binomial(y: Node, trials: Node, a: Node, b: Node) -> Node:
    """A binomial, and terms that vanish as a + b grows."""
    total = sum_of_shares(a, b)
    excess = log_rising_excess(a, y) + log_rising_excess(b, trials - y) - log_rising_excess(total, trials)
    return (
        y * ops.log(a) + (trials - y) * ops.log(b) - trials * ops.log(total) + excess + log_choose(trials, y)
    )


def _beta_binomial_log_cdf(y: Node, trials: Node, a: Node, b: Node) -> Node:
    # The sum overflows only where y is so far above the bulk that the cdf is 1.
    return ops.minimum(
        _beta_binomial(y, trials, a, b) + log_terms_below(a, b, trials, ops.minimum(y, trials)), 0
    )


def _poisson_tail(y: Node, rate: Node, *, upper: bool) -> Node:
    if upper and y.number == 0:  # As in a hurdle model. It is far cheaper.
        return log_inv_cloglog(log_of(rate))
    return log_gamma_tail(y + 1, rate, log_of(rate), upper=not upper)


def _neg_binomial_tail(y: Node, mean: Node, phi: Node, *, upper: bool) -> Node:
    if upper and y.number == 0:
        ratio = log_of(mean) - log_of(phi)
        return log_inv_cloglog(
            log_of(phi) + ops.where(ratio < _TINY_LOG_RATIO, ratio, ops.log(ops.softplus(ratio)))
        )
    return log_beta_tail(phi, y + 1, log_of(phi) - log_of(mean), upper=upper)


def _poisson(y: Node, log_rate: Node, rate: Node) -> Node:
    if large_counts.are_large(y):
        return large_counts.poisson(y, log_rate)
    # An offset of log(0) is common, and is right for a count of 0.
    return ops.times(y, log_rate) - rate - ops.lgamma(y + 1)


def _neg_binomial(y: Node, log_mean: Node, log1p_ratio: Node, phi: Node) -> Node:
    """Arranged so that each term tends to one of Poisson's as phi grows. The ratio is mean / phi."""
    if large_counts.are_large(y):
        return large_counts.neg_binomial(y, log_mean, log1p_ratio, phi)
    excess = _for_each_count(y, phi)
    return ops.times(y, log_mean) - (y + phi) * log1p_ratio + excess - ops.lgamma(y + 1)


def _for_each_count(y: Node, phi: Node) -> Node:
    """The costly term, once for each distinct count if the rows share phi."""
    if phi.size == 1 and y.size > 1 and is_constant(y):
        counts, positions = distinct(value_of(y))
        if 2 * counts.size <= y.size:
            return ops.gather(log_rising_excess(phi, constant(counts)), positions)
    return log_rising_excess(phi, y)


def _draw_neg_binomial(rng: np.random.Generator, shape: tuple[int, ...], mean: Floats, phi: Floats) -> Any:
    return draw_poisson(rng, shape, mean * (rng.standard_gamma(phi, shape) / phi))


def _categorical(y: Node, p: Value) -> Node:
    return select(log_of(p), y) if isinstance(p, Node) else ops.log(select(p, y))


def _categorical_logit(y: Node, logits: Value) -> Node:
    return select(logits, y) - (ops.log_sum_exp(logits) if isinstance(logits, Node) else log_sum(logits))


def _expit(x: Floats) -> Any:
    from scipy.special import expit

    return expit(x)


def _softmax(logits: Floats) -> Any:
    from scipy.special import softmax

    return softmax(logits, axis=-1)


def _mean_category(p: Floats) -> Any:
    return p @ np.arange(p.shape[-1])


def _linked(
    plain: Distribution,
    suffix: str,
    arguments: dict[str, Domain],
    log_density: Callable[..., Node],
    inverse_link: Callable[[Floats], Floats],
    inverse_node: Callable[[Node], Node] | None,
    summary: str,
) -> Distribution:
    """`plain` with one argument on another scale, which the inverses undo for arrays and in the graph."""
    (place,) = (k for k, name in enumerate(arguments) if name not in plain.arguments)

    def taking(function: Callable[..., Any] | None, first: int, inverse: Any) -> Any:
        """The function's arguments start with `first` that are not the distribution's."""
        at = first + place
        return function and (lambda *args: function(*args[:at], inverse(args[at]), *args[at + 1 :]))

    return replace(
        plain,
        name=f"{plain.name}_{suffix}",
        arguments=arguments,
        log_density=log_density,
        draw=taking(plain.draw, 2, inverse_link),
        mean=taking(plain.mean, 0, inverse_link),
        log_cdf=taking(plain.log_cdf, 1, inverse_node),
        log_ccdf=taking(plain.log_ccdf, 1, inverse_node),
        excess=taking(plain.excess, 3, inverse_link),
        log_concave_in=tuple(name for name in arguments if name not in plain.arguments),
        summary=summary,
    )


_BERNOULLI = Distribution(
    "bernoulli",
    {"p": _PROBABILITY},
    FLAG,
    _bernoulli,
    draw=lambda rng, shape, p: rng.random(shape) < p,
    mean=lambda p: p,
    summary="1 with probability p.",
)
_BINOMIAL = Distribution(
    "binomial",
    {"trials": _COUNT, "p": _PROBABILITY},
    _SUCCESSES,
    _binomial,
    draw=draw_binomial,
    mean=lambda trials, p: trials * p,
    log_cdf=partial(_binomial_tail, upper=False),
    log_ccdf=partial(_binomial_tail, upper=True),
    excess=lambda y, chance, _, trials, p: chance * y * (1 - p),
    summary="Successes among independent trials.",
)
_POISSON = Distribution(
    "poisson",
    {"rate": NON_NEGATIVE},
    _COUNT,
    lambda y, rate: _poisson(y, log_of(rate), rate),
    draw=draw_poisson,
    mean=lambda rate: rate,
    log_cdf=partial(_poisson_tail, upper=False),
    log_ccdf=partial(_poisson_tail, upper=True),
    excess=lambda y, chance, _, rate: chance * y,
    summary="The rate is both mean and variance.",
)
_NEG_BINOMIAL = Distribution(
    "neg_binomial_2",
    {"mean": NON_NEGATIVE, "phi": POSITIVE},
    _COUNT,
    lambda y, mean, phi: _neg_binomial(y, log_of(mean), ops.log1p(mean * (1 / phi)), phi),
    draw=_draw_neg_binomial,
    mean=lambda mean, phi: mean,
    log_cdf=partial(_neg_binomial_tail, upper=False),
    log_ccdf=partial(_neg_binomial_tail, upper=True),
    excess=lambda y, chance, _, mean, phi: chance * y * (1 + mean / phi),
    summary="The variance is mean + mean² / phi.",
)
_CATEGORICAL = Distribution(
    "categorical",
    {"p": SIMPLEX},
    _CATEGORY,
    _categorical,
    draw=draw_category,
    mean=_mean_category,
    summary="Category k with probability p[k].",
)

DEFINITIONS = (
    _BERNOULLI,
    _linked(
        _BERNOULLI,
        "logit",
        {"logit": REAL},
        _bernoulli_logit,
        _expit,
        ops.inv_logit,
        "bernoulli(inv_logit(logit)).",
    ),
    _BINOMIAL,
    _linked(
        _BINOMIAL,
        "logit",
        {"trials": _COUNT, "logit": REAL},
        _binomial_logit,
        _expit,
        ops.inv_logit,
        "binomial(trials, inv_logit(logit)).",
    ),
    Distribution(
        "beta_binomial",
        {"trials": _COUNT, "a": POSITIVE, "b": POSITIVE},
        _SUCCESSES,
        _beta_binomial,
        draw=lambda rng, shape, trials, a, b: draw_binomial(rng, shape, trials, rng.beta(a, b, shape)),
        mean=lambda trials, a, b: trials * a / (a + b),
        log_cdf=_beta_binomial_log_cdf,
        log_ccdf=lambda y, trials, a, b: _beta_binomial_log_cdf(trials - y - 1, trials, b, a),
        excess=lambda y, chance, _, trials, a, b: chance * y * (trials - y + b) / (a + b),
        summary="A binomial whose p is drawn from beta(a, b) for each row.",
    ),
    _POISSON,
    _linked(
        _POISSON,
        "log",
        {"log_rate": REAL},
        lambda y, log_rate: _poisson(y, log_rate, ops.exp(log_rate)),
        np.exp,
        ops.exp,
        "poisson(exp(log_rate)).",
    ),
    _NEG_BINOMIAL,
    _linked(
        _NEG_BINOMIAL,
        "log",
        {"log_mean": REAL, "phi": POSITIVE},
        lambda y, log_mean, phi: _neg_binomial(y, log_mean, ops.softplus(log_mean - log_of(phi)), phi),
        np.exp,
        ops.exp,
        "neg_binomial_2(exp(log_mean), phi).",
    ),
    _CATEGORICAL,
    _linked(
        _CATEGORICAL,
        "logit",
        {"logits": VECTOR},
        _categorical_logit,
        _softmax,
        None,
        "categorical(softmax(logits)).",
    ),
)
