"""Replaces a long residual that is linear in what varies by a few short ones with the same sum of squares.

The residual is a sum of data columns, each times a scalar or a group's effect. A QR factorisation of the
columns keeps its norm, and leaves a few rows for each group and each column (Golub 1965, "Numerical methods
for solving linear least squares problems").
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from mixwell.compiler import ops
from mixwell.compiler.graph import Node, constant, fill
from mixwell.compiler.linear import linear_form, split_scalars
from mixwell.numerics.arrays import Ints

# A grouping that crosses the others becomes a column for each group, if it has no more than this many.
_MOST_INDICATORS = 32
_DEEPEST_SCALING = 4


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
    """The same design with each grouping inside the next. None if two large ones cross."""
    result = replace(design, columns=[*design.columns], coefficients=[*design.coefficients], effects=[])
    for effect in sorted(design.effects, key=lambda effect: -effect.source.size):
        last, indices = result.effects[-1] if result.effects else effect, effect.indices.attribute
        if (
            last.indices is effect.indices
            or parents(last.indices.attribute, last.source.size, indices) is not None
        ):
            result.effects.append(effect)
        elif effect.source.size <= _MOST_INDICATORS:
            codes = constant(indices)
            result.columns += [effect.column * ops.equal(codes, j) for j in range(effect.source.size)]
            result.coefficients.append(effect.source)
        else:
            return None
    return result


def reduced_residuals(design: Design) -> list[Node]:
    """Of a nested design: one for each effect, with a row for each of its groups, and then a short one."""
    residuals, vector = [], ops.concat([*design.coefficients, 1])
    left = [effect.column for effect in design.effects]
    left += [fill(column, design.rows) for column in (*design.columns, design.offset)]
    # Gram-Schmidt within each group.
    for done, effect in enumerate(design.effects, start=1):
        source, indices, later = effect.source, effect.indices.attribute, design.effects[done:]
        column, *left = left
        length = ops.sqrt(ops.scatter(ops.square(column), indices, source.size))
        unit = column * ops.gather(ops.where(length > 0, 1 / length, 0), indices)
        along = [ops.scatter(unit * other, indices, source.size) for other in left]
        left = [other - unit * ops.gather(a, indices) for other, a in zip(left, along, strict=True)]
        residual = ops.times(length, source) + ops.matvec(along[len(later) :], vector)
        for amount, other in zip(along, later, strict=False):
            residual += ops.times(amount, _by_group(other, effect))
        residuals.append(residual)
    width, factor = len(left), ops.triangular_factor(left)
    return [*residuals, ops.matvec([ops.part(factor, j * width, width) for j in range(width)], vector)]


def _by_group(outer: Effect, inner: Effect) -> Node:
    if outer.indices is inner.indices and outer.source.size == inner.source.size:
        return outer.source
    found = parents(inner.indices.attribute, inner.source.size, outer.indices.attribute)
    assert found is not None
    return ops.gather(outer.source, found)
