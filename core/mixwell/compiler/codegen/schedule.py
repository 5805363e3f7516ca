"""Decides which loops compute a graph, and in what order.

This is loop fusion. Only *tasks* have a place in the order: operations that couple rows, and row-wise vectors
that something reads whole from memory. Every other node is computed in registers by the loop that needs it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from mixwell.compiler.graph import Node, walk, walk_up_to
from mixwell.compiler.operation import Reduction, RowWise

# Up to this many tasks always share one loop.
_MOST_UNSPLIT_TASKS = 128
# Beyond that, small tasks share a loop until it has this many nodes: LLVM is slow on a long body.
_NODES_PER_LOOP = 400
# A task of more nodes than this stays with the other large ones, with which it may share most of its work.
_SMALL_TASK_NODES = 100


@dataclass(frozen=True)
class Step:
    """One loop over `length` elements that does all of `tasks`. 0 for tasks that emit code of their own."""

    length: int
    tasks: list[Node]


def read_in_registers(node: Node) -> Sequence[Node]:
    """The arguments that a loop computes before the node, at the same rows."""
    operation = node.operation
    return operation.read_in_registers(node) if node.varies and isinstance(operation, RowWise) else ()


def vector_operands(node: Node) -> Sequence[Node]:
    """The same, but not of scalars, which are computed before the loop."""
    return read_in_registers(node) if node.size > 1 else ()


def computed_for(task: Node) -> Sequence[Node]:
    """The nodes that a loop computes in order to do the task."""
    return task.operation.read_in_registers(task) if isinstance(task.operation, Reduction) else [task]


def schedule(scalars: Sequence[Node], vectors: Sequence[Node]) -> list[Step]:
    """Steps after which `vectors` are in memory, and `scalars` need no further loop."""
    order = [n for n in walk([*scalars, *vectors], lambda n: n.args if n.varies else ()) if n.varies]
    stored = {arg for node in order for arg in node.operation.read_whole(node)} | set(vectors)
    coupling = {node for node in order if node.operation.computed and not isinstance(node.operation, RowWise)}
    tasks = [node for node in order if node in coupling or (node in stored and node.operation.computed)]
    bit = {task: 1 << number for number, task in enumerate(tasks)}
    # For each node, as bits, the tasks that must be done before it can be computed.
    waits_for: dict[Node, int] = {}
    for node in order:
        mask = 0
        for arg in node.args:
            mask |= waits_for.get(arg, 0) | (bit[arg] if arg in coupling else 0)
        for arg in node.operation.read_whole(node):
            mask |= bit.get(arg, 0)
        waits_for[node] = mask

    steps: list[Step] = []
    done = 0
    while tasks:
        ready = [task for task in tasks if not waits_for[task] & ~done]
        # Short loops go first, so that as much as can be is ready to share each long one.
        length = min(map(_length, ready))
        fused = [task for task in ready if _length(task) == length]
        loops = _fission(fused) if length and len(fused) > _MOST_UNSPLIT_TASKS else [fused]
        steps += [Step(length, loop) for loop in loops]
        done |= sum(bit[task] for task in fused)
        tasks = [task for task in tasks if not bit[task] & done]
    return steps


def _fission(tasks: list[Node]) -> list[list[Node]]:
    """Shares out the tasks among loops of moderate size."""
    large: list[Node] = []
    loops: list[list[Node]] = [[]]
    in_loop: set[Node] = set()
    for task in tasks:
        nodes = walk_up_to(_SMALL_TASK_NODES, computed_for(task)[0], vector_operands)
        if nodes is None:
            large.append(task)
            continue
        if len(in_loop) > _NODES_PER_LOOP:
            loops.append([])
            in_loop.clear()
        loops[-1].append(task)
        in_loop.update(nodes, [task])
    return [loop for loop in (large, *loops) if loop]


def _length(task: Node) -> int:
    if isinstance(task.operation, Reduction):
        return task.args[0].size
    return task.size if isinstance(task.operation, RowWise) else 0
