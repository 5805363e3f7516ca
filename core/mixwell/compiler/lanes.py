"""Emits the instructions for elements of nodes: one scalar, or a register's worth of rows in a loop."""

import math
import struct
from collections.abc import Iterator, Sequence

from mixwell.compiler.graph import Node, walk
from mixwell.compiler.ir import Function, integer, literal, type_of
from mixwell.compiler.memory import Memory
from mixwell.compiler.schedule import ASSEMBLED, REDUCTIONS, read_in_step

_ARITHMETIC = {"add": "fadd", "mul": "fmul", "div": "fdiv"}
_COMPARISONS = {"less": "olt", "at_most": "ole", "equal": "oeq"}
_INTRINSICS = {"abs": "fabs", "round": "rint", "sqrt": "sqrt", "floor": "floor"}
_LIBRARY_CALLS = ("exp", "log", "pow", "sin", "cos", "atan")
_ROOT_HALF_BITS = struct.unpack("q", struct.pack("d", math.sqrt(0.5)))[0]

# Matrices up to this wide are written out column by column. Wider ones get an inner loop over blocks.
_UNROLLED_COLUMNS = 32
_BLOCK_COLUMNS = 8
# The work of one element, in vector lanes: a scalar instruction costs as much as a register's worth.
_SCALAR_WORK = 4
_CALL_WORK = 100


