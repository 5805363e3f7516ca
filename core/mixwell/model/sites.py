"""A site is a random variable of the model that is not observed: what model text calls a parameter."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from mixwell.compiler.graph import Node
from mixwell.distributions.terms import draw_truncated
from mixwell.model.bound_distribution import BoundDistribution, array_of
from mixwell.model.places import Place
from mixwell.model.quantities import Quantity
from mixwell.model.tensors.axes import described
from mixwell.model.tensors.tensor import Tensor
from mixwell.model.transforms import Constraint
from mixwell.numerics.angles import wrapped
from mixwell.numerics.arrays import Floats
from mixwell.schema.variables import Variable

# Without a prior, a whole number is drawn from a range this wide at the end that its bounds give, or about 0.
_OPEN_RANGE = 4


@dataclass(frozen=True, eq=False)
class Site:
    place: Place
    name: str
    inputs: tuple[Node, ...]
    """A placeholder for each column, on the site's own scale."""
    tensor: Tensor
    """What expressions see of them."""
    constraint: Constraint
    prior: BoundDistribution | None = None
    log_mass: tuple[Node, ...] = ()
    """For each column of the prior's terms, what truncation leaves of it. Empty if that does not vary."""
    dimensions: tuple[Quantity, ...] = ()
    """For each axis, its length or its labels."""
    bound_sources: tuple[Quantity, ...] = ()
    """The bounds that were written, as opposed to those of the prior's support."""

    @property
    def is_whole(self) -> bool:
        """Whether its values are whole numbers."""
        return self.constraint.is_whole

    @property
    def has_proper_prior(self) -> bool:
        """Without a prior it is flat, which is proper only over a finite range."""
        is_finite = len(self.constraint.bounds) == 2 or self.constraint.structure in (
            "simplex",
            "cholesky_corr",
        )
        return self.prior is not None or is_finite

    @property
    def variable(self) -> Variable:
        dtype: Literal["integer", "float"] = "integer" if self.is_whole else "float"
        return Variable(
            name=self.name,
            axes=described(self.tensor.axes),
            kind="parameter",
            dtype=dtype,
            circular=self.constraint.is_circular,
        )

    @property
    def sources(self) -> tuple[Quantity, ...]:
        """What its bounds and its prior are computed from."""
        return (*self.bound_sources, *(self.prior.sources if self.prior else ()))

    @property
    def coordinates(self) -> int:
        return self.constraint.coordinates(self.tensor.shape)

    @property
    def depends_on_others(self) -> bool:
        return any(part.varies for part in (self.prior, *self.constraint.bounds) if part)

    def log_prior(self) -> list[Node]:
        if self.prior is None:
            return []
        # An integer can lie on an open bound of the support, which no other site reaches.
        lines = self.prior.log_density(self.tensor, in_support=not self.is_whole).lines
        return [a - b for a, b in zip(lines, self.log_mass, strict=True)] if self.log_mass else list(lines)

    def given(self, values: Floats) -> dict[Node, Floats]:
        """The placeholders' values, from draws × elements or draws × shape."""
        columns = values.reshape(len(values), -1, len(self.inputs))
        return {node: columns[:, :, j] for j, node in enumerate(self.inputs)}

    def bounds(self, given: Mapping[Node, Floats]) -> tuple[Floats, Floats]:
        lower, upper = self.constraint.lower, self.constraint.upper
        return (
            array_of(lower, given, self.tensor.rank) if lower else np.array(-math.inf),
            array_of(upper, given, self.tensor.rank) if upper else np.array(math.inf),
        )

    def draw(self, rng: np.random.Generator, count: int, given: Mapping[Node, Floats]) -> Floats:
        """Draws × shape from the prior, given earlier sites. NaN where there is nothing to draw from."""
        shape, structure = (count, *self.tensor.shape), self.constraint.structure
        with np.errstate(all="ignore"):
            values = self._from_prior(rng, shape, given)
            if self.is_whole:
                values = np.where(
                    np.isnan(values), _whole_between(rng, shape, *self.bounds(given)), np.rint(values)
                )
        return np.sort(values, axis=-1) if structure == "ordered" else values

    def _from_prior(
        self, rng: np.random.Generator, shape: tuple[int, ...], given: Mapping[Node, Floats]
    ) -> Floats:
        prior, constraint = self.prior, self.constraint
        if prior is None and constraint.lower and constraint.upper and not self.is_whole:
            lower, upper = self.bounds(given)
            return lower + (upper - lower) * rng.random(shape)
        if prior is None or prior.distribution.draw is None:
            return np.full(shape, np.nan)
        distribution, support = prior.distribution, prior.distribution.support
        if constraint.structure == "simplex" and support.structure != "simplex":
            return np.full(shape, np.nan)
        if support.circular:
            lower, upper = self.bounds(given)
            return wrapped(prior.distribution.draw(rng, shape, *prior.arrays(given)), (lower + upper) / 2)
        if constraint.bounds and not support.rank:
            lower, upper = self.bounds(given)
            if self.is_whole:
                lower, upper = np.ceil(lower), np.floor(upper)
            return draw_truncated(distribution, rng, shape, lower, upper, *prior.arrays(given))
        return np.asarray(
            prior.distribution.draw(rng, shape[: len(shape) - support.rank], *prior.arrays(given))
        )


def _whole_between(rng: np.random.Generator, shape: tuple[int, ...], lower: Floats, upper: Floats) -> Floats:
    """Uniform over the range, or over a few numbers at the end that an open one has."""
    least = np.ceil(
        np.where(lower == -math.inf, np.where(upper == math.inf, _OPEN_RANGE / 2, upper) - _OPEN_RANGE, lower)
    )
    most = np.floor(np.where(upper == math.inf, least + _OPEN_RANGE, upper))
    return np.asarray(least + np.floor((most - least + 1) * rng.random(shape)))
