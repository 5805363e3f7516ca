"""Log tail probabilities that do not underflow, for `_lcdf`, `_lccdf` and truncation.

Stan's library computes many as the log of a probability, or of one minus it. That is -inf once the
probability is below 1e-308 or 1e-16: a wall in the posterior that the model does not have. Several also
return for a whole vector the value of one element at the edge of the support. The numerical methods are in
`functions/tails.stan`.
"""

from collections.abc import Sequence
from typing import NamedTuple

from mixwell.frontends.stan.language.parser import distribution_of
from mixwell.frontends.stan.language.syntax import INT, REAL, Type
from mixwell.frontends.stan.rewrite.library import PREFIX, Library, declare, element_loop, is_supplied
from mixwell.frontends.stan.rewrite.values import Value, call_text, unshaped


class _ClosedForm(NamedTuple):
    formula: str
    """Of the arguments, each a real or a vector. It has no branch, so stanli runs it on whole vectors."""
    positive: tuple[int, ...]
    """The arguments that Stan requires to be positive."""
    above: str = "negative_infinity()"
    """The lower edge of the support. Stan's own function is left to refuse a variate below it."""


_CLOGLOG = f"{PREFIX}log_inv_cloglog"
_CLOSED_FORMS = {
    "cauchy_lcdf": _ClosedForm("log(atan2({2}, {1} - {0}) / pi())", (2,)),
    "cauchy_lccdf": _ClosedForm("log(atan2({2}, {0} - {1}) / pi())", (2,)),
    "exponential_lcdf": _ClosedForm("log1m_exp(-{0} .* {1})", (1,), "0"),
    "frechet_lccdf": _ClosedForm(_CLOGLOG + "({1} .* log({2} ./ {0}))", (1, 2), "0"),
    "gumbel_lccdf": _ClosedForm(_CLOGLOG + "(({1} - {0}) ./ {2})", (2,)),
    "logistic_lcdf": _ClosedForm("log_inv_logit(({0} - {1}) ./ {2})", (2,)),
    "logistic_lccdf": _ClosedForm("log_inv_logit(({1} - {0}) ./ {2})", (2,)),
    "lognormal_lcdf": _ClosedForm("normal_lcdf(log({0}) | {1}, {2})", (), "0"),
    "lognormal_lccdf": _ClosedForm("normal_lccdf(log({0}) | {1}, {2})", (), "0"),
    "rayleigh_lcdf": _ClosedForm(_CLOGLOG + "(2 * log({0} ./ {1}) - log(2))", (1,), "0"),
    "weibull_lcdf": _ClosedForm(_CLOGLOG + "({1} .* log({0} ./ {2}))", (1, 2), "0"),
}


def _is_repaired(name: str) -> bool:
    family = distribution_of(name)
    return name in _CLOSED_FORMS or (name.endswith(("_lcdf", "_lccdf")) and is_supplied(f"{family}_tail"))


def log_tail(name: str, arguments: Sequence[Value], library: Library) -> str:
    """The call of a built-in `_lcdf` or `_lccdf`."""
    types, texts = [value.type for value in arguments], [value.text for value in arguments]
    if not _is_repaired(name):
        return call_text(name, texts)
    if any(kind.axes for kind in types):
        body = _summed(name, types, library)
    elif form := _CLOSED_FORMS.get(name):
        types, names = [REAL] * len(types), [f"x{i}" for i in range(len(types))]
        inside = f"x0 > {form.above} && x0 < positive_infinity()"
        at_edge = f"x0 == {form.above} || x0 == positive_infinity()"
        edge = f"(x0 == {form.above}) == {_is_upper(name)} ? 0 : negative_infinity()"
        body = f"return {inside} ? {_formula(form, types)} : {at_edge} ? ({edge}) : {call_text(name, names)};"
    else:
        return call_text(f"{PREFIX}{distribution_of(name)}_tail", [*texts, _is_upper(name)])
    return call_text(library.define(REAL, declare(types), body), texts)


