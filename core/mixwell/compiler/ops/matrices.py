"""Products with a matrix of data, which is given as its columns."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from mixwell.compiler.codegen.ir import literal, type_of
from mixwell.compiler.codegen.lanes import Lanes, RowLoop
from mixwell.compiler.codegen.memory import Address
from mixwell.compiler.graph import Node, constant, fill, make
from mixwell.compiler.operation import Flow, Guard, Operation, Reduction, RowWise
from mixwell.compiler.ops.logic import finite_or_zero
from mixwell.compiler.ops.reductions import total
from mixwell.compiler.ops.slicing import concat, part

# Matrices up to this wide are unrolled column by column. Wider ones get an inner loop over blocks.
_UNROLLED_COLUMNS = 32
_BLOCK_COLUMNS = 8
# Several partial sums, so that each addition need not wait for the last.
_MOST_PARTIAL_SUMS = 4
_COLUMNS_PER_SUM = 4
_HORIZONTAL_SUM_COST = 10
_QR_BLOCK_ROWS = 8192


def _looped_columns(columns: Sequence[Node]) -> int:
    """How many columns the inner loop covers."""
    return len(columns) - len(columns) % _BLOCK_COLUMNS if len(columns) > _UNROLLED_COLUMNS else 0


def _load_columns(lanes: Lanes, columns: Sequence[Node], numbers: range, base: str) -> Iterator[str]:
    """The current rows of the columns numbered `base` plus each of `numbers`."""
    f, count, tiles = lanes.function, lanes.count, lanes.memory.tiles(columns, lanes.count)
    row_start = f.value(f"mul i64 {lanes.row}, {len(columns)}")
    start = f.value(f"add i64 {row_start}, {f.value(f'mul i64 {base}, {count}')}")
    return (f.load(tiles + number * count, count, start) for number in numbers)


def _guarded(columns: Sequence[Node], needs_guard: Guard) -> list[Node]:
    """An entry that is not finite, such as the log of a dose of 0, can meet only an adjoint of 0."""
    return [finite_or_zero(column) if needs_guard(column) else column for column in columns]


class _Matvec(RowWise):
    """The matrix with these columns times a vector. Scalar columns broadcast."""

    shared = 1
    stays_finite = True
    absorbs = False

    def __call__(self, columns: Sequence[Node], vector: Node) -> Node:
        if len(columns) != vector.size:
            raise ValueError(f"{len(columns)} columns do not match a vector of {vector.size}.")
        rows = max(column.size for column in columns)
        if rows == 1:
            return total(concat(columns) * vector)
        if vector.size == 1 or any(column.varies for column in columns):
            return sum((column * part(vector, j) for j, column in enumerate(columns)), constant(0))
        return make(self.name, (vector, *(fill(column, rows) for column in columns)), rows)

    def value(self, node: Node, vector: Any, *columns: Any) -> Any:
        return vector @ np.array(columns)

    def gradient(self, node: Node, adjoint: Node, needs_guard: Guard) -> Iterable[Flow]:
        yield Flow(node.args[0], vecmat(adjoint, _guarded(node.args[1:], needs_guard)))

    def rebuild(self, node: Node, args: Sequence[Node]) -> Node:
        return self(args[1:], args[0])

    def cost(self, node: Node) -> float:
        return 2 * len(node.args)

    def read_in_registers(self, node: Node) -> Sequence[Node]:
        return ()

    def emit_rows(self, node: Node, lanes: Lanes) -> str:
        f, count, kind = lanes.function, lanes.count, type_of(lanes.count)
        coefficients, columns = lanes.memory.vector(node.args[0]), node.args[1:]

        def add_columns(sums: list[str], numbers: range, base: str = "0") -> list[str]:
            sums = list(sums)
            for number, column in zip(numbers, _load_columns(lanes, columns, numbers, base), strict=True):
                coefficient = f.splat(f.load(coefficients + number, 1, base), count)
                product = f.arithmetic("fmul", count, column, coefficient)
                sums[number % len(sums)] = f.arithmetic("fadd", count, sums[number % len(sums)], product)
            return sums

        # LLVM drops an addition to -0, but not one to 0.
        sums = [literal(-0.0, count)] * min(_MOST_PARTIAL_SUMS, len(columns) // _COLUMNS_PER_SUM + 1)
        if looped := _looped_columns(columns):
            with f.loop(looped, _BLOCK_COLUMNS) as loop:
                carried = [loop.carry(kind, first) for first in sums]
                sums = add_columns(carried, range(_BLOCK_COLUMNS), loop.index)
                for name, value in zip(carried, sums, strict=True):
                    loop.hand_on(name, kind, value)
        result, *others = add_columns(sums, range(looped, len(columns)))
        for other in others:
            result = f.arithmetic("fadd", count, result, other)
        return result


matvec = _Matvec("matvec")


class _Vecmat(Reduction):
    """The vector's inner product with each column. A register of partial sums is kept for each."""

    stays_finite = True
    absorbs = False

    def __call__(self, vector: Node, columns: Sequence[Node]) -> Node:
        columns = [fill(column, vector.size) for column in columns]
        if vector.size == 1 or len(columns) == 1 or any(column.varies for column in columns):
            return concat([total(vector * column) for column in columns])
        return make(self.name, (vector, *columns), len(columns))

    def value(self, node: Node, vector: Any, *columns: Any) -> Any:
        return vector @ np.array(columns).T

    def gradient(self, node: Node, adjoint: Node, needs_guard: Guard) -> Iterable[Flow]:
        yield Flow(node.args[0], matvec(_guarded(node.args[1:], needs_guard), adjoint))

    def rebuild(self, node: Node, args: Sequence[Node]) -> Node:
        return self(args[0], args[1:])

    def cost(self, node: Node) -> float:
        return node.size

    def before_loop(self, node: Node, rows: RowLoop) -> Address:
        sums = rows.memory.scratch(node.size * rows.width)
        rows.function.clear(sums, node.size * rows.width)
        return sums

    def in_loop(self, node: Node, rows: RowLoop, value: str, sums: Address) -> Address:
        f, columns, width = rows.function, node.args[1:], rows.width

        def registers(vector: str) -> list[str]:
            return [vector] if rows.count == width else f.halves(vector, rows.count)

        def add_columns(numbers: range, base: str = "0") -> None:
            start = f.value(f"mul i64 {base}, {width}")
            for number, column in zip(numbers, _load_columns(rows, columns, numbers, base), strict=True):
                so_far = f.load(sums + number * width, width, start)
                for a, b in zip(registers(column), weights, strict=True):
                    so_far = f.arithmetic("fadd", width, so_far, f.arithmetic("fmul", width, a, b))
                f.store(so_far, sums + number * width, width, start)

        weights = registers(rows.masked(value, 0))
        if looped := _looped_columns(columns):
            with f.loop(looped, _BLOCK_COLUMNS) as loop:
                add_columns(range(_BLOCK_COLUMNS), loop.index)
        add_columns(range(looped, len(columns)))
        return sums

    def after_loop(self, node: Node, rows: RowLoop, sums: Address) -> None:
        f, width = rows.function, rows.width
        with f.loop(node.size) as loop:
            register = f.load(sums, width, f.value(f"mul i64 {loop.index}, {width}"))
            f.store(f.sum_lanes(register, width), rows.memory.vector(node), 1, loop.index)
        rows.scalars.work += _HORIZONTAL_SUM_COST * node.size


vecmat = _Vecmat("vecmat")


class _TriangularFactor(Operation):
    """R of the QR factorisation of data, column after column."""

    def __call__(self, columns: Sequence[Node]) -> Node:
        return make(self.name, columns, len(columns) ** 2)

    def value(self, node: Node, *columns: Any) -> Any:
        factor: Any = np.zeros((len(columns), len(columns)))
        for start in range(0, len(columns[0]), _QR_BLOCK_ROWS):  # In blocks, to spare memory.
            block = np.array([column[start : start + _QR_BLOCK_ROWS] for column in columns]).T
            factor = np.linalg.qr(np.vstack([factor, block]), mode="r")
        return factor.T.reshape(-1)


triangular_factor = _TriangularFactor("triangular_factor")
