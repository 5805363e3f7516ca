"""Reads from the graph how a model uses its sites."""

from collections import defaultdict
from collections.abc import Callable, Iterable

import numpy as np

from mixwell.compiler.graph import Node, constant, is_elementwise, walk
from mixwell.distributions.vectors import elements
from mixwell.model.centring.partial import Hierarchy
from mixwell.model.checked import CheckedModel
from mixwell.model.sites import Site
from mixwell.model.tensors.tensor import Tensor
from mixwell.numerics.arrays import Ints

_ZERO = constant(0)


def is_linear(node: Node) -> bool:
    return node.op in ("add", "fill", "part", "concat") or _is_multiple(node)


def _is_multiple(node: Node) -> bool:
    """Whether it takes one thing that varies, and only rearranges it or multiplies it by data."""
    return node.op in ("gather", "matvec", "neg", "mul") and len(_varying_args(node)) == 1


def _is_spectrum(scale: Node) -> bool:
    return scale.size > 1 and all(node.size == 1 for node in inputs_of([scale]))


def inputs_of(nodes: list[Node]) -> set[Node]:
    return {node for node in walk(nodes, _varying_args) if node.op == "input"}


def _varying_args(node: Node) -> list[Node]:
    return [arg for arg in node.args if arg.varies]


class Uses:
    """How the density uses the sites. A poor guess costs only speed."""

    def __init__(self, model: CheckedModel) -> None:
        self._products = [quantity for quantity in model.quantities if quantity.is_matrix_product]
        self._roots = {line for source in model.density_sources for line in source.tensor.lines}
        self._users: dict[Node, list[Node]] = defaultdict(list)
        for node in walk(self._roots, _varying_args):
            for arg in _varying_args(node):
                self._users[arg].append(node)

    def above(self, nodes: Iterable[Node], through: Callable[[Node], bool] = lambda _: True) -> set[Node]:
        return set(walk(nodes, lambda node: filter(through, self._users[node])))

    def grouping(self, columns: list[Node]) -> Ints | None:
        """For each row of the data, the one row of these columns that it reads, if there is just one."""
        rows = {column: np.arange(column.size) for column in columns}
        for node in reversed(walk(columns, self._users.__getitem__)):
            if node in rows:
                continue
            first, *others = (rows[arg] for arg in node.args if arg in rows)
            if not (node.op == "gather" or is_elementwise(node)) or not _all_equal(first, others):
                return None
            rows[node] = first[node.args[1].attribute] if node.op == "gather" else first
        ends = [rows[root] for root in self._roots if root in rows]
        return ends[0] if ends and _all_equal(ends[0], ends[1:]) else None

    def scalings(self, site: Site) -> list[Hierarchy]:
        assert site.prior
        z, rows = site.tensor, site.tensor.shape[0]
        distribution, shape_args = (
            site.prior.distribution,
            tuple(a.node for a in site.prior.args[:-2]),
        )
        if multiplier := self._scale_matrix(z):
            entries = tuple(entry for row in multiplier.laid(by_rows=True) for entry in elements(row))
            return [Hierarchy(rows, distribution, shape_args, (_ZERO,) * len(z.lines), entries, True)]
        found = [self._location_and_scale(column) for column in z.lines]
        each = [
            Hierarchy(
                rows, distribution, shape_args, pair[:1], pair[1:], True, is_spectrum=_is_spectrum(pair[1])
            )
            for pair in found
            if pair
        ]
        return each if len(each) == len(found) else []

    def _scale_matrix(self, z: Tensor) -> Tensor | None:
        """F, if the matrix z is in `F @ transpose(z)` or `z @ transpose(F)`."""
        for product in self._products if z.rank == 2 else ():
            a, b = (operand.tensor for operand in product.inputs)
            for own, multiplier in ((a, b.transposed), (b.transposed, a)):
                if own.lines == z.lines and not own.by_rows and multiplier.shape == (z.shape[1],) * 2:
                    return multiplier if multiplier.varies else None
        return None

    def _location_and_scale(self, z: Node) -> tuple[Node, Node] | None:
        """If every use of z is multiplied by the same scale."""
        products: dict[Node, Node] = {}
        pending = [z]
        while pending:
            node = pending.pop()
            if node in self._roots:
                return None
            for user in self._users[node]:
                if _is_multiple(user):
                    pending.append(user)
                elif scale := _scale_in(user, node, by_element=node is z):
                    products[user] = scale[0]
                else:
                    return None
        if len(set(products.values())) != 1:
            return None
        product, multiplier = next(iter(products.items()))
        by_element = z in product.args
        while len(products) == len(self._users[product]) == 1 and product not in self._roots:
            (user,) = self._users[product]
            if further := _scale_in(user, product, by_element):
                product, multiplier = user, multiplier * further[0]
                continue
            other = user.args[user.args[0] is product] if user.op == "add" else _ZERO
            return other if by_element and other.varies and z not in inputs_of([other]) else _ZERO, multiplier
        return _ZERO, multiplier


def _scale_in(user: Node, node: Node, by_element: bool) -> tuple[Node, ...]:
    """The multiplier of `node` in a product that varies, apart from any data. Empty if there is none."""
    if user.op != "mul":
        return ()
    other = user.args[user.args[0] is node]
    if other.op == "mul" and other.size > 1 and len(varying := _varying_args(other)) == 1:
        other = varying[0]
    return (other,) if other.varies and (other.size == 1 or (by_element and other.size == node.size)) else ()


def _all_equal(first: Ints, others: list[Ints]) -> bool:
    return all(other is first or np.array_equal(other, first) for other in others)
