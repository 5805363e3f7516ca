"""The values that a model computes, and how each depends on its operands along each axis.

The compiler's graph has flat vectors and is simplified as it is built. Quantities keep what it forgets:
axes, labels, and the place in the source. They name no function: each states what its function does.
"""

from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeVar

from mixwell.model.places import Place
from mixwell.model.tensors.axes import Axes, TensorAxis
from mixwell.model.tensors.tensor import Tensor


@dataclass(frozen=True, eq=False)
class Lookup:
    """An axis is indexed, other than by `:`."""

    axis: TensorAxis
    index: "Quantity"

    @property
    def by_grouping(self) -> bool:
        """Whether the index is the labels of a column, or of several."""
        return bool(self.index.grouping)


class Quantity(NamedTuple):
    """Compared by identity. A named tuple is made faster than a frozen dataclass."""

    place: Place
    serial: int
    """Larger than that of any operand."""
    axes: Axes = ()
    numbers: Tensor | None = None
    """None for labels, and for an index that is a slice or a literal label."""
    inputs: tuple["Quantity", ...] = ()
    """What it is computed from, apart from indices."""
    lookups: tuple[Lookup, ...] = ()
    column: str | None = None
    """Its name, if it is a column of the data."""
    site: str | None = None
    """Its name, if it is a site."""
    grouping: tuple[str, ...] = ()
    """If it is labels, the columns that they come from."""
    reduced: Axes = ()
    """The axes that it sums over."""
    mixed: Axes = ()
    """Any others along which an element depends on other positions, apart from those in `lookups`."""
    linear_in: tuple[int, ...] = ()
    """The inputs of which it is a plain multiple or a rearrangement."""
    steps: tuple["Quantity", ...] = ()
    """The operands that make it jump as they move."""

    # A tuple's own methods would walk the whole graph below it.
    __eq__, __ne__ = object.__eq__, object.__ne__  # type: ignore[misc]
    __hash__, __repr__ = object.__hash__, object.__repr__  # type: ignore[misc]

    @property
    def tensor(self) -> Tensor:
        assert self.numbers is not None
        return self.numbers

    @property
    def varies(self) -> bool:
        return self.numbers is not None and self.numbers.varies

    @property
    def operands(self) -> tuple["Quantity", ...]:
        return (*self.inputs, *(lookup.index for lookup in self.lookups)) if self.lookups else self.inputs

    @property
    def is_matrix_product(self) -> bool:
        """Bilinear, with an axis summed away."""
        return len(self.linear_in) == 2 and bool(self.reduced)


class _Numbered(Protocol):
    @property
    def serial(self) -> int: ...


T = TypeVar("T", bound=_Numbered)


def in_order(roots: Iterable[T], operands: Callable[[T], Iterable[T]]) -> list[T]:
    """The roots and all below them, operands first. A long sum is a deep tree, so this does not recurse."""
    found = set(roots)
    pending = list(found)
    while pending:
        fresh = [operand for operand in operands(pending.pop()) if operand not in found]
        found.update(fresh)
        pending += fresh
    return sorted(found, key=lambda part: part.serial)


def ancestors(
    roots: Iterable[Quantity], stop: Callable[[Quantity], bool] = lambda _: False
) -> list[Quantity]:
    """The roots and all that they are computed from, operands first. It does not look below a `stop`."""
    return in_order(roots, lambda quantity: () if stop(quantity) else quantity.operands)


def dependents(
    quantities: Iterable[Quantity],
    is_source: Callable[[Quantity], bool],
    apart: Container[Quantity] = (),
) -> set[Quantity]:
    """The sources and all that use one, but not through `apart`. Operands must come first."""
    found: set[Quantity] = set()
    for quantity in quantities:
        if quantity not in apart and (is_source(quantity) or not found.isdisjoint(quantity.operands)):
            found.add(quantity)
    return found


def columns_in(roots: Iterable[Quantity]) -> list[str]:
    """The columns of the data that these are computed from."""
    return list(dict.fromkeys(found.column for found in ancestors(roots) if found.column is not None))
