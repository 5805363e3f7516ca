"""The working state of one lowering: the quantities so far, and the count of operations."""

import math
from collections.abc import Iterable, Mapping

from mixwell.compiler.graph import walk
from mixwell.data import Labels
from mixwell.frontends.text.syntax import Expression, grouping_parts
from mixwell.model.bound_distribution import BoundDistribution
from mixwell.model.checked import Binding
from mixwell.model.columns import ColumnReader
from mixwell.model.places import Place, error_at
from mixwell.model.quantities import Quantity
from mixwell.model.sites import Site
from mixwell.model.tensors.axes import Axes, common_axes, shape_of
from mixwell.model.tensors.tensor import Tensor
from mixwell.numerics.arrays import Floats
from mixwell.schema.limits import Limits
from mixwell.schema.result import LANGUAGE_VERSION

# Evaluating a node again costs this much less than making one.
_EVALUATIONS_PER_OPERATION = 8


class Scope:
    def __init__(
        self,
        binding: Binding,
        limits: Limits,
        language_version: int = LANGUAGE_VERSION,
        *,
        first_index: int = 0,
        other_labels: Mapping[tuple[str, ...], Labels] | None = None,
    ) -> None:
        """`first_index` is 1 over a Stan job's variables. `other_labels` are those of the fitted data."""
        self.first_index, self.other_labels = first_index, other_labels or {}
        self.language_version = language_version
        self.binding, self.limits, self.reader = binding, limits, ColumnReader(binding.data)
        self.numbers: dict[Place, Quantity] = {
            quantity.place: quantity for quantity in binding.fixed if quantity.numbers
        }
        """The expressions that have been read as numbers."""
        self.groupings: dict[Place, Quantity] = {}
        """Those read as labels. A named column may be read both ways."""
        self.sites: dict[str, Site] = {}
        self.directions: set[str] = set()
        """The parameters that are used as angles."""
        self._operations = self._site_elements = 0

    def grouping(self, written: Expression) -> Quantity:
        """A column, an interaction or a contrast, read as labels."""
        if written not in self.groupings:
            parts = grouping_parts(written)
            if not parts or any(part.kind != "column" for part in parts):
                raise error_at(
                    written, "`interaction` takes columns, and `contrast` one column or interaction."
                )
            names = tuple(part.value for part in parts)
            each = [self.reader.axes_of(name) for name in names]
            if len(names) > 1 and any(len(axes) != 1 for axes in each):
                raise error_at(written, "`interaction` takes columns with one label in each row.")
            self.groupings[written] = Quantity(
                written,
                written.serial,
                common_axes(*each),
                inputs=() if written.kind == "column" else tuple(map(self.grouping, parts)),
                column=names[0] if written.kind == "column" else None,
                grouping=names,
            )
        return self.groupings[written]

    def groups(self, columns: tuple[str, ...]) -> Labels:
        """The labels by which these columns declare or index an axis."""
        return self.binding.groups.get(columns) or self.reader.labels(columns)

    def array(self, tensor: Tensor) -> Floats:
        """The value of a tensor that does not vary."""
        if tensor.rank < 2 and tensor.node.op == "constant":
            return tensor.assemble([tensor.node.attribute])
        self.spend_on_evaluating([tensor])
        return tensor.array()

    def whole_number(self, quantity: Quantity, what: str) -> int:
        tensor = quantity.tensor
        if tensor.varies or tensor.rank:
            raise error_at(
                quantity.place, f"{what} must be a single number that does not depend on parameters."
            )
        number = float(self.array(tensor))
        if not number.is_integer():
            raise error_at(quantity.place, f"{what} must be a whole number, but it is {number:g}.")
        return int(number)

    def spend(self, operations: int) -> None:
        self._operations += operations
        self.limits.enforce(
            "max_model_operations", self._operations, "The model's count of operations", "/model"
        )

    def spend_on_evaluating(self, tensors: Iterable[Tensor]) -> None:
        lines = [line for tensor in tensors for line in tensor.lines if not line.varies]
        self.spend(len(walk(lines)) // _EVALUATIONS_PER_OPERATION)

    def over(self, distribution: BoundDistribution, x: Tensor) -> BoundDistribution:
        """`distribution.over(x)`, with its log density counted against the limit."""
        distribution = distribution.over(x)
        self.spend(distribution.operations(x))
        return distribution

    def admit_site(self, axes: Axes) -> None:
        self._site_elements += math.prod(shape_of(axes))
        self.limits.enforce("max_parameters", self._site_elements, "The number of parameters", "/model")

    def admit(self, tensor: Tensor) -> None:
        self.spend(len(tensor.lines))
        if tensor.axes:
            self.limits.enforce("max_array_elements", math.prod(tensor.shape), "An array's size", "/model")
