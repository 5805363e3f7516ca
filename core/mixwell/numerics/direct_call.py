"""Teaches numba `call_density`, so that compiled kernels call a density with no Python in between."""

from typing import Any

from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic, overload

from mixwell.numerics.density import call_density

__all__ = ["call_density"]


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
