"""Stored draws.

Draws lie in *streams*: one for each chain of each group, named like `posterior/0`. A stream is a sequence
of byte chunks which, joined, are little-endian doubles, one draw after another. Chunks may end anywhere.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel

from mixwell.numerics.arrays import Floats, Ints
from mixwell.schema.variables import Variable

Reader = Callable[[str], Iterable[bytes]]
"""Gives the chunks of the named stream, and none for a stream that does not exist."""

Columns = Sequence[int] | Ints | slice


class Group(BaseModel):
    """The shape of one group of streams. A stream may run on past `draws`; the rest is ignored."""

    variables: list[Variable]
    chains: int
    draws: int

    @property
    def width(self) -> int:
        return sum(variable.size for variable in self.variables)


class Layout(BaseModel):
    """The groups that a job stored.

    - `posterior`: the model's variables.
    - `sample_stats`: `lp`, `acceptance_rate`, `step_size` and what the kernel adds, for each draw.
    - `adaptation`: `step`, `step_size` and `acceptance_rate`, averaged over stretches of warm-up.
    - `proposals`, if kept: `current.NAME` and `proposal.NAME` for each parameter, then `accepted` and
      `proposal_lp`, for each step after warm-up.
    - `bagged`, with bagging: one chain for each bag.
    """

    groups: dict[str, Group]


def stream_name(group: str, chain: int) -> str:
    return f"{group}/{chain}"


def row_blocks(chunks: Iterable[bytes], width: int, left: int) -> Iterator[Floats]:
    """The first `left` rows of a stream, a block at a time."""
    pending = b""
    for chunk in chunks:
        pending += chunk
        rows = min(len(pending) // (8 * width), left)
        if rows:
            yield np.frombuffer(pending, "<f8", rows * width).reshape(rows, width)
            pending, left = pending[rows * width * 8 :], left - rows
        if not left:
            return


def read_array(
    read: Reader, group: str, shape: tuple[int, int, int], columns: Columns = slice(None)
) -> Floats:
    """The chosen columns of a group whose shape is chains × draws × width."""
    chains, draws, width = shape
    array = np.empty((chains, draws, len(np.arange(width)[columns])))
    for chain in range(chains):
        row = 0
        for block in row_blocks(read(stream_name(group, chain)), width, draws):
            array[chain, row : row + len(block)] = block[:, columns]
            row += len(block)
        if row < draws:
            raise LookupError(f"Stream {stream_name(group, chain)} has {row} of its {draws} draws.")
    return array


@dataclass(frozen=True)
class Draws:
    """Reads a job's draws, wherever they are stored."""

    layout: Layout
    read: Reader

    def blocks(self, group: str, chain: int) -> Iterator[Floats]:
        """One chain as successive blocks of draws × columns, in bounded memory."""
        shape = self.layout.groups[group]
        return row_blocks(self.read(stream_name(group, chain)), shape.width, shape.draws)

    def array(self, group: str, columns: Columns = slice(None)) -> Floats:
        """Chains × draws × the chosen columns."""
        shape = self.layout.groups[group]
        return read_array(self.read, group, (shape.chains, shape.draws, shape.width), columns)
