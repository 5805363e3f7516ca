"""Replaces a long residual that is linear in what varies by a few short ones with the same sum of squares.

The residual is a sum of data columns, each times a scalar or a group's effect. A QR factorisation of the
columns keeps its norm, and leaves a few rows for each group and each column (Golub 1965, "Numerical methods
for solving linear least squares problems").
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from mixwell.compiler import ops
from mixwell.compiler.evaluate import value_of
from mixwell.compiler.graph import Level, Node, constant, fill
from mixwell.compiler.linear import linear_form, split_scalars
from mixwell.numerics.arrays import Ints

# A grouping that crosses the others becomes a column for each group, if it has no more than this many.
_MOST_INDICATORS = 32
_DEEPEST_SCALING = 4
# A column of which projections leave less than this share is a combination of the earlier ones.
_DEPENDENT = 1e-9


class Effect(NamedTuple):
    """`column * source[indices]`."""

    column: Node
    source: Node
    indices: Node


@dataclass
class Design:
    """`offset`, plus the columns times the coefficients, plus the effects. Only data lies along the rows."""

    rows: int
    offset: Node
    columns: list[Node] = field(default_factory=list)
    coefficients: list[Node] = field(default_factory=list)
    effects: list[Effect] = field(default_factory=list)
    crossed: list[Effect] = field(default_factory=list)
    """Further effects, which `nested` has set apart."""

    @property
    def groupings(self) -> set[tuple[Node, int]]:
        return {(effect.indices, effect.source.size) for effect in self.effects}

    @property
    def kept_rows(self) -> int:
        return len(self.columns) + 1 + sum(effect.source.size for effect in self.effects)

    def add(self, node: Node, column: Node, scale: Node, depth: int = _DEEPEST_SCALING) -> bool:
        """Takes in the product of the three, of which `column` is data and `scale` a scalar, if it can."""
        for term, factor in linear_form(node, lambda node: not node.varies).items():
            factor *= column
            if not term.varies and not scale.varies:
                self.offset += factor * term * scale
            elif not term.varies:
                self.columns.append(factor * term)
                self.coefficients.append(scale)
            elif term.size == 1 or term.op == "matvec":
                self.columns += [factor] if term.size == 1 else [factor * each for each in term.args[1:]]
                self.coefficients.append((term if term.size == 1 else term.args[0]) * scale)
            elif term.op == "gather":
                self.effects.append(Effect(fill(factor, self.rows), term.args[0] * scale, term.args[1]))
            else:
                own, rest = split_scalars(term)
                if not (depth and own.varies and self.add(rest, factor, scale * own, depth - 1)):
                    return False
        return True


def design_of(residual: Node, weights: Node | None) -> Design | None:
    """With each row times the root of its weight. None if the residual is not linear."""
    design = Design(residual.size, constant(0))
    return (
        design
        if design.add(residual, constant(1) if weights is None else ops.sqrt(weights), constant(1))
        else None
    )


def parents(indices: Ints, size: int, others: Ints) -> Ints | None:
    """For each of `size` groups, the other group that it lies in. None unless they are nested."""
    found = np.full(size, others[0])
    found[indices] = others
    return found if (found[indices] == others).all() else None


def nested(design: Design) -> Design | None:
    """The same design with each grouping inside the next. None if more than one large one crosses those.

    Of the large groupings, the one that lies inside most others comes first.
    """
    effects = sorted(design.effects, key=lambda effect: -effect.source.size)
    heads = [effect for effect in effects if effect.source.size > _MOST_INDICATORS] or effects[:1]
    chain = max((_chain(head, effects) for head in heads), key=lambda each: len({e.indices for e in each}))
    result = replace(
        design, columns=[*design.columns], coefficients=[*design.coefficients], effects=chain, crossed=[]
    )
    for effect in effects:
        if effect in chain:
            continue
        if effect.source.size > _MOST_INDICATORS:
            result.crossed.append(effect)
        else:
            codes = constant(effect.indices.attribute)
            result.columns += [effect.column * ops.equal(codes, j) for j in range(effect.source.size)]
            result.coefficients.append(effect.source)
    return result if len({effect.indices for effect in result.crossed}) <= 1 else None


def _chain(head: Effect, effects: list[Effect]) -> list[Effect]:
    chain: list[Effect] = []
    for effect in effects:
        last = chain[-1] if chain else head
        if (
            last.indices is effect.indices
            or parents(last.indices.attribute, last.source.size, effect.indices.attribute) is not None
        ):
            chain.append(effect)
    return chain


class Reduced(NamedTuple):
    """The sum of the squares of the residuals, less `excess`, is that of the design."""

    residuals: list[Node]
    excess: Node


def reduced(design: Design) -> Reduced:
    """Of a nested design: a residual for each effect, with a row for each group, and one for the rest."""
    residuals, excess, vector = [], constant(0), ops.concat([*design.coefficients, 1])
    left = [effect.column for effect in design.effects]
    left += [fill(column, design.rows) for column in (*design.columns, design.offset)]
    # Gram-Schmidt within each group.
    for done, effect in enumerate(design.effects, start=1):
        source, indices, later = effect.source, effect.indices.attribute, design.effects[done:]
        column, *left = left
        length = _lengths(column, effect)
        if design.crossed:
            # Crossed effects need orthogonal directions, which those of rounding errors are not.
            length = ops.where(length > _DEPENDENT * _lengths(effect.column, effect), length, 0)
            if length.level is Level.CONSTANT and not value_of(length).any():
                continue
        inverse = ops.where(length > 0, 1 / length, 0)
        unit = column * ops.gather(inverse, indices)
        along = [ops.scatter(unit * other, indices, source.size) for other in left]
        left = [other - unit * ops.gather(a, indices) for other, a in zip(left, along, strict=True)]
        residual = ops.times(length, source) + ops.matvec(along[len(later) :], vector)
        for amount, other in zip(along, later, strict=False):
            residual += ops.times(amount, _by_group(other, effect))
        if design.crossed:
            projection = inverse * sum(
                (_projection(each, column, effect) for each in design.crossed), constant(0)
            )
            residual, excess = residual + projection, excess + ops.total(ops.square(projection))
        residuals.append(residual)
    if design.crossed:
        # This still holds the crossed effects' projections, and has sufficient statistics by their groups.
        crossed = (each.column * ops.gather(each.source, each.indices.attribute) for each in design.crossed)
        return Reduced([*residuals, sum(crossed, ops.matvec(left, vector))], excess)
    width, factor = len(left), ops.triangular_factor(left)
    rest = ops.matvec([ops.part(factor, j * width, width) for j in range(width)], vector)
    return Reduced([*residuals, rest], excess)


def _lengths(column: Node, effect: Effect) -> Node:
    return ops.sqrt(ops.scatter(ops.square(column), effect.indices.attribute, effect.source.size))


def _projection(crossed: Effect, column: Node, effect: Effect) -> Node:
    """For each of the effect's groups, the inner product of the column and the crossed effect."""
    entries = column * crossed.column
    entries = entries.args[0] if entries.op == "fill" else entries
    rows, columns = effect.indices.attribute, crossed.indices.attribute
    return ops.sparse_matvec(crossed.source, entries, rows, columns, effect.source.size)


def _by_group(outer: Effect, inner: Effect) -> Node:
    if outer.indices is inner.indices and outer.source.size == inner.source.size:
        return outer.source
    found = parents(inner.indices.attribute, inner.source.size, outer.indices.attribute)
    assert found is not None
    return ops.gather(outer.source, found)
