"""Inputs and data. `graph` has the functions that make them."""

from collections.abc import Callable, Iterable

from mixwell.compiler.graph import Node, constant, index_list, placeholder
from mixwell.compiler.operation import Flow, Guard, Interval, Operation
from mixwell.numerics.arrays import Floats


class _Input(Operation):
    computed = False
    stays_finite = True
    __call__ = staticmethod(placeholder)

    def value(self, node: Node) -> Floats:
        raise KeyError(f"No value was given for {node.attribute}.")

    def gradient(self, node: Node, adjoint: Node, needs_guard: Guard) -> Iterable[Flow]:
        return ()


class _Constant(Operation):
    computed = False
    __call__ = staticmethod(constant)

    def value(self, node: Node) -> Floats:
        array: Floats = node.attribute
        return array

    def bounds(self, node: Node, of_arg: Callable[[Node], Interval]) -> Interval:
        return float(node.attribute.min()), float(node.attribute.max())


class _Indices(_Constant):
    __call__ = staticmethod(index_list)  # type: ignore[assignment]


_Input("input")
_Constant("constant")
_Indices("indices")
