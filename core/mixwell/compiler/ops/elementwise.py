"""The record of an operation on single elements, whose scalar arguments broadcast."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeAlias

import numpy as np

from mixwell.compiler.codegen.lanes import Lanes
from mixwell.compiler.graph import Node, Operand, apply, as_node, common_size, constant, fill, make
from mixwell.compiler.operation import CALL_COST, UNBOUNDED, VECTOR_COST, Flow, Guard, Interval, RowWise

Partials: TypeAlias = Callable[..., Sequence[Node | float | None]]
"""(node, *arguments) to the derivative by each argument. None stands for 0."""


@dataclass(eq=False)
class Elementwise(RowWise):
    """It needs `code` or an `expansion`, or both if the expansion leaves scalars as they are."""

    name: str
    function: Callable[..., Any]
    """On NumPy arrays."""
    partials: Partials | None
    """None for an operation that only derivatives and expansions use."""
    _: KW_ONLY
    code: Callable[..., str] | None = None
    """(lanes, node, *registers) to the result's register."""
    expansion: Callable[..., Node] | None = None
    """(*arguments) to the same value from simpler operations."""
    simplify: Callable[..., Node | None] | None = None
    """(*arguments) to a simpler node, if that changes no value and hides no NaN."""
    interval: Interval | Callable[..., Interval] = UNBOUNDED
    """Of its values: fixed, or from the arguments' intervals."""
    shortcut: Callable[..., Node] | None = None
    """(*arguments) to the value where some arguments settle it, as 0 does a product. NaN means unknown."""
    work: float = VECTOR_COST
    whole_valued: bool = False
    stays_finite: bool = False
    absorbs: bool = True

    elementwise = True

    def __post_init__(self) -> None:
        super().__init__(self.name)

    def __call__(self, *operands: Operand) -> Node:
        nodes = [as_node(operand) for operand in operands]
        size = common_size(nodes)
        args = [node.args[0] if node.op == "fill" else node for node in nodes]
        if all(arg.op == "constant" and arg.size == 1 for arg in args):
            with np.errstate(all="ignore"):
                return fill(constant(self.function(*(arg.attribute for arg in args))), size)
        node = self.simplify(*args) if self.simplify else None
        if node is None:
            node = self._before_gathering(args)
        return fill(make(self.name, args, common_size(args)) if node is None else node, size)

    def _before_gathering(self, args: list[Node]) -> Node | None:
        """Work on each group once, then gather: exp(a[g]) is exp(a)[g]."""
        vectors = [arg for arg in args if arg.size > 1]
        if not vectors or any(vector.op != "gather" for vector in vectors):
            return None
        source, indices = vectors[0].args
        alike = all(v.args[1] is indices and v.args[0].size == source.size for v in vectors)
        if not alike or source.size >= indices.size:
            return None
        grouped = self(*(arg.args[0] if arg.size > 1 else arg for arg in args))
        if grouped.op == "fill":
            return fill(grouped.args[0], indices.size)
        return make("gather", (grouped, indices), indices.size)

    def value(self, node: Node, *arrays: Any) -> Any:
        return self.function(*arrays)

    def gradient(self, node: Node, adjoint: Node, needs_guard: Guard) -> Iterable[Flow]:
        if self.partials is None:
            return super().gradient(node, adjoint, needs_guard)
        return _chain_rule(node, adjoint, needs_guard, self.partials)

    def rebuild(self, node: Node, args: Sequence[Node]) -> Node:
        return self(*args)

    def bounds(self, node: Node, of_arg: Callable[[Node], Interval]) -> Interval:
        return self.interval(*map(of_arg, node.args)) if callable(self.interval) else self.interval

    def fixed(self, node: Node, args: Sequence[Node]) -> Node:
        if self.shortcut:
            return self.shortcut(*args)
        value = self(*args)
        for arg in args:
            value = apply("where", apply("equal", arg, arg), value, np.nan)
        return value

    def expand(self, node: Node, args: Sequence[Node]) -> Node | None:
        return self.expansion(*args) if self.expansion else None

    def cost(self, node: Node) -> float:
        return self.work

    def emit_rows(self, node: Node, lanes: Lanes) -> str:
        assert self.code, f"{self.name} was not expanded."
        return self.code(lanes, node, *[lanes.values[arg] for arg in node.args])


