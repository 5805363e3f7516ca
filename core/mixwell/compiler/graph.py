"""The expression graph: one immutable, hash-consed node type, whose value is a flat vector of doubles.

A node of size 1 is a scalar, and broadcasts to any size. Shapes, labels and rows belong to the language.
Sizes and constant indices are checked as nodes are made, so no graph can read out of bounds.
Nothing large is computed here: an expression of data alone is evaluated when its value is needed.
"""

import hashlib
import weakref
from collections.abc import Callable, Hashable, Iterable, Sequence
from enum import IntEnum
from itertools import count
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from mixwell.compiler.operation import Operation

Operand: TypeAlias = "Node | float"

OPERATIONS: dict[str, "Operation"] = {}
"""By name. An operation adds itself when it is defined."""

# Constants up to this size are interned by value. Longer ones go by address, to spare reading them.
_INTERNED_BY_VALUE = 64


class Level(IntEnum):
    """What a value depends on."""

    CONSTANT = 0
    SETTING = 1  # On inputs that change between runs of one compiled function, such as row weights.
    VARYING = 2  # On the parameters.


class Node:
    """Equal expressions are the same object, so compare with `is`. `<` and `<=` build comparisons.

    `op` is the name of its `operation`. `attribute` is what that needs beside `args`, such as an offset.
    """

    __slots__ = ("__weakref__", "args", "attribute", "level", "op", "operation", "size")
    __array_ufunc__ = None  # Makes a NumPy scalar on the left defer to the operators below.

    def __init__(self, op: str, args: tuple["Node", ...], size: int, attribute: Any, level: Level) -> None:
        self.op, self.args, self.size, self.attribute, self.level = op, args, size, attribute, level
        self.operation = OPERATIONS[op]

    @property
    def varies(self) -> bool:
        return self.level == Level.VARYING

    @property
    def number(self) -> float | None:
        """The value of a scalar literal."""
        return float(self.attribute[0]) if self.op == "constant" and self.size == 1 else None

    def __repr__(self) -> str:
        return f"<{self.op} of {self.size}>" if self.number is None else repr(self.number)

    def __bool__(self) -> bool:
        raise TypeError("A node has no truth value while the graph is built: use `where`.")

    def __add__(self, other: Operand) -> "Node":
        return apply("add", self, other)

    def __sub__(self, other: Operand) -> "Node":
        return apply("add", self, -other)

    def __rsub__(self, other: float) -> "Node":
        return apply("add", other, -self)

    def __mul__(self, other: Operand) -> "Node":
        return apply("mul", self, other)

    def __truediv__(self, other: Operand) -> "Node":
        return apply("div", self, other)

    def __rtruediv__(self, other: float) -> "Node":
        return apply("div", other, self)

    def __pow__(self, other: Operand) -> "Node":
        return apply("pow", self, other)

    def __neg__(self) -> "Node":
        return apply("neg", self)

    def __abs__(self) -> "Node":
        return apply("abs", self)

    def __lt__(self, other: Operand) -> "Node":
        return apply("less", self, other)

    def __le__(self, other: Operand) -> "Node":
        return apply("at_most", self, other)

    def __gt__(self, other: Operand) -> "Node":
        return apply("less", other, self)

    def __ge__(self, other: Operand) -> "Node":
        return apply("at_most", other, self)

    __radd__ = __add__
    __rmul__ = __mul__


_interned: weakref.WeakValueDictionary[Hashable, Node] = weakref.WeakValueDictionary()


def make(op: str, args: Sequence[Node], size: int, attribute: Any = None, key: Hashable = None) -> Node:
    """The one node with these parts, unchecked. `key` stands in for an attribute that cannot be hashed."""
    identity = (op, size, attribute if key is None else key, *map(id, args))
    node = _interned.get(identity)
    if node is None:
        level = max([arg.level for arg in args], default=Level.CONSTANT)
        node = _interned[identity] = Node(op, tuple(args), int(size), attribute, level)
    return node


def placeholder(name: str, size: int, level: Level = Level.VARYING) -> Node:
    """A new input, whose value is given at evaluation."""
    return Node("input", (), size, name, level)


def constant(value: ArrayLike) -> Node:
    """A scalar or a vector, which is not copied and must not change."""
    array = np.asarray(value, dtype=float).reshape(-1)
    if not array.size:
        raise ValueError("A constant cannot be empty.")
    short = array.size <= _INTERNED_BY_VALUE
    key = array.tobytes() if short else (array.__array_interface__["data"], array.strides)
    return make("constant", (), array.size, array, key)


def index_list(indices: ArrayLike, bound: int) -> Node:
    """Constant indices, each below `bound`."""
    array = np.ascontiguousarray(indices, dtype=np.int64).reshape(-1)
    if not array.size or array.min() < 0 or array.max() >= bound:
        raise ValueError(f"Indices must lie in 0 to {bound - 1}.")
    return make("indices", (), array.size, array, hashlib.sha256(array.data).digest())


def as_node(operand: Operand) -> Node:
    return operand if isinstance(operand, Node) else constant(operand)


def common_size(nodes: Iterable[Node]) -> int:
    sizes = {node.size for node in nodes} - {1}
    if len(sizes) > 1:
        raise ValueError(f"Sizes {sorted(sizes)} do not match.")
    return sizes.pop() if sizes else 1


def fill(operand: Operand, size: int) -> Node:
    """`operand`, broadcast to `size` if it is a scalar."""
    node = as_node(operand)
    if node.size == size:
        return node
    if node.size != 1 or size < 1:
        raise ValueError(f"Size {node.size} does not stretch to {size}.")
    return make("fill", (node,), size)


def apply(op: str, *operands: Operand) -> Node:
    """The operation of this name, on these operands."""
    return OPERATIONS[op](*operands)


def is_elementwise(node: Node) -> bool:
    return node.operation.elementwise


def walk(roots: Iterable[Node], children: Callable[[Node], Iterable[Node]] = lambda n: n.args) -> list[Node]:
    """Every node below `roots`, each after its children. Graphs can be deep, so this does not recurse."""
    order: list[Node] = []
    seen: set[Node] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        node, expanded = stack.pop()
        if expanded:
            order.append(node)
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            stack.extend([(child, False) for child in children(node) if child not in seen])
    return order


def walk_up_to(most: int, root: Node, children: Callable[[Node], Iterable[Node]]) -> list[Node] | None:
    """As `walk`, but None, and soon, if there are more than `most` nodes."""
    visits = count()
    order = walk([root], lambda node: children(node) if next(visits) < most else ())
    return order if len(order) <= most else None
