"""The checked model: sites, factors and reports on one data set, as graphs over placeholders for the sites.

A front end makes it, and nothing changes it. `bind` gives the same model on other data.
"""

from collections.abc import Callable, Collection, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property

from mixwell.compiler.graph import Node
from mixwell.data import Data, Labels
from mixwell.model.bound_distribution import BoundDistribution
from mixwell.model.places import Place
from mixwell.model.quantities import Lookup, Quantity, ancestors
from mixwell.model.sites import Site
from mixwell.model.tensors.axes import Axes, TensorAxis, described
from mixwell.model.tensors.tensor import Tensor
from mixwell.numerics.arrays import Floats
from mixwell.schema.limits import Limits
from mixwell.schema.variables import MatrixColumn, Variable, spans


class Role(StrEnum):
    """What a term of the log density stands for."""

    PRIOR = "prior"
    """A site's own prior, with the Jacobian of its transform."""
    LIKELIHOOD = "likelihood"
    """An observation of data."""
    POTENTIAL = "potential"
    """Any other term: `target +=`, or `~` with sites on its left. It may be prior, likelihood or both."""


@dataclass(frozen=True, eq=False)
class Factor:
    """A factor of the joint density, other than a site's prior."""

    place: Place
    name: str
    role: Role
    value: Quantity
    """What the distribution describes or, without one, the log density itself."""
    distribution: BoundDistribution | None = None

    @property
    def sources(self) -> tuple[Quantity, ...]:
        return (self.value, *(self.distribution.sources if self.distribution else ()))

    @property
    def rows(self) -> TensorAxis | None:
        return self.distribution.batch[0] if self.distribution and self.distribution.batch else None

    def observed(self) -> list[Floats]:
        """What an observation explains: its outcome, and any weights."""
        recorded = self.distribution.recorded(self.distribution.args) if self.distribution else {}
        weights = [recorded["weights"].array()] if "weights" in recorded else []
        return [self.value.tensor.array(), *(each for each in weights if (each != 1).any())]

    @cached_property
    def log_density(self) -> Tensor:
        if self.distribution is None:
            return self.value.tensor
        return self.distribution.log_density(self.value.tensor, in_support=self.role is Role.LIKELIHOOD)


@dataclass(frozen=True, eq=False)
class Report:
    """A quantity whose draws are kept."""

    place: Place
    name: str
    value: Quantity

    @property
    def tensor(self) -> Tensor:
        return self.value.tensor

    @property
    def variable(self) -> Variable:
        axes, circular = described(self.value.axes), is_angle(self.tensor)
        return Variable(name=self.name, axes=axes, kind="reported", circular=circular)


def is_angle(tensor: Tensor) -> bool:
    return all(line.op == "atan2" for line in tensor.lines)


Part = Site | Factor | Report


@dataclass(frozen=True, eq=False)
class Binding:
    """Data for a model, and what carries over to it from an earlier binding."""

    data: Data
    has_gaps: bool = False
    """Whether values may be missing. Then only shapes are checked, and the model is not fit to sample."""
    only: Collection[Part] | None = None
    """The parts to bind, if not all. Their data is then a sample, which may lack a label that they name."""
    fixed: Collection[Quantity] = ()
    """These keep the value that they have, as `mean(x)` does for new rows."""
    groups: Mapping[tuple[str, ...], Labels] = field(default_factory=dict)
    """By their columns, labels that stand in for the data's where they declare or index an axis."""
    axes: Mapping[str, Axes] = field(default_factory=dict)
    """By a site's name, axes that stand in for those that the data would give it."""
    unobserved_rows: int | None = None
    """For prediction: each observation has this many rows, is not censored, and has 0 for its outcome."""


