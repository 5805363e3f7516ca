"""Finds the sites that can be centred more or less, whichever way the model is written."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from mixwell.compiler import ops
from mixwell.compiler.graph import Node, constant, walk
from mixwell.distributions import DISTRIBUTIONS
from mixwell.distributions.domains import conditions
from mixwell.distributions.vectors import elements, nodes_of
from mixwell.model.centring.partial import Hierarchy
from mixwell.model.checked import CheckedModel
from mixwell.model.sites import Site
from mixwell.model.tensors.tensor import Tensor

# One long vector would become a graph of its length squared.
_LONGEST_CORRELATED_VECTOR = 16
# Each costs a product for every row in every gradient.
_MOST_FIXED_EFFECTS = 12
# Matching hierarchies with fixed effects walks the graph for each pair.
_MOST_PAIRS = 1000
_ZERO = constant(0)


def hierarchies(model: CheckedModel) -> dict[Site, list[Hierarchy]]:
    """For all sites, ordered so that each one's map from the position needs only those before it."""
    found = {site: list(_of_prior(site)) for site in model.sites}
    uses = _Uses(model)
    found |= {p: list(map(_kept_finite, uses.scalings(p))) for p in filter(_is_standard, model.sites)}
    # A change of a whole number must leave the effects where they are, so those that depend on one stay
    # centred.
    if whole := {node for site in model.sites if site.is_whole for node in site.inputs}:
        for site, each in found.items():
            found[site] = each if whole.isdisjoint(_inputs([n for one in each for n in one.nodes])) else []
    plain = [site for site in found if not found[site] and not site.depends_on_others]
    ordered: dict[Site, list[Hierarchy]] = {site: [] for site in plain}
    ready = {node for site in plain for node in site.inputs}
    for site in [site for site in found if site not in ordered]:
        needed = [node for hierarchy in found[site] if hierarchy.is_standardised for node in hierarchy.nodes]
        ordered[site] = found[site] if _inputs(needed) <= ready else []
        ready.update(site.inputs)
    fixed = [site for site in plain if site.constraint.is_free]
    return ordered | _with_fixed_effects({p: each for p, each in ordered.items() if each}, fixed, uses)


def _with_fixed_effects(
    found: dict[Site, list[Hierarchy]], fixed: list[Site], uses: "_Uses"
) -> dict[Site, list[Hierarchy]]:
    """Gives a hierarchy the sites added to it and to no other: two would both make up for them."""
    if not 0 < len(found) * len(fixed) <= _MOST_PAIRS:
        return {}
    above = {site: uses.above(site.inputs) for site in found}
    changed: dict[Site, list[Hierarchy]] = {}
    for effect in sorted(fixed, key=lambda site: site.coordinates):
        sums = uses.above(effect.inputs, _is_linear)
        met = [(p, own) for p in found if not sums.isdisjoint(above[p]) for own in changed.get(p, found[p])]
        if len(met) == 1:
            ((site, hierarchy),) = met
            is_apart = _inputs(list(hierarchy.nodes)).isdisjoint(effect.inputs)
            if is_apart and len(hierarchy.fixed) + effect.coordinates <= _MOST_FIXED_EFFECTS:
                more = (element for column in effect.inputs for element in elements(column))
                changed[site] = [replace(hierarchy, fixed=(*hierarchy.fixed, *more))]
    return changed


def _is_linear(node: Node) -> bool:
    return node.op in ("add", "fill", "part", "concat") or _is_multiple(node)


def _is_multiple(node: Node) -> bool:
    """Whether it takes one thing that varies, and only rearranges it or multiplies it by data."""
    return node.op in ("gather", "matvec", "neg", "mul") and len(_varying_args(node)) == 1


def scale_guards(site: Site) -> list[Node]:
    """NaN where the prior's scale is not valid, which the prior of z no longer shows."""
    assert site.prior
    domain = list(site.prior.distribution.arguments.values())[-1]
    pieces = site.prior.pieces(site.tensor)
    return [
        ops.where(valid, 0, math.nan) for _, args in pieces for valid in conditions(domain, args[-1], args)
    ]


def _of_prior(site: Site) -> Iterator[Hierarchy]:
    prior, tensor = site.prior, site.tensor
    if prior is None or not site.constraint.is_free or not prior.args[-1].varies:
        return
    for x, args in prior.pieces(tensor):
        if prior.distribution.location_scale:
            *shape_args, location, scale = (nodes_of(arg)[0] for arg in args)
            yield Hierarchy(nodes_of(x)[0].size, prior.distribution, tuple(shape_args), (location,), (scale,))
        elif prior.distribution is DISTRIBUTIONS["multi_normal_cholesky"]:
            columns = nodes_of(args[1])
            width = len(columns)
            if tensor.rank == 2 or width <= _LONGEST_CORRELATED_VECTOR:
                multiplier = [
                    ops.part(columns[j], i) if j <= i else _ZERO for i in range(width) for j in range(width)
                ]
                rows = site.coordinates // width
                yield Hierarchy(rows, DISTRIBUTIONS["normal"], (), elements(args[0]), tuple(multiplier))


def _is_standard(site: Site) -> bool:
    prior = site.prior
    if prior is None or not prior.distribution.location_scale or not site.constraint.is_free:
        return False
    is_fixed = not prior.varies and not any(arg.rank for arg in prior.args)
    return is_fixed and site.tensor.rank > 0 and [arg.node.number for arg in prior.args[-2:]] == [0, 1]


def _is_spectrum(scale: Node) -> bool:
    return scale.size > 1 and all(node.size == 1 for node in _inputs([scale]))


def _kept_finite(hierarchy: Hierarchy) -> Hierarchy:
    """A scale that is undefined where `where` discards it must not spoil z."""
    return hierarchy.with_nodes([ops.where(abs(node) < math.inf, node, 0) for node in hierarchy.nodes])


def _inputs(nodes: list[Node]) -> set[Node]:
    return {node for node in walk(nodes, _varying_args) if node.op == "input"}


def _varying_args(node: Node) -> list[Node]:
    return [arg for arg in node.args if arg.varies]


class _Uses:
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
            return other if by_element and other.varies and z not in _inputs([other]) else _ZERO, multiplier
        return _ZERO, multiplier


def _scale_in(user: Node, node: Node, by_element: bool) -> tuple[Node, ...]:
    """The multiplier of `node` in a product that varies, apart from any data. Empty if there is none."""
    if user.op != "mul":
        return ()
    other = user.args[user.args[0] is node]
    if other.op == "mul" and other.size > 1 and len(varying := _varying_args(other)) == 1:
        other = varying[0]
    return (other,) if other.varies and (other.size == 1 or (by_element and other.size == node.size)) else ()
