"""Decides which loops compute a graph, and in what order.

Only *tasks* have a place in the order: reductions, and vectors that must lie whole in memory because
something reads them out of step. Every other node is computed in registers by the loop that needs it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from mixwell.compiler.graph import Node, walk

REDUCTIONS = ("total", "peak", "scatter", "vecmat")
ASSEMBLED = ("concat", "cumsum")
_READS_FIRST_WHOLE = ("part", "gather", "matvec", "pick", "cumsum")


@dataclass(frozen=True)
class Step:
    """One loop over `length` elements that does all of `tasks`. Assembled vectors have a length of 0."""

    length: int
    tasks: list[Node]


def read_whole(node: Node) -> Sequence[Node]:
    """The arguments that `node` reads from memory."""
    if node.op == "concat":
        return [arg for arg in node.args if arg.size > 1]
    return node.args[:1] if node.op in _READS_FIRST_WHOLE else ()


def read_in_step(node: Node) -> Sequence[Node]:
    """The arguments whose element i, or only element, goes into the node's element i."""
    if not node.varies or node.op in (*REDUCTIONS, *ASSEMBLED, "part", "gather", "matvec"):
        return ()
    return node.args[1:] if node.op == "pick" else node.args


def schedule(scalars: Sequence[Node], vectors: Sequence[Node]) -> list[Step]:
    """Steps after which `vectors` are in memory, and `scalars` need no further loop."""
    order = [n for n in walk([*scalars, *vectors], lambda n: n.args if n.varies else ()) if n.varies]
    stored = {arg for node in order for arg in read_whole(node)} | set(vectors)
    tasks = [
        node
        for node in order
        if node.op in REDUCTIONS + ASSEMBLED or (node in stored and node.op not in ("input", "part"))
    ]
    bit = {task: 1 << number for number, task in enumerate(tasks)}
    # For each node, as bits, the tasks that must be done before it can be computed.
    waits_for: dict[Node, int] = {}
    for node in order:
        mask = 0
        for arg in node.args:
            mask |= waits_for.get(arg, 0) | (bit.get(arg, 0) if arg.op in REDUCTIONS + ASSEMBLED else 0)
        for arg in read_whole(node):
            mask |= bit.get(arg, 0)
        waits_for[node] = mask

    steps: list[Step] = []
    done = 0
    while tasks:
        ready = [task for task in tasks if not waits_for[task] & ~done]
        # Short loops go first, so that as much as can be is ready to share each long one.
        length = min(map(_length, ready))
        steps.append(Step(length, [task for task in ready if _length(task) == length]))
        done |= sum(bit[task] for task in steps[-1].tasks)
        tasks = [task for task in tasks if not bit[task] & done]
    return steps


def _length(task: Node) -> int:
    return 0 if task.op in ASSEMBLED else task.args[0].size if task.op in REDUCTIONS else task.size