class Lanes:
    """The values of nodes at `count` adjacent rows from `row`. With no `scalars`, these are the scalars."""

    def __init__(
        self,
        function: Function,
        memory: Memory,
        count: int = 1,
        row: str | None = None,
        scalars: "Lanes | None" = None,
    ) -> None:
        self.function, self.memory, self.count, self.row = function, memory, count, row
        self.scalars = scalars or self
        self.values: dict[Node, str] = {}
        self.work = 0.0
        """Operations for each row."""
        self._truths: dict[Node, str] = {}

    def __getitem__(self, root: Node) -> str:
        def pending(node: Node) -> Sequence[Node]:
            return () if node in self.values or self._is_stretched(node) else read_in_step(node)

        for node in walk([root], pending):
            if node not in self.values:
                self.values[node] = self._emit(node)
                self.work += self._work(node)
        return self.values[root]

    def _is_stretched(self, node: Node) -> bool:
        return node.size == 1 and self.scalars is not self

    def _work(self, node: Node) -> float:
        if node.number is not None or self._is_stretched(node):
            return 0
        if node.op in (*_LIBRARY_CALLS, "call"):
            return _CALL_WORK
        if node.op == "matvec":
            return 2 * len(node.args)
        return _SCALAR_WORK if node.size == 1 or node.op in ("gather", "pick") else 0.5

    def _emit(self, node: Node) -> str:
        f, count = self.function, self.count
        if node.number is not None:
            return literal(node.number, count)
        if self._is_stretched(node):
            return f.splat(self.scalars[node], count)
        if not node.varies or node.op in ("input", "part", *REDUCTIONS, *ASSEMBLED):
            return f.load(self.memory.vector(node), count, self.row)
        match node.op:
            case "gather":
                source = self.memory.vector(node.args[0])
                return f.join([f.load(source, 1, index) for index in self.indices(node.args[1])])
            case "matvec":
                return self._matvec(node.args[0], node.args[1:])
            case "pick":
                return f.join([self._pick(node.args[0], index) for index in self._split(node.args[1])])
            case "call":
                callee = f"double inttoptr (i64 {node.attribute.address()} to ptr)"
                calls = zip(*map(self._split, node.args), strict=True)
                return f.join([f.value(f"call {callee}(double {', double '.join(args)})") for args in calls])
        return self._elementwise(node, [self.values[arg] for arg in node.args])

    def _elementwise(self, node: Node, args: list[str]) -> str:
        f, count, op = self.function, self.count, node.op
        kind, zero = type_of(count), literal(0, count)
        if op in _ARITHMETIC:
            return f.arithmetic(_ARITHMETIC[op], count, *args)
        if op in _INTRINSICS or op in _LIBRARY_CALLS:
            return f.intrinsic(_INTRINSICS.get(op, op), count, *args)
        if op in _COMPARISONS:
            self._truths[node] = f.value(f"fcmp {_COMPARISONS[op]} {kind} {args[0]}, {args[1]}")
            return f.select(count, self._truths[node], literal(1, count), zero)
        match op:
            case "fill":
                return args[0]
            case "neg":
                return f.value(f"fneg contract {kind} {args[0]}")
            case "square":
                return f.arithmetic("fmul", count, args[0], args[0])
            case "where" | "times":
                truth = self._truths.get(node.args[0]) or f.value(f"fcmp une {kind} {args[0]}, {zero}")
                sides = args[1:] if op == "where" else (f.arithmetic("fmul", count, *args), zero)
                return f.select(count, truth, *sides)
        return self._bit_operation(op, args[0])

    def _bit_operation(self, op: str, x: str) -> str:
        f, count = self.function, self.count
        kind, whole = type_of(count), type_of(count, "i64")
        if op == "power_of_two":
            # Adding 2^52 leaves a small whole number in the low bits, and 1023 is the exponent's bias.
            shifted = f.value(f"fadd {kind} {x}, {literal(2**52 + 1023, count)}")
            bits = f.value(f"bitcast {kind} {shifted} to {whole}")
            return f.value(
                f"bitcast {whole} {f.value(f'shl {whole} {bits}, {integer(52, count)}')} to {kind}"
            )
        bits = f.value(f"bitcast {kind} {x} to {whole}")
        above_root_half = f.value(f"sub {whole} {bits}, {integer(_ROOT_HALF_BITS, count)}")
        if op == "exponent":
            exponent = f.value(f"ashr {whole} {above_root_half}, {integer(52, count)}")
            narrow = f.value(f"trunc {whole} {exponent} to {type_of(count, 'i32')}")
            return f.value(f"sitofp {type_of(count, 'i32')} {narrow} to {kind}")
        assert op == "mantissa", op
        exponent_bits = f.value(f"and {whole} {above_root_half}, {integer(-(2**52), count)}")
        return f.value(f"bitcast {whole} {f.value(f'sub {whole} {bits}, {exponent_bits}')} to {kind}")

    def _split(self, node: Node) -> list[str]:
        return [self.function.lane(self.values[node], self.count, lane) for lane in range(self.count)]

    def indices(self, node: Node) -> Iterator[str]:
        """One by one: the CPU's own gathers and scatters are no faster."""
        address = self.memory.indices(node)
        return (self.function.load(address + lane, 1, self.row, "i64") for lane in range(self.count))

    def _pick(self, vector: Node, index: str) -> str:
        f = self.function
        f.declarations["declare i64 @llvm.fptoui.sat.i64.f64(double)"] = None
        whole = f.value(f"call i64 @llvm.fptoui.sat.i64.f64(double {index})")
        safe = f.value(f"select i1 {f.value(f'icmp ult i64 {whole}, {vector.size}')}, i64 {whole}, i64 0")
        unchanged = f.value(f"fcmp oeq double {f.value(f'uitofp i64 {safe} to double')}, {index}")
        return f.select(1, unchanged, f.load(self.memory.vector(vector), 1, safe), literal(math.nan, 1))

    def column_blocks(self, columns: Sequence[Node]) -> tuple[int, int]:
        """How many columns an inner loop covers, and how many it takes in each pass."""
        looped = len(columns) - len(columns) % _BLOCK_COLUMNS if len(columns) > _UNROLLED_COLUMNS else 0
        return looped, _BLOCK_COLUMNS

    def columns(self, columns: Sequence[Node], numbers: range, base: str = "0") -> Iterator[tuple[int, str]]:
        """These rows of the columns numbered `base` plus each of `numbers`."""
        f, tiles = self.function, self.memory.tiles(columns, self.count)
        row_start = f.value(f"mul i64 {self.row}, {len(columns)}")
        start = f.value(f"add i64 {row_start}, {f.value(f'mul i64 {base}, {self.count}')}")
        return ((number, f.load(tiles + number * self.count, self.count, start)) for number in numbers)

    def _matvec(self, vector: Node, columns: Sequence[Node]) -> str:
        f, count, kind = self.function, self.count, type_of(self.count)
        coefficients = self.memory.vector(vector)

        def add_columns(sums: list[str], numbers: range, base: str = "0") -> list[str]:
            sums = list(sums)
            for number, column in self.columns(columns, numbers, base):
                coefficient = f.splat(f.load(coefficients + number, 1, base), count)
                product = f.arithmetic("fmul", count, column, coefficient)
                sums[number % len(sums)] = f.arithmetic("fadd", count, sums[number % len(sums)], product)
            return sums

        # Several partial sums, so that each addition need not wait for the last. Adding to -0 is free.
        sums = [literal(-0.0, count)] * min(4, len(columns) // 4 + 1)
        looped, block = self.column_blocks(columns)
        if looped:
            with f.loop(looped, block) as loop:
                carried = [loop.carry(kind, first) for first in sums]
                sums = add_columns(carried, range(block), loop.index)
                for name, value in zip(carried, sums, strict=True):
                    loop.hand_on(name, kind, value)
        total, *others = add_columns(sums, range(looped, len(columns)))
        for other in others:
            total = f.arithmetic("fadd", count, total, other)
        return total
