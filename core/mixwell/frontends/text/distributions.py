"""Reads what stands to the right of `~`: a distribution, or one that is made of others."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from mixwell.compiler.graph import walk
from mixwell.distributions import DISTRIBUTIONS, terms
from mixwell.distributions.base import Distribution
from mixwell.errors import InputError, suggestion
from mixwell.frontends.text.syntax import Expression, arguments_of
from mixwell.model.bound_distribution import BoundDistribution
from mixwell.model.places import Misuse, error_at, located
from mixwell.model.quantities import Quantity
from mixwell.model.tensors.tensor import scalar

COMBINATIONS = ("mixture", "truncated", "censored", "weighted")
RECORDINGS = ("censored", "weighted")
"""These say how a value was recorded, so they describe only observations, and predictions leave them out."""
_ARGUMENTS = {
    "truncated": ("distribution", "lower", "upper"),
    "censored": ("distribution", "left", "right", "interval", "upper"),
    "weighted": ("distribution", "weights"),
}

Evaluate = Callable[[Expression], Quantity]


def bound_distribution(call: Expression, value: Evaluate, language_version: int) -> BoundDistribution:
    """`value` evaluates an argument."""
    if call.kind != "call":
        raise error_at(call, "A distribution is needed here, such as `normal(0, 1)`.")

    def part(written: Expression) -> BoundDistribution:
        if written.calls("weighted") or (written.calls("censored") and not call.calls("weighted", "mixture")):
            raise error_at(written, "Nest them in this order: `weighted(censored(truncated(...), ...), w)`.")
        return bound_distribution(written, value, language_version)

    if call.value == "mixture":
        if call.keywords or len(call.operands) < 3:
            raise error_at(call, "Write `mixture(weights, distribution, distribution, ...)`.")
        parts = [part(each) for each in call.operands[1:]]
        weights = (
            _mixture_weights(call.operands[0], value) if language_version >= 2 else value(call.operands[0])
        )
        combine = partial(terms.mixture, [p.distribution for p in parts], masses_win=language_version >= 2)
        return replace(_combined(call, combine, [weights], parts, []), is_mixture=True)
    if call.value not in _ARGUMENTS:
        return named_distribution(call, call.value, value)
    found = arguments_of(call, _ARGUMENTS[call.value], required=2 if call.calls("weighted") else 1)
    inner = part(found.pop("distribution"))
    given = {name: value(found[name]) for name in _ARGUMENTS[call.value] if name in found}
    return {"truncated": _truncated, "censored": _censored, "weighted": _weighted}[call.value](
        call, inner, given
    )


def _mixture_weights(written: Expression, value: Evaluate) -> Quantity:
    """`[a, b]` has an item for each component, also where the items vary by row and would make rows."""
    if written.kind != "list" or any(item.kind == "list" for item in written.operands):
        return value(written)
    with suppress(InputError):  # A plain list cannot hold both scalars and vectors.
        if len((listed := value(written)).axes) == 1:
            return listed
    return value(replace(written, kind="call", value="columns"))


def _truncated(call: Expression, inner: BoundDistribution, given: dict[str, Quantity]) -> BoundDistribution:
    ends = {"lower": -math.inf, "upper": math.inf}
    given = {side: each for side, each in given.items() if each.axes or each.tensor.node.number != ends[side]}
    bounds = list(given.values())
    bound = _combined(call, partial(terms.truncated, inner.distribution, list(given)), [], [inner], bounds)
    edges = (*bound.edges, *(each for each in bounds if each.varies))
    return replace(bound, edges=edges, is_mixture=inner.is_mixture)


def _censored(call: Expression, inner: BoundDistribution, given: dict[str, Quantity]) -> BoundDistribution:
    if ("interval" in given) != ("upper" in given):
        raise error_at(call, "Give both `interval`, which flags rows, and `upper`, their intervals' ends.")
    absent = Quantity(call, call.serial, numbers=scalar(0))
    after = {"left": absent, "right": absent} | given
    combine = partial(terms.censored, inner.distribution, intervals="interval" in given)
    bound = _combined(call, combine, [], [inner], list(after.values()))
    return replace(bound, underlying=inner, recording=tuple(after))


def _weighted(call: Expression, inner: BoundDistribution, given: dict[str, Quantity]) -> BoundDistribution:
    weights = given["weights"]
    if weights.varies:
        raise error_at(weights.place, "Weights must be data. For a parameter's share, use `mixture`.")
    bound = _combined(call, partial(terms.weighted, inner.distribution), [], [inner], [weights])
    recording = (*inner.recording, *given)
    return replace(
        bound, underlying=inner.underlying or inner, recording=recording, is_mixture=inner.is_mixture
    )


def as_predicted(call: Expression) -> Expression:
    while call.calls(*RECORDINGS):
        call = arguments_of(call, _ARGUMENTS[call.value], required=1)["distribution"]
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
    before: Sequence[Quantity],
    parts: Sequence[BoundDistribution],
    after: Sequence[Quantity],
) -> BoundDistribution:
    with located(call):
        try:
            distribution = combine()
        except ValueError as error:
            raise Misuse(str(error)) from None
    sources = (*before, *(source for part in parts for source in part.sources), *after)
    args = tuple(source.tensor for source in sources)
    return BoundDistribution(call, distribution, args, sources, sum((part.edges for part in parts), ()))
