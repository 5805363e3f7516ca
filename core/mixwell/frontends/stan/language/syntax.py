"""The syntax tree of a Stan program. Every node has the offset of its first token in the program."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import NamedTuple

_AXES = {"int": 0, "real": 0, "vector": 1, "row_vector": 1, "matrix": 2}


class Type(NamedTuple):
    """A type without sizes or constraints."""

    element: str
    depth: int = 0
    """The number of array dimensions."""

    @property
    def axes(self) -> int:
        return self.depth + _AXES.get(self.element, 0)

    def __str__(self) -> str:
        return f"array[{',' * (self.depth - 1)}] {self.element}" if self.depth else self.element


INT, REAL, VECTOR = Type("int"), Type("real"), Type("vector")
MATRIX = Type("matrix")


@dataclass(frozen=True, eq=False)
class Node:
    offset: int

    def children(self) -> Iterator["Node"]:
        for field in fields(self):
            value = getattr(self, field.name)
            yield from (
                item for item in (value if type(value) is tuple else [value]) if isinstance(item, Node)
            )

    def walk(self) -> Iterator["Node"]:
        """Itself and all below it. Without recursion, since a long sum is a deep tree."""
        pending = [self]
        while pending:
            yield (node := pending.pop())
            pending.extend(node.children())


@dataclass(frozen=True, eq=False)
class Expression(Node):
    """`kind` is literal, name, call, index, range, group, array, row, prefix, transpose, binary or ternary.

    `text` is the literal, the name or the operator. An open end of a range is an empty literal.
    """

    kind: str
    text: str
    operands: tuple["Expression", ...] = ()


@dataclass(frozen=True, eq=False)
class Declaration(Node):
    name: str
    type: Type
    keyword: str
    """The element type as written, such as `simplex`."""
    sizes: tuple[Expression, ...]
    """As written: the array's, then the element's."""
    bound_names: tuple[str, ...]
    bounds: tuple[Expression, ...]
    value: Expression | None


@dataclass(frozen=True, eq=False)
class Assignment(Node):
    target: Expression
    operator: str
    value: Expression

    @property
    def name(self) -> str:
        variable = self.target
        while variable.kind == "index":
            variable = variable.operands[0]
        return variable.text


@dataclass(frozen=True, eq=False)
class Tilde(Node):
    call: Expression
    """The distribution's name, with the variate as its first operand."""
    lower: Expression | None
    upper: Expression | None


@dataclass(frozen=True, eq=False)
class Command(Node):
    """`target +=`, `return`, `print`, `break` and their like. A call of a void function has no keyword."""

    keyword: str
    operands: tuple[Expression, ...]


@dataclass(frozen=True, eq=False)
class Scope(Node):
    heading: str
    """Empty, or `profile("name")`."""
    body: tuple[Node, ...]


@dataclass(frozen=True, eq=False)
class If(Node):
    condition: Expression
    then: Scope
    otherwise: Scope | None


@dataclass(frozen=True, eq=False)
class While(Node):
    condition: Expression
    body: Scope


@dataclass(frozen=True, eq=False)
class For(Node):
    name: str
    over: Expression
    """A range or a container."""
    body: Scope


@dataclass(frozen=True, eq=False)
class Function(Node):
    name: str
    heading: str
    """All before the body."""
    result: Type
    arguments: tuple[tuple[str, Type], ...]
    body: Scope | None
