"""Which values run along the rows, and whether the rows stand alone as LOO, bagging and prediction assume."""

from collections.abc import Iterable

from mixwell.errors import InputError, Problem
from mixwell.model.checked import CheckedModel, Factor
from mixwell.model.places import Place, error_at
from mixwell.model.quantities import Quantity, ancestors, columns_in, dependents
from mixwell.model.tensors.axes import TensorAxis, shape_of


class Rows:
    """The rows of a model's observations. `purpose` names the feature that is refused if they do not suit."""

    def __init__(self, model: CheckedModel, purpose: str) -> None:
        self.model, self.purpose = model, purpose
        if not model.observations:
            detail = (
                f"{purpose} needs rows, and the model has no observation such as `y ~ normal(mu, sigma)`."
            )
            raise InputError(Problem(detail=detail, pointer="/model"))
        first, *others = model.observations
        for other in others:
            if _length(other) != _length(first):
                lengths = f"{_length(first)} rows in line {first.place.line} and {_length(other)} here"
                raise self.unsuitable(other.place, f"its observations have different lengths: {lengths}")
        self.count = _length(first)
        self._root = first.rows.root if first.rows else None
        self.columns = [name for name, axes in model.column_axes.items() if self.run_along(axes[:1])]
        """Those whose first axis is the rows."""
        self.sources = ancestors(source for factor in model.observations for source in factor.sources)
        """All that the observations are computed from."""
        self._check_potentials()
        self._check_independence()

    def run_along(self, axes: Iterable[TensorAxis]) -> bool:
        return any(axis.root is self._root for axis in axes)

    def has_rows(self, quantity: Quantity) -> bool:
        return self.run_along(quantity.axes)

    def unsuitable(self, place: Place, reason: str) -> InputError:
        return error_at(place, f"{self.purpose} would be wrong for this model, because {reason}.")

    def check_free_length(self, quantities: Iterable[Quantity]) -> None:
        """Refuses what runs along the rows without getting its length from them."""
        for quantity in filter(self._starts_rows, quantities):
            place = quantity.place
            if quantity.site is not None:
                advice = "declare it by a column that names the rows, and index it by that column"
                raise self.unsuitable(place, f"`{quantity.site}` has an element for each row; {advice}")
            if quantity.column is None:
                raise self.unsuitable(place, "this has one element for each row, in a fixed number")
            if quantity.column not in self.columns:
                raise self.unsuitable(place, f"the rows run along the second axis of `{quantity.column}`")

    def _starts_rows(self, quantity: Quantity) -> bool:
        """Whether it runs along the rows though none of its operands does."""
        return self.has_rows(quantity) and not any(map(self.has_rows, quantity.operands))

    def _ties_rows(self, quantity: Quantity) -> bool:
        """Whether a row of it depends on other rows of its inputs."""
        return (
            self.run_along(quantity.mixed)
            or self.run_along(lookup.axis for lookup in quantity.lookups)
            or (self.run_along(quantity.reduced) and self.has_rows(quantity))
            # A slice of something longer, such as a lag, stands for the rows.
            or (bool(quantity.lookups) and self._starts_rows(quantity))
        )

    def _check_potentials(self) -> None:
        def is_row_data(quantity: Quantity) -> bool:
            return (
                quantity.column is not None
                and self.count > 1
                and shape_of(quantity.axes[:1]) == (self.count,)
            )

        potentials = self.model.potentials
        using = dependents(
            ancestors(source for factor in potentials for source in factor.sources), is_row_data
        )
        for factor in potentials:
            if using.intersection(factor.sources):
                name = next(filter(is_row_data, ancestors(factor.sources))).column
                form = "a `~` with parameters on its left" if factor.distribution else "`target +=`"
                advice = "write that part as an observation, `y ~ ...`"
                raise self.unsuitable(factor.place, f"{form} uses the rows of `{name}`; {advice}")

    def _check_independence(self) -> None:
        """What sites alone do, such as a random walk, ties no rows."""
        for factor in self.model.observations:
            if factor.rows is None and factor.value.axes:
                raise self.unsuitable(factor.place, "the rows are described jointly, as one vector")
        outcomes = set(columns_in(factor.value for factor in self.model.observations))
        with_outcome = dependents(self.sources, lambda part: part.column in outcomes)
        with_data = dependents(self.sources, lambda part: part.column is not None and bool(part.axes))
        for quantity in self.sources:
            if with_data.isdisjoint(quantity.inputs):
                continue
            if self._ties_rows(quantity):
                raise self.unsuitable(quantity.place, "its rows depend on other rows here")
            if quantity in with_outcome and self.run_along(quantity.reduced) and quantity.varies:
                raise self.unsuitable(
                    quantity.place, "each row depends on the outcomes of all the others here"
                )


def _length(observation: Factor) -> int:
    return observation.rows.size if observation.rows else 1
