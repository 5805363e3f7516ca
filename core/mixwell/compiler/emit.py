"""Emits one LLVM function for a log density and its gradient, a loop for each step of the schedule."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

from mixwell.compiler.graph import Node, walk
from mixwell.compiler.ir import Function, Loop, integer, literal, type_of
from mixwell.compiler.lanes import Lanes
from mixwell.compiler.memory import Address, Memory, constant_runs
from mixwell.compiler.schedule import REDUCTIONS, Step, read_in_step, schedule

FUNCTION_NAME = "log_density"


@dataclass(frozen=True)
class Emitted:
    ir: str
    memory: Memory
    work: float


def emit(position: Node, log_density: Node, gradient: Node | None, register_lanes: int) -> Emitted:
    emitter = _Emitter(register_lanes)
    f, memory = emitter.function, emitter.memory
    f.lines.append(f"{memory.shared.name} = load ptr, ptr {memory.own.name}")
    # Loops read past a vector's end, which they may do in our memory but not in the caller's.
    f.copy(memory.vector(position), Address("%position", 0), position.size)
    outputs = [log_density] if gradient is None else [log_density, gradient]
    for step in schedule(outputs, [output for output in outputs if output.size > 1]):
        emitter.run(step)
    if gradient is not None:
        emitter.write(gradient, Address("%gradient", 0))
    f.lines.append(f"ret double {emitter.scalars[log_density]}")
    header = (
        f"define double @{FUNCTION_NAME}(ptr {memory.own.name}, ptr %position, ptr %gradient) nounwind {{"
    )
    ir = "\n".join([*f.declarations, header, *f.lines, "}"])
    return Emitted(ir, memory, emitter.work + emitter.scalars.work + 2 * position.size)


class _Emitter:
    def __init__(self, register_lanes: int) -> None:
        self.function, self.memory, self.register_lanes = Function(), Memory(), register_lanes
        self.scalars = Lanes(self.function, self.memory)
        self.work = 0.0

    def write(self, node: Node, target: Address) -> None:
        if node.size == 1:
            self.function.store(self.scalars[node], target)
        else:
            self.function.copy(target, self.memory.vector(node), node.size)

    def run(self, step: Step) -> None:
        if step.length:
            self._loop(step)
            return
        for task in step.tasks:
            target = self.memory.vector(task)
            if task.op == "cumsum":
                self._cumsum(self.memory.vector(task.args[0]), target, task.size)
                continue
            for piece in task.args:
                self.write(piece, target)
                target += piece.size

    def _cumsum(self, source: Address, target: Address, size: int) -> None:
        f = self.function
        with f.loop(size) as loop:
            before = loop.carry("double", literal(0, 1))
            total = f.arithmetic("fadd", 1, before, f.load(source, 1, loop.index))
            f.store(total, target, 1, loop.index)
            loop.hand_on(before, "double", total)
        self.work += 8 * size

    def _loop(self, step: Step) -> None:
        f = self.function
        # Two registers at a time give the CPU independent work while it waits on long polynomials.
        most = self.register_lanes * (2 if step.length >= 8 * self.register_lanes else 1)
        count = min(most, 1 << (step.length - 1).bit_length())
        computed = [task.args[0] if task.op in REDUCTIONS else task for task in step.tasks]
        for node in walk(computed, lambda node: read_in_step(node) if node.size > 1 else ()):
            if node.size == 1:
                self.scalars[node]
        sums = {
            task: self._cleared_sums(task, count) for task in step.tasks if task.op in ("scatter", "vecmat")
        }

        with f.loop(step.length, count) as loop:
            lanes = Lanes(f, self.memory, count, loop.index, self.scalars)
            keep = self._mask(step.length, lanes)
            # All loads before any store, since LLVM cannot tell that they do not overlap.
            values = [lanes[node] for node in computed]
            partial = {}
            for task, value in zip(step.tasks, values, strict=True):
                if task.op in ("total", "peak"):
                    partial[task] = self._accumulate(task, loop, count, value, keep)
                elif task.op == "scatter":
                    self._scatter(task.args[1], lanes, keep(value, 0), sums[task])
                elif task.op == "vecmat":
                    self._vecmat(task, lanes, keep(value, 0), sums[task])
                else:
                    f.store(value, self.memory.vector(task), count, loop.index)

        for task in step.tasks:
            if task.op == "total":
                self.scalars.values[task] = f.sum_lanes(partial[task], count)
            elif task.op == "peak":
                each = [f.lane(partial[task], count, lane) for lane in range(count)]
                self.scalars.values[task] = reduce(lambda a, b: f.intrinsic("maximum", 1, a, b), each)
            elif task.op == "vecmat":
                self._sum_each_column(task, sums[task], min(count, self.register_lanes))
        self.work += 20 + max(step.length, self.register_lanes) * lanes.work

    def _mask(self, length: int, lanes: Lanes) -> Callable[[str, float], str]:
        """A function that puts a neutral value in the lanes past the end."""
        f, count = self.function, lanes.count
        if length % count == 0:
            return lambda value, neutral: value
        whole = type_of(count, "i64")
        left = f.value(f"sub {whole} {integer(length, count)}, {f.splat(str(lanes.row), count, 'i64')}")
        inside = f.value(f"icmp sgt {whole} {left}, <{', '.join(f'i64 {lane}' for lane in range(count))}>")
        return lambda value, neutral: f.select(count, inside, value, literal(neutral, count))

    def _accumulate(
        self, task: Node, loop: Loop, count: int, value: str, keep: Callable[[str, float], str]
    ) -> str:
        f, neutral = self.function, 0 if task.op == "total" else -math.inf
        before = loop.carry(type_of(count), literal(neutral, count))
        if task.op == "total":
            after = f.arithmetic("fadd", count, before, keep(value, neutral))
        else:
            after = f.intrinsic("maximum", count, before, keep(value, neutral))
        loop.hand_on(before, type_of(count), after)
        return after

    def _cleared_sums(self, task: Node, count: int) -> Address:
        """A scatter adds into its result. A product keeps a register for each column until the end."""
        size = task.size if task.op == "scatter" else task.size * min(count, self.register_lanes)
        sums = self.memory.vector(task) if task.op == "scatter" else self.memory.scratch(size)
        self.function.clear(sums, size)
        return sums

    def _scatter(self, indices: Node, lanes: Lanes, value: str, sums: Address) -> None:
        f, count = self.function, lanes.count

        def lane_by_lane() -> None:
            for lane, index in enumerate(lanes.indices(indices)):
                f.add_to(f.lane(value, count, lane), sums, 1, index)

        lanes.work += 8
        if (constant_runs(indices.attribute, count) >= 0).mean() < 0.3:
            lane_by_lane()
            return
        # Rows that come sorted by group would wait on each other's additions, so sum a run of them first.
        run = f.load(self.memory.runs(indices, count), 1, f.value(f"udiv i64 {lanes.row}, {count}"), "i64")
        with f.when(f.value(f"icmp sge i64 {run}, 0")):
            f.add_to(f.sum_lanes(value, count), sums, 1, run)
        with f.when(f.value(f"icmp slt i64 {run}, 0")):
            lane_by_lane()

    def _vecmat(self, task: Node, lanes: Lanes, value: str, sums: Address) -> None:
        f, columns, width = self.function, task.args[1:], min(lanes.count, self.register_lanes)

        def registers(vector: str) -> list[str]:
            return [vector] if lanes.count == width else f.halves(vector, lanes.count)

        def add_columns(numbers: range, base: str = "0") -> None:
            start = f.value(f"mul i64 {base}, {width}")
            for number, column in lanes.columns(columns, numbers, base):
                total = f.load(sums + number * width, width, start)
                for a, b in zip(registers(column), weights, strict=True):
                    total = f.arithmetic("fadd", width, total, f.arithmetic("fmul", width, a, b))
                f.store(total, sums + number * width, width, start)

        weights = registers(value)
        looped, block = lanes.column_blocks(columns)
        if looped:
            with f.loop(looped, block) as loop:
                add_columns(range(block), loop.index)
        add_columns(range(looped, len(columns)))
        lanes.work += len(columns)

    def _sum_each_column(self, task: Node, sums: Address, width: int) -> None:
        f = self.function
        with f.loop(task.size) as loop:
            register = f.load(sums, width, f.value(f"mul i64 {loop.index}, {width}"))
            f.store(f.sum_lanes(register, width), self.memory.vector(task), 1, loop.index)
        self.work += 10 * task.size
