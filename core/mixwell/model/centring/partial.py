"""How far a hierarchical site is centred, row by row.

A row is θ = μ + F z, with z standard. Let the rest of the density be about Gaussian in θ, with precision Q
and mean Q⁻¹ h. With R Rᵀ = I + Fᵀ Q F, the row's coordinates u give

    z = R⁻ᵀ (u + R⁻¹ Fᵀ (h − Q μ)),

and u is nearly standard normal whatever F is. Mostly a row is one number and F its prior's scale. With
Q = h = 0 this is the non-centred form, and as Q grows it becomes the centred one. A centring holds h and a
root G of Q = G Gᵀ, so any numbers at all give the same posterior.

Where other effects β are added to θ, the rest pulls θ elsewhere as they move, so h is h₀ − C β.

Partial centring is from Papaspiliopoulos, Roberts and Sköld (2007), "A general framework for the
parametrization of hierarchical models", Statistical Science 22.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from mixwell.compiler import ops
from mixwell.compiler.evaluate import evaluate
from mixwell.compiler.graph import Node, constant, fill
from mixwell.distributions.base import Distribution
from mixwell.distributions.terms import log_terms
from mixwell.model.sites import Site
from mixwell.numerics.arrays import Floats

# The graph grows as the cube of a row's width, so wider rows stay non-centred.
_WIDEST_ADAPTED_ROW = 8

Entries = Sequence[Any]
"""Nodes or arrays, each with an element for every row or one for all."""


@dataclass(frozen=True, eq=False)
class Hierarchy:
    """Some columns of a site, or all of several sites, and the μ and F of their rows."""

    rows: int
    distribution: Distribution
    """Of each element of z, with location 0 and scale 1."""
    shape_args: tuple[Node, ...]
    """Its arguments before those two."""
    location: tuple[Node, ...]
    scale: tuple[Node, ...]
    """F, row after row."""
    is_standardised: bool = False
    """Whether the site is z, and θ only an expression of the model's."""
    added: tuple[Node, ...] = ()
    """The elements of β. With an outer hierarchy they are all of its own, and then the columns of its θ."""
    outer: "Hierarchy | None" = None
    """The one in whose groups the rows lie."""
    sites: tuple[Site, ...] = ()
    is_spectrum: bool = False
    """Whether each row has its own scale, and a few numbers set them all, as in a Gaussian process."""

    @property
    def width(self) -> int:
        return len(self.location)

    @property
    def settings(self) -> int:
        per_column = 1 + self.width + len(self.added)
        return self.rows * self.width * per_column if self.width <= _WIDEST_ADAPTED_ROW else 0

    @property
    def nodes(self) -> tuple[Node, ...]:
        return (*self.shape_args, *self.location, *self.scale, *self.added)

    def with_nodes(self, nodes: Sequence[Node]) -> "Hierarchy":
        left = iter(nodes)
        parts = {name: getattr(self, name) for name in ("shape_args", "location", "scale", "added")}
        changes: dict[str, Any] = {name: tuple(islice(left, len(old))) for name, old in parts.items()}
        return replace(self, **changes)

    @property
    def inputs(self) -> list[Node]:
        """The columns of its sites."""
        return [column for site in self.sites for column in site.inputs]

    @property
    def effects(self) -> list[Node]:
        """θ, if it has all those columns."""
        return self.at(self.inputs) if self.is_standardised else self.inputs

    @property
    def scale_rows(self) -> list[Entries]:
        return _rows(self.scale)

    def at(self, z: Sequence[Node]) -> list[Node]:
        pairs = zip(self.location, self.scale_rows, strict=True)
        return [fill(location + _dot(row, z), self.rows) for location, row in pairs]

    def log_prior(self, z: Node) -> Node:
        return log_terms(self.distribution, z, [*self.shape_args, constant(0), constant(1)], [z])


