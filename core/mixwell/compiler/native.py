"""From the terms of a log density to a native function: the compiler's one entry point."""

from collections.abc import Hashable, Mapping, Sequence
from functools import lru_cache

import numpy as np

from mixwell.compiler.codegen.emit import FUNCTION_NAME, emit
from mixwell.compiler.equal_rows import merge_equal_rows
from mixwell.compiler.gradient import gradients
from mixwell.compiler.graph import Node, constant
from mixwell.compiler.machine_code import MachineCode, register_lanes
from mixwell.compiler.ranges import NonFiniteTest
from mixwell.compiler.rewrite import expand
from mixwell.compiler.strips import in_strips
from mixwell.compiler.sums import weighted_total
from mixwell.compiler.template import Template
from mixwell.compiler.vectorise import Term, vectorise
from mixwell.numerics.arrays import Floats
from mixwell.numerics.density import Density

# The code holds no data, and of a table's length only the power of two above it. So it serves many models.
_machine_code = lru_cache(maxsize=64)(MachineCode)

_KEPT_PROGRAMS = 256
_LARGEST_KEPT_TEMPLATE = 5000


class _Program:
    """All that compiling makes of a template. It holds none of the data.

    The roots are the position, the value and any vector. With `differentiate`, that is the value's gradient.
    """

    def __init__(self, template: Template, lanes: int, differentiate: bool) -> None:
        (position, *outputs), self.inputs = template.blank()
        guards = NonFiniteTest(template.data(self.inputs))
        if differentiate:
            outputs += gradients(outputs[0], [position], guards)
        self._assumed = guards.answers_about_data()
        value, *vectors = expand(outputs)
        self.emitted = emit(position, value, vectors[0] if vectors else None, lanes)
        self.code = _machine_code(self.emitted.ir)
        self.function = self.code.address(FUNCTION_NAME)

    def suits(self, template: Template) -> bool:
        """Whether compiling would give this again. A gradient has guards only where the data needs them."""
        guards = NonFiniteTest(template.data(self.inputs))
        return all(guards(node) == answer for node, answer in self._assumed.items())


@lru_cache(maxsize=_KEPT_PROGRAMS)
def _programs(*_: Hashable) -> list[_Program]:
    """Those made so far for one form."""
    return []


def _program_for(template: Template, differentiate: bool) -> _Program:
    lanes = register_lanes()
    known = (
        _programs(template.form(), lanes, differentiate) if template.size <= _LARGEST_KEPT_TEMPLATE else []
    )
    program = next((program for program in known if program.suits(template)), None)
    if program is None:
        known.append(program := _Program(template, lanes, differentiate))
    return program


class NativeFunction:
    """Has the C interface of a density: it returns `value`, and writes `vector` where a gradient would go."""

    def __init__(
        self, position: Node, value: Node, vector: Node | None, *, differentiate: bool = False
    ) -> None:
        template = Template([position, value] if vector is None else [position, value, vector])
        self._program = program = _program_for(template, differentiate)
        self._dimension, self._emitted = position.size, program.emitted
        self._inputs = dict(zip(template.leaves, program.inputs, strict=True))
        self._data = template.data(program.inputs)
        self._constants = self._emitted.memory.shared.build(self._data)

    def bind(self, settings: Mapping[Node, Floats]) -> Density:
        """A density with scratch space of its own, and these values for the inputs of `Level.SETTING`."""
        given = {self._inputs[node]: value for node, value in settings.items() if node in self._inputs}
        own = self._emitted.memory.own.build(self._data | given)
        own.view(np.uint64)[0] = self._constants.ctypes.data
        return Density(
            self._program.function, own.ctypes.data, self._dimension, self._emitted.work, (self, own)
        )


class NativeDensity(NativeFunction):
    """The sum of all elements of all terms, each times its weight if the term has weights."""

    def __init__(self, terms: Sequence[Term], position: Node, gradient: bool) -> None:
        total = sum((weighted_total(*merge_equal_rows(*term)) for term in vectorise(terms)), constant(0))
        super().__init__(position, in_strips(total), None, differentiate=gradient)
