"""Slices of vectors, and vectors joined end to end."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from mixwell.compiler.codegen.lanes import Lanes
from mixwell.compiler.codegen.memory import Address, Memory
from mixwell.compiler.graph import Node, Operand, as_node, constant, fill, make
from mixwell.compiler.operation import Flow, Guard, Operation


class _Part(Operation):
    """`size` adjacent elements. The attribute is where they start."""

    computed = False
    rearranges = stays_finite = True

    def __call__(self, vector: Node, start: int, size: int = 1) -> Node:
        if start < 0 or size < 1 or start + size > vector.size:
            last = start + size - 1
            raise ValueError(f"Elements {start} to {last} are not all in a vector of {vector.size}.")
        if size == vector.size:
            return vector
        match vector.op:
            case "constant":
                return constant(vector.attribute[start : start + size])
            case "fill":
                return fill(vector.args[0], size)
            case "part":
                return self(vector.args[0], vector.attribute + start, size)
            case "concat":
                offset = 0
                for piece in vector.args:
                    if offset <= start and start + size <= offset + piece.size:
                        return self(piece, start - offset, size)
                    offset += piece.size
        return make(self.name, (vector,), size, start)

    def value(self, node: Node, vector: Any) -> Any:
        return vector[..., node.attribute : node.attribute + node.size]

    def gradient(self, node: Node, adjoint: Node, needs_guard: Guard) -> Iterable[Flow]:
        yield Flow(node.args[0], adjoint, node.attribute)

    def rebuild(self, node: Node, args: Sequence[Node]) -> Node:
        return self(args[0], node.attribute, node.size)

    def address(self, node: Node, memory: Memory) -> Address:
        return memory.vector(node.args[0]) + int(node.attribute)


part = _Part("part")


class _Concat(Operation):
    stays_finite = True
    absorbs = False

    def __call__(self, operands: Sequence[Operand]) -> Node:
        pieces: list[Node] = []
        for node in map(as_node, operands):
            for piece in node.args if node.op == self.name else (node,):
                if pieces and _adjacent(pieces[-1], piece):
                    last = pieces.pop()
                    pieces.append(part(last.args[0], last.attribute, last.size + piece.size))
                else:
                    pieces.append(piece)
        return pieces[0] if len(pieces) == 1 else make(self.name, pieces, sum(piece.size for piece in pieces))

    def value(self, node: Node, *pieces: Any) -> Any:
        draws = max((piece.shape[:-1] for piece in pieces), key=len)
        return np.concatenate([np.broadcast_to(p, (*draws, p.shape[-1])) for p in pieces], axis=-1)

    def gradient(self, node: Node, adjoint: Node, needs_guard: Guard) -> Iterable[Flow]:
        start = 0
        for piece in node.args:
            if piece.varies:
                yield Flow(piece, part(adjoint, start, piece.size))
            start += piece.size

    def rebuild(self, node: Node, args: Sequence[Node]) -> Node:
        return self(args)

    fixed = rebuild

    def cost(self, node: Node) -> float:
        return 0

    def emit(self, node: Node, scalars: Lanes) -> None:
        target = scalars.memory.vector(node)
        for piece in node.args:
            scalars.write(piece, target)
            target += piece.size


def _adjacent(a: Node, b: Node) -> bool:
    return a.op == b.op == "part" and a.args[0] is b.args[0] and a.attribute + a.size == b.attribute


concat = _Concat("concat")
