"""Integrates unknown vectors out of weighted squares, one at a time, from the innermost groups outwards.

This is the sparse Cholesky factorisation of their precision, which does not fill in where groups are nested
(Bates and others 2015, "Fitting linear mixed-effects models using lme4"). It is written as a graph, each step
for all groups at once, so the compiler vectorises it and gives its gradient. It rotates the equations, since
their cross products would lose every digit where the noise is far smaller than the effects.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from mixwell.compiler import ops
from mixwell.compiler.graph import Node, constant, fill
from mixwell.compiler.squares import parents
from mixwell.compiler.sums import weighted_total
from mixwell.model.normal.equations import Affine, Equations, Lookup, Unsuited, plus, take


@dataclass(frozen=True)
class Conditional:
    """Given the unknowns that were eliminated later, `unknown + shift` is normal about 0."""

    unknown: Node
    precision: Node
    shift: Affine


@dataclass(frozen=True)
class Elimination:
    log_integral: Node
    conditionals: Sequence[Conditional]

    def draws(self, noise: Mapping[Node, Node]) -> dict[Node, Node]:
        """Each unknown, from a standard normal vector for each."""
        drawn: dict[Node, Node] = {}
        for each in reversed(self.conditionals):
            value = noise[each.unknown] / ops.sqrt(each.precision)
            for key, factor in each.shift.items():
                value -= factor * ops.gather(drawn[key.unknown], key.indices.attribute) if key else factor
            drawn[each.unknown] = value
        return drawn


def eliminate(priors: Mapping[Node, Equations], equations: Sequence[Equations]) -> Elimination:
    """`priors` has the unknowns in order, each with equations that hold it whole, and none before it."""
    conditionals: list[Conditional] = []
    log_integral = constant(0)
    for unknown, prior in priors.items():
        if any(_lookups(prior, done.unknown) for done in conditionals):
            raise Unsuited
        conditional, equations = _eliminate_one(unknown, prior, equations)
        conditionals.append(conditional)
        log_precision = ops.total(fill(ops.log(conditional.precision), unknown.size))
        log_integral += 0.5 * (unknown.size * math.log(2 * math.pi) - log_precision)
    for each in equations:
        if None in each.residual:
            squares = fill(each.weight * ops.square(each.residual[None]), each.rows)
            log_integral -= 0.5 * weighted_total(squares, None)
    return Elimination(log_integral, conditionals)


def _lookups(equations: Equations, unknown: Node) -> list[Lookup]:
    return [key for key in equations.residual if key and key.unknown is unknown]


def _apart(equations: Equations, lookup: Lookup) -> tuple[Node, Affine]:
    return equations.residual[lookup], {
        key: value for key, value in equations.residual.items() if key != lookup
    }


def _eliminate_one(
    unknown: Node, prior: Equations, equations: Sequence[Equations]
) -> tuple[Conditional, list[Equations]]:
    whole = Lookup.whole(unknown)
    if _lookups(prior, unknown) != [whole]:
        raise Unsuited
    own, others = _apart(prior, whole)
    precision, shift = prior.weight * ops.square(own), plus({}, others, 1 / own)
    left, by_group = [], []
    for each in equations:
        lookups = _lookups(each, unknown)
        if len(lookups) > 1:
            raise Unsuited
        if not lookups:
            left.append(each)
        elif lookups != [whole]:
            by_group.append((lookups[0], each))
        else:
            # A rotation without square roots (Gentleman 1973, J. Inst. Maths Applics 12).
            own, others = _apart(each, whole)
            before, precision = precision, precision + each.weight * ops.square(own)
            share, others = each.weight / precision, plus(others, shift, -own)
            left.append(Equations(each.rows, share * before, others))
            shift = plus(shift, others, share * own)
    pivot = Conditional(unknown, precision, shift)
    if by_group:
        pivot, projected = _project(pivot, by_group)
        left += projected
    return pivot, left


def _project(
    pivot: Conditional, by_group: list[tuple[Lookup, Equations]]
) -> tuple[Conditional, list[Equations]]:
    """Takes in equations with any number of rows for each element, by a step of Gram-Schmidt."""
    size = pivot.unknown.size
    products: dict[Lookup, Affine] = defaultdict(dict)
    for lookup, each in by_group:
        products[lookup] = plus(products[lookup], each.residual, each.weight * each.residual[lookup])
    precision, sums = pivot.precision, plus({}, pivot.shift, pivot.precision)
    for lookup, by_row in products.items():
        indices = lookup.indices.attribute
        for key, product in by_row.items():
            summed = ops.scatter(product, indices, size)
            if key == lookup:
                precision += summed
            else:
                sums = plus(sums, {key and _outer(key, lookup): summed})
    shift = plus({}, sums, 1 / precision)
    left = [Equations(size, pivot.precision, plus(pivot.shift, shift, -1))]
    for lookup, each in by_group:
        own, others = _apart(each, lookup)
        left.append(replace(each, residual=plus(others, take(shift, lookup.indices.attribute), -own)))
    return Conditional(pivot.unknown, precision, shift), left


def _outer(other: Lookup, inner: Lookup) -> Lookup:
    found = parents(inner.indices.attribute, inner.unknown.size, other.indices.attribute)
    if found is None:
        raise Unsuited
    return Lookup.of(other.unknown, found)
