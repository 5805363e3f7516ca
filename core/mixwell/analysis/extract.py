"""The part of a job's draws that an output needs, read in bounded memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mixwell.analysis.selection import Chosen, choose
from mixwell.numerics.arrays import Floats
from mixwell.schema.variables import Variable, column_names
from mixwell.storage.draws import Draws

TEXT_BLOCK_VALUES = 2**16
BINARY_BLOCK_VALUES = 2**21
DTYPES = {"float": np.float64, "integer": np.int64, "boolean": np.bool_}


@dataclass(frozen=True)
class Extract:
    draws: Draws
    group: str
    chosen: Sequence[Chosen]
    chains: Sequence[int]
    thin: int

    @classmethod
    def whole(cls, draws: Draws, group: str, chains: Sequence[int] | None = None, thin: int = 1) -> "Extract":
        """Every column, hidden ones too."""
        stored = draws.layout.groups[group]
        chosen = choose(stored.variables, [variable.name for variable in stored.variables])
        return cls(draws, group, chosen, chains or range(stored.chains), thin)

    @property
    def variables(self) -> list[Variable]:
        return [chosen.variable for chosen in self.chosen]

    @property
    def element_names(self) -> list[str]:
        return column_names(self.variables)

    @property
    def numbers(self) -> range:
        """Of the draws that are kept, as they were before thinning."""
        return range(0, self.draws.layout.groups[self.group].draws, self.thin)

    def blocks(self, chain: int, values: int) -> Iterator[tuple[slice, Floats]]:
        """Kept draws × chosen columns, about `values` numbers at a time, each with its place in `numbers`."""
        columns = np.array([column for chosen in self.chosen for column in chosen.columns], np.int64)
        total, height = len(self.numbers), max(1, values // max(1, len(columns)))
        seen = start = filled = 0
        block = np.empty((min(height, total), len(columns)))
        for stored in self.draws.blocks(self.group, chain):
            rows = stored[-seen % self.thin :: self.thin]
            seen += len(stored)
            while len(rows):
                count = min(len(rows), len(block) - filled)
                block[filled : filled + count] = rows[:count, columns]
                rows, filled = rows[count:], filled + count
                if filled == len(block):
                    yield slice(start, start + filled), block
                    start, filled = start + filled, 0
                    block = np.empty((min(height, total - start), len(columns)))
        if start < total:
            raise EOFError(f"chain {chain} of {self.group} ended early, as it does when its job is deleted")

    def array(self) -> Floats:
        """Chains × kept draws × chosen columns."""
        array = np.empty((len(self.chains), len(self.numbers), sum(len(c.columns) for c in self.chosen)))
        for index, chain in enumerate(self.chains):
            for place, block in self.blocks(chain, TEXT_BLOCK_VALUES):
                array[index, place] = block
        return array


def typed(variable: Variable, values: Floats) -> NDArray[Any]:
    """As the variable's own type, unless that would lose something, such as a NaN among integers."""
    if variable.dtype != "float" and not (np.abs(values) < 2**63).all():
        return np.ascontiguousarray(values)
    return np.ascontiguousarray(values, DTYPES[variable.dtype])
