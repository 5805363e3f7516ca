"""Probit likelihoods that do not underflow.

Stan's `Phi` is 1 above 8.25, so one failure there walls off a part of the posterior. `ordered_probit` has
such a wall in its middle categories. The numerical methods are in `functions/probit.stan`.
"""

from collections.abc import Sequence

from mixwell.frontends.stan.language.syntax import REAL, Expression
from mixwell.frontends.stan.rewrite.library import PREFIX, Library, declare
from mixwell.frontends.stan.rewrite.values import Value, call_text


def without_phi(family: str, operands: Sequence[Expression]) -> list[Expression] | None:
    """The operands of `bernoulli(Phi(z))` or `binomial(n, Phi(z))`, with z for the last."""
    last = operands[-1] if family in ("bernoulli", "binomial") and operands else None
    if last is None or (last.kind, last.text, len(last.operands)) != ("call", "Phi", 1):
        return None
    return [*operands[:-1], last.operands[0]]


def probit_lpmf(family: str, arguments: Sequence[Value], library: Library) -> str:
    """Of what `without_phi` gives. Stan's own function at 0.5 checks the counts, and gives the constant."""
    types = [value.type for value in arguments]
    if family == "bernoulli" and not any(kind.axes for kind in types):
        sign = "x0 == 1 ? std_normal_lcdf(x1) : x0 == 0 ? std_normal_lcdf(-x1) : bernoulli_lpmf(x0 | 0.5)"
        return call_text(library.define(REAL, declare(types), f"return {sign};"), [v.text for v in arguments])
    size = next((f"size(x{i})" for i, kind in enumerate(types) if kind.axes), None)
    y, *trials, z = (
        f"to_vector(x{i})" if kind.axes else f"rep_vector(x{i}, {size})" if size else f"(1.0 * x{i})"
        for i, kind in enumerate(types)
    )
    total = "sum" if size else ""
    if family == "bernoulli":
        body = f"std_normal_lcdf((2 * {y} - 1) .* {z}) + 0 * bernoulli_lpmf(x0 | 0.5)"
    else:
        terms = f"{y} .* {PREFIX}log_Phi({z}) + ({trials[0]} - {y}) .* {PREFIX}log_Phi(-{z})"
        half = f"rep_vector(0.5, {size})" if size else "0.5"
        body = f"{total}({terms}) + (binomial_lpmf(x0 | x1, {half}) + log(2) * {total}({trials[0]}))"
    return call_text(library.define(REAL, declare(types), f"return {body};"), [v.text for v in arguments])


def ordered_probit_lpmf(arguments: Sequence[Value], library: Library) -> str:
    types = [value.type for value in arguments]
    y, eta, cutpoints = types
    if cutpoints.axes > 1 or (eta.axes and not y.axes):
        # A row at a time.
        size = next(f"size(x{i})" for i, kind in enumerate(types) if kind.axes > (i == 2))
        each = [f"x{i}[i]" if kind.axes > (i == 2) else f"x{i}" for i, kind in enumerate(types)]
        term = call_text(f"{PREFIX}ordered_probit", each)
        body = f"real total = 0; for (i in 1:{size}) total += {term}; return total;"
    else:
        predictor = "to_vector(x1)" if eta.axes else "rep_vector(x1, size(x0))" if y.axes else "x1"
        body = f"return {PREFIX}ordered_probit(x0, {predictor}, x2);"
    return call_text(library.define(REAL, declare(types), body), [value.text for value in arguments])
