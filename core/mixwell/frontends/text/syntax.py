"""A parsed model: its statements and their expressions."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from mixwell.model.places import error_at
from mixwell.model.quantities import in_order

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
    as_category: bool = False
    """Of a column: whether it was written `C(g)`."""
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
    """The roots and all below them, operands first."""
    return in_order(roots, operands)


def column_names(statements: Iterable[Statement]) -> list[str]:
    parts = reach(part for statement in statements for part in statement.expressions)
    return list(dict.fromkeys(part.value for part in parts if part.kind == "column"))


def is_grouping(expression: Expression) -> bool:
    """Whether it can be read as labels: a column, `interaction(a, b)` or `contrast(g)`."""
    return expression.kind == "column" or expression.calls("interaction", "contrast")


def grouping_parts(grouping: Expression) -> Sequence[Expression]:
    """The columns whose labels it combines."""
    if grouping.calls("contrast") and len(grouping.operands) == 1:
        grouping = grouping.operands[0]
    return grouping.operands if grouping.calls("interaction") else [grouping]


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
        raise error_at(call, f"Write `{call.value}({', '.join(['x'] * skip + list(names))})`.")
    return found