def _is_upper(name: str) -> str:
    return "1" if name.endswith("_lccdf") else "0"


def _summed(name: str, types: Sequence[Type], library: Library) -> str:
    """The body of a function that sums the tails of its containers' elements."""
    size, elements = element_loop(types)
    if distribution_of(name) == "poisson":
        counts = "x0" if types[0].axes else f"rep_array(x0, {size})"
        rates = "to_vector(x1)" if types[1].axes else f"rep_vector(x1, {size})"
        return f"return {PREFIX}poisson_tail({counts}, {rates}, {_is_upper(name)});"
    adding = f"for (i in 1:{size}) total += {log_tail(name, elements, library)};"
    if form := _CLOSED_FORMS.get(name):
        least, most = ("min(x0)", "max(x0)") if types[0].axes else ("x0", "x0")
        inside = f"{size} > 0 && {least} > {form.above} && {most} < positive_infinity()"
        total = _formula(form, types) if "|" in form.formula else f"sum({_formula(form, types)})"
        adding = f"if ({inside}) total = {total}; else {adding}"
    return f"real total = 0; {adding} return total;"


def _formula(form: _ClosedForm, types: Sequence[Type]) -> str:
    names = [
        f"to_vector(x{i})" if k.axes else f"(1.0 * x{i})" if k == INT else f"x{i}"
        for i, k in enumerate(types)
    ]
    # NaN for a negative number, which rejects the point as Stan would, without a branch.
    return form.formula.format(
        *(f"square(sqrt({x}))" if i in form.positive else x for i, x in enumerate(names))
    )


def truncation(
    family: str, arguments: Sequence[Value], lower: Value | None, upper: Value | None, library: Library
) -> str:
    """The call that gives the log of the probability of the bounds, summed over the variate's elements."""
    given = [*arguments, *(bound for bound in (lower, upper) if bound)]
    types = [value.type for value in given]
    count, discrete = len(arguments), arguments[0].type.element == "int" and _is_discrete(family)
    low = unshaped(f"x{count} - 1" if discrete else f"x{count}", lower.type) if lower else None
    high = unshaped(f"x{len(given) - 1}", upper.type) if upper else None
    parameters = [unshaped(f"x{i}", types[i]) for i in range(1, count)]
    times = "size(x0) * " if types[0].axes and not any(value.shape for value in parameters) else ""
    if low and high and any(value.shape for value in parameters):
        size, elements = element_loop(types[:count])
        term = _log_interval(family, elements[1:], low, high, library)
        body = f"real total = 0; for (i in 1:{size}) total += {term}; return total;"
    elif low and high:
        body = f"return {times}{_log_interval(family, parameters, low, high, library)};"
    else:
        bound = low or high
        assert bound
        name = f"{family}_lccdf" if low else f"{family}_lcdf"
        body = f"return {times}{log_tail(name, [bound, *parameters], library)};"
    return call_text(library.define(REAL, declare(types), body), [value.text for value in given])


def _is_discrete(family: str) -> bool:
    return any(word in family for word in ("binomial", "bernoulli", "poisson", "discrete", "yule"))


def _log_interval(family: str, parameters: list[Value], low: Value, high: Value, library: Library) -> str:
    """A difference of the two smaller tails, since that of the larger ones cancels."""
    if family in ("normal", "std_normal"):
        standard = [value.text for value in parameters] or ["0", "1"]
        return call_text(f"{PREFIX}normal_interval", [low.text, high.text, *standard])
    given = [low, high, *parameters]
    start, end, *rest = (unshaped(f"x{i}", value.type) for i, value in enumerate(given))
    below, above = (
        [log_tail(family + suffix, [bound, *rest], library) for bound in (start, end)]
        for suffix in ("_lcdf", "_lccdf")
    )
    body = (
        f"real below = {below[0]}; "
        f"return below < log(0.99) ? log_diff_exp({below[1]}, below) : log_diff_exp({above[0]}, {above[1]});"
    )
    function = library.define(REAL, declare([value.type for value in given]), body)
    return call_text(function, [value.text for value in given])
