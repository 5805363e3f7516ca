"""Reads the terms of a log density as weighted squares that are linear in some unknown vectors."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mixwell.compiler import ops
from mixwell.compiler.graph import Node, constant, fill, index_list, walk
from mixwell.compiler.linear import linear_form, split_scalars
from mixwell.compiler.squares import design_of, nested, reduced
from mixwell.compiler.sums import weighted_total
from mixwell.numerics.arrays import Ints

# The QR factorisation costs the square of this for each row.
_MOST_COLUMNS = 256


class Unsuited(Exception):
    """The unknowns cannot be integrated out this way."""


class Lookup(NamedTuple):
    """For each row, an element of an unknown vector."""

    unknown: Node
    indices: Node

    @staticmethod
    def of(unknown: Node, indices: Ints) -> "Lookup":
        return Lookup(unknown, index_list(indices, unknown.size))

    @staticmethod
    def whole(unknown: Node) -> "Lookup":
        return Lookup.of(unknown, np.arange(unknown.size))


Affine = dict[Lookup | None, Node]
"""The coefficient of each lookup, and under None the offset. A scalar stands for equal rows."""


@dataclass(frozen=True)
class Equations:
    """Each of the rows adds -weight × residual² / 2 to the log density."""

    rows: int
    weight: Node
    residual: Affine


class Square(NamedTuple):
    weight: Node
    residual: Node


class Split(NamedTuple):
    squares: list[Square]
    rest: Node
    """A scalar."""
    crossed: int
    """The number of effects that cross the nested ones, and now cost less than they did."""


def split_squares(line: Node, weights: Node | None) -> Split:
    """The sum of the line's elements, each times its weight."""
    squares, rest, crossed = [], constant(0), 0
    for term, factor in linear_form(line, lambda node: node.size == 1).items():
        if term.op != "square" or term.size == 1 or not term.varies or not (factor.number or 0) < 0:
            rest += weighted_total(fill(factor * term, line.size), weights)
            continue
        scale, residual = split_scalars(term.args[0])
        weight, design = -2 * factor * ops.square(scale), design_of(residual, weights)
        design = (
            nested(design) if design and design.effects and len(design.columns) <= _MOST_COLUMNS else None
        )
        if design:
            residuals, excess = reduced(design)
            squares += [Square(weight, each) for each in residuals]
            rest += 0.5 * weight * excess if design.crossed else 0
            crossed += sum(effect.source.size for effect in design.crossed)
        else:
            squares.append(Square(weight if weights is None else weight * weights, residual))
    return Split(squares, rest, crossed)


def _varying(node: Node) -> list[Node]:
    return [arg for arg in node.args if arg.varies]


def depends_on(nodes: Collection[Node], unknowns: Collection[Node]) -> bool:
    return any(node in unknowns for node in walk(nodes, _varying))


def equations_of(square: Square, unknowns: Collection[Node]) -> Equations:
    if depends_on([square.weight], unknowns):
        raise Unsuited
    forms: dict[Node, Affine] = {}
    for node in walk([square.residual], _varying):
        if node in unknowns:
            forms[node] = {Lookup.whole(node): constant(1)}
        elif any(arg in forms for arg in node.args):
            forms[node] = _affine(node, forms)
    return Equations(square.residual.size, square.weight, forms.get(square.residual, {None: square.residual}))


def _affine(node: Node, forms: dict[Node, Affine]) -> Affine:
    first, last = node.args[0], node.args[-1]

    def of(arg: Node) -> Affine:
        if arg not in forms:
            return {None: arg}
        return forms[arg] if arg.size == node.size else take(forms[arg], np.zeros(node.size, np.int64))

    def each(arg: Node, change: Callable[[Node], Node]) -> Affine:
        return {key: change(value) for key, value in of(arg).items()}

    match node.op:
        case "add":
            return plus(of(first), of(last))
        case "fill":
            return of(first)
        case "neg":
            return each(first, lambda value: -value)
        case "mul" | "times" if first not in forms:
            return each(last, lambda value: first * value)
        case "mul" | "times" if last not in forms:
            return each(first, lambda value: value * last)
        case "div" if last not in forms:
            return each(first, lambda value: value / last)
        case "gather":
            return take(forms[first], last.attribute)
        case "part":
            return take(forms[first], node.attribute + np.arange(node.size))
    raise Unsuited


def take(form: Affine, rows: Ints) -> Affine:
    taken: Affine = {}
    for key, value in form.items():
        lookup = key and Lookup.of(key.unknown, key.indices.attribute[rows])
        taken = plus(taken, {lookup: value if value.size == 1 else ops.gather(value, rows)})
    return taken


def plus(form: Affine, other: Affine, factor: Node | float = 1) -> Affine:
    """`form + factor * other`."""
    result = dict(form)
    for key, value in other.items():
        result[key] = result[key] + value * factor if key in result else value * factor
    return result
