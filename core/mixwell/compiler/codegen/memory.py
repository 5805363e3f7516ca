"""Where a compiled function keeps its data and its scratch space, and how the data gets there."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from mixwell.compiler.evaluate import evaluate
from mixwell.compiler.graph import Level, Node
from mixwell.numerics.arrays import Floats

MAX_LANES = 16
_LINE = 8  # Doubles in a cache line.
# A table's length is not written into the code if it lies in this range. Longer ones take longer to sample
# than to compile.
_FREE_LENGTHS = range(MAX_LANES + 1, 2**16 + 1)

Packer = Callable[[Floats, list[Floats]], None]
"""Writes the values of some nodes into their slice of an arena."""


def is_free(length: int) -> bool:
    return length in _FREE_LENGTHS


def _room(length: int) -> int:
    """Rounded up, so that tables of about one length have their vectors at the same addresses."""
    return 1 << (length - 1).bit_length() if is_free(length) else length


@dataclass
class Arena:
    """The plan of one block of memory, counted in doubles. `name` is its pointer in the IR."""

    name: str
    size: int = _LINE
    contents: list[tuple[slice, Sequence[Node], Packer]] = field(default_factory=list)

    def reserve(self, size: int) -> int:
        """Loops read and write whole registers, so each vector has room for one more beyond its end."""
        start = self.size
        self.size += -(-(size + (MAX_LANES if size > 1 else 0)) // _LINE) * _LINE
        return start

    def build(self, settings: Mapping[Node, Floats]) -> Floats:
        raw = np.zeros(self.size + _LINE)
        block = raw[-raw.ctypes.data // 8 % _LINE :][: self.size]
        values = iter(evaluate([node for _, nodes, _ in self.contents for node in nodes], settings))
        for place, nodes, pack in self.contents:
            pack(block[place], [next(values) for _ in nodes])
        return block


@dataclass(frozen=True)
class Address:
    arena: str
    offset: int

    def __add__(self, doubles: int) -> "Address":
        return Address(self.arena, self.offset + doubles)


class Memory:
    """Constants lie in an arena that all runs share. A run's own holds its settings and scratch space."""

    def __init__(self) -> None:
        self.shared = Arena("%shared")
        self.own = Arena("%own")  # Starts with the address of the shared one.
        self._places: dict[Hashable, Address] = {}

    def scratch(self, size: int) -> Address:
        return Address(self.own.name, self.own.reserve(_room(size)))

    def vector(self, node: Node) -> Address:
        """Where the node's value lies, once computed."""
        if not node.varies:
            return self._data(node, [node], lambda rows: rows, _pack_vector)
        if node not in self._places:
            self._places[node] = node.operation.address(node, self)
        return self._places[node]

    def indices(self, node: Node) -> Address:
        """As 64-bit integers, padded with the last, so that lanes past the end stay in bounds."""
        return self._data(node, [node], lambda rows: rows + MAX_LANES, _pack_indices)

    def first_indices(self, node: Node, lanes: int) -> Address:
        """The first index of each register, as 64-bit integers."""
        pack = partial(_pack_first_indices, lanes)
        return self._data((node, lanes), [node], lambda rows: -(-rows // lanes), pack)

    def tiles(self, columns: Sequence[Node], lanes: int) -> Address:
        """A register's worth of each column in turn, so that a loop over rows reads a single stream."""
        pack, tile = partial(_pack_tiles, lanes), lanes * len(columns)
        return self._data((*columns, lanes), columns, lambda rows: -(-rows // lanes) * tile, pack)

    def length(self, rows: int) -> Address:
        """As a 64-bit integer."""
        start = self.shared.reserve(1)
        self.shared.contents.append((slice(start, start + 1), [], partial(_pack_length, rows)))
        return Address(self.shared.name, start)

    def _data(
        self, key: Hashable, nodes: Sequence[Node], size_for: Callable[[int], int], pack: Packer
    ) -> Address:
        if key not in self._places:
            arena = self.shared if all(node.level == Level.CONSTANT for node in nodes) else self.own
            start, size = arena.reserve(size_for(_room(nodes[0].size))), size_for(nodes[0].size)
            arena.contents.append((slice(start, start + size), nodes, pack))
            self._places[key] = Address(arena.name, start)
        return self._places[key]


def _pack_vector(target: Floats, values: list[Floats]) -> None:
    target[:] = values[0]


def _pack_length(rows: int, target: Floats, _: list[Floats]) -> None:
    target.view(np.int64)[0] = rows


def _pack_indices(target: Floats, values: list[Floats]) -> None:
    target.view(np.int64)[:] = np.pad(values[0], (0, MAX_LANES), mode="edge")


def _pack_first_indices(lanes: int, target: Floats, values: list[Floats]) -> None:
    target.view(np.int64)[:] = values[0][::lanes]


def _pack_tiles(lanes: int, target: Floats, columns: list[Floats]) -> None:
    tiles = target.reshape(-1, len(columns), lanes)
    whole, rest = divmod(len(columns[0]), lanes)
    for number, column in enumerate(columns):
        tiles[:whole, number] = column[: whole * lanes].reshape(whole, lanes)
        tiles[whole:, number, :rest] = column[whole * lanes :]
