"""A distribution with its arguments, as it stands to the right of `~`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mixwell.compiler.evaluate import evaluate
from mixwell.compiler.graph import Node, fill
from mixwell.distributions import DISTRIBUTIONS, terms
from mixwell.distributions.base import Distribution, Domain, Value
from mixwell.errors import suggestion
from mixwell.frontends.text.syntax import Expression, Misuse, located, refusal
from mixwell.frontends.text.tensors import Axes, Tensor, common_axes, scalar, stretched
from mixwell.numerics.arrays import Floats

COMBINATIONS = ("mixture", "censored")
_RANKS = ("a number", "a vector", "a matrix")


@dataclass(frozen=True, eq=False)
class Law:
    distribution: Distribution
    args: tuple[Tensor, ...]
    sources: tuple[Expression, ...]
    """Where each argument was written."""
    support_moves: bool = False
    """Whether a bound of the support depends on parameters."""
    batch: Axes = ()
    """The axes along which it has separate terms. Set by `over`."""

    @property
    def varies(self) -> bool:
        return any(arg.varies for arg in self.args)

    @property
    def domains(self) -> Iterator[tuple[Domain, Tensor]]:
        return zip(self.distribution.arguments.values(), self.args, strict=True)

    def over(self, x: Tensor) -> "Law":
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
        law = replace(self, args=tuple(args))
        values = [(self.distribution.support, x), *law.domains]
        batch = common_axes(*[value.axes[: value.rank - domain.rank] for domain, value in values])
        if len(batch) + rank > 2 or (len(batch) == 2 and any(0 < d.rank < value.rank for d, value in values)):
            raise Misuse(
                f"{name} cannot take the shapes {', '.join(str(v.shape) for _, v in values)} together."
            )
        law = replace(law, batch=batch)
        if problem := terms.shape_problem(self.distribution, *next(law.pieces(x))):
            raise Misuse(problem)
        return law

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


def arguments_of(
    call: Expression, names: Sequence[str], required: int, skip: int = 0
) -> dict[str, Expression]:
    """A call's operands after the first `skip`, by the names of its arguments."""
    first_named = len(call.operands) - len(call.keywords)
    unnamed = call.operands[skip:first_named]
    found = dict(zip(names, unnamed, strict=False))
    found.update(zip(call.keywords, call.operands[first_named:], strict=True))
    complete = set(names[:required]) <= found.keys() <= set(names)
    if first_named < skip or not complete or len(found) != len(call.operands) - skip:
        raise refusal(call, f"Write `{call.value}({', '.join(['x'] * skip + list(names))})`.")
    return found


def law_of(call: Expression, value: Callable[[Expression], Tensor]) -> Law:
    """From what is written to the right of `~`. `value` evaluates an argument."""
    if call.kind != "call":
        raise refusal(call, "A distribution is needed here, such as `normal(0, 1)`.")
    if call.value == "mixture":
        if call.keywords or len(call.operands) < 3:
            raise refusal(call, "Write `mixture(weights, distribution, distribution, ...)`.")
        weights, *rest = call.operands
        parts = [law_of(part, value) for part in rest]
        return _combined(
            call, lambda: terms.mixture([p.distribution for p in parts]), [weights], parts, [], value
        )
    if call.value == "censored":
        found = arguments_of(call, ["distribution", "left", "right"], required=1)
        inner = law_of(found["distribution"], value)
        flags = [found.get(side) for side in ("left", "right")]
        return _combined(call, lambda: terms.censored(inner.distribution), [], [inner], flags, value)
    return simple_law(call, call.value, value)


def simple_law(call: Expression, name: str, value: Callable[[Expression], Tensor], skip: int = 0) -> Law:
    if name not in DISTRIBUTIONS:
        advice = suggestion(name, [*DISTRIBUTIONS, *COMBINATIONS])
        raise refusal(call, f"There is no distribution `{name}`.{advice}")
    distribution = DISTRIBUTIONS[name]
    names = list(distribution.arguments)
    found = arguments_of(call, names, len(names), skip)
    sources = tuple(found[argument] for argument in names)
    args = tuple(map(value, sources))
    bounds = [bound for bound in (distribution.support.lower, distribution.support.upper) if callable(bound)]
    samples = [max(arg.lines, key=lambda line: line.level) for arg in args] if bounds else []
    return Law(distribution, args, sources, any(bound(*samples).varies for bound in bounds))


def _combined(
    call: Expression,
    combine: Callable[[], Distribution],
    before: Sequence[Expression],
    parts: Sequence[Law],
    after: Sequence[Expression | None],
    value: Callable[[Expression], Tensor],
) -> Law:
    with located(call):
        try:
            distribution = combine()
        except ValueError as error:
            raise Misuse(str(error)) from None
    sources = (*before, *(source for part in parts for source in part.sources), *after)
    args = tuple(value(source) if source else scalar(0) for source in sources)
    moves = any(part.support_moves for part in parts)
    return Law(distribution, args, tuple(source or call for source in sources), moves)
