"""Tells group effects, which are draws from a population, from fixed ones."""

from collections.abc import Iterable

from mixwell.model.checked import CheckedModel
from mixwell.model.quantities import Quantity, ancestors
from mixwell.model.rows.independence import Rows
from mixwell.model.tensors.axes import Axes, TensorAxis


def population_draws(model: CheckedModel) -> set[str]:
    """The sites whose prior depends on others, or that are a standard draw which another scales."""
    scaled = _scaled(model)
    return {
        site.name
        for site in model.sites
        if site.prior
        and (site.prior.varies or (site.name in scaled and site.constraint.is_free))
        and not any(axis.levels and axis.levels.baseline is not None for axis in site.tensor.axes)
    }


def pooled_by_potentials(model: CheckedModel) -> set[str]:
    """The sites that potentials may tie to other sites, as a hierarchical prior would."""
    used = ancestors(source for factor in model.potentials for source in factor.sources)
    names = {quantity.site for quantity in used if quantity.site is not None}
    return names if len(names) > 1 else set()


def _scaled(model: CheckedModel) -> set[str]:
    """The sites, other than scalars, that are somewhere multiplied or divided by something that varies."""
    # The sites of which each quantity is a plain multiple.
    multiples: dict[Quantity, set[str]] = {}
    scaled: set[str] = set()
    for quantity in ancestors(model.quantities):
        if quantity.site is not None and quantity.axes:
            multiples[quantity] = {quantity.site}
        elif quantity.linear_in:
            each = {i: multiples.get(quantity.inputs[i], set()) for i in quantity.linear_in}
            multiples[quantity] = set().union(*each.values())
            for i, own in each.items():
                if own and any(other.varies for j, other in enumerate(quantity.inputs) if j != i):
                    scaled |= own.difference(*(names for j, names in each.items() if j != i))
    return scaled


def check_exchangeable(rows: Rows, axis: TensorAxis, quantities: Iterable[Quantity]) -> None:
    """Refuses whatever would not hold if the labelled `axis` had other groups."""
    assert axis.levels
    groups = f"the groups of `{axis.levels.name}`"
    ordering = {site.name for site in rows.model.sites if site.constraint.structure in ("ordered", "simplex")}

    def along(axes: Axes) -> bool:
        return any(own.root is axis.root for own in axes)

    for quantity in quantities:
        if along(quantity.mixed) or (along(quantity.axes) and quantity.site in ordering):
            raise rows.unsuitable(quantity.place, f"{groups} depend on each other here")
        if (
            along(quantity.axes)
            and quantity.site is None
            and not any(along(o.axes) for o in quantity.operands)
        ):
            is_column = quantity.column is not None
            what = f"`{quantity.column}`" if is_column else "this"
            advice = "; give it as a column with a value in each row" if is_column else ""
            raise rows.unsuitable(quantity.place, f"{what} has a value for each of {groups} only{advice}")
