"""A parsed model, and refusals that point into its text."""

import itertools
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

from mixwell.errors import InputError, Problem

Kind = Literal[
    "number", "text", "name", "column", "parameter", "operator", "call", "list", "index", "slice", "blank"
]


@dataclass(eq=False, slots=True, repr=False)
class Expression:
    """Once names are resolved, a named expression is shared by its uses and no "name" is left."""

    kind: Kind
    value: Any
    line: int
    column: int
    operands: tuple["Expression", ...] = ()
    keywords: tuple[str, ...] = ()
    """The names of a call's last operands."""
    reads_data: bool = False
    serial: int = field(default_factory=itertools.count().__next__)
    """Larger than that of any operand."""

    def calls(self, *names: str) -> bool:
        return self.kind == "call" and self.value in names


@dataclass(eq=False, slots=True)
class Statement:
    kind: Literal["param", "define", "report", "observe", "target"]
    name: str
    """What is defined; or the text to the left of `~`."""
    line: int
    column: int
    value: Expression | None = None
    dimensions: tuple[Expression, ...] = ()
    constraint: Expression | None = None
    distribution: Expression | None = None

    @property
    def expressions(self) -> list[Expression]:
        parts = (self.value, *self.dimensions, self.constraint, self.distribution)
        return [part for part in parts if part is not None]


def reach(
    roots: Iterable[Expression], operands: Callable[[Expression], Iterable[Expression]] = lambda e: e.operands
) -> list[Expression]:
    """The roots and all below them, operands first. A long sum is a deep tree, so this does not recurse."""
    found = set(roots)
    pending = list(found)
    while pending:
        fresh = [operand for operand in operands(pending.pop()) if operand not in found]
        found.update(fresh)
        pending += fresh
    return sorted(found, key=lambda expression: expression.serial)


def dependents(
    expressions: Iterable[Expression],
    is_source: Callable[[Expression], bool],
    apart: Container[Expression] = (),
) -> set[Expression]:
    """Of expressions in the order of `reach`, the sources and all that use one, but not through `apart`."""
    found: set[Expression] = set()
    for expression in expressions:
        if expression not in apart and (is_source(expression) or not found.isdisjoint(expression.operands)):
            found.add(expression)
    return found


def names_in(roots: Iterable[Expression], kind: Kind) -> list[str]:
    """The columns or the parameters that these expressions use."""
    return list(dict.fromkeys(found.value for found in reach(roots) if found.kind == kind))


class Misuse(Exception):
    """A fault in the model, found by code that does not know where in the text it is."""


def problem(place: Expression | Statement, detail: str) -> Problem:
    return Problem(detail=detail, pointer="/model", line=place.line, column=place.column)


def refusal(place: Expression | Statement, detail: str) -> InputError:
    return InputError(problem(place, detail))


@contextmanager
def located(place: Expression | Statement) -> Iterator[None]:
    try:
        yield
    except Misuse as misuse:
        raise refusal(place, str(misuse)) from None
