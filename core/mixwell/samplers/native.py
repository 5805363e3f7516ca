"""Calls a `Density`, from compiled samplers with no Python in between, or from Python."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic, overload

from mixwell.arrays import Floats
from mixwell.model import Density, DensityFunction


def call_density(function: int, data: int, position: Floats, gradient: Floats) -> float:
    """Both arrays must be contiguous. Code under @jit gets the direct call below instead."""
    return float(DensityFunction(function)(data, position.ctypes.data, gradient.ctypes.data))


def log_density(density: Density, position: Floats) -> tuple[float, Floats]:
    """The value and the gradient at one position."""
    position = np.ascontiguousarray(position, dtype=float).reshape(density.dimension)
    gradient = np.zeros(density.dimension)
    return call_density(density.function, density.data, position, gradient), gradient


def _type_call(context: Any, function: Any, data: Any, position: Any, gradient: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        arrays = [context.make_array(signature.args[i])(context, builder, args[i]).data for i in (2, 3)]
        kind = ir.FunctionType(ir.DoubleType(), [args[1].type, *(array.type for array in arrays)])
        return builder.call(builder.inttoptr(args[0], kind.as_pointer()), [args[1], *arrays])

    return types.float64(types.int64, types.int64, position, gradient), generate


_direct_call: Any = intrinsic(_type_call)


def _compiled_call_density(function, data, position, gradient):  # type: ignore[no-untyped-def]
    # numba wants the two signatures equal, annotations included, and a lambda can have none.
    return lambda function, data, position, gradient: _direct_call(function, data, position, gradient)


_UNCOUNTED: Any = {"_nrt": False}
overload(call_density, jit_options=_UNCOUNTED)(_compiled_call_density)
