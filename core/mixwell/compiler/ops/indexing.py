"""Reading and adding by index."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mixwell.compiler.codegen.ir import literal
from mixwell.compiler.codegen.lanes import Lanes, RowLoop
from mixwell.compiler.codegen.memory import MAX_LANES, Address
from mixwell.compiler.graph import Node, apply, constant, fill, index_list, make
from mixwell.compiler.operation import SCALAR_COST, VECTOR_COST, Flow, Guard, Reduction, RowWise
from mixwell.compiler.ops.logic import equal, where
from mixwell.compiler.ops.slicing import part


def _load_indices(indices: Node, lanes: Lanes) -> Iterator[str]:
    """One by one: the CPU's own gathers and scatters are no faster."""
    address = lanes.memory.indices(indices)
    return (lanes.function.load(address + lane, 1, lanes.row, "i64") for lane in range(lanes.count))


class _Gather(RowWise):
    """vector[indices], for constant indices."""

    shared = 1
    rearranges = stays_finite = True

    def __call__(self, vector: Node, indices: ArrayLike) -> Node:
        listed = index_list(indices, vector.size)
        array = listed.attribute
        if vector.size == 1 or vector.op == "fill":
            return fill(part(vector, 0), listed.size)
        if vector.op == self.name:
            return self(vector.args[0], vector.args[1].attribute[array])
        if array[-1] - array[0] == listed.size - 1 and (np.diff(array) == 1).all():
            return part(vector, int(array[0]), listed.size)
        return make(self.name, (vector, listed), listed.size)

    def value(self, node: Node, vector: Any, indices: Any) -> Any:
        return np.take(vector, indices, axis=-1)

    def gradient(self, node: Node, adjoint: Node, needs_guard: Guard) -> Iterable[Flow]:
        vector, indices = node.args
        yield Flow(vector, scatter(adjoint, indices.attribute, vector.size))

    def rebuild(self, node: Node, args: Sequence[Node]) -> Node:
        return self(args[0], args[1].attribute)

    def window(self, node: Node, args: Sequence[Node], start: int, stop: int) -> Node:
        return self(args[0], node.args[1].attribute[start:stop])

    def cost(self, node: Node) -> float:
        return SCALAR_COST

    def read_in_registers(self, node: Node) -> Sequence[Node]:
        return ()

    def emit_rows(self, node: Node, lanes: Lanes) -> str:
        f, source = lanes.function, lanes.memory.vector(node.args[0])
        return f.join([f.load(source, 1, index) for index in _load_indices(node.args[1], lanes)])


gather = _Gather("gather")


class _AddingByIndex(Reduction):
    stays_finite = True
    absorbs = False

    def cost(self, node: Node) -> float:
        return 2 * SCALAR_COST

    def before_loop(self, node: Node, rows: RowLoop) -> Address:
        sums = rows.memory.vector(node)
        rows.function.clear(sums, node.size)
        return sums


class _Scatter(_AddingByIndex):
    """A vector of `size` in which each element is the sum of the values that have its constant index."""

    def __call__(self, values: Node, indices: ArrayLike, size: int) -> Node:
        listed = index_list(indices, size)
        if size == 1:
            return apply("total", fill(values, listed.size))
        if listed.size == 1:
            return where(constant(np.arange(size) == listed.attribute[0]), fill(values, 1), 0)
        return make(self.name, (fill(values, listed.size), listed), size)

    def value(self, node: Node, values: Any, indices: Any) -> Any:
        sums = [np.bincount(indices, row, node.size) for row in np.atleast_2d(values)]
        return np.reshape(sums, (*values.shape[:-1], node.size))

    def gradient(self, node: Node, adjoint: Node, needs_guard: Guard) -> Iterable[Flow]:
        yield Flow(node.args[0], gather(adjoint, node.args[1].attribute))

    def in_loop(self, node: Node, rows: RowLoop, value: str, sums: Address) -> None:
        f, value = rows.function, rows.masked(value, 0)
        for lane, index in enumerate(_load_indices(node.args[1], rows)):
            f.add_to(f.lane(value, rows.count, lane), sums, 1, index)


scatter = _Scatter("scatter")


def _tiled(indices: ArrayLike, bound: int) -> Node:
    listed = index_list(indices, bound)
    steps = np.diff(listed.attribute)
    if not (np.delete(steps, np.s_[MAX_LANES - 1 :: MAX_LANES]) == 1).all():
        raise ValueError(f"Each {MAX_LANES} indices must be consecutive.")
    return listed


def _load_first_index(indices: Node, lanes: Lanes) -> str:
    f = lanes.function
    register = f.value(f"udiv i64 {lanes.row}, {lanes.count}")
    return f.load(lanes.memory.first_indices(indices, lanes.count), 1, register, "i64")


