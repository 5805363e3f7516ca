"""The expression graph: one immutable, interned node type, whose value is a flat vector of doubles.

A node of size 1 is a scalar, and stretches to any size. Shapes, labels and rows belong to the language.
Sizes and constant indices are checked as nodes are made, so no graph can read out of bounds.
Nothing large is computed here: an expression of data alone is evaluated when its value is needed.
"""

import hashlib
import weakref
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from mixwell.compiler.primitives import ELEMENTWISE

Operand: TypeAlias = "Node | float"


class Level(IntEnum):
    """What a value depends on."""

    CONSTANT = 0
    SETTING = 1  # On inputs that change between runs of one compiled function, such as row weights.
    VARYING = 2  # On the parameters.


class Node:
    """Equal expressions are the same object, so compare with `is`. `<` and `<=` build comparisons."""

    __slots__ = ("__weakref__", "args", "attribute", "level", "op", "size")
    __array_ufunc__ = None  # Makes a NumPy scalar on the left defer to the operators below.

    def __init__(self, op: str, args: tuple["Node", ...], size: int, attribute: Any, level: Level) -> None:
        self.op, self.args, self.size, self.attribute, self.level = op, args, size, attribute, level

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


@dataclass(frozen=True, eq=False)
class Routine:
    """A function of scalars that is too irregular for a graph. Compiled code calls it element by element."""

    evaluate: Callable[..., Any]
    """On arrays that broadcast."""
    address: Callable[[], int]
    """Of a C function from doubles to a double."""
    partials: Callable[..., Sequence[Node]] | None = None
    """From the call's node and its arguments, the derivative by each argument."""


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
    where_it_lies = (array.__array_interface__["data"], array.strides)
    return make("constant", (), array.size, array, array.tobytes() if array.size <= 64 else where_it_lies)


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
    """`operand`, stretched to `size` if it is a scalar."""
    node = as_node(operand)
    if node.size == size:
        return node
    if node.size != 1 or size < 1:
        raise ValueError(f"Size {node.size} does not stretch to {size}.")
    return make("fill", (node,), size)


def apply(op: str, *operands: Operand) -> Node:
    """An operation of `ELEMENTWISE`, simplified where that changes no value and hides no NaN."""
    nodes = [as_node(operand) for operand in operands]
    size = common_size(nodes)
    args = [node.args[0] if node.op == "fill" else node for node in nodes]
    if op in ELEMENTWISE and all(arg.op == "constant" and arg.size == 1 for arg in args):
        with np.errstate(all="ignore"):
            return fill(constant(ELEMENTWISE[op](*(arg.attribute for arg in args))), size)
    node = _simplify(op, args)
    if node is None:
        node = _before_gathering(op, args)
    return fill(make(op, args, common_size(args)) if node is None else node, size)


def _simplify(op: str, args: list[Node]) -> Node | None:
    a, b = args[0], args[-1]
    match op:
        case "add" | "mul" if a.number is not None:
            return apply(op, b, a)
        case "add" if b.number == 0:
            return a
        case "mul" | "div" if b.number in (1, -1):
            return a if b.number == 1 else -a
        case "mul" if a is b:
            return apply("square", a)
        case "times" if a.number is not None:
            return constant(0) if a.number == 0 else a * b
        case "times" if b.number in (1, -1):
            return a * b
        case "pow" if b.number in (1, 2, 3, 4):
            return a if b.number == 1 else (a * a) * a if b.number == 3 else (a * a) ** (b.number / 2)
        case "neg" if a.op == "neg":
            return a.args[0]
        case "abs" | "square" if a.op == "neg":
            return apply(op, a.args[0])
        case "where" if a.number is not None:
            return b if a.number == 0 else args[1]
        case "log" if a.op == "exp":
            return a.args[0]
        case "log" if a.op == "mul" and any(arg.op == "exp" for arg in a.args):
            power, factor = sorted(a.args, key=lambda arg: arg.op != "exp")
            return power.args[0] + (
                make(op, [factor], factor.size) if factor.op == "mul" else apply(op, factor)
            )
        case "log" if a.op == "inv_logit":
            return -apply("softplus", -a.args[0])
        case "log1p" if a.op == "neg" and a.args[0].op == "inv_logit":
            return -apply("softplus", a.args[0].args[0])
    return None


def _before_gathering(op: str, args: list[Node]) -> Node | None:
    """Work on each group once, then gather: exp(a[g]) is exp(a)[g]."""
    vectors = [arg for arg in args if arg.size > 1]
    if not vectors or any(vector.op != "gather" for vector in vectors):
        return None
    source, indices = vectors[0].args
    alike = all(v.args[1] is indices and v.args[0].size == source.size for v in vectors)
    if not alike or source.size >= indices.size:
        return None
    grouped = apply(op, *(arg.args[0] if arg.size > 1 else arg for arg in args))
    if grouped.op == "fill":
        return fill(grouped.args[0], indices.size)
    return make("gather", (grouped, indices), indices.size)


def call(routine: Routine, *operands: Operand) -> Node:
    args = [as_node(operand) for operand in operands]
    return make("call", args, common_size(args), routine)


def is_elementwise(node: Node) -> bool:
    return node.op in ELEMENTWISE or node.op in ("call", "fill")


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
