"""Stan's distributions, as those of model text."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from mixwell.distributions import DISTRIBUTIONS
from mixwell.frontends.stan.language.syntax import REAL, VECTOR
from mixwell.frontends.stan.translation.algebra import cholesky, operate, reduced
from mixwell.frontends.stan.translation.tape import Tape, Untranslatable, Value

_SAME_NAME = """normal student_t cauchy skew_normal logistic double_exponential lognormal exponential gamma
    inv_gamma weibull beta uniform bernoulli bernoulli_logit binomial binomial_logit beta_binomial poisson
    poisson_log neg_binomial_2 neg_binomial_2_log dirichlet lkj_corr_cholesky multi_normal_cholesky"""
_COUNTED_FROM_ONE = ("categorical", "categorical_logit", "ordered_logistic", "ordered_probit")
_ZERO, _HALF, _ONE = map(Value.of, (0.0, 0.5, 1.0))


def _linear(tape: Tape, x: Value, intercept: Value, slopes: Value) -> Value:
    return operate(tape, "+", intercept, operate(tape, "*", x, slopes))


# From the arguments, another distribution's name and its arguments.
_OTHERS: dict[str, Callable[..., tuple[str, Sequence[Value]]]] = {
    "std_normal": lambda _: ("normal", [_ZERO, _ONE]),
    "chi_square": lambda tape, nu: ("gamma", [operate(tape, "*", nu, _HALF), _HALF]),
    "neg_binomial": lambda tape, a, b: ("neg_binomial_2", [tape.elementwise("{0} / {1}", a, b), a]),
    "multi_normal": lambda tape, mean, covariance: (
        "multi_normal_cholesky",
        [mean, cholesky(tape, covariance)],
    ),
    "normal_id_glm": lambda tape, x, a, b, sigma: ("normal", [_linear(tape, x, a, b), sigma]),
    "bernoulli_logit_glm": lambda tape, *xab: ("bernoulli_logit", [_linear(tape, *xab)]),
    "binomial_logit_glm": lambda tape, n, *xab: ("binomial_logit", [n, _linear(tape, *xab)]),
    "poisson_log_glm": lambda tape, *xab: ("poisson_log", [_linear(tape, *xab)]),
    "neg_binomial_2_log_glm": lambda tape, x, a, b, phi: (
        "neg_binomial_2_log",
        [_linear(tape, x, a, b), phi],
    ),
    "ordered_logistic_glm": lambda tape, x, b, cuts: ("ordered_logistic", [operate(tape, "*", x, b), cuts]),
}


def log_density(
    tape: Tape, family: str, values: Sequence[Value], keywords: Mapping[str, Value], *, is_whole: bool = True
) -> Value:
    """With every constant, which Stan's has only if it `is_whole`.

    `values` begins with the variate. `keywords` truncate or censor it.
    """
    variate, *arguments = values
    if family in _OTHERS:
        family, arguments = _OTHERS[family](tape, *arguments)  # type: ignore[assignment]
    if family == "lkj_corr":
        # That has the Jacobian of the factor in it, and the factor is what a `corr_matrix` is sampled as.
        family, variate = "lkj_corr_cholesky", cholesky(tape, variate)
    if family == "uniform" and keywords:
        raise Untranslatable("Stan's cdf goes on beyond bounds that move, and that of model text does not.")
    if family in _COUNTED_FROM_ONE:
        variate = variate.holding(variate.numbers - 1)
    elif family not in _SAME_NAME.split():
        raise Untranslatable(f"`{family}`")
    operands = [variate, *arguments, *keywords.values()]
    ranks = ranks_of(family) + [0] * len(keywords)
    # Stan repeats a scalar, or a single vector or matrix, and nothing else.
    batches = {each.shape[: len(each.shape) - rank] for each, rank in zip(operands, ranks, strict=True)}
    if len(batches - {()}) > 1:
        raise Untranslatable("Sizes do not match.")
    # Outside the support Stan rejects the point, where a mixture in model text would only lose a component.
    support = DISTRIBUTIONS[family].support
    may_leave = not variate.is_known and (support.lower, support.upper) != (-np.inf, np.inf)
    is_term = bool(keywords) or may_leave or not is_whole
    terms = tape.apply("density", family, [*map(tape.cells, operands)], ranks, tuple(keywords), is_term)
    return (
        reduced(tape, "sum", Value(terms, VECTOR, False)) if np.ndim(terms) > 1 else Value(terms, REAL, False)
    )


def ranks_of(family: str) -> list[int]:
    """Of the variate and each argument."""
    distribution = DISTRIBUTIONS[family]
    return [domain.rank for domain in (distribution.support, *distribution.arguments.values())]
