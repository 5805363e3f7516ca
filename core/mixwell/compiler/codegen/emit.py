"""Emits LLVM IR for a log density and its gradient, a loop for each step of the schedule."""

from dataclasses import dataclass

from mixwell.compiler.codegen.ir import Function
from mixwell.compiler.codegen.lanes import Lanes, RowLoop
from mixwell.compiler.codegen.memory import Address, Memory
from mixwell.compiler.codegen.outline import module
from mixwell.compiler.codegen.schedule import Step, computed_for, schedule, vector_operands
from mixwell.compiler.graph import Node, walk
from mixwell.compiler.operation import Reduction

FUNCTION_NAME = "log_density"

_LOOP_COST = 20


@dataclass(frozen=True)
class Emitted:
    ir: str
    memory: Memory
    work: float
    """The estimated cost of one call."""


def emit(position: Node, log_density: Node, gradient: Node | None, register_lanes: int) -> Emitted:
    f, memory = Function(), Memory()
    scalars = Lanes(f, memory)
    # Loops read past a vector's end, which they may do in our memory but not in the caller's.
    f.copy(memory.vector(position), Address("%position", 0), position.size)
    outputs = [log_density] if gradient is None else [log_density, gradient]
    for step in schedule(outputs, [output for output in outputs if output.size > 1]):
        scalars.allow_cut()
        if step.length:
            _emit_loop(step, scalars, register_lanes)
            continue
        for task in step.tasks:
            scalars.allow_cut()
            task.operation.emit(task, scalars)
            scalars.work += task.size * task.operation.cost(task)
    if gradient is not None:
        scalars.write(gradient, Address("%gradient", 0))
    f.lines.append(f"ret double {scalars[log_density]}")
    return Emitted(module(FUNCTION_NAME, f, memory), memory, scalars.work + 2 * position.size)


def _emit_loop(step: Step, scalars: Lanes, register_lanes: int) -> None:
    rows = RowLoop(scalars, step.length, register_lanes)
    reductions = {task: task.operation for task in step.tasks if isinstance(task.operation, Reduction)}
    computed = [node for task in step.tasks for node in computed_for(task)]
    for node in walk(computed, vector_operands):
        if node.size == 1:
            scalars[node]  # Hoisted out of the loop.
    states = {task: reduction.before_loop(task, rows) for task, reduction in reductions.items()}
    with rows.body():
        # All loads before any store, since LLVM cannot tell that they do not overlap.
        values = {node: rows[node] for node in computed}
        for task in step.tasks:
            if task in reductions:
                states[task] = reductions[task].in_loop(task, rows, values[task.args[0]], states[task])
                rows.work += task.operation.cost(task)
            else:
                rows.function.store(values[task], rows.memory.vector(task), rows.count, rows.row)
    for task, reduction in reductions.items():
        reduction.after_loop(task, rows, states[task])
    scalars.work += _LOOP_COST + max(step.length, register_lanes) * rows.work
