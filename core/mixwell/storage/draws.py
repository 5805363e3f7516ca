"""Stored draws.

Draws lie in *streams*: one for each chain of each group, named like `posterior/0`. A stream is a sequence
of byte chunks which, joined, are little-endian doubles, one draw after another. Chunks may end anywhere.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel, Field

from mixwell.errors import InputError, refusal
from mixwell.numerics.arrays import Flags, Floats, Ints
from mixwell.schema.variables import Variable, spans

Reader = Callable[[str], Iterable[bytes]]
"""Gives the chunks of the named stream, and none for a stream that does not exist."""

Columns = Sequence[int] | Ints | slice
_MAX_NAMES = 5


class ColumnReader(ABC):
    """A `Reader` that can read some columns without the rest."""

    @abstractmethod
    def __call__(self, name: str) -> Iterable[bytes]: ...

    @abstractmethod
    def column_blocks(self, name: str, width: int, columns: Ints) -> Iterator[Floats] | None:
        """The stream as blocks of draws × the chosen columns; or None, if it must be read whole."""


class Packing:
    """Which of the variables' columns a stream's rows hold: none that is dropped, and none twice."""

    def __init__(self, variables: Sequence[Variable], dropped: Collection[str] = ()) -> None:
        where = spans(variables)
        own = np.arange(sum(variable.size for variable in variables))
        sources, dropped = own.copy(), set(dropped)
        for variable in variables:
            if variable.name in dropped:
                sources[where[variable.name]] = -1
            elif (copy := variable.copy_of) and copy.variable in where and copy.variable not in dropped:
                matrix = own[where[copy.variable]].reshape(variable.size, -1)
                sources[where[variable.name]] = matrix[:, copy.index]
        self.columns = np.flatnonzero(sources == own)
        """Those that are written."""
        self.width = len(self.columns)
        self.places: Ints | slice = (
            slice(None) if self.width == len(own) else self.columns.searchsorted(sources)
        )
        """For each of the variables' columns that is not dropped, where its draws are in a row."""

    def pack(self, rows: Floats) -> Floats:
        """From rows that have every column."""
        return rows if isinstance(self.places, slice) else rows.take(self.columns, axis=1)


class Group(BaseModel):
    """The shape of one group of streams. A stream may run on past `draws`; the rest is ignored."""

    variables: list[Variable]
    chains: int
    draws: int
    dropped: list[str] = Field([], exclude_if=lambda names: not names)
    """The variables that `keep` left out of the streams. Columns are numbered as if they were there."""

    @property
    def width(self) -> int:
        return sum(variable.size for variable in self.variables)

    @property
    def kept_columns(self) -> Flags:
        dropped = set(self.dropped)
        is_stored = np.array([variable.name not in dropped for variable in self.variables], bool)
        return is_stored.repeat([variable.size for variable in self.variables])

    @property
    def packing(self) -> Packing:
        return Packing(self.variables, self.dropped)

    @property
    def stored_width(self) -> int:
        return self.packing.width

    def places(self, columns: Columns) -> Columns:
        """Where the columns are in a stream's rows. Raises `InputError` if any was dropped."""
        if isinstance(places := self.packing.places, slice):
            return columns
        wanted, is_stored = np.arange(self.width)[columns], self.kept_columns
        if len(absent := wanted[~is_stored[wanted]]):
            ends = np.cumsum([variable.size for variable in self.variables])
            raise self.refusal(
                [self.variables[k].name for k in np.unique(ends.searchsorted(absent, "right"))]
            )
        return places[wanted]

    def refusal(self, needed: Sequence[str]) -> InputError:
        # Hidden variables stay only with all the others, so it is those that `keep` lacks.
        has_hidden = any(name.startswith(".") for name in needed)
        return not_kept([name for name in (self.dropped if has_hidden else needed) if name[:1] != "."])


def not_kept(names: Sequence[str]) -> InputError:
    listed = ", ".join(f"`{name}`" for name in names[:_MAX_NAMES]) + (
        ", …" if len(names) > _MAX_NAMES else ""
    )
    detail = f"This needs the draws of {listed or 'the job'}, which `keep` left out. Fit again and keep them."
    return refusal(detail, "/keep")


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


def column_blocks(read: Reader, name: str, width: int, left: int, columns: Columns) -> Iterator[Floats]:
    """The chosen columns of the first `left` rows of a stream, a block at a time."""
    if not left:
        return
    blocks = None
    if isinstance(read, ColumnReader) and width:
        blocks = read.column_blocks(name, width, np.arange(width)[columns])
    for block in blocks or (rows[:, columns] for rows in row_blocks(read(name), width, left)):
        yield block[:left]
        left -= len(block)
        if left <= 0:
            return


def read_array(
    read: Reader, group: str, shape: tuple[int, int, int], columns: Columns = slice(None)
) -> Floats:
    """The chosen columns of a group whose shape is chains × draws × width."""
    chains, draws, width = shape
    array = np.empty((chains, draws, len(np.arange(width)[columns])))
    for chain in range(chains):
        row = 0
        for block in column_blocks(read, stream_name(group, chain), width, draws, columns):
            array[chain, row : row + len(block)] = block
            row += len(block)
        if row < draws:
            raise LookupError(f"Stream {stream_name(group, chain)} has {row} of its {draws} draws.")
    return array


@dataclass(frozen=True)
class Draws:
    """Reads a job's draws, wherever they are stored."""

    layout: Layout
    read: Reader

    def blocks(self, group: str, chain: int, columns: Columns = slice(None)) -> Iterator[Floats]:
        """One chain as successive blocks of draws × the chosen columns, in bounded memory."""
        shape = self.layout.groups[group]
        return column_blocks(
            self.read, stream_name(group, chain), shape.stored_width, shape.draws, shape.places(columns)
        )

    def array(self, group: str, columns: Columns = slice(None)) -> Floats:
        """Chains × draws × the chosen columns."""
        shape = self.layout.groups[group]
        return read_array(
            self.read, group, (shape.chains, shape.draws, shape.stored_width), shape.places(columns)
        )
