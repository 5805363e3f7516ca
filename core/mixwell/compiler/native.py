"""From the terms of a log density to a native function: the compiler's one entry point."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np

from mixwell.compiler.codegen.emit import FUNCTION_NAME, emit
from mixwell.compiler.equal_rows import merge_equal_rows
from mixwell.compiler.gradient import gradients
from mixwell.compiler.graph import Node, constant
from mixwell.compiler.machine_code import MachineCode, register_lanes
from mixwell.compiler.rewrite import expand
from mixwell.compiler.sums import weighted_total
from mixwell.compiler.vectorise import Term, vectorise
from mixwell.numerics.arrays import Floats
from mixwell.numerics.density import Density

# The code holds sizes but no data, so a model that comes again with other numbers is not compiled again.
_machine_code = lru_cache(maxsize=16)(MachineCode)


class NativeFunction:
    """Has the C interface of a density: it returns `value`, and writes `vector` where a gradient would go."""

    def __init__(self, position: Node, value: Node, vector: Node | None) -> None:
        value, *vectors = expand([value] if vector is None else [value, vector])
        self._dimension = position.size
        self._emitted = emit(position, value, vectors[0] if vectors else None, register_lanes())
        self._code = _machine_code(self._emitted.ir)
        self._function = self._code.address(FUNCTION_NAME)
        self._constants = self._emitted.memory.shared.build({})

    def bind(self, settings: Mapping[Node, Floats]) -> Density:
        """A density with scratch space of its own, and these values for the inputs of `Level.SETTING`."""
        own = self._emitted.memory.own.build(settings)
        own.view(np.uint64)[0] = self._constants.ctypes.data
        return Density(self._function, own.ctypes.data, self._dimension, self._emitted.work, (self, own))


class NativeDensity(NativeFunction):
    """The sum of all elements of all terms, each times its weight if the term has weights."""

    def __init__(self, terms: Sequence[Term], position: Node, gradient: bool) -> None:
        total = sum((weighted_total(*merge_equal_rows(*term)) for term in vectorise(terms)), constant(0))
        super().__init__(position, total, gradients(total, [position])[0] if gradient else None)