def _chain_rule(node: Node, adjoint: Node, needs_guard: Guard, partials: Partials) -> Iterable[Flow]:
    for arg, partial in zip(node.args, partials(node, *node.args), strict=True):
        if arg.varies and partial is not None:
            yield unbroadcast(
                arg, apply("times" if needs_guard(as_node(partial)) else "mul", adjoint, partial)
            )


def unbroadcast(arg: Node, flow: Node) -> Flow:
    """A scalar that was broadcast receives the sum over the elements."""
    return Flow(arg, apply("total", flow) if arg.size < flow.size else flow)


def piecewise_constant(node: Node, *args: Node) -> Sequence[None]:
    return [None] * len(args)


def instruction(name: str) -> Callable[..., str]:
    """The `code` of one of LLVM's binary instructions."""
    return lambda lanes, node, a, b: lanes.function.arithmetic(name, lanes.count, a, b)


def intrinsic(name: str) -> Callable[..., str]:
    """The `code` of one of LLVM's intrinsics. Those that call the C library cost `CALL_COST`."""
    return lambda lanes, node, *args: lanes.function.intrinsic(name, lanes.count, *args)


def scipy_special(name: str) -> Callable[..., Any]:
    """A function of `scipy.special`, which is slow to import, and so is imported on first use."""

    def function(*arrays: Any) -> Any:
        import scipy.special

        return getattr(scipy.special, name)(*arrays)

    return function


class _Fill(RowWise):
    """A scalar, broadcast."""

    elementwise = rearranges = stays_finite = True
    absorbs = False
    __call__ = staticmethod(fill)

    def value(self, node: Node, x: Any) -> Any:
        return np.broadcast_to(x, (*x.shape[:-1], node.size))

    def gradient(self, node: Node, adjoint: Node, needs_guard: Guard) -> Iterable[Flow]:
        return _chain_rule(node, adjoint, needs_guard, lambda y, x: (1,))

    def rebuild(self, node: Node, args: Sequence[Node]) -> Node:
        return fill(args[0], node.size)

    def on_rows(self, node: Node, args: Sequence[Node], count: int) -> Node:
        return fill(args[0], count)

    def emit_rows(self, node: Node, lanes: Lanes) -> str:
        return lanes.values[node.args[0]]


_Fill("fill")


@dataclass(frozen=True, eq=False)
class Routine:
    """A function of scalars that is too irregular for a graph, such as one with a loop."""

    evaluate: Callable[..., Any]
    """On arrays that broadcast."""
    address: Callable[[], int]
    """Of a C function from doubles to a double."""
    partials: Partials


class _Call(RowWise):
    """A `Routine`, which compiled code calls element by element."""

    elementwise = True

    def __call__(self, routine: Routine, *operands: Operand) -> Node:
        args = [as_node(operand) for operand in operands]
        return make(self.name, args, common_size(args), routine)

    def value(self, node: Node, *arrays: Any) -> Any:
        return node.attribute.evaluate(*arrays)

    def gradient(self, node: Node, adjoint: Node, needs_guard: Guard) -> Iterable[Flow]:
        return _chain_rule(node, adjoint, needs_guard, node.attribute.partials)

    def rebuild(self, node: Node, args: Sequence[Node]) -> Node:
        return self(node.attribute, *args)

    def cost(self, node: Node) -> float:
        return CALL_COST

    def emit_rows(self, node: Node, lanes: Lanes) -> str:
        f, callee = lanes.function, f"double inttoptr (i64 {node.attribute.address()} to ptr)"
        calls = zip(*map(lanes.split, node.args), strict=True)
        return f.join([f.value(f"call {callee}(double {', double '.join(args)})") for args in calls])


call = _Call("call")
