"""Writes one LLVM function as text. Values are names; a value of several lanes is a vector of doubles."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from mixwell.compiler.codegen.memory import Address

# Long code is cut into functions of about this many lines.
LINES_PER_FUNCTION = 500


def type_of(lanes: int, element: str = "double") -> str:
    return element if lanes == 1 else f"<{lanes} x {element}>"


def literal(value: float, lanes: int) -> str:
    bits = "0x" + struct.pack(">d", value).hex()
    return bits if lanes == 1 else f"splat (double {bits})"


def integer(value: int, lanes: int) -> str:
    return str(value) if lanes == 1 else f"splat (i64 {value})"


def _suffix(lanes: int) -> str:
    return "f64" if lanes == 1 else f"v{lanes}f64"


@dataclass
class Loop:
    """A loop whose body runs at least once, so that values made in it can be used after it."""

    function: "Function"
    label: str
    header_line: int
    index: str = ""

    def carry(self, kind: str, first: str) -> str:
        """A value that each pass hands to the next, through `hand_on`."""
        name = self.function.fresh()
        phi = f"\n{name} = phi {kind} [{first}, {self.label}.before], [{name}.next, {self.label}.end]"
        self.function.lines[self.header_line] += phi
        return name

    def hand_on(self, carried: str, kind: str, value: str) -> None:
        self.function.lines.append(f"{carried}.next = bitcast {kind} {value} to {kind}")


class Function:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.declarations: dict[str, None] = {}
        self.cuts = [0]
        """The lines at which `outline` may start a function."""
        self._names = self._depth = 0

    def cut_if_long(self) -> bool:
        """Call it where no register but those of scalar nodes is needed any more."""
        is_due = not self._depth and len(self.lines) - self.cuts[-1] >= LINES_PER_FUNCTION
        if is_due:
            self.cuts.append(len(self.lines))
        return is_due

    def fresh(self) -> str:
        self._names += 1
        return f"%v{self._names}"

    def value(self, instruction: str) -> str:
        name = self.fresh()
        self.lines.append(f"{name} = {instruction}")
        return name

    def arithmetic(self, op: str, lanes: int, a: str, b: str) -> str:
        """May become part of a fused multiply-add, and is otherwise exactly as written."""
        return self.value(f"{op} contract {type_of(lanes)} {a}, {b}")

    def select(self, lanes: int, condition: str, a: str, b: str) -> str:
        kind = type_of(lanes)
        return self.value(f"select {type_of(lanes, 'i1')} {condition}, {kind} {a}, {kind} {b}")

    def intrinsic(self, name: str, lanes: int, *args: str) -> str:
        kind = type_of(lanes)
        callee = f"{kind} @llvm.{name}.{_suffix(lanes)}"
        self.declarations[f"declare {callee}({', '.join([kind] * len(args))})"] = None
        return self.value(f"call {callee}({', '.join(f'{kind} {arg}' for arg in args)})")

    def splat(self, scalar: str, lanes: int, element: str = "double") -> str:
        if lanes == 1:
            return scalar
        kind = type_of(lanes, element)
        first = self.value(f"insertelement {kind} poison, {element} {scalar}, i32 0")
        return self.value(f"shufflevector {kind} {first}, {kind} poison, <{lanes} x i32> zeroinitializer")

    def lane(self, vector: str, lanes: int, number: int) -> str:
        return vector if lanes == 1 else self.value(f"extractelement {type_of(lanes)} {vector}, i32 {number}")

    def join(self, scalars: list[str]) -> str:
        if len(scalars) == 1:
            return scalars[0]
        vector, kind = "poison", type_of(len(scalars))
        for number, scalar in enumerate(scalars):
            vector = self.value(f"insertelement {kind} {vector}, double {scalar}, i32 {number}")
        return vector

    def halves(self, vector: str, lanes: int) -> list[str]:
        if lanes == 2:
            return [self.lane(vector, 2, 0), self.lane(vector, 2, 1)]
        kind, half = type_of(lanes), lanes // 2
        picks = (", ".join(f"i32 {start + i}" for i in range(half)) for start in (0, half))
        return [
            self.value(f"shufflevector {kind} {vector}, {kind} poison, <{half} x i32> <{pick}>")
            for pick in picks
        ]

    def sum_lanes(self, vector: str, lanes: int) -> str:
        while lanes > 1:
            vector = self.arithmetic("fadd", lanes // 2, *self.halves(vector, lanes))
            lanes //= 2
        return vector

    def pointer(self, address: Address, index: str | None = None) -> str:
        base = address.arena
        if index is not None:
            base = self.value(f"getelementptr double, ptr {base}, i64 {index}")
        return self.value(f"getelementptr double, ptr {base}, i64 {address.offset}")

    def load(
        self, address: Address, lanes: int = 1, index: str | None = None, element: str = "double"
    ) -> str:
        return self.value(f"load {type_of(lanes, element)}, ptr {self.pointer(address, index)}, align 8")

    def store(self, value: str, address: Address, lanes: int = 1, index: str | None = None) -> None:
        self.lines.append(f"store {type_of(lanes)} {value}, ptr {self.pointer(address, index)}, align 8")

    def add_to(self, value: str, address: Address, lanes: int, index: str | None) -> None:
        total = self.arithmetic("fadd", lanes, self.load(address, lanes, index), value)
        self.store(total, address, lanes, index)

    def copy(self, target: Address, source: Address, size: int) -> None:
        self.declarations["declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)"] = None
        pointers = f"ptr align 8 {self.pointer(target)}, ptr align 8 {self.pointer(source)}"
        self.lines.append(f"call void @llvm.memcpy.p0.p0.i64({pointers}, i64 {8 * size}, i1 false)")

    def clear(self, target: Address, size: int) -> None:
        self.declarations["declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)"] = None
        pointer = f"ptr align 8 {self.pointer(target)}"
        self.lines.append(f"call void @llvm.memset.p0.i64({pointer}, i8 0, i64 {8 * size}, i1 false)")

    def enter(self, label: str) -> None:
        self.lines += [f"br label {label}", f"{label[1:]}:"]

    @contextmanager
    def loop(self, stop: int | str, step: int = 1) -> Iterator[Loop]:
        label = self.fresh()
        self.enter(f"{label}.before")
        self.enter(label)
        loop = Loop(self, label, len(self.lines) - 1)
        loop.index = loop.carry("i64", "0")
        with self._nested():
            yield loop
        self.enter(f"{label}.end")
        self.lines.append(f"{loop.index}.next = add nuw nsw i64 {loop.index}, {step}")
        is_single = isinstance(stop, int) and stop <= step
        more = "false" if is_single else self.value(f"icmp slt i64 {loop.index}.next, {stop}")
        self.lines += [f"br i1 {more}, label {label}, label {label}.after", f"{label[1:]}.after:"]

    @contextmanager
    def when(self, condition: str) -> Iterator[None]:
        label = self.fresh()
        self.lines += [f"br i1 {condition}, label {label}, label {label}.after", f"{label[1:]}:"]
        with self._nested():
            yield
        self.enter(f"{label}.after")

    @contextmanager
    def _nested(self) -> Iterator[None]:
        self._depth += 1
        yield
        self._depth -= 1
