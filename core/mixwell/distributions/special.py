"""Pieces of log densities, arranged to keep their digits and to spare transcendental functions."""

import math
from collections.abc import Sequence
from functools import reduce

from mixwell.compiler import ops
from mixwell.compiler.graph import Node, Operand, as_node

LOG_2 = math.log(2)
LOG_ROOT_2_PI = 0.5 * math.log(2 * math.pi)

# From here on, two terms of Stirling's series are good to 3e-15.
_STIRLING_FROM = 200
# 1 - exp(-exp(x)) rounds to exp(x) below the first of these, and to 1 above the second.
_TINY_LOG_HAZARD, _HUGE_LOG_HAZARD = -40, 10


def standardise(x: Node, location: Operand, scale: Node) -> Node:
    return (x - location) * (1 / scale)


def log_of(x: Node) -> Node:
    """log(x), seeing through 1 - p, a link's inverse and a quotient with an exponential."""
    if (p := complemented(x)) is not None:
        return log_complement(p)
    if (z := cloglog_of(x)) is not None:
        return log_inv_cloglog(z)
    if x.op == "div" and any(arg.op == "exp" for arg in x.args):
        return ops.log(x.args[0]) - ops.log(x.args[1])
    return ops.log(x)


def complemented(x: Node) -> Node | None:
    """p, if x is written as 1 - p."""
    return x.args[0].args[0] if x.op == "add" and x.args[1].number == 1 and x.args[0].op == "neg" else None


def cloglog_of(p: Node) -> Node | None:
    """z, if p is written as -expm1(-exp(z))."""
    for op in ("neg", "expm1", "neg", "exp"):
        if p.op != op:
            return None
        p = p.args[0]
    return p


def log_inv_cloglog(z: Node) -> Node:
    """log(1 - exp(-exp(z)))."""
    return ops.where(z < _TINY_LOG_HAZARD, z, log1m_exp(-ops.exp(ops.minimum(z, _HUGE_LOG_HAZARD))))


def logit_of(p: Node) -> Node:
    return p.args[0] if p.op == "inv_logit" else log_of(p) - log_complement(p)


def probit_of(p: Node) -> Node | None:
    """z, if p is written as Phi(z)."""
    return p.args[0].args[0] if p.op == "exp" and p.args[0].op == "log_ndtr" else None


def log_complement(p: Node) -> Node:
    """log(1 - p). Where p is an exponential or a link's inverse, it may round to 1 without harm."""
    if p.op == "gather":
        return ops.gather(log_complement(p.args[0]), p.args[1].attribute)
    if (z := probit_of(p)) is not None:
        return ops.log_ndtr(-z)
    if (z := cloglog_of(p)) is not None:
        return -ops.exp(z)
    if (q := complemented(p)) is not None:
        return log_of(q)
    return log1m_exp(p.args[0]) if p.op == "exp" else ops.log1p(-p)


def log1m_exp(x: Node) -> Node:
    """log(1 - exp(x))."""
    return ops.log(-ops.expm1(x))


def log_sum(terms: Sequence[Node]) -> Node:
    """The log of the sum of the terms' exponentials, element by element."""
    if len(terms) <= 2:
        return reduce(ops.log_add_exp, terms)
    # The shift cancels. Rounding it down keeps the gradient from passing through it.
    peak = ops.floor(reduce(ops.maximum, terms))
    shift = ops.where(abs(peak) < math.inf, peak, 0)
    return shift + ops.log(sum(ops.exp(term - shift) for term in terms))


def log_rising_excess(a: Node, step: Operand) -> Node:
    """log(Γ(a + step) / (Γ(a) a^step)), which tends to 0 as a grows while its parts do not."""
    n = as_node(step)
    direct = ops.lgamma(a + n) - ops.lgamma(a) - n * ops.log(a)
    stirling = (a + n - 0.5) * ops.log1p(n * (1 / a)) - n + (_stirling_rest(a + n) - _stirling_rest(a))
    return ops.where(a < _STIRLING_FROM, direct, stirling)


def log_poisson_peak(n: Node) -> Node:
    """log(n^n exp(-n) / n!), the probability of a positive count at a rate equal to it."""
    direct = n * ops.log(n) - n - ops.lgamma(n + 1)
    return ops.where(n < _STIRLING_FROM, direct, -LOG_ROOT_2_PI - 0.5 * ops.log(n) - _stirling_rest(n))


def _stirling_rest(a: Node) -> Node:
    inverse = 1 / a
    return inverse * (1 / 12 - ops.square(inverse) * (1 / 360))


def log_beta(a: Node, b: Node) -> Node:
    if (a + b).size > 1 and (a + b).varies:
        # Half the work for each row, at the price of an error of 1e-16 × lgamma(a + b).
        return ops.lgamma(a) + ops.lgamma(b) - ops.lgamma(sum_of_shares(a, b))
    return precise_log_beta(a, b)


def precise_log_beta(a: Node, b: Node) -> Node:
    small, large = ops.where(a < b, a, b), ops.where(a < b, b, a)
    return ops.lgamma(small) - log_rising_excess(large, small) - small * ops.log(large)


def sum_of_shares(a: Node, b: Node) -> Node:
    """a + b. A beta regression writes them as p × phi and (1 - p) × phi, and its rows often share phi."""
    if a.op == b.op == "mul":
        for p, phi in (a.args, a.args[::-1]):
            complements = [1 - p, *([ops.inv_logit(-p.args[0])] if p.op == "inv_logit" else [])]
            if any({q, phi} == set(b.args) for q in complements):
                return phi
    return a + b


def log_choose(n: Node, k: Node) -> Node:
    return -ops.log1p(n) - log_beta(k + 1, n - k + 1)