class _GatherTiles(_Gather):
    """A gather whose indices are consecutive within each register."""

    def __call__(self, vector: Node, indices: ArrayLike) -> Node:
        listed = _tiled(indices, vector.size)
        return make(self.name, (vector, listed), listed.size) if vector.size > 1 else gather(vector, indices)

    def gradient(self, node: Node, adjoint: Node, needs_guard: Guard) -> Iterable[Flow]:
        vector, indices = node.args
        yield Flow(vector, scatter_tiles(adjoint, indices.attribute, vector.size))

    def window(self, node: Node, args: Sequence[Node], start: int, stop: int) -> Node:
        return gather(args[0], node.args[1].attribute[start:stop])

    def cost(self, node: Node) -> float:
        return VECTOR_COST

    def emit_rows(self, node: Node, lanes: Lanes) -> str:
        source, indices = node.args
        return lanes.function.load(
            lanes.memory.vector(source), lanes.count, _load_first_index(indices, lanes)
        )


gather_tiles = _GatherTiles("gather_tiles")


class _ScatterTiles(_Scatter):
    """The transpose of `gather_tiles`."""

    def __call__(self, values: Node, indices: ArrayLike, size: int) -> Node:
        return super().__call__(values, _tiled(indices, size).attribute, size)

    def cost(self, node: Node) -> float:
        return 2 * VECTOR_COST

    def in_loop(self, node: Node, rows: RowLoop, value: str, sums: Address) -> None:
        rows.function.add_to(rows.masked(value, 0), sums, rows.count, _load_first_index(node.args[1], rows))


scatter_tiles = _ScatterTiles("scatter_tiles")


class _Pick(RowWise):
    """vector[index], for an index that depends on parameters: NaN unless it is whole and in range."""

    shared = 1

    def __call__(self, vector: Node, index: Node) -> Node:
        if vector.size == 1:
            return where(equal(index, 0), vector, np.nan)
        return make(self.name, (vector, index), index.size)

    def value(self, node: Node, vector: Any, index: Any) -> Any:
        safe, valid = _checked_indices(index, vector.shape[-1])
        picked = vector[safe] if vector.ndim == 1 else np.take_along_axis(vector, np.atleast_2d(safe), -1)
        return np.where(valid, picked, np.nan)

    def gradient(self, node: Node, adjoint: Node, needs_guard: Guard) -> Iterable[Flow]:
        vector, index = node.args
        if vector.varies:
            yield Flow(vector, scatter_varying(adjoint, index, vector.size))

    def rebuild(self, node: Node, args: Sequence[Node]) -> Node:
        return self(*args)

    def cost(self, node: Node) -> float:
        return SCALAR_COST

    def emit_rows(self, node: Node, lanes: Lanes) -> str:
        f, (vector, indices) = lanes.function, node.args

        def one(index: str) -> str:
            safe, valid = _checked_index(lanes, index, vector.size)
            return f.select(1, valid, f.load(lanes.memory.vector(vector), 1, safe), literal(math.nan, 1))

        return f.join([one(index) for index in lanes.split(indices)])


def _checked_indices(index: Any, size: int) -> tuple[Any, Any]:
    """As `_checked_index`, on an array."""
    valid = (index >= 0) & (index < size) & (index == np.floor(index))
    return np.where(valid, index, 0).astype(np.int64), valid


def _checked_index(lanes: Lanes, index: str, size: int) -> tuple[str, str]:
    """An integer below `size`, whatever the double `index` is, and whether the two are equal."""
    f = lanes.function
    f.declarations["declare i64 @llvm.fptoui.sat.i64.f64(double)"] = None
    whole = f.value(f"call i64 @llvm.fptoui.sat.i64.f64(double {index})")
    safe = f.value(f"select i1 {f.value(f'icmp ult i64 {whole}, {size}')}, i64 {whole}, i64 0")
    return safe, f.value(f"fcmp oeq double {f.value(f'uitofp i64 {safe} to double')}, {index}")


pick = _Pick("pick")


class _ScatterVarying(_AddingByIndex):
    """The transpose of `pick`: a scatter by an index that depends on parameters. Invalid ones add nothing."""

    def __call__(self, values: Node, index: Node, size: int) -> Node:
        return make(self.name, (fill(values, index.size), index), size)

    def value(self, node: Node, values: Any, index: Any) -> Any:
        safe, valid = _checked_indices(index, node.size)
        values, safe = np.broadcast_arrays(np.where(valid, values, 0), safe)
        rows = zip(np.atleast_2d(safe), np.atleast_2d(values), strict=True)
        return np.reshape([np.bincount(*row, node.size) for row in rows], (*values.shape[:-1], node.size))

    def read_in_registers(self, node: Node) -> Sequence[Node]:
        return node.args

    def in_loop(self, node: Node, rows: RowLoop, value: str, sums: Address) -> None:
        f, value = rows.function, rows.masked(value, 0)
        for lane, index in enumerate(rows.split(node.args[1])):
            safe, valid = _checked_index(rows, index, node.size)
            f.add_to(f.select(1, valid, f.lane(value, rows.count, lane), literal(0, 1)), sums, 1, safe)


scatter_varying = _ScatterVarying("scatter_varying")
