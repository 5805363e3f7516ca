"""Reads what stands to the right of `~`: a distribution, a mixture or a censored one."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from mixwell.compiler.graph import walk
from mixwell.distributions import DISTRIBUTIONS, terms
from mixwell.distributions.base import Distribution
from mixwell.errors import suggestion
from mixwell.frontends.text.syntax import Expression, arguments_of
from mixwell.model.bound_distribution import BoundDistribution
from mixwell.model.places import Misuse, error_at, located
from mixwell.model.quantities import Quantity
from mixwell.model.tensors.tensor import scalar

COMBINATIONS = ("mixture", "censored")
_CENSORED_ARGUMENTS = ("distribution", "left", "right")

Evaluate = Callable[[Expression], Quantity]


def bound_distribution(call: Expression, value: Evaluate, language_version: int) -> BoundDistribution:
    """`value` evaluates an argument."""
    if call.kind != "call":
        raise error_at(call, "A distribution is needed here, such as `normal(0, 1)`.")
    if call.value == "mixture":
        if call.keywords or len(call.operands) < 3:
            raise error_at(call, "Write `mixture(weights, distribution, distribution, ...)`.")
        weights, *rest = call.operands
        parts = [bound_distribution(part, value, language_version) for part in rest]
        combine = partial(terms.mixture, [p.distribution for p in parts], masses_win=language_version >= 2)
        return replace(_combined(call, combine, [weights], parts, [], value), is_mixture=True)
    if call.value == "censored":
        found = arguments_of(call, _CENSORED_ARGUMENTS, required=1)
        inner = bound_distribution(found["distribution"], value, language_version)
        flags = [found.get(side) for side in ("left", "right")]
        censored = _combined(call, lambda: terms.censored(inner.distribution), [], [inner], flags, value)
        return replace(censored, uncensored=inner.uncensored or inner)
    return named_distribution(call, call.value, value)


def without_censoring(call: Expression) -> Expression:
    while call.calls("censored"):
        call = arguments_of(call, _CENSORED_ARGUMENTS, required=1)["distribution"]
    return call


def named_distribution(call: Expression, name: str, value: Evaluate, skip: int = 0) -> BoundDistribution:
    if name not in DISTRIBUTIONS:
        advice = suggestion(name, [*DISTRIBUTIONS, *COMBINATIONS])
        raise error_at(call, f"There is no distribution `{name}`.{advice}")
    distribution = DISTRIBUTIONS[name]
    names = list(distribution.arguments)
    found = arguments_of(call, names, len(names), skip)
    sources = tuple(value(found[argument]) for argument in names)
    args = tuple(source.tensor for source in sources)
    bounds = [bound for bound in (distribution.support.lower, distribution.support.upper) if callable(bound)]
    samples = [max(arg.lines, key=lambda line: line.level) for arg in args] if bounds else []
    used = set(walk([bound(*samples) for bound in bounds], lambda node: () if node in samples else node.args))
    edges = tuple(
        source for source, line in zip(sources, samples, strict=False) if line.varies and line in used
    )
    return BoundDistribution(call, distribution, args, sources, edges)


def _combined(
    call: Expression,
    combine: Callable[[], Distribution],
    before: Sequence[Expression],
    parts: Sequence[BoundDistribution],
    after: Sequence[Expression | None],
    value: Evaluate,
) -> BoundDistribution:
    with located(call):
        try:
            distribution = combine()
        except ValueError as error:
            raise Misuse(str(error)) from None
    absent = Quantity(call, call.serial, numbers=scalar(0))
    sources = (
        *map(value, before),
        *(source for part in parts for source in part.sources),
        *(value(written) if written else absent for written in after),
    )
    args = tuple(source.tensor for source in sources)
    return BoundDistribution(call, distribution, args, sources, sum((part.edges for part in parts), ()))