@dataclass(frozen=True, eq=False)
class CheckedModel:
    parts: tuple[Part, ...]
    """In the order in which they were written. Each uses only the sites before it."""
    quantities: tuple[Quantity, ...]
    """All that were computed, used or not."""
    data: Data
    column_axes: Mapping[str, Axes]
    """Of the columns that were read."""
    labels: Mapping[tuple[str, ...], Labels]
    """Of the groupings that were read, by their columns."""
    limits: Limits
    bind: Callable[[Binding], "CheckedModel"]
    """The same model on other data, checked anew by the front end that made this one."""

    @cached_property
    def sites(self) -> tuple[Site, ...]:
        return tuple(part for part in self.parts if isinstance(part, Site))

    @cached_property
    def observations(self) -> tuple[Factor, ...]:
        """The factors of the likelihood."""
        return self._factors(Role.LIKELIHOOD)

    @cached_property
    def potentials(self) -> tuple[Factor, ...]:
        return self._factors(Role.POTENTIAL)

    @cached_property
    def outputs(self) -> tuple[Site | Report, ...]:
        """What a draw holds, in order."""
        return tuple(part for part in self.parts if not isinstance(part, Factor))

    @cached_property
    def variables(self) -> Sequence[Variable]:
        columns = {
            (line,): MatrixColumn(variable=site.name, index=index)
            for site in self.sites
            if site.tensor.rank == 2 and not (site.is_whole or site.constraint.is_circular)
            for index, line in enumerate(site.inputs)
        }
        return [
            output.variable.model_copy(update={"copy_of": columns[output.tensor.lines]})
            if isinstance(output, Report) and output.tensor.lines in columns
            else output.variable
            for output in self.outputs
        ]

    @cached_property
    def dimension(self) -> int:
        return sum(site.coordinates for site in self.sites)

    @property
    def lookups(self) -> list[Lookup]:
        return [lookup for quantity in self.quantities for lookup in quantity.lookups]

    @property
    def density_sources(self) -> list[Quantity]:
        """All that the density is computed from, apart from the observed outcomes."""
        factors = (*self.observations, *self.potentials)
        bound = [site.prior for site in self.sites] + [factor.distribution for factor in factors]
        return [
            *(source for site in self.sites for source in site.bound_sources),
            *(source for distribution in bound if distribution for source in distribution.sources),
            *(factor.value for factor in self.potentials),
        ]

    @cached_property
    def has_steps(self) -> bool:
        return any(site.is_whole for site in self.sites) or self.has_steps_in_reals

    @cached_property
    def has_steps_in_reals(self) -> bool:
        """Whether the density jumps as real numbers move, while the whole ones stay as they are."""
        reals = {site.name for site in self.sites if not site.is_whole}
        # A real site's transform follows the edges of its prior's support, but not those of a mixture's
        # parts.
        edged = [site.prior for site in self.sites if site.prior and site.prior.is_mixture]
        edged += [f.distribution for f in (*self.observations, *self.potentials) if f.distribution]
        edges = [edge for each in edged for edge in each.edges]
        for site in self.sites:
            if site.is_whole:
                edges += [*site.bound_sources, *(site.prior.edges if site.prior else ())]
        return self.uses(edges, reals) or self.steps_with(reals)

    def steps_with(self, names: Container[str]) -> bool:
        """Whether the density compares, rounds or indexes by anything that depends on these sites."""
        return self.uses([operand for step in self._steps for operand in step.steps], names)

    @staticmethod
    def uses(quantities: Iterable[Quantity], names: Container[str]) -> bool:
        """Whether any of these is computed from any of these sites."""
        return any(quantity.site in names for quantity in ancestors(quantities) if quantity.site)

    def given(self, values: Floats) -> dict[Node, Floats]:
        """The values of the sites' placeholders, from draws laid out as `variables` says."""
        where = spans(self.variables)
        return {
            node: column
            for site in self.sites
            for node, column in site.given(values[:, where[site.name]]).items()
        }

    def _factors(self, role: Role) -> tuple[Factor, ...]:
        return tuple(part for part in self.parts if isinstance(part, Factor) and part.role is role)

    @cached_property
    def _steps(self) -> list[Quantity]:
        """Those that the density has. A step in a report does no harm."""
        if not any(quantity.steps for quantity in self.quantities):
            return []
        return [quantity for quantity in ancestors(self.density_sources) if quantity.steps]
