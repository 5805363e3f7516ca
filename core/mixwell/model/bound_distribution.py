"""A distribution that is bound to its arguments."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from mixwell.compiler.evaluate import evaluate
from mixwell.compiler.graph import Node, fill
from mixwell.distributions import terms
from mixwell.distributions.base import Distribution, Domain, Value
from mixwell.model.places import Misuse, Place
from mixwell.model.quantities import Quantity
from mixwell.model.tensors.axes import Axes, common_axes
from mixwell.model.tensors.tensor import Tensor, scalar, stretched
from mixwell.numerics.arrays import Floats

T = TypeVar("T")

_RANKS = ("a number", "a vector", "a matrix")


@dataclass(frozen=True, eq=False)
class BoundDistribution:
    place: Place
    distribution: Distribution
    args: tuple[Tensor, ...]
    sources: tuple[Quantity, ...]
    """What each argument was made from. `over` may stretch the argument."""
    edges: tuple[Quantity, ...] = ()
    """The sources that vary and that a bound of the support depends on."""
    is_mixture: bool = False
    underlying: "BoundDistribution | None" = None
    """If it is censored or weighted, the distribution of the value itself."""
    recording: tuple[str, ...] = ()
    """Then the names of its last arguments: some of left, right, interval, upper and weights."""
    batch: Axes = ()
    """The axes along which it has separate terms. Set by `over`."""

    @property
    def varies(self) -> bool:
        return any(arg.varies for arg in self.args)

    @property
    def domains(self) -> Iterator[tuple[Domain, Tensor]]:
        return zip(self.distribution.arguments.values(), self.args, strict=True)

    @property
    def is_alike(self) -> bool:
        """Whether it describes single numbers, with the same arguments for all."""
        is_scalar = not self.distribution.support.rank
        return is_scalar and not any(arg.rank > domain.rank for domain, arg in self.domains)

    def recorded(self, args: Sequence[T]) -> dict[str, T]:
        """Of something for each argument, that for those in `recording`, by name."""
        return dict(zip(self.recording, args[len(args) - len(self.recording) :], strict=True))

    def event_axes(self, x: Tensor) -> Axes:
        """The axes of the value `x` and of the arguments that one term spans."""
        values = [(self.distribution.support, x), *self.domains]
        return tuple(axis for domain, value in values for axis in value.axes[value.rank - domain.rank :])

    def over(self, x: Tensor) -> "BoundDistribution":
        """With its arguments checked against the shape of the value `x`, and aligned with it."""
        name, rank = self.distribution.name, self.distribution.support.rank
        if x.rank < rank:
            raise Misuse(f"{name} describes {_RANKS[rank]}, not {_RANKS[x.rank]}.")
        event = x.axes[x.rank - rank :]
        args = []
        for argument, (domain, arg) in zip(self.distribution.arguments, self.domains, strict=True):
            if rank == domain.rank == 1 and not arg.rank:
                arg = Tensor((fill(arg.node, event[0].size),), event)
            if arg.rank < domain.rank:
                raise Misuse(f"{name} needs {argument} to be {_RANKS[domain.rank]}, not {_RANKS[arg.rank]}.")
            for axis in arg.axes[arg.rank - domain.rank :] if rank == 1 and not domain.length else ():
                if axis.size == event[0].size:
                    axis.align(event[0])
            args.append(arg)
        bound = replace(self, args=tuple(args))
        values = [(self.distribution.support, x), *bound.domains]
        batch = common_axes(*[value.axes[: value.rank - domain.rank] for domain, value in values])
        if len(batch) + rank > 2 or (len(batch) == 2 and any(0 < d.rank < value.rank for d, value in values)):
            raise Misuse(
                f"{name} cannot take the shapes {', '.join(str(v.shape) for _, v in values)} together."
            )
        bound = replace(bound, batch=batch)
        if problem := terms.shape_problem(self.distribution, *next(bound.pieces(x))):
            raise Misuse(problem)
        return bound

    def pieces(self, x: Tensor) -> Iterator[tuple[Value, list[Value]]]:
        """The value and the arguments for each column of terms."""
        count = self.batch[1].size if len(self.batch) == 2 else 1
        each: list[Sequence[Value]] = [
            [value.node if value.rank == 1 else value.columns] * count
            if domain.rank
            else stretched(value, self.batch)
            for domain, value in [(self.distribution.support, x), *self.domains]
        ]
        return ((first, rest) for first, *rest in zip(*each, strict=True))

    def log_density(self, x: Tensor, *, in_support: bool = False) -> Tensor:
        rows = self.batch[0].size if self.batch else 1
        lines = (
            terms.log_terms(self.distribution, value, args, [value] if in_support else [])
            for value, args in self.pieces(x)
        )
        return Tensor(tuple(fill(line, rows) for line in lines), self.batch)

    def log_masses(self, x: Tensor, lower: Tensor | None, upper: Tensor | None) -> tuple[Node, ...] | None:
        """For each column of terms, the log probability between the bounds. None if it cannot be had."""
        if self.distribution.support.rank:
            return None
        least, most = (
            stretched(lower or scalar(-math.inf), self.batch),
            stretched(upper or scalar(math.inf), self.batch),
        )
        masses = [
            terms.log_mass(self.distribution, a, b, args)
            for a, b, (_, args) in zip(least, most, self.pieces(x), strict=True)
        ]
        return None if None in masses else tuple(mass for mass in masses if mass is not None)

    def operations(self, x: Tensor) -> int:
        """Roughly how many its log density takes."""
        count = sum(len(value.lines) for value in (x, *self.args)) * len(self.args)
        if x.rank == 2 and self.distribution.support.rank == 1:
            return count + (x.shape[1] ** 2 if any(domain.rank == 2 for domain, _ in self.domains) else 0)
        spelt_out = x.varies and not self.distribution.support.rank
        return count + sum(arg.shape[-1] for domain, arg in self.domains if domain.rank and spelt_out)

    def arrays(self, given: Mapping[Node, Floats]) -> list[Floats]:
        """The arguments, ready to broadcast against draws × batch."""
        return [array_of(arg, given, len(self.batch) + domain.rank) for domain, arg in self.domains]


def array_of(tensor: Tensor, given: Mapping[Node, Floats], rank: int) -> Floats:
    """Its value, with an axis of draws `rank` places from the end if it varies."""
    number = tensor.node.number if not tensor.rank else None
    if number is not None:
        return np.array(number)
    array = tensor.assemble(evaluate(tensor.lines, given))
    return array.reshape(len(array), *[1] * (rank - tensor.rank), *tensor.shape) if tensor.varies else array
