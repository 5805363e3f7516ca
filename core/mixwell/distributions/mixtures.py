"""Mixtures of distributions."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from mixwell.compiler import ops
from mixwell.compiler.graph import Node
from mixwell.compiler.rewrite import fixed_elements
from mixwell.distributions.base import SIMPLEX, Bound, Distribution, Domain, Value
from mixwell.distributions.domains import among_more_arguments, bound_of
from mixwell.distributions.drawing import draw_category
from mixwell.distributions.guards import log_tail, log_terms, scored_by_mass
from mixwell.distributions.on_arrays import on_arrays
from mixwell.distributions.special import log_of, log_sum
from mixwell.distributions.truncated import excess_from
from mixwell.distributions.truncation import log_from
from mixwell.distributions.vectors import elements
from mixwell.numerics.arrays import Floats


def mixture(components: Sequence[Distribution], *, masses_win: bool = True) -> Distribution:
    """Its arguments are the weights, then each component's. Raises ValueError if the ranks differ.

    A value that some component can give a positive probability is scored by probabilities alone, since a
    density gives a single value none (Gottardo and Raftery 2008, "Markov chain Monte Carlo with mixtures of
    mutually singular distributions"). Without `masses_win` the two are added, which is wrong, but is how
    stored jobs of language version 1 were fitted.
    """
    rank = components[0].support.rank
    if any(component.support.rank != rank for component in components):
        raise ValueError("A mixture's components must all describe numbers, or all vectors.")
    edges = accumulate((len(component.arguments) for component in components), initial=1)
    parts = [(c, slice(*edge)) for c, edge in zip(components, pairwise(edges), strict=True)]
    arguments = {"weights": replace(SIMPLEX, length=len(components))}
    for k, (component, own) in enumerate(parts):
        for name, domain in component.arguments.items():
            arguments[f"{name} of component {k}"] = among_more_arguments(domain, own)
    support = _union([among_more_arguments(component.support, own) for component, own in parts])

    def weighted(term: Callable[..., Node], x: Value, args: Sequence[Value]) -> list[Node]:
        pairs = zip(elements(args[0]), parts, strict=True)
        return [term(component, x, args[own]) + log_of(weight) for weight, (component, own) in pairs]

    def component_terms(component: Distribution, x: Value, args: Sequence[Value]) -> Node:
        trusted = [*args, x] if component.support == support else [arg for arg in args if arg is not x]
        return log_terms(component, x, args, trusted)

    def score(x: Value, args: Sequence[Value]) -> tuple[Node, Node]:
        by_mass = [scored_by_mass(component, x, args[own]) for component, own in parts]
        terms = weighted(component_terms, x, args)
        like_terms, on_mass = _sum_of_like_terms(terms, by_mass)
        return like_terms if masses_win else log_sum(terms), on_mass

    def tail(x: Node, *args: Value, upper: bool) -> Node:
        return log_sum(weighted(partial(log_tail, upper=upper), x, args))

    def along_components(weights: Floats) -> Iterator[Floats]:
        return (weights[(..., k, *[None] * rank)] for k in range(len(parts)))

    def draw(rng: np.random.Generator, shape: tuple[int, ...], *arrays: Floats) -> Any:
        chosen = np.asarray(draw_category(rng, shape, arrays[0]))[(..., *[None] * rank)]
        drawn = [component.draw(rng, shape, *arrays[own]) for component, own in parts if component.draw]
        valid = [(chosen == k) & (weight >= 0) for k, weight in enumerate(along_components(arrays[0]))]
        return np.select(valid, drawn, np.nan)

    def mean(*arrays: Floats) -> Any:
        means = [component.mean(*arrays[own]) for component, own in parts if component.mean]
        return sum(weight * mean for weight, mean in zip(along_components(arrays[0]), means, strict=True))

    def excess(x: Floats, density: Floats, above: Floats, *arrays: Floats) -> Any:
        total, whole_mean = 0.0, mean(*arrays)
        for weight, (component, own) in zip(along_components(arrays[0]), parts, strict=True):
            assert component.mean
            share = np.exp(on_arrays(partial(log_from, component), component, x, *arrays[own]))
            shift = component.mean(*arrays[own]) - whole_mean
            total = total + weight * (excess_from(component, x, arrays[own]) + shift * share)
        return total

    kinds = {component.support.discrete for component in components}
    has_cdf = all(component.log_cdf for component in components)
    return Distribution(
        "mixture",
        arguments,
        support,
        lambda x, *args: score(x, args)[0],
        draw=draw if all(component.draw for component in components) else None,
        # Mean directions do not average by the weights alone.
        mean=mean if all(component.mean for component in components) and not support.circular else None,
        log_cdf=partial(tail, upper=False) if has_cdf else None,
        log_ccdf=partial(tail, upper=True) if has_cdf else None,
        excess=excess if all(component.excess for component in components) else None,
        by_mass=lambda x, *args: score(x, args)[1],
        has_point_masses=masses_win and (len(kinds) > 1 or any(c.has_point_masses for c in components)),
    )


def _sum_of_like_terms(terms: list[Node], by_mass: list[Node]) -> tuple[Node, Node]:
    """The log sum of the probabilities or else of the densities, and where it is the former.

    That choice must not depend on the parameters, or their values would be compared in different units. So a
    probability wins unless it is 0 whatever they are, as poisson(0) is away from 0.
    """
    if len(set(by_mass)) == 1:
        return log_sum(terms), by_mass[0]
    pairs = list(zip(terms, by_mass, strict=True))
    possible = [ops.where(fixed_elements(term) <= -math.inf, 0, is_mass) for term, is_mass in pairs]
    on_mass = reduce(ops.maximum, [*possible, reduce(ops.minimum, by_mass)])
    kept = [ops.where(is_mass, term, ops.where(on_mass, -math.inf, term)) for term, is_mass in pairs]
    return log_sum(kept), on_mass


def _union(supports: list[Domain]) -> Domain:
    """The least domain that holds them all."""
    if all(support == supports[0] for support in supports):
        return supports[0]
    lower = _outermost([support.lower for support in supports], -math.inf)
    upper = _outermost([support.upper for support in supports], math.inf)
    return Domain(
        ", or ".join(dict.fromkeys(support.description for support in supports)),
        lower,
        upper,
        open_lower=not callable(lower) and all(s.open_lower for s in supports if s.lower == lower),
        open_upper=not callable(upper) and all(s.open_upper for s in supports if s.upper == upper),
        whole=all(support.whole for support in supports),
        nominal=any(support.nominal for support in supports),
        rank=supports[0].rank,
    )


def _outermost(bounds: list[Bound], towards: float) -> Bound:
    numbers = [bound for bound in bounds if not callable(bound)]
    if len(numbers) == len(bounds) or towards in numbers:
        return max(numbers) if towards > 0 else min(numbers)
    outer = ops.maximum if towards > 0 else ops.minimum
    return lambda *args: reduce(outer, [bound_of(bound, args) for bound in bounds])
