"""Emits the instructions for elements of nodes: one scalar, or a register's worth of rows in a loop."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from mixwell.compiler.codegen.ir import Function, Loop, literal, type_of
from mixwell.compiler.codegen.memory import Address, Memory, is_free
from mixwell.compiler.codegen.schedule import read_in_registers
from mixwell.compiler.graph import Level, Node, walk
from mixwell.compiler.operation import SCALAR_COST, VECTOR_COST, RowWise

# A loop of this many registers takes two at a time, so that the CPU has work while it waits on a polynomial.
_UNROLLED_FROM = 8


class Lanes:
    """The registers of nodes at `count` adjacent rows from `row`. By itself it holds the scalars."""

    count = 1
    row: str | None = None

    def __init__(self, function: Function, memory: Memory) -> None:
        self.function, self.memory = function, memory
        self.scalars = self
        self.values: dict[Node, str] = {}
        self.truths: dict[Node, str] = {}
        """Of comparisons, as bits."""
        self.work = 0.0
        """The cost of one row."""

    def __getitem__(self, root: Node) -> str:
        def pending(node: Node) -> Sequence[Node]:
            return () if node in self.values or self._is_broadcast(node) else read_in_registers(node)

        for node in walk([root], pending):
            if node not in self.values:
                self.allow_cut()
                self.values[node] = self._emit(node)
        return self.values[root]

    def allow_cut(self) -> None:
        """Outside loops, a new function may start here, which sees `values` and no other registers."""
        if self.function.cut_if_long():
            self.truths.clear()

    def _is_broadcast(self, node: Node) -> bool:
        return node.size == 1 and self.scalars is not self

    def _emit(self, node: Node) -> str:
        operation = node.operation
        if node.number is not None:
            return literal(node.number, self.count)
        if self._is_broadcast(node):
            return self.function.splat(self.scalars[node], self.count)
        cost = operation.cost(node) if isinstance(operation, RowWise) else VECTOR_COST
        if node.size > 1:
            self.work += cost
        elif node.level > Level.CONSTANT:
            self.work += max(cost, SCALAR_COST)
        if node.varies and isinstance(operation, RowWise):
            return operation.emit_rows(node, self)
        return self.function.load(self.memory.vector(node), self.count, self.row)

    def is_nonzero(self, node: Node) -> str:
        """A bit for each lane of a node that has been emitted."""
        test = f"fcmp une {type_of(self.count)} {self.values[node]}, {literal(0, self.count)}"
        return self.truths.get(node) or self.function.value(test)

    def split(self, node: Node) -> list[str]:
        """A scalar for each lane of a node that has been emitted."""
        return [self.function.lane(self.values[node], self.count, lane) for lane in range(self.count)]

    def write(self, node: Node, target: Address) -> None:
        """Copies a scalar, or a vector that is complete in memory."""
        self.allow_cut()
        if node.size == 1:
            self.function.store(self.scalars[node], target)
        else:
            self.function.copy(target, self.memory.vector(node), node.size)


class RowLoop(Lanes):
    """A loop over `length` rows. Each pass takes `count` of them, in one or two registers of `width`."""

    loop: Loop

    def __init__(self, scalars: Lanes, length: int, register_lanes: int) -> None:
        super().__init__(scalars.function, scalars.memory)
        self.scalars, self.length = scalars, length
        most = register_lanes * (2 if length >= _UNROLLED_FROM * register_lanes else 1)
        self.count = min(most, 1 << (length - 1).bit_length())
        self.width = min(self.count, register_lanes)
        self._inside: str | None = None

    @contextmanager
    def body(self) -> Iterator[None]:
        f, count, whole = self.function, self.count, type_of(self.count, "i64")
        length = (
            f.load(self.memory.length(self.length), element="i64") if is_free(self.length) else self.length
        )
        with f.loop(length, count) as self.loop:
            self.row = self.loop.index
            if self.length % count:
                left = f.splat(f.value(f"sub i64 {length}, {self.row}"), count, "i64")
                lanes = ", ".join(f"i64 {lane}" for lane in range(count))
                self._inside = f.value(f"icmp sgt {whole} {left}, <{lanes}>")
            yield

    def masked(self, value: str, neutral: float) -> str:
        """The value, with `neutral` in the lanes past the last row."""
        if self._inside is None:
            return value
        return self.function.select(self.count, self._inside, value, literal(neutral, self.count))
