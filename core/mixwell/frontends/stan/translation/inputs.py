"""The values of a program's data and transformed data."""

import numpy as np
import orjson

from mixwell.frontends.stan import trampolines
from mixwell.frontends.stan.binding import Bound
from mixwell.frontends.stan.language.syntax import Declaration
from mixwell.frontends.stan.language.terms import declarations, names_in
from mixwell.frontends.stan.outputs import variables_of
from mixwell.frontends.stan.rewrite.program import GENERATED, declaration_text
from mixwell.frontends.stan.translation.tape import Untranslatable, Value
from mixwell.numerics.arrays import Floats
from mixwell.schema.variables import spans

_SAMPLED_BLOCKS = ("parameters", "transformed parameters", "model")
_COPY = "mixwell_copy_of_"


def inputs_of(bound: Bound) -> dict[str, Value]:
    """Those that the density reads."""
    blocks = bound.blocks
    read = names_in(*(blocks[name] for name in _SAMPLED_BLOCKS if name in blocks))
    given, derived = (
        {n: d for n, d in declarations(blocks, block).items() if n in read}
        for block in ("data", "transformed data")
    )
    document = orjson.loads(bound.program.data)
    arrays = {name: np.array(document[name], float) for name in given} | _transformed(bound, derived)
    return {name: _typed(arrays.get(name, np.empty(0)), each) for name, each in (given | derived).items()}


def _typed(array: Floats, declaration: Declaration) -> Value:
    kind = declaration.type
    if array.ndim != kind.axes:
        # JSON leaves out the inner axes of what is empty, and Stan takes one element with any brackets.
        if array.size > 1:
            raise Untranslatable("Data lacks an axis of length 1.")
        array = array.reshape([array.size] * kind.axes)
    return Value(array[None].astype(np.int64 if kind.element == "int" else float), kind)


def _transformed(bound: Bound, wanted: dict[str, Declaration]) -> dict[str, Floats]:
    """From stanli, since that block may do anything. An empty variable is left out."""
    if not wanted:
        return {}
    copies = []
    for name, declared in wanted.items():
        sizes = [f"dims({name})[{axis + 1}]" for axis in range(declared.type.axes)]
        copy = declaration_text(_COPY + name, declared.type.element, declared.type.depth, sizes, ())
        copies.append(f"{copy} = {name};")
    program = bound.build(
        f"{bound.text_without(*_SAMPLED_BLOCKS, GENERATED)} {GENERATED} {{ {' '.join(copies)} }}"
    )
    (row,), (failed,) = trampolines.write_rows(program.handle, np.empty((1, 0)), program.width, None, 0)
    if failed:
        raise Untranslatable("The transformed data cannot be read.")
    where = spans(variables := list(variables_of(program)))
    return {v.name.removeprefix(_COPY): row[where[v.name]].reshape(v.shape, order="F") for v in variables}