class PartialCentring:
    """A hierarchy's share of the position and of the centring. Its nodes are functions of those two.

    `starts` has the first coordinate of each column.
    """

    def __init__(
        self,
        hierarchy: Hierarchy,
        position: Node,
        starts: Sequence[int],
        centring: Node,
        setting: int,
        outer: "PartialCentring | None",
    ) -> None:
        self.hierarchy = hierarchy
        self.chain: list[PartialCentring] = [*(outer.chain if outer else ()), self]
        """Those that it lies in, from the outermost, and itself."""
        rows, width = hierarchy.rows, hierarchy.width
        self.coordinates = np.add.outer(starts, np.arange(rows)).ravel()
        self.settings = slice(setting, setting + hierarchy.settings)
        self.z = [ops.part(position, at, rows) for at in starts]
        self.terms: list[Node] = []
        """The log prior with the Jacobian."""
        if hierarchy.settings:
            settings = [ops.part(centring, at, rows) for at in range(setting, self.settings.stop, rows)]
            root, inverse, shift = _whitening(hierarchy, settings, lambda node: node, ops.sqrt)
            for k in reversed(range(width)):
                later = _dot([row[k] for row in root[k + 1 :]], self.z[k + 1 :])
                self.z[k] = (self.z[k] + shift[k] - later) * inverse[k]
                self.terms.append(-ops.log(root[k][k]))
        self.terms += map(hierarchy.log_prior, self.z)

    @property
    def columns(self) -> list[Node]:
        return self.z if self.hierarchy.is_standardised else self.hierarchy.at(self.z)

    def draw(self, rng: np.random.Generator, count: int, known: Mapping[Node, Floats]) -> Floats:
        """Its coordinates from the prior, when it is non-centred."""
        hierarchy = self.hierarchy
        assert hierarchy.distribution.draw is not None
        shape, shape_args = (hierarchy.width, count, hierarchy.rows), evaluate(hierarchy.shape_args, known)
        return np.hstack(list(hierarchy.distribution.draw(rng, shape, *shape_args, 0, 1)))

    def whitening(self, known: Mapping[Node, Floats], centring: Floats) -> tuple[list[list[Any]], list[Any]]:
        """R's lower triangle and the shift of u, where the hierarchy's nodes have the `known` values."""
        hierarchy = self.hierarchy
        if not hierarchy.settings:
            return [[0.0] * k + [1.0] for k in range(hierarchy.width)], [0.0] * hierarchy.width
        settings = list(centring[self.settings].reshape(-1, hierarchy.rows))
        root, _, shift = _whitening(hierarchy, settings, known.__getitem__, np.sqrt)
        return root, shift

    def coordinates_of(self, z: Entries, known: Mapping[Node, Floats], centring: Floats) -> Floats:
        root, shift = self.whitening(known, centring)
        columns = [_dot([row[k] for row in root[k:]], z[k:]) - shift[k] for k in range(len(z))]
        return np.concatenate(columns, axis=-1)

    def standardised(self, columns: Entries, known: Mapping[Node, Floats]) -> Entries:
        """The z at which the site has these columns."""
        if self.hierarchy.is_standardised:
            return columns
        z: list[Floats] = []
        scale = _rows([known[node] for node in self.hierarchy.scale])
        for column, location, row in zip(columns, self.hierarchy.location, scale, strict=True):
            z.append((column - known[location] - _dot(row, z)) / row[len(z)])
        return z

    def centredness(self, known: Mapping[Node, Floats], centring: Floats) -> Floats:
        """For each coordinate, the share of z's variance that the data takes away."""
        root, rows = self.whitening(known, centring)[0], self.hierarchy.rows
        return np.concatenate([np.broadcast_to(1 - row[-1] ** -2.0, rows) for row in root])


def _rows(entries: Entries) -> list[Entries]:
    width = math.isqrt(len(entries))
    return [entries[start : start + width] for start in range(0, len(entries), width)]


def _dot(a: Entries, b: Entries) -> Any:
    """Over the length of the shorter."""
    products = _products(a, b)
    return sum(products, next(products, 0.0))


def _products(a: Entries, b: Entries) -> Iterator[Any]:
    return (x * y for x, y in zip(a, b, strict=False) if not any(_is_zero(entry) for entry in (x, y)))


def _is_zero(entry: Any) -> bool:
    return isinstance(entry, Node) and entry.number == 0


def _whitening(
    hierarchy: Hierarchy, settings: Entries, value: Callable[[Node], Any], sqrt: Callable[[Any], Any]
) -> tuple[list[list[Any]], list[Any], list[Any]]:
    """R's lower triangle, 1 over its diagonal, and R⁻¹ Fᵀ (h − Q μ).

    The settings are h₀, then G by rows, then C by columns.
    """
    width = hierarchy.width
    location, scale, added = (
        list(map(value, nodes)) for nodes in (hierarchy.location, hierarchy.scale, hierarchy.added)
    )
    g, c = _rows(settings[width : width * (width + 1)]), settings[width * (width + 1) :]
    h = [settings[i] - _dot(c[i::width], added) for i in range(width)]
    g_columns, scale_columns = list(zip(*g, strict=True)), list(zip(*_rows(scale), strict=True))
    pull = [h[i] - _dot([_dot(g[i], other) for other in g], location) for i in range(width)]
    scaled = [[_dot(g_column, column) for g_column in g_columns] for column in scale_columns]
    root: list[list[Any]] = []
    inverse: list[Any] = []
    shift: list[Any] = []
    for k in range(width):
        row: list[Any] = []
        for j in range(k):
            row.append((_dot(scaled[k], scaled[j]) - _dot(row, root[j])) * inverse[j])
        diagonal = sqrt(1 + _dot(scaled[k], scaled[k]) - _dot(row, row))
        inverse.append(1 / diagonal)
        shift.append((_dot(scale_columns[k], pull) - _dot(row, shift)) * inverse[k])
        root.append([*row, diagonal])
    return root, inverse, shift
